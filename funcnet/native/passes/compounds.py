"""This pass lowers compound primitives to the simpler ones that have machine code.

    before: (sigmoid x)
    after:  (/ 1 (+ 1 (exp (- x))))

It also lets the product of a convolution read its windows in place, without copying them.
"""

import math
from collections.abc import Callable
from itertools import pairwise, product
from typing import NamedTuple

from funcnet.native.plan.strides import View, part_of
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.nodes import Node, apply, make
from funcnet.symbolic.expression.reductions import (
    LONG_SUM,
    contract,
    label_sizes,
    part_of_contraction,
    reduce,
    widened,
)
from funcnet.symbolic.expression.views import (
    Region,
    along,
    concatenate,
    cut,
    full,
    is_tiled,
    is_uniform,
    overlaps,
    reshape,
    transpose,
    unbroadcast,
    within,
)

_MOST_PIECES = 64  # or an array that grows in a loop would be written out in full each time
_ACROSS = 16  # results, above which a matrix and a vector keep several sums going in a tile
_HUGE = 1 << 26  # terms of a reduction

_DEEP = 8  # numbers at each place; with fewer, a copy makes for better tiles


def _exponentials(node: Node) -> tuple[Node, Node]:
    """The scores less their greatest, and the sum of the exponentials of those."""
    x = node.args[0] - reduce("max", node.args[0], node.params)
    return x, widened(reduce("sum", apply("exp", x), node.params))


def softmax(node: Node) -> Node:
    x, total = _exponentials(node)
    return apply("exp", x) / total


def log_softmax(node: Node) -> Node:
    x, total = _exponentials(node)
    return x - apply("log", total)


def sigmoid(node: Node) -> Node:
    return 1 / (1 + apply("exp", -node.args[0]))


def logaddexp(node: Node) -> Node:
    a, b = node.args
    gap = where(apply("equal", a, b), 0, apply("absolute", a - b))
    return apply("maximum", a, b) + apply("log1p", apply("exp", -gap))


def power(node: Node) -> Node:
    x, exponent = node.args
    if exponent.op != "literal" or node.dtype.kind != "f":
        return node
    square = x * x
    forms = {1: x, 2: square, 3: square * x, 4: square * square, 0.5: apply("sqrt", x), -1: 1 / x}
    return forms.get(exponent.params[0], node)


def divide(node: Node) -> Node:
    """Multiplying is quicker, and by a power of two it gives the same bits."""
    x, by = node.args
    number = by.params[0] if by.op == "literal" and node.dtype.kind == "f" else 0
    is_exact = math.frexp(number)[0] == 0.5 and 2**-60 < number < 2**60
    return x * (1 / number) if is_exact else node


def times(node: Node) -> Node:
    """The slopes of `y = a / b` are `1 / b` and `-y / b`. The second can use the first."""
    g, slope = node.args
    y, b = slope.args if slope.op == "divide" else (slope, slope)
    if y.op != "divide" or y.args[1] is not b:
        return node
    return apply("times", g, apply("times", y, 1 / b))


def reduction(node: Node) -> Node:
    """Lower a reduction. A huge one gets two stages, so threads can share it and Ctrl-C stop it."""
    (x,) = node.args
    if not x.size:
        return full(0, node.shape, node.dtype)
    if len(node.params) < 2 or x.size < _HUGE * node.size:
        return widened(node)
    longest = max(node.params, key=x.shape.__getitem__)
    parts = widened(reduce(node.op, x, set(node.params) - {longest}))
    return widened(reduce(node.op, parts, [longest]))


def scatter(node: Node) -> Node:
    return widened(node) if node.args[0].size else full(0, node.shape, node.dtype)


def contraction(node: Node) -> Node:
    """Drop a contraction's axes of length 1. If tiles gain nothing, make it a sum of products."""
    (a, b), sizes = node.args, label_sizes(node)
    if not a.size:
        return full(0, node.shape, node.dtype)
    if in_place := read_in_place(node, contraction):
        return in_place
    left, right, out = ([k for k in labels if sizes[k] != 1] for labels in node.params)
    a, b = (reshape(x, tuple(sizes[k] for k in own)) for x, own in ((a, left), (b, right)))
    summed = [k for k in left if k not in out]
    order = max(left, right, key=len) if summed else out
    if summed:
        reuses = set(left) - set(right) and set(right) - set(left)
        by_vector = len(order) == 2 and len(left + right) == 3 and len(out) == 1
        is_long = order[-1] in summed and sizes[order[-1]] > LONG_SUM
        if reuses or (by_vector and sizes[out[0]] > _ACROSS and not is_long):
            return reshape(contract(a, left, b, right, out), node.shape)

    def aligned(x: Node, own: list[int]) -> Node:
        x = transpose(x, [own.index(k) for k in order if k in own])
        return reshape(x, tuple(sizes[k] if k in own else 1 for k in order))

    terms = aligned(a, left) * aligned(b, right)
    total = reduction(reduce("sum", terms, map(order.index, summed))) if summed else terms
    return reshape(transpose(total, [order.index(k) for k in out + summed]), node.shape)


def assemble(node: Node) -> Node:
    """Flatten nested `assemble` nodes, and drop their empty pieces.

    Columns of a product are added as they are computed, so the whole product is never stored.
    """
    placed: list[tuple[Node, Region]] = []
    adds = overlaps(node.shape, node.params)
    for piece, region in zip(node.args, node.params, strict=True):
        if piece.op == "assemble" and len(piece.args) <= _MOST_PIECES and is_tiled(piece):
            placed += zip(piece.args, (within(region, x) for x in piece.params), strict=True)
        elif adds and _is_columns_of_product(piece):
            placed.append((contraction(part_of_contraction(piece.args[0], piece.params)), region))
        elif piece.size:
            placed.append((piece, region))
    if not placed:
        return full(0, node.shape, node.dtype)
    pieces, regions = zip(*placed, strict=True)
    return make(node.op, pieces, regions, node.shape, node.dtype)


def _is_columns_of_product(x: Node) -> bool:
    sliced = x.op == "slice" and x.args[0].op == "contract"
    return sliced and x.shape[:-1] == x.args[0].shape[:-1] and x.size >= x.shape[-1] >= _ACROSS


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
    """Rewrite a convolution's contraction to read its windows in place, or return None.

    Its first operand must be windows, and perhaps a 1 for the bias after them.
    """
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
