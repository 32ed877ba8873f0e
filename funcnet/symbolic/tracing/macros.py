"""NumPy's functions on traced values, as macros over the primitives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from funcnet.symbolic.errors import no_out, no_rule
from funcnet.symbolic.expression import views
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, Array, DType, Node, apply, cast
from funcnet.symbolic.expression.reductions import flip
from funcnet.symbolic.expression.views import broadcast, full, reshape, transpose
from funcnet.symbolic.tracing import einsum
from funcnet.symbolic.tracing.reducing import REDUCING_FUNCTIONS, axes_of, one_axis, part_along
from funcnet.symbolic.tracing.trace import current, floating, lift, promote
from funcnet.symbolic.tracing.ufuncs import UFUNCS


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


def _diff(a: Any, n: int = 1, axis: int = -1) -> Node:
    if n < 0:
        raise ValueError(f"Expected an order of 0 or more for diff, but got {n}.")
    x, axis = one_axis(lift(a), axis)
    for _ in range(n):
        x = UFUNCS[np.subtract](part_along(x, axis, slice(1, None)), part_along(x, axis, slice(-1)))
    return x


def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Node:
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            a = a if bound is None else UFUNCS[ufunc](a, bound)
    return lift(a)


def _concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Node:
    pieces, axes = zip(*(one_axis(x, axis) for x in promote(*arrays)), strict=True)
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
    x, axis = one_axis(lift(ary), axis)
    parts = np.split(np.arange(x.shape[axis]), indices_or_sections)
    return [part_along(x, axis, slice(p[0], p[-1] + 1) if len(p) else slice(0)) for p in parts]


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
    dtype = x.dtype if dtype is None else _traced_type(dtype)
    return broadcast(
        promote(fill_value, least=dtype)[0] if dtype == DOUBLE else cast(lift(fill_value), dtype),
        x.shape,
    )


def _traced_type(dtype: Any) -> DType:
    dtype = np.dtype(dtype)
    return DOUBLE if dtype == DOUBLE else current().dtype_for(dtype)


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Node:
    node = lift(x)
    if np.dtype(dtype).name not in ("bool", "int32", "int64", "float32", "float64"):
        raise no_rule(f"astype({np.dtype(dtype)})")
    if dtype is float and node.dtype == BOOL:  # a mask asks for no more digits than the rest has
        return cast(node, current().precision)
    return cast(node, _traced_type(dtype))


def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Node:
    if out is not None:
        raise no_out("np.take")
    return _picking(np.take)(a, indices, axis, mode=mode)


def _where(condition: Any, *branches: Any) -> Node:
    if len(branches) != 2:
        raise no_rule("np.where without two branches")
    return apply("where", cast(lift(condition), BOOL), *promote(*branches))


def _flip(m: Any, axis: Any = None) -> Node:
    x = lift(m)
    for each in axes_of(x, axis):
        x = flip(x, each)
    return x


def _polyval(p: Any, x: Any) -> Node:
    p, x = promote(p, x, least=INT)
    total = full(0, x.shape, x.dtype)
    for i in range(p.shape[0]):
        total = total * x + reshape(part_along(p, 0, slice(i, i + 1)), p.shape[1:])
    return total


def _round(a: Any, decimals: int = 0) -> Node:
    if decimals >= 0 and lift(a).dtype == INT:
        return lift(a)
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
    **{f: _picking(f) for f in (np.diag, np.diagonal)},
    np.split: _split,
    np.flip: _flip,
}

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **VIEW_FUNCTIONS,
    **REDUCING_FUNCTIONS,
    **{f: _picking(f) for f in (np.tile, np.repeat, np.roll, np.tril, np.triu)},
    np.take: _take,
    np.trace: lambda a, offset=0: REDUCING_FUNCTIONS[np.sum](_picking(np.diagonal)(a, offset), -1),
    np.polyval: _polyval,
    np.round: _round,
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
    np.copy: lambda a, order="K", subok=False: lift(a),
    np.shape: lambda a: lift(a).shape,
    np.ndim: lambda a: lift(a).ndim,
    np.size: lambda a, axis=None: np.size(_stand_in(a), axis),
}


def shares_memory(f: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> bool:
    """Whether NumPy's result may be a view of the traced argument."""
    if f is np.einsum:
        return len(args) == 2
    if f is np.diff:
        return not options.get("n", args[1] if args[1:] else 1)
    return f in VIEW_FUNCTIONS or (f is np.astype and not options.get("copy", True))
