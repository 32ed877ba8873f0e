"""`x[key]` on a traced array, as NumPy means it: a slice, then a lookup."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from funcnet.symbolic.errors import STACK_ADVICE, refusal
from funcnet.symbolic.expression.lookup import position, position_value, take
from funcnet.symbolic.expression.nodes import BOOL, Array, Node, Shape
from funcnet.symbolic.expression.views import Region, cut, reshape, transpose
from funcnet.symbolic.tracing.foreign import plain_array
from funcnet.symbolic.tracing.trace import Traced, current, holds_tracer, lift


class Selection(NamedTuple):
    """What a key picks: a `region`, seen in a `shape`, and then positions along some axes."""

    region: Region
    shape: Shape
    lookups: dict[int, Node]
    adjacent: bool  # whether the key has those side by side


class Table(NamedTuple):
    """An array with the axes that are looked up merged into its rows."""

    rows: Node
    positions: Node
    axes: list[int]  # the array's axes, in the order that the table has them
    order: list[int]  # the axes of the rows that are taken, in the order that NumPy gives them


def index(x: Node, key: Any) -> Node:
    selection = select(x, key)
    x = reshape(cut(x, selection.region), selection.shape)
    if not selection.lookups:
        return x
    table = as_lookup(x, selection)
    return transpose(take(table.rows, table.positions), table.order)


def parts_of_key(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def is_static(key: Any) -> bool:
    """Whether it holds no array, and nothing traced."""
    return all(map(_is_plain_part, parts_of_key(key)))


def gives_view(key: Any) -> bool:
    """Whether NumPy would copy nothing. A single traced index counts as the int it stands for."""
    return type(key) is slice or all(
        not x.node.shape if isinstance(x, Traced) else _is_plain_part(x) for x in parts_of_key(key)
    )


def _is_plain_part(part: Any) -> bool:
    kind = type(part)
    return (
        kind is int or kind is slice or part is None or part is ... or issubclass(kind, np.integer)
    )


def decided(node: Node, use: str) -> Array:
    """A value that Python must know now. `gradient` knows it; `quote` has only an example."""
    trace = current()
    value = trace.peek(node)
    if node in trace.examples:
        raise refusal(
            f"A traced value can't {use}: the quoted expression must hold for every value. "
            "For a mask, write np.where(condition, a, b); for a count of turns, until. To index, "
            "leave out int(), and for a plain table or list write aref(table, i). "
            f"Capture a count or an axis in the closure. {STACK_ADVICE}"
        )
    return value


def select(x: Node, key: Any) -> Selection:
    entries = list(map(_entry, parts_of_key(key)))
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
    adjacent = fancy and looked_up[-1] - looked_up[0] < len(looked_up)
    return Selection(tuple(region), tuple(shape), lookups, adjacent)


def _entry(part: Any) -> Any:
    if part is None or part is Ellipsis or isinstance(part, slice) or type(part) is int:
        return part
    if isinstance(part, str):
        raise IndexError(
            f"Expected a position, but got the name {part!r}. A model is handed each row as an "
            "array, even from a frame: index it by position, or unpack it."
        )
    if holds_tracer(part):
        node = lift(part)
        return np.asarray(decided(node, "select by a mask")) if node.dtype == BOOL else node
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
    if isinstance(entry, Node):
        return current().check(position(entry, count))
    return lift(position_value(entry, count))


def as_lookup(x: Node, selection: Selection) -> Table:
    lookups = selection.lookups
    rest = [axis for axis in range(x.ndim) if axis not in lookups]
    rows = math.prod(x.shape[axis] for axis in lookups)
    table = reshape(transpose(x, [*lookups, *rest]), (rows, *(x.shape[axis] for axis in rest)))
    (first, positions), *others = lookups.items()
    for axis, more in others:
        positions = positions * x.shape[axis] + more
    n = positions.ndim
    before = first if selection.adjacent else 0  # NumPy leaves the new axes in place if they touch
    order = [*range(n, n + before), *range(n), *range(n + before, n + len(rest))]
    return Table(table, positions, [*lookups, *rest], order)
