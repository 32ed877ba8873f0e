"""Lisp's `mapcar`, as one array computation."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from funcnet.symbolic.expression.derive import batch
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, older_than, variable, walk
from funcnet.symbolic.expression.simplify import simplify
from funcnet.symbolic.tracing.calls import Returned, Scope, call
from funcnet.symbolic.tracing.randomness import drawing_error, same_expression, watch_generators
from funcnet.symbolic.tracing.trace import RunawayError, Trace, active, lift
from funcnet.symbolic.tracing.tracer import as_array, example_of, traced
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, map_leaves, structure_of

_MOST_NUMBERS = 1 << 21  # in any one array; beyond this the rows are taken in parts


def mapcar(f: Callable[..., Any], *rows: Any) -> Tree:
    """Apply `f` to each row, and stack the results. With more arguments, to a row of each.

    It is one array computation where `f` can be quoted, and a loop where it can't.

    >>> mapcar(lambda row, k: k * sum(row), [[1, 2], [3, 4]], [10, 100])
    array([ 30, 700])
    """
    tables = [_as_rows(each) for each in rows]
    if len({len(table) for table in tables}) != 1:
        counts = [len(table) for table in tables]
        raise ValueError(f"mapcar needs equally many rows in each argument, but got {counts}.")
    try:
        return all_rows(f, *tables, wary=True)
    except RunawayError:
        raise
    except Exception:  # a fault of `f` itself comes up again in the loop, on the row that has it
        pass
    results = [_as_one(f(*row)) for row in zip(*tables, strict=True)]
    return map_leaves(lambda *column: as_array(column), *results) if results else np.zeros(0)


def all_rows(f: Callable[..., Any], *tables: Array, wary: bool = False) -> Tree:
    """`mapcar` without the loop: a `TraceError` says why `f` can't be quoted.

    If `wary`, so does an `f` that might draw from a generator that can't be watched.
    """
    outermost = active.get() is None
    with Scope() as scope:
        trace = scope.trace
        stacks = tuple(map(lift, tables))
        rows = tuple(trace.variable(_first_row(traced(x)), example=True) for x in stacks)
        returned = _traced(lambda *row: _as_one(f(*row)), rows, trace, wary)
        outputs = simplify(returned.outputs, scope.first)
        if outermost and (size := _rows_at_a_time(outputs, scope.first)) < len(tables[0]):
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


def _traced(f: Callable[..., Any], rows: Nodes, trace: Trace, wary: bool) -> Returned:
    """Trace `f`, and unless an outer call will, trace it again to see that it is the same."""
    if trace.rechecked:
        return call(f, *map(traced, rows))
    watch, start, captured = watch_generators(f), trace.numbered, dict(trace.captured)
    if wary and not watch.complete:
        raise drawing_error()
    trace.rechecked = True
    try:
        first = again = call(f, *map(traced, rows))
        earlier = Trace(trace.precision, values=dict(trace.values))
        for _ in range(watch.retraces):
            trace.forget(start, dict(captured))
            again = call(f, *map(traced, rows))
            if watch.drawn() or not same_expression(first.outputs, earlier, again.outputs, trace):
                raise drawing_error()
    finally:
        trace.rechecked = False
    return again


@lru_cache(maxsize=64)
def _batched(outputs: Nodes, rows: Nodes, stacks: Nodes) -> tuple[Node, ...]:
    return batch(outputs, dict(zip(rows, stacks, strict=True)))


def _first_row(table: Array) -> Array:
    plain = example_of(table)
    return plain[0] if len(plain) else np.zeros(plain.shape[1:], plain.dtype)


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
