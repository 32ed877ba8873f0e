"""Fusion: group the nodes into kernels, each one nest of loops over one shape.

A node is computed as late as it can be, inside the first kernel that needs it. It goes through
memory only if it is also needed later, or at other positions than the loop's own.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from funcnet.native.layout import fast_axis, natural_axis, squeezed
from funcnet.symbolic.expression.nodes import Node, Nodes, Shape, literal, walk
from funcnet.symbolic.expression.reductions import REDUCTIONS
from funcnet.symbolic.expression.views import VIEWS, Region, overlaps, unbroadcast, whole

_MOST_NODES = 48  # LLVM's time grows faster than a block's length


class Write(NamedTuple):
    """How a kernel's last value reaches `target`: "set" or "add" at a region, or by its own op."""

    how: str
    target: Node
    value: Node
    region: Region = ()


@dataclass(eq=False)
class Kernel:
    shape: Shape
    axis: int  # the one that vectors run along
    write: Write | None = None
    product: Node | None = None  # if there is one, the other nodes follow each of its tiles
    nodes: list[Node] = field(default_factory=list)  # last first
    kept: list[Node] = field(default_factory=list)  # those that are stored in their own buffers
    reads: dict[Node, bool] = field(default_factory=dict)  # buffer -> only at the loop's position?


def same_numbers(x: Node) -> Node:
    """`x` without the views that only add or drop axes of length 1."""
    while x.op in ("reshape", "broadcast") and squeezed(x.shape) == squeezed(x.args[0].shape):
        x = x.args[0]
    return x


def buffer_of(x: Node) -> Node:
    while x.op in VIEWS:
        x = x.args[0]
    return x


def is_prefilled(node: Node, piece: Node) -> bool:
    """A constant piece of an `assemble` is written once, before anything runs."""
    fixed = unbroadcast(piece).op in ("constant", "literal")
    return fixed and not overlaps(node.shape, node.params)


def fuse(outputs: Nodes, lanes: int) -> list[Kernel]:
    """The kernels, in the order they run."""
    kernels: list[Kernel] = []  # last first
    readers: defaultdict[Node, set[int]] = defaultdict(set)
    results = set(map(buffer_of, outputs))

    def read(at: int, x: Node, in_step: bool) -> None:
        buffer, reads = buffer_of(x), kernels[at].reads
        reads[buffer] = reads.get(buffer, True) and in_step and buffer is same_numbers(x)
        readers[buffer].add(at)

    order = [node for node in walk(outputs) if node.args and node.op not in VIEWS]
    used = {buffer_of(arg) for node in order for arg in node.args}
    # Final results come last, so that they may overwrite what the others have read.
    for node in sorted(order, key=used.__contains__, reverse=True)[::-1]:
        for write in reversed(writes := _writes(node)):
            shape = write.value.shape if write.value.ndim else tuple(map(len, write.region))
            kernels.append(Kernel(shape, natural_axis(shape, lanes), write))
            read(len(kernels) - 1, write.value, True)
            if write.how == "scatter":
                read(len(kernels) - 1, node.args[1], False)
        if writes or node.op == "assemble":
            continue
        at = max(readers[node], default=-1)
        if at < 0 or not _fits(node, kernels[at], lanes):
            at = len(kernels)
            kernels.append(Kernel(node.shape, fast_axis(node, lanes)))
        kernel = kernels[at]
        kernel.nodes.append(node)
        kernel.product = node if node.op == "product" else kernel.product
        if node in results or readers[node] - {at}:
            kernel.kept.append(node)
        usual = node.op not in ("product", "take") and _is_natural(node, lanes)
        for arg in node.args:
            read(at, arg, usual and arg.size == node.size)
    return kernels[::-1]


def _is_natural(node: Node, lanes: int) -> bool:
    return fast_axis(node, lanes) == natural_axis(node.shape, lanes)


def _fits(node: Node, kernel: Kernel, lanes: int) -> bool:
    if not kernel.reads[node] or len(kernel.nodes) >= _MOST_NODES:
        return False
    plain = kernel.write is None or kernel.write.how in ("set", "add")
    return node.op != "product" or (plain and not kernel.product and _is_natural(node, lanes))


def _writes(node: Node) -> list[Write]:
    """The writes that fill a node's buffer, unless it is computed position by position."""
    if node.op in REDUCTIONS or node.op == "cumsum":
        return [Write(node.op, node, node.args[0])]
    if node.op not in ("assemble", "scatter"):
        return []
    clear = Write("set", node, literal(0, node.dtype), whole(node.shape))
    if node.op == "scatter":
        return [clear, Write("scatter", node, node.args[0])]
    pieces = list(zip(node.args, node.params, strict=True))
    if overlaps(node.shape, node.params):
        return [clear, *(Write("add", node, x, region) for x, region in pieces)]
    return [Write("set", node, x, region) for x, region in pieces if not is_prefilled(node, x)]
