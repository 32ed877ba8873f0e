"""The one rule that decides between the evaluator and machine code."""

import math
from functools import lru_cache

from funcnet.symbolic.expression.nodes import Nodes, walk
from funcnet.symbolic.expression.reductions import label_sizes
from funcnet.symbolic.expression.views import VIEWS

MOST_NODES = 50_000  # beyond this, compiling takes longer than most programs would run

# Seconds, measured roughly. Only their ratios matter.
_TO_START, _TO_COMPILE, _TO_CALL, _TO_COMPUTE = 0.01, 3e-4, 2e-6, 1e-10
_CROWDED = 3000  # nodes, at which each takes twice as long to compile


def is_worth_compiling(outputs: Nodes, calls: float) -> bool:
    """Whether so many calls on the evaluator would take longer than compiling does."""
    nodes = len(walk(outputs))
    compiling = _TO_START + _TO_COMPILE * nodes * (1 + nodes / _CROWDED)
    evaluating = _TO_CALL * nodes + _TO_COMPUTE * work_of(outputs)
    return nodes <= MOST_NODES and calls * evaluating > compiling


@lru_cache(maxsize=64)
def work_of(outputs: Nodes) -> int:
    """Roughly, the multiply-adds that an expression costs."""
    return sum(
        math.prod(label_sizes(node).values()) if node.op == "contract" else 8 * node.size
        for node in walk(outputs)
        if node.args and node.op not in VIEWS
    )
