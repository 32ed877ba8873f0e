"""This writes an expression as Python source that imports only NumPy."""

import ast
import keyword
import re
import textwrap
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from funcnet.export.exportable import (
    Exportable,
    check_known,
    namer,
    over_rows,
    rewritten,
    with_bias,
)
from funcnet.export.python_table import (
    HELPERS,
    OPERATORS,
    TABLE,
    number,
    shape_of,
    special_name,
    tuple_of,
    type_of,
)
from funcnet.symbolic.expression.loop import everywhere, loop_of
from funcnet.symbolic.expression.nodes import SINGLE, Array, Node, Nodes, make, walk
from funcnet.symbolic.expression.special import SPECIAL, scalar_formula
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.trees import Structure, paths

KNOWN = frozenset({*TABLE, "loop", "last", "tape"})

_RESERVED = (*keyword.kwlist, *HELPERS, "np", "predict", "rows", "range", "len", "__debug__")
_WIDEST = 48  # characters; a longer expression gets a name and a line of its own
_MOST_DECIMALS = 20_000  # in one array; Python is slow to read more, so they are written as bytes

Fresh = Callable[[str], str]


def source(program: Exportable) -> str:
    check_known(program.expression.outputs, KNOWN, "a NumPy file")
    f = over_rows(program)
    outputs = rewritten(f.outputs, with_bias, _entry)
    specials = {special_name(x): x for x, _ in everywhere(outputs) if x.op in SPECIAL}
    fresh = namer(*_RESERVED, *specials, "COLUMNS", "CLASSES")
    parameters = [fresh(_identifier(name)) for name in f.names]
    lines, known = _arguments(program, f, parameters, fresh)
    weights = {node: fresh("w") for node in walk(outputs) if node.op == "captured"}
    results = map(_own, outputs, _block(outputs, known | weights, fresh, lines))
    lines.append(_tidy(f"return {_nest(f.result, results)}"))
    body = textwrap.indent("\n".join([f'"""{_summary(program)}"""', *lines]), "    ")
    facts = [f"{name.upper()} = {list(values)!a}" for name, values in program.facts().items()]
    definitions = list(map(_special, specials.values()))
    called = set(re.findall(r"(?<![.\w])(\w+)\(", "\n".join([body, *definitions])))
    sections = [
        "\n\n".join(['"""Written by funcnet.export. It needs only NumPy."""', "import numpy as np"])
        + "".join(f"\n\n{fact}" for fact in facts),
        f'@np.errstate(all="ignore")\ndef predict({", ".join(parameters)}):\n{body}',
        *definitions,
        *(text.strip() for name, text in HELPERS.items() if name in called),
        *(f"{name} = {_array(f.captured[node])}" for node, name in weights.items()),
    ]
    return "\n\n\n".join(sections) + "\n"


def _summary(program: Exportable) -> str:
    if program.classes:
        return "For each row of x, the probability of each of CLASSES."
    return "The prediction for each row of x." if program.takes_rows else "The exported function."


def _special(node: Node) -> str:
    (x, formula), lines = scalar_formula(node), list[str]()
    (result,) = _block((formula,), {x: "x"}, namer("x"), lines)
    return "\n    ".join([f"def {special_name(node)}(x):", *lines, _tidy(f"return {result}")])


def _identifier(name: str) -> str:
    """Return a valid name in normal form, since Python takes names that normalise alike as one."""
    name = re.sub(r"\W", "_", unicodedata.normalize("NFKC", name))
    return name if name.isidentifier() else "x"


def _key(key: Any) -> str:
    key = key.item() if isinstance(key, np.generic) else key
    if type(key) is tuple:
        return tuple_of(map(_key, key))
    if type(key) is float:
        return number(key)
    if key is None or type(key) in (str, bytes, int, bool):
        return ascii(key)
    raise TypeError(
        "Expected dict keys that are strings, numbers or tuples of them, but one is a "
        f"{type(key).__name__}. Use plain keys in what is exported."
    )


def _arguments(
    program: Exportable, f: Expression, parameters: list[str], fresh: Fresh
) -> tuple[list[str], dict[Node, str]]:
    """The lines that make a checked array of each leaf of the arguments, and their names."""
    lines, names = list[str](), dict[Node, str]()
    for node, (first, *keys) in zip(f.variables, paths(f.arguments), strict=True):
        place = label = parameters[first] + "".join(f"[{_key(key)}]" for key in keys)
        stem = _identifier("_".join(map(str, [parameters[first], *keys])))
        names[node] = fresh(stem) if keys else place
        if program.takes_rows and not lines:
            lines.append(f"rows = len({place})")
        if columns := program.columns.get(tuple(keys)):
            place = f"in_order({place}, {ascii(list(columns)) if keys else 'COLUMNS'})"
        kind = f"{shape_of(node.shape)}, {type_of(node.dtype)}"
        lines.append(_tidy(f"{names[node]} = checked({label!a}, {place}, {kind})"))
    return lines, names


def _tidy(line: str) -> str:
    """Remove the brackets that a line doesn't need."""
    return ast.unparse(ast.parse(line))


def _entry(node: Node) -> Node | None:
    """Recognise one row of a table, such as a layer's biases, which reads best as `w[-1]`."""
    if node.op == "reshape" and (part := node.args[0]).op == "slice":
        table, (chosen, *_) = part.args[0], part.params
        others = tuple(map(range, table.shape[1:]))
        if node.shape == table.shape[1:] and len(chosen) == 1 and part.params[1:] == others:
            i = -1 if chosen[0] == table.shape[0] - 1 else chosen[0]
            return make("entry", (table,), (i,), node.shape, node.dtype)
    return None


