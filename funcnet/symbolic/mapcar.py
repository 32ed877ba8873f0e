"""`mapcar` applies a function to every row as one array computation, as JAX's `vmap` does."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby, islice, starmap, zip_longest
from typing import Any

import numpy as np

from funcnet.symbolic.errors import is_fault, refusals, with_short_traceback
from funcnet.symbolic.expression.batch import batch, evaluate_rows
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.loop import Loop, everywhere, with_taped
from funcnet.symbolic.expression.nodes import (
    INT,
    Node,
    Nodes,
    depending_on,
    literal,
    older_than,
    walk,
)
from funcnet.symbolic.expression.simplify import simplify
from funcnet.symbolic.expression.writes import SMALL
from funcnet.symbolic.tracing.calls import Scope, call_pure, check_unchanged, dropped
from funcnet.symbolic.tracing.draws import draw_apart
from funcnet.symbolic.tracing.fingerprints import Fingerprint, fingerprint
from funcnet.symbolic.tracing.rows import (
    as_table,
    count_rows,
    each_row,
    holds_only,
    parts_of,
    reading,
    with_parts,
)
from funcnet.symbolic.tracing.trace import WEAK, RunawayError, Trace, active, lift
from funcnet.symbolic.tracing.tracer import as_array, traced
from funcnet.symbolic.tracing.whole import interval
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, map_leaves, structure_of

_MOST_NUMBERS = 1 << 21  # in any one array; beyond this the rows are taken in parts


@with_short_traceback
def mapcar(f: Callable[..., Any], *rows: Any) -> Any:
    """Apply `f` to each row, and stack the results. With more arguments, to a row of each.

    A dict of rows gives `f` a dict for each row, and dicts that `f` returns are stacked key by
    key. Results that differ in shape come back as a list. It is one array computation where `f`
    is pure and can be quoted, and otherwise Python's loop, with all its effects.

    >>> mapcar(lambda row, k: k * sum(row), [[1, 2], [3, 4]], [10, 100])
    array([ 30, 700])
    >>> mapcar(lambda box: {"area": box["w"] * box["h"]}, {"w": [1, 2], "h": [3, 4]})
    {'area': array([3, 8])}
    """
    with reading(rows := count_rows("mapcar", rows)[1]):
        return _mapped(f, rows)


def _mapped(f: Callable[..., Any], rows: tuple[Any, ...]) -> Any:
    tables = list(map(as_table, parts_of(rows)))
    parts = (
        x if holds_only(x, (int,)) or y is None else y
        for x, y in zip(parts_of(rows), tables, strict=True)
    )
    rest, results = each_row(tuple(with_parts(rows, parts))), list[Any]()
    if all(table is not None for table in tables) and (before := _if_pure(f, rest, results)):
        kinds = [WEAK if holds_only(part, (int,)) else None for part in parts_of(rows)]
        token = refusals.set([])  # a refusal that the loop makes good doesn't count
        try:
            return all_rows(f, *with_parts(rows, tables), kinds=kinds)
        except (RunawayError, OverflowError):
            raise
        except Exception as error:  # one of `f` itself comes up again, on the row that has it
            if is_fault(error):
                raise
        finally:
            refusals.reset(token)
        check_unchanged(f, before)
    results += (f(*row) for row in rest)
    return _stacked(results)


def _if_pure(f: Callable[..., Any], rows: Iterator[Any], results: list[Any]) -> Fingerprint | None:
    """Return the fingerprint of `f` if it seems pure, or None. A trace would repeat its effects.

    On plain values, the first row is run to see whether it has any. That may only have filled a
    cache, so the second row is given a chance too. Their results are added to `results`.
    """
    before, trace = fingerprint(f), active.get()
    if trace and trace.examples:  # under `quote`, a loop would only freeze each row's effects
        return before
    if before.is_random or before.iterates or (before.prints and not trace):
        return None
    for row in islice(rows, 0 if trace else 2):
        with np.errstate(all="ignore"):
            results.append(f(*row))
        if not before.changed_in(before := fingerprint(f)):
            return before
    return None if results else before


def _stacked(results: list[Any]) -> Any:
    if not results:
        return np.zeros(0)
    rows = list(map(_as_one, results))
    layouts = (map_leaves(np.shape, row) for row in rows)
    if len(list(islice(groupby(layouts), 2))) > 1:
        return results
    return map_leaves(lambda *column: as_array(column), *rows)


def all_rows(f: Callable[..., Any], *tables: Any, kinds: Sequence[Any] = ()) -> Tree:
    """Run `mapcar` with no fallback to Python's loop, so a `TraceError` says why `f` fails.

    `kinds` are those of the tracers for the rows.
    """
    outermost = active.get() is None
    with Scope() as scope:
        trace, stacks = scope.trace, tuple(map(lift, parts_of(tables)))
        with trace.repeating() as fresh:
            rows = tuple(_first_row(x, trace) for x in stacks)
            given = with_parts(tables, starmap(traced, zip_longest(rows, kinds)))
            if trace.stream:
                rows = (*rows, fresh(literal(0, INT)))
                stacks = (*stacks, arange(stacks[0].shape[:1]))
                draw_apart(rows[-1])
            returned = call_pure(lambda *row: _as_one(f(*row)), *given)
        outputs, count = simplify(returned.outputs, scope.first), len(returned.outputs)
        checks = dropped(returned.checks, outputs) if outermost else returned.checks
        nodes = (*outputs, *(simplify(checks, scope.first) if checks else ()))
        if outermost and (size := _rows_at_a_time(nodes, scope.first)) < stacks[0].shape[0]:
            plain = dict(zip(rows, map(trace.peek, stacks), strict=True))
            values = evaluate_rows(nodes, plain, trace.values, size)
            return assemble_tree(returned.structure, values)
        nodes = _batched(nodes, rows, stacks)
        return assemble_tree(returned.structure, scope.results(nodes[:count], nodes[count:]))


@lru_cache(maxsize=64)
def _rows_at_a_time(outputs: Nodes, since: int) -> int:
    widest = max((node.size for node in walk(outputs, older_than(since))), default=1)
    return max(1, _MOST_NUMBERS // max(1, widest))


@lru_cache(maxsize=64)
def _batched(outputs: Nodes, rows: Nodes, stacks: Nodes) -> tuple[Node, ...]:
    """Return the outputs for all the rows, side by side or else one row after another.

    The second is for a loop that writes many scattered numbers of a table in each turn, such as a
    column. One row then fills the vectors, and the lines of all the tables wouldn't fit the cache.
    """
    tables, count = dict(zip(rows, stacks, strict=True)), stacks[0].shape[0]
    loops = (x for x in depending_on(rows, outputs) if x.op == "loop")
    inside = (x for loop in loops for x, _ in everywhere(loop.params[0].updates))
    if not (count and any(x.op == "put" and x.args[1].size > SMALL for x in inside)):
        return batch(outputs, tables)
    return tuple(map(with_taped(Loop(count, (), tables, {}), outputs)[1].__getitem__, outputs))


def _first_row(stack: Node, trace: Trace) -> Node:
    plain = trace.peek(stack)
    row = plain[0] if len(plain) else np.zeros(plain.shape[1:], plain.dtype)
    node = trace.variable(row, example=True, unknown=stack in trace.unknown)
    trace.intervals[node] = interval(stack)
    return node


def _as_one(result: Tree) -> Tree:
    """Turn a list or tuple of like things into an array, as NumPy does. Other trees stay trees."""
    if not isinstance(result, (list, tuple)) or len(set(map(structure_of, result))) != 1:
        return result
    alike = len({np.shape(leaf) for leaf in leaves(result)}) == 1
    return as_array(result) if alike and not isinstance(result[0], dict) else result
