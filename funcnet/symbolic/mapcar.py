"""Lisp's `mapcar`, as one array computation."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from funcnet.symbolic.expression.derive import batch
from funcnet.symbolic.expression.nodes import DOUBLE, Array, Node, Nodes
from funcnet.symbolic.expression.simplify import simplify
from funcnet.symbolic.tracing.calls import Returned, Scope, call
from funcnet.symbolic.tracing.randomness import drawing_error, same_expression, watch_generators
from funcnet.symbolic.tracing.trace import RunawayError, Trace, lift
from funcnet.symbolic.tracing.tracer import Tracer, as_array, example_of
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, map_leaves, structure_of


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
        return all_rows(f, *tables)
    except RunawayError:
        raise
    except Exception:  # a fault of `f` itself comes up again in the loop, on the row that has it
        pass
    results = [_as_one(f(*row)) for row in zip(*tables, strict=True)]
    return map_leaves(lambda *column: as_array(column), *results) if results else np.zeros(0)


def all_rows(f: Callable[..., Any], *tables: Array) -> Tree:
    """`mapcar` without the loop: a `TraceError` says why `f` can't be quoted."""
    with Scope(DOUBLE) as scope:
        trace = scope.trace
        stacks = tuple(map(lift, tables))
        rows = tuple(trace.variable(_first_row(Tracer(x)), example=True) for x in stacks)
        returned = _traced(lambda *row: _as_one(f(*row)), rows, trace)
        outputs = _batched(returned.outputs, rows, stacks, scope.first)
        return assemble_tree(returned.structure, scope.results(outputs))


def _traced(f: Callable[..., Any], rows: Nodes, trace: Trace) -> Returned:
    """Trace `f`, and unless an outer call will, trace it again to see that it is the same."""
    if trace.rechecked:
        return call(f, *map(Tracer, rows))
    drawn, start, captured = watch_generators(f), trace.numbered, dict(trace.captured)
    trace.rechecked = True
    try:
        first = call(f, *map(Tracer, rows))
        earlier = Trace(trace.precision, values=dict(trace.values))
        trace.forget(start, captured)
        second = call(f, *map(Tracer, rows))
    finally:
        trace.rechecked = False
    if drawn() or not same_expression(first.outputs, earlier, second.outputs, trace):
        raise drawing_error()
    return second


@lru_cache(maxsize=64)
def _batched(outputs: Nodes, rows: Nodes, stacks: Nodes, since: int) -> tuple[Node, ...]:
    return batch(simplify(outputs, since), dict(zip(rows, stacks, strict=True)))


def _first_row(table: Array) -> Array:
    plain = example_of(table)
    return plain[0] if len(plain) else np.zeros(plain.shape[1:], plain.dtype)


def _as_rows(rows: Any) -> Array:
    """An array where the rows make one, with whole numbers widened so that they never wrap."""
    rows = rows if hasattr(rows, "__array__") else list(rows)
    try:
        table = as_array(rows)
    except ValueError:
        return rows
    if table.dtype.kind in "iu":
        return table.astype(np.int64, copy=False)
    return table if table.dtype.kind in "bf" or not isinstance(rows, list) else rows


def _as_one(result: Tree) -> Tree:
    """A list or tuple of like things is an array, as in NumPy. Other trees stay trees."""
    structure = structure_of(result)
    if structure is None or structure.kind is dict or len(set(structure.children)) != 1:
        return result
    alike = len({np.shape(leaf) for leaf in leaves(result)}) == 1
    return as_array(result) if alike and not isinstance(result[0], dict) else result
