"""Linear algebra and SciPy's special functions on traced values."""

from collections.abc import Callable
from typing import Any

from funcnet.symbolic.expression.nodes import Node, apply
from funcnet.symbolic.tracing.trace import floating

# By name, so that SciPy is never imported here.
_SPECIAL: dict[str, Callable[..., Node]] = {"expit": lambda x: apply("sigmoid", floating(x))}


def scientific(f: Callable[..., Any]) -> Callable[..., Any] | None:
    """The macro for one of NumPy's or SciPy's functions, if it is among these."""
    return _SPECIAL.get(f.__name__)
