"""How the primitives that aren't computed position by position fill their buffers."""

from typing import Literal, NamedTuple

from funcnet.symbolic.expression.nodes import Node, literal
from funcnet.symbolic.expression.views import Region, overlaps, unbroadcast, whole


class Write(NamedTuple):
    """How a kernel's last value reaches `target`."""

    how: Literal["set", "add", "scatter", "reduce", "accumulate"]
    target: Node
    value: Node
    region: Region = ()  # where it is set or added
    combine: str = "add"  # the elementwise primitive that joins it to what is there, or "set"


def setting(target: Node, value: Node) -> Write:
    return Write("set", target, value, whole(target.shape))


def reducing(combine: str, node: Node) -> list[Write]:
    return [Write("reduce", node, node.args[0], combine=combine)]


def accumulating(node: Node) -> list[Write]:
    return [Write("accumulate", node, node.args[0])]


def scattering(node: Node) -> list[Write]:
    return [setting(node, literal(0, node.dtype)), Write("scatter", node, node.args[0])]


def setting_rows(node: Node) -> list[Write]:
    """Its buffer is that of the state that it updates, which holds the other rows already."""
    return [Write("scatter", node, node.args[0], combine="set")]


def assembling(node: Node) -> list[Write]:
    pieces = list(zip(node.args, node.params, strict=True))
    if not is_filled_once(node):
        added = (Write("add", node, x, region) for x, region in pieces)
        return [setting(node, literal(0, node.dtype)), *added]
    return [Write("set", node, x, region) for x, region in pieces if not is_constant(x)]


def is_constant(x: Node) -> bool:
    return unbroadcast(x).op in ("constant", "literal")


def is_filled_once(node: Node) -> bool:
    """Constants, and the gaps and constant pieces of an `assemble`, are written only at first."""
    return not node.args or (node.op == "assemble" and not overlaps(node.shape, node.params))
