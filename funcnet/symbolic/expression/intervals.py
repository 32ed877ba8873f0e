"""Interval analysis says where arithmetic on whole numbers needs no check for overflow.

An interval is that of the true value, and so may reach beyond int64. Sums and products that wrap
on the way are still right if the interval of their result fits. Whole numbers that are computed
as floats are checked too, wherever rounding would change the answer.
"""

import math
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from funcnet.symbolic.expression.checks import is_checked, only_if
from funcnet.symbolic.expression.loop import loop_of, make_loop
from funcnet.symbolic.expression.nodes import (
    BOOL,
    COMPARISONS,
    INT,
    Node,
    Nodes,
    apply,
    walk,
    with_args,
)
from funcnet.symbolic.expression.views import VIEWS, overlaps

_KEEP_WHOLE = VIEWS | {"add", "subtract", "multiply", "negative", "power", "absolute", "contract"}
_KEEP_WHOLE |= {"sum", "cumsum", "max", "min", "maximum", "minimum", "assemble", "take", "where"}
_KEEP_WHOLE |= {"fmod", "cast", "rint", "floor", "put"}


class Interval(NamedTuple):
    low: int
    high: int

    def fits(self, other: "Interval") -> bool:
        return other.low <= self.low and self.high <= other.high

    def plus(self, other: "Interval") -> "Interval":
        return Interval(self.low + other.low, self.high + other.high)

    def times(self, other: "Interval") -> "Interval":
        corners = [a * b for a in self for b in other]
        return Interval(min(corners), max(corners))


Known: TypeAlias = dict[Node, Interval]

INT64, ZERO, _MINUS = Interval(-(2**63), 2**63 - 1), Interval(0, 0), Interval(-1, -1)


def hull(*parts: Interval) -> Interval:
    return Interval(min(x.low for x in parts), max(x.high for x in parts))


def interval_of(root: Node, known: Known) -> Interval:
    """Return the interval of `root`, given those that are `known`, which it adds to."""

    def of(x: Node) -> Interval:
        return Interval(0, 1) if x.dtype == BOOL else known.get(x, INT64)

    for node in walk([root], lambda x: x in known or x.dtype != INT):
        args = list(map(of, node.args))
        known[node] = _of_arithmetic(node, args, known) or _of_others(
            node, list(map(wrapped, args))
        )
    return of(root)


def wrapped(x: Interval) -> Interval:
    """Return the interval of what an int64 holds, once the true value has wrapped."""
    return x if x.fits(INT64) else INT64


def _of_arithmetic(node: Node, args: list[Interval], known: Known) -> Interval | None:
    match node.op:
        case "subtract" if divisor := _divisor_in(node):
            low, high = wrapped(known[divisor])
            return Interval(min(low + 1, 0), max(high - 1, 0))
        case "add":
            return args[0].plus(args[1])
        case "subtract":
            return args[0].plus(args[1].times(_MINUS))
        case "negative":
            return args[0].times(_MINUS)
        case "multiply":
            return args[0].times(args[1])
        case "sum" | "cumsum" | "scatter":
            return args[0].times(Interval(0, node.args[0].size))
        case "where" if is_checked(node) and "overflow" in node.args[0].params:
            return Interval(max(args[1].low, INT64.low), min(args[1].high, INT64.high))
        case "where":
            return hull(*args[1:])
        case "put":
            return hull(args[0], args[2])
        case "assemble":
            most = len(args) if overlaps(node.shape, node.params) else 1
            return hull(*args).times(Interval(0, most))
    return args[0] if node.op in VIEWS or node.op == "take" else None


def _divisor_in(node: Node) -> Node | None:
    """`b`, if the subtraction is the remainder `a - a // b * b`."""
    a, product = node.args
    if product.op != "multiply" or (quotient := product.args[0]).op != "floor_divide":
        return None
    return product.args[1] if quotient.args == (a, product.args[1]) else None


