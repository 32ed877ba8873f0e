"""`x[key] = value` and `np.add.at`, as the new array that NumPy would leave in `x`."""

from typing import Any

import numpy as np

from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.lookup import arange, scatter, take
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, DType, Node, Shape, apply
from funcnet.symbolic.expression.views import broadcast, concatenate, cut, full, reshape, transpose
from funcnet.symbolic.tracing.indexing import Selection, as_lookup, parts_of_key, select
from funcnet.symbolic.tracing.overlay import overlaid
from funcnet.symbolic.tracing.sorting import order_of
from funcnet.symbolic.tracing.trace import current, holds_tracer, lift, promote
from funcnet.symbolic.tracing.whole import converted_to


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
    return _changed(x, select(x, key), value, _with_rows_set)


def added_at(x: Node, key: Any, value: Node) -> Node:
    """As `x[key] += value`, but a position that is repeated gets every one of its values."""
    selection = select(x, key)
    if not selection.lookups:
        return assigned(x, key, reshape(cut(x, selection.region), selection.shape) + value)
    return _changed(x, selection, value, lambda t, at, rows: t + scatter(rows, at, t.shape[0]))


def _changed(x: Node, selection: Selection, value: Node, change: Any) -> Node:
    """Undo the steps of indexing, one by one. `change` puts rows into a table."""
    old = cut(x, selection.region)
    if not selection.lookups:
        return overlaid(x, [selection.region], [reshape(fitted(value, selection.shape), old.shape)])
    table, positions, axes, order = as_lookup(reshape(old, selection.shape), selection)
    found = positions.shape + table.shape[1:]
    rows = transpose(fitted(value, tuple(found[i] for i in order)), np.argsort(order).tolist())
    if not rows.size:
        return x
    count = positions.size
    table = change(table, reshape(positions, (count,)), reshape(rows, (count, *table.shape[1:])))
    new = transpose(
        reshape(table, tuple(selection.shape[i] for i in axes)), np.argsort(axes).tolist()
    )
    return overlaid(x, [selection.region], [reshape(new, old.shape)])


def _with_rows_set(table: Node, positions: Node, rows: Node) -> Node:
    """Where a position is repeated, the last of its rows stays."""
    count, column = table.shape[0], (table.shape[0], *(1,) * (table.ndim - 1))
    if positions.size == 1:
        return where(apply("equal", arange(column), reshape(positions, ())), rows, table)
    if positions.newest < 0:  # no variable is beneath them, so they are known now
        sources = np.arange(count)
        sources[current().peek(positions)] = count + np.arange(positions.size)
        return take(concatenate([table, rows], 0), lift(sources))
    order = order_of(positions)
    rising = take(positions, order)
    following = concatenate([cut(rising, (range(1, rising.size),)), full(-1, (1,), INT)], 0)
    last = scatter(where(apply("not_equal", rising, following), order + 1, 0), rising, count)
    return take(
        concatenate([table, rows], 0), where(last > 0, last + (count - 1), arange((count,)))
    )


def _by_traced_mask(x: Node, key: Any, value: Node) -> Node | None:
    """One mask among slices, and a value that is the same however many entries it selects."""
    parts = parts_of_key(key)
    others = [i for i, part in enumerate(parts) if not (isinstance(part, slice) or part is ...)]
    if len(others) != 1 or not holds_tracer(parts[at := others[0]]):
        return None
    mask = lift(parts[at])
    if mask.dtype != BOOL:
        return None
    spelt = (*parts[:at], *[slice(None)] * mask.ndim, *parts[at + 1 :])
    region = select(x, spelt).region
    old = cut(x, region)
    axis = at + (x.ndim - len(spelt)) * any(part is ... for part in parts[:at])
    before, after = old.shape[:axis], old.shape[axis + mask.ndim :]
    if old.shape != before + mask.shape + after:
        raise IndexError(f"A mask of shape {mask.shape} doesn't fit {x.shape} at axis {axis}.")
    if value.ndim > len(after) and value.shape[-1 - len(after)] != 1:
        return None
    new = reshape(fitted(value, (*before, 1, *after)), before + (1,) * mask.ndim + after)
    return overlaid(x, [region], [where(reshape(mask, mask.shape + (1,) * len(after)), new, old)])
