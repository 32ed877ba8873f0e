"""Loop coalescing makes one `until` of a loop and the `until`s in it, so that they share a tape.

    before: for each row: start; until done: step; finish
    after:  until the rows end: if stage is 0: start; if it is 1: step; if it is 2: finish

Apart, each outer turn would keep room on its tape for all the steps that the inner loop may take.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from funcnet.symbolic.expression.branches import Test, guarded
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.in_place import write_order
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.loop import (
    MOST_TAPE_BYTES,
    Carried,
    Loop,
    last,
    loop_of,
    make_loop,
    stopping,
)
from funcnet.symbolic.expression.nodes import (
    BOOL,
    INT,
    Node,
    Nodes,
    apply,
    literal,
    replaced,
    substitute,
    transform,
)
from funcnet.symbolic.expression.views import buffer_of, full, reshape
from funcnet.symbolic.expression.writes import either, history, is_small_part, is_written

_WORTH = 1 << 20  # numbers, in a tape of the whole table at each outer turn
_ZERO = literal(0, INT)


def coalesce(
    outputs: Nodes, skip: Test | None, tables: frozenset[Node] = frozenset(), turns: int = 1
) -> Nodes:
    """Coalesce the loops in which an `until` uses a table that is written in place.

    The `outputs` are computed in each of so many `turns`, by loops that write to these `tables`.
    """

    def rule(old: Node, node: Node) -> Node:
        if node.op != "loop":
            return node
        loop = loop_of(node)
        written = frozenset(x.variable for x in loop.states if is_written(x))
        own = written | {x for x, arg in loop.fixed.items() if _origin(arg) in tables}
        loop = loop.with_updates(coalesce(loop.updates, None, own, turns * loop.turns))
        largest = max(own, key=lambda x: x.size, default=_ZERO)
        is_worth = turns * loop.turns * largest.size > _WORTH
        if is_worth and (flat := _in_stages(loop, written, own)):
            size = sum(x.variable.size for x in flat.states if x.variable not in written)
            room = 8 * math.isqrt(flat.turns * size * largest.size)  # of a tape, in stretches
            loop = flat if is_small_part(size, largest) and 2 * room < MOST_TAPE_BYTES else loop
        return make_loop(loop)

    return transform(outputs, rule, skip)


def _origin(x: Node) -> Node:
    return history(buffer_of(x))[-1]


def _in_stages(loop: Loop, written: frozenset[Node], tables: frozenset[Node]) -> Loop | None:
    """Return the coalesced loop; or None, if there is no need, or a table must be copied anyway."""
    order, _, copied = write_order(loop.updates, written)
    untils = (x for x in order if x.op == "loop" and x.params[0].stops)
    inner = [x for x in untils if not tables.isdisjoint(map(_origin, x.args))]
    is_taped = any(x.taped for each in (loop, *map(loop_of, inner)) for x in each.states)
    if not inner or is_taped or any(_origin(node.args[i]) in written for node, i in copied):
        return None
    fresh, starts = loop.fresh(), {x.variable: x.start for x in loop.states}
    turn, stage, whole = fresh(_ZERO), fresh(_ZERO), {x: fresh(t) for x, t in loop.rows.items()}
    row = apply("minimum", turn, loop.turns - 1)  # a loop around this may run it on, masked
    rows = {x: take(table, row) for x, table in whole.items()}
    stages = list(_stages(loop, order, inner, written, rows, fresh))
    stages[-1].values[turn] = turn + 1
    now = {x: x for x in (*starts, turn, stage)}
    for i, (values, is_over) in enumerate(stages):
        runs = ends = apply("equal", stage, i)
        if is_over:
            runs, ends = runs & apply("not", is_over), ends & is_over
        safe = guarded(tuple(values.values()), runs, lambda x: x not in loop.fixed)
        following = where(ends, (i + 1) % len(stages), stage)
        new = *either(runs, safe, tuple(values), len(values)), following
        now.update(zip((*values, stage), substitute(new, now), strict=True))
    states = (Carried(x, starts.get(x, full(0, x.shape, x.dtype)), new) for x, new in now.items())
    fixed = {**loop.fixed, **{whole[x]: table for x, table in loop.rows.items()}}
    most = loop.turns * (1 + sum(x.params[0].turns for x in inner))
    at_once, is_over = literal(False, BOOL), now[turn] >= loop.turns
    if loop.stops:
        at_once, is_over = loop.states[-1].start, is_over | now[loop.states[-1].variable]
    return stopping(Loop(most, tuple(states), {}, fixed), at_once, is_over, fresh)


class _Stage(NamedTuple):
    values: dict[Node, Node]  # for each state that it changes, the next value
    is_over: Node | None = None  # it is repeated until this holds; with None, it runs once


def _stages(
    loop: Loop,
    order: list[Node],
    inner: list[Node],
    written: frozenset[Node],
    rows: dict[Node, Node],
    fresh: Callable[[Node], Node],
) -> Iterator[_Stage]:
    """Cut a turn at each `inner` loop. What a later stage needs is held for it in a new state."""
    rank, passed, known = dict[Node, int](), 0, dict(rows)
    for x in (x for x in order if x.args and buffer_of(x) is x):
        rank[x] = rank[x.args[0]] if x.op in ("last", "tape") else passed
        passed += x in inner

    def place(x: Node, may_be_table: bool = True) -> Node:
        return reshape(_origin(x), x.shape) if may_be_table and _origin(x) in written else fresh(x)

    def stored(places: Iterable[Node], values: Nodes) -> dict[Node, Node]:
        pairs = zip(map(buffer_of, places), values, strict=True)
        return {state: reshape(x, state.shape) for state, x in pairs}

    for i, node in enumerate(inner):
        body, later = loop_of(node), (x for user in rank if rank[user] > i for x in user.args)
        needed = set(map(buffer_of, (*later, *body.fixed.values(), *loop.updates))) - {node}
        made = (x for x in rank if rank[x] == i and x.args[0] is not node)
        held = {x: place(x) for x in made if x in needed or _origin(x) in written}
        own = [place(x.start, is_written(x)) for x in body.states]
        starts = tuple(x.start for x in body.states)
        yield _Stage(stored([*held.values(), *own], replaced((*held, *starts), known)))
        known |= held
        fixed = replaced(tuple(body.fixed.values()), known)
        given = zip(body.variables, (*own, *fixed), strict=True)
        is_over = own[-1] | (own[-2] >= body.turns)
        yield _Stage(stored(own, substitute(body.updates, dict(given))), is_over)
        known |= {last(node, k): state for k, state in enumerate(own)}
    yield _Stage(dict(zip(loop.variables, replaced(loop.updates, known), strict=False)))
