"""Random search: guess until a guess is good enough."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from toolz import identity, juxt

from funcnet.checks.guards import Function, function, guard
from funcnet.checks.learning import SEARCHING, Map, in_flight
from funcnet.learn.convergence import ran_out


@guard(in_flight, sample=partial(function, example="lambda rng: rng.random()"), **SEARCHING)
def random_search(
    f: Function,
    sample: Callable[[np.random.Generator], Any],
    *,
    threshold: float = 5e-5,
    max_tries: int = 50_000_000,
    seed: int = 0,
    map: Map = map,
) -> Any:
    """The first guess of `sample(rng)` for which `f` is within `threshold`.

    `rng` is NumPy's generator for `seed`. After `max_tries`, the best guess so far comes back with
    a `ConvergenceWarning`. Give an executor's `map` to score guesses side by side, 64 at a time:
    the result is the same.

    >>> random_search(lambda n: abs(n * n - 49), lambda rng: int(rng.integers(100)))
    7
    """
    rng = np.random.default_rng(seed)
    guesses = (sample(rng) for _ in range(max_tries))
    best, least = None, np.inf
    for guess, value in map(juxt(identity, f), guesses):
        if value <= threshold:
            return guess
        if value < least:
            best, least = guess, value
    why = f"No draw got within {threshold:g}, only {least:g}."
    return ran_out(best, least, f"{why} Raise max_tries or threshold.")
