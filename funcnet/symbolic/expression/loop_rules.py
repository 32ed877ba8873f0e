"""A loop's value by NumPy, its pullback, and its form over many rows."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from funcnet.symbolic.expression import derive, evaluate
from funcnet.symbolic.expression.branches import guarded
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.loop import (
    Carried,
    Loop,
    check_tapes,
    entries,
    entry,
    last,
    loop_of,
    make_loop,
    stopping,
    tape,
    with_tapes,
)
from funcnet.symbolic.expression.nodes import (
    DOUBLE,
    INT,
    SINGLE,
    Array,
    Node,
    apply,
    cast,
    literal,
    make,
    variable,
    walk,
)
from funcnet.symbolic.expression.reductions import LONG_SUM, flip, reduce
from funcnet.symbolic.expression.views import broadcast, full, reshape, swap_rows


def value(node: Node) -> Callable[..., Array]:
    """A function that gives, for each state, its last value and its tape."""
    check_tapes(loop := loop_of(node))
    states, updates = [state.variable for state in loop.states], loop.updates

    def run(*args: Array) -> Array:
        known = dict(zip([*states, *loop.rows, *loop.fixed], args, strict=True))
        tables = {x: known[x] for x in loop.rows}
        taped = (state.variable for state in loop.states if state.taped)
        tapes = {x: np.zeros((loop.turns + 1, *x.shape), x.dtype) for x in taped}
        for turn in range(loop.turns + 1):
            for x, kept in tapes.items():
                kept[turn] = known[x]
            if turn == loop.turns or (loop.stops and known[states[-1]]):
                break
            known.update({x: table[turn] for x, table in tables.items()})
            known.update(zip(states, evaluate.evaluate(updates, known), strict=True))
        return np.fromiter(({"last": known[x], "tape": tapes.get(x)} for x in states), object)

    return run


def result_value(node: Node) -> Callable[..., Array]:
    return lambda results: results[node.params[0]][node.op]


def result_pullback(node: Node, gradient: Node, i: int) -> Node:
    """The gradient of a loop is a record of those of its results."""
    return make("gradients", (gradient,), ((node.op, node.params[0]),), (), DOUBLE)


def pullback(node: Node, gradients: Node, i: int) -> Node:
    return _pulled_back(node, gradients)[i]


@lru_cache(maxsize=32)
def _pulled_back(node: Node, gradients: Node) -> dict[int, Node]:
    """One loop back over the tape of states gives the gradient of every argument."""
    loop, given = loop_of(node), dict[tuple[str, int], Node]()
    for result, gradient in zip(gradients.params, gradients.args, strict=True):
        given[result] = given[result] + gradient if result in given else gradient
    fresh, count = loop.fresh(), len(loop.states)
    leaves = [*(state.variable for state in loop.states), *loop.rows, *loop.fixed]
    real = {i: x for i, x in enumerate(leaves) if x.dtype.kind == "f"}
    sums = {i: fresh(_wide(x, loop.turns) if x in loop.fixed else x) for i, x in real.items()}
    tables = {
        x: entries(tape(with_tapes(node), i), slice(-1)) for i, x in enumerate(leaves[:count])
    }
    tables |= loop.rows
    seeds, at_start = {i: sums[i] for i in real if i < count}, {}
    for i in (i for i in seeds if ("tape", i) in given):
        row = fresh(real[i])
        at_start[i], tables[row] = _first_and_rest(given["tape", i])
        seeds[i] += row
    pairs = [(loop.states[i].update, seed) for i, seed in seeds.items()]
    slopes = dict(zip(real, derive.pull_back(pairs, tuple(real.values())), strict=True))

    def carried(i: int) -> Carried:
        x = sums[i]
        update = x + cast(slopes[i], x.dtype) if real[i] in loop.fixed else slopes[i]
        start = given.get(("last", i), full(0, x.shape, x.dtype))
        return Carried(x, start, update, taped=real[i] in loop.rows)

    backward = make_loop(_reversed(node, tuple(map(carried, real)), tables, fresh))

    def found(place: int, i: int) -> Node:
        if real[i] in loop.rows:
            return flip(entries(tape(backward, place), slice(1, None)), 0)
        total = cast(last(backward, place), real[i].dtype)
        return total + at_start[i] if i in at_start else total

    return {i: found(place, i) for place, i in enumerate(real)}


def _wide(x: Node, turns: int) -> Node:
    return cast(x, DOUBLE) if x.dtype == SINGLE and turns > LONG_SUM else x


def _first_and_rest(gradient: Node) -> tuple[Node, Node]:
    """Of a tape's gradient. That of a `scan` is only the rest, which then needs no copy."""
    rest = entries(gradient, slice(1, None))
    if gradient.op == "assemble" and gradient.params == (rest.params,):
        return full(0, gradient.shape[1:], gradient.dtype), gradient.args[0]
    return entry(gradient, 0), rest


