"""The scientific primitives in simpler ones, for native code, which has no form for them."""

from funcnet.symbolic.expression.elimination import ELIMINATIONS
from funcnet.symbolic.expression.nodes import Node
from funcnet.symbolic.expression.special import SPECIAL, approximated

LOWERED = frozenset({*SPECIAL, *ELIMINATIONS, "stop_gradient"})


def lowered_scientific(node: Node) -> Node:
    """The same value without `node`'s own primitive, if that is among `LOWERED`; or else `node`.

    It is for computing, and not for differentiating. A matrix of n rows takes about n ** 3 nodes.
    """
    if node.op in SPECIAL:
        return approximated(node)
    if node.op in ELIMINATIONS:
        return ELIMINATIONS[node.op](node)
    return node.args[0] if node.op == "stop_gradient" else node
