"""This handles examples with parts: inputs and targets that are dicts of rows."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from funcnet.data.tables import check_counts, finite_rows, in_order, numbers
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, Array, DType
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.rows import check_aligned, check_column_order, columns_of, map_parts
from funcnet.symbolic.tracing.tracer import is_traced
from funcnet.symbolic.trees import leaves, map_leaves

Rows: TypeAlias = "Array | dict[Any, Rows]"
Columns: TypeAlias = "tuple[Any, ...] | dict[Any, Columns] | None"  # None for what is no frame
Names: TypeAlias = tuple[Columns, Columns]  # of the inputs and of the targets


class Dataset(NamedTuple):
    inputs: Rows
    targets: "Rows | None"
    columns: Names


class Tables(NamedTuple):
    """What a loss is taken on."""

    inputs: Rows
    targets: "Rows | None"
    sample_weight: Array | None  # None if all the rows count the same


def dataset(
    inputs: Any, targets: Any, dtype: DType = DOUBLE, prefix: str = "", known: Names = (None, None)
) -> Dataset:
    """Finite rows, equally many in every part. Frames are put in the order of `known` columns."""
    check_aligned(named(f"{prefix}inputs", inputs) | named(f"{prefix}targets", targets))
    x, x_columns = checked_rows(f"{prefix}inputs", inputs, dtype, known[0])
    if targets is None:
        return Dataset(x, None, (x_columns, None))
    y, y_columns = checked_rows(f"{prefix}targets", targets, dtype, known[1])
    check_counts(leaves(x)[0], leaves(y)[0], f"{prefix}targets")
    return Dataset(x, y, (x_columns, y_columns))


def checked_rows(
    name: str, given: Any, dtype: DType = DOUBLE, known: Columns = None
) -> tuple[Rows, Columns]:
    if not isinstance(given, Mapping):
        names = None if isinstance(known, dict) else known
        return finite_rows(name, in_order(given, names, name), dtype), names or columns_of(given)
    if not given:
        raise ValueError(f"Expected at least one part in {name}, but the dict is empty.")
    each = {
        key: checked_rows(f"{name}[{key!r}]", part, dtype, _under(known, key))
        for key, part in given.items()
    }
    rows = {key: part for key, (part, _) in each.items()}
    parts = named(name, rows)
    check_equally_many(parts)
    for label, part in parts.items():
        check_fits(label, part, _own_type(dtype, part))
    return rows, {key: columns for key, (_, columns) in each.items()}


def in_known_order(inputs: Any, targets: Any, known: Names) -> tuple[Any, Any]:
    """Return inputs and targets, with each frame's columns in their `known` order."""

    def ordered(name: str, given: Any, columns: Columns) -> Any:
        if isinstance(given, Mapping):
            return {k: ordered(f"{name}[{k!r}]", x, _under(columns, k)) for k, x in given.items()}
        return in_order(given, None if isinstance(columns, dict) else columns, name)

    return ordered("inputs", inputs, known[0]), ordered("targets", targets, known[1])


def _under(columns: Columns, key: Any) -> Columns:
    return columns.get(key) if isinstance(columns, dict) else None


def named(name: str, rows: Any) -> dict[str, Any]:
    """Each part, under the words that pick it out, such as `inputs['user']`."""
    if not isinstance(rows, dict):
        return {name: rows}
    inner = (named(f"{name}[{key!r}]", part) for key, part in rows.items())
    return {label: part for parts in inner for label, part in parts.items()}


def check_equally_many(parts: Mapping[str, Array]) -> None:
    (first, rows), *others = parts.items()
    for name, part in others:
        if len(part) != len(rows):
            raise ValueError(
                f"Expected equally many rows in every part, but {first} has {len(rows)} and "
                f"{name} has {len(part)}. Give each part one row for each example."
            )


def matched(name: str, given: Any, like: Any) -> Any:
    """Return `given` in the order of the keys of `like`, or refuse it if its keys differ."""
    wanted = list(like) if isinstance(like, dict) else None
    came = list(given) if isinstance(given, Mapping) else None
    if wanted is None and came is None and (given is None) == (like is None):
        return given
    if wanted is not None and came is not None and set(wanted) == set(came):
        return {key: matched(f"{name}[{key!r}]", given[key], like[key]) for key in wanted}
    raise ValueError(
        f"Expected {name} as {_form(like, 'one array')}, but got "
        f"{_form(given, f'a {type(given).__name__}')}. Give the same parts throughout."
    )


def _form(rows: Any, otherwise: str) -> str:
    if isinstance(rows, Mapping):
        return f"a dict of {list(rows)}"
    return "None" if rows is None else otherwise


def as_numbers(name: str, given: Any, columns: Columns) -> Any:
    """An example or rows, traced or plain, with each frame's columns in their known order."""
    if isinstance(given, dict):
        return {k: as_numbers(f"{name}[{k!r}]", x, _under(columns, k)) for k, x in given.items()}
    if isinstance(columns, dict):
        columns = None
    if not is_traced(given):
        return numbers(name, in_order(given, columns, name))
    check_column_order(columns or ())
    return as_floats(given) if isinstance(given, (list, tuple)) else given


def are_rows(given: Any, shapes: Any) -> bool:
    """Whether these are rows of examples with such shapes, or else one example."""
    parts, wanted = named("inputs", given), named("inputs", shapes)
    if all(part.shape == wanted[name] for name, part in parts.items()):
        return False
    for name, part in parts.items():
        if not part.ndim or part.shape[1:] != wanted[name]:
            place = f" in {name}" if isinstance(given, dict) else ""
            if part.shape == wanted[name]:
                advice = "Give one example in every part, or rows in every part."
            else:
                advice = "Give the same columns as in training."
            raise ValueError(
                f"Expected one example of shape {shapes}, or rows of them, but got shape "
                f"{part.shape}{place}. {advice}"
            )
    check_equally_many(parts)
    return True


def check_fits(name: str, rows: Array, dtype: DType) -> None:
    """Refuse numbers that would change on their way to a type of whole numbers or truth values."""
    if dtype.kind == "f" or np.can_cast(rows.dtype, dtype):
        return
    with np.errstate(invalid="ignore"):
        odd = np.extract((rows.astype(dtype) != rows) | (rows >= 2**63), rows)
    if odd.size:
        kind = "truth values" if dtype == BOOL else "whole numbers below 2**63"
        raise ValueError(
            f"Expected {kind} in {name}, but one is {odd[0]:g}. The model treats this part as "
            "whole. If it is a quantity, train on it as floats."
        )


def types_of(rows: Any, dtype: DType) -> Any:
    """Return the type for each part: `dtype` for floats, and for an array that is in no dict.

    A part's whole numbers are widened, so that arithmetic on pixels doesn't wrap at 256.
    """
    if not isinstance(rows, dict):
        return None if rows is None else dtype
    return map_parts(lambda part: _own_type(dtype, part), rows)


def _own_type(dtype: DType, part: Array) -> DType:
    return {"b": BOOL, "f": dtype}.get(part.dtype.kind, INT)


def typed(rows: Any, types: Any) -> Any:
    return map_leaves(as_floats, rows, types)


def each_part(f: Callable[[Array], Any], rows: Any) -> Any:
    return None if rows is None else map_parts(f, rows)


def at(rows: Any, chosen: Any) -> Any:
    """`rows[chosen]`, part by part."""
    return each_part(lambda part: part[chosen], rows)


def count_of(rows: Any) -> int:
    return len(leaves(rows)[0])


def shapes_of(rows: Any) -> Any:
    """Return the shapes of one example's parts."""
    return each_part(lambda part: part.shape[1:], rows)
