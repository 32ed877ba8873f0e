"""Batching turns the expression for one row into that for a stack of rows, as `vmap` does.

before: (sum (* x w))                    x is a vector
after:  (sum (* xs w) :axis 1)           xs has a row for each x
"""

from collections.abc import Callable, Mapping

from funcnet.symbolic.expression.branches import guarded
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.loop import Carried, Loop, last, loop_of, make_loop, stopping, tape
from funcnet.symbolic.expression.nodes import (
    INT,
    Node,
    Nodes,
    apply,
    cast,
    literal,
    older_than,
    variable,
    walk,
)
from funcnet.symbolic.expression.primitives import PRIMITIVES
from funcnet.symbolic.expression.reductions import reduce
from funcnet.symbolic.expression.views import broadcast, reshape, swap_rows


def batch(outputs: Nodes, rows: Mapping[Node, Node]) -> Nodes:
    """`outputs` for every row at once. `rows` gives, for a variable, the stack of its values."""
    new = dict(rows)
    for node in walk(outputs, older_than(min(x.newest for x in rows))):
        if any(arg in new for arg in node.args):
            rule = _OF_LOOPS.get(node.op) or PRIMITIVES[node.op].batch
            new[node] = rule(node, *(new.get(arg, arg) for arg in node.args))
    count = next(iter(rows.values())).shape[0]
    return tuple(broadcast(new.get(node, node), (count, *node.shape)) for node in outputs)


def _loop_batch(node: Node, *args: Node) -> Node:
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
    batched = batch(loop.updates, stacks)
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
