"""Dropout: silence some numbers at random while training, so that none is relied on."""

from funcnet.checks.options import real_number
from funcnet.nets.activations import Activation, Floats
from funcnet.symbolic.expression.nodes import Array, make
from funcnet.symbolic.tracing.trace import active, floating
from funcnet.symbolic.tracing.tracer import Tracer


def dropout(rate: float) -> Activation:
    """A closure that changes nothing, except under `fit` and `training`.

    There, each number becomes 0 with probability `rate`, and the others grow to make up for it.

    >>> dropout(0.5)([1, 2, 3])
    [1, 2, 3]
    """
    rate = real_number("rate", rate, below=1)

    def drop(values: Array) -> Floats:
        trace = active.get()
        if trace is None or not trace.training or not rate:
            return values
        x = floating(values)
        return Tracer(x * make("kept", (x,), (rate, trace.number()), x.shape, x.dtype))

    return drop
