"""A search or a descent over one vector of weights, compiled where that is possible and pays."""

from funcnet.learn.slopes import Function
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Tree


def quoted_or_none(f: Function, example: Tree) -> Expression | None:
    try:
        return quote(f, example)
    except TraceError:
        return None
