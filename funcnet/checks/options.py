"""Checks on the range of an option. Each gives back the value that passed."""

import math
from numbers import Integral, Real
from typing import Any


def whole_number(name: str, value: Any, *, least: int = 1) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise ValueError(f"Expected {name} to be a whole number, {least} or more, not {value!r}.")
    return int(value)


def real_number(
    name: str, value: Any, *, least: float = 0, below: float = math.inf, strict: bool = False
) -> float:
    """A finite number from `least` (but not that, if `strict`) up to `below`."""
    number = (
        float(value)
        if isinstance(value, (float, Real)) and not isinstance(value, bool)
        else math.nan
    )
    if not (least <= number < below and math.isfinite(number)) or (strict and number == least):
        low = f" above {least:g}" if strict else f" from {least:g}" * (least > -math.inf)
        high = f" and below {below:g}" * (below < math.inf)
        raise ValueError(f"Expected {name} to be a finite number{low}{high}, not {value!r}.")
    return number


def function(name: str, value: Any, example: str) -> Any:
    if not callable(value):
        raise TypeError(f"Expected {name} to be a function, such as {example}, not {value!r}.")
    return value
