"""The loop primitive updates some states turn after turn, from rows and fixed values.

A `loop` node has no value of its own. `last` and `tape` read its states. Its body is closed: it
numbers its own variables, one for each argument, so no walk over the outside ever enters it.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from funcnet.pickles import stored_call
from funcnet.released import migrate
from funcnet.symbolic.expression.elementwise import bitwise_xor
from funcnet.symbolic.expression.nodes import (
    DOUBLE,
    INT,
    Node,
    Nodes,
    Pairs,
    apply,
    literal,
    make,
    older_than,
    substitute,
    variable,
    walk,
)
from funcnet.symbolic.expression.views import along, cut, full, is_uniform, reshape

MOST_TAPE_BYTES = 8 << 30
LOOP_OPS = frozenset({"loop", "last", "tape"})  # whose rules stand beside each transformation


def to_rows(roots: Sequence[Node]) -> tuple[list[Any], list[int]]:
    """Return nodes as a flat list, and the roots' places in it. Nesting would overflow pickle."""
    place = {node: i for i, node in enumerate(walk(roots))}
    rows = [(x.op, [place[arg] for arg in x.args], x.params, x.shape, x.dtype.str) for x in place]
    return rows, [place[root] for root in roots]


def from_rows(rows: list[Any], places: Iterable[int]) -> Nodes:
    nodes: list[Node] = []
    for op, args, params, shape, dtype in rows:
        params = tuple(x if x == x else math.nan for x in params)  # the one that equals itself
        node = make(op, tuple(nodes[i] for i in args), params, shape, np.dtype(dtype))
        nodes.append(noise(*node.args) if op == "noise" else node)
    return tuple(nodes[i] for i in places)


def noise(bits: Node, key: Node) -> Node:
    """The 24-bit hash in a training step that 0.2.0 pickled or printed."""

    def low(x: Node) -> Node:
        return apply("bitwise_and", x, 2**32 - 1)

    for half in (key, apply("floor_divide", key, 2**32)):
        bits = bits + half
        for mixer in (0x9E3779B9, 0xB504F333):
            bits = bitwise_xor(low(bits), apply("floor_divide", low(bits), 2**15)) * mixer
    return apply("floor_divide", low(bits), 2**8)


class Carried(NamedTuple):
    """One array of a loop's state."""

    variable: Node
    start: Node
    update: Node
    taped: bool = False  # whether every value that it takes is kept


class Loop(NamedTuple):
    """A loop taken apart. `rows` and `fixed` say what the body's other variables stand for.

    A loop that `stops` has no rows. Its last two states are the count of its turns and a truth
    value, and it ends as soon as that is true.
    """

    turns: int
    states: tuple[Carried, ...]
    rows: Mapping[Node, Node]
    fixed: Mapping[Node, Node]
    stops: bool = False

    @property
    def updates(self) -> Nodes:
        return tuple(state.update for state in self.states)

    @property
    def variables(self) -> Nodes:
        """The body's variables, in the order of the loop node's arguments."""
        return *(state.variable for state in self.states), *self.rows, *self.fixed

    def with_updates(self, updates: Iterable[Node]) -> "Loop":
        pairs = zip(self.states, updates, strict=True)
        return self._replace(states=tuple(state._replace(update=new) for state, new in pairs))

    def replacing(self, values: Mapping[Node, Node]) -> "Loop":
        return self.with_updates(substitute(self.updates, values))

    def fresh(self) -> Callable[[Node], Node]:
        """A closure that makes further variables for the body, each like a given node."""
        numbers = iter(range(max(x.newest for x in self.variables) + 1, 1 << 62))
        return lambda like: variable(next(numbers), like.shape, like.dtype)


class Body(NamedTuple):
    """The one parameter of a `loop` node, whose arguments are starts, tables, then the fixed."""

    turns: int
    updates: Nodes
    taped: tuple[bool, ...]
    tables: int
    stops: bool

    def __reduce__(self) -> tuple[Any, ...]:
        return stored_call("body", to_rows(self.updates), *self[:1], *self[2:])


def restored_body(rows: Any, turns: int, *others: Any) -> Body:
    return Body(turns, from_rows(*rows), *others)


def make_loop(loop: Loop) -> Node:
    """Close the body. What never changes from turn to turn is computed once, before the loop."""
    rows, fixed = tuple(loop.rows.items()), tuple(loop.fixed.items())
    return _closed(loop.turns, loop.states, rows, fixed, loop.stops)


