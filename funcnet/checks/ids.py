"""Whole numbers in the data, such as ids, which a model must get unrounded."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from funcnet.checks.models import one_prediction
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.derive import batch
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import (
    COMPARISONS,
    DOUBLE,
    INT,
    SINGLE,
    Array,
    DType,
    Node,
    Nodes,
    variable,
    walk,
)
from funcnet.symbolic.expression.simplify import simplify
from funcnet.symbolic.expression.views import VIEWS
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.quote import Expression, record
from funcnet.symbolic.tracing.tracer import example_of
from funcnet.symbolic.trees import Tree, map_leaves

_EXACT_IN_SINGLE, _EXACT_IN_DOUBLE = 2**24, 2**53  # up to these, every whole number is a float

_JUMPS = frozenset({"floor", "rint", "position", "equal", "not_equal"})
_OFFSETS = COMPARISONS | {"add", "subtract"}
_UNROUNDED = VIEWS | {"variable", "literal", "arange", "cast", "position"}


def quoted_model(model: Callable[[Any], Any], weights: Tree, example: Array) -> Expression:
    """The model as `(weights, example) -> prediction`.

    The example has the type of the weights, unless the model needs it in float64.
    """
    dtype = precision_of(weights)
    arrays = map_leaves(lambda leaf: as_floats(example_of(leaf), dtype), weights)

    def taking(kind: DType) -> Expression:
        examples = arrays, as_floats(example, kind)
        return simplified(record(one_prediction(model), examples, dtype))

    prediction = taking(dtype)
    return taking(DOUBLE) if dtype == SINGLE and _needs_double(prediction) else prediction


def simplified(f: Expression) -> Expression:
    outputs = simplify(f.outputs)
    captured = {node: f.captured[node] for node in walk(outputs) if node.op == "captured"}
    return replace(f, outputs=outputs, captured=captured)


def row_type(model: Callable[[Any], Any], weights: Tree, rows: Array) -> DType:
    """The type in which the model should get these rows."""
    dtype, large = precision_of(weights), _holds_large(rows)
    if dtype == DOUBLE and not large:
        return dtype
    try:
        prediction = quoted_model(model, weights, rows[0])
    except TraceError:
        return DOUBLE if large else dtype
    check_ids(prediction, rows)
    return prediction.variables[-1].dtype


def unquoted_rows(rows: Array, dtype: DType) -> Array:
    """Rows for a model that can't be looked into: large numbers might be ids."""
    return as_floats(rows, DOUBLE if _holds_large(rows) else dtype)


def _holds_large(rows: Array) -> bool:
    return bool(max(float(rows.max()), -float(rows.min())) >= _EXACT_IN_SINGLE)


def _needs_double(prediction: Expression) -> bool:
    """Whether rounding an example to float32 could do more than blur the prediction.

    It could if the model takes a remainder of it, sets it against a number beyond float32's whole
    ones, or computes from it an index or anything else that jumps.
    """
    rounded: set[Node] = set()
    for node in _of_the_example(prediction):
        if node.op == "fmod" or (node.op in _OFFSETS and any(map(_is_large, node.args))):
            return True
        if any(x in rounded or x.op == "captured" for x in node.args):
            if node.op in _JUMPS or _truncates(node):
                return True
            rounded.add(node)
        elif node.op not in _UNROUNDED and node.dtype.kind != "b":
            rounded.add(node)
    return False


def whole_numbers(prediction: Expression) -> Nodes:
    """The floats, made from the example alone, that the model divides whole or makes integers."""
    nodes = (x for x in _of_the_example(prediction) if x.op == "fmod" or _truncates(x))
    return tuple(node.args[0] for node in nodes if node.args[0].dtype.kind == "f")


def check_ids(prediction: Expression, rows: Array) -> None:
    """Refuse rows whose ids not even float64 holds, as seen from each column's extremes."""
    if not (len(rows) and (numbers := whole_numbers(prediction))):
        return
    example = prediction.variables[-1]
    ends = variable(example.newest + 1, (2, *example.shape), example.dtype)
    extremes = np.array([rows.min(axis=0), rows.max(axis=0)], example.dtype)
    values = evaluate(batch(numbers, {example: ends}), prediction.captured | {ends: extremes})
    for large in (x[np.isfinite(x) & (abs(x) >= _EXACT_IN_DOUBLE)] for x in values):
        if large.size:
            raise ValueError(
                f"Expected whole numbers below 2**53, which floats hold exactly, but the model "
                f"takes a remainder or an integer of {large[0]:g}. Number the ids from 0 first; "
                "or, if the model multiplies them, let it start with .astype(int)."
            )


def _of_the_example(prediction: Expression) -> list[Node]:
    """The nodes that depend on the example, which is the last variable, and on no weight."""
    number = prediction.variables[-1].oldest
    return [node for node in walk(prediction.outputs) if node.oldest == number]


def _truncates(node: Node) -> bool:
    return node.op == "cast" and node.dtype == INT and node.args[0].dtype.kind == "f"


def _is_large(node: Node) -> bool:
    return node.op == "literal" and _EXACT_IN_SINGLE <= abs(node.params[0]) < _EXACT_IN_DOUBLE
