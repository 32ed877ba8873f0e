"""These macros put numbers in order or search among them, as `sort` and `interp` do."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.symbolic.errors import no_rule
from funcnet.symbolic.expression import lookup
from funcnet.symbolic.expression.elementwise import is_nan, where
from funcnet.symbolic.expression.lookup import arange, position, take
from funcnet.symbolic.expression.nodes import INT, Node, apply, cast
from funcnet.symbolic.expression.reductions import reduce
from funcnet.symbolic.expression.views import full, reshape, transpose
from funcnet.symbolic.numpy.reducing import (
    FEW,
    axes_of,
    entry_along,
    one_axis,
    part_along,
    places_along,
)
from funcnet.symbolic.tracing.trace import current, floating, holds_tracer, lift, promote


def _before(a: Node, b: Node) -> Node:
    """`a < b`, with NaN as the greatest."""
    return (a < b) | (is_nan(b) & apply("equal", a, a)) if a.dtype.kind == "f" else a < b


def _count(truths: Node, axis: int) -> Node:
    counts = reduce("sum", cast(truths, INT), [axis])
    return reshape(counts, truths.shape[:axis] + truths.shape[axis + 1 :])


def order_of(x: Node) -> Node:
    """The positions that sort the last axis. A few numbers are compared pair by pair, inline."""
    x, n, last = promote(x, least=INT)[0], x.shape[-1], x.ndim - 1
    if n > FEW:
        return lookup.argsort(x)
    i, j = arange((n, 1)), arange((n,))
    a, b = reshape(x, (*x.shape, 1)), reshape(x, (*x.shape[:-1], 1, n))
    ranks = _count(_before(a, b) | ((i < j) & apply("not", _before(b, a))), last)
    found = where(apply("equal", reshape(ranks, a.shape), j), i, 0)
    return reshape(reduce("sum", found, [last]), x.shape)


def _gathered(x: Node, positions: Node, axis: int) -> Node:
    flat = positions * math.prod(x.shape[axis + 1 :])
    for other in range(x.ndim):
        if other != axis:
            flat = flat + places_along(x, other) * math.prod(x.shape[other + 1 :])
    return take(reshape(x, (x.size,)), flat)


def _take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Node:
    (x, axis), at = one_axis(lift(arr), axis), lift(indices)
    if at.dtype.kind == "b":
        raise IndexError("Expected whole numbers as indices, but got truth values.")
    if at.ndim != x.ndim:
        raise ValueError(f"Expected indices with {x.ndim} axes, but got shape {at.shape}.")
    return _gathered(x, current().check(position(at, x.shape[axis])), axis)


def _argsort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Node:
    x, axis = one_axis(lift(a), axis)
    swap = list(range(x.ndim))
    swap[axis], swap[-1] = swap[-1], swap[axis]
    return transpose(order_of(transpose(x, swap)), swap)


def _sort(a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Node:
    x, axis = one_axis(lift(a), axis)
    return _gathered(x, _argsort(x, axis), axis)


def _partitioning(sort: Callable[..., Node]) -> Callable[..., Node]:
    """Make the macro for a partition. NumPy leaves each side's order open, so a sort will do."""

    def macro(a: Any, kth: Any, axis: int | None = -1, kind: Any = None) -> Node:
        x, axis = one_axis(lift(a), axis)
        np.partition(np.zeros(x.shape[axis], bool), kth)  # NumPy's own check
        return sort(x, axis)

    return macro


def _of_sorted(pick: Callable[[Node], Node], a: Any, axis: Any, keepdims: bool) -> Node:
    """`pick` from the sorted numbers, which it gets along axis 0. Any NaN makes the answer NaN."""
    x = floating(a)
    axes = axes_of(x, axis)
    rest = [i for i in range(x.ndim) if i not in axes]
    count = math.prod(x.shape[i] for i in axes)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i in rest]
    rising = _sort(reshape(transpose(x, [*axes, *rest]), (count, *shape)), 0)
    if not count:
        rising = full(np.nan, (1, *shape), x.dtype)
    return where(is_nan(greatest := entry_along(rising, 0, -1)), greatest, pick(rising))


