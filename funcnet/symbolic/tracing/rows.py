"""The arguments of `mapcar` and the loops. Each is rows, or a dict whose parts are rows."""

from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any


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
    return counts[0], arguments


def each_row(arguments: tuple[Any, ...]) -> Iterator[Any]:
    """A row of each argument, in turn. A frame's rows are those of its array."""
    parts = (x.to_numpy() if hasattr(x, "columns") else x for x in parts_of(arguments))
    rows = zip(*parts, strict=True)
    has_dicts = any(isinstance(x, dict) for x in arguments)
    return (with_parts(arguments, row) for row in rows) if has_dicts else rows
