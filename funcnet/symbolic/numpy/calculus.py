"""These macros stand for NumPy's functions on sampled curves, such as `diff` and `convolve`.

A convolution never multiplies its padding, so NaN and infinity don't spread.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.symbolic.expression.elementwise import is_nan, where
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.nodes import BOOL, INT, SINGLE, Node, apply, cast, joint_shape
from funcnet.symbolic.expression.reductions import flip, reduce
from funcnet.symbolic.expression.views import along, assemble, broadcast, concatenate, full, reshape
from funcnet.symbolic.numpy import shaping
from funcnet.symbolic.numpy.einsum import matmul
from funcnet.symbolic.numpy.reducing import (
    FEW,
    REDUCING_FUNCTIONS,
    axes_of,
    entry_along,
    one_axis,
    part_along,
)
from funcnet.symbolic.numpy.ufuncs import UFUNCS
from funcnet.symbolic.tracing.trace import floating, lift, promote
from funcnet.symbolic.tracing.whole import exactly

_SIDE = 64  # a long kernel is taken in squares of this many taps a side, which bounds the memory


def _linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, axis: int = 0
) -> Node:
    if (num := operator.index(num)) < 0:
        raise ValueError(f"Expected 0 or more points for linspace, but got {num}.")
    start, stop = promote(start, stop, least=SINGLE)
    shape = joint_shape(start.shape, stop.shape)
    places = arange((num, *(1,) * len(shape)))
    points = cast(places, start.dtype) * ((stop - start) / max(num - bool(endpoint), 1)) + start
    if endpoint and num > 1:
        points = where(places < num - 1, points, stop)
    return shaping.moveaxis(points, 0, axis)


def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Node:
    if n < 0:
        raise ValueError(f"Expected an order of 0 or more for diff, but got {n}.")
    x, axis = one_axis(lift(a), axis)
    edge = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
    parts = [lift(part) for part in (prepend, x, append) if part is not None]
    if n and len(parts) > 1:
        x = shaping.concatenate([p if p.ndim else broadcast(p, edge) for p in parts], axis)
    difference = UFUNCS[np.not_equal if x.dtype == BOOL else np.subtract]
    for _ in range(n):
        x = difference(part_along(x, axis, slice(1, None)), part_along(x, axis, slice(-1)))
    return x


def _upright(spacing: Node, ndim: int, axis: int) -> Node:
    return reshape(spacing, (spacing.size, *(1,) * (ndim - 1 - axis)))


def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Node:
    y, widths = promote(y, dx if x is None else x, least=SINGLE)
    y, own = one_axis(y, axis)
    if x is not None:
        widths = (
            _upright(_diff(widths), y.ndim, own) if widths.ndim == 1 else _diff(widths, 1, axis)
        )
    heights = part_along(y, own, slice(1, None)) + part_along(y, own, slice(-1))
    return REDUCING_FUNCTIONS[np.sum](widths * heights / 2, axis)


def _gradient(f: Any, *spacings: Any, axis: Any = None, edge_order: int = 1) -> Any:
    y = floating(f)
    axes = axes_of(y, axis)
    if not spacings or (len(spacings) == 1 and not np.ndim(spacings[0])):
        spacings = (spacings or (1.0,)) * len(axes)
    if len(spacings) != len(axes):
        raise ValueError(f"Expected a spacing for each of {len(axes)} axes, not {len(spacings)}.")
    if edge_order not in (1, 2) or any(y.shape[each] <= edge_order for each in axes):
        raise ValueError(
            "Expected an edge_order of 1 or 2, and more points than that along each axis, "
            f"but got {edge_order} and shape {y.shape}."
        )
    slopes = [
        cast(_slopes(y, spacing, each, edge_order), y.dtype)
        for spacing, each in zip(spacings, axes, strict=True)
    ]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slopes(y: Node, spacing: Any, axis: int, edge_order: int) -> Node:
    """Return the slope of the parabola through each three neighbours, or a line's at an edge."""
    y, spacing = promote(y, spacing)
    n = y.shape[axis]
    if spacing.shape not in ((), (n,)):
        raise ValueError(f"Expected one spacing or {n} positions, but got shape {spacing.shape}.")
    gaps = _diff(spacing) if spacing.ndim else broadcast(spacing, (n - 1,))

    def at(i: int) -> Node:
        return part_along(y, axis, slice(i, i + 1 or None))

    def edge(points: list[Node], a: Node, b: Node) -> Node:
        if edge_order == 1:
            return (points[1] - points[0]) / a
        weights = -(2 * a + b) / (a * (a + b)), (a + b) / (a * b), -a / (b * (a + b))
        return weights[0] * points[0] + weights[1] * points[1] + weights[2] * points[2]

    before, own, after = (part_along(y, axis, slice(i, n - 2 + i)) for i in range(3))
    a, b = (_upright(part_along(gaps, 0, slice(i, n - 2 + i)), y.ndim, axis) for i in range(2))
    inside = (after - before) / (2 * (a if spacing.ndim else spacing))
    if spacing.ndim:  # where the steps are even, a point's own value has no part, even as NaN
        uneven = -b / (a * (a + b)) * before + (b - a) / (a * b) * own + a / (b * (a + b)) * after
        even = REDUCING_FUNCTIONS[np.all](apply("equal", gaps, entry_along(gaps, 0, 0)))
        inside = where(even & is_nan(uneven), inside, uneven)
    near = [entry_along(gaps, 0, i % (n - 1)) for i in (0, 1, -1, -2)]
    first = edge([at(i) for i in (0, 1, 2)], near[0], near[1])
    last = edge([at(i) for i in (-1, -2, -3)], -near[2], -near[3])
    return concatenate([first, inside, last], axis)


