"""This detects arrays with rules of their own, which a plain array would lose."""

from itertools import chain
from typing import Any

import numpy as np

from funcnet.symbolic.expression.nodes import Array

_PLAIN = (np.generic, int, float, complex, str, list, tuple)
_RULES = ("__array_ufunc__", "__array_function__", "__add__", "__mul__")
_DEEPEST = 64  # NumPy's limit on axes, and an end to a list that holds itself

_MASKED = (
    "Expected a plain array, but got a masked array, whose hidden entries would be used. "
    "Fill them in with .filled(value), or drop them with .compressed()."
)


def has_own_arithmetic(value: Any) -> bool:
    """Whether it is like a pandas Series, which aligns by label, or a matrix, or has units."""
    kind = type(value)
    if kind is np.ndarray or issubclass(kind, _PLAIN):
        return False
    if issubclass(kind, np.ndarray):
        return any(getattr(kind, name) is not getattr(np.ndarray, name) for name in _RULES)
    return hasattr(kind, "__sub__") or hasattr(kind, "__array_ufunc__")


def own_arithmetic_message(value: Any) -> str:
    if isinstance(value, np.ma.MaskedArray):
        return _MASKED
    return (
        f"Expected a plain array or number, but got a {type(value).__name__}, which has arithmetic "
        "of its own. Convert it first, with .to_numpy(), .toarray(), np.asarray or float."
    )


def plain_array(value: Any) -> Array:
    """`np.asarray`, but a mask is never dropped, however deep in lists it is."""
    if type(value) is np.ndarray:
        return value
    level = [value]
    for _ in range(_DEEPEST):
        kinds = set(map(type, level))
        subclasses = (x for x in kinds if x is not np.ndarray and issubclass(x, np.ndarray))
        if any(issubclass(kind, np.ma.MaskedArray) for kind in subclasses):
            raise TypeError(_MASKED)
        if kinds.isdisjoint((list, tuple)):
            break
        level = list(chain.from_iterable(x for x in level if type(x) in (list, tuple)))
    return np.asarray(value)
