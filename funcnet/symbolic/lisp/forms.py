"""An expression as a form, with `let*` for the parts that are used more than once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import count

from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.loop import loop_of
from funcnet.symbolic.expression.nodes import BOOL, Array, Node, Nodes, walk
from funcnet.symbolic.expression.views import is_uniform
from funcnet.symbolic.lisp import printer
from funcnet.symbolic.lisp.printer import CONSTANTS, Form, folded
from funcnet.symbolic.lisp.table import NOTATIONS, OPERATORS, word
from funcnet.symbolic.trees import Branch, Structure

_DEEPEST = 6
_RESERVED = {
    *CONSTANTS,
    *OPERATORS,
    "list",
    "elt",
    "pi",
    "lambda",
    "quote",
    "captured",
    "object",
    "primitive",
}
# The textbook's letters: h for what an activation gives, p for probabilities, z for scores.
_LETTERS = {"tanh": "h", "relu": "h", "sigmoid": "h", "softmax": "p", "contract": "z"}
_LETTERS |= {"captured": "c", "loop": "loop"}

Namer = Callable[[str], str]  # a letter -> a symbol that nothing else has


def form_of(
    names: Sequence[str],
    arguments: Branch,
    variables: Nodes,
    captured: Mapping[Node, Array],
    result: Structure,
    outputs: Nodes,
) -> Form:
    """`(lambda (names...) body)`."""
    parameters = symbols(names)
    taken = set(map(folded, parameters))
    numbers = defaultdict[str, Iterator[int]](partial(count, 1))

    def fresh(letter: str) -> str:
        return next(x for n in numbers[letter] if (x := f"{letter}{n}") not in taken)

    pairs = zip(parameters, arguments.children, strict=True)
    leaves = (leaf for name, structure in pairs for leaf in _leaves(name, structure))
    known = dict(zip(variables, leaves, strict=True))
    return "lambda", parameters, _body(outputs, known, captured, fresh, partial(_tree, result))


def symbols(names: Sequence[str]) -> tuple[str, ...]:
    """Users' names as symbols that differ, to a Lisp, from each other and from its own."""
    taken, chosen = set(_RESERVED), []
    for name in names:
        symbol = name if name.isidentifier() else "x"
        while folded(symbol) in taken:
            symbol += "_"
        taken.add(folded(symbol))
        chosen.append(symbol)
    return tuple(chosen)


def _leaves(form: Form, structure: Structure) -> Iterator[Form]:
    if structure is None:
        yield form
        return
    for key, child in zip(structure.keys, structure.children, strict=True):
        part = ("entry", form, printer.key(key)) if structure.kind is dict else ("elt", form, key)
        yield from _leaves(part, child)


def _tree(structure: Structure, forms: Iterator[Form]) -> Form:
    if structure is None:
        return next(forms)
    children = [_tree(child, forms) for child in structure.children]
    if structure.kind is dict:
        pairs = zip(map(printer.key, structure.keys), children, strict=True)
        return "dict", *(x for pair in pairs for x in pair)
    return ":none" if structure.kind is type(None) else ("list", *children)


def _body(
    outputs: Nodes,
    known: Mapping[Node, Form],
    captured: Mapping[Node, Array],
    fresh: Namer,
    finish: Callable[[Iterator[Form]], Form],
) -> Form:
    order, uses, ends = walk(outputs), Counter(outputs), set(outputs)
    for node in order:
        uses.update(node.args)
        if node.op == "loop":  # what its body reads must be named outside, and computed once
            uses.update(loop_of(node).fixed.values())
    read = {(x.args[0], x.op, x.params[0]) for x in order if x.op in ("last", "tape")}
    forms, depth, bindings = dict(known), Counter[Node](), []
    results: dict[Node, list[tuple[str, int]]] = {}
    for node in (node for node in order if node not in known):
        if node.op == "loop":
            results[node] = _results(node, read)
            form = _loop(node, results[node], forms, fresh)
        elif node.op in ("last", "tape"):
            form, given = forms[node.args[0]], results[node.args[0]]
            place = given.index((node.op, node.params[0]))
            form = form if len(given) == 1 else ("elt", form, place)
        else:
            form = printer.data(captured[node]) if node in captured else _spelt(node, forms)
        depth[node] = 1 + max((depth[arg] for arg in node.args), default=0)
        notable = node.op == "softmax" or (node in captured and node.size > 4)
        inner = (notable or depth[node] > _DEEPEST) and node not in ends
        if not is_uniform(node) and (uses[node] > 1 or inner):
            bindings.append((name := fresh(_LETTERS.get(node.op, "t")), form))
            form, depth[node] = name, 0
        forms[node] = form
    body = finish(forms[node] for node in outputs)
    return ("let*", tuple(bindings), body) if bindings else body


def _spelt(node: Node, forms: Mapping[Node, Form]) -> Form:
    args = [forms[arg] for arg in node.args]
    operands = node.args[node.op == "where" :]
    if node.op in ELEMENTWISE and any(x.op != "literal" for x in operands):
        args = [
            printer.number(x.params[0], x.dtype, adapts=True) if x.op == "literal" else form
            for x, form in zip(node.args, args, strict=True)
        ]
    spell = NOTATIONS[node.op].spell if node.op in NOTATIONS else None  # a newer pickle
    return spell(node, *args) if spell else (word(node.op), *args)


def _results(node: Node, read: set[tuple[Node, str, int]]) -> list[tuple[str, int]]:
    """What a loop's form gives: its states, less a count that nobody reads, and then its tapes."""
    loop = loop_of(node)
    states = list(range(len(loop.states)))
    tapes = [("tape", i) for i in states if (node, "tape", i) in read]
    if loop.stops:
        i, others = states[-2], (*loop.updates[:-2], loop.updates[-1])
        outside = not read.isdisjoint({(node, "last", i), (node, "tape", i)})
        if not outside and loop.states[i].variable not in walk(others):
            states.remove(i)
    return [("last", i) for i in states] + tapes


def _loop(
    node: Node, results: list[tuple[str, int]], forms: Mapping[Node, Form], fresh: Namer
) -> Form:
    loop, written = loop_of(node), [i for kind, i in results if kind == "last"]
    states = [loop.states[i] for i in written]
    own = {
        x.variable: fresh("done" if loop.stops and x.start.dtype == BOOL else "s") for x in states
    }
    own |= {x: fresh("r") for x in loop.rows}

    def packed(parts: Iterator[Form]) -> Form:
        return next(parts) if len(states) == 1 else ("list", *parts)

    known = {**own, **{x: forms[outer] for x, outer in loop.fixed.items()}}
    body = _body(tuple(state.update for state in states), known, {}, fresh, packed)
    taped = [written.index(i) for kind, i in results if kind == "tape"]
    return (
        "until" if loop.stops else "fold",
        ("lambda", tuple(own.values()), body),
        packed(forms[state.start] for state in states),
        *(forms[table] for table in loop.rows.values()),
        *(":turns", loop.turns) * (not loop.rows),
        *(":tape", printer.quoted(taped)) * bool(taped),
    )
