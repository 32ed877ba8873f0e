"""Views as an offset and strides into a buffer."""

from typing import NamedTuple

from funcnet.symbolic.expression.nodes import Node, Shape
from funcnet.symbolic.expression.views import Region


class View(NamedTuple):
    """Part of a stored array. The offset and strides count numbers, not bytes."""

    buffer: Node
    offset: int
    strides: Shape


def part_of(view: View, region: Region) -> View:
    pairs = list(zip(region, view.strides, strict=True))
    offset = view.offset + sum(r.start * stride for r, stride in pairs)
    return View(view.buffer, offset, tuple(r.step * stride for r, stride in pairs))


def stretched(strides: Shape, shape: Shape, ndim: int) -> Shape:
    """The strides that broadcast an array to `ndim` axes."""
    own = (stride if n != 1 else 0 for stride, n in zip(strides, shape, strict=True))
    return (*(0,) * (ndim - len(shape)), *own)


def sliced(view: View, node: Node) -> View:
    return part_of(view, node.params)


def transposed(view: View, node: Node) -> View:
    return view._replace(strides=tuple(view.strides[axis] for axis in node.params))


def repeated(view: View, node: Node) -> View:
    return view._replace(strides=stretched(view.strides, node.args[0].shape, node.ndim))


def reshaped(view: View, node: Node) -> View | None:
    """There is a view only if the axes that merge are evenly spaced."""
    axes = [(n, x) for n, x in zip(node.args[0].shape, view.strides, strict=True) if n != 1]
    strides, left, step = [], 1, 0
    for n in reversed(node.shape):
        while left % n:
            more, stride = axes.pop()
            if left > 1 and stride != step * left:
                return None
            left, step = left * more, step if left > 1 else stride
        strides.append(step)
        left, step = left // n, step * n
    return view._replace(strides=tuple(reversed(strides)))


def strided(view: View, node: Node) -> View:
    return view._replace(strides=node.params)