def _median(a: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
    def middle(x: Node) -> Node:
        low, high = (entry_along(x, 0, i // 2) for i in (x.shape[0] - 1, x.shape[0]))
        return low if x.shape[0] % 2 else (low + high) / 2

    return _of_sorted(middle, a, axis, keepdims)


def _quantiles(whole: int) -> Callable[..., Node]:
    def macro(a: Any, q: Any, axis: Any = None, *, keepdims: bool = False) -> Node:
        if holds_tracer(q):
            raise no_rule("a traced q in np.quantile or np.percentile")
        if not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= whole)):
            raise ValueError(f"Expected q from 0 to {whole}, but got {q}.")

        def between(x: Node) -> Node:
            at = np.true_divide(q, whole) * (x.shape[0] - 1)
            below = np.floor(at).astype(int)
            low, high = (take(x, lift(np.minimum(i, x.shape[0] - 1))) for i in (below, below + 1))
            share = np.reshape(at - below, at.shape + (1,) * (x.ndim - 1))
            t = cast(lift(share), x.dtype)
            return where(t < 0.5, low + (high - low) * t, high - (high - low) * (1 - t))

        return _of_sorted(between, promote(a, q)[0], axis, keepdims)

    return macro


def _searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Node:
    rising, values = promote(a, v if type(v) is not float else np.float64(v), least=INT)
    if rising.ndim != 1 or side not in ("left", "right"):
        raise ValueError(
            'Expected one axis of sorted numbers and side "left" or "right", '
            f"but got shape {rising.shape} and {side!r}."
        )
    if sorter is not None:
        rising = take(rising, position(lift(sorter), rising.size))
    if not rising.size:
        return full(0, values.shape, INT)
    if rising.size > FEW:
        return lookup.searchsorted(rising, values, side)
    each = reshape(rising, (rising.size, *(1,) * values.ndim))
    if side == "left":
        return _count(_before(each, values), 0)
    return rising.size - _count(_before(values, each), 0)


def _interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Node:
    ends = [end for end in (left, right) if end is not None]
    x, xp, fp, *ends = promote(x, xp, fp, *ends, least=current().precision)
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(
            f"Expected xp and fp of one length, 1 or more, but got {xp.shape} and {fp.shape}."
        )
    first, last = entry_along(xp, 0, 0), entry_along(xp, 0, -1)
    inside = final = entry_along(fp, 0, -1)
    if xp.size > 1:
        inside = where(apply("equal", x, last), final, _on_segments(x, xp, fp))
    inside = where(x > last, final if right is None else ends[-1], inside)
    return where(x < first, entry_along(fp, 0, 0) if left is None else ends[0], inside)


def _on_segments(x: Node, xp: Node, fp: Node) -> Node:
    i = _searchsorted(part_along(xp, 0, slice(1, -1)), x, "right")
    x0, x1, f0, f1 = (take(table, at) for table in (xp, fp) for at in (i, i + 1))
    slope = (f1 - f0) / (x1 - x0)
    forward, backward = slope * (x - x0) + f0, slope * (x - x1) + f1
    # Beside an infinity, NumPy tries these in turn.
    level = apply("equal", x, x0) | (is_nan(backward) & apply("equal", f0, f1))
    return where(is_nan(x), x, where(is_nan(forward), where(level, f0, backward), forward))


SORTING_FUNCTIONS: dict[Callable[..., Any], Callable[..., Node]] = {
    np.sort: _sort,
    np.argsort: _argsort,
    np.partition: _partitioning(_sort),
    np.argpartition: _partitioning(_argsort),
    np.median: _median,
    np.quantile: _quantiles(1),
    np.percentile: _quantiles(100),
    np.take_along_axis: _take_along_axis,
    np.searchsorted: _searchsorted,
    np.interp: _interp,
}
