"""Choosing a secant's step: short enough to follow the curve, long enough to outweigh rounding."""

import inspect
import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from funcnet.symbolic.errors import refusal
from funcnet.symbolic.numbers import as_number
from funcnet.symbolic.tracing.tracer import is_traced

_DIGITS = 1e-8  # the relative error at which the search is content
_SHRINK = 7.3  # no round number, so that two steps are never both in tune with a wave
_bare = lru_cache(maxsize=4)(inspect.unwrap)


class Secant(NamedTuple):
    slope: float
    bend: float  # the slope on the right, less the slope on the left
    noise: float  # what rounding may have added to each
    error: float = math.inf
    kink: bool = False


@np.errstate(all="ignore")
def best_secant(secant_slope: Callable[..., float], f: Callable[[float], Any], x: float) -> Secant:
    """The central `secant_slope` at `x` with the least error that can be found, and that error."""
    slope = _bare(secant_slope)  # its guard would only repeat what is checked here
    if is_traced(middle := f(x)) or is_traced(x):
        raise refusal("The search for a secant's step can't be traced. Give one, as in dx=1e-5.")
    epsilon = 2.0**-23 if getattr(middle, "dtype", 0) == "float32" else 2.0**-52
    if not math.isfinite(middle := as_number(middle)):
        raise ValueError(f"Expected a finite value at {x!r}, but got {middle}. Start elsewhere.")

    def secant(dx: float) -> Secant:
        left, right = x - dx, x + dx
        low, high = _value_or_nan(f, left), _value_or_nan(f, right)
        known = {left: low, x: middle, right: high}.__getitem__
        bend = slope(known, x, right) - slope(known, left, x)
        noise = 2 * epsilon * max(abs(low), abs(middle), abs(high)) / dx
        return Secant(slope(known, left, right), bend, noise)

    dx = 1e-4 * max(abs(x), 1)
    wide = secant(dx)
    # Near a value of 0, rounding inside `f` outweighs `noise`, and makes bends this faint.
    faint = 1e-4 * abs(wide.bend) if math.isfinite(wide.bend) else 0
    for _ in range(8):  # a gentle slope on a large value needs a longer step
        if not wide.noise * _SHRINK > _DIGITS * abs(wide.slope):
            break
        wider = secant(dx * _SHRINK**2)
        if not abs(wider.slope - wide.slope) <= wide.noise or (wide.bend and not wider.slope):
            break
        dx, wide = dx * _SHRINK**2, wider
    best = _narrowed(secant, wide, dx, 2 * math.ulp(x), faint)
    if not math.isfinite(best.slope):
        raise ValueError(
            f"Expected finite values on both sides of {x!r}, but found none. "
            "Move away from the edge of the function's domain."
        )
    return best


def _narrowed(
    secant: Callable[[float], Secant], wide: Secant, dx: float, least: float, faint: float
) -> Secant:
    """Shorten the step until two in a row agree, or until rounding has the upper hand."""
    best, best_score = wide, math.inf
    for _ in range(60):
        if (dx := dx / _SHRINK) < least:
            break
        narrow = secant(dx)
        gap, bend, allowed = abs(narrow.slope - wide.slope), abs(narrow.bend), 4 * narrow.noise
        settled = bend <= 2 * abs(wide.bend) + allowed  # if not, a feature lies between the points
        kink = bend > max(allowed, faint) and bend > abs(wide.bend) / 2
        error, size = gap + narrow.noise, abs(narrow.slope) + bend * kink
        score = error / size if size else math.inf if error else 0
        if settled and math.isfinite(error) and (score < best_score or best_score == math.inf):
            chosen = wide if gap <= narrow.noise else narrow
            best, best_score = Secant(chosen.slope, narrow.bend, chosen.noise, error, kink), score
        if settled and (best_score <= _DIGITS or gap <= narrow.noise):
            break
        wide = narrow
    return best


def _value_or_nan(f: Callable[[float], Any], x: float) -> float:
    """A trial point may lie outside the function's domain."""
    try:
        value = f(x)
    except (ValueError, ArithmeticError):
        return math.nan
    if type(value) is float:
        return value
    return math.nan if isinstance(value, complex) else as_number(value)
