"""This keeps arithmetic on whole numbers exact. It raises `OverflowError`, and never wraps.

Where intervals can't show that a result fits, the same arithmetic on floats estimates its size.
"""

from collections.abc import Callable

import numpy as np

from funcnet.symbolic.expression.checks import only_if
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.intervals import INT64, Interval, interval_of, is_exact, wrapped
from funcnet.symbolic.expression.nodes import DOUBLE, INT, DType, Node, apply, cast
from funcnet.symbolic.expression.views import full
from funcnet.symbolic.tracing.trace import current, floating

_LARGEST = 2.0**63 - 2.0**32  # with room for the estimate's own rounding


def interval(x: Node) -> Interval:
    return interval_of(x, current().intervals)


def checked(truth: Node, reason: int | str, x: Node) -> Node:
    """`x`, with a check that the trace makes even if `x` is never used."""
    result = only_if(truth, reason, x)
    current().check(result.args[0])
    return result


def exactly(build: Callable[..., Node], *operands: Node) -> Node:
    """`build(*operands)`, checked for overflow if it is whole."""
    result = build(*operands)
    if result.dtype != INT or interval(result).fits(INT64):
        return result
    estimate = build(*(cast(x, DOUBLE) for x in operands))
    return checked(apply("absolute", estimate) < _LARGEST, "overflow", result)


def converted_to(x: Node, dtype: DType) -> Node:
    """`cast`, but a float that no int64 holds is refused."""
    if dtype != INT or x.dtype.kind != "f":
        return cast(x, dtype)
    return checked(apply("absolute", x) < _LARGEST, "overflow", cast(x, INT))


def checked_range(x: Node, dtype: DType) -> Node:
    """`x`, checked against the limits of a narrower type of whole numbers."""
    limits = limits_of(dtype)
    if interval(x).fits(limits):
        return x
    result = checked((x >= limits.low) & (x <= limits.high), "overflow", x)
    current().intervals[result] = limits
    return result


def limits_of(dtype: DType) -> Interval:
    return Interval(np.iinfo(dtype).min, min(np.iinfo(dtype).max, INT64.high))


def as_divisor(x: Node) -> Node:
    """Return a Python int with a check that it isn't 0, for dividing another Python number."""
    low, high = interval(x)
    return checked(apply("not_equal", x, 0), "zero", x) if low <= 0 <= high else x


def whole_power(base: Node, exponent: Node) -> Node:
    """Return a power of whole numbers. As in Python, it is a float for a negative exponent.

    So it is a float if the exponent is seen to go below 0, as `-k` does, and otherwise whole.
    """
    if base.op == "literal" and base.params[0] == -1:
        return 1 - 2 * apply("bitwise_and", exponent, 1)
    low, high = wrapped(interval(exponent))
    is_negated = "negative" in (exponent.op, *(x.op for x in exponent.args[1:2]))
    if low < 0 and (low > INT64.low // 2 or is_negated):
        result = floating(base) ** floating(exponent)
        return result if high <= 0 else checked(is_exact(result), "overflow", result)
    if low < 0:
        exponent = checked(exponent >= 0, "negative power", exponent)
    return exactly(lambda x: by_squaring(x, exponent, high), base)


def by_squaring(base: Node, exponent: Node, most: int) -> Node:
    result = full(1, base.shape, base.dtype)
    if exponent.op == "literal":
        for digit in f"{exponent.params[0]:b}":
            result = result * result * base if digit == "1" else result * result
        return result
    if most > 65:  # from 64 on, only the powers of 0, 1 and -1 fit
        exponent = apply("minimum", exponent, 64 + apply("bitwise_and", exponent, 1))
    for bit in range(max(1, min(most, 65).bit_length())):
        result = result * where(apply("bitwise_and", exponent, 1 << bit) > 0, base, 1)
        base = base * base
    return result
