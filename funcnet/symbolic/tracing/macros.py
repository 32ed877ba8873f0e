"""NumPy's functions on traced values, as macros over the primitives."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from funcnet.symbolic.errors import no_rule
from funcnet.symbolic.expression import views
from funcnet.symbolic.expression.elementwise import sqrt
from funcnet.symbolic.expression.lookup import arange, take
from funcnet.symbolic.expression.nodes import BOOL, INT, Array, Node, apply, cast
from funcnet.symbolic.expression.reductions import flip, over, reduce
from funcnet.symbolic.expression.views import along, broadcast, cut, full, reshape, transpose
from funcnet.symbolic.tracing import einsum
from funcnet.symbolic.tracing.trace import current, floating, lift, promote
from funcnet.symbolic.tracing.ufuncs import UFUNCS

Axes = tuple[int, ...]


def _stand_in(a: Any) -> Array:
    """An array of the same shape that takes no memory, so NumPy can check and work out shapes."""
    return np.broadcast_to(False, lift(a).shape)


def _reshaping(f: Callable[..., Array]) -> Callable[..., Node]:
    def macro(a: Any, *args: Any, order: str = "C", **options: Any) -> Node:
        if order != "C" or any(isinstance(arg, str) for arg in args):
            raise no_rule(f"np.{f.__name__} in another order than C's")
        return reshape(lift(a), f(_stand_in(a), *args, **options).shape)

    return macro


def _transposing(f: Callable[..., Array]) -> Callable[..., Node]:
    def macro(a: Any, *args: Any, **options: Any) -> Node:
        numbered = np.broadcast_to(False, range(lift(a).ndim))  # each axis as long as its number
        return transpose(lift(a), f(numbered, *args, **options).shape)

    return macro


def _picking(f: Callable[..., Array]) -> Callable[..., Node]:
    """For a function that only copies entries or leaves zeros: NumPy says which go where."""

    def macro(a: Any, *args: Any, **options: Any) -> Node:
        x = lift(a)
        picks = f(np.arange(1, x.size + 1).reshape(x.shape), *args, **options)
        entries = views.concatenate([full(0, (1,), x.dtype), reshape(x, (x.size,))], 0)
        return take(entries, lift(picks))

    return macro


def _axes(x: Node, axis: Any) -> Axes:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _reducing(build: Callable[..., Node]) -> Callable[..., Node]:
    def macro(a: Any, axis: Any = None, *, keepdims: bool = False, **options: Any) -> Node:
        x = lift(a)
        axes = _axes(x, axis)
        result = build(x, axes, **options)
        shape = tuple(n for i, n in enumerate(x.shape) if i not in axes)
        return result if keepdims else reshape(result, shape)

    return macro


def _count(x: Node, axes: Axes) -> int:
    return math.prod(x.shape[axis] for axis in axes)


def _sum(x: Node, axes: Axes) -> Node:
    return reduce("sum", promote(x, least=INT)[0], axes)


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
    found = apply("equal", x, _extreme(op, x, axes)) | apply("not_equal", x, x)
    places = arange(tuple(n if axis in axes else 1 for axis, n in enumerate(x.shape)))
    return reduce("min", apply("where", found, places, x.size), axes)


def _prod(x: Node, axes: Axes) -> Node:
    """Multiply halves together until one number is left: exact slopes, with zeros too."""
    x = promote(x, least=INT)[0]
    for axis in axes:
        while (n := x.shape[axis]) != 1:
            if n % 2 or not n:
                one = full(1, (*x.shape[:axis], 1, *x.shape[axis + 1 :]), x.dtype)
                x = views.concatenate([x, one], axis)
            else:
                x = _part(x, axis, slice(n // 2)) * _part(x, axis, slice(n // 2, None))
    return x


def _part(x: Node, axis: int, part: slice) -> Node:
    return cut(x, along(x.shape, axis, range(x.shape[axis])[part]))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Node:
    def length(x: Node, axes: Axes) -> Node:
        if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
            return sqrt(_sum(x * x, axes))
        if len(axes) != 1 or isinstance(ord, str) or ord <= 0:
            raise no_rule(f"np.linalg.norm with ord={ord!r} over {len(axes)} axes")
        sizes = apply("absolute", x)
        return (
            _extreme("max", sizes, axes) if ord == np.inf else _sum(sizes**ord, axes) ** (1 / ord)
        )

    return _reducing(length)(floating(x), axis, keepdims=keepdims)


def _one_axis(x: Node, axis: int | None) -> tuple[Node, int]:
    if axis is None:
        return reshape(x, (x.size,)), 0
    return x, normalize_axis_index(axis, x.ndim)


def _cumsum(a: Any, axis: int | None = None) -> Node:
    x, axis = _one_axis(promote(a, least=INT)[0], axis)
    return over("cumsum", x, [axis]) if x.shape[axis] > 1 else x


def _diff(a: Any, n: int = 1, axis: int = -1) -> Node:
    if n < 0:
        raise ValueError(f"Expected an order of 0 or more for diff, but got {n}.")
    x, axis = _one_axis(lift(a), axis)
    for _ in range(n):
        x = UFUNCS[np.subtract](_part(x, axis, slice(1, None)), _part(x, axis, slice(-1)))
    return x


def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Node:
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            a = a if bound is None else UFUNCS[ufunc](a, bound)
    return lift(a)


def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Node:
    pieces, axes = zip(*(_one_axis(x, axis) for x in promote(*arrays)), strict=True)
    if len({(x.ndim, x.shape[: axes[0]], x.shape[axes[0] + 1 :]) for x in pieces}) > 1:
        shapes = [x.shape for x in pieces]
        raise ValueError(f"Expected shapes that differ only on axis {axis}, but got {shapes}.")
    return views.concatenate(pieces, axes[0])


def _stack(arrays: Sequence[Any], axis: int = 0) -> Node:
    nodes = promote(*arrays)
    axis = normalize_axis_index(axis, nodes[0].ndim + 1)
    return _concatenate([reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in nodes], axis)


def _at_least(ndim: int, arrays: Sequence[Any]) -> list[Node]:
    return [reshape(x, (1,) * (ndim - x.ndim) + x.shape) for x in promote(*arrays)]


def _hstack(tup: Sequence[Any]) -> Node:
    pieces = _at_least(1, tup)
    return _concatenate(pieces, min(pieces[0].ndim - 1, 1))


def _split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Node]:
    x, axis = _one_axis(lift(ary), axis)
    parts = np.split(np.arange(x.shape[axis]), indices_or_sections)
    return [_part(x, axis, slice(p[0], p[-1] + 1) if len(p) else slice(0)) for p in parts]


def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Node:
    x, value = lift(array), lift(constant_values)
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    if mode != "constant" or value.ndim:
        raise no_rule("np.pad with anything but one constant")
    if any(not isinstance(n, int) or n < 0 for pair in widths for n in pair):
        raise ValueError(f"Expected whole widths of 0 or more for pad, but got {pad_width}.")
    shape = tuple(before + n + after for n, (before, after) in zip(x.shape, widths, strict=True))
    inside = [tuple(range(w[0], w[0] + n) for n, w in zip(x.shape, widths, strict=True))]
    padded = views.assemble(shape, inside, [x])
    if value.op == "literal" and not value.params[0]:
        return padded
    mask = views.assemble(shape, inside, [full(True, x.shape, BOOL)])
    return apply("where", mask, padded, cast(value, x.dtype))


def _full_like(a: Any, fill_value: Any, dtype: Any = None) -> Node:
    x = lift(a)
    dtype = x.dtype if dtype is None else current().dtype_for(np.dtype(dtype))
    return broadcast(cast(lift(fill_value), dtype), x.shape)


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Node:
    dtype = np.dtype(dtype)
    if dtype.name not in ("bool", "int32", "int64", "float32", "float64"):
        raise no_rule(f"astype({dtype})")
    return cast(lift(x), current().dtype_for(dtype))


def _where(condition: Any, *branches: Any) -> Node:
    if len(branches) != 2:
        raise no_rule("np.where without two branches")
    return apply("where", cast(lift(condition), BOOL), *promote(*branches))


def _flip(m: Any, axis: Any = None) -> Node:
    x = lift(m)
    for each in _axes(x, axis):
        x = flip(x, each)
    return x


def _polyval(p: Any, x: Any) -> Node:
    p, x = promote(p, x, least=INT)
    total = full(0, x.shape, x.dtype)
    for i in range(p.shape[0]):
        total = total * x + reshape(_part(p, 0, slice(i, i + 1)), p.shape[1:])
    return total


def _round(a: Any, decimals: int = 0) -> Node:
    x, scale = floating(a), 10.0 ** abs(decimals)
    rounded = (
        apply("rint", x * scale) / scale if decimals >= 0 else apply("rint", x / scale) * scale
    )
    return cast(rounded, lift(a).dtype)


# Those whose result, in NumPy, may share memory with their argument.
VIEW_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **{f: _reshaping(f) for f in (np.reshape, np.ravel, np.squeeze, np.expand_dims)},
    **{f: _reshaping(f) for f in (np.atleast_1d, np.atleast_2d)},
    **{f: _transposing(f) for f in (np.transpose, np.swapaxes, np.moveaxis)},
    np.broadcast_to: lambda array, shape: broadcast(
        lift(array), np.broadcast_to(_stand_in(array), shape).shape
    ),
    np.split: _split,
    np.flip: _flip,
}

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **VIEW_FUNCTIONS,
    np.sum: _reducing(_sum),
    np.mean: _reducing(_mean),
    np.prod: _reducing(_prod),
    np.var: _reducing(_var),
    np.std: _reducing(lambda x, axes, ddof=0: sqrt(_var(x, axes, ddof))),
    **dict.fromkeys((np.max, np.amax), _reducing(lambda x, axes: _extreme("max", x, axes))),
    **dict.fromkeys((np.min, np.amin), _reducing(lambda x, axes: _extreme("min", x, axes))),
    np.argmax: _reducing(lambda x, axes: _first_extreme("max", x, axes)),
    np.argmin: _reducing(lambda x, axes: _first_extreme("min", x, axes)),
    np.any: _reducing(lambda x, axes: _sum(cast(x, BOOL), axes) > 0),
    np.all: _reducing(lambda x, axes: _sum(cast(x, BOOL), axes) >= _count(x, axes)),
    **{f: _picking(f) for f in (np.take, np.tile, np.repeat, np.roll, np.tril, np.triu)},
    **{f: _picking(f) for f in (np.diag, np.diagonal)},
    np.trace: lambda a, offset=0: _reducing(_sum)(_picking(np.diagonal)(a, offset), -1),
    np.polyval: _polyval,
    np.round: _round,
    np.linalg.norm: _norm,
    np.cumsum: _cumsum,
    np.diff: _diff,
    np.clip: _clip,
    np.where: _where,
    np.dot: einsum.dot,
    np.outer: einsum.outer,
    np.einsum: einsum.einsum,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.hstack: _hstack,
    np.vstack: lambda tup: _concatenate(_at_least(2, tup)),
    np.column_stack: lambda tup: _concatenate(
        [x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in promote(*tup)], 1
    ),
    np.append: lambda arr, values, axis=None: _concatenate([arr, values], axis),
    np.pad: _pad,
    np.full_like: _full_like,
    np.zeros_like: lambda a, dtype=None: _full_like(a, 0, dtype),
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
    np.astype: _astype,
    np.copy: lift,
    np.shape: lambda a: lift(a).shape,
    np.ndim: lambda a: lift(a).ndim,
    np.size: lambda a, axis=None: np.size(_stand_in(a), axis),
}
