"""Where each number of an array lies in memory.

A stored array has one fast axis, which is contiguous and padded to whole vectors. Loops run their
vectors along it. It is the last axis, unless that is so short that most lanes would be idle.
"""

import math
from functools import lru_cache
from typing import NamedTuple

from funcnet.symbolic.expression.nodes import Node, Nodes, Shape, make, rewrite, with_args
from funcnet.symbolic.expression.reductions import REDUCTIONS, label_sizes, reduce
from funcnet.symbolic.expression.views import VIEWS, Region, along, cut, reshape

DENSE = -1  # in place of a fast axis: row after row with no padding, as a reshape may need
WORTH_SHARING = 1500  # cycles of a kernel; handing a part to another core costs about 1,000
_LONGEST_RUN = 512  # terms of a product's sum, beyond which its operands fall out of the cache
_PARTIAL = 1 << 18  # the most numbers to hold in further partial sums
PART = 99  # the label of the partial sums of a product that is added up in parts
_STRIDED = 1.5  # the cost of moving one number across a layout, in vector multiply-adds


class View(NamedTuple):
    """Part of a stored array. The offset and strides count numbers, not bytes."""

    buffer: Node
    offset: int
    strides: Shape


def vectors(n: int, lanes: int) -> int:
    return -(-n // lanes)


def squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


@lru_cache(maxsize=1024)
def natural_axis(shape: Shape, lanes: int) -> int:
    busy = {axis: n / (vectors(n, lanes) * lanes) for axis, n in enumerate(shape) if n > 1}
    if not busy:
        return DENSE
    best, last = max(busy, key=lambda axis: min(busy[axis], 0.9)), max(busy)
    return best if busy[best] > 1.35 * busy[last] else last


def shared_axis(shape: Shape) -> int:
    """The axis by which threads divide an array. Kernels agree on it, so data stays on its core."""
    return int(len(shape) == 2 and shape[1] > shape[0])


def fast_axis(node: Node, lanes: int) -> int:
    if node.op in ("copy", "product") or (node.op == "constant" and len(node.params) > 1):
        return int(node.params[-1])
    inner = node
    if node.op in REDUCTIONS or node.op == "assemble":  # laid out like what is written into it
        inner = max(node.args, key=lambda arg: arg.size)
    axis = natural_axis(inner.shape, lanes)
    return axis if axis >= 0 and node.shape[axis] > 1 else natural_axis(node.shape, lanes)


def stored(node: Node, lanes: int) -> tuple[Shape, int]:
    """The strides of a node's own buffer, and how many numbers it has room for."""
    fast = fast_axis(node, lanes)
    strides, room = [1] * node.ndim, 1
    if fast != DENSE:
        room = vectors(node.shape[fast], lanes) * lanes
        if room * node.dtype.itemsize % 512 == 0 and node.size > node.shape[fast]:
            room += 64 // node.dtype.itemsize  # or every row would compete for the same cache set
    for axis in reversed(range(node.ndim)):
        if axis != fast:
            strides[axis], room = room, room * node.shape[axis]
    return tuple(strides), room


def view_of(node: Node, lanes: int) -> View:
    view = _view_of(node, lanes)
    assert view is not None
    return view


def _view_of(node: Node, lanes: int) -> View | None:
    chain = []
    while node.op in VIEWS:
        chain.append(node)
        node = node.args[0]
    view = View(node, 0, stored(node, lanes)[0])
    for step in reversed(chain):
        before = step.args[0].shape
        if step.op == "slice":
            view = part_of(view, step.params)
        elif step.op == "transpose":
            view = view._replace(strides=tuple(view.strides[axis] for axis in step.params))
        elif step.op == "broadcast":
            view = view._replace(strides=stretched(view.strides, before, step.ndim))
        elif (strides := _reshaped(view.strides, before, step.shape)) is not None:
            view = view._replace(strides=strides)
        else:
            return None
    return view


def part_of(view: View, region: Region) -> View:
    pairs = list(zip(region, view.strides, strict=True))
    offset = view.offset + sum(r.start * stride for r, stride in pairs)
    return View(view.buffer, offset, tuple(r.step * stride for r, stride in pairs))


def stretched(strides: Shape, shape: Shape, ndim: int) -> Shape:
    """The strides that broadcast an array to `ndim` axes."""
    own = (stride if n != 1 else 0 for stride, n in zip(strides, shape, strict=True))
    return (*(0,) * (ndim - len(shape)), *own)


def _reshaped(strides: Shape, old: Shape, new: Shape) -> Shape | None:
    """Strides for the new shape, if axes that merge are evenly spaced."""
    axes = [(n, stride) for n, stride in zip(old, strides, strict=True) if n != 1]
    result, left, step = [], 1, 0
    for n in reversed(new):
        while left % n:
            more, stride = axes.pop()
            if left > 1 and stride != step * left:
                return None
            left, step = left * more, step if left > 1 else stride
        result.append(step)
        left, step = left // n, step * n
    return tuple(reversed(result))


def copied(x: Node, axis: int) -> Node:
    """`x` in a buffer with this fast axis. A constant is simply put there to begin with."""
    if x.op == "constant":
        return make("constant", (), (x.params[0], axis), x.shape, x.dtype)
    return make("copy", (x,), (axis,), x.shape, x.dtype)


def lay_out(outputs: Nodes, lanes: int) -> Nodes:
    """Choose each contraction's fast axis, and add the copies that it or a reshape needs."""

    def placed(node: Node) -> Node:
        if node.op == "reshape" and _view_of(node, lanes) is None:
            return with_args(node, (copied(node.args[0], DENSE),))
        return _product(node, lanes) if node.op == "contract" else node

    return rewrite(outputs, placed)


def _product(node: Node, lanes: int) -> Node:
    *operands, out = node.params
    sizes = label_sizes(node)

    def awkward(label: int) -> list[Node]:
        pairs = zip(node.args, operands, strict=True)
        having = [(x, own.index(label)) for x, own in pairs if label in own]
        return [x for x, axis in having if view_of(x, lanes).strides[axis] not in (0, 1)]

    def cost(axis: int) -> float:
        n = node.shape[axis]
        moved = sum(x.size for x in awkward(out[axis]) if x.op != "constant")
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
    if shared in out or product_cycles(node, lanes) < WORTH_SHARING:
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
