"""Random search: guess until a guess is good enough."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from funcnet.checks.search import guard_search
from funcnet.learn.slopes import Function


@guard_search
def random_search(
    f: Function,
    sample: Callable[[np.random.Generator], Any],
    *,
    threshold: float = 5e-5,
    max_tries: int = 50_000_000,
    seed: int = 0,
    map: Callable[..., Iterable[Any]] = map,
) -> Any:
    """The first guess of `sample(rng)` for which `f` is within `threshold`.

    `rng` is NumPy's generator for `seed`. After `max_tries`, the best guess so far comes back with
    a `ConvergenceWarning`. Give an executor's `map` to score guesses side by side, 64 at a time:
    the result is the same.

    >>> random_search(lambda n: abs(n * n - 49), lambda rng: int(rng.integers(100)))
    7
    """
    rng = np.random.default_rng(seed)
    for _ in range(max_tries):
        guess = sample(rng)
        if f(guess) <= threshold:
            return guess
