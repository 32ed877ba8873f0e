"""Which rows go into which step."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from funcnet.native.runtime import runtime
from funcnet.symbolic.expression.nodes import INT, Array

_SHUFFLED_TOGETHER = 1 << 15  # rows: short epochs are shuffled many at a time


def steps_per_epoch(rows: int, size: int) -> int:
    return -(-rows // size)


def batches(rows: int, size: int, seed: int | None, epoch: int) -> Callable[[int], Array]:
    """A closure that gives the row numbers for each of the next so many steps, from `epoch` on.

    An epoch's order depends only on the seed and the epoch's number; with no seed, it is the rows'
    own. Its last batch is topped up from its first, so that one compiled step serves every batch.
    Each call writes over the last one's result, since fresh memory costs more than the shuffle.
    """
    blocks = _shuffled(rows, size, seed, epoch)
    waiting = room = np.zeros((0, size), INT)

    def following(steps: int) -> Array:
        nonlocal waiting, room
        room, have = room if steps <= len(room) else np.empty((steps, size), INT), 0
        while have < steps:
            waiting = waiting if len(waiting) else next(blocks)
            part, waiting = waiting[: steps - have], waiting[steps - have :]
            room[have : (have := have + len(part))] = part
        return room[:steps]

    return following if size < rows else lambda steps: np.zeros((steps, 0), int)


def _shuffled(rows: int, size: int, seed: int | None, epoch: int) -> Iterator[Array]:
    together, length = 1 + _SHUFFLED_TOGETHER // (rows + 100), steps_per_epoch(rows, size) * size
    for block in count(epoch // together):
        if seed is None:
            orders = np.tile(np.arange(length), (together, 1))
        else:
            state = np.random.SFC64([seed, block]).state["state"]["state"]
            orders = np.empty((together, length), INT)
            runtime().shuffle(state.ctypes.data, orders.ctypes.data, rows, length, together)
        orders[:, rows:] = orders[:, : length - rows]
        yield orders[max(0, epoch - block * together) :].reshape(-1, size)
