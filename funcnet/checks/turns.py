"""Loops opened up, so that a check that follows what flows where can see through them."""

from functools import lru_cache

from funcnet.symbolic.expression.checks import is_checked
from funcnet.symbolic.expression.loop import loop_of
from funcnet.symbolic.expression.nodes import Node, Nodes, apply, rewrite, substitute
from funcnet.symbolic.expression.reductions import reduce
from funcnet.symbolic.expression.views import broadcast, reshape


@lru_cache(maxsize=64)
def without_loops(outputs: Nodes) -> Nodes:
    """Other values, but ones that depend on the same things through the same operations."""

    def opened(node: Node) -> Node:
        if node.op in ("last", "tape"):
            return broadcast(_reached(node.args[0])[node.params[0]], node.shape)
        return node.args[1] if is_checked(node) else node

    return rewrite(outputs, opened)


@lru_cache(maxsize=64)
def _reached(node: Node) -> Nodes:
    """Each state's greatest value in a few turns: enough for a row to pass through every state.

    The turns take the greatest and the least of the rows, alternately.
    """
    loop = loop_of(node)
    updates, variables = without_loops(loop.updates), [state.variable for state in loop.states]
    states = reached = tuple(state.start for state in loop.states)
    for turn in range(min(loop.turns, len(states) + 1)):
        extreme = "min" if turn % 2 else "max"
        rows = {x: reshape(reduce(extreme, table, [0]), x.shape) for x, table in loop.rows.items()}
        known = {**dict(zip(variables, states, strict=True)), **rows, **loop.fixed}
        states = substitute(updates, known)
        reached = tuple(apply("maximum", *pair) for pair in zip(reached, states, strict=True))
    return reached
