"""This speeds up an objective of one vector: it is compiled, or scored on blocks of guesses.

An objective that can't be quoted is called as it is, one vector at a time.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator
from itertools import accumulate, chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from funcnet.native.compiled import fastest
from funcnet.native.run.rows import map_rows
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.quote import Expression, quote

Objective = Callable[[Array], Any]

_MOST_NUMBERS = 1 << 19  # in a block of guesses
_GROWTH = 8  # from one block to the next, so that an easy search stays short


class History(NamedTuple):
    best: Array
    losses: list[float]
    steps: int


def sped_up(f: Objective, *, example: Array, calls: float) -> Objective:
    """The quickest form of `f` for so many calls."""
    quoted = _quoted_or_none(f, example)
    return fastest(quoted, calls) if quoted else f


def in_blocks(search: Callable[..., Array]) -> Callable[..., History]:
    """`random_search`, in which a guess is a block of rows, as good as the best of them.

    `sample(rng, count)` draws the rows, and `start` is tried first. The history is that of a search
    row by row: it has the loss of each row that beat all before it, up to the first good enough.
    """

    def search_blocks(
        f: Objective,
        *,
        start: Array,
        sample: Callable[[np.random.Generator, int], Array],
        threshold: float,
        max_tries: int,
        seed: int,
    ) -> History:
        quoted = _quoted_or_none(f, start)
        most = max(1, _MOST_NUMBERS // len(start)) if quoted else 1
        count, spans = _spans(min(int(max_tries), sys.maxsize), most)
        losses: list[float] = []
        begin = end = best_row = 0

        def next_block(rng: np.random.Generator) -> Array:
            nonlocal begin, end
            begin, end = next(spans)
            return sample(rng, end - begin) if begin else start[None]

        def least_loss(block: Array) -> float:
            nonlocal best_row
            values = map_rows(quoted, block) if quoted else np.array([*map(f, block)], float)
            for best_row in _records(values, losses[-1] if losses else math.inf):
                losses.append(float(values[best_row]))
                if losses[-1] <= threshold:
                    break
            return float(np.fmin.reduce(values))

        block = search(least_loss, next_block, threshold=threshold, max_tries=count, seed=seed)
        tries = begin + best_row + 1 if losses[-1] <= threshold else end
        return History(block[best_row].copy(), losses, tries)

    return search_blocks


def _records(values: Array, least: float) -> list[int]:
    """The places of the values that are below `least`, and below all before them."""
    before = np.fmin.accumulate(np.append(least, values))[:-1]
    return [int(i) for i in np.flatnonzero(values < before)]


def _spans(tries: int, most: int) -> tuple[int, Iterator[tuple[int, int]]]:
    """How many blocks there are, and where each begins and ends. They grow from 1 row to `most`."""
    sizes = [size for k in range(most.bit_length()) if (size := _GROWTH**k) <= most]
    *early, grown = accumulate(sizes, initial=0)
    begins = [begin for begin in early if begin < tries], range(grown, tries, most)
    return sum(map(len, begins)), pairwise(chain(*begins, [tries]))


def _quoted_or_none(f: Objective, example: Array) -> Expression | None:
    try:
        return quote(f, example)
    except TraceError:
        return None