def _block(outputs: Nodes, known: Mapping[Node, str], fresh: Fresh, lines: list[str]) -> list[str]:
    """Add the statements that `outputs` need to `lines`, and give the source of each."""
    order, code = walk(outputs, known.__contains__), dict(known)
    uses = Counter([*outputs, *(arg for node in order for arg in node.args)])
    results: dict[Node, dict[tuple[str, int], str]] = {}
    for node in order:
        if node.op == "loop":
            results[node] = _loop(node, [code[arg] for arg in node.args], fresh, lines)
        elif node.op in ("last", "tape"):
            code[node] = results[node.args[0]][node.op, node.params[0]]
        else:
            text = f"({_expression(node, code)})"
            is_short = uses[node] == 1 and len(text) <= 2 * _WIDEST and len(_tidy(text)) <= _WIDEST
            is_inline = is_short or node.op == "literal" or outputs == (node,)
            code[node] = text if is_inline else _named("v", text, fresh, lines)
    return [code[node] for node in outputs]


def _expression(node: Node, code: Mapping[Node, str]) -> str:
    args = [code[arg] for arg in node.args]
    if node.op == "entry":
        return f"{args[0]}[{node.params[0]}]"
    if node.op in OPERATORS or node.op in ("where", "maximum", "minimum", "logaddexp"):
        # A plain number takes the type of the array beside it.
        a, b = node.args[-2:]
        for i, x, other in ((-2, a, b), (-1, b, a)):
            if x.op == "literal" and other.op != "literal" and x.dtype == other.dtype:
                args[i] = f"({_decimals(np.array([x.params[0]], x.dtype))[0]})"
    return TABLE[node.op](node, *args)


def _named(stem: str, text: str, fresh: Fresh, lines: list[str]) -> str:
    lines.append(_tidy(f"{(name := fresh(stem))} = {text}"))
    return name


def _loop(
    node: Node, args: list[str], fresh: Fresh, lines: list[str]
) -> dict[tuple[str, int], str]:
    """Add a `for` statement to `lines`, and give the name of each of its results."""
    loop, turn = loop_of(node), fresh("turn")
    count = len(loop.states)
    states = [_named("state", start, fresh, lines) for start in args[:count]]
    others = [x if x.isidentifier() else _named("v", x, fresh, lines) for x in args[count:]]
    known = dict(zip(loop.variables, states + others, strict=True))
    tapes = {}
    for i, x in ((i, state.variable) for i, state in enumerate(loop.states) if state.taped):
        zeros = f"np.zeros({shape_of((loop.turns + 1, *x.shape))}, {type_of(x.dtype)})"
        tapes[i] = _named("tape", zeros, fresh, lines)
        lines.append(f"{tapes[i]}[0] = {states[i]}")
    body = [f"if {states[-1]}:", "    break"] if loop.stops else []
    known |= {x: _named("row", f"{known[x]}[{turn}]", fresh, body) for x in loop.rows}
    updates = _block(loop.updates, known, fresh, body)
    if count > 1:  # all change at once, in a line that should stay short
        updates = [x if len(x) < 20 else _named("v", x, fresh, body) for x in updates]
    body.append(f"{', '.join(states)} = {', '.join(map(_tidy, updates))}")
    body += [f"{tape}[{turn} + 1] = {states[i]}" for i, tape in tapes.items()]
    lines += [f"for {turn} in range({loop.turns}):", *(f"    {line}" for line in body)]
    lasts = {("last", i): name for i, name in enumerate(states)}
    return lasts | {("tape", i): name for i, name in tapes.items()}


def _own(node: Node, text: str) -> str:
    """A result as a number, or as an array that shares nothing with weights or arguments."""
    if node.op in OPERATORS or node.op in ("softmax", "sigmoid", "relu", "tanh", "exp"):
        return text
    return f"np.array({text})" if node.ndim else f"{text}[()]"


def _nest(structure: Structure, leaves: Iterator[str]) -> str:
    if structure is None:
        return next(leaves)
    parts = [_nest(child, leaves) for child in structure.children]
    if structure.kind is dict:
        pairs = zip(map(_key, structure.keys), parts, strict=True)
        return "{" + ", ".join(f"{key}: {part}" for key, part in pairs) + "}"
    if structure.kind is type(None):
        return "None"
    return f"[{', '.join(parts)}]" if structure.kind is list else tuple_of(parts)


def _decimals(values: Array) -> list[str]:
    """Return the shortest decimals that read back exactly, as a float32 does through float64."""
    if values.dtype == SINGLE:
        short = values.astype(str).astype(float)
        values = np.where(short.astype(SINGLE) == values, short, values)
    return list(map(number, values.tolist()))


def _array(value: Array) -> str:
    value = np.asarray(value)
    if value.size > _MOST_DECIMALS:
        dtype = value.dtype.newbyteorder("<")
        digits = value.astype(dtype).tobytes().hex("\n", -48)
        flat = f'np.frombuffer(bytes.fromhex("""\n{digits}\n"""), "{dtype.str}")'
    else:
        rows = value.reshape(-1, value.shape[-1]) if value.size and value.ndim else [value.ravel()]
        wrapped = (
            textwrap.fill(" ".join(f"{x}," for x in _decimals(row)), 96, break_on_hyphens=False)
            for row in rows
        )
        numbers = textwrap.indent("\n".join(wrapped), "    ")
        flat = f"np.array([\n{numbers}\n], {type_of(value.dtype)})"
    return flat if value.ndim == 1 else f"{flat}.reshape({value.shape})"
