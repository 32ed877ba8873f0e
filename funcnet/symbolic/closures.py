"""A closure that remembers the call that made it, so that it prints and pickles as that call."""

import inspect
import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from funcnet.pickles import stored_call
from funcnet.symbolic.errors import shorten_traceback

Maker = TypeVar("Maker", bound=Callable[..., Any])

_MOST_SHOWN = 12  # numbers in an array that is printed in full


@dataclass(frozen=True, eq=False, repr=False)
class NamedClosure:
    """What `maker(*arguments, **options)` gave. Tools that look into it see `__wrapped__`."""

    call: Callable[..., Any]  # the closure, within its guard if it has one
    __wrapped__: Callable[..., Any]
    maker: str
    arguments: tuple[Any, ...]
    options: dict[str, Any] = field(default_factory=dict)

    def __call__(self, *args: Any, **named: Any) -> Any:
        try:
            return self.call(*args, **named)
        except Exception as error:
            shorten_traceback(error)
            raise

    def __getattr__(self, name: str) -> Any:
        if name not in ("__closure__", "__code__", "__name__"):
            raise AttributeError(f"{self.maker}'s closure has no attribute {name!r}")
        return getattr(inspect.unwrap(self), name)

    def __repr__(self) -> str:
        named = (f"{name}={_shown(value)}" for name, value in self.options.items())
        return f"{self.maker}({', '.join([*map(_shown, self.arguments), *named])})"

    def __reduce__(self) -> tuple[Any, ...]:
        return stored_call(self.maker, *self.arguments, **self.options)


def closure_maker(guard: Callable[..., Any] | None = None) -> Callable[[Maker], Maker]:
    """A decorator for a function that returns a closure, which then knows the call that made it.

    `guard(closure, *arguments)` gives the closure with checks on its own input.
    """

    def decorate(maker: Maker) -> Maker:
        @wraps(maker)
        def make(*args: Any, **options: Any) -> NamedClosure:
            closure = maker(*args, **options)
            call = guard(closure, *args, **options) if guard else closure
            return NamedClosure(call, closure, maker.__name__, args, options)

        return cast(Maker, make)

    return decorate


def _shown(value: Any) -> str:
    if callable(value) and not isinstance(value, NamedClosure):
        return getattr(value, "__name__", None) or repr(value)
    if not isinstance(value, np.ndarray):
        return reprlib.repr(value) if isinstance(value, str) else repr(value)
    if value.size > _MOST_SHOWN:
        return f"<{' x '.join(map(str, value.shape))} weights>"
    text = np.array2string(value, separator=", ", formatter={"float_kind": "{:.4g}".format})
    return " ".join(text.split())
