"""Shifted slices of one array, joined side by side, are windows that a product reads in place."""

import math
from collections.abc import Callable
from itertools import pairwise, product
from typing import NamedTuple

from funcnet.native.strides import View, part_of
from funcnet.symbolic.expression.nodes import Node, make
from funcnet.symbolic.expression.reductions import contract, reduce
from funcnet.symbolic.expression.views import (
    Region,
    along,
    concatenate,
    cut,
    is_uniform,
    reshape,
    transpose,
    unbroadcast,
)

_DEEP = 8  # numbers at each place; with fewer, a copy makes for better tiles


class Grid(NamedTuple):
    """The parameter of a `windows` node. It has the slices' axes, and more before the last."""

    first: Region
    shifts: tuple[tuple[int, int], ...]  # for each further axis: the axis it shifts, and how far


def windowed(view: View, node: Node) -> View:
    (grid,) = node.params
    *places, last = (first := part_of(view, grid.first)).strides
    shifts = (view.strides[axis] * step for axis, step in grid.shifts)
    return first._replace(strides=(*places, *shifts, last))


def _windows_in(pieces: list[Node]) -> Node | None:
    if len(pieces) < 2 or any(x.op != "slice" or x.args != pieces[0].args for x in pieces):
        return None
    first, shape = pieces[0].params, pieces[0].shape
    corners = [tuple(r.start for r in x.params) for x in pieces]
    axes = [sorted({corner[axis] for corner in corners}) for axis in range(len(shape))]
    moving = {axis: starts for axis, starts in enumerate(axes) if len(starts) > 1}
    even = all(len({b - a for a, b in pairwise(x)}) == 1 for x in moving.values())
    alike = len({(x.shape, *(r.step for r in x.params)) for x in pieces}) == 1
    if not (even and alike and shape[-1] >= _DEEP and corners == list(product(*axes))):
        return None
    grid = Grid(first, tuple((axis, starts[1] - starts[0]) for axis, starts in moving.items()))
    whole = (*shape[:-1], *map(len, moving.values()), shape[-1])
    return make("windows", pieces[0].args, (grid,), whole, pieces[0].dtype)


def read_in_place(node: Node, lowered: Callable[[Node], Node]) -> Node | None:
    """A contraction whose first operand is windows, and perhaps a 1 for the bias after them."""
    (joined, other), (left, right, out) = node.args, node.params
    if joined.op != "assemble" or concatenate(joined.args, joined.ndim - 1) is not joined:
        return None
    *pieces, end = joined.args
    bias = is_uniform(end) and unbroadcast(end).params[0] == 1 and end.shape[-1] == 1
    windows, label = _windows_in(pieces if bias else [*pieces, end]), left[-1]
    if windows is None or (label in right) == (label in out):
        return None
    inner = windows.shape[joined.ndim - 1 :]
    spread = tuple(range(-len(inner), 0))

    def labels(own: tuple[int, ...]) -> list[int]:
        return [k for each in own for k in (spread if each == label else (each,))]

    if label in right:  # a layer, whose weights have a row for each number of a window
        axis, count = right.index(label), math.prod(inner)
        weights = cut(other, along(other.shape, axis, range(count)))
        weights = reshape(weights, (*other.shape[:axis], *inner, *other.shape[axis + 1 :]))
        found = lowered(contract(windows, labels(left), weights, labels(right), out))
        last = cut(other, along(other.shape, axis, range(count, other.shape[axis])))
        return found + _summed_into(last, right, out) if bias else found
    axis = out.index(label)  # the gradient of those weights
    found = lowered(contract(windows, labels(left), other, right, labels(out)))
    found = reshape(found, (*node.shape[:axis], math.prod(inner), *node.shape[axis + 1 :]))
    if not bias:
        return found
    total = _summed_into(other, right, out)
    fits = total.shape == (*node.shape[:axis], 1, *node.shape[axis + 1 :])
    return concatenate([found, total], axis) if fits else None


def _summed_into(x: Node, labels: tuple[int, ...], out: tuple[int, ...]) -> Node:
    """`x` added up over the labels that `out` lacks, with its axes where `out` has them."""
    others = [axis for axis, label in enumerate(labels) if label not in out]
    order = [labels.index(label) for label in out if label in labels]
    shape = tuple(x.shape[labels.index(label)] if label in labels else 1 for label in out)
    return reshape(transpose(reduce("sum", x, others), order + others), shape)
