"""`contextlib.contextmanager`, for a `with` block in which a user's function may raise.

contextlib assigns to the error's `__traceback__`, which a frozen dataclass refuses.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class _Scoped(AbstractContextManager[Any, None]):
    def __init__(self, generator: Any) -> None:
        self.generator = generator

    def __enter__(self) -> Any:
        return next(self.generator)

    def __exit__(self, *_: object) -> None:
        self.generator.close()


def scoped(f: Callable[P, Iterator[T]]) -> Callable[P, AbstractContextManager[T, None]]:
    """Make a context manager of a generator that yields once, and tidies up in a `finally`."""
    return wraps(f)(lambda *args, **options: _Scoped(f(*args, **options)))
