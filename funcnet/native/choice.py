"""The one rule that decides between the evaluator and machine code."""

import math
from functools import lru_cache

from funcnet.symbolic.errors import warn_user
from funcnet.symbolic.expression.loop import everywhere
from funcnet.symbolic.expression.nodes import Nodes
from funcnet.symbolic.expression.reductions import label_sizes
from funcnet.symbolic.expression.views import VIEWS

MOST_NODES = 50_000  # beyond this, compiling takes longer than most programs would run

# Seconds, measured roughly. Only their ratios matter.
_TO_START, _TO_COMPILE, _TO_CALL, _TO_COMPUTE = 0.01, 3e-4, 2e-6, 1e-10
_USUAL_USE = 50_000  # operations
_CROWDED = 3000  # nodes, at which each takes twice as long to compile


def is_worth_compiling(outputs: Nodes, calls: float) -> bool:
    """Whether so many calls on the evaluator would take longer than compiling does."""
    nodes, computed, work = _size_of(outputs)
    compiling = _TO_START + _TO_COMPILE * nodes * (1 + nodes / _CROWDED)
    pays = calls * (_TO_CALL * computed + _TO_COMPUTE * work) > compiling
    if pays and nodes > MOST_NODES:
        warn_user(
            f"This function unrolls to {nodes:,} operations. funcnet compiles at most "
            f"{MOST_NODES:,}, so this runs far more slowly. Write its loop with fold or scan."
        )
    return pays and nodes <= MOST_NODES


def usual_calls(outputs: Nodes) -> float:
    """Where nothing says how many: people call a small model often, and a large one seldom."""
    return _USUAL_USE / _size_of(outputs)[0]


def work_of(outputs: Nodes) -> int:
    """Roughly, the multiply-adds that an expression costs."""
    return int(_size_of(outputs)[2])


@lru_cache(maxsize=64)
def _size_of(outputs: Nodes) -> tuple[int, float, float]:
    """How many nodes there are, how many are computed in one call, and the work in those."""
    nodes = list(everywhere(outputs))
    work = sum(
        times * (math.prod(label_sizes(node).values()) if node.op == "contract" else 8 * node.size)
        for node, times in nodes
        if node.args and node.op not in VIEWS
    )
    return len(nodes), sum(times for _, times in nodes), work
