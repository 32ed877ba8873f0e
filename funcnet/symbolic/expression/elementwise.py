"""Primitives that act on each number alone: their NumPy values, and their slopes."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression.nodes import Array, Node, apply, cast

times, where, sqrt = partial(apply, "times"), partial(apply, "where"), partial(apply, "sqrt")

# Multipliers that spread 32 bits well: the odd numbers nearest 2**32 / golden ratio and / sqrt(2).
MIXERS = (0x9E3779B9, 0xB504F333)


def times_value(a: Array, b: Array) -> Array:
    """The product in which 0 absorbs infinity and NaN: what has no effect has no gradient."""
    product: Array = a * b
    if not np.count_nonzero(np.isnan(product)):  # far quicker than `any` on small arrays
        return product
    return np.where((a == 0) | (b == 0), 0, product)


def noise_value(place: Array, key: Array) -> Array:
    """A whole number below 2**24 that looks random, and depends only on `place` and `key`."""
    bits = place
    for half in (key, key >> 32):
        bits = bits + half
        for mixer in MIXERS:
            bits = bits & 0xFFFFFFFF
            bits = (bits ^ (bits >> 15)) * mixer
    return (bits & 0xFFFFFFFF) >> 8


def is_nan(x: Node) -> Node:
    return apply("not_equal", x, x)


def wins(a: Node, b: Node) -> Node:
    """1 where `a` is the greater, and a half at a tie."""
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
    "noise": Rule(noise_value),
}