def _polyval(p: Any, x: Any) -> Node:
    p, x = promote(p, x, least=INT)
    total = full(0, x.shape, x.dtype)
    for i in range(p.shape[0]):
        total = exactly(lambda a, b, c: a * b + c, total, x, entry_along(p, 0, i))
    return total


def _sinc(x: Any) -> Node:
    """Return sin(pi x) / (pi x).

    Near 0 it is a series, since the quotient's derivatives lose all their digits there.
    """
    angle = floating(x) * np.pi
    series = full(1, (), angle.dtype)
    for k in range(14, 0, -2):
        series = 1 - angle * angle / (k * (k + 1)) * series
    return where(apply("absolute", angle) < 0.5, series, apply("sin", angle) / angle)


CALCULUS_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.linspace: _linspace,
    np.diff: _diff,
    np.trapezoid: _trapezoid,
    np.gradient: _gradient,
    np.polyval: _polyval,
    np.sinc: _sinc,
}


def convolve(a: Any, v: Any, mode: str = "full") -> Node:
    x, kernel = _signals(a, v)
    return _in_mode(x, kernel, mode, late=False)


def correlate(a: Any, v: Any, mode: str = "valid") -> Node:
    x, kernel = _signals(a, v)
    return _in_mode(x, flip(kernel, 0), mode, late=x.size < kernel.size)


def _signals(a: Any, v: Any) -> list[Node]:
    pair = promote(a, v)
    if any(x.ndim > 1 or not x.size for x in pair):
        shapes = [x.shape for x in pair]
        raise ValueError(f"Expected two arrays of one axis, not empty, but got shapes {shapes}.")
    return [reshape(x, (x.size,)) for x in pair]


def _in_mode(a: Node, b: Node, mode: str, *, late: bool) -> Node:
    """Return the part of a convolution that `mode` asks for.

    An even kernel has no middle. For "same", it takes the earlier tap unless it is `late`.
    """
    kernel, x = sorted(promote(a, b, least=INT), key=lambda each: each.size)
    n, m = x.size, kernel.size
    middle = (m - 1 + late) // 2
    spans = {"full": range(n + m - 1), "same": range(middle, middle + n), "valid": range(m - 1, n)}
    if mode not in spans:
        raise ValueError(f'Expected mode "full", "same" or "valid", but got {mode!r}.')
    return cast(exactly(lambda x, taps: _part(x, taps, spans[mode]), x, kernel), a.dtype)


def _part(x: Node, kernel: Node, span: range) -> Node:
    """The entries of the full convolution that lie in `span`, as a sum over runs of taps."""
    terms, start = [], 0
    while (left := kernel.size - start) > 0:
        side = 1 if left <= FEW else min(math.isqrt(left), _SIDE)
        stop = start + side * side
        first = max(min(span.start - stop + 1, x.size - side), 0)
        met = part_along(x, 0, slice(first, max(span.stop - start, first + side)))
        taps = part_along(kernel, 0, slice(start, stop))
        full = met * entry_along(taps, 0, 0) if side == 1 else _by_square(met, taps, side)
        offset = start + first - span.start
        if at := range(max(offset, 0), min(offset + full.size, len(span))):
            piece = part_along(full, 0, slice(at.start - offset, at.stop - offset))
            terms.append(assemble((len(span),), [(at,)], [piece]))
        start = stop
    return sum(terms[1:], terms[0])


def _by_square(x: Node, taps: Node, side: int) -> Node:
    """The full convolution, by one matrix product of `side` short kernels with windows of `x`."""
    kernels, n = reshape(taps, (side, side)), x.size
    repeated = reshape(broadcast(x, (side + 1, n)), ((side + 1) * n,))
    shifted = reshape(part_along(repeated, 0, slice(side * (n + 1))), (side, n + 1))
    inside = matmul(flip(kernels, 1), part_along(shifted, 1, slice(n - side + 1)))

    def edge(end: slice) -> Node:
        products = reshape(kernels, (side, side, 1)) * part_along(x, 0, end)
        return part_along(_staggered_sum(products, 1), 1, end)

    rows = concatenate([edge(slice(side - 1)), inside, edge(slice(1 - side, None))], 1)
    return _staggered_sum(rows, side)


def _staggered_sum(x: Node, hop: int) -> Node:
    """Add up the rows of the last two axes, each `hop` places later than the one before."""
    *stack, rows, n = x.shape
    width, axis = n + (rows - 1) * hop, len(stack)
    padded = assemble((*stack, rows, width + hop), [along(x.shape, axis + 1, range(n))], [x])
    flat = part_along(reshape(padded, (*stack, rows * (width + hop))), axis, slice(rows * width))
    return reshape(reduce("sum", reshape(flat, (*stack, rows, width)), [axis]), (*stack, width))
