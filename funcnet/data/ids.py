"""This chooses the types in which a model gets its example, so that ids and times aren't rounded.

It looks at what the model's expression does with each part of the data.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from funcnet.data.models import one_prediction, without_loops
from funcnet.data.parts import Rows, at, check_fits, count_of, named, typed, types_of
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.batch import batch
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.lookup import position
from funcnet.symbolic.expression.nodes import (
    COMPARISONS,
    DOUBLE,
    INT,
    SINGLE,
    Array,
    DType,
    Node,
    Nodes,
    make,
    transform,
    variable,
    walk,
)
from funcnet.symbolic.expression.views import VIEWS
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.quote import Expression, record, simplified
from funcnet.symbolic.tracing.trace import lift
from funcnet.symbolic.tracing.tracer import example_of, is_traced, traced
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, map_leaves, paths, structure_of

EXACT_IN_SINGLE, EXACT_IN_DOUBLE = 2**24, 2**53  # up to these, every whole number is a float
FAR_FROM_ZERO = 2**10  # times a column's spread; float32 then keeps only four digits of the spread

_JUMPS = frozenset({"floor", "rint", "position", "hash", "equal", "not_equal"})
_OFFSETS = COMPARISONS | {"add", "subtract"}
_UNROUNDED = VIEWS | {"cast", "position", "max", "min", "maximum"}
_MOVES = VIEWS | {"assemble"}


def quoted_model(model: Callable[[Any], Any], weights: Tree, rows: Rows) -> Expression:
    """Quote the model as `(weights, example) -> prediction`.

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


@lru_cache(maxsize=64)
def harmed_by_rounding(outputs: Nodes, parts: Nodes, weights: Nodes = ()) -> Nodes:
    """The `parts` whose rounding to float32 could do more than blur the outputs.

    It could if they are divided with a remainder, set against a number beyond float32's whole
    ones, widened to float64 again, or made into an index or anything else that jumps.
    """
    nodes, opened = _made_of(outputs, parts, weights)
    floats = {x for x in opened if x.dtype.kind == "f"}  # and all that comes of them
    rounded, harmed = set[Node](), list[Node]()
    for node in nodes:
        if node.dtype.kind != "f" and floats.isdisjoint(node.args):
            continue
        floats.add(node)
        inexact = any(x in rounded or x.op == "captured" for x in node.args)
        offset = node.op in _OFFSETS and any(map(_is_large, node.args))
        widens = node.op == "cast" and (node.args[0].dtype, node.dtype) == (SINGLE, DOUBLE)
        jumps = inexact and (node.op in _JUMPS or _truncates(node))
        if node.op == "fmod" or offset or widens or jumps:
            harmed.append(node)
        if inexact or (node.op not in _UNROUNDED and node.dtype.kind != "b"):
            rounded.add(node)
    return _beneath(harmed, parts, opened)


@lru_cache(maxsize=64)
def offset_parts(outputs: Nodes, parts: Nodes) -> Nodes:
    """The `parts` that go into a sum or a difference with constants or with each other."""
    nodes, opened = _made_of(outputs, parts)
    return _beneath((x for x in nodes if x.op in ("add", "subtract")), parts, opened)


class WholeUses(NamedTuple):
    """The parts that go, as whole numbers, into each of these."""

    ids: Nodes  # an index or a remainder
    products: Nodes
    powers: Nodes  # a product of two numbers from the data. A year's sixth power would wrap.


@lru_cache(maxsize=64)
def whole_uses(outputs: Nodes, parts: Nodes) -> WholeUses:
    nodes, opened = _made_of(outputs, parts)
    data, whole = {*nodes, *opened}, [x for x in nodes if x.args[0].dtype == INT]
    ids = [x for x in whole if x.op in ("position", "floor_divide", "bitwise_and", "hash")]
    products = [x for x in whole if x.op in ("multiply", "contract")]
    powers = [x for x in products if data.issuperset(x.args)]
    return WholeUses(*(_beneath(each, parts, opened) for each in (ids, products, powers)))


@lru_cache(maxsize=64)
def whole_numbers(outputs: Nodes, parts: Nodes) -> Nodes:
    """The floats, made of the `parts` alone, that are divided whole or made integers."""
    nodes = (x for x in _made_of(outputs, parts)[0] if x.op == "fmod" or _truncates(x))
    return tuple(node.args[0] for node in nodes if node.args[0].dtype.kind == "f")


@lru_cache(maxsize=64)
def floated(outputs: Nodes, variables: Nodes, dtype: DType) -> tuple[Nodes, Nodes]:
    """Return new outputs and variables, where whole ones that are only cast to `dtype` start so."""
    order, whole = walk(outputs), {x for x in variables if x.dtype.kind != "f"}
    while True:
        moved, used = set(whole), list(outputs)
        for node in order:
            if node.op in _MOVES and moved.issuperset(node.args):
                moved.add(node)
            elif node.op != "cast" or node.dtype != dtype:
                used += node.args
        if not (needed := moved.intersection(used)):
            break
        whole.difference_update(walk(needed))

    def retyped(old: Node, node: Node) -> Node:
        if old in moved and (old.args or old in whole):
            return make(node.op, node.args, node.params, node.shape, dtype)
        return node.args[0] if old.op == "cast" and old.args[0] in moved else node

    return transform(outputs, retyped), transform(variables, retyped)


def _made_of(outputs: Nodes, parts: Nodes, weights: Nodes = ()) -> tuple[list[Node], Nodes]:
    """The nodes that come of the parts and of constants alone; and the parts, with loops opened."""
    every = without_loops((*parts, *weights, *outputs))
    opened, held = every[: len(parts)], set(every[len(parts) : len(parts) + len(weights)])
    data, nodes = set(opened), list[Node]()
    for node in walk(every[len(every) - len(outputs) :], {*opened, *held}.__contains__):
        if node.op == "variable" or not held.isdisjoint(node.args):
            held.add(node)
        elif not data.isdisjoint(node.args):
            data.add(node)
            nodes.append(node)
    return nodes, opened


def _beneath(nodes: Iterable[Node], parts: Nodes, opened: Nodes) -> Nodes:
    reached = set(walk(nodes))
    return tuple(part for part, x in zip(parts, opened, strict=True) if x in reached)


def _truncates(node: Node) -> bool:
    return node.op == "cast" and node.dtype == INT and node.args[0].dtype.kind == "f"


def _is_large(node: Node) -> bool:
    return node.op == "literal" and EXACT_IN_SINGLE <= abs(node.params[0]) < EXACT_IN_DOUBLE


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
    """Return the types of a quoted model's example, part by part."""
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
    """Return the types of rows for a model that can't be traced. Large numbers might be ids."""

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
    """Convert traced floats for a part that is whole. A fraction is refused when the code runs."""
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
