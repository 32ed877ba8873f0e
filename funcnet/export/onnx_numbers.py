"""This pass lowers the elementwise functions that ONNX or ONNX Runtime lacks.

    before: (log2 x)
    after:  (/ (log x) 0.693...)

Each keeps the precision of its type, near 0 too, and overflows only where its result does.
"""

import math
from collections.abc import Callable
from functools import partial

from funcnet.symbolic.expression.approximations import equal, exp, log, log1p, size
from funcnet.symbolic.expression.elementwise import ELEMENTWISE, MIXERS, STRIDE, is_nan, sqrt, where
from funcnet.symbolic.expression.nodes import (
    BOOL,
    COMPARISONS,
    DOUBLE,
    INT,
    SINGLE,
    Node,
    apply,
    cast,
    make,
)
from funcnet.symbolic.tracing.whole import by_squaring

arctan = partial(apply, "arctan")

_LARGE = 1e9  # beyond this, x * x + 1 is x * x


def _odd(f: Callable[[Node], Node]) -> Callable[[Node], Node]:
    return lambda x: where(equal(x, 0), x, f(size(x)) * apply("sign", x))


def _times(a: Node, b: Node) -> Node:
    product = a * b
    return where(is_nan(product) & (equal(a, 0) | equal(b, 0)), 0, product)


def _log1p(x: Node) -> Node:
    """Return log(1 + x). The quotient makes up for what adding 1 rounded away."""
    u = 1 + x
    return where(equal(u, 1) | equal(x, math.inf), x, log(u) * (x / (u - 1)))


def _expm1(x: Node) -> Node:
    u = exp(x)
    return where(equal(u, 1), x, where(size(x) < 1, (u - 1) * (x / log(u)), u - 1))


def _logaddexp(a: Node, b: Node) -> Node:
    return apply("maximum", a, b) + log1p(exp(-where(equal(a, b), 0, size(a - b))))


def _hypot(a: Node, b: Node) -> Node:
    a, b = size(a), size(b)
    long, ratio = apply("maximum", a, b), where(a < b, a / b, b / a)
    finite = where(equal(long, 0), 0, long * sqrt(1 + ratio * ratio))
    return where(equal(a, math.inf) | equal(b, math.inf), math.inf, finite)


def _has_minus(x: Node) -> Node:
    return (x < 0) | (1 / x < 0)


def _arctan2(a: Node, b: Node) -> Node:
    angle = arctan(where(equal(size(a), size(b)), cast(size(a) > 0, a.dtype), size(a / b)))
    return where(_has_minus(b), math.pi - angle, angle) * (1 - 2 * cast(_has_minus(a), a.dtype))


def _arctan(x: Node) -> Node:
    """Refine float32's arctan by a step of Newton's method, which triples its digits."""
    x = where(size(x) > 1e30, apply("sign", x) * 1e30, x)
    guess = cast(arctan(cast(x, SINGLE)), DOUBLE)
    sine, cosine = apply("sin", guess), apply("cos", guess)
    return guess - (sine - x * cosine) / (cosine + x * sine)


def _sinh(x: Node) -> Node:
    grown = apply("expm1", x)
    return where(x < 20, 0.5 * (grown + grown / (grown + 1)), apply("cosh", x))


def _cosh(x: Node) -> Node:
    root = exp(0.5 * size(x))
    return 0.5 * root * root + 0.5 / root / root


def _arcsinh(x: Node) -> Node:
    return where(x > _LARGE, log(x) + math.log(2), log1p(x + x * x / (1 + sqrt(1 + x * x))))


def _arccosh(x: Node) -> Node:
    return where(x > _LARGE, log(x) + math.log(2), log1p(x - 1 + sqrt(x - 1) * sqrt(x + 1)))


def _quotient(a: Node, b: Node) -> tuple[Node, Node]:
    """Return a whole quotient, rounded towards 0, and its remainder. Over 0 both are 0."""
    is_plain = size(b) > 1  # the processor traps on 0, and on the least number over -1
    quotient = where(is_plain, a / where(is_plain, b, 1), a * b)
    return quotient, where(is_plain, a - quotient * b, 0)


def _floor_divide(a: Node, b: Node) -> Node:
    quotient, rest = _quotient(a, b)
    return quotient - cast(apply("sign", rest) * apply("sign", b) < 0, INT)


def _hash(key: Node, place: Node) -> Node:
    """Return the hash, with divisions for its shifts.

    ONNX shifts no signed numbers. Without its low bits, a number divides exactly.
    """
    bits = key + (place + 1) * STRIDE
    for shift, multiplier in MIXERS:
        shifted = apply("bitwise_and", bits, -(2**shift)) / 2**shift
        bits = apply("bitwise_xor", bits, apply("bitwise_and", shifted, 2 ** (64 - shift) - 1))
        bits = bits * multiplier
    return bits


_ANY_TYPE: dict[str, Callable[..., Node]] = {
    "times": _times,
    "sigmoid": lambda x: 1 / (1 + exp(-x)),  # the kernel loses small results
    "log1p": _log1p,
    "expm1": _expm1,
    "log2": lambda x: log(x) / math.log(2),
    "log10": lambda x: log(x) / math.log(10),
    "logaddexp": _logaddexp,
    "hypot": _hypot,
    "arctan2": _arctan2,
    "not_equal": lambda a, b: apply("not", equal(a, b)),
}
_DOUBLES: dict[str, Callable[..., Node]] = {
    "tan": lambda x: apply("sin", x) / apply("cos", x),
    "arctan": _arctan,
    "arcsin": lambda x: arctan(x / sqrt((1 - x) * (1 + x))),
    "arccos": lambda x: 2 * arctan(sqrt((1 - x) / (1 + x))),
    "sinh": _odd(_sinh),
    "cosh": _cosh,
    "arcsinh": _odd(_arcsinh),
    "arccosh": _arccosh,
    "arctanh": _odd(lambda x: 0.5 * log1p(2 * x / (1 - x))),
}
_WHOLES: dict[str, Callable[..., Node]] = {
    "times": lambda a, b: a * b,
    "relu": lambda x: where(x < 0, 0, x),
    "floor": lambda x: x,
    "rint": lambda x: x,
    "fmod": lambda a, b: _quotient(a, b)[1],
    "floor_divide": _floor_divide,
    "power": partial(by_squaring, most=2**63),  # ONNX Runtime would round through a float
    "hash": _hash,
}
LOWERED = frozenset({*_ANY_TYPE, *_DOUBLES, *_WHOLES})
_BY_TYPE = {DOUBLE: _ANY_TYPE | _DOUBLES, INT: _ANY_TYPE | _WHOLES}


def lowered(node: Node) -> Node | None:
    lowering = _BY_TYPE.get(node.dtype, _ANY_TYPE).get(node.op)
    return lowering and lowering(*node.args)


def counting_truths(node: Node) -> Node | None:
    """Cast truth values to 0 and 1 for arithmetic, which ONNX doesn't do on them."""
    computes = node.op in ELEMENTWISE or node.op in ("sum", "max", "min", "contract", "scatter")
    if not computes or node.op in ("and", "or", "not"):
        return None
    condition = node.args[:1] if node.op == "where" else ()
    if (others := node.args[len(condition) :])[0].dtype != BOOL:
        return None
    args = (*condition, *(cast(x, INT) for x in others))
    dtype = BOOL if node.op in COMPARISONS else INT
    return cast(make(node.op, args, node.params, node.shape, dtype), BOOL)
