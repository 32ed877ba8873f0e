"""This emits a contraction as register tiles, each followed by the kernel's elementwise work.

A tile is a few rows by a few vectors of the result. It stays in registers while the sum runs:
broadcast a number of one operand, and multiply-add it with vectors of the other. Where the result
is too narrow for that, the vectors run along the sum, and each number of the tile has its own.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from funcnet.native.emit import access
from funcnet.native.emit.access import Place, Position, llvm_type
from funcnet.native.emit.body import KernelBody
from funcnet.native.emit.functions import fma
from funcnet.native.emit.ir import Code, Index, Value, type_of
from funcnet.native.emit.nests import (
    cycles,
    cycles_per_vector,
    nest,
    shared_loop,
    shared_nest,
    tile_start,
)
from funcnet.native.plan.layout import vectors, view_of
from funcnet.native.plan.placement import NEAR, PART, product_cycles
from funcnet.symbolic.expression.nodes import Node
from funcnet.symbolic.expression.reductions import label_sizes

_ONE_ROW = -1  # stands in for the label of the rows, where no operand has any to itself
_BLOCK = -2  # the loop over blocks of the smaller operand
_CACHED = 250_000  # bytes that stay in a core's second cache beside the other operand
_GROUP = 5  # vectors that go through the heavier work together
_LIGHT = 3.5  # cycles for each vector: work this slight is done straight from the registers

Turns = dict[int, Index]


class Tiling(NamedTuple):
    sizes: dict[int, int]  # of every label
    out: Sequence[int]
    shared: int  # the label that threads divide
    row: int  # the label that a tile's rows run along
    column: int  # and its vectors
    along: int  # the label that the operands' vectors run along
    high: int
    wide: int
    lanes: int

    def extents(self) -> dict[int, tuple[int, int]]:
        """Along rows and columns: the length of the result and of a tile, in rows or vectors."""
        across = vectors(self.sizes[self.column], self.lanes)
        return {self.row: (self.sizes[self.row], self.high), self.column: (across, self.wide)}

    def terms(self) -> int:
        """Return how many terms the sum in one tile has."""
        count = math.prod(n for label, n in self.sizes.items() if label not in self.out)
        return count // self.sizes.get(PART, 1)

    def cells(self) -> list[tuple[int, int]]:
        """Return the cells, in an order that keeps the shorter side's operands in registers."""
        cells = list(product(range(self.high), range(self.wide)))
        return cells if self.wide <= self.high else sorted(cells, key=lambda cell: cell[1])

    def at(self, corner: Turns, i: Index, j: Index, labels: Sequence[int]) -> Position:
        column = corner[self.column] * self.lanes + j * self.lanes
        here = corner | {self.row: corner[self.row] + i, self.column: column}
        indices, axis = [here.get(k, 0) for k in labels], labels.index(self.column)
        return Position(indices, axis, self.sizes[self.column], self.lanes)


