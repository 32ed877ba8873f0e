"""Random search: guess until a guess is good enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from toolz import mapcat, partition_all

from funcnet.checks.convergence import warn_ran_out
from funcnet.checks.options import real_number, whole_number
from funcnet.checks.secants import as_number
from funcnet.learn.slopes import Function

IN_FLIGHT = 64  # an executor's `map` takes all that it is given, so it is given this many at a time


def random_search(
    f: Function,
    sample: Callable[[np.random.Generator], Any],
    *,
    threshold: float = 5e-5,
    max_tries: int = 50_000_000,
    seed: int = 0,
    map: Callable[..., Iterable[Any]] = map,
) -> Any:
    """The first draw of `sample(rng)` for which `f` is within `threshold`.

    >>> random_search(lambda n: abs(n * n - 49), lambda rng: int(rng.integers(100)))
    7
    """
    rng = checked_generator(threshold, max_tries, seed)
    draws = (sample(rng) for _ in range(int(max_tries)))
    scored = mapcat(
        lambda some: zip(map(f, some), some, strict=True), partition_all(IN_FLIGHT, draws)
    )
    return first_within(threshold, scored)


def first_within(threshold: float, scored: Iterable[tuple[Any, Any]]) -> Any:
    least, best = math.inf, None
    for value, draw in scored:
        if (value := as_number(value)) <= threshold:
            return draw
        if value < least:
            least, best = value, draw
    if least == math.inf:
        raise ValueError("Expected a finite value for some draw, but got none. Check the function.")
    warn_ran_out(f"No draw got within {threshold:g}, only {least:g}. Raise max_tries or threshold.")
    return best


def checked_generator(threshold: float, max_tries: int, seed: int) -> np.random.Generator:
    if threshold != -math.inf:
        real_number("threshold", threshold, least=-math.inf)
    whole_number("max_tries", max_tries)
    return np.random.default_rng(whole_number("seed", seed, least=0))
