"""This emits a function's vector loads, stores and checks, for any strides and any length."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from funcnet.native.emit.functions import convert
from funcnet.native.emit.ir import Code, Index, Value
from funcnet.native.plan.strides import View
from funcnet.native.run.runtime import Control
from funcnet.symbolic.expression.nodes import DType, Node, Shape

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
    """Return the LLVM type of a number in a register. In memory, a truth value takes a byte."""
    if dtype.kind == "f":
        return "float" if dtype.itemsize == 4 else "double"
    return "i1" if dtype.kind == "b" else memory_kind(dtype)


def memory_kind(dtype: DType) -> str:
    return llvm_type(dtype) if dtype.kind == "f" else f"i{8 * dtype.itemsize}"


def looped(strides: Sequence[Index], shape: Shape) -> list[Index]:
    """Return the strides of the axes that get a loop. A single number gets a loop of one turn."""
    return [stride for stride, n in zip(strides, shape, strict=True) if n != 1] or [0]


def address(code: Code, place: Place, indices: Sequence[Index]) -> Value:
    """Emit the address of the number at these indices.

    Outer loops' terms go on first, so that they are worked out in those loops.
    """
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


class TableField(NamedTuple):
    """A fact about a table of the user's: its address (axis None), or its stride along an axis."""

    table: int
    axis: int | None


@dataclass(frozen=True)
class Number:
    """A whole number in a slot of its own, so that code doesn't depend on what else equals it."""

    value: int
    place: int


# A node stands for its number among the checks, and None for the address of the control block.
Slot: TypeAlias = View | TableField | Number | Node | int | None


class EmittedFunction:
    """An LLVM function whose addresses come from numbered slots, so like ones can share code."""

    def __init__(self, homes: Mapping[Node, Node]) -> None:
        self.code, self.homes = Code(), homes
        self.slots: dict[Slot, int] = {}

    def word(self, slot: Slot) -> Value:
        """The address of a slot itself."""
        if isinstance(slot, View):
            slot = View(self.homes.get(slot.buffer, slot.buffer), slot.offset, ())
        number = self.slots.setdefault(slot, len(self.slots))
        return self.code.offset(Value(self.code, "%slots", "ptr"), "i64", number)

    def slot(self, slot: Slot, kind: str = "ptr") -> Value:
        return self.code.load(self.word(slot), kind)

    def number(self, value: int) -> Value:
        return self.slot(Number(value, len(self.slots)), "i64")


class Lanes(NamedTuple):
    """What an operation on vectors may need to know of where it is."""

    function: EmittedFunction
    valid: Callable[[], Value]  # the lanes that hold real numbers

    def check(self, node: Node, x: Value, good: Value) -> None:
        """Report the first `x` that isn't good. The evaluator then raises its own error for it."""
        code, bad = self.function.code, self.valid() & (good ^ 1)

        def report() -> None:
            values = convert(code.here(x), "double")
            worst = values.lane(0)
            for i in range(1, x.lanes):
                worst = code.here(bad).lane(i).choose(values.lane(i), worst)
            control = code.here(self.function.slot(None))
            failed = code.offset(control, "i8", Control.failed.offset)

            def record() -> None:
                code.store(failed, self.function.slot(node, "i64"))
                code.store(code.offset(control, "i8", Control.value.offset), worst)

            code.when(code.load(failed, "i64").equals(0), record)

        code.when(code.any(bad), report)


def checked_position(lanes: Lanes, node: Node, x: Value) -> Value:
    """Emit a position's check. A bad one is reported and replaced by 0, so it is never followed."""
    count, label = node.params
    x = x if x.kind == "i64" else convert(x, "double")
    good = (x >= (0 if label else -count)) & (x < count)
    good = good if x.kind == "i64" else good & x.equals(x.call("floor"))
    lanes.check(node, x, good)
    whole: Value = good.choose((x < 0).choose(x + count, x), 0)
    if x.kind == "i64":
        return whole
    return convert(whole.convert("fptosi", "i32" if count < 2**31 else "i64"), "i64")


def checked_truth(lanes: Lanes, node: Node, truth: Value) -> Value:
    lanes.check(node, truth, truth)
    return truth
