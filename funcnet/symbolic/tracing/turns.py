"""This traces one turn of a loop, and makes the loop primitive of it."""

from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet.symbolic.expression.checks import all_computed, failure
from funcnet.symbolic.expression.intervals import INT64, Interval, step_of
from funcnet.symbolic.expression.loop import (
    Carried,
    Loop,
    entries,
    entry,
    last,
    make_loop,
    stopping,
    tape,
)
from funcnet.symbolic.expression.nodes import BOOL, INT, SINGLE, Node, cast, literal, walk
from funcnet.symbolic.expression.views import concatenate, full, reshape
from funcnet.symbolic.expression.writes import history
from funcnet.symbolic.numpy.indexing import index
from funcnet.symbolic.tracing.calls import call_here, call_pure, check_unchanged, tracers
from funcnet.symbolic.tracing.draws import draw_apart
from funcnet.symbolic.tracing.fingerprints import fingerprint
from funcnet.symbolic.tracing.paths import Returned, of_one_type
from funcnet.symbolic.tracing.rows import map_parts, parts_of, with_parts
from funcnet.symbolic.tracing.trace import WEAK, current, joint_kind, kind_of, lift, promote
from funcnet.symbolic.tracing.tracer import as_array, traced
from funcnet.symbolic.tracing.whole import checked, interval
from funcnet.symbolic.trees import (
    Structure,
    assemble_tree,
    leaves,
    leaves_like,
    map_leaves,
    paths,
    structure_of,
)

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


class _Part(NamedTuple):
    """One array of a loop's state, as it is on entering a turn."""

    start: Node
    kind: Any
    interval: Interval | None = None  # which it keeps to in every turn, if it is a counter


def traced_rows(
    f: Callable[..., Any], start: Any, rows: Sequence[Any], count: int, *, every_state: bool
) -> Any:
    """Trace a `fold` or a `scan`. Each part of `rows` is a range, or a tracer with their `kind`."""
    structure, parts = structure_of(start), _parts_of_state(start)
    if not count or not parts:
        empty = [full(0, (0, *x.start.shape), x.start.dtype) for x in parts]
        return tracers(structure, empty) if every_state else map_leaves(copy, start)

    def turn(state: Any, *row: Any) -> list[Any]:
        shapes = map_leaves(lambda x: x, state)  # in case `f` changes the containers
        return leaves_like(structure, check_same_shapes(shapes, f(state, *row), may_grow=True))

    with current().repeating() as fresh:
        loop, parts, checks = _one_turn(turn, structure, parts, rows, count, fresh)
    if any(x.update.shape != x.start.shape for x in loop.states):
        return _after_first_turn(f, start, rows, count, every_state)
    taped = [x._replace(taped=every_state and i < len(parts)) for i, x in enumerate(loop.states)]
    node = _closed(loop._replace(states=tuple(taped)), checks)
    return assemble_tree(structure, [_result(node, i, x, every_state) for i, x in enumerate(parts)])


def _parts_of_state(start: Any) -> list[_Part]:
    return [_Part(lift(x), kind_of(x)) for x in leaves(start)]


def _closed(loop: Loop, checks: int | None) -> Node:
    node = make_loop(loop)
    if checks is not None:
        current().check(last(node, checks))
    return node


def _result(loop: Node, i: int, part: _Part, every_state: bool) -> Any:
    node = entries(tape(loop, i), slice(1, None)) if every_state else last(loop, i)
    if part.interval:
        current().intervals[node] = part.interval
    return traced(node, None if every_state and part.kind is WEAK else part.kind)


def _after_first_turn(
    f: Callable[..., Any], start: Any, rows: Sequence[Any], count: int, every_state: bool
) -> Any:
    """Peel off the first turn, in which a number grows into an array, as 0 does in a sum."""

    def taken(at: int | slice, part: Any) -> Any:
        return part[at] if isinstance(part, range) else traced(index(lift(part), at), part.kind)

    firsts, others = (
        [map_parts(partial(taken, at), x) for x in rows] for at in (0, slice(1, None))
    )
    structure = structure_of(start)
    state = assemble_tree(structure, [traced(*x[:2]) for x in _parts_of_state(start)])
    first = call_here(lambda *args: leaves_like(structure, f(*args)), state, *firsts)
    rest = traced_rows(
        f, assemble_tree(structure, first), others, count - 1, every_state=every_state
    )

    def joined(stack: Any, x: Any) -> Any:
        return traced(concatenate(promote(as_array(x)[None], stack), 0))

    return assemble_tree(structure, map(joined, leaves(rest), first)) if every_state else rest


