"""`x[key]` on a traced array, as NumPy means it: a slice, then a lookup."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.symbolic.expression.lookup import position, position_value, take
from funcnet.symbolic.expression.nodes import BOOL, Array, Node
from funcnet.symbolic.expression.views import cut, reshape, transpose
from funcnet.symbolic.tracing.foreign import plain_array
from funcnet.symbolic.tracing.trace import holds_tracer, lift


def index(x: Node, key: Any, value_of: Callable[[Node], Array]) -> Node:
    """`value_of` gives a traced mask's value, on which the result's shape depends."""
    entries = [_entry(part, value_of) for part in (key if isinstance(key, tuple) else (key,))]
    fancy = any(isinstance(entry, (Node, np.ndarray)) for entry in entries)
    looked_up = [i for i, e in enumerate(entries) if isinstance(e, (Node, np.ndarray, int))]
    region: list[range] = []
    shape: list[int] = []
    lookups: dict[int, Node] = {}
    for entry in _one_for_each_axis(entries, x):
        if entry is None:
            shape.append(1)
            continue
        positions = range(x.shape[len(region)])
        if isinstance(entry, slice):
            region.append(positions[entry])
            shape.append(len(region[-1]))
        elif fancy:
            lookups[len(shape)] = _positions(entry, len(positions))
            region.append(positions)
            shape.append(len(positions))
        else:
            at = (
                entry if 0 <= entry < len(positions) else int(position_value(entry, len(positions)))
            )
            region.append(range(at, at + 1))
    x = reshape(cut(x, tuple(region)), tuple(shape))
    return _look_up(x, lookups, looked_up[-1] - looked_up[0] < len(looked_up)) if fancy else x


def _entry(part: Any, value_of: Callable[[Node], Array]) -> Any:
    if part is None or part is Ellipsis or isinstance(part, slice) or type(part) is int:
        return part
    if isinstance(part, str):
        raise IndexError(
            f"Expected a position, but got the name {part!r}. A model is handed each row as an "
            "array, even from a frame: index it by position, or unpack it."
        )
    if holds_tracer(part):
        node = lift(part)
        return np.asarray(value_of(node)) if node.dtype == BOOL else node
    return operator.index(part) if isinstance(part, np.integer) else plain_array(part)


def _one_for_each_axis(entries: list[Any], x: Node) -> list[Any]:
    """Spell out `...`, and turn each mask into the positions where it is true."""
    masks = [isinstance(entry, np.ndarray) and entry.dtype == BOOL for entry in entries]
    used = [
        entry.ndim if mask else int(entry is not None and entry is not Ellipsis)
        for entry, mask in zip(entries, masks, strict=True)
    ]
    dots = sum(entry is Ellipsis for entry in entries)
    if sum(used) > x.ndim or dots > 1:
        raise IndexError(f"Expected at most {x.ndim} indices and one `...` for shape {x.shape}.")
    spare, spelt, axis = x.ndim - sum(used), list[Any](), 0
    for entry, mask, count in zip(entries, masks, used, strict=True):
        if mask and (not count or entry.shape != x.shape[axis : axis + count]):
            raise IndexError(f"A mask of shape {entry.shape} doesn't fit {x.shape} at axis {axis}.")
        spelt += entry.nonzero() if mask else [slice(None)] * spare if entry is ... else [entry]
        axis += spare if entry is Ellipsis else count
    return spelt + [slice(None)] * (0 if dots else spare)


def _positions(entry: Any, count: int) -> Node:
    return position(entry, count) if isinstance(entry, Node) else lift(position_value(entry, count))


def _look_up(x: Node, lookups: dict[int, Node], adjacent: bool) -> Node:
    """Merge the indexed axes into the rows of a table, and take from it."""
    rest = [axis for axis in range(x.ndim) if axis not in lookups]
    rows = math.prod(x.shape[axis] for axis in lookups)
    table = reshape(transpose(x, [*lookups, *rest]), (rows, *(x.shape[axis] for axis in rest)))
    (first, positions), *others = lookups.items()
    for axis, more in others:
        positions = positions * x.shape[axis] + more
    found, n = take(table, positions), positions.ndim
    before = first if adjacent else 0  # NumPy leaves the new axes in place only if they touch
    return transpose(found, [*range(n, n + before), *range(n), *range(n + before, found.ndim)])
