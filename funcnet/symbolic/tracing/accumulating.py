"""A ufunc's `reduce`, `accumulate` and `outer`, and `cumprod`, as macros."""

from collections.abc import Callable
from itertools import accumulate as running
from typing import Any

import numpy as np

from funcnet.symbolic.errors import refusal
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, Node, apply, cast
from funcnet.symbolic.expression.reductions import over
from funcnet.symbolic.expression.views import concatenate, full, reshape
from funcnet.symbolic.tracing.reducing import FEW, REDUCING_FUNCTIONS, axes_of, one_axis, part_along
from funcnet.symbolic.tracing.trace import lift, promote
from funcnet.symbolic.tracing.ufuncs import UFUNCS, Macro

_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
_ASSOCIATIVE = {*_REDUCTIONS, np.fmax, np.fmin, np.logaddexp, np.logaddexp2, np.hypot}
_ASSOCIATIVE |= {np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor}


def outer(ufunc: np.ufunc, a: Any, b: Any) -> Node:
    a, b = lift(a), lift(b)
    return UFUNCS[ufunc](reshape(a, a.shape + (1,) * b.ndim), b)


def reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, *, keepdims: bool = False) -> Node:
    if ufunc in _REDUCTIONS:
        return REDUCING_FUNCTIONS[_REDUCTIONS[ufunc]](array, axis, keepdims=keepdims)
    x = _as_result(ufunc, array)
    axes = axes_of(x, axis)
    # NumPy's own checks, and its answer where there is nothing to combine.
    empty = ufunc.reduce(np.ones([min(n, 1) for n in x.shape], x.dtype), axis)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    if not x.size:
        return full(empty.flat[0] if empty.size else 0, tuple(shape), x.dtype)
    if ufunc is np.hypot and all(x.shape[each] == 1 for each in axes):
        x = apply("absolute", x)  # NumPy starts from 0, so a lone number loses its sign
    for each in axes:
        while ufunc in _ASSOCIATIVE and (half := x.shape[each] // 2):
            pair = (part_along(x, each, slice(i, i + half)) for i in (0, half))
            odd = [part_along(x, each, slice(-1, None))] * (x.shape[each] % 2)
            x = concatenate([UFUNCS[ufunc](*pair), *odd], each)
        x = _in_turn(ufunc, x, each)[-1]
    return reshape(x, tuple(shape))


def accumulate(ufunc: np.ufunc, array: Any, axis: int = 0) -> Node:
    x, axis = one_axis(_as_result(ufunc, array), axis)
    if ufunc is np.add or x.shape[axis] < 2:
        return REDUCING_FUNCTIONS[np.cumsum](x, axis) if ufunc is np.add else x
    if x.shape[axis] <= FEW or ufunc not in _ASSOCIATIVE:
        return concatenate(_in_turn(ufunc, x, axis), axis)
    if ufunc is np.multiply and x.dtype != INT:
        return _long_product(x, axis)
    return _by_doubling(UFUNCS[ufunc], x, axis)


def cumprod(a: Any, axis: int | None = None) -> Node:
    return accumulate(np.multiply, *one_axis(lift(a), axis))


def _as_result(ufunc: np.ufunc, array: Any) -> Node:
    x = promote(array, least=INT if ufunc in (np.add, np.multiply) else BOOL)[0]
    dtype = UFUNCS[ufunc](x, x).dtype
    if ufunc is np.matmul or (dtype == BOOL and x.dtype != BOOL and ufunc not in _ASSOCIATIVE):
        raise TypeError(f"np.{ufunc.__name__} can't be applied to its own results here.")
    return cast(x, dtype)


def _in_turn(ufunc: np.ufunc, x: Node, axis: int) -> list[Node]:
    if (n := x.shape[axis]) > FEW:
        raise refusal(
            f"Expected at most {FEW} numbers for np.{ufunc.__name__} to combine one after "
            f"another, but got {n}. Write it with fold or scan."
        )
    return list(running((part_along(x, axis, slice(i, i + 1)) for i in range(n)), UFUNCS[ufunc]))


def _by_doubling(combine: Macro, x: Node, axis: int) -> Node:
    """After k rounds, each entry holds the 2**k numbers that end with its own."""
    for k in range((x.shape[axis] - 1).bit_length()):
        done, earlier, later = slice(2**k), slice(-(2**k)), slice(2**k, None)
        joined = combine(part_along(x, axis, earlier), part_along(x, axis, later))
        x = concatenate([part_along(x, axis, done), joined], axis)
    return x


def _long_product(x: Node, axis: int) -> Node:
    """Powers of 2 are taken out first, or a run in the middle might overflow on its own."""
    size = apply("log2", apply("absolute", cast(x, DOUBLE)))
    finite = where(apply("absolute", size) < np.inf, size, 0)
    powers = apply("rint", over("cumsum", finite, [axis]))
    steps = part_along(powers, axis, slice(1, None)) - part_along(powers, axis, slice(-1))
    near_one = _scaled(x, -concatenate([part_along(powers, axis, slice(1)), steps], axis))
    return _scaled(_by_doubling(UFUNCS[np.multiply], near_one, axis), powers)


def _scaled(x: Node, powers: Node) -> Node:
    """`x * 2**powers`, by two factors that are neither 0 nor infinite."""
    most = 2 * (np.finfo(x.dtype).maxexp - 2)
    powers = cast(apply("maximum", apply("minimum", powers, most), -most), x.dtype)
    half = apply("floor", powers / 2)
    return x * apply("power", 2, half) * apply("power", 2, powers - half)


UFUNC_METHODS: dict[str, Macro] = {"outer": outer, "reduce": reduce, "accumulate": accumulate}
