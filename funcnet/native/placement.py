"""Deciding where things lie: the fast axis of each product and tape, and the copies they need."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from funcnet.native.emit.registers import fits_registers
from funcnet.native.forms import native_form
from funcnet.native.layout import DENSE, copied, fast_axis, natural_axis, view_if_any, view_of
from funcnet.native.products import product
from funcnet.native.writes import is_constant
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.loop import Carried, Loop, check_tapes, entry, loop_of, outside
from funcnet.symbolic.expression.nodes import (
    Node,
    Nodes,
    Pairs,
    make,
    older_than,
    rewrite,
    substitute,
    variable,
    walk,
    with_args,
)

_LARGE = 4096  # numbers


class Placed(NamedTuple):
    """The parameter of a loop that has been laid out.

    Unless it is `in_registers`, its body is open: it reads the nodes `outside` directly, and no
    other loop has its variables.
    """

    turns: int
    states: tuple[Carried, ...]
    rows: Pairs
    fixed: Pairs
    stops: bool
    in_registers: bool

    @property
    def loop(self) -> Loop:
        return Loop(self.turns, self.states, dict(self.rows), dict(self.fixed), self.stops)


def lay_out(outputs: Nodes, lanes: int) -> Nodes:
    return _laid_out(outputs, lanes, count(), None)


def _laid_out(
    roots: Nodes, lanes: int, numbers: Iterator[int], is_outside: Callable[[Node], bool] | None
) -> Nodes:
    def placed(node: Node) -> Node:
        match node.op:
            case "reshape" if view_if_any(node, lanes) is None:
                return with_args(node, (copied(node.args[0], DENSE),))
            case "contract":
                return product(node, lanes, is_outside or is_constant)
            case "loop":
                return _placed_loop(node, lanes, numbers)
            case "last":
                return _last(node.args[0], node.params[0], lanes)
            case "tape":
                return state_buffer(node.args[0], node.params[0], lanes)
        return _with_operands_turned(node, lanes) if native_form(node).vector else node

    return rewrite(roots, placed, is_outside)


def _with_operands_turned(node: Node, lanes: int) -> Node:
    """An operand that is read again and again is copied once, if it lies across the vectors."""
    if node.size < _LARGE or (axis := fast_axis(node, lanes)) == DENSE:
        return node

    def turned(x: Node) -> Node:
        own = axis - node.ndim + x.ndim
        is_repeated = own >= 0 and x.shape[own] > 1 and 4 * x.size <= node.size
        return copied(x, own) if is_repeated and view_of(x, lanes).strides[own] not in (0, 1) else x

    return with_args(node, tuple(map(turned, node.args)))


def _placed_loop(node: Node, lanes: int, numbers: Iterator[int]) -> Node:
    check_tapes(loop := loop_of(node))
    if not (in_registers := fits_registers(loop)):
        loop = _opened(loop, lanes, numbers)
    rows, fixed = tuple(loop.rows.items()), tuple(loop.fixed.items())
    args = (*(state.start for state in loop.states), *loop.rows.values(), *loop.fixed.values())
    placed = Placed(loop.turns, loop.states, rows, fixed, loop.stops, in_registers)
    return make("placed", args, (placed,), node.shape, node.dtype)


def _opened(loop: Loop, lanes: int, numbers: Iterator[int]) -> Loop:
    own = [*(state.variable for state in loop.states), *loop.rows]
    new = {x: variable(next(numbers), x.shape, x.dtype) for x in own}
    is_outside = older_than(new[own[0]].newest)
    rows = {new[x]: _row_by_row(table, x, lanes) for x, table in loop.rows.items()}
    new |= {x: _lying_in(rows[new[x]], new[x], lanes) for x in loop.rows}
    updates = _laid_out(
        substitute(loop.updates, new | dict(loop.fixed)), lanes, numbers, is_outside
    )
    read = outside(walk(updates, is_outside), updates)
    states = tuple(
        state._replace(
            variable=new[state.variable],
            update=in_own_buffer(update, lanes, new[state.variable], is_outside(update)),
        )
        for state, update in zip(loop.states, updates, strict=True)
    )
    return Loop(loop.turns, states, rows, {x: x for x in read}, loop.stops)


def in_own_buffer(node: Node, lanes: int, owner: Node | None = None, outside: bool = False) -> Node:
    """The `owner` keeps a copy that is made in a loop apart from any like it elsewhere."""
    if node.args and not native_form(node).view and not outside:
        return node
    return make("copy", (node,), (natural_axis(node.shape, lanes), owner), node.shape, node.dtype)


def _stacked_axis(row: Node, lanes: int) -> int:
    """The fast axis of a stack of arrays, in which each lies as it would alone."""
    axis = natural_axis(row.shape, lanes)
    return DENSE if axis == DENSE else axis + 1


def _row_by_row(table: Node, row: Node, lanes: int) -> Node:
    """A table is copied once if vectors couldn't run along its rows."""
    axis = _stacked_axis(row, lanes)
    fits = axis == DENSE or view_of(table, lanes).strides[axis] in (0, 1)
    return table if fits else copied(table, axis)


def _lying_in(table: Node, row: Node, lanes: int) -> Node:
    return make("strided", (row,), view_of(table, lanes).strides[1:], row.shape, row.dtype)


def state_buffer(loop: Node, i: int, lanes: int) -> Node:
    """Where a placed loop keeps state `i`: on its tape, or else one value at a time."""
    (placed,) = loop.params
    state = placed.states[i]
    x = state.variable
    shape = (placed.turns + 1, *x.shape) if state.taped else x.shape
    if placed.in_registers:
        axis = DENSE if x.size >= 4 else natural_axis(shape, lanes)
    else:
        axis = _stacked_axis(x, lanes) if state.taped else natural_axis(shape, lanes)
    return make("state", (loop,), (i, axis), shape, x.dtype)


def _last(loop: Node, i: int, lanes: int) -> Node:
    (placed,), buffer = loop.params, state_buffer(loop, i, lanes)
    if not placed.states[i].taped:
        return buffer
    if placed.stops:
        return take(buffer, state_buffer(loop, len(placed.states) - 2, lanes))
    return entry(buffer, -1)
