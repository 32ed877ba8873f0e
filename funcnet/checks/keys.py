"""The arguments of the functions that draw random numbers."""

import reprlib
from functools import reduce
from typing import Any

import numpy as np

from funcnet.checks.guards import whole_number
from funcnet.symbolic.expression.nodes import INT, Array, Shape, apply
from funcnet.symbolic.tracing.draws import hashed
from funcnet.symbolic.tracing.trace import lift
from funcnet.symbolic.tracing.tracer import as_array, is_traced, traced
from funcnet.symbolic.tracing.whole import checked, converted_to
from funcnet.symbolic.trees import leaves


def as_key(key: Any) -> Array:
    """One int64 for a whole number or a tuple of them. Their count is hashed too."""
    numbers = [_whole(part, key) for part in (leaves(key) if isinstance(key, tuple) else [key])]
    return reduce(hashed, numbers, hashed(0, len(numbers)))


def _whole(part: Any, key: Any) -> Array:
    """A float will do if it is whole, since that is how `compiled` hands a function its seed."""
    number = as_array(part)
    if not number.ndim and is_traced(number):
        x = lift(number)
        if x.dtype.kind == "f":
            x = checked(apply("equal", x, apply("floor", x)), "fraction", x)
        return traced(converted_to(x, INT))
    if (
        number.ndim
        or number.dtype.kind not in "biuf"
        or not (abs(number) < 2**63 and number % 1 == 0)
    ):
        raise ValueError(
            f"Expected a key that is a whole number below 2**63, or a tuple of them, but got "
            f"{reprlib.repr(key)}. For many numbers at once, give a shape: normal(key, 100)."
        )
    return number.astype(INT)


def as_shape(shape: Any) -> Shape:
    return tuple(whole_number("each length", n, least=0) for n in np.atleast_1d(shape).tolist())
