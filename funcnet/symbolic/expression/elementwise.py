"""This defines the elementwise primitives by their NumPy values and their slopes."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression.nodes import Array, Node, apply, cast

times, where, sqrt = partial(apply, "times"), partial(apply, "where"), partial(apply, "sqrt")

# The constants of SplitMix64 (Steele, Lea and Flood, 2014), as int64: its stride, and for each
# round of mixing a shift and a multiplier.
STRIDE = 0x9E3779B97F4A7C15 - 2**64
MIXERS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64), (31, 1))


def times_value(a: Array, b: Array) -> Array:
    """The product in which 0 absorbs infinity and NaN: what has no effect has no gradient."""
    product: Array = a * b
    if not np.count_nonzero(np.isnan(product)):  # far quicker than `any` on small arrays
        return product
    return np.where((a == 0) | (b == 0), 0, product)


def hash_value(key: Array, place: Array) -> Array:
    """64 bits that look random: the number at `place` in SplitMix64's sequence from `key`."""
    bits: Array = key + (place + 1) * STRIDE
    for shift, multiplier in MIXERS:
        bits = (bits ^ (bits >> shift) & (2 ** (64 - shift) - 1)) * multiplier
    return bits


def bitwise_xor(a: Node, b: Node) -> Node:
    """The bits that only one of them has. The two terms share none, so nothing overflows."""
    both = apply("bitwise_and", a, b)
    return (a - both) + (b - both)


def is_nan(x: Node) -> Node:
    return apply("not_equal", x, x)


def wins(a: Node, b: Node) -> Node:
    """Return 1 where `a` is the greater, a half at a tie, and otherwise 0."""
    return where(a > b, 1, cast(apply("equal", a, b), a.dtype) * 0.5)


class Rule(NamedTuple):
    value: Callable[..., Array]
    slopes: Callable[..., tuple[Node | float, ...]] | None = None  # (result, *args) -> one each


ELEMENTWISE: dict[str, Rule] = {
    "add": Rule(np.add, lambda y, a, b: (1, 1)),
    "subtract": Rule(np.subtract, lambda y, a, b: (1, -1)),
    "negative": Rule(np.negative, lambda y, x: (-1,)),
    "multiply": Rule(np.multiply, lambda y, a, b: (b, a)),
    "times": Rule(times_value, lambda y, a, b: (b, a)),
    "divide": Rule(np.divide, lambda y, a, b: (1 / b, -(y / b))),
    "power": Rule(np.power, lambda y, a, b: (times(b, a ** (b - 1)), times(y, apply("log", a)))),
    "fmod": Rule(np.fmod, lambda y, a, b: (1, -apply("rint", (a - y) / b))),
    "absolute": Rule(np.absolute, lambda y, x: (apply("sign", x),)),
    "maximum": Rule(np.maximum, lambda y, a, b: (wins(a, b), wins(b, a))),
    "minimum": Rule(np.minimum, lambda y, a, b: (wins(b, a), wins(a, b))),
    "relu": Rule(lambda x: np.maximum(x, 0), lambda y, x: (cast(y > 0, y.dtype),)),
    "sqrt": Rule(np.sqrt, lambda y, x: (0.5 / y,)),
    "exp": Rule(np.exp, lambda y, x: (y,)),
    "expm1": Rule(np.expm1, lambda y, x: (apply("exp", x),)),
    "log": Rule(np.log, lambda y, x: (1 / x,)),
    "log1p": Rule(np.log1p, lambda y, x: (1 / (1 + x),)),
    "log2": Rule(np.log2, lambda y, x: (1 / math.log(2) / x,)),
    "log10": Rule(np.log10, lambda y, x: (1 / math.log(10) / x,)),
    "logaddexp": Rule(
        np.logaddexp, lambda y, a, b: (apply("sigmoid", a - b), apply("sigmoid", b - a))
    ),
    "sigmoid": Rule(lambda x: 1 / (1 + np.exp(-x)), lambda y, x: (y * (1 - y),)),
    "sin": Rule(np.sin, lambda y, x: (apply("cos", x),)),
    "cos": Rule(np.cos, lambda y, x: (-apply("sin", x),)),
    "tan": Rule(np.tan, lambda y, x: (1 + y * y,)),
    "arcsin": Rule(np.arcsin, lambda y, x: (1 / sqrt(1 - x * x),)),
    "arccos": Rule(np.arccos, lambda y, x: (-1 / sqrt(1 - x * x),)),
    "arctan": Rule(np.arctan, lambda y, x: (1 / (1 + x * x),)),
    "sinh": Rule(np.sinh, lambda y, x: (apply("cosh", x),)),
    "cosh": Rule(np.cosh, lambda y, x: (apply("sinh", x),)),
    "tanh": Rule(np.tanh, lambda y, x: (1 - y * y,)),
    "arcsinh": Rule(np.arcsinh, lambda y, x: (1 / apply("hypot", x, 1),)),
    "arccosh": Rule(np.arccosh, lambda y, x: (1 / (sqrt(x - 1) * sqrt(x + 1)),)),
    "arctanh": Rule(np.arctanh, lambda y, x: (1 / (1 - x * x),)),
    "hypot": Rule(np.hypot, lambda y, a, b: (times(a, 1 / y), times(b, 1 / y))),
    "arctan2": Rule(
        np.arctan2,
        lambda y, a, b: (times(b, 1 / (a * a + b * b)), -times(a, 1 / (a * a + b * b))),
    ),
    "where": Rule(
        np.where, lambda y, c, a, b: (0, cast(c, y.dtype), cast(apply("not", c), y.dtype))
    ),
    # These are flat wherever they are continuous.
    "sign": Rule(np.sign),
    "floor": Rule(np.floor),
    "rint": Rule(np.rint),
    "floor_divide": Rule(np.floor_divide),  # of whole numbers only
    "less": Rule(np.less),
    "less_equal": Rule(np.less_equal),
    "equal": Rule(np.equal),
    "not_equal": Rule(np.not_equal),
    "and": Rule(np.logical_and),
    "or": Rule(np.logical_or),
    "not": Rule(np.logical_not),
    "bitwise_and": Rule(np.bitwise_and),  # of whole numbers only
    "hash": Rule(hash_value),
}
