"""Checking positions, and reading the rows of a table that they name."""

from typing import TYPE_CHECKING

from funcnet.native.emit import access
from funcnet.native.emit.access import Place, Position, kind_of, looped
from funcnet.native.emit.function import Lanes, Outside
from funcnet.native.emit.functions import convert
from funcnet.native.emit.ir import Index, Value
from funcnet.symbolic.expression.nodes import Node

if TYPE_CHECKING:
    from funcnet.native.emit.body import Body

_AHEAD = 4  # rows between the one being read and the one being fetched


def position(lanes: Lanes, node: Node, x: Value) -> Value:
    """A bad position is reported, and replaced by 0, so that it is never followed."""
    count, label = node.params
    x = x if x.kind == "i64" else convert(x, "double")
    good = (x >= (0 if label else -count)) & (x < count)
    good = good if x.kind == "i64" else good & x.equals(x.call("floor"))
    lanes.check(node, x, good)
    whole: Value = good.choose((x < 0).choose(x + count, x), 0)
    if x.kind == "i64":
        return whole
    return convert(whole.convert("fptosi", "i32" if count < 2**31 else "i64"), "i64")


def require(lanes: Lanes, node: Node, truth: Value) -> Value:
    lanes.check(node, truth, truth)
    return truth


def take(body: "Body", node: Node, at: Position) -> Value:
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
    return convert(found, kind_of(node.dtype), unsigned=table.dtype.kind == "u")


def _users_table(body: "Body", table: Node) -> tuple[Value, list[Index]]:
    number, inner = table.params
    pointer = body.slot(Outside(number, None))
    strides: list[Index] = [body.slot(Outside(number, axis), "i64") for axis in range(table.ndim)]
    return pointer, strides if inner is None else [strides[0], *inner]


def _own_table(body: "Body", table: Node) -> tuple[Value, list[Index]]:
    view = body.view(table)
    return body.slot(view), [*view.strides]
