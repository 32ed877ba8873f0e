"""These primitives combine numbers along axes. A reduction keeps its axes, at length 1."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from funcnet.symbolic.expression.nodes import (
    DOUBLE,
    SINGLE,
    Array,
    DType,
    Node,
    Shape,
    apply,
    cast,
    make,
)
from funcnet.symbolic.expression.views import Region, along, cut, reshape, whole

Labels: TypeAlias = tuple[int, ...]  # one for each axis, as the letters of `einsum`

REDUCTIONS = frozenset({"sum", "max", "min"})
LONG_SUM = 4096  # float32 numbers; a longer sum is kept in float64, or it would lose digits
_LONG_PRODUCT = 1 << 16  # the same for BLAS, which adds up in blocks


def reduce(op: str, x: Node, axes: Iterable[int]) -> Node:
    axes = tuple(sorted(axis for axis in axes if x.shape[axis] != 1))
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(x.shape))
    return make(op, (x,), axes, shape, x.dtype) if axes else x


def sum_type(node: Node) -> DType:
    """The type in which a `sum` or a `scatter` adds up. All of a scatter's rows may go to one."""
    terms = node.args[1].size if node.op == "scatter" else node.args[0].size / max(node.size, 1)
    long = node.op in ("sum", "scatter") and node.dtype == SINGLE and terms > LONG_SUM
    return DOUBLE if long else node.dtype


def widened(node: Node) -> Node:
    """Return the same sum, with explicit casts to and from its `sum_type`."""
    if not node.args or (dtype := sum_type(node)) == node.dtype:
        return node
    terms, *others = node.args
    return cast(
        make(node.op, (cast(terms, dtype), *others), node.params, node.shape, dtype), SINGLE
    )


def adder(node: Node) -> Callable[..., Array]:
    add = partial(np.add.reduce, axis=node.params, keepdims=True)
    return add if sum_type(node) == node.dtype else lambda x: add(x, dtype=DOUBLE).astype(SINGLE)


def sum_to(x: Node, shape: Shape) -> Node:
    """Undo broadcasting: add up `x` until it has `shape`."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    return reshape(reduce("sum", x, (axis for axis, n in enumerate(padded) if n == 1)), shape)


def over(op: str, x: Node, axes: Iterable[int]) -> Node:
    """An operation along axes that keeps the shape: `cumsum`, `softmax` or `log_softmax`."""
    return make(op, (x,), tuple(axes), x.shape, x.dtype)


def flip(x: Node, axis: int) -> Node:
    return cut(x, along(x.shape, axis, range(x.shape[axis])[::-1]))


def share_of_extreme(node: Node, gradient: Node) -> Node:
    """Return the gradient of `max` or `min`. It goes to the winner, and ties share it."""
    wins = apply("equal", node.args[0], node)
    winners = reduce("sum", cast(wins, node.dtype), node.params)
    return apply("where", wins, gradient / winners, 0)


def shifted(x: Array, axes: tuple[int, ...]) -> Array:
    return x - np.maximum.reduce(x, axes, keepdims=True, initial=-np.inf)


def softmax_value(x: Array, axes: tuple[int, ...]) -> Array:
    powers = np.exp(shifted(x, axes))
    return powers / np.add.reduce(powers, axes, keepdims=True)


def log_softmax_value(x: Array, axes: tuple[int, ...]) -> Array:
    x = shifted(x, axes)
    return x - np.log(np.add.reduce(np.exp(x), axes, keepdims=True))


def contract(
    a: Node, left: Sequence[int], b: Node, right: Sequence[int], out: Sequence[int]
) -> Node:
    """`einsum` of two arrays. Each label is in two or three of the lists, and once in each."""
    sizes = dict(zip((*left, *right), a.shape + b.shape, strict=True))
    number = {label: n for n, label in enumerate(sizes)}
    params = tuple(tuple(number[label] for label in labels) for labels in (left, right, out))
    return make("contract", (a, b), params, tuple(sizes[label] for label in out), a.dtype)


def label_sizes(node: Node) -> dict[int, int]:
    (a, b), (left, right, *_) = node.args, node.params
    return dict(zip(left + right, a.shape + b.shape, strict=True))


def label_groups(node: Node) -> tuple[list[int], list[int], list[int], list[int]]:
    """Return a contraction's labels as matrix products have them: stack, rows, columns, sum."""
    left, right, out = node.params
    stacked = [k for k in out if k in left and k in right]
    rows, columns = [k for k in out if k not in right], [k for k in out if k not in left]
    return stacked, rows, columns, [k for k in left if k not in out]


def contractor(node: Node, matmul: Callable[..., Array] = np.matmul) -> Callable[..., Array]:
    """Return the NumPy function for a contraction: it groups the axes, and calls `matmul`."""
    (left, right, out), sizes = node.params, label_sizes(node)
    stacked, rows, columns, summed = label_groups(node)

    def grouped(labels: Labels, *groups: list[int]) -> Callable[[Array], Array]:
        order = [labels.index(label) for group in groups for label in group]
        shape = [math.prod(sizes[label] for label in group) for group in groups]
        return lambda x: x.transpose(order).reshape(shape)

    first, second = grouped(left, stacked, rows, summed), grouped(right, stacked, summed, columns)
    made = stacked + rows + columns
    shape, order = [sizes[label] for label in made], [made.index(label) for label in out]
    long = node.dtype == SINGLE and math.prod(sizes[label] for label in summed) > _LONG_PRODUCT
    multiply = (lambda a, b: matmul(a, b, dtype=DOUBLE).astype(SINGLE)) if long else matmul
    return lambda a, b: multiply(first(a), second(b)).reshape(shape).transpose(order)


def contract_pullback(node: Node, gradient: Node, i: int) -> Node:
    (a, b), (left, right, out) = node.args, node.params
    if i == 0:
        return contract(gradient, out, b, right, left)
    return contract(a, left, gradient, out, right)


def contract_batch(node: Node, a: Node, b: Node) -> Node:
    left, right, out = node.params
    left, right = (-1,) * (a.ndim - len(left)) + left, (-1,) * (b.ndim - len(right)) + right
    return contract(a, left, b, right, (-1, *out))


def part_of_contraction(
    node: Node, region: Region, part: Callable[[Node, Region], Node] = cut
) -> Node:
    """A slice of a product, as the product of slices: the rest is never computed."""
    (a, b), (left, right, out) = node.args, node.params
    wanted = dict(zip(out, region, strict=True))
    a, b = (
        part(x, tuple(map(wanted.get, labels, whole(x.shape))))
        for x, labels in ((a, left), (b, right))
    )
    return contract(a, left, b, right, out)
