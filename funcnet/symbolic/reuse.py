"""Doing the costly things once: they are kept by what their ingredients compute.

A user's function is traced afresh each time, since what it captured may have changed. Only the
nodes that it gives, and the numbers in its arrays, say that it is the same.
"""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache
from typing import Any, TypeVar

from funcnet.symbolic.expression.nodes import Array, Node
from funcnet.symbolic.trees import leaves, structure_of

T = TypeVar("T")

_MOST_BYTES = 1 << 20  # of captured arrays, in one key
UNKNOWN = object()  # the key of what can't be told to be the same


def reused(make: Callable[[], T], *keys: Hashable) -> T:
    """`make()`, or what it gave for the same keys."""
    if UNKNOWN in keys:
        return make()
    kept: list[T] = _place(keys)
    if not kept:
        kept.append(make())
    return kept[0]


@lru_cache(maxsize=64)
def _place(keys: tuple[Hashable, ...]) -> list[Any]:
    return []


def kinds_of(arrays: Any) -> Hashable:
    return structure_of(arrays), *[(leaf.shape, leaf.dtype) for leaf in leaves(arrays)]


def numbers_key(captured: Mapping[Node, Array]) -> Hashable:
    if sum([array.nbytes for array in captured.values()]) > _MOST_BYTES:
        return UNKNOWN
    return tuple([array.tobytes() for array in captured.values()])
