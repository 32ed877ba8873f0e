"""These macros rearrange, join and copy entries, as `reshape`, `stack` and `tile` do."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from funcnet.symbolic.errors import no_out, no_rule
from funcnet.symbolic.expression import views
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.nodes import BOOL, Array, Node, apply, cast
from funcnet.symbolic.expression.reductions import flip
from funcnet.symbolic.expression.views import broadcast, full, reshape, transpose
from funcnet.symbolic.numpy.indexing import decided, index
from funcnet.symbolic.numpy.reducing import axes_of, entry_along, one_axis, part_along
from funcnet.symbolic.tracing.trace import holds_tracer, lift, promote
from funcnet.symbolic.trees import map_leaves


def shape_only(a: Any) -> Array:
    """An array of the same shape that takes no memory, so NumPy can check and work out shapes."""
    return np.broadcast_to(False, lift(a).shape)


def _reshaping(f: Callable[..., Array]) -> Callable[..., Node]:
    def macro(a: Any, *args: Any, order: str = "C", **options: Any) -> Node:
        if order != "C" or any(isinstance(arg, str) for arg in args):
            raise no_rule(f"np.{f.__name__} in another order than C's")
        return reshape(lift(a), f(shape_only(a), *args, **options).shape)

    return macro


def _transposing(f: Callable[..., Array]) -> Callable[..., Node]:
    def macro(a: Any, *args: Any, **options: Any) -> Node:
        numbered = np.broadcast_to(False, range(lift(a).ndim))  # each axis as long as its number
        return transpose(lift(a), f(numbered, *args, **options).shape)

    return macro


def _plain(setting: Any) -> Any:
    """Return the value of a count or a position, which the result's shape needs now."""
    if not holds_tracer(setting):
        return setting
    value = decided(lift(setting), "be a count or a position in tile, delete, split and the like")
    return value.astype(int) if value.dtype.kind == "f" and not np.any(value % 1) else value


def picking(f: Callable[..., Array]) -> Callable[..., Node]:
    """Make the macro for a function that only copies entries or leaves zeros, by running it."""

    def macro(a: Any, *args: Any, **options: Any) -> Node:
        x = lift(a)
        args, options = map_leaves(_plain, (args, options))  # type: ignore[misc,assignment]
        picks = f(np.arange(1, x.size + 1).reshape(x.shape), *args, **options)
        entries = views.concatenate([full(0, (1,), x.dtype), reshape(x, (x.size,))], 0)
        return take(entries, lift(picks))

    return macro


def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Node:
    pieces, axes = zip(*(one_axis(x, axis) for x in promote(*arrays)), strict=True)
    if len({(x.ndim, x.shape[: axes[0]], x.shape[axes[0] + 1 :]) for x in pieces}) > 1:
        shapes = [x.shape for x in pieces]
        raise ValueError(f"Expected shapes that differ only on axis {axis}, but got {shapes}.")
    return views.concatenate(pieces, axes[0])


