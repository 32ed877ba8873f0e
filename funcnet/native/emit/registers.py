"""This emits a small loop as one function, with its state in registers.

Kernels would cost more in calls and in trips through memory than such a body does in arithmetic.
"""

import math
import operator
from collections.abc import Callable, Container, Sequence
from functools import cache, partial, reduce

import numpy as np
from toolz import groupby

from funcnet.native.emit.access import EmittedFunction, Lanes, llvm_type
from funcnet.native.emit.ir import Value, joined_count
from funcnet.native.emit.packed import Packed, Stored, pack, written
from funcnet.native.plan.forms import FORMS, native_form
from funcnet.native.plan.layout import view_of
from funcnet.symbolic.expression.loop import Loop
from funcnet.symbolic.expression.nodes import Node, Nodes, depending_on, walk
from funcnet.symbolic.expression.views import VIEWS, is_uniform, unbroadcast
from funcnet.symbolic.expression.writes import WRITES

_MOST_NUMBERS = 64  # in one array
_MOST_NODES = 2000
_KEEP_NAN = VIEWS | {"add", "subtract", "multiply", "times", "divide", "negative", "where"}
_KEEP_NAN |= {"sum", "assemble", "contract", "scatter", "take", "cast"}


def _in_memory(loop: Loop) -> set[Node]:
    """The states that are written in place, and their later versions."""
    found = {state.variable for state in loop.states if state.start.op == "claim"}
    for node in walk(loop.updates):
        if (node.op == "reshape" or native_form(node).in_place) and node.args[0] in found:
            found.add(node)
    return found


def _operands(node: Node, loop: Loop, memory: set[Node]) -> tuple[Nodes, Nodes]:
    """The operands that stay in memory, and those that are needed in registers."""
    table = node.args[0]
    stays = node in memory or (
        native_form(node).gather and (table in loop.fixed or table in memory)
    )
    return node.args[:stays], () if node.op == "claim" else node.args[stays:]


def fits_registers(loop: Loop) -> bool:
    nodes, memory = [node for node in walk(loop.updates) if node.args], _in_memory(loop)
    operands = [x for node in nodes for x in _operands(node, loop, memory)[1]]
    held = [x.update for x in loop.states if not {x.variable, x.update} <= memory]
    return (
        len(nodes) <= _MOST_NODES
        and all(x in memory or native_form(x).vector or native_form(x).packed for x in nodes)
        and all(0 < x.size <= _MOST_NUMBERS and x not in memory for x in (*held, *operands))
    )


def cycles_per_turn(loop: Loop, lanes: int) -> float:
    memory = _in_memory(loop)
    sizes = (
        (x, x.args[-1].size if x.op in WRITES else x.size * (x not in memory))
        for x in walk(loop.updates)
        if x.args
    )
    return 1 + sum(native_form(x).cycles * math.ceil(size / lanes) for x, size in sizes)


def emit_loop(function: EmittedFunction, loop: Loop, buffers: Nodes, lanes: int, most: int) -> None:
    """Write a function that takes up to `most` turns, and asks to be run again if more remain.

    `buffers` has, for each state, its tape or the place for its last value.
    """
    code, stored, counter = function.code, partial(_stored, function, lanes), function.word(0)
    turns, limit = function.number(loop.turns), function.number(most)  # so lengths share code
    held = [(x, at) for x, at in zip(loop.states, buffers, strict=True) if x.start.op != "claim"]

    def places(turn: Value) -> list[Stored]:
        return [stored(at).row(turn) if state.taped else stored(at) for state, at in held]

    def keep(turn: Value, states: Sequence[Value], *, only_tapes: bool = False) -> None:
        for (state, _), place, value in zip(held, places(turn), states, strict=True):
            if state.taped or not only_tapes:
                place.store(value)

    def one_turn(turn: Value, carried: Sequence[Value]) -> list[Value]:
        following = _next_states(function, loop, stored, turn, carried[1:])
        keep(turn + 1, following, only_tapes=True)
        return [turn + 1, *following]

    def run() -> Value:
        stop = (first + limit).call("smin", turns)
        turn, *states = code.loop(first, stop, one_turn, [first, *starts], stops=loop.stops)
        keep(turn, states)
        more = turn < turns
        more = more & (states[-1].lane(0) ^ 1) if loop.stops else more
        code.store(counter, more.choose(turn, 0))
        jump: Value = more.choose(code.number(-1), 0)
        return jump

    first, starts = code.load(counter, "i64"), []
    for (state, _), place in zip(held, places(first), strict=True):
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
    memory = _in_memory(loop)
    held = [state for state in loop.states if state.variable not in memory]
    own = {x.variable: pack(y, x.start.shape) for x, y in zip(held, states, strict=True)}
    arrays = {
        x.variable: stored(x.start).reshaped(x.start.shape) for x in loop.states if x not in held
    }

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
            staying, needed = _operands(node, loop, memory)
            tables = [arrays.get(x) or stored(loop.fixed[x]) for x in staying]
            operands = list(map(value_of, needed))
            if node in memory:
                table = written(node, tables[0], *operands) if operands else tables[0]
                arrays[node] = table.reshaped(node.shape)
                continue
            if node in again:  # so that none of this is done before it is known to be needed
                operands = [x._replace(vector=code.here(x.vector)) for x in operands]
            values[node] = _computed(function, node, [*tables, *operands], plain=node in plain)
        return [value_of(x.update).flat(x.update.shape) for x in held]

    quick = attempt(plain := set() if memory else _plain_products(order))  # a write can't be undone
    if not plain:
        return quick
    reached = depending_on(plain, loop.updates)
    failed = _any_nan([x for x, state in zip(quick, held, strict=True) if state.update in reached])
    careful: list[Value] = code.branch(failed, lambda: attempt((), plain), lambda: quick)
    return careful


def _any_nan(vectors: list[Value]) -> Value:
    """Vectors are made up to a power of two and tested together, which takes few instructions."""
    code = vectors[0].code
    whole = [
        code.shuffle(x, x, [i % x.lanes for i in range(joined_count(x.lanes))]) for x in vectors
    ]
    alike = groupby(lambda x: x.type, whole).values()
    return reduce(
        operator.or_, (code.any(reduce(operator.or_, (x.differs(x) for x in xs))) for xs in alike)
    )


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
