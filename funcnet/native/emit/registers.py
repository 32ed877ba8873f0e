"""A small loop as one function, with its state in registers.

Kernels would cost more in calls and in trips through memory than such a body does in arithmetic.
"""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from funcnet.native.emit.access import kind_of
from funcnet.native.emit.function import Function, Lanes
from funcnet.native.emit.ir import Index, Value
from funcnet.native.emit.packed import Packed, Stored, pack
from funcnet.native.forms import form_of
from funcnet.native.layout import view_of
from funcnet.symbolic.expression.loop import Loop
from funcnet.symbolic.expression.nodes import Node, Nodes, walk
from funcnet.symbolic.expression.views import is_uniform

_MOST_NUMBERS = 64  # in one array
_MOST_NODES = 2000


def _tables(loop: Loop, node: Node) -> Nodes:
    """The operands that stay in memory, where rows are taken from them."""
    return node.args[:1] if form_of(node).gather and node.args[0] in loop.fixed else ()


def fits_registers(loop: Loop) -> bool:
    nodes = [node for node in walk(loop.updates) if node.args]
    operands = [x for node in nodes for x in node.args[len(_tables(loop, node)) :]]
    return (
        len(nodes) <= _MOST_NODES
        and all(form_of(node).vector or form_of(node).packed for node in nodes)
        and all(0 < x.size <= _MOST_NUMBERS for x in (*loop.updates, *operands))
    )


def cycles_per_turn(loop: Loop, lanes: int) -> float:
    return 1 + sum(
        form_of(x).cycles * math.ceil(x.size / lanes) for x in walk(loop.updates) if x.args
    )


def emit_loop(function: Function, loop: Loop, buffers: Nodes, lanes: int, most: int) -> None:
    """Write a function that takes up to `most` turns, and asks to be run again if more remain.

    `buffers` has, for each state, its tape or the place for its last value.
    """
    code = function.code

    def stored(x: Node) -> Stored:
        view = view_of(x, lanes)
        return Stored(function.slot(view), x.dtype, x.shape, view.strides)

    def operand(x: Node, turn: Index = None) -> Packed:
        if is_uniform(x):
            return Packed(code.number(_number_in(x), kind_of(x.dtype), 1), np.zeros(x.shape, int))
        return (stored(x) if turn is None else stored(x).row(turn)).load()

    def places(turn: Value) -> list[Stored]:
        pairs = zip(loop.states, map(stored, buffers), strict=True)
        return [place.row(turn) if state.taped else place for state, place in pairs]

    def keep(turn: Value, states: Sequence[Value], *, only_tapes: bool = False) -> None:
        for state, place, value in zip(loop.states, places(turn), states, strict=True):
            if state.taped or not only_tapes:
                place.store(value)

    def one_turn(turn: Value, carried: Sequence[Value]) -> list[Value]:
        pairs = zip(loop.states, carried[1:], strict=True)
        values = {state.variable: pack(x, state.start.shape) for state, x in pairs}

        @cache
        def value_of(x: Node) -> Packed:
            if x in loop.rows:
                return operand(loop.rows[x], turn)
            return values[x] if x in values else operand(loop.fixed.get(x, x))

        for node in (node for node in walk(loop.updates, is_uniform) if node.args):
            tables = [stored(loop.fixed[x]) for x in _tables(loop, node)]
            values[node] = _computed(
                function, node, [*tables, *map(value_of, node.args[len(tables) :])]
            )
        following = [value_of(x).flat(x.shape) for x in loop.updates]
        keep(turn + 1, following, only_tapes=True)
        return [turn + 1, *following]

    counter = function.word(0)
    first = code.load(counter, "i64")
    starts = [
        first.equals(0).choose(
            operand(state.start).flat(place.shape), place.load().flat(place.shape)
        )
        for state, place in zip(loop.states, places(first), strict=True)
    ]
    keep(first, starts)

    def run() -> Value:
        stop = (first + most).call("smin", loop.turns)
        turn, *states = code.loop(first, stop, one_turn, [first, *starts], stops=loop.stops)
        keep(turn, states)
        more = turn < loop.turns
        more = more & (states[-1].lane(0) ^ 1) if loop.stops else more
        code.store(counter, more.choose(turn, 0))
        jump: Value = more.choose(code.number(-1), 0)
        return jump

    code.result = (
        code.branch(starts[-1].lane(0), lambda: code.number(0), run) if loop.stops else run()
    )


def _number_in(x: Node) -> float:
    return _number_in(x.args[0]) if x.args else x.params[0]


def _computed(function: Function, node: Node, operands: list[Packed | Stored]) -> Packed:
    form = form_of(node)
    if form.packed:
        return form.packed(node, *operands)
    assert form.vector
    lanes = Lanes(function, lambda: function.code.number(1, "i1", node.size))
    vectors = [x.flat(node.shape) for x in operands if isinstance(x, Packed)]
    return pack(form.vector(lanes, node, *vectors), node.shape)
