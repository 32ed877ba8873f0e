"""What stands between an objective's formula and its data: copies, types and stable forms."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from funcnet.checks.ids import row_types
from funcnet.checks.parts import Dataset, each_part, typed, types_of
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import DOUBLE, Array, DType
from funcnet.symbolic.mapcar import all_rows, mapcar
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.quote import simplified_value
from funcnet.symbolic.scopes import scoped
from funcnet.symbolic.tracing.frames import reading_frames
from funcnet.symbolic.tracing.trace import active
from funcnet.symbolic.tracing.tracer import Tracer, is_traced
from funcnet.symbolic.trees import Tree, leaves, map_leaves


def on_all_rows(
    error_of: Callable[..., Any], model: Callable[[Any], Any], data: Dataset
) -> Callable[[Tree], Any]:
    """`error_of(weights, x, y, over)` on all the data, in the precision of the weights."""
    x, y = data.inputs, data.targets
    types = cache(dict[DType, tuple[Any, Any]])  # a cache, which the check of purity passes over

    def error(weights: Tree) -> Any:
        if (dtype := precision_of(weights)) not in (in_precision := types()):
            in_precision[dtype] = row_types(model, weights, x), types_of(y, dtype)
        rows, expected = map(typed, (x, y), in_precision[dtype])

        def loss(weights: Tree, over: Callable[..., Any] = all_rows) -> Any:
            with _tracing_in(dtype), reading_frames(data.columns[0]):
                return error_of(weights, each_part(_unrounded, rows), expected, over)

        if not any(map(is_traced, leaves(weights))):
            with suppress(TraceError):
                return simplified_value(loss, weights)
        return loss(weights, mapcar)

    return error


@scoped
def _tracing_in(precision: DType) -> Iterator[None]:
    """A model's captured arrays follow its weights, even under a caller's `gradient`."""
    if (trace := active.get()) is None:
        yield
        return
    before, trace.precision = trace.precision, precision
    try:
        yield
    finally:
        trace.precision = before


def _unrounded(rows: Array) -> Any:
    """The rows in their own type, where the running trace would narrow a plain array."""
    trace = active.get()
    if trace is None or trace.dtype_for(rows.dtype) == rows.dtype:
        return rows
    return Tracer(trace.capture(rows, rows.dtype))


def frozen_copy(rows: Any) -> Any:
    """A copy that can't change, which tracing therefore needn't copy again."""
    copy = map_leaves(np.array, rows, types_of(rows, DOUBLE))
    for part in leaves(copy):
        part.flags.writeable = False
    return copy
