"""These macros combine numbers along axes, as `np.sum` and `np.argmax` do."""

import functools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from funcnet.symbolic.errors import no_rule
from funcnet.symbolic.expression import views
from funcnet.symbolic.expression.elementwise import is_nan, sqrt, where
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, SINGLE, Node, apply, cast
from funcnet.symbolic.expression.reductions import over, reduce
from funcnet.symbolic.expression.views import along, cut, full, reshape
from funcnet.symbolic.tracing.trace import floating, lift, promote
from funcnet.symbolic.tracing.whole import exactly

Axes = tuple[int, ...]

FEW = 16  # numbers, up to which a macro is unrolled number by number or pair by pair


def axes_of(x: Node, axis: Any) -> Axes:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _reducing(build: Callable[..., Node]) -> Callable[..., Node]:
    def macro(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Node:
        x = lift(a)
        axes = axes_of(x, axis)
        result = build(x, axes, **options)
        shape = tuple(n for i, n in enumerate(x.shape) if i not in axes)
        return result if keepdims else reshape(result, shape)

    return macro


def _count(x: Node, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _sum(x: Node, axes: Axes) -> Node:
    return exactly(lambda terms: reduce("sum", terms, axes), *promote(x, least=INT))


def _mean(x: Node, axes: Axes) -> Node:
    return _sum(floating(x), axes) / _count(x, axes)


def _var(x: Node, axes: Axes, ddof: float = 0) -> Node:
    gap = floating(x) - _mean(x, axes)
    return _sum(gap * gap, axes) / max(_count(x, axes) - ddof, 0)


def _extreme(op: str, x: Node, axes: Axes) -> Node:
    if not _count(x, axes):
        raise ValueError(f"Expected at least one number for {op}, but the shape is {x.shape}.")
    return cast(reduce(op, promote(x, least=INT)[0], axes), x.dtype)


def _first_extreme(op: str, x: Node, axes: Axes) -> Node:
    """The least position that holds the extreme. As in NumPy, a NaN is more extreme than all."""
    x = promote(x, least=INT)[0]
    found = apply("equal", x, _extreme(op, x, axes)) | is_nan(x)
    places = arange(tuple(n if axis in axes else 1 for axis, n in enumerate(x.shape)))
    return reduce("min", apply("where", found, places, x.size), axes)


def _prod(x: Node, axes: Axes) -> Node:
    """Multiply a few numbers in turn, as NumPy does, and more than that by halves."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    if not x.size:
        return full(1, shape, x.dtype)
    x = reshape(views.transpose(x, [*sorted(axes), *kept]), (_count(x, axes), *shape))
    if x.shape[0] <= FEW:
        return functools.reduce(operator.mul, (entry_along(x, 0, i) for i in range(x.shape[0])))
    return _by_halves(x)


def _by_halves(x: Node) -> Node:
    """Multiply halves of the first axis together until one is left: exact slopes, with zeros too.

    Powers of 2 are taken out on the way, or some of the factors might overflow on their own.
    """
    x, powers = _in_range(*_in_range(x, full(0, x.shape[1:], DOUBLE)))
    while (n := x.shape[0]) != 1:
        if n % 2:
            x = views.concatenate([x, full(1, (1, *x.shape[1:]), x.dtype)], 0)
        else:
            pairs = part_along(x, 0, slice(n // 2)) * part_along(x, 0, slice(n // 2, None))
            x, powers = _in_range(pairs, powers)
    return reshape(x if x.dtype == INT else scaled(x, powers), x.shape[1:])


def _in_range(x: Node, powers: Node) -> tuple[Node, Node]:
    """Move huge and tiny floats a step towards 1, and add the steps to the `powers` of 2.

    After two steps, any two floats can be multiplied. After one more, so can their products.
    """
    if x.dtype == INT:
        return x, powers
    step, size = int(0.4 * np.finfo(x.dtype).maxexp), apply("absolute", x)
    huge, tiny = size > 2.0**step, (size < 2.0**-step) & (size > 0)
    steps = reduce("sum", cast(huge, x.dtype) - cast(tiny, x.dtype), [0])
    moved = where(huge, x * 2.0**-step, where(tiny, x * 2.0**step, x))
    return moved, powers + step * cast(steps, DOUBLE)


def scaled(x: Node, powers: Node) -> Node:
    """`x * 2**powers`, by two factors that are neither 0 nor infinite."""
    most = 2 * (np.finfo(x.dtype).maxexp - 2)
    powers = cast(apply("maximum", apply("minimum", powers, most), -most), x.dtype)
    half = apply("floor", powers / 2)
    return x * apply("power", 2, half) * apply("power", 2, powers - half)


def part_along(x: Node, axis: int, part: slice) -> Node:
    return cut(x, along(x.shape, axis, range(x.shape[axis])[part]))


def entry_along(x: Node, axis: int, i: int) -> Node:
    return reshape(
        part_along(x, axis, slice(i, i + 1 or None)), x.shape[:axis] + x.shape[axis + 1 :]
    )


def places_along(x: Node, axis: int) -> Node:
    """Each entry's position along `axis`, in a shape that broadcasts against `x`."""
    return arange((x.shape[axis], *(1,) * (x.ndim - 1 - axis)))


def _average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Node:
    def weighted(x: Node, axes: Axes) -> Node:
        x, w = promote(x, weights, least=SINGLE)
        if w.shape != x.shape:
            if axis is None or w.shape != tuple(x.shape[i] for i in axes):
                raise ValueError(f"Weights of shape {w.shape} don't fit {x.shape} on axis {axis}.")
            shape = tuple(n if i in axes else 1 for i, n in enumerate(x.shape))
            w = reshape(views.transpose(w, np.argsort(axes).tolist()), shape)
        return _sum(x * w, axes) / _sum(w, axes)

    return _reducing(_mean if weights is None else weighted)(a, axis, keepdims=keepdims)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    def length(x: Node, axes: Axes) -> Node:
        if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
            return sqrt(_sum(x * x, axes))
        sizes = apply("absolute", x)
        if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
            summed, compared = axes if abs(ord) == 1 else axes[::-1]
            return _extreme("max" if ord > 0 else "min", _sum(sizes, (summed,)), (compared,))
        if len(axes) != 1 or isinstance(ord, str):
            raise no_rule(f"np.linalg.norm with ord={ord!r} over {len(axes)} axes")
        if abs(ord) == np.inf:
            return _extreme("max" if ord > 0 else "min", sizes, axes)
        if not ord:
            return _sum(cast(cast(x, BOOL), x.dtype), axes)
        return _sum(sizes ** float(ord), axes) ** (1 / float(ord))

    return _reducing(length)(floating(x), axis, keepdims=keepdims)


def one_axis(x: Node, axis: int | None) -> tuple[Node, int]:
    if axis is None:
        return reshape(x, (x.size,)), 0
    return x, normalize_axis_index(axis, x.ndim)


def _cumsum(a: Any, axis: int | None = None) -> Node:
    x, axis = one_axis(promote(a, least=INT)[0], axis)
    return exactly(lambda terms: over("cumsum", terms, [axis]), x) if x.shape[axis] > 1 else x


REDUCING_FUNCTIONS: dict[Callable[..., Any], Callable[..., Node]] = {
    np.sum: _reducing(_sum),
    np.mean: _reducing(_mean),
    np.average: _average,
    np.ptp: _reducing(
        lambda x, axes: exactly(operator.sub, _extreme("max", x, axes), _extreme("min", x, axes))
    ),
    np.count_nonzero: _reducing(lambda x, axes: _sum(cast(x, BOOL), axes)),
    np.prod: _reducing(lambda x, axes: exactly(partial(_prod, axes=axes), *promote(x, least=INT))),
    np.var: _reducing(_var),
    np.std: _reducing(lambda x, axes, ddof=0: sqrt(_var(x, axes, ddof))),
    **dict.fromkeys((np.max, np.amax), _reducing(lambda x, axes: _extreme("max", x, axes))),
    **dict.fromkeys((np.min, np.amin), _reducing(lambda x, axes: _extreme("min", x, axes))),
    np.argmax: _reducing(lambda x, axes: _first_extreme("max", x, axes)),
    np.argmin: _reducing(lambda x, axes: _first_extreme("min", x, axes)),
    np.any: _reducing(lambda x, axes: _sum(cast(x, BOOL), axes) > 0),
    np.all: _reducing(lambda x, axes: _sum(cast(x, BOOL), axes) >= _count(x, axes)),
    np.linalg.norm: _norm,
    np.cumsum: _cumsum,
}
