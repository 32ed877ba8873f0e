"""This emits a small loop as one function, with its state in registers.

Kernels would cost more in calls and in trips through memory than such a body does in arithmetic.
"""

import math
import operator
from collections.abc import Callable, Container, Sequence
from functools import cache, partial, reduce

import numpy as np

from funcnet.native.emit.access import EmittedFunction, Lanes, llvm_type
from funcnet.native.emit.ir import FLOATS, Value
from funcnet.native.emit.packed import Packed, Stored, pack
from funcnet.native.plan.forms import FORMS, native_form
from funcnet.native.plan.layout import view_of
from funcnet.symbolic.expression.loop import Loop
from funcnet.symbolic.expression.nodes import Node, Nodes, walk
from funcnet.symbolic.expression.views import VIEWS, is_uniform, unbroadcast

_MOST_NUMBERS = 64  # in one array
_MOST_NODES = 2000
_KEEP_NAN = VIEWS | {"add", "subtract", "multiply", "times", "divide", "negative", "where"}
_KEEP_NAN |= {"sum", "assemble", "contract", "scatter", "take", "cast"}


def _tables(loop: Loop, node: Node) -> Nodes:
    """The operands that stay in memory, where rows are taken from them."""
    return node.args[:1] if native_form(node).gather and node.args[0] in loop.fixed else ()


def fits_registers(loop: Loop) -> bool:
    nodes = [node for node in walk(loop.updates) if node.args]
    operands = [x for node in nodes for x in node.args[len(_tables(loop, node)) :]]
    return (
        len(nodes) <= _MOST_NODES
        and all(native_form(node).vector or native_form(node).packed for node in nodes)
        and all(0 < x.size <= _MOST_NUMBERS for x in (*loop.updates, *operands))
    )


def cycles_per_turn(loop: Loop, lanes: int) -> float:
    nodes = (x for x in walk(loop.updates) if x.args)
    return 1 + sum(native_form(x).cycles * math.ceil(x.size / lanes) for x in nodes)


def emit_loop(function: EmittedFunction, loop: Loop, buffers: Nodes, lanes: int, most: int) -> None:
    """Write a function that takes up to `most` turns, and asks to be run again if more remain.

    `buffers` has, for each state, its tape or the place for its last value.
    """
    code, stored, counter = function.code, partial(_stored, function, lanes), function.word(0)

    def places(turn: Value) -> list[Stored]:
        pairs = zip(loop.states, map(stored, buffers), strict=True)
        return [place.row(turn) if state.taped else place for state, place in pairs]

    def keep(turn: Value, states: Sequence[Value], *, only_tapes: bool = False) -> None:
        for state, place, value in zip(loop.states, places(turn), states, strict=True):
            if state.taped or not only_tapes:
                place.store(value)

    def one_turn(turn: Value, carried: Sequence[Value]) -> list[Value]:
        following = _next_states(function, loop, stored, turn, carried[1:])
        keep(turn + 1, following, only_tapes=True)
        return [turn + 1, *following]

    def run() -> Value:
        stop = (first + most).call("smin", loop.turns)
        turn, *states = code.loop(first, stop, one_turn, [first, *starts], stops=loop.stops)
        keep(turn, states)
        more = turn < loop.turns
        more = more & (states[-1].lane(0) ^ 1) if loop.stops else more
        code.store(counter, more.choose(turn, 0))
        jump: Value = more.choose(code.number(-1), 0)
        return jump

    first, starts = code.load(counter, "i64"), []
    for state, place in zip(loop.states, places(first), strict=True):
        start, saved = _loaded(function, stored, state.start), place.load()
        starts.append(first.equals(0).choose(start.flat(place.shape), saved.flat(place.shape)))
    keep(first, starts)
    at_once = partial(code.number, 0)
    code.result = code.branch(starts[-1].lane(0), at_once, run) if loop.stops else run()


def _stored(function: EmittedFunction, lanes: int, x: Node) -> Stored:
    view = view_of(x, lanes)
    return Stored(function.slot(view), x.dtype, x.shape, view.strides)


def _loaded(function: EmittedFunction, stored: Callable[[Node], Stored], x: Node) -> Packed:
    if not is_uniform(x):
        return stored(x).load()
    number = function.code.number(unbroadcast(x).params[0], llvm_type(x.dtype), 1)
    return Packed(number, np.zeros(x.shape, int))


def _next_states(
    function: EmittedFunction,
    loop: Loop,
    stored: Callable[[Node], Stored],
    turn: Value,
    states: Sequence[Value],
) -> list[Value]:
    """Emit one turn, and return the next states.

    Each `times` is first tried as a plain product, whose latency is far shorter.

    If that gives a NaN, which 0 might have absorbed, the turn is taken again with care.
    """
    code, order = function.code, [x for x in walk(loop.updates, is_uniform) if x.args]
    own = {x.variable: pack(y, x.start.shape) for x, y in zip(loop.states, states, strict=True)}

    @cache
    def leaf(x: Node) -> Packed:
        if x in loop.rows:
            return stored(loop.rows[x]).row(turn).load()
        return own[x] if x in own else _loaded(function, stored, loop.fixed.get(x, x))

    def attempt(plain: Container[Node], again: Container[Node] = ()) -> list[Value]:
        def value_of(x: Node) -> Packed:
            return values[x] if x in values else leaf(x)

        values = dict[Node, Packed]()
        for node in order:
            tables = [stored(loop.fixed[x]) for x in _tables(loop, node)]
            operands = list(map(value_of, node.args[len(tables) :]))
            if node in again:  # so that none of this is done before it is known to be needed
                operands = [x._replace(vector=code.here(x.vector)) for x in operands]
            values[node] = _computed(function, node, [*tables, *operands], plain=node in plain)
        return [value_of(x).flat(x.shape) for x in loop.updates]

    quick = attempt(plain := _plain_products(order))
    if not plain:
        return quick
    failed = reduce(operator.or_, (code.any(x.differs(x)) for x in quick if x.kind in FLOATS))
    careful: list[Value] = code.branch(failed, lambda: attempt((), plain), lambda: quick)
    return careful


def _plain_products(order: list[Node]) -> set[Node]:
    """The `times` whose NaN would either be dropped, or show in a state."""
    judged = set[Node]()
    for node in reversed(order):
        if node in judged or node.op not in _KEEP_NAN or node.dtype.kind != "f":
            judged.update(node.args)
    return {node for node in order if node.op == "times"} - judged


def _computed(
    function: EmittedFunction, node: Node, operands: list[Packed | Stored], *, plain: bool
) -> Packed:
    form = FORMS["multiply"] if plain else native_form(node)
    if form.packed:
        return form.packed(node, *operands)
    assert form.vector
    lanes = Lanes(function, lambda: function.code.number(1, "i1", node.size))
    vectors = [x.flat(node.shape) for x in operands if isinstance(x, Packed)]
    return pack(form.vector(lanes, node, *vectors), node.shape)
