"""What every guard has in common.

A guard is a decorator round one of the core's formulas. It checks and converts the arguments, calls
the formula, and tidies the result. `inspect.unwrap` gives the bare formula.
"""

from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeAlias, TypeVar, cast

Function: TypeAlias = Callable[[Any], Any]
Formula = TypeVar("Formula", bound=Callable[..., Any])


def guarding(formula: Formula) -> Callable[[Callable[..., Any]], Formula]:
    """`functools.wraps`, which also hands on the defaults, so that only the formula states them."""

    def decorate(guarded: Callable[..., Any]) -> Formula:
        guarded.__defaults__ = formula.__defaults__
        guarded.__kwdefaults__ = formula.__kwdefaults__
        return cast(Formula, update_wrapper(guarded, formula))

    return decorate