def _of_others(node: Node, args: list[Interval]) -> Interval:
    match node.op:
        case "literal":
            return Interval(node.params[0], node.params[0])
        case "arange":
            return Interval(0, node.size)
        case "position":
            return Interval(0, node.params[0])
        case "argsort" | "searchsorted":
            return Interval(0, node.args[0].size)
        case "cast" | "max" | "min" | "stop_gradient":
            return args[0]
        case "maximum" | "minimum":
            pick = max if node.op == "maximum" else min
            return Interval(*map(pick, *args))
        case "absolute":
            return Interval(0, max(map(abs, args[0])))
        case "sign":
            return Interval(-1, 1)
        case "floor_divide":
            return args[0].times(Interval(-int(args[1].low < 0), 1))
        case "bitwise_and" if highs := [x.high for x in args if x.low >= 0]:
            return Interval(0, min(highs))
    return INT64


def step_of(update: Node, state: Node, known: Known) -> Interval | None:
    """Return the interval of what a turn adds to a loop's `state`, or None if it does more."""
    steps = {state: ZERO}
    for node in walk([update], lambda x: x.dtype != INT or x.newest < state.newest):
        found = list(map(steps.get, node.args))
        if is_checked(node) and found[1]:
            steps[node] = found[1]
        elif node.op == "where" and found[1] and found[2]:
            steps[node] = hull(found[1], found[2])
        elif node.op == "add" and found[1]:
            steps[node] = found[1].plus(interval_of(node.args[0], known))
        elif node.op in ("add", "subtract") and found[0]:
            amount = interval_of(node.args[1], known)
            steps[node] = found[0].plus(amount if node.op == "add" else amount.times(_MINUS))
    return steps.get(update)


def is_exact(x: Node) -> Node:
    """Where a float is small enough for its type to hold every whole number, or isn't finite."""
    size = apply("absolute", x)
    return apply("not", (size >= 2.0 ** (np.finfo(x.dtype).nmant + 1)) & (size < math.inf))


@lru_cache(maxsize=64)
def exact_on(outputs: Nodes, variables: Nodes) -> Nodes:
    """Return `outputs`, with checks that these whole floats aren't divided or compared rounded."""
    return _checked(outputs, set(variables))[0]


def _checked(outputs: Nodes, given: set[Node]) -> tuple[Nodes, set[Node]]:
    """The checked outputs, and which of the old nodes are whole floats that come of `given`."""
    whole, new, states = set(given), dict[Node, Node](), dict[Node, set[int]]()
    for node in walk(outputs):
        args = tuple([new[x] for x in node.args])
        if node.op == "loop":
            new[node], states[node] = _checked_loop(node, args, whole)
            continue
        if node.op in ("last", "tape") and node.params[0] in states[node.args[0]]:
            whole.add(node)
        elif not whole.isdisjoint(node.args) and all(x in whole or _is_whole(x) for x in node.args):
            if node.op == "fmod" or node.op in COMPARISONS or node.dtype.kind == "i":
                args = tuple(_if_exact(new[x]) if x in whole else new[x] for x in node.args)
            if node.op in _KEEP_WHOLE and node.dtype.kind == "f":
                whole.add(node)
        new[node] = with_args(node, args)
    return tuple(new[x] for x in outputs), whole


def _if_exact(x: Node) -> Node:
    return only_if(is_exact(x), "rounded", x)


def _is_whole(x: Node) -> bool:
    source = x.args[0] if x.op == "cast" else x
    return source.dtype.kind != "f" or (x.op == "literal" and x.params[0] % 1 == 0)


def _checked_loop(node: Node, args: Nodes, whole: set[Node]) -> tuple[Node, set[int]]:
    """Return the loop with its checks, and the places of the states that are whole.

    A state is whole if it starts so, and stays so for as long as the others do.
    """
    loop = loop_of(node)
    if whole.isdisjoint(node.args):
        return with_args(node, args), set()
    given = {x for x, outer in {**loop.rows, **loop.fixed}.items() if outer in whole}
    floats = (x for x in loop.states if x.start.dtype.kind == "f")
    states = [x for x in floats if x.start in whole or _is_whole(x.start)]
    while True:
        updates, found = _checked(loop.updates, given | {x.variable for x in states})
        if (staying := [x for x in states if x.update in found]) == states:
            checked = make_loop(loop_of(with_args(node, args)).with_updates(updates))
            return checked, {x.variable.newest for x in states}
        states = staying
