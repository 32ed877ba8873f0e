"""Moving work out of loops, where a modest amount of memory pays for it."""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import reduce

from funcnet.symbolic.expression.derive import batch
from funcnet.symbolic.expression.lookup import scatter
from funcnet.symbolic.expression.loop import (
    Carried,
    Loop,
    entries,
    loop_of,
    make_loop,
    tape,
    with_body,
)
from funcnet.symbolic.expression.nodes import (
    Node,
    Nodes,
    cast,
    make,
    rewrite,
    substitute,
    users_of,
    variable,
    walk,
    with_args,
)
from funcnet.symbolic.expression.prune import pruned
from funcnet.symbolic.expression.reductions import contract, flip
from funcnet.symbolic.expression.views import VIEWS, full

_MOST_BYTES = 1 << 26  # of further tapes, for one loop
_CHEAP = VIEWS | {"add", "subtract", "multiply", "times", "negative", "divide", "where", "cast"}
_CHEAP |= {"assemble", "sum", "less", "less_equal", "equal", "not_equal", "not", "position", "take"}


def staged(outputs: Nodes) -> Nodes:
    if not any(node.op == "loop" for node in walk(outputs)):
        return outputs
    outputs = pruned(_summing_afterwards(_without_recomputing(pruned(outputs))))
    return rewrite(outputs, lambda node: with_body(node, staged) if node.op == "loop" else node)


def _emitting(loop: Loop, values: Iterable[Node]) -> tuple[Node, dict[Node, Node]]:
    """The loop, and for each of these nodes of its body, the stack of its values."""
    fresh, values = loop.fresh(), list(values)
    more = (Carried(fresh(x), full(0, x.shape, x.dtype), x, taped=True) for x in values)
    node = make_loop(loop._replace(states=(*loop.states, *more)))
    places = enumerate(values, len(loop.states))
    return node, {x: entries(tape(node, i), slice(1, None)) for i, x in places}


def _is_affordable(loop: Loop, values: Iterable[Node]) -> bool:
    return loop.turns * sum(x.size * x.dtype.itemsize for x in values) <= _MOST_BYTES


def _without_recomputing(outputs: Nodes) -> Nodes:
    """A gradient's loop computes each turn again from its state. The dear parts can be taped."""
    order = walk(outputs)
    twins = {node: found for node in order if node.op == "loop" and (found := _twins(node))}
    wanted = defaultdict[Node, dict[Node, None]](dict)
    for forward, pairs in twins.values():
        wanted[forward] |= dict.fromkeys(pairs.values())
    new, stacks = dict[Node, Node](), dict[Node, dict[Node, Node]]()
    for node in order:
        new[node] = with_args(node, tuple([new[arg] for arg in node.args]))
        if node in wanted:
            new[node], stacks[node] = _emitting(loop_of(new[node]), wanted[node])
        elif node in twins:
            loop, (forward, pairs) = loop_of(new[node]), twins[node]
            rows = dict(zip(pairs, map(loop.fresh(), pairs), strict=True))
            tables = {rows[x]: flip(stacks[forward][twin], 0) for x, twin in pairs.items()}
            loop = loop.with_updates(_replaced(loop.updates, rows))
            new[node] = make_loop(loop._replace(rows={**loop.rows, **tables}))
    return tuple(new[node] for node in outputs)


def _replaced(roots: Nodes, values: dict[Node, Node]) -> Nodes:
    new = dict(values)
    for node in walk(roots, values.__contains__):
        new[node] = with_args(node, tuple([new[arg] for arg in node.args]))
    return tuple(new[node] for node in roots)