@lru_cache(maxsize=64)
def _closed(
    turns: int, states: tuple[Carried, ...], rows: Pairs, given: Pairs, stops: bool
) -> Node:
    loop = Loop(turns, states, dict(rows), dict(given), stops)
    own = [*(state.variable for state in loop.states), *loop.rows]
    first = 1 + max(x.newest for x in (*own, *loop.fixed.values()))
    opened = [variable(first + i, x.shape, x.dtype) for i, x in enumerate(own)]
    updates = substitute(loop.updates, dict(zip(own, opened, strict=True)) | dict(loop.fixed))
    inside = walk(updates, older_than(first))
    used, count = set(inside), len(loop.states)
    tables = {x: t for x, t in zip(opened[count:], loop.rows.values(), strict=True) if x in used}
    fixed = [x for x in outside(inside, updates) if not is_uniform(x)]
    leaves = [*opened[:count], *tables, *fixed]
    closed = {x: variable(i, x.shape, x.dtype) for i, x in enumerate(leaves)}
    for node in (node for node in inside if node.args):
        args = tuple([closed.get(arg, arg) for arg in node.args])
        closed[node] = make(node.op, args, node.params, node.shape, node.dtype)
    taped = tuple(state.taped for state in loop.states)
    body = Body(
        loop.turns, tuple(closed.get(x, x) for x in updates), taped, len(tables), loop.stops
    )
    args = (*(state.start for state in loop.states), *tables.values(), *fixed)
    return make("loop", args, (body,), (), DOUBLE)


def outside(inside: list[Node], roots: Nodes) -> list[Node]:
    """What the nodes `inside` take from elsewhere, and the `roots` that are not among them."""
    members = set(inside)
    read = dict.fromkeys([*(arg for node in inside for arg in node.args), *roots])
    return [x for x in read if x not in members]


@lru_cache(maxsize=64)
def loop_of(node: Node) -> Loop:
    (body,), args = node.params, list(enumerate(node.args))
    count = len(body.updates)
    states = tuple(
        Carried(variable(i, start.shape, start.dtype), start, update, taped)
        for (i, start), update, taped in zip(args, body.updates, body.taped, strict=False)
    )
    tables, fixed = args[count : count + body.tables], args[count + body.tables :]
    return Loop(
        body.turns,
        states,
        {variable(i, table.shape[1:], table.dtype): table for i, table in tables},
        {variable(i, x.shape, x.dtype): x for i, x in fixed},
        body.stops,
    )


def with_body(node: Node, change: Callable[[Nodes], Iterable[Node]]) -> Node:
    """The loop whose updates are `change(updates)`."""
    loop = loop_of(node)
    return make_loop(loop.with_updates(change(loop.updates)))


def with_tapes(node: Node) -> Node:
    """The same loop with every state taped. Pruning merges it with `node` again."""
    (body,) = node.params
    return make("loop", node.args, (body._replace(taped=(True,) * len(body.taped)),), (), DOUBLE)


def with_taped(loop: Loop, values: Iterable[Node]) -> tuple[Node, dict[Node, Node]]:
    """Return the loop with these nodes of its body taped, and the stack of each one's values."""
    fresh, values, states = loop.fresh(), list(values), list(loop.states)
    for x in (x for x in values if x not in loop.updates):
        states.append(Carried(fresh(x), full(0, x.shape, x.dtype), x))
    places = {x.update: i for i, x in sorted(enumerate(states), key=lambda pair: pair[1].taped)}
    for x in values:
        states[places[x]] = states[places[x]]._replace(taped=True)
    node = make_loop(loop._replace(states=tuple(states)))
    return node, {x: entries(tape(node, places[x]), slice(1, None)) for x in values}


def stopping(loop: Loop, at_once: Node, after_turn: Node, fresh: Callable[[Node], Node]) -> Loop:
    """Return `loop` with a counter and a test, so that it ends once one of these truths holds."""
    count = fresh(zero := literal(0, INT))
    ending = Carried(count, zero, count + 1), Carried(fresh(at_once), at_once, after_turn)
    return loop._replace(states=loop.states + ending, stops=True)


def last(loop: Node, i: int) -> Node:
    """State `i` when the loop has ended."""
    return make("last", (loop,), (i,), loop.args[i].shape, loop.args[i].dtype)


def tape(loop: Node, i: int) -> Node:
    """State `i` at the start and after each turn. It must be `taped`."""
    start = loop.args[i]
    return make("tape", (loop,), (i,), (loop.params[0].turns + 1, *start.shape), start.dtype)


def entries(table: Node, part: slice) -> Node:
    return cut(table, along(table.shape, 0, range(table.shape[0])[part]))


def entry(table: Node, i: int) -> Node:
    return reshape(entries(table, slice(i, i + 1 or None)), table.shape[1:])


def check_tapes(loop: Loop) -> None:
    taped = [state.variable for state in loop.states if state.taped]
    size = (loop.turns + 1) * sum(x.size * x.dtype.itemsize for x in taped)
    if size > MOST_TAPE_BYTES:
        raise ValueError(
            f"Expected a tape of at most {MOST_TAPE_BYTES >> 30} GiB, but a gradient or a scan "
            f"keeps the state of each of {loop.turns:,} turns, which takes {size / 2**30:,.0f} "
            "GiB. Write a fold of folds, whose gradient keeps one inner tape at a time; or take "
            "fewer rows at once, or lower max_steps."
        )


def everywhere(outputs: Nodes, times: float = 1) -> Iterator[tuple[Node, float]]:
    """Every node, those in the bodies of loops too, with about how often it is computed."""
    for node in walk(outputs):
        yield node, times
        if node.op == "loop":
            yield from everywhere(node.params[0].updates, times * likely_turns(node.params[0]))


def likely_turns(loop: Body | Loop) -> int:
    return min(loop.turns, 30) if loop.stops else loop.turns


migrate(__name__)
