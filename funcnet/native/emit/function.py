"""A function under construction, and the slots that it reads its addresses from."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

from funcnet.native.emit.functions import convert
from funcnet.native.emit.ir import Code, Value
from funcnet.native.runtime import Control
from funcnet.native.strides import View
from funcnet.symbolic.expression.nodes import Node


class Outside(NamedTuple):
    """A fact about a table of the user's: its address (axis None), or its stride along an axis."""

    table: int
    axis: int | None


# A node stands for its number among the checks, and None for the address of the control block.
Slot: TypeAlias = View | Outside | Node | int | None


class Function:
    """Addresses come from numbered slots, so that like functions share their code."""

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


class Lanes(NamedTuple):
    """What an operation on vectors may need to know of where it is."""

    function: Function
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