def tiling_of(node: Node, lanes: int, registers: int, repeatable: bool) -> Tiling:
    """The tile that wastes least. Its sums and one row of an operand must fit in the registers."""
    *labels, out, shared, axis, along = node.params
    sizes = label_sizes(node) | dict(zip(out, node.shape, strict=True)) | {_ONE_ROW: 1}
    vectored = {PART, *(label for own in labels if out[axis] in own for label in own)}
    rows = [k for k in out if k not in vectored] or [_ONE_ROW]
    across = vectors(node.shape[axis], lanes)

    if along not in out:
        high = _divisor(sizes[rows[-1]], registers // (min(node.shape[axis], lanes) + 1))
        return Tiling(sizes, out, shared, rows[-1], out[axis], along, high, 1, lanes)

    def cost(t: Tiling) -> float:
        # Two multiply-adds and two loads go in a cycle, and each sum waits four cycles for itself.
        step = max(t.high * t.wide, 1.1 * (t.high + t.wide), 8.5) + 0.1 * (t.high + t.wide)
        if t.terms() * t.wide * lanes * node.dtype.itemsize > NEAR:
            step += t.wide  # each vector comes from the second cache
        apart = 1 if t.row == rows[-1] else 1.2  # rows that lie far from each other
        return apart * vectors(sizes[t.row], t.high) / sizes[t.row] * vectors(across, t.wide) * step

    fitting = (
        Tiling(sizes, out, shared, row, out[axis], along, high, wide, lanes)
        for row in rows
        for high, wide in product(range(1, min(sizes[row], 12) + 1), range(1, min(across, 8) + 1))
        if high * wide + min(high, wide) + 2 <= registers and (repeatable or across % wide == 0)
    )
    return min(fitting, key=cost)


def emit_tiles(body: KernelBody, registers: int) -> bool:
    """Write a kernel that has a product. Gives whether threads may share it."""
    code, node = body.code, body.kernel.product
    assert node
    tiling = tiling_of(node, body.lanes, registers, body.repeatable)
    sizes, extents = tiling.sizes, tiling.extents()
    pairs = zip(node.args, node.params, strict=False)
    operands = [_operand(body, x, labels, sizes) for x, labels in pairs]
    outer, inner, blocks = _order(tiling, node.dtype.itemsize)
    count = vectors(*extents[inner])
    trips = {k: sizes[k] for k in tiling.out if k not in extents}
    trips |= {_BLOCK: blocks, outer: vectors(*extents[outer]), inner: vectors(count, blocks)}

    def one_tile(turns: Turns) -> None:
        corner = turns | {k: tile_start(code, turns[k], *extents[k]) for k in extents}
        add_up = _sums if tiling.along == tiling.column else _dots
        sums = dict(zip(tiling.cells(), add_up(code, tiling, operands, corner), strict=True))
        if body.repeatable and cycles_per_vector(body.kernel) <= _LIGHT:
            for (i, j), total in sums.items():
                body.run([tiling.at(corner, i, j, tiling.out)], {node: total})
        else:
            done = turns[tiling.row] * tiling.high - corner[tiling.row]
            _finish_in_loop(body, tiling, corner, sums, done)

    def in_block(turns: Turns) -> None:
        turns = turns | {inner: turns[_BLOCK] * trips[inner] + turns[inner]}
        if count % blocks:
            return code.when(code.index(turns[inner]) < count, lambda: one_tile(turns))
        one_tile(turns)

    work = product_cycles(node, body.lanes) + cycles(body.kernel, body.lanes)
    split = shared_loop(trips, tiling.shared, work)
    if PART in trips:
        split = [name for name, n in trips.items() if n > 1][:2]
    return shared_nest(code, trips, in_block, split)


def _order(tiling: Tiling, itemsize: int) -> tuple[int, int, int]:
    """The outer and inner loop over tiles, and into how many blocks to cut the inner one.

    A tile reads far more of the vectors' operand than of the other, so that one must stay near.
    If it is too large, one strip of it stays while a block of rows goes by.
    """
    line = itemsize * tiling.terms()
    if line * tiling.sizes[tiling.column] <= NEAR:
        return tiling.row, tiling.column, 1
    blocks = vectors(line * tiling.sizes[tiling.row], _CACHED)
    return tiling.column, tiling.row, min(blocks, vectors(*tiling.extents()[tiling.row]))


def _operand(body: KernelBody, x: Node, labels: Sequence[int], sizes: dict[int, int]) -> Place:
    view = view_of(x, body.lanes)
    strides = dict(zip(labels, view.strides, strict=True))
    return Place(body.slot(view), x.dtype, [strides.get(label, 0) for label in sizes])


def _sums(code: Code, tiling: Tiling, operands: list[Place], corner: Turns) -> Any:
    """Emit the sums of one tile, with vectors along the result."""
    labels, origin = list(tiling.sizes), dict.fromkeys(corner, 0)
    summed = [label for label in labels if label not in corner]
    summed.sort(key=lambda k: -sum(abs(x.strides[labels.index(k)]) for x in operands))

    def step(turns: Turns, sums: Sequence[Value]) -> Sequence[Value]:
        start = tiling.at(corner | turns, 0, 0, labels).indices
        a, b = (x._replace(pointer=access.address(code, x, start)) for x in operands)
        spots = (tiling.at(origin, i, j, labels) for i, j in tiling.cells())
        return [
            fma(access.load(code, a, at), access.load(code, b, at), total)
            for at, total in zip(spots, sums, strict=True)
        ]

    zeros = [code.number(0, llvm_type(operands[0].dtype), tiling.lanes)] * len(tiling.cells())
    trips = {label: tiling.sizes[label] for label in summed}
    return nest(code, _own_part(code, tiling, corner, trips), step, zeros)


def _dots(code: Code, tiling: Tiling, operands: list[Place], corner: Turns) -> Any:
    """Emit the sums of one tile, with vectors along the sum. None reads a row past the edge."""
    labels, sizes, lanes, along = list(tiling.sizes), tiling.sizes, tiling.lanes, tiling.along
    count = min(sizes[tiling.column], lanes)
    first = tile_start(code, corner[tiling.column], sizes[tiling.column], count)
    cells = list(product(range(tiling.high), range(count)))

    def at(turns: Turns) -> Position:
        return Position([turns.get(k, 0) for k in labels], labels.index(along), sizes[along], lanes)

    def step(turns: Turns, sums: Sequence[Value]) -> Sequence[Value]:
        start = at(corner | {tiling.column: first, along: turns[along] * lanes})
        a, b = (x._replace(pointer=access.address(code, x, start.indices)) for x in operands)
        spots, valid = (at({tiling.row: i, tiling.column: j}) for i, j in cells), start.valid(code)
        return [
            valid.choose(fma(access.load(code, a, spot), access.load(code, b, spot), total), total)
            for spot, total in zip(spots, sums, strict=True)
        ]

    def across(sums: Sequence[Value]) -> Value:
        sums = [*sums, *[zero] * (lanes - count)]
        while len(sums) > 1:
            sums = [even + odd for even, odd in map(code.unzip, sums[::2], sums[1::2])]
        if not (back := -sizes[tiling.column] % count):
            return sums[0]
        moved = code.shuffle(sums[0], zero, range(back, back + lanes))
        whole: Value = first.equals(corner[tiling.column] * lanes).choose(sums[0], moved)
        return whole

    zero = code.number(0, llvm_type(operands[0].dtype), lanes)
    trips = _own_part(code, tiling, corner, {along: vectors(sizes[along], lanes)})
    sums = nest(code, trips, step, [zero] * len(cells))
    return [across(sums[i : i + count]) for i in range(0, len(sums), count)]


def _own_part(code: Code, tiling: Tiling, corner: Turns, trips: dict[int, int]) -> dict[int, Any]:
    """The loops of the sum; or, if it is added up in parts, of this tile's part."""
    if PART not in corner:
        return trips
    part, terms = code.index(corner[PART]), trips[tiling.shared]
    return trips | {tiling.shared: tuple((part + i) * terms / tiling.sizes[PART] for i in (0, 1))}


def _divisor(n: int, most: int) -> int:
    return max(k for k in range(1, most + 1) if n % k == 0)


def _finish_in_loop(
    body: KernelBody, tiling: Tiling, corner: Turns, sums: dict[tuple[int, int], Value], done: Index
) -> None:
    """Emit heavy elementwise work once, as a loop over the tile. In place, it skips `done` rows."""
    code, kind, node = body.code, sums[0, 0].kind, body.kernel.product
    assert node
    vector = type_of(kind, tiling.lanes)
    spill = code.pure(f"alloca [{len(sums)} x {vector}], align 64", "ptr", 0)
    for (i, j), total in sums.items():
        code.store(code.offset(spill, vector, i * tiling.wide + j), total)
    wide = _divisor(tiling.wide, _GROUP)
    exact = body.repeatable or tiling.sizes[tiling.row] % tiling.high == 0
    high = _divisor(tiling.high, _GROUP // wide) if exact else 1

    def group(turns: Turns, _: Sequence[Value]) -> Sequence[Value]:
        cells = [
            (turns[0] * high + i, turns[1] * wide + j) for i in range(high) for j in range(wide)
        ]
        spots = [code.offset(code.here(spill), vector, i * tiling.wide + j) for i, j in cells]
        totals = code.join([code.load(spot, kind, tiling.lanes) for spot in spots])
        body.run([tiling.at(corner, i, j, tiling.out) for i, j in cells], {node: totals})
        return ()

    nest(code, {0: (0 if exact else done, tiling.high // high), 1: tiling.wide // wide}, group)
