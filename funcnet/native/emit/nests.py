"""This emits a kernel's nest of loops: elementwise, reducing, scattering or transposing."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from funcnet.native.emit import access
from funcnet.native.emit.access import Position, llvm_type
from funcnet.native.emit.body import KernelBody
from funcnet.native.emit.functions import VECTOR_FUNCTIONS
from funcnet.native.emit.ir import Code, Index, Value
from funcnet.native.plan import layout
from funcnet.native.plan.forms import native_form
from funcnet.native.plan.fuse import Kernel
from funcnet.native.plan.layout import shared_axis, squeezed, vectors, view_of
from funcnet.symbolic.expression.nodes import DType
from funcnet.symbolic.expression.views import DENSE

Trips = Mapping[int, int]  # a loop's name -> how often it turns; outermost first
Inner = Callable[[dict[int, Index], Sequence[Value]], Sequence[Value]]

_SHORT_RUN, _LONG_RUN = 8, 256  # vectors
_LONG_SUMS, _LIGHT = 4000, 8  # cycles: of a reduction that keeps several sums going, and of a term
_FEW = 16  # rows, which can be written side by side


class Space(NamedTuple):
    """The loops of a kernel. Axes of length 1 have none."""

    sizes: tuple[int, ...]
    axis: int
    lanes: int

    def at(self, turns: Mapping[int, Index]) -> Position:
        indices = [turns.get(axis, 0) for axis in range(len(self.sizes))]
        indices[self.axis] *= self.lanes
        return Position(indices, self.axis, self.sizes[self.axis], self.lanes)

    def several(self, code: Code, turns: Mapping[int, Index], together: int) -> list[Position]:
        """Return the positions of a turn that takes so many vectors. The last may be repeated."""
        count = vectors(self.sizes[self.axis], self.lanes)
        places = [turns.get(self.axis, 0) * together + i for i in range(together)]
        if count % together:
            places = [code.number(count - 1).call("smin", place) for place in places]
        return [self.at({**turns, self.axis: place}) for place in places]

    def trips(self) -> dict[int, int]:
        others = {axis: n for axis, n in enumerate(self.sizes) if axis != self.axis}
        return others | {self.axis: vectors(self.sizes[self.axis], self.lanes)}


def loop_depth(shape: Sequence[int], axis: int) -> int:
    return len(squeezed(tuple(shape[:axis])))


def space_of(kernel: Kernel, lanes: int) -> Space:
    sizes = squeezed(kernel.shape)
    if not sizes:
        return Space((1,), 0, 1)
    axis = len(sizes) - 1 if kernel.axis == DENSE else loop_depth(kernel.shape, kernel.axis)
    if write := kernel.write:  # lanes that would depend on each other go one at a time
        running = write.how == "accumulate" and kernel.axis in write.target.params
        if running or (write.how == "scatter" and kernel.axis < write.target.args[1].ndim):
            lanes = 1
    return Space(sizes, axis, lanes)


def cycles(kernel: Kernel, lanes: int) -> float:
    """Roughly, the time of a kernel's elementwise work."""
    return math.prod(space_of(kernel, lanes).trips().values()) * cycles_per_vector(kernel)


def cycles_per_vector(kernel: Kernel) -> float:
    return 1 + sum(native_form(node).cycles for node in kernel.nodes)


def nest(
    code: Code,
    trips: Mapping[int, Any],
    inner: Inner,
    carried: Sequence[Value] = (),
    flat: Any = None,
) -> Any:
    """Emit nested loops. A trip count may also be a pair: where to start and to stop.

    The loop named `flat` is written out turn by turn.
    """

    def level(names: list[int], turns: dict[int, Index], carried: Sequence[Value]) -> Any:
        if not names:
            return inner(turns, carried)
        name, *rest = names
        if name == flat and isinstance(trips[name], int):
            return reduce(
                lambda x, i: level(rest, {**turns, name: i}, x), range(trips[name]), carried
            )
        start, stop = trips[name] if isinstance(trips[name], tuple) else (0, trips[name])
        return code.loop(start, stop, lambda i, x: level(rest, {**turns, name: i}, x), carried)

    return level(list(trips), {}, carried)


def tile_start(code: Code, turn: Index, extent: int, size: int) -> Index:
    """Return where a tile starts.

    The last tile moves back to end at the edge, and so overlaps the one before it.
    """
    return code.index(turn * size).call("smin", extent - size) if extent % size else turn * size


def shared_nest(
    code: Code,
    trips: Trips,
    inner: Callable[[dict[int, Index]], Any],
    split: Sequence[int],
    flat: Any = None,
) -> bool:
    """Emit loops whose turns are independent, and return whether threads divide those in `split`.

    Every result is still computed by one thread in one order, so its bits never change.
    """
    total = math.prod(trips[name] for name in split)

    def body(turns: dict[int, Index], _: Sequence[Value]) -> Sequence[Value]:
        if total > 1 and len(split) == 2:  # two loops, run as one
            slow = turns[split[0]] / trips[split[1]]
            turns = turns | {split[0]: slow, split[1]: turns[split[0]] - slow * trips[split[1]]}
        inner(turns)
        return ()

    if total == 1:
        nest(code, trips, body, flat=flat)
        return False
    part, parts = Value(code, "%part", "i64"), Value(code, "%parts", "i64")
    start, stop = part * total / parts, (part + 1) * total / parts
    own = {k: n for k, n in trips.items() if k not in split[1:]} | {split[0]: (start, stop)}
    code.when(start < stop, lambda: nest(code, own, body, flat=flat))
    return True


