"""Handing predictions and targets to a loss, which must never broadcast rows against rows."""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from funcnet.checks.options import function
from funcnet.checks.targets import as_vector
from funcnet.symbolic.errors import CheckError, TraceError
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, walk
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.calls import Scope, call
from funcnet.symbolic.tracing.trace import Trace
from funcnet.symbolic.tracing.tracer import Tracer

Loss: TypeAlias = Callable[[Array, Array], Any]

_AT_A_TIME = 1 << 16  # numbers
_SAMPLED = 8  # rows


def paired(loss: Loss, predicted: Array, expected: Array, *, trusted: bool = False) -> Array:
    """The loss of all the rows, with a single column as a vector. A `trusted` one is our own."""
    predicted, expected = as_vector(as_floats(predicted)), as_vector(expected)
    if not trusted:
        function("loss", loss, "mean_squared_error")
        _check_rows_stay_apart(loss, predicted, expected)
    value = loss(predicted, expected)
    if value is None or np.size(value) != 1:
        raise ValueError(
            f"Expected the loss to give one number, but it gave shape {np.shape(value)}. "
            "Return np.mean of the rows' losses."
        )
    return np.reshape(value, ()) if np.ndim(value) else value


def _check_rows_stay_apart(loss: Loss, predicted: Array, expected: Array) -> None:
    """Trace the loss on a number of rows that no other axis has, and see where that number goes."""
    others = {1, *predicted.shape[1:], *expected.shape[1:]}
    rows = next(n for n in count(len(predicted)) if n not in others)
    message = (
        f"The loss broadcasts predictions of shape {predicted.shape} against targets of shape "
        f"{expected.shape}, so that it compares different rows. A single column arrives as a "
        "vector. Give the model's outputs and the targets the same shape."
    )
    with Scope(predicted.dtype, Trace(predicted.dtype)) as scope:
        blanks = (np.zeros((rows, *x.shape[1:]), predicted.dtype) for x in (predicted, expected))
        variables = tuple(scope.variable(blank, example=True) for blank in blanks)
        try:
            outputs = call(loss, *map(Tracer, variables)).outputs
        except (TraceError, CheckError):
            return
        except ValueError as error:
            if "broadcast" in str(error) and predicted.shape != expected.shape:
                raise ValueError(message) from None
            return
    if _crosses_rows(outputs, variables):
        raise ValueError(message)


@lru_cache(maxsize=64)
def _crosses_rows(outputs: Nodes, variables: Nodes) -> bool:
    """Whether predictions alone meet targets alone, and each is repeated to fit the other."""
    sides = {(x.newest, x.newest) for x in variables}

    def crosses(node: Node) -> bool:
        repeated = {(x.oldest, x.newest) for x in node.args if x.size < node.size}
        return node.op in ELEMENTWISE and sides <= repeated

    return any(map(crosses, walk(outputs)))


def check_values(loss: Loss, predict: Callable[[Array], Array], inputs: Array, y: Array) -> None:
    """A loss's checks vanish from compiled code. Here they see every target, and a few outputs."""
    sample = np.stack([predict(row) for row in inputs[:: -(-len(inputs) // _SAMPLED)]])
    sample = np.where(sample == 0, 1e-30, as_floats(sample))  # lest it be taken for one-hot rows
    step = max(2, _AT_A_TIME // sample[0].size)
    predicted = np.resize(sample, (min(step, len(y)), *sample.shape[1:]))
    for start in range(0, len(y), step):
        part = as_floats(y[start : start + step], sample.dtype)
        try:
            with np.errstate(all="ignore"):
                loss(as_vector(predicted[: len(part)]), as_vector(part))
        except CheckError:
            raise
        except (ValueError, IndexError, TypeError):
            return  # a loss that works only when traced, or on a batch; it has run as such already
