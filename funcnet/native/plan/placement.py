"""This pass chooses the fast axis of each product and tape, and adds the copies that needs.

before: (contract a b)                   b lies across the vectors
after:  (product a (copy b))
"""

import math
from collections.abc import Callable, Iterator
from itertools import count
from typing import NamedTuple

from funcnet.native.emit.registers import fits_registers
from funcnet.native.plan import layout
from funcnet.native.plan.forms import native_form
from funcnet.native.plan.layout import (
    copied,
    fast_axis,
    natural_axis,
    shared_axis,
    vectors,
    view_if_any,
    view_of,
)
from funcnet.native.plan.strides import is_constant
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
from funcnet.symbolic.expression.reductions import Labels, label_sizes, reduce
from funcnet.symbolic.expression.views import DENSE, along, cut, reshape

_LONGEST_RUN = 512  # terms of a product's sum, beyond which its operands fall out of the cache
NEAR = 28_000  # bytes that stay in a core's first cache
_PARTIAL = 1 << 18  # the most numbers to hold in further partial sums
PART = 99  # the label of the partial sums of a product that is added up in parts
_STRIDED = 1.5  # the cost of moving one number across a layout, in vector multiply-adds
_ACROSS = 3  # and of adding up the lanes of one vector, among many

_LARGE = 4096  # numbers


class Product(NamedTuple):
    """The parameters of a `product`: those of its contraction, and how it is computed."""

    left: Labels
    right: Labels
    out: Labels
    shared: int  # the label that threads divide
    axis: int  # the result's fast axis
    along: int  # the label that the operands' vectors run along: that axis's, or the sum's


def _placed_product(node: Node, lanes: int, is_fixed: Callable[[Node], bool]) -> Node:
    """Turn a contraction into the cheapest `product`, copying operands whose layout doesn't suit.

    An operand that `is_fixed` is copied only once, so that costs nothing.
    """
    (left, right, out), sizes = node.params, label_sizes(node)
    operands = list(zip(node.args, (left, right), strict=True))
    natural, summed = natural_axis(node.shape, lanes), [k for k in left if k not in out]

    def is_awkward(x: Node, own: Labels, label: int) -> bool:
        return label in own and view_of(x, lanes).strides[own.index(label)] not in (0, 1)

    def cost(way: Product) -> float:
        awkward = (x for x, own in operands if is_awkward(x, own, way.along))
        moved = sum(x.size for x in awkward if not is_fixed(x))
        moved += node.size * (way.axis != natural)
        reuse = 2 if out[way.axis] in left and out[way.axis] in right else 1
        return reuse * _operations(way, sizes, lanes) + _STRIDED * moved

    shared = shared_label(node)
    ways = [Product(left, right, out, shared, i, out[i]) for i in reversed(range(node.ndim))]
    if len(summed) == 1 and natural != DENSE:
        shared = shared if shared in out or sizes[shared] > 2 * _LONGEST_RUN else out[natural]
        ways.append(Product(left, right, out, shared, natural, *summed))
    way = min(ways, key=cost)
    args = tuple(
        copied(x, own.index(way.along)) if is_awkward(x, own, way.along) else x
        for x, own in operands
    )
    return _split_sum(make("product", args, way, node.shape, node.dtype), lanes)


def _operations(way: Product, sizes: dict[int, int], lanes: int) -> float:
    """Count a product's vector multiply-adds, with the cost of any sums across lanes."""
    terms, length = math.prod(sizes.values()), sizes[way.along]
    multiplies = terms / length * vectors(length, lanes)
    return multiplies if way.along in way.out else 1.1 * multiplies + _ACROSS * terms / length


def shared_label(node: Node) -> int:
    """The label that keeps the largest of a contraction's three arrays on its own cores."""
    pairs = zip((*node.args, node), node.params, strict=True)
    largest, labels = max(pairs, key=lambda pair: pair[0].size)
    return int(labels[shared_axis(largest.shape)])


def product_cycles(node: Node, lanes: int) -> float:
    return _operations(Product(*node.params), label_sizes(node), lanes) / 2


def _split_sum(node: Node, lanes: int) -> Node:
    """Split a product into partial sums that are added afterwards, if threads divide its sum.

    How many depends on the shapes alone, so the bits are the same with any number of threads.
    """
    way = Product(*node.params)
    is_near = all(x.size * x.dtype.itemsize <= NEAR for x in node.args)  # and soon handed over
    if way.shared in way.out or is_near or product_cycles(node, lanes) < layout.WORTH_SHARING:
        return node
    sizes = label_sizes(node)
    terms = math.prod(n for label, n in sizes.items() if label not in way.out)
    count = min(sizes[way.shared], 2 * vectors(terms, 2 * _LONGEST_RUN), 2 + _PARTIAL // node.size)
    params = way._replace(out=(PART, *way.out), axis=way.axis + 1)
    parts = make("product", node.args, params, (count, *node.shape), node.dtype)
    if count > 2:
        return reshape(reduce("sum", parts, [0]), node.shape)
    a, b = (reshape(cut(parts, along(parts.shape, 0, range(i, i + 1))), node.shape) for i in (0, 1))
    return a + b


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
                return _placed_product(node, lanes, is_outside or is_constant)
            case "loop":
                return _placed_loop(node, lanes, numbers)
            case "last":
                return _last(node.args[0], node.params[0], lanes)
            case "tape":
                return state_buffer(node.args[0], node.params[0], lanes)
        return _with_operands_copied(node, lanes) if native_form(node).vector else node

    return rewrite(roots, placed, is_outside)


def _with_operands_copied(node: Node, lanes: int) -> Node:
    """Copy each small, broadcast operand that lies across the vectors, to lie along them."""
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
            update=update
            if state.start.op == "claim" and view_of(update, lanes).buffer is new[state.variable]
            else in_own_buffer(update, lanes, new[state.variable], is_outside(update)),
        )
        for state, update in zip(loop.states, updates, strict=True)
    )
    return Loop(loop.turns, states, rows, {x: x for x in read}, loop.stops)


def in_own_buffer(node: Node, lanes: int, owner: Node | None = None, outside: bool = False) -> Node:
    """Return `node`, or a copy of it if it has no buffer of its own here.

    The `owner` keeps a copy that is made in a loop apart from any like it elsewhere.
    """
    form = native_form(node)
    if node.args and not (form.view or form.in_place or outside):
        return node
    return make("copy", (node,), (natural_axis(node.shape, lanes), owner), node.shape, node.dtype)


def _stacked_axis(row: Node, lanes: int) -> int:
    """The fast axis of a stack of arrays, in which each lies as it would alone."""
    axis = natural_axis(row.shape, lanes)
    return DENSE if axis == DENSE else axis + 1


def _row_by_row(table: Node, row: Node, lanes: int) -> Node:
    """Return the table, or a copy of it if vectors can't run along its rows."""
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
    if state.start.op == "claim":
        return make("written", (state.start, loop), (), x.shape, x.dtype)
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
