"""A keyword that a function doesn't take gets an error that shows the right call."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def guard_keywords(advice: Mapping[str, str]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """`advice` has what to write for each usual slip, with `{}` for the value that was given."""

    def guard(f: Callable[P, R]) -> Callable[P, R]:
        known = inspect.signature(f).parameters

        @wraps(f)
        def checked(*args: P.args, **options: P.kwargs) -> R:
            for name in (name for name in options if name not in known):
                value = options[name] if isinstance(options[name], (int, float)) else "..."
                right = (
                    f"Write {advice[name].format(value)}."
                    if name in advice
                    else f"It takes {', '.join(known)}."
                )
                raise TypeError(f"{f.__name__} has no option {name}. {right}")
            return f(*args, **options)

        return checked

    return guard
