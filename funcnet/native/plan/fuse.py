"""Fusion groups the nodes into kernels, and the memory plan gives each buffer its place.

    before: t = a * b;  u = t + c;  v = tanh(u)      three loops and three buffers
    after:  v = tanh(a * b + c)                      one loop and one buffer

A node is computed as late as it can be, inside the first kernel that needs it. It goes through
memory only if it is also needed later, or at other positions than the loop's own.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from funcnet.native.plan.forms import NativeForm, native_form
from funcnet.native.plan.layout import fast_axis, natural_axis, squeezed, stored, view_of
from funcnet.native.plan.strides import Write, is_constant, is_filled_once, setting
from funcnet.symbolic.expression.nodes import Node, Nodes, Shape, walk
from funcnet.symbolic.expression.views import DENSE, buffer_of, is_tiled

_MOST_NODES = 48  # LLVM's time grows faster than a block's length

LINE = 64  # bytes: buffers start on cache lines, and a load may run this far past an array


@dataclass(eq=False)
class Kernel:
    shape: Shape
    axis: int  # the one that vectors run along
    write: Write | None = None
    product: Node | None = None  # if there is one, the other nodes follow each of its tiles
    whole: Node | None = None  # a loop or a call back to Python, with which nothing is fused
    nodes: list[Node] = field(default_factory=list)  # last first
    kept: list[Node] = field(default_factory=list)  # those that are stored in their own buffers
    reads: dict[Node, bool] = field(default_factory=dict)  # buffer -> only at the loop's position?


def same_numbers(x: Node) -> Node:
    """`x` without the views that only add or drop axes of length 1."""
    while x.op in ("reshape", "broadcast") and squeezed(x.shape) == squeezed(x.args[0].shape):
        x = x.args[0]
    return x


def writing(write: Write, lanes: int) -> Kernel:
    shape = write.value.shape if write.value.ndim else tuple(map(len, write.region))
    return Kernel(shape, natural_axis(shape, lanes), write)


def fuse(outputs: Nodes, lanes: int, outside: Container[Node] = ()) -> list[Kernel]:
    """The kernels, in the order they run. The nodes `outside` have been computed already."""
    kernels: list[Kernel] = []  # last first
    readers: defaultdict[Node, set[int]] = defaultdict(set)
    results = set(map(buffer_of, outputs))

    def read(at: int, x: Node, in_step: bool) -> None:
        buffer, reads = buffer_of(x), kernels[at].reads
        reads[buffer] = reads.get(buffer, True) and in_step and buffer is same_numbers(x)
        readers[buffer].add(at)

    def add_writes(node: Node, writes: list[Write]) -> None:
        for write in reversed(writes):
            kernels.append(writing(write, lanes))
            read(len(kernels) - 1, write.value, True)
            if write.how == "scatter":
                read(len(kernels) - 1, node.args[1], False)

    def add_node(node: Node, form: NativeForm) -> None:
        at = max(readers[node], default=-1)
        if at < 0 or not _fits(node, kernels[at], lanes):
            at = len(kernels)
            kernels.append(Kernel(node.shape, fast_axis(node, lanes)))
        kernel = kernels[at]
        kernel.nodes.append(node)
        kernel.product = node if form.tiled else kernel.product
        if node in results or readers[node] - {at}:
            kernel.kept.append(node)
        usual = bool(form.vector) and _is_natural(node, lanes)
        for arg in node.args:
            read(at, arg, usual and arg.size == node.size)

    for node in reversed(_in_order(outputs, outside)):
        if (form := native_form(node)).writes:
            add_writes(node, form.writes(node))
        elif form.vector or form.gather or form.tiled:
            add_node(node, form)
        elif node.op != "state":  # which its loop writes
            kernels.append(Kernel((), DENSE, whole=node))
            for arg in node.args:
                read(len(kernels) - 1, arg, False)
    return kernels[::-1]


def _in_order(outputs: Nodes, outside: Container[Node]) -> list[Node]:
    """Return the nodes that compute something, each after its arguments.

    Final results come last, so that they may overwrite what the others have read.
    """
    order = [x for x in walk(outputs, outside.__contains__) if x.args and not native_form(x).view]
    used = {buffer_of(arg) for node in order for arg in node.args}
    return sorted(order, key=lambda node: node not in used)


def _is_natural(node: Node, lanes: int) -> bool:
    return fast_axis(node, lanes) == natural_axis(node.shape, lanes)


def _fits(node: Node, kernel: Kernel, lanes: int) -> bool:
    if not kernel.reads[node] or len(kernel.nodes) >= _MOST_NODES:
        return False
    plain = kernel.write is None or kernel.write.how in ("set", "add")
    return not native_form(node).tiled or (
        plain and not kernel.product and _is_natural(node, lanes)
    )


def size_of(node: Node, lanes: int) -> int:
    return stored(node, lanes)[1] * node.dtype.itemsize


def reuse_buffers(
    kernels: Sequence[Kernel], updates: Mapping[Node, Node], outputs: Nodes, lanes: int
) -> tuple[dict[Node, Node], list[Kernel]]:
    """Return the new values that can be stored over the old, and kernels that copy the others."""
    last_read: dict[Node, float] = {}  # a read at other positions counts as half a kernel later
    for i, kernel in enumerate(kernels):
        for x, in_step in kernel.reads.items():
            root = view_of(x, lanes).buffer
            last_read[root] = max(last_read.get(root, 0), i if in_step and root is x else i + 0.5)
    written = {node: i for i, kernel in enumerate(kernels) for node in kernel.kept}
    filled = {x.write.target: i for i, x in reversed(list(enumerate(kernels))) if x.write}
    homes, copies = {}, []
    for old, new in updates.items():
        if native_form(buffer_of(new)).in_place:  # in the buffer of `old`
            continue
        free = written.get(new, -1) >= last_read.get(old, 0)
        if new in filled and not _is_partly_filled_once(new):
            free = filled[new] > last_read.get(old, -1)
        unclaimed = new not in homes and new not in outputs
        is_alike = stored(old, lanes) == stored(new, lanes)
        if free and unclaimed and is_alike:
            homes[new] = old
        else:
            copies.append((old, new))
    return homes, [writing(setting(old, new), lanes) for old, new in copies]


def _is_partly_filled_once(node: Node) -> bool:
    return is_filled_once(node) and (not is_tiled(node) or any(map(is_constant, node.args)))


def allocate(
    lasting: Iterable[Node], uses: Sequence[Iterable[Node]], lanes: int, guard: int
) -> tuple[dict[Node, int], int]:
    """Return each buffer's offset, and the arena's size.

    `uses` has each kernel's buffers, and `guard` bytes lie between buffers.

    The `lasting` buffers come first, in order. The others are used again once they are dead.
    """
    offsets: dict[Node, int] = {}
    free: defaultdict[int, list[int]] = defaultdict(list)
    end = guard

    def room(node: Node) -> int:
        return -(-size_of(node, lanes) // LINE) * LINE + guard

    def claim(node: Node, reuse: bool) -> None:
        nonlocal end
        if reuse and free[room(node)]:
            offsets[node] = free[room(node)].pop()
        elif node not in offsets:
            offsets[node], end = end, end + room(node)

    last_use = {node: i for i, used in enumerate(uses) for node in used}
    for node in (*lasting, *filter(is_filled_once, last_use)):
        claim(node, False)
        last_use[node] = len(uses)
    for i, used in enumerate(uses):
        for node in (node for node in used if node not in offsets):
            claim(node, not guard)
        for node in (node for node in used if last_use[node] == i):
            free[room(node)].append(offsets[node])
    return offsets, end + 2 * LINE
