"""Vector loads and stores at a loop's position, for any strides and any length of axis."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from funcnet.native.emit.functions import convert
from funcnet.native.emit.ir import Code, Index, Value
from funcnet.symbolic.expression.nodes import DType, Shape

Inside = Callable[[Value], Value]  # keeps what is computed from a value inside a branch


class Place(NamedTuple):
    """An array as one kernel sees it: a stride for each of the kernel's loops."""

    pointer: Value
    dtype: DType
    strides: Sequence[Index]
    overrun: bool = True  # whether a whole vector may be moved at the end of the axis


class Position(NamedTuple):
    """Where the loops are. A vector spans `lanes` of the `length` positions along `axis`."""

    indices: Sequence[Index]
    axis: int
    length: int
    lanes: int

    @property
    def along(self) -> Index:
        return self.indices[self.axis]

    @property
    def tail(self) -> int:
        """How many lanes the last vector fills."""
        return (self.length - 1) % self.lanes + 1

    def moved(self, along: Index) -> "Position":
        indices = [along if axis == self.axis else i for axis, i in enumerate(self.indices)]
        return self._replace(indices=indices)

    def valid(self, code: Code) -> Value:
        """The lanes that lie inside the array."""
        if self.tail == self.lanes:
            return code.number(1, "i1", self.lanes)
        numbers = code.vector([code.number(i, "i32") for i in range(self.lanes)], self.lanes)
        return numbers < code.splat(
            convert(self.length - code.index(self.along), "i32"), self.lanes
        )


def llvm_type(dtype: DType) -> str:
    """A type in registers. In memory, a truth value takes a byte."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else memory_kind(dtype)


def memory_kind(dtype: DType) -> str:
    return llvm_type(dtype) if dtype.kind == "f" else f"i{8 * dtype.itemsize}"


def looped(strides: Sequence[Index], shape: Shape) -> list[Index]:
    """Axes of length 1 get no loop. A single number gets one loop, of one turn."""
    return [stride for stride, n in zip(strides, shape, strict=True) if n != 1] or [0]


def address(code: Code, place: Place, indices: Sequence[Index]) -> Value:
    """Outer loops' terms go on first, so that they are worked out in those loops."""
    pairs = zip(indices, place.strides, strict=True)
    terms = [i * stride for i, stride in pairs if not (_is_zero(i) or _is_zero(stride))]
    pointer, kind = place.pointer, memory_kind(place.dtype)
    for term in sorted((x for x in terms if isinstance(x, Value)), key=lambda x: x.depth):
        pointer = code.offset(pointer, kind, term)
    return code.offset(pointer, kind, sum(x for x in terms if isinstance(x, int)))


def _is_zero(i: Index) -> bool:
    return isinstance(i, int) and not i


def _by_count(code: Code, at: Position, move: Callable[[int, Inside], Any]) -> Any:
    """`move(count, inside)` for a whole vector, or for the tail when the loop has reached it."""
    if at.tail == at.lanes or isinstance(at.along, int):
        last = at.tail == at.lanes or at.along + at.lanes > at.length
        return move(at.tail if last else at.lanes, lambda pointer: pointer)
    whole = at.along <= at.length - at.lanes
    return code.branch(whole, lambda: move(at.lanes, code.here), lambda: move(at.tail, code.here))


def load(code: Code, place: Place, at: Position) -> Value:
    pointer, kind = address(code, place, at.indices), memory_kind(place.dtype)
    stride = place.strides[at.axis]

    def first(count: int, inside: Inside) -> Value:
        start = inside(pointer)
        if stride == 1:
            part = code.load(start, kind, count)
            return code.shuffle(part, part.like(0), [min(i, count) for i in range(at.lanes)])
        spots = (code.offset(start, kind, stride * i) for i in range(count))
        return code.vector([code.load(spot, kind) for spot in spots], at.lanes)

    if _is_zero(stride):
        vector = code.splat(code.load(pointer, kind), at.lanes)
    elif stride == 1 and place.overrun:
        vector = code.load(pointer, kind, at.lanes)
    else:
        vector = _by_count(code, at, first)
    return convert(vector, llvm_type(place.dtype))


def store(code: Code, place: Place, at: Position, vector: Value) -> None:
    pointer, kind = address(code, place, at.indices), memory_kind(place.dtype)
    stride, vector = place.strides[at.axis], convert(vector, kind)

    def first(count: int, inside: Inside) -> None:
        whole = inside(vector)
        if stride == 1:
            return code.store(pointer, code.shuffle(whole, whole, range(count)))
        for i in range(count):
            code.store(code.offset(inside(pointer), kind, stride * i), whole.lane(i))

    if stride == 1 and place.overrun and at.length > 1:
        code.store(pointer, vector)
    else:
        _by_count(code, at, first)
