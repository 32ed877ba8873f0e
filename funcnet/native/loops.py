"""A kernel's nest of loops: elementwise, reducing, running or scattering."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcnet.native import access
from funcnet.native.access import Position, kind_of
from funcnet.native.body import Body
from funcnet.native.functions import FUNCTIONS
from funcnet.native.fuse import Kernel
from funcnet.native.ir import Code, Index, Value
from funcnet.native.layout import DENSE, squeezed, vectors, view_of
from funcnet.symbolic.nodes import DType

Trips = Mapping[int, int]  # a loop's name -> how often it turns; outermost first
Inner = Callable[[dict[int, Index], Sequence[Value]], Sequence[Value]]

_COMBINE = {"sum": "add", "cumsum": "add", "max": "maximum", "min": "minimum"}
_SLOW = {"exp": 8, "expm1": 14, "tanh": 10, "log": 12, "log1p": 16, "sqrt": 5, "divide": 4}
_SLOW |= dict.fromkeys(("take", "copy", "noise"), 8)
_WORTH_SHARING = 8_000  # cycles; waking a thread and moving data between cores costs about 2,000


class Space(NamedTuple):
    """The loops of a kernel. Axes of length 1 have none."""

    sizes: tuple[int, ...]
    axis: int
    lanes: int

    def at(self, turns: Mapping[int, Index]) -> Position:
        indices = [turns.get(axis, 0) for axis in range(len(self.sizes))]
        indices[self.axis] *= self.lanes
        return Position(indices, self.axis, self.sizes[self.axis], self.lanes)

    def trips(self) -> dict[int, int]:
        others = {axis: n for axis, n in enumerate(self.sizes) if axis != self.axis}
        return others | {self.axis: vectors(self.sizes[self.axis], self.lanes)}


def loop_of(shape: Sequence[int], axis: int) -> int:
    return len(squeezed(tuple(shape[:axis])))


def space_of(kernel: Kernel, lanes: int) -> Space:
    sizes = squeezed(kernel.shape)
    if not sizes:
        return Space((1,), 0, 1)
    axis = len(sizes) - 1 if kernel.axis == DENSE else loop_of(kernel.shape, kernel.axis)
    if write := kernel.write:  # lanes that would depend on each other go one at a time
        running = write.how == "cumsum" and kernel.axis in write.target.params
        if running or (write.how == "scatter" and kernel.axis < write.target.args[1].ndim):
            lanes = 1
    return Space(sizes, axis, lanes)


def cycles(kernel: Kernel, lanes: int) -> float:
    """Roughly, the time of a kernel's elementwise work."""
    each = 1 + sum(_SLOW.get(node.op, 0.5) for node in kernel.nodes)
    return math.prod(space_of(kernel, lanes).trips().values()) * each


def nest(code: Code, trips: Mapping[int, Any], inner: Inner, carried: Sequence[Value] = ()) -> Any:
    """Loops inside each other. A trip count may also be a pair: where to start and to stop."""

    def level(names: list[int], turns: dict[int, Index], carried: Sequence[Value]) -> Any:
        if not names:
            return inner(turns, carried)
        name, *rest = names
        start, stop = trips[name] if isinstance(trips[name], tuple) else (0, trips[name])
        return code.loop(start, stop, lambda i, x: level(rest, {**turns, name: i}, x), carried)

    return level(list(trips), {}, carried)


def shared_nest(
    code: Code, trips: Trips, inner: Callable[[dict[int, Index]], Any], work: float
) -> bool:
    """Loops whose turns are independent. If they are worth it, each thread takes a part of one.

    Every result is still computed by one thread in one order, so its bits never change.
    """

    def body(turns: dict[int, Index], _: Sequence[Value]) -> Sequence[Value]:
        inner(turns)
        return ()

    even = [name for name, n in trips.items() if n >= 8 or n % 2 == 0]
    split = next(iter(even or [name for name, n in trips.items() if n > 1]), None)
    if split is None or work < _WORTH_SHARING:
        nest(code, trips, body)
        return False
    part, parts = Value(code, "%part", "i64"), Value(code, "%parts", "i64")
    start, stop = part * trips[split] / parts, (part + 1) * trips[split] / parts
    code.when(start < stop, lambda: nest(code, {**trips, split: (start, stop)}, body))
    return True


def emit_loops(body: Body) -> bool:
    """Write a kernel that has no product. Gives whether threads may share it."""
    kernel, write = body.kernel, body.kernel.write
    space, work = space_of(kernel, body.lanes), cycles(kernel, body.lanes)
    if write and write.how in _COMBINE:
        return _reduction(body, space, work)
    if write and write.how == "scatter":
        return shared_nest(
            body.code, space.trips(), lambda turns: _scatter(body, space.at(turns)), 0
        )
    return shared_nest(body.code, space.trips(), lambda turns: body.run(space.at(turns), {}), work)


def _scatter(body: Body, at: Position) -> None:
    assert body.kernel.write
    target, shape = body.kernel.write.target, body.kernel.shape
    view, value = view_of(target, body.lanes), body.run(at, {})
    assert value
    rows = body.place(view._replace(strides=view.strides[1:]), target.shape[1:], shape)
    row = body.row_of(rows, view.strides[0], target.args[1], shape, at)
    body.put(row._replace(overrun=False), at, value, True)


def _identity(how: str, dtype: DType) -> float:
    top = math.inf if dtype.kind == "f" else int(np.iinfo(dtype).max)
    return {"max": -top if dtype.kind == "f" else -top - 1, "min": top}.get(how, 0)


def _reduction(body: Body, space: Space, work: float) -> bool:
    code, write, shape = body.code, body.kernel.write, body.kernel.shape
    assert write
    how, target, combine = write.how, write.target, FUNCTIONS[_COMBINE[write.how]]
    axes = {loop_of(shape, axis) for axis in target.params}
    start = code.number(_identity(how, target.dtype), kind_of(target.dtype), space.lanes)
    outer = {axis: n for axis, n in space.trips().items() if axis not in axes}
    inner = {axis: n for axis, n in space.trips().items() if axis in axes}
    result = body.own(target, shape)

    def one_result(fixed: dict[int, Index]) -> None:
        def step(turns: dict[int, Index], total: Sequence[Value]) -> Sequence[Value]:
            at = space.at(fixed | turns)
            value = body.run(at, {})
            value = at.valid(code).choose(value, start) if space.axis in axes else value  # type: ignore[arg-type]
            if how == "cumsum":
                access.store(code, result, at, combine(total[0], value))
            return [combine(total[0], value)]

        (total,), at = nest(code, inner, step, [start]), space.at(fixed)
        while space.axis in axes and total.lanes > 1:
            half = total.lanes // 2
            total = combine(*(code.shuffle(total, total, range(i, i + half)) for i in (0, half)))
        if how != "cumsum":
            access.store(code, result, at._replace(lanes=total.lanes), total)

    return shared_nest(code, outer, one_result, work)
