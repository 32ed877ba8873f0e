"""A contraction as register tiles, each followed at once by the kernel's elementwise work.

A tile is a few rows by a few vectors of the result. It stays in registers while the sum runs:
broadcast a number of one operand, and multiply-add it with vectors of the other.
"""

import math
from collections.abc import Sequence
from itertools import product

from funcnet.native import access
from funcnet.native.access import Place, Position, kind_of
from funcnet.native.body import Body
from funcnet.native.functions import fma
from funcnet.native.ir import Code, Index, Value, type_of
from funcnet.native.layout import vectors, view_of
from funcnet.native.loops import cycles, nest, shared_nest
from funcnet.symbolic.nodes import Node

_ONE_ROW = -1  # stands in for the label of the rows, where no operand has any to itself


def sizes_of(node: Node) -> dict[int, int]:
    (a, b), (left, right, *_) = node.args, node.params
    return dict(zip(left + right, a.shape + b.shape, strict=True))


def product_cycles(node: Node, lanes: int) -> float:
    length = node.shape[node.params[-1]]
    return math.prod(sizes_of(node).values()) / length * vectors(length, lanes) / 2


def tile_shape(rows: int, columns: int, registers: int) -> tuple[int, int]:
    """The tile that wastes least. Its sums and one row of an operand must fit in the registers."""

    def cost(tile: tuple[int, int]) -> float:
        high, wide = tile
        # Two multiply-adds and two loads go in a cycle, and each sum waits four cycles for itself.
        step = max(high * wide, 1.25 * (high + wide), 9) + 0.1 * (high + wide)
        return vectors(rows, high) * vectors(columns, wide) * step

    shapes = product(range(1, min(rows, 12) + 1), range(1, min(columns, 8) + 1))
    return min((x for x in shapes if x[0] * x[1] + min(x) + 1 <= registers), key=cost)


def emit_tiles(body: Body, registers: int) -> bool:
    """Write a kernel that has a product. Gives whether threads may share it."""
    code, lanes, node = body.code, body.lanes, body.kernel.product
    assert node
    (*labels, out, axis), sizes = node.params, sizes_of(node) | {_ONE_ROW: 1}
    column = out[axis]
    operands = [_operand(body, x, own, sizes) for x, own in zip(node.args, labels, strict=True)]
    vectored = {label for own in labels if column in own for label in own}
    row = max((k for k in out if k not in vectored), key=sizes.__getitem__, default=_ONE_ROW)
    extent = {row: sizes[row], column: vectors(sizes[column], lanes)}
    tile = dict(zip((row, column), tile_shape(*extent.values(), registers), strict=True))
    summed = [label for label in sizes if label not in out and label != _ONE_ROW]
    summed.sort(key=lambda k: -sum(abs(x.strides[list(sizes).index(k)]) for x in operands))
    # The smaller operand is the one that is read again and again.
    order = (column, row) if sizes[column] > sizes[row] else (row, column)
    trips = {k: sizes[k] for k in out if k not in tile}
    trips |= {k: vectors(extent[k], tile[k]) for k in order}
    vector = type_of(kind_of(node.dtype), lanes)
    spill = code.pure(f"alloca [{math.prod(tile.values())} x {vector}], align 64", "ptr", 0)

    def one_tile(turns: dict[int, Index]) -> None:
        # The last tile moves back to end at the edge, and skips what the one before it did.
        corner = {k: _at_most(code, turns[k] * tile[k], extent[k], tile[k]) for k in tile}
        start = turns | corner | {column: corner[column] * lanes}
        cells = [{row: i, column: j * lanes} for i, j in _cells(tile[row], tile[column])]
        sums = _sums(code, operands, sizes, start, cells, summed, column, lanes)
        for cell, total in zip(cells, sums, strict=True):
            spot = cell[row] * tile[column] + cell[column] // lanes
            code.store(code.offset(spill, vector, spot), total)

        def finish(cell: dict[int, Index], _: Sequence[Value]) -> Sequence[Value]:
            spot = code.offset(code.here(spill), vector, cell[row] * tile[column] + cell[column])
            here = turns | {k: corner[k] + cell[k] for k in tile}
            indices = [here[k] * lanes if k == column else here[k] for k in out]
            at = Position(indices, axis, sizes[column], lanes)
            body.run(at, {node: code.load(spot, kind_of(node.dtype), lanes)})
            return ()

        skipped = {k: turns[k] * tile[k] - corner[k] if extent[k] % tile[k] else 0 for k in tile}
        nest(code, {k: (skipped[k], tile[k]) for k in tile}, finish)

    work = product_cycles(node, lanes) + cycles(body.kernel, lanes)
    return shared_nest(code, trips, one_tile, work)


def _cells(high: int, wide: int) -> list[tuple[int, int]]:
    """In the order that keeps the shorter side's operands in registers."""
    cells = list(product(range(high), range(wide)))
    return cells if wide <= high else sorted(cells, key=lambda cell: cell[1])


def _at_most(code: Code, start: Index, extent: int, size: int) -> Index:
    return code.index(start).call("smin", extent - size) if extent % size else start


def _operand(body: Body, x: Node, labels: Sequence[int], sizes: dict[int, int]) -> Place:
    view = view_of(x, body.lanes)
    strides = dict(zip(labels, view.strides, strict=True))
    return Place(body.slot(view), x.dtype, [strides.get(label, 0) for label in sizes])


def _sums(
    code: Code,
    operands: list[Place],
    sizes: dict[int, int],
    start: dict[int, Index],
    cells: list[dict[int, int]],
    summed: list[int],
    column: int,
    lanes: int,
) -> Sequence[Value]:
    def step(turns: dict[int, Index], sums: Sequence[Value]) -> Sequence[Value]:
        def value(x: Place, cell: dict[int, int]) -> Value:
            corner = access.address(code, x, [(start | turns).get(k, 0) for k in sizes])
            indices = [cell.get(label, 0) for label in sizes]
            at = Position(indices, list(sizes).index(column), sizes[column], lanes)
            return access.load(code, x._replace(pointer=corner), at)

        pairs = zip(cells, sums, strict=True)
        return [fma(value(operands[0], at), value(operands[1], at), total) for at, total in pairs]

    zeros = [code.number(0, kind_of(operands[0].dtype), lanes)] * len(cells)
    return nest(code, {label: sizes[label] for label in summed}, step, zeros)  # type: ignore[no-any-return]
