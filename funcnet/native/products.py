"""A contraction as a `product`: its fast axis, the copies that needs, and how threads divide it."""

import math
from collections.abc import Callable

from funcnet.native import layout
from funcnet.native.layout import copied, natural_axis, shared_axis, vectors, view_of
from funcnet.symbolic.expression.nodes import Node, make
from funcnet.symbolic.expression.reductions import label_sizes, reduce
from funcnet.symbolic.expression.views import along, cut, reshape

_LONGEST_RUN = 512  # terms of a product's sum, beyond which its operands fall out of the cache
_PARTIAL = 1 << 18  # the most numbers to hold in further partial sums
PART = 99  # the label of the partial sums of a product that is added up in parts
_STRIDED = 1.5  # the cost of moving one number across a layout, in vector multiply-adds


def product(node: Node, lanes: int, is_fixed: Callable[[Node], bool]) -> Node:
    """An operand that `is_fixed` is copied only once, so that costs nothing."""
    *operands, out = node.params
    sizes = label_sizes(node)

    def awkward(label: int) -> list[Node]:
        pairs = zip(node.args, operands, strict=True)
        having = [(x, own.index(label)) for x, own in pairs if label in own]
        return [x for x, axis in having if view_of(x, lanes).strides[axis] not in (0, 1)]

    def cost(axis: int) -> float:
        n = node.shape[axis]
        moved = sum(x.size for x in awkward(out[axis]) if not is_fixed(x))
        moved += node.size * (axis != natural_axis(node.shape, lanes))
        reuse = 2 if all(out[axis] in own for own in operands) else 1
        return reuse * math.prod(sizes.values()) / n * vectors(n, lanes) + _STRIDED * moved

    axis = min(reversed(range(node.ndim)), key=cost)
    args = tuple(
        copied(x, own.index(out[axis])) if out[axis] in own and x in awkward(out[axis]) else x
        for x, own in zip(node.args, operands, strict=True)
    )
    whole = make("product", args, (*node.params, shared_label(node), axis), node.shape, node.dtype)
    return _in_parts(whole, lanes)


def shared_label(node: Node) -> int:
    """The label that keeps the largest of a contraction's three arrays on its own cores."""
    pairs = zip((*node.args, node), node.params, strict=True)
    largest, labels = max(pairs, key=lambda pair: pair[0].size)
    return int(labels[shared_axis(largest.shape)])


def product_cycles(node: Node, lanes: int) -> float:
    length: int = node.shape[node.params[-1]]
    return math.prod(label_sizes(node).values()) / length * vectors(length, lanes) / 2


def _in_parts(node: Node, lanes: int) -> Node:
    """A product whose threads divide the sum itself gives partial sums, to be added afterwards.

    How many depends on the shapes alone, so the bits are the same with any number of threads.
    """
    left, right, out, shared, axis = node.params
    if shared in out or product_cycles(node, lanes) < layout.WORTH_SHARING:
        return node
    sizes = label_sizes(node)
    terms = math.prod(n for label, n in sizes.items() if label not in out)
    count = min(sizes[shared], 2 * vectors(terms, 2 * _LONGEST_RUN), 2 + _PARTIAL // node.size)
    params = left, right, (PART, *out), shared, axis + 1
    parts = make("product", node.args, params, (count, *node.shape), node.dtype)
    if count > 2:
        return reshape(reduce("sum", parts, [0]), node.shape)
    a, b = (reshape(cut(parts, along(parts.shape, 0, range(i, i + 1))), node.shape) for i in (0, 1))
    return a + b
