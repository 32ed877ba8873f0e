"""Forward derivatives. A pullback is linear in its gradient, so its own pullback runs forward."""

from collections.abc import Mapping, Sequence

from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.batch import spread
from funcnet.symbolic.expression.derive import is_flat, pull_back, pullback
from funcnet.symbolic.expression.loop import Carried, loop_of, make_loop
from funcnet.symbolic.expression.nodes import (
    Node,
    Nodes,
    literal,
    make,
    older_than,
    substitute,
    variable,
    walk,
    with_args,
)
from funcnet.symbolic.expression.views import VIEWS, full, unbroadcast

_SUMS = VIEWS | {"add", "subtract", "negative", "sum", "cumsum", "assemble", "cast", "where"}
_LINEAR_IN: dict[str, list[list[int]]] = {  # which of its arguments may move
    **{op: [[0], [1]] for op in ("multiply", "times", "contract")},
    **{op: [[0]] for op in ("divide", "take", "scatter")},
    "solve": [[1]],
}


def push_forward(outputs: Nodes, tangents: Mapping[Node, Node]) -> tuple[Nodes, Nodes]:
    """The outputs, and how fast each moves while some variables move at these `tangents`.

    A loop carries the tangents beside its states, and so needs no tape.
    """
    new, moving, carried = dict[Node, Node](), dict(tangents), dict[Node, list[int]]()
    is_old = older_than(min(x.newest for x in tangents))
    wanted = set(walk(outputs, lambda node: is_old(node) or is_flat(node)))
    for node in walk(outputs, is_old):
        made = new[node] = with_args(node, tuple([new.get(arg, arg) for arg in node.args]))
        given = [moving.get(arg) for arg in node.args] if node in wanted else []
        if node.args and (states := carried.get(node.args[0])):
            (i,) = node.params
            new[node] = _result(made, len(states) + i)
            moving |= {node: _result(made, states.index(i))} if i in states else {}
        elif node.op == "loop" and any(given):
            new[node], carried[node] = _with_tangents(made, given)
        elif any(given):
            moving[node] = _tangent(made, given)
    still = (full(0, x.shape, x.dtype) for x in outputs)
    return tuple(map(new.get, outputs, outputs)), tuple(map(moving.get, outputs, still))


def _tangent(node: Node, given: Sequence[Node | None]) -> Node:
    seed = variable(1 + max(x.newest for x in (node, *given) if x), node.shape, node.dtype)
    pairs = [(part, x) for i, x in enumerate(given) if x and (part := pullback(node, seed, i))]
    if node.op == "call" and not _is_linear([part for part, _ in pairs], seed):
        raise TraceError("A pullback that isn't linear in its gradient can't be run forward.")
    return substitute(pull_back(pairs, (seed,)), {seed: full(1, seed.shape, seed.dtype)})[0]


def _is_linear(outputs: Sequence[Node], seed: Node) -> bool:
    """Whether a user's pullback is seen to be linear in `seed`. One that clips it is not."""
    moving = {seed}
    for node in walk(outputs):
        if not (places := [i for i, x in enumerate(node.args) if x in moving]):
            continue
        moving.add(node)
        terms = node.args[1:] if node.op == "where" else node.args
        if node.op in _SUMS and terms[0].dtype.kind == node.dtype.kind == "f":
            if not all(x in moving or unbroadcast(x) is literal(0, x.dtype) for x in terms):
                return False
        elif places not in _LINEAR_IN.get(node.op, ()):
            return False
    return all(x in moving or unbroadcast(x) is literal(0, x.dtype) for x in outputs)


def _result(like: Node, i: int) -> Node:
    return make(like.op, like.args, (i,), like.shape, like.dtype)


def _with_tangents(node: Node, given: Sequence[Node | None]) -> tuple[Node, list[int]]:
    """The loop with some tangents before its own states, and the states that those are of."""
    loop = loop_of(node)
    leaves = [*(state.variable for state in loop.states), *loop.rows, *loop.fixed]
    outer, fresh = {x: t for x, t in zip(leaves, given, strict=True) if t}, loop.fresh()
    reached = spread(loop, set(outer))
    inner = {x: fresh(x) for x in leaves if x in reached and x.dtype.kind == "f"}
    updates, slopes = push_forward(loop.updates, inner)
    more = {
        i: Carried(inner[x], outer.get(x, full(0, x.shape, x.dtype)), slopes[i], taped)
        for i, (x, _, _, taped) in enumerate(loop.states)
        if x in inner
    }
    rows, fixed = (
        {**part, **{inner[x]: outer[x] for x in part if x in outer}}
        for part in (loop.rows, loop.fixed)
    )
    states = (*more.values(), *loop.with_updates(updates).states)
    return make_loop(loop._replace(states=states, rows=rows, fixed=fixed)), list(more)