def _stack(arrays: Sequence[Any], axis: int = 0) -> Node:
    nodes = promote(*arrays)
    axis = normalize_axis_index(axis, nodes[0].ndim + 1)
    return concatenate([reshape(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in nodes], axis)


def _at_least(ndim: int, arrays: Sequence[Any]) -> list[Node]:
    return [reshape(x, (1,) * (ndim - x.ndim) + x.shape) for x in promote(*arrays)]


def _hstack(tup: Sequence[Any]) -> Node:
    pieces = _at_least(1, tup)
    return concatenate(pieces, min(pieces[0].ndim - 1, 1))


def _splitting(f: Callable[..., list[Array]]) -> Callable[..., list[Node]]:
    def macro(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Node]:
        x, axis = one_axis(lift(ary), axis)
        parts = f(np.arange(x.shape[axis]), map_leaves(_plain, indices_or_sections))
        return [part_along(x, axis, slice(p[0], p[-1] + 1) if len(p) else slice(0)) for p in parts]

    return macro


def _pad(array: Any, pad_width: Any, mode: str = "constant", constant_values: Any = 0) -> Node:
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        return picking(np.pad)(array, pad_width, mode)
    x, value = lift(array), lift(constant_values)
    widths = np.broadcast_to(pad_width, (x.ndim, 2)).tolist()
    if mode != "constant":
        raise no_rule(f"np.pad with mode={mode!r}")
    if any(not isinstance(n, int) or n < 0 for pair in widths for n in pair):
        raise ValueError(f"Expected whole widths of 0 or more for pad, but got {pad_width}.")
    if value.ndim:
        return _padded_by_sides(x, widths, cast(value, x.dtype))
    shape = tuple(before + n + after for n, (before, after) in zip(x.shape, widths, strict=True))
    inside = [tuple(range(w[0], w[0] + n) for n, w in zip(x.shape, widths, strict=True))]
    padded = views.assemble(shape, inside, [x])
    if value.op == "literal" and not value.params[0]:
        return padded
    mask = views.assemble(shape, inside, [full(True, x.shape, BOOL)])
    return apply("where", mask, padded, cast(value, x.dtype))


def _padded_by_sides(x: Node, widths: list[list[int]], values: Node) -> Node:
    values = broadcast(values, np.broadcast_to(shape_only(values), (x.ndim, 2)).shape)
    for axis, pair in enumerate(widths):
        before, after = (
            broadcast(index(values, (axis, side)), (*x.shape[:axis], n, *x.shape[axis + 1 :]))
            for side, n in enumerate(pair)
        )
        x = views.concatenate([before, x, after], axis)
    return x


def _take(a: Any, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Node:
    if out is not None:
        raise no_out("np.take")
    if holds_tracer(indices) and mode == "raise" and lift(indices).dtype != BOOL:
        x, axis = one_axis(lift(a), axis)
        return index(x, (*[slice(None)] * axis, indices))
    return picking(np.take)(a, indices, axis, mode=mode)


def _flip(m: Any, axis: Any = None) -> Node:
    x = lift(m)
    for each in axes_of(x, axis):
        x = flip(x, each)
    return x


def _rot90(m: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Node:
    x = lift(m)
    first, second = normalize_axis_tuple(axes, x.ndim)
    for _ in range(k % 4):
        x = _transposing(np.swapaxes)(flip(x, second), first, second)
    return x


def _unstack(x: Any, *, axis: int = 0) -> tuple[Node, ...]:
    x, axis = one_axis(lift(x), axis)
    return tuple(entry_along(x, axis, i) for i in range(x.shape[axis]))


def _meshgrid(*xi: Any, indexing: str = "xy") -> tuple[Node, ...]:
    lines = list(map(lift, xi))
    sparse = np.meshgrid(*map(shape_only, lines), indexing=indexing, sparse=True)  # type: ignore[call-overload]
    shape = np.broadcast_shapes(*(x.shape for x in sparse))
    return tuple(broadcast(reshape(x, s.shape), shape) for x, s in zip(lines, sparse, strict=True))


moveaxis = _transposing(np.moveaxis)
_split = _splitting(np.split)

# Those whose result, in NumPy, always shares memory with their argument.
REARRANGING: dict[Callable[..., Any], Callable[..., Any]] = {
    **{f: _reshaping(f) for f in (np.squeeze, np.expand_dims)},
    **{f: _reshaping(f) for f in (np.atleast_1d, np.atleast_2d, np.atleast_3d)},
    **{f: _transposing(f) for f in (np.transpose, np.swapaxes, np.rollaxis, np.matrix_transpose)},
    np.moveaxis: moveaxis,
    np.split: _split,
    np.array_split: _splitting(np.array_split),
    np.hsplit: lambda ary, indices_or_sections: _split(
        ary, indices_or_sections, min(lift(ary).ndim - 1, 1)
    ),
    np.vsplit: lambda ary, indices_or_sections: _split(ary, indices_or_sections, 0),
    np.dsplit: lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2),
    np.flip: _flip,
    np.fliplr: lambda m: _flip(m, 1),
    np.flipud: lambda m: _flip(m, 0),
    np.rot90: _rot90,
    np.real: lambda val: lift(val),
    np.real_if_close: lambda a, tol=100: lift(a),
}

# Those whose result may share it, or can't be written into.
SHARING: dict[Callable[..., Any], Callable[..., Any]] = {
    **{f: _reshaping(f) for f in (np.reshape, np.ravel)},
    np.broadcast_to: lambda array, shape: broadcast(
        lift(array), np.broadcast_to(shape_only(array), shape).shape
    ),
    **{f: picking(f) for f in (np.diag, np.diagonal)},
    np.unstack: _unstack,
}

COPYING: dict[Callable[..., Any], Callable[..., Any]] = {
    **{f: picking(f) for f in (np.tile, np.repeat, np.roll, np.tril, np.triu, np.delete)},
    np.take: _take,
    np.concatenate: concatenate,
    np.stack: _stack,
    np.hstack: _hstack,
    np.vstack: lambda tup: concatenate(_at_least(2, tup)),
    np.dstack: lambda tup: concatenate(list(map(_reshaping(np.atleast_3d), promote(*tup))), 2),
    np.column_stack: lambda tup: concatenate(
        [x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in promote(*tup)], 1
    ),
    np.append: lambda arr, values, axis=None: concatenate([arr, values], axis),
    np.pad: _pad,
    np.meshgrid: _meshgrid,
}
