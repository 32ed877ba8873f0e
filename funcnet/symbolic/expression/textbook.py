"""These passes write a derivative as a textbook would: with like terms gathered, and a plain `*`.

before: (+ (* x x) (times x x) (times x x))
after:  (* 3 (expt x 2))
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import reduce
from typing import TypeAlias

import numpy as np

from funcnet.symbolic.expression.elementwise import times
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import (
    Array,
    DType,
    Node,
    Nodes,
    apply,
    literal,
    rewrite,
    transform,
    walk,
    with_args,
)
from funcnet.symbolic.expression.views import VIEWS, broadcast, is_tiled

_MOST_NODES, _MOST_TERMS, _MOST_FACTORS = 300, 24, 6  # beyond these, nobody reads it
_POLYNOMIAL = VIEWS | {"add", "subtract", "negative", "multiply", "times", "sum", "contract"}
_BOUNDED, _FINITE, _EXPONENTIAL, _SINGULAR = range(4)  # how large a node can be, for finite inputs

Factors: TypeAlias = frozenset[tuple[Node, int]]  # each node of a product, with its power
Terms: TypeAlias = dict[Factors, float]  # each product in a sum, with its coefficient


def as_in_textbooks(outputs: Nodes, captured: Mapping[Node, Array]) -> Nodes:
    """Return the outputs as a quote shows them, with `times` only where 0 can meet infinity."""
    order = walk(outputs := _cross_entropy_slope(outputs, captured))
    if all(node.op != "times" for node in order):
        return outputs
    growth = _growth(order, lambda x: bool(np.isfinite(captured[x]).all()))
    plain = {x for x in order if x.op == "times" and growth[x] < _SINGULAR}
    return transform(outputs, lambda old, node: _product(*node.args) if old in plain else node)


def _product(a: Node, b: Node) -> Node:
    """A single number broadcasts without being reshaped first."""
    if b.op == "reshape" and not b.args[0].ndim and b.ndim <= a.ndim:
        return b.args[0] * a
    return a * b


def _growth(order: list[Node], is_finite: Callable[[Node], bool]) -> dict[Node, int]:
    """A root, a logarithm, a division or a choice is singular, and so is all that comes of it.

    So is the `tanh` or `exp` of an exponential, whose slope is 0 just where that one overflows.
    """
    growth = dict[Node, int]()
    for x in order:
        most = max((growth[arg] for arg in x.args), default=_FINITE)
        if x.op == "literal":
            growth[x] = _BOUNDED if math.isfinite(x.params[0]) else _SINGULAR
        elif x.op in ("variable", "captured"):
            growth[x] = _FINITE if x.op == "variable" or is_finite(x) else _SINGULAR
        elif x.op in _POLYNOMIAL or _whole_power(x) or _is_linear(x):
            growth[x] = most
        elif x.op in ("sin", "cos") and most < _SINGULAR:
            growth[x] = _BOUNDED
        elif x.op in ("tanh", "exp", "sinh", "cosh") and most < _EXPONENTIAL:
            growth[x] = _BOUNDED if x.op == "tanh" or most == _BOUNDED else _EXPONENTIAL
        else:
            growth[x] = _SINGULAR
    return growth


def _is_linear(x: Node) -> bool:
    """Return whether it only divides by a fixed number, or only joins arrays."""
    if x.op == "assemble":
        return is_tiled(x)
    return x.op == "divide" and x.args[1].op == "literal" and x.args[1].params[0] != 0


def _whole_power(x: Node) -> int:
    """Return the exponent, if `x` is a power with a fixed whole one from 1; or else 0."""
    exponent = x.args[1].params[0] if x.op == "power" and x.args[1].op == "literal" else 0
    return int(exponent) if 0 < exponent < 2**20 and exponent % 1 == 0 else 0


def gathered(slopes: Nodes, values: Nodes) -> Nodes:
    """Gather like terms and fold constants in `slopes`, unless that makes them longer.

    A sum that the function's `values` compute is left as it was written, since its order of
    rounding may matter. A product of sums isn't multiplied out, which could cancel digits.
    """
    if len(order := walk(slopes)) > _MOST_NODES:
        return slopes
    written, growth = set(walk(values)), _growth(order, lambda x: True)
    place, new, terms = dict[Node, int](), dict[Node, Node](), dict[Node, Terms]()
    for x in order:
        new[x] = x if x in written else with_args(x, tuple(new[arg] for arg in x.args))
        is_open = x.dtype.kind == "f" and growth[x] < _SINGULAR
        is_open &= not (x in written and x.op in ("add", "subtract"))
        if (found := _terms_of(x, terms, new) if is_open else None) is not None and _fits(found, x):
            new[x] = x if x in written else broadcast(_sum_of(found, place, x.dtype), x.shape)
        terms[x] = found if found is not None and _fits(found, x) else _alone(new[x])
        place.setdefault(new[x], len(place))
    shorter = tuple(new[x] for x in slopes)
    return shorter if _length(shorter) <= _length(slopes) else slopes


def _length(outputs: Nodes) -> int:
    return sum(bool(x.args) for x in walk(outputs))


def _alone(x: Node) -> Terms:
    return {frozenset({(x, 1)}): 1.0}


def _fits(terms: Terms, like: Node) -> bool:
    limits = np.finfo(like.dtype)
    return len(terms) <= _MOST_TERMS and all(
        len(factors) <= _MOST_FACTORS and float(limits.tiny) < abs(k) < float(limits.max)
        for factors, k in terms.items()
    )


def _terms_of(x: Node, terms: Mapping[Node, Terms], new: Mapping[Node, Node]) -> Terms | None:
    def product(arg: Node) -> tuple[Counter[Node], float]:
        ((factors, k),) = (terms[arg] if len(terms[arg]) == 1 else _alone(new[arg])).items()
        return Counter(dict(factors)), k

    if x.op == "literal":
        return {frozenset(): x.params[0]} if x.params[0] else None
    if x.op in ("add", "subtract", "negative"):
        total, signs = defaultdict[Factors, float](float), (1, 1 if x.op == "add" else -1)
        for arg, sign in zip(x.args, signs[-len(x.args) :], strict=True):
            for factors, k in terms[arg].items():
                total[factors] += sign * k
        return {factors: k for factors, k in total.items() if k}
    if x.op in ("multiply", "times"):
        (a, j), (b, k) = map(product, x.args)
        return {frozenset((a + b).items()): j * k}
    if 0 < (n := _whole_power(x)) <= 64:
        base, k = product(x.args[0])
        return {frozenset((y, m * n) for y, m in base.items()): k**n} if abs(k) == 1 else None
    return None


def _sum_of(terms: Terms, place: Mapping[Node, int], dtype: DType) -> Node:
    """The highest powers come first. A negative term doesn't lead, if another can."""

    def term(factors: Factors, k: float) -> Node:
        ordered = sorted(factors, key=lambda pair: place.get(pair[0], 0))
        powers = [x if n == 1 else x * x if n == 2 and abs(k) == 1 else x**n for x, n in ordered]
        if not powers:
            return literal(k, dtype)
        product = reduce(times, powers)
        return product if k == 1 else -product if k == -1 else k * product

    ranked = sorted(terms.items(), key=lambda pair: -sum(n for _, n in pair[0]))
    if not ranked:
        return literal(0, dtype)
    ranked.insert(0, ranked.pop(next((i for i, (_, k) in enumerate(ranked) if k > 0), 0)))
    total = term(*ranked[0])
    for factors, k in ranked[1:]:
        total = total + term(factors, k) if k > 0 else total - term(factors, -k)
    return total


def _cross_entropy_slope(outputs: Nodes, captured: Mapping[Node, Array]) -> Nodes:
    """Write cross-entropy's slope as `(P * sum(Y) - Y) / rows`.

    The sum is left out if `Y` is captured, and each of its rows adds up to exactly 1.
    """

    def blame(node: Node) -> Node:
        if node.op != "subtract" or node.args[0].op != "multiply" or node.args[1].op != "times":
            return node
        (scale, y), (p, total) = (arg.args for arg in node.args)
        if (scale.op, p.op, total.op, total.args) != ("literal", "softmax", "sum", node.args[:1]):
            return node
        rows = round(-1 / scale.params[0]) if -1 <= scale.params[0] < -1e-9 else 0
        if not rows or literal(-1 / rows, scale.dtype) is not scale:
            return node
        total = with_args(total, (y,))
        if y in captured and (evaluate((total,), captured)[0] == 1).all() and y.shape == p.shape:
            return (p - y) / rows
        return (apply("times", p, total) - y) / rows

    return rewrite(outputs, blame) if any(x.op == "softmax" for x in walk(outputs)) else outputs
