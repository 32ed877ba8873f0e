"""The guard round random search: its options, its best guess, and an executor's `map`."""

from __future__ import annotations

import builtins
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from toolz import partition_all

from funcnet.checks.convergence import warn_ran_out
from funcnet.checks.guards import Formula, Function, guarding
from funcnet.checks.options import function, real_number, whole_number
from funcnet.checks.secants import as_number
from funcnet.symbolic.tracebacks import with_short_traceback

Map = Callable[..., Iterable[Any]]

IN_FLIGHT = 64  # an executor's `map` takes all that it is given, so it is given this many at a time


def guard_search(formula: Formula) -> Formula:
    """Watches each guess's value. Running out gives the best guess, and a warning."""

    @with_short_traceback
    @guarding(formula)
    def guarded(
        f: Function, sample: Function, *, threshold: float, max_tries: int, seed: int, map: Map
    ) -> Any:
        max_tries, seed = check_search(threshold, max_tries, seed)
        function("sample", sample, "lambda rng: rng.random()")
        if map is not builtins.map:
            f, sample = _scored_ahead(f, sample, max_tries, map)
        least, best = math.inf, None

        def watched(guess: Any) -> float:
            nonlocal least, best
            if (value := as_number(f(guess))) < least:
                least, best = value, guess
            return value

        found = formula(watched, sample, threshold=threshold, max_tries=max_tries, seed=seed)
        return found if least <= threshold else _ran_out(best, least, threshold)

    return guarded


def check_search(threshold: float, max_tries: int, seed: int) -> tuple[int, int]:
    """Gives `max_tries` and `seed` as ints."""
    if threshold != -math.inf:
        real_number("threshold", threshold, least=-math.inf)
    return whole_number("max_tries", max_tries), whole_number("seed", seed, least=0)


def _scored_ahead(f: Function, sample: Function, tries: int, map: Map) -> tuple[Function, Function]:
    """Stand-ins for `f` and `sample`, to be called by turns, which hand out what `map` scored."""
    pairs: Iterator[tuple[Any, Any]] | None = None
    value = None

    def scored(rng: np.random.Generator) -> Iterator[tuple[Any, Any]]:
        for some in partition_all(IN_FLIGHT, (sample(rng) for _ in range(tries))):
            yield from zip(some, map(f, some), strict=True)

    def next_guess(rng: np.random.Generator) -> Any:
        nonlocal pairs, value
        pairs = pairs or scored(rng)
        guess, value = next(pairs)
        return guess

    return lambda _: value, next_guess


def _ran_out(best: Any, least: float, threshold: float) -> Any:
    if least == math.inf:
        raise ValueError("Expected a finite value for some draw, but got none. Check the function.")
    warn_ran_out(f"No draw got within {threshold:g}, only {least:g}. Raise max_tries or threshold.")
    return best
