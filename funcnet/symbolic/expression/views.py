"""These primitives rearrange numbers, and compute nothing."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from funcnet.symbolic.expression.nodes import Array, DType, Node, Shape, literal, make

Region: TypeAlias = tuple[range, ...]  # the positions taken along each axis

VIEWS = frozenset({"reshape", "transpose", "broadcast", "slice"})
DENSE = -1  # in place of the axis along which a copy lies: row after row, with no padding


def reshape(x: Node, shape: Shape) -> Node:
    x = x.args[0] if x.op == "reshape" else x
    if x.op == "literal":
        return broadcast(x, shape)
    return x if x.shape == shape else make("reshape", (x,), (), shape, x.dtype)


def transpose(x: Node, axes: Sequence[int]) -> Node:
    if x.op == "transpose":
        x, axes = x.args[0], [x.params[axis] for axis in axes]
    shape = tuple(x.shape[axis] for axis in axes)
    moved = [axis for axis in axes if x.shape[axis] != 1]
    if moved == sorted(moved):
        return reshape(x, shape)
    return make("transpose", (x,), tuple(axes), shape, x.dtype)


def broadcast(x: Node, shape: Shape) -> Node:
    x = unbroadcast(x)
    return x if x.shape == shape else make("broadcast", (x,), (), shape, x.dtype)


def full(value: float, shape: Shape, dtype: DType) -> Node:
    return broadcast(literal(value, dtype), shape)


def unbroadcast(x: Node) -> Node:
    """Return `x` without its broadcasts. Substitution can leave one inside another."""
    return unbroadcast(x.args[0]) if x.op == "broadcast" else x


def buffer_of(x: Node) -> Node:
    """Return the node that `x` is a view of. The compiler has two more kinds of view."""
    while x.op in VIEWS or x.op in ("strided", "windows"):
        x = x.args[0]
    return x


def is_uniform(x: Node) -> bool:
    return unbroadcast(x).op == "literal"


def whole(shape: Shape) -> Region:
    return tuple(map(range, shape))


def along(shape: Shape, axis: int, positions: range) -> Region:
    return (*whole(shape[:axis]), positions, *whole(shape[axis + 1 :]))


def as_slices(region: Region) -> tuple[slice, ...]:
    return tuple(
        slice(r[0], r.stop if r.stop >= 0 else None, r.step) if r else slice(0) for r in region
    )


def within(outer: Region, inner: Region) -> Region:
    return tuple(positions[part] for positions, part in zip(outer, as_slices(inner), strict=True))


def cut(x: Node, region: Region) -> Node:
    """The slice of `x` at `region`."""
    if x.op == "slice":
        x, region = x.args[0], within(x.params, region)
    if region == whole(x.shape):
        return x
    return make("slice", (x,), region, tuple(map(len, region)), x.dtype)


def assemble(shape: Shape, regions: Sequence[Region], pieces: Sequence[Node]) -> Node:
    """Zeros, with each piece added at its region: concatenating, padding, a slice's gradient."""
    if len(pieces) == 1 and regions[0] == whole(shape):
        return pieces[0]
    return make("assemble", tuple(pieces), tuple(regions), shape, pieces[0].dtype)


def concatenate(pieces: Sequence[Node], axis: int) -> Node:
    first, regions, end = pieces[0].shape, [], 0
    for piece in pieces:
        regions.append(along(first, axis, range(end, end := end + piece.shape[axis])))
    return assemble((*first[:axis], end, *first[axis + 1 :]), regions, pieces)


def joining_axis(node: Node) -> int | None:
    """Return the axis along which an `assemble` only concatenates its pieces, if there is one."""
    return next((axis for axis in range(node.ndim) if concatenate(node.args, axis) is node), None)


@lru_cache(maxsize=256)
def overlaps(shape: Shape, regions: tuple[Region, ...]) -> bool:
    """Whether two regions share a position. Axes on which they all agree are left out."""
    axes = [axis for axis in range(len(shape)) if len({region[axis] for region in regions}) > 1]
    taken = np.zeros([shape[axis] for axis in axes], bool)
    parts = [tuple(region[axis] for axis in axes) for region in regions]
    for part in parts:
        taken[as_slices(part)] = True
    return bool(taken.sum() < sum(math.prod(map(len, part)) for part in parts))


def is_tiled(node: Node) -> bool:
    """Whether the pieces of an `assemble` cover each position exactly once."""
    covered = sum(piece.size for piece in node.args)
    return covered == node.size and not overlaps(node.shape, node.params)


def assembler(node: Node) -> Callable[..., Array]:
    shape, dtype, places = node.shape, node.dtype, [as_slices(region) for region in node.params]
    adds, fresh = overlaps(shape, node.params), np.empty if is_tiled(node) else np.zeros

    def assembled(*pieces: Array) -> Array:
        result: Array = fresh(shape, dtype)
        for place, piece in zip(places, pieces, strict=True):
            result[place] = result[place] + piece if adds else piece
        return result

    return assembled


def with_rank(x: Node, ndim: int) -> Node:
    """Insert axes of length 1 after the rows, so that a batched operand broadcasts as before."""
    return reshape(x, (x.shape[0], *(1,) * (ndim - x.ndim + 1), *x.shape[1:]))


def row_count(node: Node, args: Sequence[Node]) -> int:
    """Return how many rows a node is batched over. Its `args` that have changed hold them."""
    return next(new.shape[0] for new, old in zip(args, node.args, strict=True) if new is not old)


def with_rows(node: Node, args: Sequence[Node]) -> list[Node]:
    """Return the arguments of a node that is being batched, each with the leading axis of rows."""
    rows = row_count(node, args)
    return [broadcast(new, (rows, *old.shape)) for new, old in zip(args, node.args, strict=True)]


def swap_rows(x: Node) -> Node:
    """Swap the first two axes, which count rows and turns."""
    return transpose(x, [1, 0, *range(2, x.ndim)])