def shared_loop(trips: Trips, preferred: int, work: float) -> list[int]:
    """The loop for threads to divide, if the work is worth it."""
    if work < layout.WORTH_SHARING or not trips:
        return []
    return [preferred if trips.get(preferred, 0) > 1 else max(trips, key=trips.__getitem__)]


def emit_loops(body: KernelBody) -> bool:
    """Write a kernel that has no product. Gives whether threads may share it."""
    kernel, write = body.kernel, body.kernel.write
    space, work = space_of(kernel, body.lanes), cycles(kernel, body.lanes)
    if write and write.how in ("reduce", "accumulate"):
        return _reduction(body, space, work)
    code, trips = body.code, space.trips()
    if write and write.how == "scatter":
        return shared_nest(code, trips, lambda turns: _scatter(body, space.at(turns)), [])
    if trips[space.axis] > _LONG_RUN and math.prod(trips.values()) <= _FEW * trips[space.axis]:
        trips = {space.axis: 0} | trips  # what the rows share is then read once, not once a row
    is_wide = vectors(space.sizes[-1], space.lanes) > 2 * _SHORT_RUN  # or cores would share lines
    split = shared_loop(trips, shared_axis(space.sizes) if is_wide else 0, work)
    together = _together(kernel, count := trips[space.axis])
    trips[space.axis] = vectors(count, together)

    def group(turns: dict[int, Index]) -> None:
        body.run(space.several(code, turns, together), {})

    return shared_nest(code, trips, group, split, _flat(kernel, space))


def _together(kernel: Kernel, count: int) -> int:
    """Return how many of a run's `count` vectors to interleave, to hide their latency."""
    adds = kernel.write is not None and kernel.write.how == "add"
    return 4 if count > _LONG_RUN and 4 < cycles_per_vector(kernel) < 100 and not adds else 1


def _flat(kernel: Kernel, space: Space) -> int | None:
    """Return the axis to unroll, if it is short and light. Its tail then needs no test."""
    short = space.trips()[space.axis] <= _SHORT_RUN and len(space.sizes) > 1
    light = len(kernel.nodes) <= 1 and cycles(kernel, space.lanes) > 400
    return space.axis if short and light else None


def _scatter(body: KernelBody, at: Position) -> None:
    assert body.kernel.write
    target, shape = body.kernel.write.target, body.kernel.shape
    view, value = view_of(target, body.lanes), body.run([at], {})
    assert value
    rows = body.place(view._replace(strides=view.strides[1:]), target.shape[1:], shape)
    row = body.row_of(rows, view.strides[0], target.args[1], shape, at)
    body.put(row._replace(overrun=False), at, value, body.kernel.write.combine == "add")


def _identity(combine: str, dtype: DType) -> float:
    top = math.inf if dtype.kind == "f" else int(np.iinfo(dtype).max)
    return {"maximum": -top if dtype.kind == "f" else -top - 1, "minimum": top}.get(combine, 0)


def _reduction(body: KernelBody, space: Space, work: float) -> bool:
    code, write, shape = body.code, body.kernel.write, body.kernel.shape
    assert write
    how, target, combine = write.how, write.target, VECTOR_FUNCTIONS[write.combine]
    axes = {loop_depth(shape, axis) for axis in target.params}
    outer = {axis: n for axis, n in space.trips().items() if axis not in axes}
    inner = {axis: n for axis, n in space.trips().items() if axis in axes}
    result, together = body.own(target, shape), 1
    if space.axis in outer and work > _LONG_SUMS and cycles_per_vector(body.kernel) < _LIGHT:
        together = max(n for n in (1, 2, 4) if -outer[space.axis] % n <= outer[space.axis] // 3)
        outer[space.axis] = vectors(outer[space.axis], together)
    identity = _identity(write.combine, target.dtype)
    start = code.number(identity, llvm_type(target.dtype), together * space.lanes)

    def store(turns: dict[int, Index], totals: Value) -> None:
        spots = space.several(code, turns, together)
        for at, total in zip(spots, code.split(totals, together), strict=True):
            access.store(code, result, at._replace(lanes=total.lanes), total)

    def one_result(fixed: dict[int, Index]) -> None:
        def step(turns: dict[int, Index], total: Sequence[Value]) -> Sequence[Value]:
            spots = space.several(code, fixed | turns, together)
            value = body.run(spots, {})
            assert value
            value = spots[0].valid(code).choose(value, start) if space.axis in axes else value
            if how == "accumulate":
                store(fixed | turns, combine(total[0], value))
            return [combine(total[0], value)]

        (total,) = nest(code, inner, step, [start], _flat(body.kernel, space))
        while space.axis in axes and total.lanes > 1:
            total = combine(*code.split(total, 2))
        if how == "reduce":
            store(fixed, total)

    return shared_nest(code, outer, one_result, shared_loop(outer, shared_axis(space.sizes), work))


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
    """Emit a kernel that copies across layouts, and return whether threads may share it."""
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
