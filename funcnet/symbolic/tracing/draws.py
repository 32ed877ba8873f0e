"""Random numbers in training: a function of the seed, the step, the row, the turn and the use.

So a run can be resumed, and a gradient's second pass over a loop finds the same numbers.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from funcnet.symbolic.expression.elementwise import MIXERS
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.nodes import Array, DType, Node, Shape, apply, cast
from funcnet.symbolic.tracing.trace import active, current
from funcnet.symbolic.tracing.tracer import traced

_SPREAD = MIXERS[0] << 31 | MIXERS[1]


@contextmanager
def training(precision: DType, seed: Node, step: Node) -> Iterator[None]:
    """While one step is traced."""
    trace = current()
    around = trace.precision, trace.stream, trace.draws
    trace.precision, trace.stream, trace.draws = precision, (seed + 1) * _SPREAD, 0
    try:
        draw_apart(step)
        yield
    finally:
        trace.precision, trace.stream, trace.draws = around


def draw_apart(number: Node) -> None:
    """From now on in this call, give other numbers for each value of `number`."""
    trace = current()
    trace.stream = trace.stream and (trace.stream + number) * _SPREAD


def uniform(shape: Shape) -> Array | None:
    """Numbers from 0 to below 1 that no other call gets; or None, outside training."""
    if (trace := active.get()) is None:
        return None
    trace.draws += 1
    if trace.stream is None:
        return None
    whole = apply("noise", arange(shape), (trace.stream + trace.draws) * _SPREAD)
    return traced(cast(whole, trace.precision) * 2.0**-24)