def _reversed(
    node: Node, states: tuple[Carried, ...], tables: dict[Node, Node], fresh: Callable[[Node], Node]
) -> Loop:
    """A loop over `tables` from the last turn that `node` took to its first."""
    loop = loop_of(node)
    if not loop.stops:
        return Loop(loop.turns, states, {x: flip(t, 0) for x, t in tables.items()}, loop.fixed)
    taken = last(node, len(loop.states) - 2)
    left, whole = fresh(taken), {fresh(table): table for table in tables.values()}
    turn = apply("maximum", left - 1, 0)
    rows = {x: take(table, turn) for x, table in zip(tables, whole, strict=True)}
    back = Loop(loop.turns, (*states, Carried(left, taken, turn)), {}, {**loop.fixed, **whole})
    return stopping(back.replacing(rows), taken <= 0, left <= 1, fresh)


def batch(node: Node, *args: Node) -> Node:
    """Batch the body. A state gets rows if anything that it comes to depend on has them."""
    loop, pairs = loop_of(node), list(zip(args, node.args, strict=True))
    count = next(new.shape[0] for new, old in pairs if new is not old)
    leaves = [*(state.variable for state in loop.states), *loop.rows, *loop.fixed]
    given = dict(zip(leaves, args, strict=True))
    varying = spread(
        loop, {x for x, (new, old) in zip(leaves, pairs, strict=True) if new is not old}
    )
    uneven = loop.stops and loop.states[-1].variable in varying
    if uneven:  # a row that is done stands still while the others go on
        going = apply("not", loop.states[-1].variable)
        updates = guarded(loop.updates, going, varying.__contains__)
        pairs = list(zip(updates, leaves, strict=False))
        loop = loop.with_updates(where(going, new, old) for new, old in pairs)
        varying = spread(loop, varying)
    stacks = {x: variable(x.newest, (count, *x.shape), x.dtype) for x in varying}
    batched = derive.batch(loop.updates, stacks)
    states = tuple(
        Carried(stacks[x], broadcast(given[x], stacks[x].shape), update, taped)
        if x in varying
        else Carried(x, start, old, taped)
        for (x, start, old, taped), update in zip(loop.states, batched, strict=True)
    )
    rows = {stacks.get(x, x): swap_rows(given[x]) if x in varying else given[x] for x in loop.rows}
    loop = Loop(
        loop.turns, states, rows, {stacks.get(x, x): given[x] for x in loop.fixed}, loop.stops
    )
    if uneven:
        loop = stopping(loop, _all(states[-1].start), _all(states[-1].update), loop.fresh())
    return make_loop(loop)


def spread(loop: Loop, varying: set[Node]) -> set[Node]:
    """These variables, and the states that they reach in any number of turns."""
    reached = set(varying)
    for node in walk(loop.updates):
        if not reached.isdisjoint(node.args):
            reached.add(node)
    more = {state.variable for state in loop.states if state.update in reached} - varying
    return spread(loop, varying | more) if more else varying


def _all(truths: Node) -> Node:
    return reshape(reduce("sum", cast(apply("not", truths), INT), [0]), ()) <= literal(0, INT)


def result_batch(node: Node, loop: Node) -> Node:
    (old,), (i,) = node.args, node.params
    pairs = zip(loop.args, old.args, strict=False)
    count = next(new.shape[0] for new, was in pairs if new.ndim > was.ndim)
    result = last(loop, i) if node.op == "last" else tape(loop, i)
    if result.ndim == node.ndim:
        return broadcast(result, (count, *node.shape))
    return result if node.op == "last" else swap_rows(result)
