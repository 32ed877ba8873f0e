"""These macros stand for `x[key]`, `x[key] = value` and `np.add.at`. A write gives a new array."""

import math
import operator
from typing import Any, NamedTuple

import numpy as np

from funcnet.symbolic.errors import STACK_ADVICE, refusal
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.lookup import (
    arange,
    position,
    position_value,
    put,
    put_as_choice,
    scatter,
    take,
)
from funcnet.symbolic.expression.nodes import (
    BOOL,
    DOUBLE,
    INT,
    Array,
    DType,
    Node,
    Shape,
    apply,
    make,
)
from funcnet.symbolic.expression.reductions import reduce
from funcnet.symbolic.expression.views import (
    VIEWS,
    Region,
    broadcast,
    concatenate,
    cut,
    reshape,
    transpose,
)
from funcnet.symbolic.expression.writes import SMALL, is_small_part, unshaped
from funcnet.symbolic.tracing.foreign import plain_array
from funcnet.symbolic.tracing.overlay import overlaid
from funcnet.symbolic.tracing.trace import Traced, current, holds_tracer, lift, promote
from funcnet.symbolic.tracing.whole import converted_to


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
    return transpose(take(*_in_state(table.rows, table.positions)), table.order)


def _in_state(rows: Node, positions: Node) -> tuple[Node, Node]:
    """Turn the table and positions of `a[i][j]` into those of `a[i, j]`, for a loop's large state.

    Reading one number then doesn't copy its row. The same goes for the places of a state's numbers.
    """
    row = unshaped(rows)
    if row.op != "take" or row.args[1].size > 1 or (table := row.args[0]).size <= SMALL:
        return rows, positions
    if not (current().is_state(table) or unshaped(table).op == "arange"):
        return rows, positions
    merged = reshape(table, (table.shape[0] * rows.shape[0], *rows.shape[1:]))
    return merged, reshape(row.args[1], ()) * rows.shape[0] + positions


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
    """Return a value that Python must know now, or refuse if the trace has only an example."""
    trace = current()
    value = trace.peek(node)
    if node in trace.examples:
        raise refusal(
            f"A traced value can't {use}: the quoted expression must hold for every value. "
            "For a mask, write np.where(condition, a, b); for a count of turns, until, or "
            "an `if` in a longer fold; for a slice, a[i + np.arange(n)]. To index, "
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
            at = entry if entry in positions else int(position_value(entry, len(positions)))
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
    """Expand `...`, and turn each mask into the positions where it is true."""
    masks = [isinstance(entry, np.ndarray) and entry.dtype == BOOL for entry in entries]
    used = [
        entry.ndim if mask else int(entry is not None and entry is not Ellipsis)
        for entry, mask in zip(entries, masks, strict=True)
    ]
    dots = sum(entry is Ellipsis for entry in entries)
    if sum(used) > x.ndim or dots > 1:
        raise IndexError(f"Expected at most {x.ndim} indices and one `...` for shape {x.shape}.")
    spare, expanded, axis = x.ndim - sum(used), list[Any](), 0
    for entry, mask, count in zip(entries, masks, used, strict=True):
        if mask and (not count or entry.shape != x.shape[axis : axis + count]):
            raise IndexError(f"A mask of shape {entry.shape} doesn't fit {x.shape} at axis {axis}.")
        expanded += entry.nonzero() if mask else [slice(None)] * spare if entry is ... else [entry]
        axis += spare if entry is Ellipsis else count
    return expanded + [slice(None)] * (0 if dots else spare)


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


def converted(value: Any, dtype: DType) -> Node:
    return promote(value, least=dtype)[0] if dtype == DOUBLE else converted_to(lift(value), dtype)


def fitted(value: Node, shape: Shape) -> Node:
    """`value`, broadcast to the part that it is assigned to. Leading axes of length 1 may go."""
    own = value.shape
    while len(own) > len(shape) and own[0] == 1:
        own = own[1:]
    pairs = zip(own[::-1], shape[::-1], strict=False)
    if len(own) > len(shape) or any(n not in (1, wanted) for n, wanted in pairs):
        raise ValueError(
            f"Expected a value that broadcasts to shape {shape} for this assignment, "
            f"but got shape {value.shape}."
        )
    return broadcast(reshape(value, own), shape)


def assigned(x: Node, key: Any, value: Node) -> Node:
    if masked := _by_traced_mask(x, key, value):
        return masked
    selection = select(x, key)
    if selection.lookups and _is_sparse(x, selection):
        return _put_at(x, selection, value)
    return _changed(x, selection, value, _with_rows_set)


def _is_sparse(x: Node, selection: Selection) -> bool:
    """Whether a write is worth a `put`: its positions are traced, or it is made in each turn."""
    is_traced = any(at.newest >= 0 for at in selection.lookups.values())
    return x.size > SMALL and (is_traced or current().is_state(x))


def _put_at(x: Node, selection: Selection, value: Node) -> Node:
    """Write whole rows if the leading axes are looked up, and otherwise single numbers."""
    table, positions, axes, order = _looked_up(x, selection)
    rows, distinct = _as_rows(value, table, positions, order), positions.size == 1
    if unshaped(table) is not unshaped(x) or axes != sorted(axes):
        places = _looked_up(arange(x.shape), selection).rows
        table, positions = reshape(x, (x.size,)), take(places, positions)
    rows = reshape(rows, (positions.size, *table.shape[1:]))
    new = put(table, reshape(positions, rows.shape[:1]), rows, distinct=distinct)
    return reshape(new, x.shape) if rows.size else x


def assigned_in_view(x: Node, view: Node, key: Any, value: Node) -> Node | None:
    """Return `x` after `view[key] = value`, if that writes a small part of both. Else None."""

    def places_of(y: Node) -> Node | None:
        if unshaped(y) is unshaped(x):
            return arange(y.shape)
        inner = places_of(y.args[0]) if y.op in (*VIEWS, "take") else None
        return inner and make(y.op, (inner, *y.args[1:]), y.params, y.shape, INT)

    if not (gives_view(key) and (places := places_of(view))):
        return None
    if not (0 < (at := index(places, key)).size < view.size and is_small_part(at.size, x)):
        return None
    flat = (reshape(y, (y.size,)) for y in (x, at, fitted(value, at.shape)))
    return reshape(put(*flat, distinct=True), x.shape)


def _looked_up(x: Node, selection: Selection) -> Table:
    return as_lookup(reshape(cut(x, selection.region), selection.shape), selection)


def _as_rows(value: Node, table: Node, positions: Node, order: list[int]) -> Node:
    found = positions.shape + table.shape[1:]
    return transpose(fitted(value, tuple(found[i] for i in order)), np.argsort(order).tolist())


def added_at(x: Node, key: Any, value: Node) -> Node:
    """As `x[key] += value`, but a position that is repeated gets every one of its values."""
    selection = select(x, key)
    if not selection.lookups:
        return assigned(x, key, reshape(cut(x, selection.region), selection.shape) + value)
    return _changed(x, selection, value, lambda t, at, rows: t + scatter(rows, at, t.shape[0]))


def few_places(x: Node, key: Any) -> Node | None:
    """Return the places of `x[key]`, if they are a few of a loop's large state."""
    if x.size <= SMALL or not current().is_state(x):
        return None
    return at if (at := index(arange(x.shape), key)).size <= SMALL else None


def totals_at(at: Node, value: Node) -> Node:
    """For each of these places, the sum of the values for all that equal it."""
    n = at.size
    is_same = apply("equal", reshape(at, (n, 1)), reshape(at, (n,)))
    terms = where(is_same, reshape(fitted(value, at.shape), (n,)), 0)
    return reshape(reduce("sum", terms, [1]), at.shape)


def _changed(x: Node, selection: Selection, value: Node, change: Any) -> Node:
    """Write `value` at a selection, by undoing the steps of indexing. `change` sets the rows."""
    old = cut(x, selection.region)
    if not selection.lookups:
        piece = reshape(fitted(value, selection.shape), old.shape)
        return overlaid(x, [selection.region], [piece], current().is_state(x))
    table, positions, axes, order = _looked_up(x, selection)
    if not (rows := _as_rows(value, table, positions, order)).size:
        return x
    count = positions.size
    table = change(table, reshape(positions, (count,)), reshape(rows, (count, *table.shape[1:])))
    new = transpose(
        reshape(table, tuple(selection.shape[i] for i in axes)), np.argsort(axes).tolist()
    )
    return overlaid(x, [selection.region], [reshape(new, old.shape)])


def _with_rows_set(table: Node, positions: Node, rows: Node) -> Node:
    """Return the table with these rows set. Where a position is repeated, its last row stays."""
    if positions.size == 1 or positions.newest >= 0:
        return put_as_choice(put(table, positions, rows, distinct=False))
    sources = np.arange(count := table.shape[0])  # no variable is beneath them, so they are known
    sources[current().peek(positions)] = count + np.arange(positions.size)
    return take(concatenate([table, rows], 0), lift(sources))


def _by_traced_mask(x: Node, key: Any, value: Node) -> Node | None:
    """Assign through one traced mask among slices, or return None if the key isn't that.

    The value must be the same however many entries the mask selects.
    """
    parts = parts_of_key(key)
    others = [i for i, part in enumerate(parts) if not (isinstance(part, slice) or part is ...)]
    if len(others) != 1 or not holds_tracer(parts[at := others[0]]):
        return None
    mask = lift(parts[at])
    if mask.dtype != BOOL:
        return None
    expanded = (*parts[:at], *[slice(None)] * mask.ndim, *parts[at + 1 :])
    region = select(x, expanded).region
    old = cut(x, region)
    axis = at + (x.ndim - len(expanded)) * any(part is ... for part in parts[:at])
    before, after = old.shape[:axis], old.shape[axis + mask.ndim :]
    if old.shape != before + mask.shape + after:
        raise IndexError(f"A mask of shape {mask.shape} doesn't fit {x.shape} at axis {axis}.")
    if value.ndim > len(after) and value.shape[-1 - len(after)] != 1:
        return None
    new = reshape(fitted(value, (*before, 1, *after)), before + (1,) * mask.ndim + after)
    return overlaid(x, [region], [where(reshape(mask, mask.shape + (1,) * len(after)), new, old)])
