"""The memory plan: every buffer's place in one arena, known before anything runs."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from funcnet.native.fuse import Kernel, writing
from funcnet.native.layout import stored
from funcnet.native.writes import is_constant, is_filled_once, setting
from funcnet.symbolic.expression.nodes import Node, Nodes
from funcnet.symbolic.expression.views import is_tiled

LINE = 64  # bytes: buffers start on cache lines, and a load may run this far past an array


def size_of(node: Node, lanes: int) -> int:
    return stored(node, lanes)[1] * node.dtype.itemsize


def update_in_place(
    kernels: Sequence[Kernel], updates: Mapping[Node, Node], outputs: Nodes, lanes: int
) -> tuple[dict[Node, Node], list[Kernel]]:
    """Which new values can be stored straight over the old, and kernels that copy the others."""
    last_read = {buffer: i for i, kernel in enumerate(kernels) for buffer in kernel.reads}
    written = {node: i for i, kernel in enumerate(kernels) for node in kernel.kept}
    filled = {x.write.target: i for i, x in reversed(list(enumerate(kernels))) if x.write}
    homes, copies = {}, []
    for old, new in updates.items():
        at = written.get(new, -1)
        free = at >= last_read.get(old, 0) and kernels[at].reads.get(old, True)
        if new in filled and not _is_partly_filled_once(new):
            free = filled[new] > last_read.get(old, -1)
        unclaimed = new not in homes and new not in outputs
        is_alike = stored(old, lanes) == stored(new, lanes)
        if new.op == "rows_set" or (free and unclaimed and is_alike):
            homes[new] = old
        else:
            copies.append((old, new))
    return homes, [writing(setting(old, new), lanes) for old, new in copies]


def _is_partly_filled_once(node: Node) -> bool:
    return is_filled_once(node) and (not is_tiled(node) or any(map(is_constant, node.args)))


def allocate(
    lasting: Iterable[Node], uses: Sequence[Iterable[Node]], lanes: int, guard: int
) -> tuple[dict[Node, int], int]:
    """Offsets, and the arena's size. `uses` has each kernel's buffers; `guard` bytes part them.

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
