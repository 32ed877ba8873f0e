"""The labels of a data frame. A row loses them on its way to a closure, so they are checked."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from itertools import combinations
from typing import Any

from funcnet.symbolic.scopes import scoped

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
    """While rows with these columns are handed out. Each may be None, or a dict of columns."""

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
    """A closure that knows its `columns` has been given numbers that have no names."""
    for names in frames_in_use.get():
        if names != columns and set(names) == set(columns):
            raise ValueError(
                f"Expected the columns in the order {list(columns)}, which a scaler or a predict "
                f"in this function was made with, but the rows have {list(names)}. A row comes "
                f"without its names, so select them first: frame[{list(columns)}]."
            )


def check_aligned(named: Mapping[str, Any]) -> None:
    """Rows are paired by position. pandas would pair them by label, so the two must agree."""
    indexed = [(name, x.index) for name, x in named.items() if hasattr(x, "iloc")]
    for (first, labels), (name, others) in combinations(indexed, 2):
        if not labels.equals(others) and Counter(labels) == Counter(others):
            raise ValueError(
                f"Expected rows in one order, but the indexes of {first} and {name} hold the same "
                "labels in different orders. To pair them by label, write y.loc[x.index]; to pair "
                "them by position, y.to_numpy()."
            )
