"""The types in which a model gets its example. Whole numbers, such as ids, come unrounded."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from funcnet.checks.models import one_prediction
from funcnet.checks.parts import Rows, at, check_fits, count_of, named, typed, types_of
from funcnet.checks.rounding import (
    EXACT_IN_DOUBLE,
    EXACT_IN_SINGLE,
    FAR_FROM_ZERO,
    floated,
    harmed_by_rounding,
    offset_parts,
    whole_numbers,
    whole_uses,
)
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.batch import batch
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.lookup import position
from funcnet.symbolic.expression.nodes import (
    DOUBLE,
    INT,
    SINGLE,
    Array,
    DType,
    Node,
    Nodes,
    variable,
)
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.quote import Expression, record, simplified
from funcnet.symbolic.tracing.trace import lift
from funcnet.symbolic.tracing.tracer import example_of, is_traced, traced
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, map_leaves, paths, structure_of


def quoted_model(model: Callable[[Any], Any], weights: Tree, rows: Rows) -> Expression:
    """The model as `(weights, example) -> prediction`.

    Floats have the type of the weights, unless the model needs them in float64. A part that is
    whole stays so, unless the model treats it as a quantity.
    """
    dtype, tables = precision_of(weights), leaves(rows)
    arrays = map_leaves(lambda leaf: as_floats(example_of(leaf), dtype), weights)

    def taking(types: list[DType]) -> Expression:
        example = typed(at(rows, 0), assemble_tree(structure_of(rows), types))
        return simplified(record(one_prediction(model), (arrays, example), dtype))

    def changed(f: Expression, chosen: Nodes, kind: Callable[[Array], DType]) -> Expression:
        pairs = zip(example_in(f), tables, strict=True)
        return taking([kind(table) if x in chosen else x.dtype for x, table in pairs])

    types = leaves(types_of(rows, dtype))
    try:
        f = taking(types)
    except TraceError:  # as for a negative power of whole numbers
        if INT not in types:
            raise
        f = taking(
            [_holding(x, dtype) if t == INT else t for x, t in zip(tables, types, strict=True)]
        )
    if INT in types and (chosen := _quantities(f, tables)):
        f = changed(f, chosen, lambda table: _holding(table, dtype))
    if dtype == SINGLE and (chosen := _needing_double(f, tables)):
        f = changed(f, chosen, lambda _: DOUBLE)
    for kind in (dtype, DOUBLE) if isinstance(rows, dict) else ():
        outputs, parts = floated(f.outputs, example_in(f), kind)
        f = replace(f, outputs=outputs, variables=(*weights_in(f), *parts))
    return f


def _quantities(f: Expression, tables: list[Array]) -> Nodes:
    """The whole parts on which the model's arithmetic is better done in floats.

    Ids stay whole. So do large numbers that are only added up, such as times, for their digits.
    """
    parts, dtype = example_in(f), f.variables[0].dtype
    uses, later = whole_uses(f.outputs, parts), floated(f.outputs, parts, dtype)[1]

    def is_quantity(x: Node, table: Array) -> bool:
        return x in uses.powers if x in uses.ids else x in uses.products or not holds_large(table)

    each = zip(parts, later, tables, strict=True)
    return tuple(x for x, then, table in each if then.dtype == INT and is_quantity(x, table))


def _needing_double(f: Expression, tables: list[Array]) -> Nodes:
    """The parts that float32 would harm, because of what the model does or of what they hold."""
    parts = example_in(f)
    table_of = dict(zip(parts, tables, strict=True))
    blurred = (
        x for x in offset_parts(f.outputs, parts) if x.dtype == SINGLE and _is_far(table_of[x])
    )
    return *harmed_by_rounding(f.outputs, parts), *blurred


def _is_far(rows: Array) -> bool:
    """Whether a column lies so far from 0, for its spread, that float32 would blur its values."""
    if np.can_cast(rows.dtype, SINGLE):
        return False
    sample = rows[:: 1 + len(rows) // 64].astype(float)
    span, size = np.ptp(sample, axis=0), abs(sample[0])
    return bool(((span * FAR_FROM_ZERO < size) & (span > 1e-14 * size)).any())


def example_in(f: Expression) -> Nodes:
    """The variables of a quoted model's last argument."""
    return f.variables[-len(paths(f.arguments.children[-1])) :]


def weights_in(f: Expression) -> Nodes:
    return f.variables[: -len(example_in(f))]


def types_in(f: Expression) -> Any:
    """Of a quoted model's example, part by part."""
    types: list[Any] = [x.dtype for x in example_in(f)]
    return assemble_tree(f.arguments.children[-1], types)


def row_types(model: Callable[[Any], Any], weights: Tree, rows: Rows) -> Any:
    """The types in which the model should get these rows."""
    dtype = precision_of(weights)
    if dtype == DOUBLE and not isinstance(rows, dict) and not holds_large(rows):
        return dtype
    try:
        prediction = quoted_model(model, weights, rows)
    except TraceError:
        return unquoted_types(rows, dtype)
    check_ids(prediction, rows)
    return types_in(prediction)


def unquoted_types(rows: Rows, dtype: DType) -> Any:
    """For a model that can't be looked into: large numbers might be ids."""

    def kind(part: Array, own: DType) -> DType:
        return _holding(part, own) if own.kind == "f" else own

    return map_leaves(kind, rows, types_of(rows, dtype))


def _holding(rows: Array, dtype: DType) -> DType:
    return DOUBLE if holds_large(rows) else dtype


def holds_large(rows: Array) -> bool:
    return bool(rows.size and max(float(rows.max()), -float(rows.min())) >= EXACT_IN_SINGLE)


def takes_whole_numbers(prediction: Expression) -> bool:
    parts = example_in(prediction)
    return any(x.dtype.kind != "f" for x in parts) or bool(whole_numbers(prediction.outputs, parts))


def checked_whole(part: Array, dtype: DType) -> Array:
    """Traced floats for a part that is whole. A fraction is refused when the expression runs."""
    if dtype != INT or part.dtype.kind != "f" or not is_traced(part):
        return part
    whole: Array = part.astype(INT) + traced(position(lift(part - np.floor(part)), 1))
    return whole


def check_ids(prediction: Expression, rows: Rows, name: str = "inputs") -> None:
    """Refuse fractions in a whole part, and ids that not even float64 holds.

    Those are seen from each column's extremes.
    """
    parts, tables = example_in(prediction), named(name, rows)
    for x, (label, table) in zip(parts, tables.items(), strict=True):
        check_fits(label, table, x.dtype)
    if not (count_of(rows) and (numbers := whole_numbers(prediction.outputs, parts))):
        return
    ends = {x: variable(x.newest + len(parts), (2, *x.shape), x.dtype) for x in parts}
    extremes = {
        x: np.array([table.min(axis=0), table.max(axis=0)], x.dtype)
        for x, table in zip(ends.values(), tables.values(), strict=True)
    }
    values = evaluate(batch(numbers, ends), prediction.captured | extremes)
    for large in (x[np.isfinite(x) & (abs(x) >= EXACT_IN_DOUBLE)] for x in values):
        if large.size:
            raise ValueError(
                f"Expected whole numbers below 2**53, which floats hold exactly, but the model "
                f"takes a remainder or an integer of {large[0]:g}. Number the ids from 0 first; "
                "or, if the model multiplies them, let it start with .astype(int)."
            )
