"""Whole numbers that are computed as floats, and where rounding one would change the answer."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import COMPARISONS, Array, Node, Nodes, walk
from funcnet.symbolic.expression.views import VIEWS

_KEEP_WHOLE = VIEWS | {"add", "subtract", "multiply", "negative", "power", "absolute", "contract"}
_KEEP_WHOLE |= {"sum", "cumsum", "max", "min", "maximum", "minimum", "assemble", "take", "where"}
_KEEP_WHOLE |= {"fmod", "cast"}


def check_exact(outputs: Nodes, whole: Nodes, known: Mapping[Node, Array]) -> None:
    """Refuse to divide or compare what comes from the `whole` variables, if it was rounded."""
    nodes = _needed_exactly(outputs, whole)
    for node, value in zip(nodes, evaluate(nodes, known) if nodes else (), strict=True):
        bits = np.finfo(node.dtype).nmant + 1
        if (largest := np.max(np.abs(value), where=np.isfinite(value), initial=0)) >= 2.0**bits:
            raise ValueError(
                f"Whole arguments are computed as {node.dtype}, which is exact below 2**{bits}, "
                f"but {largest:g} is on the way to a remainder or a comparison. Use mapcar, which "
                "keeps whole numbers whole, or pass floats if rounding does no harm."
            )


@lru_cache(maxsize=64)
def _needed_exactly(outputs: Nodes, variables: Nodes) -> Nodes:
    whole, ends = set(variables), list[Node]()

    def fits(x: Node) -> bool:
        source = x.args[0] if x.op == "cast" else x
        return (
            x in whole or source.dtype.kind != "f" or (x.op == "literal" and x.params[0] % 1 == 0)
        )

    for node in walk(outputs):
        if not whole.isdisjoint(node.args) and all(map(fits, node.args)):
            if node.op == "fmod" or node.op in COMPARISONS:
                ends += node.args
            if node.op in _KEEP_WHOLE and node.dtype.kind == "f":
                whole.add(node)
    return tuple(walk(ends, lambda x: x not in whole))
