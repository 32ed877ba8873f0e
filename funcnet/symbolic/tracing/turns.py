"""Tracing one turn of a loop, and making the loop primitive of it."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.lookup import require
from funcnet.symbolic.expression.loop import Carried, Loop, entries, last, make_loop, stopping, tape
from funcnet.symbolic.expression.nodes import BOOL, INT, DType, Node, Nodes, cast, literal
from funcnet.symbolic.expression.views import concatenate, full, reshape
from funcnet.symbolic.tracing.calls import call, tracers
from funcnet.symbolic.tracing.draws import draw_apart
from funcnet.symbolic.tracing.rows import map_parts, parts_of, with_parts
from funcnet.symbolic.tracing.trace import current, lift, promote
from funcnet.symbolic.tracing.tracer import as_array, traced
from funcnet.symbolic.trees import Structure, leaves, leaves_like, map_leaves, paths, structure_of

_ADVICE = "Return a state like the start; to keep every state, use scan."


def check_same_shapes(old: Any, new: Any, *, may_grow: bool = False) -> Any:
    """Give `new`, if it is shaped like `old`. A single number `may_grow` into an array."""
    if type(old) is type(new) and getattr(old, "shape", None) == getattr(new, "shape", ()):
        return new
    if type(old) in (int, float) and type(new) in (int, float):
        return new
    if new is None:
        raise TypeError("Expected the function to return the next state, but got None.")
    structure = structure_of(old)
    try:
        parts = leaves_like(structure, new)
    except ValueError as error:
        raise ValueError(f"A loop's state must keep its shape. {error}") from None
    for path, a, b in zip(paths(structure), leaves(old), parts, strict=True):
        if np.shape(a) != np.shape(b) and (np.shape(a) or not may_grow):
            name = "state" + "".join(f"[{key!r}]" for key in path)
            raise ValueError(
                f"A loop's state must keep its shape, but {name} went from {np.shape(a)} to "
                f"{np.shape(b)}. {_ADVICE}"
            )
    return new


def traced_rows(
    f: Callable[..., Any], start: Any, rows: Sequence[Any], count: int, *, every_state: bool
) -> Any:
    structure, starts = structure_of(start), tuple(map(lift, leaves(start)))
    if not count or not starts:
        empty = [full(0, (0, *x.shape), x.dtype) for x in starts]
        return tracers(structure, empty if every_state else starts)
    rows = [map_parts(_as_table, x) for x in rows]
    with current().repeating() as fresh:
        loop = _one_turn(f, structure, starts, rows, count, fresh)
    if any(x.update.shape != x.start.shape for x in loop.states):
        return _after_first_turn(f, start, rows, count, every_state)
    own = range(len(starts))
    states = tuple(x._replace(taped=every_state and i in own) for i, x in enumerate(loop.states))
    node = make_loop(loop._replace(states=states))
    results = (
        entries(tape(node, i), slice(1, None)) if every_state else last(node, i) for i in own
    )
    return tracers(structure, list(results))


def _after_first_turn(
    f: Callable[..., Any], start: Any, rows: Sequence[Any], count: int, every_state: bool
) -> Any:
    """A single number has grown into an array, as the 0 does in a sum of vectors."""
    firsts, others = ([map_parts(itemgetter(at), x) for x in rows] for at in (0, slice(1, None)))
    structure = structure_of(start)
    first = tracers(structure, call(lambda: _as_leaves(structure, f(start, *firsts))).outputs)
    rest = traced_rows(f, first, others, count - 1, every_state=every_state)

    def joined(x: Any, stack: Any) -> Any:
        return traced(concatenate(promote(x[None], stack), 0))

    return map_leaves(joined, first, rest) if every_state else rest


def traced_until(
    done: Callable[[Any], Any], f: Callable[[Any], Any], start: Any, max_steps: int
) -> Any:
    structure, results = structure_of(start), tuple(map(lift, leaves(start)))

    def is_done(state: Nodes) -> Node:
        truths = call(lambda: done(tracers(structure, state))).outputs
        if len(truths) != 1 or truths[0].size != 1:
            raise ValueError(
                f"Expected one truth value from done, but got shapes {[x.shape for x in truths]}."
                " Use np.all or np.any."
            )
        return cast(reshape(truths[0], ()), BOOL)

    def step(state: Any) -> Any:
        return check_same_shapes(state, f(state))

    finished, own = is_done(results), range(len(results))
    if max_steps and results:
        with current().repeating() as fresh:
            loop = _one_turn(step, structure, results, (), max_steps, fresh)
            node = make_loop(stopping(loop, finished, is_done(loop.updates[: len(own)]), fresh))
        results, finished = tuple(last(node, i) for i in own), last(node, len(loop.states) + 1)
    checked = require(finished, max_steps)
    return tracers(structure, [where(checked, x, 0) for x in results])


def _as_table(rows: Any) -> Any:
    if isinstance(rows, range):
        return rows
    try:
        return traced(lift(as_array(rows)))
    except ValueError as error:
        raise ValueError(
            f"Expected rows of one shape for a loop ({error}). For rows that differ, such as a "
            "network's layers, use functools.reduce, which is unrolled."
        ) from None


def _as_leaves(structure: Structure, state: Any) -> list[Node]:
    return list(map(lift, leaves_like(structure, state)))


def _one_turn(
    f: Callable[..., Any],
    structure: Structure,
    starts: Nodes,
    rows: Sequence[Any],
    turns: int,
    fresh: Callable[[Node], Node],
) -> Loop:
    """Trace `f`; and again if a state's type widens, as when a float is added to 0."""
    variables, counter = tuple(map(fresh, starts)), fresh(zero := literal(0, INT))
    parts = parts_of(rows)
    row = [counter * x.step + x.start if isinstance(x, range) else fresh(lift(x[0])) for x in parts]
    tables = {x: lift(part) for x, part in zip(row, parts, strict=True) if type(part) is not range}

    def turn() -> list[Node]:
        new = f(tracers(structure, variables), *with_parts(rows, map(traced, row)))
        check_same_shapes(tracers(structure, variables), new, may_grow=True)
        return _as_leaves(structure, new)

    stream = current().stream
    draw_apart(counter)
    updates = call(turn).outputs
    widest = [_widest(x, y) for x, y in zip(starts, updates, strict=True)]
    if widest != [x.dtype for x in starts]:
        current().stream = stream
        return _one_turn(f, structure, tuple(map(cast, starts, widest)), rows, turns, fresh)
    states = map(Carried, variables, starts, map(cast, updates, widest))
    return Loop(turns, (*states, Carried(counter, zero, counter + 1)), tables, {})


def _widest(a: Node, b: Node) -> DType:
    return max(a.dtype, b.dtype, key=lambda dtype: ("bif".index(dtype.kind), dtype.itemsize))
