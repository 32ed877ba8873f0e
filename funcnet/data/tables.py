"""This checks users' data and weights before any training. An array is never copied."""

import datetime
import math
import re
import reprlib
from dataclasses import is_dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from funcnet.symbolic.expression.nodes import DOUBLE, Array, DType
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.tracing.rows import are_series, check_aligned, check_column_order, columns_of
from funcnet.symbolic.tracing.tracer import is_traced
from funcnet.symbolic.trees import Tree, leaves, map_leaves

_CHUNK = 1 << 16  # numbers searched at a time
_TIMES = re.compile("date|time|duration|period", re.IGNORECASE)  # in the name of a column's type
_NUMPY_TIMES = np.datetime64, np.timedelta64
_TIME_ADVICE = "Convert dates and times to numbers first, such as days since the first"


class Examples(NamedTuple):
    inputs: Array
    targets: Array
    columns: tuple[tuple[Any, ...] | None, ...]  # of both, where they came as frames


def examples(inputs: Any, targets: Any) -> Examples:
    """Check one array of inputs and one of targets. `parts.dataset` takes dicts too."""
    check_aligned({"inputs": inputs, "targets": targets})
    x, y = finite_rows("inputs", inputs), finite_rows("targets", targets)
    check_counts(x, y, "targets")
    return Examples(x, y, (columns_of(inputs), columns_of(targets)))


def check_counts(inputs: Array, other: Array, name: str) -> None:
    if len(inputs) != len(other):
        raise ValueError(
            f"Expected as many {name} as inputs, but got {len(inputs)} rows of inputs and "
            f"{len(other)} of {name}: row {min(len(inputs), len(other))} has no partner."
        )


