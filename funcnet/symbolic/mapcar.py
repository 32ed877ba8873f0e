"""Lisp's `mapcar`, as one array computation."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from funcnet.symbolic.expression.derive import batch
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.nodes import (
    INT,
    Array,
    Node,
    Nodes,
    literal,
    older_than,
    variable,
    walk,
)
from funcnet.symbolic.expression.simplify import simplify
from funcnet.symbolic.tracebacks import with_short_traceback
from funcnet.symbolic.tracing.calls import Scope, call
from funcnet.symbolic.tracing.draws import draw_apart
from funcnet.symbolic.tracing.paths import Returned
from funcnet.symbolic.tracing.randomness import agree, drawing_error, watch_generators
from funcnet.symbolic.tracing.rows import count_rows, each_row, map_parts, parts_of, with_parts
from funcnet.symbolic.tracing.trace import RunawayError, Trace, active, lift
from funcnet.symbolic.tracing.tracer import as_array, traced
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, map_leaves, structure_of

_MOST_NUMBERS = 1 << 21  # in any one array; beyond this the rows are taken in parts


@with_short_traceback
def mapcar(f: Callable[..., Any], *rows: Any) -> Any:
    """Apply `f` to each row, and stack the results. With more arguments, to a row of each.

    A dict of rows gives `f` a dict for each row, and dicts that `f` returns are stacked key by
    key. It is one array computation where `f` can be quoted, and a loop where it can't.

    >>> mapcar(lambda row, k: k * sum(row), [[1, 2], [3, 4]], [10, 100])
    array([ 30, 700])
    >>> mapcar(lambda box: {"area": box["w"] * box["h"]}, {"w": [1, 2], "h": [3, 4]})
    {'area': array([3, 8])}
    """
    tables = tuple(map_parts(_as_rows, each) for each in count_rows("mapcar", rows)[1])
    try:
        return all_rows(f, *tables, wary=True)
    except RunawayError:
        raise
    except Exception:  # a fault of `f` itself comes up again in the loop, on the row that has it
        pass
    results = [_as_one(f(*row)) for row in each_row(tables)]
    return map_leaves(lambda *column: as_array(column), *results) if results else np.zeros(0)


def all_rows(f: Callable[..., Any], *tables: Any, wary: bool = False) -> Tree:
    """`mapcar` without the loop: a `TraceError` says why `f` can't be quoted.

    If `wary`, so does an `f` that might draw from a generator that can't be watched.
    """
    outermost = active.get() is None
    with Scope() as scope:
        trace, stacks = scope.trace, tuple(map(lift, parts_of(tables)))
        with trace.repeating() as fresh:
            rows = tuple(_first_row(x, trace) for x in stacks)
            given = with_parts(tables, map(traced, rows))
            if trace.stream:
                rows, stacks = (
                    (*rows, fresh(literal(0, INT))),
                    (*stacks, arange(stacks[0].shape[:1])),
                )
                draw_apart(rows[-1])
            returned = _traced(lambda *row: _as_one(f(*row)), given, trace, wary)
        outputs = simplify(returned.outputs, scope.first)
        if outermost and (size := _rows_at_a_time(outputs, scope.first)) < stacks[0].shape[0]:
            return assemble_tree(returned.structure, _in_parts(outputs, rows, stacks, trace, size))
        return assemble_tree(returned.structure, scope.results(_batched(outputs, rows, stacks)))


@lru_cache(maxsize=64)
def _rows_at_a_time(outputs: Nodes, since: int) -> int:
    widest = max((node.size for node in walk(outputs, older_than(since))), default=1)
    return max(1, _MOST_NUMBERS // max(1, widest))


def _in_parts(outputs: Nodes, rows: Nodes, stacks: Nodes, trace: Trace, size: int) -> list[Array]:
    count = stacks[0].shape[0]
    results = [np.empty((count, *node.shape), node.dtype) for node in outputs]
    for start in range(0, count, size):
        part = range(start, min(start + size, count))
        known = {
            variable(row.newest, (len(part), *row.shape), row.dtype): trace.peek(stack)[
                start : part.stop
            ]
            for row, stack in zip(rows, stacks, strict=True)
        }
        values = evaluate(_batched(outputs, rows, tuple(known)), trace.values | known)
        for result, value in zip(results, values, strict=True):
            result[start : part.stop] = value
    return results


def _traced(f: Callable[..., Any], rows: list[Any], trace: Trace, wary: bool) -> Returned:
    """Trace `f`, and unless an outer call will, trace it again to see that it is the same."""
    if trace.rechecked:
        return call(f, *rows)
    watch, start, captured = watch_generators(f), trace.numbered, dict(trace.captured)
    if wary and not watch.complete:
        raise drawing_error()
    trace.rechecked, draws = True, trace.draws
    try:
        first = again = call(f, *rows)
        earlier = dict(trace.values)
        for _ in range(watch.retraces):
            trace.forget(start, dict(captured))
            trace.draws = draws
            again = call(f, *rows)
            if watch.drawn() or not agree(first.outputs, earlier, again.outputs, trace.values):
                raise drawing_error()
    finally:
        trace.rechecked = False
    return again


@lru_cache(maxsize=64)
def _batched(outputs: Nodes, rows: Nodes, stacks: Nodes) -> tuple[Node, ...]:
    return batch(outputs, dict(zip(rows, stacks, strict=True)))


def _first_row(stack: Node, trace: Trace) -> Node:
    plain = trace.peek(stack)
    row = plain[0] if len(plain) else np.zeros(plain.shape[1:], plain.dtype)
    return trace.variable(row, example=True, unknown=stack in trace.unknown)


def _as_rows(rows: Any) -> Any:
    """An array where the rows make one, with whole numbers widened so that they never wrap."""
    rows = rows if hasattr(rows, "__array__") else list(rows)
    try:
        table = as_array(rows)
    except ValueError:
        return rows
    if table.dtype.kind in "iu" and (table.dtype != np.uint64 or table.max(initial=0) < 2**63):
        return table.astype(np.int64, copy=False)
    return table if table.dtype.kind in "buf" or not isinstance(rows, list) else rows


def _as_one(result: Tree) -> Tree:
    """A list or tuple of like things is an array, as in NumPy. Other trees stay trees."""
    if not isinstance(result, (list, tuple)) or len(set(map(structure_of, result))) != 1:
        return result
    alike = len({np.shape(leaf) for leaf in leaves(result)}) == 1
    return as_array(result) if alike and not isinstance(result[0], dict) else result
