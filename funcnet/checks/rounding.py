"""What an expression does with its data: where rounding would harm, and where wholeness would."""

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from funcnet.checks.turns import without_loops
from funcnet.symbolic.expression.nodes import (
    COMPARISONS,
    DOUBLE,
    INT,
    SINGLE,
    DType,
    Node,
    Nodes,
    make,
    walk,
    with_args,
)
from funcnet.symbolic.expression.views import VIEWS

EXACT_IN_SINGLE, EXACT_IN_DOUBLE = 2**24, 2**53  # up to these, every whole number is a float
FAR_FROM_ZERO = 2**10  # times a column's spread; float32 then keeps only four digits of the spread

_JUMPS = frozenset({"floor", "rint", "position", "hash", "equal", "not_equal"})
_OFFSETS = COMPARISONS | {"add", "subtract"}
_UNROUNDED = VIEWS | {"cast", "position", "max", "min", "maximum"}
_MOVES = VIEWS | {"assemble"}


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
    """Both anew. A whole variable that is only ever made a float of `dtype` starts as one."""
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
    new: dict[Node, Node] = {}
    for node in (*variables, *order):
        args = tuple(new[arg] for arg in node.args)
        if node in moved and (node.args or node in whole):
            new[node] = make(node.op, args, node.params, node.shape, dtype)
        else:
            was_cast = node.op == "cast" and node.args[0] in moved
            new[node] = args[0] if was_cast else with_args(node, args)
    return tuple(new[x] for x in outputs), tuple(new[x] for x in variables)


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