def finite_rows(name: str, given: Any, dtype: DType = DOUBLE) -> Array:
    rows = numbers(name, given)
    if not rows.ndim or not rows.size:
        raise ValueError(
            f"Expected at least one row of {name}, but got no rows (shape {rows.shape}). "
            "Pass a list or an array with one row for each example."
        )
    limit, step = np.finfo(dtype).max, max(1, _CHUNK * len(rows) // rows.size)
    axes = list(range(rows.ndim))
    if rows.dtype.kind != "f" or np.einsum(rows, axes, rows, axes, []) <= limit:
        return rows  # one quick pass: squares can't cancel, and NaN spreads
    for start in range(0, len(rows), step):
        part = rows[start : start + step]
        for row, *rest in np.argwhere(~(abs(part) <= limit)):
            raise _bad_cell(name, given, (start + row, *rest), part[(row, *rest)].item(), dtype)
    return rows


def numbers(name: str, given: Any) -> Array:
    """An array of real numbers, of whatever type they came in."""
    if type(given) is np.ndarray and given.dtype.kind in "biuf":
        return given
    check_no_times(name, given)
    if np.ma.is_masked(given) if hasattr(given, "mask") and hasattr(given, "filled") else False:
        given = given.astype(float).filled(np.nan)
    try:
        array = np.asarray(given)
    except ValueError:
        raise _ragged(name, given) from None
    if array.dtype.kind in "biuf":
        return array
    check_no_times(name, array)
    cells = np.asarray(given, object)
    if not cells.ndim:
        raise TypeError(
            f"Expected {name} as a list or an array of numbers, but got {reprlib.repr(given)}. "
            "List a generator, and make a sparse matrix dense."
        )
    for place, cell in np.ndenumerate(cells):
        if not isinstance(cell, (Real, np.bool_)) or isinstance(cell, np.timedelta64):
            raise _bad_cell(name, given, place, cell, DOUBLE)
    return cells.astype(float)


def check_no_times(name: str, given: Any) -> None:
    """Refuse dates and times, which as an array may silently become counts of nanoseconds."""
    frame = hasattr(given, "columns") and hasattr(given, "dtypes")
    kinds = list(given.dtypes) if frame else [getattr(given, "dtype", None)]
    others = (kind for kind in dict.fromkeys(kinds) if getattr(kind, "kind", "O") not in "biuf")
    for kind in (kind for kind in others if _TIMES.match(str(kind))):
        first = list(map(str, kinds)).index(str(kind))
        holder = f"column {given.columns[first]!r} holds" if frame else "they hold"
        raise ValueError(
            f"Expected numbers in {name}, but {holder} dates or times ({kind}). {_TIME_ADVICE}."
        )


def _bad_cell(name: str, given: Any, place: tuple[Any, ...], cell: Any, dtype: DType) -> Exception:
    row, *rest = map(int, place)
    column = f", column {rest[0] if len(rest) == 1 else tuple(rest)}" if rest else ""
    column += f" ({given.columns[rest[0]]!r})" if hasattr(given, "columns") else ""
    shown = "NaN" if isinstance(cell, float) and math.isnan(cell) else reprlib.repr(cell)
    advice = "Fill it in or drop the row"
    if isinstance(cell, str):
        advice = "Encode text as numbers first"
    elif isinstance(cell, Decimal) and cell.is_finite():
        advice = "Convert Decimal columns with .astype(float), or in polars .cast(float)"
    elif isinstance(cell, (datetime.date, datetime.time, datetime.timedelta, *_NUMPY_TIMES)):
        advice = _TIME_ADVICE
    return ValueError(
        f"Expected finite {dtype} numbers in {name}, but row {row}{column} is {shown}. {advice}."
    )


def _ragged(name: str, rows: Any) -> Exception:
    shapes = [np.asarray(row, object).shape for row in rows]
    odd = next((i for i, shape in enumerate(shapes) if shape != shapes[0]), 0)
    if not odd:
        return ValueError(
            f"Expected each row of {name} to be an array, but their parts differ in shape, as in "
            f"{reprlib.repr(next(iter(rows)))}. Pad the parts, or pass them apart in a dict."
        )
    return ValueError(
        f"Expected rows of one length in {name}, but row {odd} has shape {shapes[odd]} and row 0 "
        f"has {shapes[0]}. Pad or trim the ragged rows."
    )


def in_order(inputs: Any, columns: tuple[Any, ...] | None, name: str = "inputs") -> Any:
    """A frame, or one row of a frame, with its columns as they were in training."""
    if are_series(inputs) and (columns := columns or columns_of(inputs)):
        return [in_order(row, columns, name) for row in inputs]
    names = getattr(inputs, "columns", None)
    if names is None and columns and len(columns) > 1 and hasattr(inputs, "iloc"):
        names = inputs.index
    if columns and names is None:
        check_column_order(columns)
    if columns is None or names is None or tuple(names) == columns:
        return inputs
    if set(names) != set(columns) or len(set(names)) != len(names):
        raise ValueError(
            f"Expected the columns {list(columns)}, as in training, but got {list(names)} in "
            f"{name}. Select those, or pass a plain array to go by position."
        )
    return inputs[list(columns)]


def weights_of(given: Any) -> Any:
    """Return the weights of a `Fit` or a `State`, and anything else as it is."""
    return getattr(given, "weights", given) if is_dataclass(given) else given


def columns_known_to(given: Any) -> Any:
    """The columns of the inputs and of the targets that a `Fit` or a `State` was trained on."""
    return getattr(given, "columns", (None, None)) if is_dataclass(given) else (None, None)


def checked_weights(given: Any, dtype: DType | None = None) -> Tree:
    """A copy of the weights, or of those of a `Fit` or a `State`, as arrays of one type."""
    weights = weights_of(given)
    dtype = dtype or precision_of(weights)
    copy = map_leaves(lambda leaf: as_floats(leaf, dtype).copy(), weights)
    if not leaves(copy) or not all(is_traced(x) or np.isfinite(x).all() for x in leaves(copy)):
        raise ValueError(
            f"Expected finite starting weights, but got {reprlib.repr(weights)}. "
            "See random_weights."
        )
    return copy
