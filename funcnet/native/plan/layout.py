"""This says where each number of an array lies in memory.

A stored array has one fast axis, which is contiguous and padded to whole vectors. Loops run their
vectors along it. It is the last axis, unless that is so short that most lanes would be idle.
"""

from functools import lru_cache

from funcnet.native.plan.forms import native_form
from funcnet.native.plan.strides import View
from funcnet.symbolic.expression.nodes import Node, Shape, make
from funcnet.symbolic.expression.views import DENSE

WORTH_SHARING = 1500  # cycles of a kernel; handing a part to another core costs about 1,000


def vectors(n: int, lanes: int) -> int:
    return -(-n // lanes)


def squeezed(shape: Shape) -> Shape:
    return tuple(n for n in shape if n != 1)


@lru_cache(maxsize=1024)
def natural_axis(shape: Shape, lanes: int) -> int:
    """Choose the fast axis for a shape: the last, unless another fills far more of the lanes."""
    busy = {axis: n / (vectors(n, lanes) * lanes) for axis, n in enumerate(shape) if n > 1}
    if not busy:
        return DENSE
    best, last = max(busy, key=lambda axis: min(busy[axis], 0.9)), max(busy)
    return best if busy[best] > 1.35 * busy[last] else last


def shared_axis(shape: Shape) -> int:
    """The axis by which threads divide an array. Kernels agree on it, so data stays on its core."""
    return int(len(shape) == 2 and shape[1] > shape[0])


def fast_axis(node: Node, lanes: int) -> int:
    form = native_form(node)
    if (told := form.axis(node)) is not None:
        return told
    inner = node
    if form.writes and node.args[0].ndim == node.ndim:  # laid out like what is written into it
        inner = max((x for x in node.args if x.ndim == node.ndim), key=lambda arg: arg.size)
    axis = natural_axis(inner.shape, lanes)
    return axis if axis >= 0 and node.shape[axis] > 1 else natural_axis(node.shape, lanes)


@lru_cache(maxsize=1024)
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
    view = view_if_any(node, lanes)
    assert view is not None
    return view


def view_if_any(node: Node, lanes: int) -> View | None:
    chain = []
    while (form := native_form(node)).view or form.in_place:
        chain += [(form.view, node)] if form.view else []
        node = node.args[0]
    view: View | None = View(node, 0, stored(node, lanes)[0])
    for change, step in reversed(chain):
        view = view and change(view, step)
    return view


def copied(x: Node, axis: int) -> Node:
    """`x` in a buffer with this fast axis. A constant is simply put there to begin with."""
    if x.op == "constant":
        return make("constant", (), (x.params[0], axis), x.shape, x.dtype)
    return make("copy", (x,), (axis,), x.shape, x.dtype)
