"""Batching turns the expression for one row into that for a stack of rows, as `vmap` does.

before: (sum (* x w))                    x is a vector
after:  (sum (* xs w) :axis 1)           xs has a row for each x
"""

from collections.abc import Callable, Mapping
from functools import lru_cache

import numpy as np

from funcnet.symbolic.expression.branches import guarded
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.loop import Carried, Loop, last, loop_of, make_loop, stopping, tape
from funcnet.symbolic.expression.nodes import (
    INT,
    Array,
    Node,
    Nodes,
    apply,
    cast,
    depending_on,
    literal,
    older_than,
    variable,
    walk,
)
from funcnet.symbolic.expression.primitives import PRIMITIVES
from funcnet.symbolic.expression.reductions import reduce
from funcnet.symbolic.expression.views import broadcast, reshape, row_count, swap_rows
from funcnet.symbolic.expression.writes import either


def batch(outputs: Nodes, rows: Mapping[Node, Node]) -> Nodes:
    """Return `outputs` for all rows at once. `rows` maps a variable to the stack of its values."""
    new = dict(rows)
    for node in walk(outputs, older_than(min(x.newest for x in rows))):
        if any(arg in new for arg in node.args):
            rule = _OF_LOOPS.get(node.op) or PRIMITIVES[node.op].batch
            new[node] = rule(node, *(new.get(arg, arg) for arg in node.args))
    count = next(iter(rows.values())).shape[0]
    return tuple(broadcast(new.get(node, node), (count, *node.shape)) for node in outputs)


@lru_cache(maxsize=64)
def batched(outputs: Nodes, variables: Nodes, size: int) -> tuple[Nodes, Nodes]:
    """Return the outputs for `size` rows of each of the last variables, and the rows' variables."""
    rows = {x: variable(x.newest + len(variables), (size, *x.shape), x.dtype) for x in variables}
    return batch(outputs, rows), tuple(rows.values())


def evaluate_rows(
    outputs: Nodes, tables: Mapping[Node, Array], known: Mapping[Node, Array], size: int
) -> list[Array]:
    """Evaluate `outputs` for each row of some variables' `tables`, `size` rows at a time."""
    count = min(map(len, tables.values()))
    results = [np.empty((count, *node.shape), node.dtype) for node in outputs]
    for start in range(0, count, size):
        stacks, rows = batched(outputs, tuple(tables), min(size, count - start))
        parts = (np.asarray(table[start : start + size], x.dtype) for x, table in tables.items())
        values = evaluate(stacks, {**known, **dict(zip(rows, parts, strict=True))})
        for result, value in zip(results, values, strict=True):
            result[start : start + size] = value
    return results


def _loop_batch(node: Node, *args: Node) -> Node:
    """Batch the body. A state gets rows if anything that it comes to depend on has them."""
    loop, count = loop_of(node), row_count(node, args)
    given = dict(zip(loop.variables, args, strict=True))
    changed = {x for x, old in zip(given, node.args, strict=True) if given[x] is not old}
    varying = spread(loop, changed)
    uneven = loop.stops and loop.states[-1].variable in varying
    if uneven:  # a row that is done stands still while the others go on
        going = apply("not", loop.states[-1].variable)
        updates = guarded(loop.updates, going, varying.__contains__)
        loop = loop.with_updates(
            either(going, updates, loop.variables[: len(updates)], len(updates))
        )
        varying = spread(loop, varying)
    stacks = {x: variable(x.newest, (count, *x.shape), x.dtype) for x in varying}
    tapes = {x: swap_rows(given[x]) for x in loop.fixed if x in varying and _is_tape(given[x])}
    given |= tapes
    stacks |= {x: variable(x.newest, kept.shape, x.dtype) for x, kept in tapes.items()}
    batched = batch(loop.updates, stacks | {x: swap_rows(stacks[x]) for x in tapes})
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


def _is_tape(x: Node) -> bool:
    """A batched tape lies turn by turn. It is read so, or a copy would touch turns never taken."""
    return x.op == "transpose" and x.args[0].op == "tape"


def spread(loop: Loop, varying: set[Node]) -> set[Node]:
    """These variables, and the states that they reach in any number of turns."""
    reached = depending_on(varying, loop.updates)
    more = {state.variable for state in loop.states if state.update in reached} - varying
    return spread(loop, varying | more) if more else varying


def _all(truths: Node) -> Node:
    return reshape(reduce("sum", cast(apply("not", truths), INT), [0]), ()) <= literal(0, INT)


def _result_batch(node: Node, loop: Node) -> Node:
    (old,), (i,) = node.args, node.params
    pairs = zip(loop.args, old.args, strict=False)
    count = next(new.shape[0] for new, was in pairs if new.ndim > was.ndim)
    result = last(loop, i) if node.op == "last" else tape(loop, i)
    if result.ndim == node.ndim:
        return broadcast(result, (count, *node.shape))
    return result if node.op == "last" else swap_rows(result)


_OF_LOOPS: dict[str, Callable[..., Node]] = {
    "loop": _loop_batch,
    "last": _result_batch,
    "tape": _result_batch,
}
