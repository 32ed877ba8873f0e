"""Copies of a few arrays, taken time after time: each time, one run of bytes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression.nodes import Array, DType, Nodes, Shape


class Field(NamedTuple):
    """Where an array lies in a run of bytes. The offset and the strides count bytes."""

    shape: Shape
    dtype: DType
    offset: int
    strides: Shape

    def within(self, memory: Array | bytes) -> Array:
        shape, dtype, offset, strides = self
        return np.ndarray(shape, dtype, memory, offset, strides)


class Snapshots(NamedTuple):
    rows: Array  # of bytes, one for each time
    fields: Sequence[Field]

    def part(self, times: slice) -> "Snapshots":
        return Snapshots(self.rows[times], self.fields)

    def stack(self, i: int) -> Array:
        """Array `i`, at every time."""
        (shape, dtype, offset, strides), rows = self.fields[i], self.rows
        if not rows.size:
            return np.zeros((len(rows), *shape), dtype)
        return np.ndarray((len(rows), *shape), dtype, rows, offset, (rows.strides[0], *strides))

    def stacks(self) -> list[Array]:
        return list(map(self.stack, range(len(self.fields))))


def room_for(nodes: Nodes, times: int) -> Snapshots:
    fields, end = [], 0
    for x in nodes:
        fields.append(Field(x.shape, x.dtype, end, np.empty(x.shape, x.dtype).strides))
        end += -(-x.size * x.dtype.itemsize // 8) * 8
    return Snapshots(np.empty((times, end), np.uint8), fields)
