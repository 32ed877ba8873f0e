"""This takes rows from the arguments of `mapcar` and the loops, which may be dicts or frames.

A frame's row loses its labels on the way to a closure, so the labels are checked here.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from contextlib import AbstractContextManager
from contextvars import ContextVar
from copy import copy
from itertools import combinations
from typing import Any

import numpy as np

from funcnet.symbolic.errors import scoped
from funcnet.symbolic.expression.nodes import INT
from funcnet.symbolic.tracing.trace import Traced, kind_of, lift
from funcnet.symbolic.tracing.tracer import as_array, is_traced, traced

# The columns of the frames whose rows a trainer, `mapcar` or a loop is handing out.
frames_in_use: ContextVar[tuple[tuple[Any, ...], ...]] = ContextVar("frames_in_use", default=())


def columns_of(rows: Any) -> tuple[Any, ...] | None:
    """The names of a frame's columns. A list of Series with text labels counts as a frame."""
    if are_series(rows) and all(isinstance(name, str) for name in rows[0].index):
        return tuple(rows[0].index)
    return tuple(getattr(rows, "columns", ())) or None


def are_series(rows: Any) -> bool:
    first = rows[0] if isinstance(rows, (list, tuple)) and rows else None
    return hasattr(first, "iloc") and all(getattr(row, "ndim", 0) == 1 for row in rows)


@scoped
def reading_frames(*columns: Any) -> Iterator[None]:
    """Note that rows with these columns are being handed out. Each may be None, or a dict."""

    def each(names: Any) -> list[tuple[Any, ...]]:
        if isinstance(names, dict):
            return [x for part in names.values() for x in each(part)]
        return [names] if names else []

    token = frames_in_use.set((*frames_in_use.get(), *each(dict(enumerate(columns)))))
    try:
        yield
    finally:
        frames_in_use.reset(token)


def check_column_order(columns: tuple[Any, ...]) -> None:
    """Refuse unnamed numbers from a frame whose order isn't that of a closure's `columns`."""
    for names in frames_in_use.get():
        if names != columns and set(names) == set(columns):
            raise ValueError(
                f"Expected the columns in the order {list(columns)}, which a scaler or a predict "
                f"in this function was made with, but the rows have {list(names)}. A row comes "
                f"without its names, so select them first: frame[{list(columns)}]."
            )


def check_aligned(named: Mapping[str, Any]) -> None:
    """Refuse pandas objects that would be paired differently by position and by label."""
    indexed = [(name, x.index) for name, x in named.items() if hasattr(x, "iloc")]
    for (first, labels), (name, others) in combinations(indexed, 2):
        if not labels.equals(others) and Counter(labels) == Counter(others):
            raise ValueError(
                f"Expected rows in one order, but the indexes of {first} and {name} hold the same "
                "labels in different orders. To pair them by label, write y.loc[x.index]; to pair "
                "them by position, y.to_numpy()."
            )


def map_parts(f: Callable[[Any], Any], rows: Any) -> Any:
    return {key: map_parts(f, x) for key, x in rows.items()} if isinstance(rows, dict) else f(rows)


def parts_of(arguments: Iterable[Any]) -> list[Any]:
    return [
        part for x in arguments for part in (parts_of(x.values()) if isinstance(x, dict) else [x])
    ]


def with_parts(arguments: Iterable[Any], parts: Iterable[Any]) -> list[Any]:
    """Arguments like these, that have other parts."""
    others = iter(parts)
    return [map_parts(lambda _: next(others), x) for x in arguments]


def count_rows(name: str, arguments: Iterable[Any]) -> tuple[int, tuple[Any, ...]]:
    """How many rows there are, and the arguments, with any iterators listed."""

    def sized(rows: Any) -> Any:
        if not isinstance(rows, Iterable) or getattr(rows, "ndim", 1) == 0:
            raise TypeError(
                f"{name} needs rows, such as an array, a list or a range, but got {rows!r}. "
                "For a number of turns, write range(n)."
            )
        return rows if isinstance(rows, Sized) else list(rows)

    arguments = tuple(map_parts(sized, x) for x in arguments)
    counts = list(map(len, parts_of(arguments)))
    if len(set(counts)) != 1:
        raise ValueError(
            f"{name} needs equally many rows in each argument, but got {counts or 'no rows'}. "
            "Cut them to one length; for a number of turns, pass range(n)."
        )
    check_aligned({f"argument {i + 1}": x for i, x in enumerate(parts_of(arguments))})
    return counts[0], arguments


def reading(arguments: tuple[Any, ...]) -> AbstractContextManager[None, None]:
    """Note the columns of these arguments, for as long as their rows are handed out."""
    parts = parts_of(arguments)
    labels = {tuple(row.index) for x in parts if are_series(x) for row in x if hasattr(row, "iloc")}
    return reading_frames(*map(columns_of, parts), *labels)


def each_row(arguments: tuple[Any, ...]) -> Iterator[Any]:
    """A row of each argument, in turn. An array or a list is a copy, as it is when it is traced."""
    rows = zip(*map(_rows_in, parts_of(arguments)), strict=True)
    has_dicts = any(isinstance(x, dict) for x in arguments)
    return (with_parts(arguments, row) for row in rows) if has_dicts else rows


def _rows_in(part: Any) -> Iterable[Any]:
    if isinstance(part, range):
        return part
    part = part.to_numpy() if hasattr(part, "columns") else part
    return (as_int64(copy(row) if isinstance(row, (np.ndarray, list)) else row) for row in part)


def as_int64(rows: Any) -> Any:
    """Whole numbers as int64, so that arithmetic on pixels doesn't wrap at 256."""
    if not isinstance(kind_of(rows), np.dtype):
        return rows
    if isinstance(rows, Traced):
        return traced(lift(rows))
    return rows.astype(INT) if np.max(rows, initial=0) < 2**63 else rows


def as_table(rows: Any) -> Any:
    """The rows as one array of numbers; or None, if they differ in shape or aren't numbers."""
    if isinstance(rows, range):
        return np.arange(rows.start, rows.stop, rows.step)
    try:
        table = as_array(rows if hasattr(rows, "__array__") else list(rows))
    except ValueError:
        return None
    if not is_traced(table) and table.dtype.kind != "b" and holds_only(rows, (int,)):
        table = table if table.dtype == INT else np.zeros(0, object)  # NumPy may have rounded
    return as_int64(table) if table.dtype.kind in "biuf" else None


def holds_only(rows: Any, types: tuple[type, ...]) -> bool:
    """Whether each row is one of Python's own numbers, of these types."""
    if isinstance(rows, range):
        return int in types
    return isinstance(rows, (list, tuple)) and bool(rows) and set(map(type, rows)) <= set(types)
