"""A closure that remembers the call that made it, so that it prints and pickles as that call."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from funcnet.checks.guards import Function
from funcnet.symbolic.tracebacks import shorten_traceback

_MOST_SHOWN = 12  # numbers in an array that is printed in full


@dataclass(frozen=True, eq=False, repr=False)
class Made:
    """What `maker(*arguments)` gave."""

    __wrapped__: Function  # under this name, `inspect.signature` and so `quote` look through it
    maker: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self, *args: Any, **named: Any) -> Any:
        try:
            return self.__wrapped__(*args, **named)
        except Exception as error:
            shorten_traceback(error)
            raise

    def __repr__(self) -> str:
        return f"{self.maker.__name__}({', '.join(map(_shown, self.arguments))})"

    def __reduce__(self) -> tuple[Any, ...]:
        return self.maker, self.arguments


class MadeModel(Made):
    """What `network` gives: it takes weights. Its arguments are the activations."""


def _shown(value: Any) -> str:
    if callable(value):
        return getattr(value, "__name__", None) or repr(value)
    if not isinstance(value, np.ndarray):
        return repr(value)
    if value.size > _MOST_SHOWN:
        return f"<{' x '.join(map(str, value.shape))} weights>"
    text = np.array2string(value, separator=", ", formatter={"float_kind": "{:.4g}".format})
    return " ".join(text.split())