def traced_until(
    done: Callable[[Any], Any], f: Callable[[Any], Any], start: Any, max_steps: int
) -> Any:
    structure, parts = structure_of(start), _parts_of_state(start)

    def is_done(state: Any) -> Any:
        truths = leaves(call_here(done, state))
        if len(truths) != 1 or truths[0].size != 1:
            raise ValueError(
                f"Expected one truth value from done, but got shapes {[x.shape for x in truths]}."
                " Use np.all or np.any."
            )
        return traced(cast(reshape(lift(truths[0]), ()), BOOL))

    def step(state: Any) -> list[Any]:
        return leaves_like(structure, check_same_shapes(map_leaves(lambda x: x, state), f(state)))

    def turn(state: Any) -> list[Any]:
        new = call_here(step, state)
        return [*new, is_done(assemble_tree(structure, new))]

    results = [traced(x.start, x.kind) for x in parts]
    finished = lift(is_done(assemble_tree(structure, results)))
    if max_steps and parts:
        before = None if current().rechecking else fingerprint(f)
        with current().repeating() as fresh:
            loop, parts, checks = _one_turn(turn, structure, parts, (), max_steps, fresh, finished)
        if before:  # there may be no turn at all, so not even the first trace may have an effect
            check_unchanged(f, before)
        node = _closed(loop, checks)
        results = [_result(node, i, x, False) for i, x in enumerate(parts)]
        finished = last(node, len(loop.states) - 1)

    def ended(x: Any) -> Any:
        only_if_done = checked(finished, max_steps, lift(x))  # which a written array needn't pass
        return x if len(history(lift(x))) > 1 else traced(only_if_done, kind_of(x))

    return assemble_tree(structure, map(ended, results))


def _one_turn(
    turn: Callable[..., list[Any]],
    structure: Structure,
    parts: list[_Part],
    rows: Sequence[Any],
    turns: int,
    fresh: Callable[[Node], Node],
    finished: Node | None = None,
) -> tuple[Loop, list[_Part], int | None]:
    """Trace a turn. Return the loop, its settled parts, and the place of the state that checks.

    It is traced again if a part's type widens, as when a float is added to 0, or if a part proves
    to be a counter that needs no check. An `until` has a start for `finished`, and `turn` gives the
    next value of that after the state.
    """
    trace, zero = current(), literal(0, INT)
    variables, counter = [fresh(x.start) for x in parts], fresh(zero)
    trace.intervals |= {
        x: part.interval for x, part in zip(variables, parts, strict=True) if part.interval
    }
    trace.states.update(variables)
    trace.intervals[counter] = Interval(0, turns - 1)
    row, tables = _row_of(rows, counter, fresh)
    stream, draws = trace.stream, trace.draws
    draw_apart(counter)
    state = assemble_tree(
        structure, (traced(x, p.kind) for x, p in zip(variables, parts, strict=True))
    )
    returned = call_pure(turn, state, *row)
    settled = list(map(partial(_settled, returned, turns), parts, variables, range(len(parts))))
    if _matters(parts, settled, returned):
        trace.stream, trace.draws = stream, draws
        return _one_turn(turn, structure, settled, rows, turns, fresh, finished)
    pairs = zip(variables, parts, returned.outputs, strict=False)
    states = [Carried(x, part.start, cast(update, x.dtype)) for x, part, update in pairs]
    states.append(Carried(counter, zero, counter + 1))
    if returned.checks:
        passed = fresh(true := literal(True, BOOL))
        states.append(Carried(passed, true, passed & all_computed(returned.checks)))
    loop = Loop(turns, tuple(states), tables, {})
    if finished:
        loop = stopping(loop, finished, returned.outputs[-1], fresh)
    return loop, settled, len(states) - 1 if returned.checks else None


def _row_of(
    rows: Sequence[Any], counter: Node, fresh: Callable[[Node], Node]
) -> tuple[list[Any], dict[Node, Node]]:
    """The tracers that a turn is given for its row, and the table that each variable comes from."""
    row, tables = list[Any](), dict[Node, Node]()
    for part in parts_of(rows):
        if isinstance(part, range):
            if not Interval(min(part[0], part[-1]), max(part[0], part[-1])).fits(INT64):
                raise failure("overflow")
            row.append(traced(counter * part.step + part.start, WEAK))
        else:
            tables[x := fresh(entry(lift(part), 0))] = lift(part)
            current().intervals[x] = interval(lift(part))
            row.append(traced(x, part.kind))
    return with_parts(rows, row), tables


def _settled(returned: Returned, turns: int, part: _Part, variable: Node, i: int) -> _Part:
    """The part in a type that holds its update too, and with the interval that it stays in."""
    update, kind = returned.outputs[i], returned.kinds[i]
    start = of_one_type(part.start, update, part.kind, kind)[0]
    kind = joint_kind(part.kind, kind) if start.dtype == INT or part.kind is kind is WEAK else None
    if start.dtype != INT or part.interval:
        return _Part(start, kind, part.interval if start.dtype == INT else None)
    step = step_of(update, variable, current().intervals)
    reach = step and interval(start).plus(step.times(Interval(0, turns)))
    return _Part(start, kind, reach if reach and reach.fits(INT64) else None)


def _matters(old: list[_Part], new: list[_Part], returned: Returned) -> bool:
    """Return whether tracing again with the `new` parts would give another expression."""
    pairs = list(zip(old, new, strict=True))
    if any(a.start.dtype != b.start.dtype for a, b in pairs):
        return True
    if returned.checks and any(a.interval != b.interval for a, b in pairs):
        return True
    changed = [b for a, b in pairs if a.kind is not b.kind]
    if any(x.start.dtype.kind != "f" for x in changed):
        return True
    return bool(changed) and any(x.dtype == SINGLE for x in walk(returned.outputs))
