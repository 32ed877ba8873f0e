"""The inside of a kernel's loops: its nodes' values at one position."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from funcnet.native.emit import access
from funcnet.native.emit.access import Place, Position, kind_of, memory_kind
from funcnet.native.emit.functions import FUNCTIONS, convert
from funcnet.native.emit.ir import Code, Index, Value, joined_count, suffix_of
from funcnet.native.fuse import Kernel, same_numbers
from funcnet.native.layout import View, fast_axis, part_of, stretched, view_of
from funcnet.symbolic.expression.nodes import Node, Shape
from funcnet.symbolic.expression.views import unbroadcast

_AHEAD = 4  # rows between the one being read and the one being fetched


class Outside(NamedTuple):
    """A fact about a table of the user's: its address (axis None), or its stride along an axis."""

    table: int
    axis: int | None


Slot: TypeAlias = View | Outside | None  # None is where a bad position is reported


class Body:
    """A kernel reads its addresses from numbered slots, so that like kernels share their code."""

    def __init__(self, kernel: Kernel, lanes: int, homes: Mapping[Node, Node]) -> None:
        self.code, self.kernel, self.lanes, self.homes = Code(), kernel, lanes, homes
        self.slots: dict[Slot, int] = {}

    def slot(self, slot: Slot, kind: str = "ptr") -> Value:
        if isinstance(slot, View):
            slot = View(self.homes.get(slot.buffer, slot.buffer), slot.offset, ())
        number = self.slots.setdefault(slot, len(self.slots))
        return self.code.load(
            self.code.offset(Value(self.code, "%slots", "ptr"), "i64", number), kind
        )

    def place(self, view: View, shape: Shape, within: Shape, *, overrun: bool = True) -> Place:
        """An array of `shape`, broadcast to `within`, which is the kernel's but for axes of 1."""
        strides = _looped(stretched(view.strides, shape, len(within)), within)
        return Place(self.slot(view), view.buffer.dtype, strides, overrun)

    def operand(self, x: Node, within: Shape) -> Place:
        return self.place(view_of(x, self.lanes), x.shape, within)

    def own(self, node: Node, within: Shape) -> Place:
        """A node's own buffer, to store into: padded, unless it is the dense kind."""
        return self.operand(node, within)._replace(overrun=fast_axis(node, self.lanes) >= 0)

    def run(self, spots: Sequence[Position], known: Mapping[Node, Value]) -> Value | None:
        """Compute and store the nodes. Gives the value of a write that is left to the loops.

        Several positions go as one long vector, so that their instructions fill each other's waits.
        """
        code, values, write = self.code, dict(known), self.kernel.write

        def value_of(x: Node, within: Shape) -> Value:
            if (source := unbroadcast(x)).op == "literal":
                return code.number(
                    source.params[0], kind_of(x.dtype), spots[0].lanes * joined_count(len(spots))
                )
            if same_numbers(x) in values:
                return values[same_numbers(x)]
            place = self.operand(x, within)
            return code.join([access.load(code, place, at) for at in spots])

        def parts(value: Value) -> Iterable[tuple[Position, Value]]:
            return zip(spots, code.split(value, len(spots)), strict=True)

        for node in (node for node in reversed(self.kernel.nodes) if node not in known):
            args = [] if node.op == "take" else [value_of(x, node.shape) for x in node.args]
            values[node] = self._apply(node, args, spots)
        last = value_of(write.value, self.kernel.shape) if write else None
        for node in self.kernel.kept:
            for at, value in parts(values[node]):
                access.store(code, self.own(node, node.shape), at, value)
        if write and last and write.how in ("set", "add"):
            view = part_of(view_of(write.target, self.lanes), write.region)
            place = self.place(view, self.kernel.shape, self.kernel.shape, overrun=False)
            for at, value in parts(last):
                self.put(place, at, value, write.how == "add")
        return last

    @property
    def repeatable(self) -> bool:
        """Whether doing a position twice does no harm: nothing is updated in place."""
        adds = self.kernel.write is not None and self.kernel.write.how != "set"
        return not adds and self.homes.keys().isdisjoint(self.kernel.kept)

    def put(self, place: Place, at: Position, value: Value, add: bool) -> None:
        if add:
            pinned = place._replace(pointer=self.code.here(place.pointer))
            value = value + access.load(self.code, pinned, at)
        access.store(self.code, place, at, value)

    def _apply(self, node: Node, args: list[Value], spots: Sequence[Position]) -> Value:
        if node.op == "take":
            return self.code.join([self._take(node, at) for at in spots])
        if node.op == "position":
            valid = self.code.join([at.valid(self.code) for at in spots])
            return self._position(args[0], valid, *node.params)
        if node.op == "cast":
            return convert(args[0], kind_of(node.dtype))
        return FUNCTIONS[node.op](*args)

    def _position(self, x: Value, valid: Value, count: int, label: bool) -> Value:
        """A bad position is reported, and replaced by 0, so that it is never followed."""
        code, x = self.code, convert(x, "double")
        good = (x >= (0 if label else -count)) & (x < count) & x.equals(x.call("floor"))
        bad = valid & (good ^ 1)

        def report() -> None:
            worst = code.here(x).lane(0)
            for i in range(1, x.lanes):
                worst = code.here(bad).lane(i).choose(code.here(x).lane(i), worst)
            for i, fact in enumerate([code.number(1 + label), code.number(count), worst]):
                code.store(code.offset(self.slot(None), "i64", i), fact)

        code.when(code.call(f"llvm.vector.reduce.or.{suffix_of(bad)}", "i1", 0, bad), report)
        whole = good.choose((x < 0).choose(x + count, x), 0)
        return convert(whole.convert("fptosi", "i32" if count < 2**31 else "i64"), "i64")

    def row_of(
        self, table: Place, step: Index, positions: Node, within: Shape, at: Position
    ) -> Place:
        """`table`, moved on to the row that `positions` names at this point of the loops."""
        chosen = self.leading(positions, within)
        row = self.code.load(access.address(self.code, chosen, at.indices), "i64")
        pointer = self.code.offset(table.pointer, memory_kind(table.dtype), row * step)
        return table._replace(pointer=pointer)

    def leading(self, x: Node, within: Shape) -> Place:
        view, ones = view_of(x, self.lanes), (1,) * (len(within) - x.ndim)
        return self.place(view._replace(strides=view.strides + ones), x.shape + ones, within)

    def _take(self, node: Node, at: Position) -> Value:
        (table, positions), code = node.args, self.code
        if table.op == "table":
            number, inner = table.params
            pointer = self.slot(Outside(number, None))
            strides: list[Index] = [
                self.slot(Outside(number, axis), "i64") for axis in range(table.ndim)
            ]
            strides[1:] = strides[1:] if inner is None else inner
        else:
            view = view_of(table, self.lanes)
            pointer, strides = self.slot(view), [*view.strides]
        looped = _looped([0] * positions.ndim + strides[1:], node.shape)
        place = Place(pointer, table.dtype, looped, overrun=table.op != "table")

        def read(at: Position) -> Value:
            return access.load(code, self.row_of(place, strides[0], positions, node.shape, at), at)

        if self.leading(positions, node.shape).strides[at.axis] == 0:
            found = read(at)
            if table.op == "table" and positions.size > 1:  # a batch's rows lie anywhere in memory
                later = code.number(positions.size - 1).call("smin", at.indices[0] + _AHEAD)
                ahead = at._replace(indices=[later, *at.indices[1:]])
                row = self.row_of(place, strides[0], positions, node.shape, ahead)
                code.prefetch(access.address(code, row, ahead.indices))
        else:  # each lane has a row of its own; idle lanes repeat the last
            last = code.number(at.length - 1)
            spots = [last.call("smin", at.along + i) for i in range(min(at.lanes, at.length))]
            singles = [read(at.moved(spot)._replace(lanes=1)) for spot in spots]
            found = code.vector([single.lane(0) for single in singles], at.lanes)
        return convert(found, kind_of(node.dtype), unsigned=table.dtype.kind == "u")


def _looped(strides: "list[Index] | Shape", shape: Shape) -> list[Index]:
    """Axes of length 1 get no loop. A single number gets one loop, of one turn."""
    return [stride for stride, n in zip(strides, shape, strict=True) if n != 1] or [0]
