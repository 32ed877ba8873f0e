"""A contraction as a `product`: its fast axis, the copies that needs, and how threads divide it."""

import math
from collections.abc import Callable
from typing import NamedTuple

from funcnet.native import layout
from funcnet.native.layout import DENSE, copied, natural_axis, shared_axis, vectors, view_of
from funcnet.symbolic.expression.nodes import Node, make
from funcnet.symbolic.expression.reductions import Labels, label_sizes, reduce
from funcnet.symbolic.expression.views import along, cut, reshape

_LONGEST_RUN = 512  # terms of a product's sum, beyond which its operands fall out of the cache
NEAR = 28_000  # bytes that stay in a core's first cache
_PARTIAL = 1 << 18  # the most numbers to hold in further partial sums
PART = 99  # the label of the partial sums of a product that is added up in parts
_STRIDED = 1.5  # the cost of moving one number across a layout, in vector multiply-adds
_ACROSS = 3  # and of adding up the lanes of one vector, among many


class Product(NamedTuple):
    """The parameters of a `product`: those of its contraction, and how it is computed."""

    left: Labels
    right: Labels
    out: Labels
    shared: int  # the label that threads divide
    axis: int  # the result's fast axis
    along: int  # the label that the operands' vectors run along: that axis's, or the sum's


def product(node: Node, lanes: int, is_fixed: Callable[[Node], bool]) -> Node:
    """An operand that `is_fixed` is copied only once, so that costs nothing."""
    (left, right, out), sizes = node.params, label_sizes(node)
    operands = list(zip(node.args, (left, right), strict=True))
    natural, summed = natural_axis(node.shape, lanes), [k for k in left if k not in out]

    def is_awkward(x: Node, own: Labels, label: int) -> bool:
        return label in own and view_of(x, lanes).strides[own.index(label)] not in (0, 1)

    def cost(way: Product) -> float:
        awkward = (x for x, own in operands if is_awkward(x, own, way.along))
        moved = sum(x.size for x in awkward if not is_fixed(x))
        moved += node.size * (way.axis != natural)
        reuse = 2 if out[way.axis] in left and out[way.axis] in right else 1
        return reuse * _operations(way, sizes, lanes) + _STRIDED * moved

    shared = shared_label(node)
    ways = [Product(left, right, out, shared, i, out[i]) for i in reversed(range(node.ndim))]
    if len(summed) == 1 and natural != DENSE:
        shared = shared if shared in out or sizes[shared] > 2 * _LONGEST_RUN else out[natural]
        ways.append(Product(left, right, out, shared, natural, *summed))
    way = min(ways, key=cost)
    args = tuple(
        copied(x, own.index(way.along)) if is_awkward(x, own, way.along) else x
        for x, own in operands
    )
    return _in_parts(make("product", args, way, node.shape, node.dtype), lanes)


def _operations(way: Product, sizes: dict[int, int], lanes: int) -> float:
    """In vector multiply-adds. Vectors along the sum must then be added up across their lanes."""
    terms, length = math.prod(sizes.values()), sizes[way.along]
    multiplies = terms / length * vectors(length, lanes)
    return multiplies if way.along in way.out else 1.1 * multiplies + _ACROSS * terms / length


def shared_label(node: Node) -> int:
    """The label that keeps the largest of a contraction's three arrays on its own cores."""
    pairs = zip((*node.args, node), node.params, strict=True)
    largest, labels = max(pairs, key=lambda pair: pair[0].size)
    return int(labels[shared_axis(largest.shape)])


def product_cycles(node: Node, lanes: int) -> float:
    return _operations(Product(*node.params), label_sizes(node), lanes) / 2


def _in_parts(node: Node, lanes: int) -> Node:
    """A product whose threads divide the sum itself gives partial sums, to be added afterwards.

    How many depends on the shapes alone, so the bits are the same with any number of threads.
    """
    way = Product(*node.params)
    is_near = all(x.size * x.dtype.itemsize <= NEAR for x in node.args)  # and soon handed over
    if way.shared in way.out or is_near or product_cycles(node, lanes) < layout.WORTH_SHARING:
        return node
    sizes = label_sizes(node)
    terms = math.prod(n for label, n in sizes.items() if label not in way.out)
    count = min(sizes[way.shared], 2 * vectors(terms, 2 * _LONGEST_RUN), 2 + _PARTIAL // node.size)
    params = way._replace(out=(PART, *way.out), axis=way.axis + 1)
    parts = make("product", node.args, params, (count, *node.shape), node.dtype)
    if count > 2:
        return reshape(reduce("sum", parts, [0]), node.shape)
    a, b = (reshape(cut(parts, along(parts.shape, 0, range(i, i + 1))), node.shape) for i in (0, 1))
    return a + b
