"""This emits the inside of a kernel's loops: its nodes' values at one position."""

from collections.abc import Iterable, Mapping, Sequence

from funcnet.native.emit import access
from funcnet.native.emit.access import (
    EmittedFunction,
    Lanes,
    Place,
    Position,
    TableField,
    llvm_type,
    looped,
    memory_kind,
)
from funcnet.native.emit.functions import convert
from funcnet.native.emit.ir import Index, Value, joined_count
from funcnet.native.plan.forms import native_form
from funcnet.native.plan.fuse import Kernel, same_numbers
from funcnet.native.plan.layout import fast_axis, view_of
from funcnet.native.plan.strides import View, part_of, stretched
from funcnet.symbolic.expression.nodes import Node, Shape
from funcnet.symbolic.expression.views import is_uniform, unbroadcast

_AHEAD = 4  # rows between the one being read and the one being fetched


class KernelBody(EmittedFunction):
    def __init__(self, kernel: Kernel, lanes: int, homes: Mapping[Node, Node]) -> None:
        super().__init__(homes)
        self.kernel, self.lanes = kernel, lanes

    def view(self, x: Node) -> View:
        return view_of(x, self.lanes)

    def place(self, view: View, shape: Shape, within: Shape, *, overrun: bool = True) -> Place:
        """An array of `shape`, broadcast to `within`, which is the kernel's but for axes of 1."""
        strides = looped(stretched(view.strides, shape, len(within)), within)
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
        lanes = Lanes(self, lambda: code.join([at.valid(code) for at in spots]))

        def value_of(x: Node, within: Shape) -> Value:
            if is_uniform(x):
                return code.number(
                    unbroadcast(x).params[0],
                    llvm_type(x.dtype),
                    spots[0].lanes * joined_count(len(spots)),
                )
            if same_numbers(x) in values:
                return values[same_numbers(x)]
            place = self.operand(x, within)
            return code.join([access.load(code, place, at) for at in spots])

        def parts(value: Value) -> Iterable[tuple[Position, Value]]:
            return zip(spots, code.split(value, len(spots)), strict=True)

        for node in (node for node in reversed(self.kernel.nodes) if node not in known):
            if (form := native_form(node)).vector:
                values[node] = form.vector(
                    lanes, node, *[value_of(x, node.shape) for x in node.args]
                )
            elif form.gather:
                values[node] = code.join([_take(self, node, at) for at in spots])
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
        return not adds and all(
            self.homes.get(x) not in self.kernel.reads for x in self.kernel.kept
        )

    def put(self, place: Place, at: Position, value: Value, add: bool) -> None:
        if add:
            pinned = place._replace(pointer=self.code.here(place.pointer))
            value = value + access.load(self.code, pinned, at)
        access.store(self.code, place, at, value)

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


def _take(body: KernelBody, node: Node, at: Position) -> Value:
    (table, positions), code = node.args, body.code
    is_users = table.op == "table"
    pointer, strides = _users_table(body, table) if is_users else _own_table(body, table)
    inner = looped([0] * positions.ndim + strides[1:], node.shape)
    place = Place(pointer, table.dtype, inner, overrun=not is_users)

    def read(at: Position) -> Value:
        return access.load(code, body.row_of(place, strides[0], positions, node.shape, at), at)

    if body.leading(positions, node.shape).strides[at.axis] == 0:
        found = read(at)
        if is_users and positions.size > 1:  # a batch's rows lie anywhere in memory
            later = code.number(positions.size - 1).call("smin", at.indices[0] + _AHEAD)
            ahead = at._replace(indices=[later, *at.indices[1:]])
            row = body.row_of(place, strides[0], positions, node.shape, ahead)
            code.prefetch(access.address(code, row, ahead.indices))
    else:  # each lane has a row of its own; idle lanes repeat the last
        last = code.number(at.length - 1)
        spots = [last.call("smin", at.along + i) for i in range(min(at.lanes, at.length))]
        singles = [read(at.moved(spot)._replace(lanes=1)) for spot in spots]
        found = code.vector([single.lane(0) for single in singles], at.lanes)
    return convert(found, llvm_type(node.dtype), unsigned=table.dtype.kind == "u")


def _users_table(body: KernelBody, table: Node) -> tuple[Value, list[Index]]:
    number, inner = table.params
    pointer = body.slot(TableField(number, None))
    strides: list[Index] = [
        body.slot(TableField(number, axis), "i64") for axis in range(table.ndim)
    ]
    return pointer, strides if inner is None else [strides[0], *inner]


def _own_table(body: KernelBody, table: Node) -> tuple[Value, list[Index]]:
    view = body.view(table)
    return body.slot(view), [*view.strides]
