"""A copy from one fast axis to another, as squares of vectors that are turned in registers."""

from funcnet.native.emit import access
from funcnet.native.emit.body import KernelBody
from funcnet.native.emit.ir import Index
from funcnet.native.emit.nests import cycles, shared_loop, shared_nest, space_of, tile_start
from funcnet.native.layout import DENSE, shared_axis, vectors


def crossing_axis(body: KernelBody) -> int | None:
    """If the kernel only copies across layouts, the loop along which its source is contiguous."""
    kernel, space = body.kernel, space_of(body.kernel, body.lanes)
    if kernel.write or kernel.axis == DENSE or [node.op for node in kernel.nodes] != ["copy"]:
        return None
    (source,) = kernel.nodes[0].args
    pairs = zip(body.view(source).strides, source.shape, strict=True)
    strides = [stride for stride, n in pairs if n != 1]
    if 1 not in strides or strides[space.axis] in (0, 1):
        return None
    axis = strides.index(1)
    return axis if 2 * min(space.sizes[axis], space.sizes[space.axis]) > space.lanes else None


def emit_transpose(body: KernelBody, across: int) -> bool:
    """Write such a kernel. Gives whether threads may share it."""
    code, (node,), space = body.code, body.kernel.nodes, space_of(body.kernel, body.lanes)
    source, target = body.operand(node.args[0], node.shape), body.own(node, node.shape)
    sizes, along, lanes = space
    count = min(sizes[across], lanes)

    def one_square(turns: dict[int, Index]) -> None:
        corner = space.at(turns | {across: tile_start(code, turns[across], sizes[across], count)})
        read = corner._replace(axis=across, length=sizes[across])
        spots = [corner.along + i for i in range(lanes)]
        if sizes[along] % lanes:  # idle lanes repeat the last row
            spots = [code.number(sizes[along] - 1).call("smin", spot) for spot in spots]
        rows = [
            access.load(code, source, read._replace(indices=corner.moved(spot).indices))
            for spot in spots
        ]
        for _ in range(lanes.bit_length() - 1):
            evens, odds = zip(*map(code.unzip, rows[::2], rows[1::2]), strict=True)
            rows = [*evens, *odds]
        for i, row in enumerate(rows[:count]):
            written = corner._replace(indices=read.moved(read.along + i).indices)
            access.store(code, target, written, row)

    trips = space.trips() | {across: vectors(sizes[across], lanes)}
    split = shared_loop(trips, shared_axis(sizes), cycles(body.kernel, lanes))
    return shared_nest(code, trips, one_square, split)
