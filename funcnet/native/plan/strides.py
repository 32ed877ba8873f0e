"""A view is an offset and strides into a buffer. A write says how a kernel fills a buffer."""

from typing import Literal, NamedTuple

from funcnet.symbolic.expression.nodes import Node, Shape, literal
from funcnet.symbolic.expression.views import Region, overlaps, unbroadcast, whole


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
    """Return the view of a reshape, or None if the axes that merge aren't evenly spaced."""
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


class Write(NamedTuple):
    """How a kernel's last value reaches `target`."""

    how: Literal["set", "add", "scatter", "reduce", "accumulate"]
    target: Node
    value: Node
    region: Region = ()  # where it is set or added
    combine: str = "add"  # the elementwise primitive that joins it to what is there, or "set"


def setting(target: Node, value: Node) -> Write:
    return Write("set", target, value, whole(target.shape))


def reducing(combine: str, node: Node) -> list[Write]:
    return [Write("reduce", node, node.args[0], combine=combine)]


def accumulating(node: Node) -> list[Write]:
    return [Write("accumulate", node, node.args[0])]


def scattering(node: Node) -> list[Write]:
    return [setting(node, literal(0, node.dtype)), Write("scatter", node, node.args[0])]


def putting(combine: str, node: Node) -> list[Write]:
    """Return the write of a `put`, whose buffer holds the other rows already."""
    return [Write("scatter", node, node.args[2], combine=combine)]


def assembling(node: Node) -> list[Write]:
    pieces = list(zip(node.args, node.params, strict=True))
    if not is_filled_once(node):
        added = (Write("add", node, x, region) for x, region in pieces)
        return [setting(node, literal(0, node.dtype)), *added]
    return [Write("set", node, x, region) for x, region in pieces if not is_constant(x)]


def is_constant(x: Node) -> bool:
    return unbroadcast(x).op in ("constant", "literal")


def is_filled_once(node: Node) -> bool:
    """Return whether all or part of a buffer is written once, before any run.

    Constants, and the gaps and constant pieces of an `assemble`, are written only at first.
    """
    return not node.args or (node.op == "assemble" and not overlaps(node.shape, node.params))