def _twins(node: Node) -> tuple[Node, dict[Node, Node]] | None:
    """The loop that this one runs back over, and the dear nodes that both bodies compute."""
    loop = loop_of(node)
    tapes = (table.args[0] for table in loop.rows.values() if table.op == "slice")
    source = next((x.args[0] for x in tapes if x.op == "tape"), None)
    if source is None or (forward := loop_of(source)).stops or forward.turns != loop.turns:
        return None
    tables = {entries(tape(source, i), slice(-1)): x.variable for i, x in enumerate(forward.states)}
    tables |= {table: x for x, table in forward.rows.items()}
    fixed = {arg: x for x, arg in forward.fixed.items()}
    same = {x: tables[flip(t, 0)] for x, t in loop.rows.items() if flip(t, 0) in tables}
    same |= {x: fixed[arg] for x, arg in loop.fixed.items() if arg in fixed}
    computed = set(walk(forward.updates))
    for x in (x for x in walk(loop.updates) if x.op != "variable"):
        if all(arg in same for arg in x.args):
            twin = with_args(x, tuple(same[arg] for arg in x.args))
            same |= {x: twin} if twin in computed or not x.args else {}
    dear = {
        x for x in same if x.args and x.op not in _CHEAP and x.op not in ("loop", "last", "tape")
    }
    read = walk(loop.updates, dear.__contains__)
    pairs = {x: same[x] for user in read for x in user.args if x in dear}
    return (source, pairs) if pairs and _is_affordable(loop, pairs) else None


def _summing_afterwards(outputs: Nodes) -> Nodes:
    """A state that only adds up products, as a weight's gradient does, is one product of stacks."""
    new, extras = dict[Node, Node](), dict[Node, dict[int, Node]]()
    for node in walk(outputs):
        new[node] = with_args(node, tuple([new[arg] for arg in node.args]))
        if node.op == "loop":
            new[node], extras[node] = _sunk(new[node])
        elif node.op == "last" and (extra := extras[node.args[0]].get(node.params[0])):
            new[node] += extra
    return tuple(new[node] for node in outputs)


def _terms(x: Node) -> Iterator[Node]:
    waiting = [x]
    while waiting:
        x = waiting.pop()
        widens = x.op == "cast" and x.args[0].dtype.kind == "f" and x.dtype.itemsize == 8
        if widens or (x.op == "add" and x.args[0].shape == x.args[1].shape):
            waiting += x.args
        else:
            yield x


def _is_worth_sinking(term: Node) -> bool:
    """Whether its operands are the smaller thing to write in each turn."""
    return term.op in ("contract", "scatter") and term.size > max(64, *(x.size for x in term.args))


def _sunk(node: Node) -> tuple[Node, dict[int, Node]]:
    """The loop without those products, and what is then to be added to each state's last value."""
    loop = loop_of(node)
    users, updates = users_of(walk(loop.updates)), list(loop.updates)
    sunk: dict[int, list[Node]] = {}
    for i, (x, _, update, taped) in enumerate(loop.states):
        only_adds = update.op == "add" and users.get(x) == [update] and not users[update]
        if only_adds and not taped and updates.count(update) == 1 and x not in updates:
            terms = list(_terms(update))
            if moved := [term for term in terms if _is_worth_sinking(term)]:
                kept = (cast(term, x.dtype) for term in terms if term not in moved)
                sunk[i], updates[i] = moved, reduce(operator.add, kept)
    operands = dict.fromkeys(x for terms in sunk.values() for term in terms for x in term.args)
    if loop.stops or not sunk or not _is_affordable(loop, operands):
        return node, {}
    count = len(loop.states)
    node, stacks = _emitting(loop.with_updates(updates), (x for x in operands if x.oldest < count))
    stacks |= {x: _over_all_rows(loop, x) for x in operands if x not in stacks}

    def total(i: int) -> Node:
        parts = (_over_turns(term, stacks.__getitem__) for term in sunk[i])
        return cast(reduce(operator.add, parts), loop.states[i].start.dtype)

    return node, {i: total(i) for i in sunk}


def _over_all_rows(loop: Loop, x: Node) -> Node:
    """The stack of a value that depends on no state."""
    stacks = {row: variable(row.newest, table.shape, row.dtype) for row, table in loop.rows.items()}
    counter = loop.states[0].variable  # which `x` doesn't read, but which tells the count of rows
    (stack,) = batch((x,), stacks | {counter: make("stack", (), (), (loop.turns,), x.dtype)})
    tables = dict(zip(stacks.values(), loop.rows.values(), strict=True))
    return substitute([stack], tables | dict(loop.fixed))[0]


def _over_turns(term: Node, stack_of: Callable[[Node], Node]) -> Node:
    a, b = map(stack_of, term.args)
    if term.op == "scatter":
        return scatter(a, b, term.shape[0])
    left, right, out = term.params
    return contract(a, (-1, *left), b, (-1, *right), out)
