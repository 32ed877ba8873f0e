"""This emits primitives on small arrays, each held in one vector. A view only renumbers lanes."""

import math
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from funcnet.native.emit.access import llvm_type, memory_kind
from funcnet.native.emit.functions import convert, fma
from funcnet.native.emit.ir import Value
from funcnet.symbolic.expression.evaluate import function_of
from funcnet.symbolic.expression.nodes import Array, DType, Node, Shape
from funcnet.symbolic.expression.reductions import label_sizes
from funcnet.symbolic.expression.views import as_slices, overlaps


class Packed(NamedTuple):
    vector: Value
    lanes: Array  # shaped like the array: the lane that holds each of its numbers

    def at(self, lanes: Array) -> Value:
        """The vector of these lanes. Those from its length on are 0."""
        picks, vector = np.ravel(lanes).tolist(), self.vector
        if picks == list(range(vector.lanes)):
            return vector
        return vector.code.shuffle(vector, vector.like(0), picks)

    def flat(self, shape: Shape) -> Value:
        """Its numbers in their order, broadcast to `shape`."""
        return self.at(np.broadcast_to(self.lanes, shape))


def pack(vector: Value, shape: Shape) -> Packed:
    return Packed(vector, np.arange(vector.lanes).reshape(shape))


class Stored(NamedTuple):
    """An array in memory."""

    pointer: Value
    dtype: DType
    shape: Shape
    strides: Shape

    def row(self, i: Value) -> "Stored":
        pointer = i.code.offset(self.pointer, memory_kind(self.dtype), i * self.strides[0])
        return Stored(pointer, self.dtype, self.shape[1:], self.strides[1:])

    def reshaped(self, shape: Shape) -> "Stored":
        """The same numbers, which lie row after row, to be read afresh."""
        strides = tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
        return Stored(self.pointer.code.anew(self.pointer), self.dtype, shape, strides)

    def offsets(self) -> Array:
        steps = (n * np.indices(self.shape)[axis] for axis, n in enumerate(self.strides))
        return np.asarray(sum(steps, np.zeros(self.shape, int)))

    def load(self) -> Packed:
        code, kind, offsets = self.pointer.code, memory_kind(self.dtype), self.offsets()
        places, low = np.unique(offsets), int(offsets.min())
        if (span := int(offsets.max()) - low + 1) <= 2 * len(places):
            vector = code.load(code.offset(self.pointer, kind, low), kind, span)
            lanes = offsets - low
        else:
            parts = [code.load(code.offset(self.pointer, kind, i), kind) for i in places.tolist()]
            vector, lanes = code.vector(parts, len(parts)), np.searchsorted(places, offsets)
        return Packed(convert(vector, llvm_type(self.dtype)), np.asarray(lanes))

    def store(self, flat: Value) -> None:
        code, kind, offsets = flat.code, memory_kind(self.dtype), self.offsets().ravel().tolist()
        flat = convert(flat, kind)
        if offsets == list(range(flat.lanes)):
            return code.store(self.pointer, flat)
        for lane, offset in enumerate(offsets):
            code.store(code.offset(self.pointer, kind, offset), flat.lane(lane))


def rearranged(node: Node, x: Packed) -> Packed:
    return Packed(x.vector, np.asarray(function_of(node)(x.lanes)))


def assembled(node: Node, *pieces: Packed) -> Packed:
    adds, total = overlaps(node.shape, node.params), None
    for piece, region in zip(pieces, node.params, strict=True):
        lanes = np.full(node.shape, piece.vector.lanes)
        lanes[as_slices(region)] = piece.lanes
        placed = piece.at(lanes)
        if total is None or adds:
            total = placed if total is None else total + placed
        else:
            picks = np.arange(node.size) + node.size * (lanes.ravel() < piece.vector.lanes)
            total = total.code.shuffle(total, placed, picks.tolist())
    assert total is not None
    return pack(total, node.shape)


def reduced(combine: Callable[[Value, Value], Value], node: Node, x: Packed) -> Packed:
    """Combine one half of the terms with the other, until one is left."""
    terms = np.moveaxis(x.lanes, node.params, range(len(node.params))).reshape(-1, node.size)
    x, spare = Packed(x.vector, terms), []
    while half := len(x.lanes) // 2:
        spare += [x.at(odd) for odd in x.lanes[2 * half :]]
        x = pack(combine(x.at(x.lanes[:half]), x.at(x.lanes[half : 2 * half])), (half, node.size))
    return pack(reduce(combine, spare, x.at(x.lanes)), node.shape)


def contracted(node: Node, a: Packed, b: Packed) -> Packed:
    (left, right, out), sizes = node.params, label_sizes(node)
    order = [*(label for label in sizes if label not in out), *out]
    grid = dict(zip(order, np.indices([sizes[label] for label in order]), strict=True))

    def terms(x: Packed, labels: tuple[int, ...]) -> list[Value]:
        lanes = x.lanes[tuple(grid[label] for label in labels)]
        return [x.at(term) for term in lanes.reshape(-1, node.size)]

    (p, q), *others = zip(terms(a, left), terms(b, right), strict=True)
    total = p * q
    for p, q in others:
        total = fma(p, q, total)
    return pack(total, node.shape)


def _each_number(positions: Packed, node: Node) -> Value:
    """For each number of what is taken or scattered, the position of its row."""
    return positions.at(positions.lanes.repeat(node.size // positions.lanes.size))


def taken(node: Node, table: Packed | Stored, positions: Packed) -> Packed:
    if isinstance(table, Stored):
        rows = [
            table.row(positions.vector.lane(i)).load() for i in positions.lanes.ravel().tolist()
        ]
        code, shape = positions.vector.code, table.shape[1:]
        return Packed(
            code.join([x.flat(shape) for x in rows]), np.arange(node.size).reshape(node.shape)
        )
    wanted = _each_number(positions, node)
    found, *others = (Packed(table.vector, row).flat(node.shape) for row in table.lanes)
    for i, row in enumerate(others, 1):
        found = wanted.equals(i).choose(row, found)
    return pack(found, node.shape)


def written(node: Node, table: Stored, positions: Packed, rows: Packed) -> Stored:
    for place, lanes in zip(positions.lanes.tolist(), rows.lanes, strict=True):
        row, new = table.row(positions.vector.lane(place)), rows.at(lanes)
        row.store(new + row.load().flat(row.shape) if node.op == "put_add" else new)
        table = table.reshaped(table.shape)
    return table


def scattered(node: Node, values: Packed, positions: Packed) -> Packed:
    code = values.vector.code
    rows = code.vector([code.number(i) for i in np.indices(node.shape)[0].ravel()], node.size)

    def placed(place: tuple[int, ...]) -> Value:
        here = positions.at(np.full(node.size, positions.lanes[place])).equals(rows)
        return here.choose(Packed(values.vector, values.lanes[place]).flat(node.shape), 0)

    return pack(reduce(Value.__add__, map(placed, np.ndindex(positions.lanes.shape))), node.shape)
