"""NumPy's ufuncs on traced values, as primitives or as macros over them."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from funcnet.symbolic.errors import refusal
from funcnet.symbolic.expression.elementwise import ELEMENTWISE, where
from funcnet.symbolic.expression.nodes import BOOL, INT, SINGLE, Node, apply, cast, walk
from funcnet.symbolic.expression.views import full
from funcnet.symbolic.tracing.einsum import matmul
from funcnet.symbolic.tracing.trace import current, floating, lift, promote

Macro = Callable[..., Node]


def _on_floats(build: Macro) -> Macro:
    return lambda *values: build(*promote(*values, least=SINGLE))


def _on_numbers(build: Macro) -> Macro:
    """Whole numbers stay whole, and truth values stay truth values: True + True is True."""

    def macro(*values: Any) -> Node:
        nodes = promote(*values)
        if nodes[0].dtype != BOOL:
            return build(*nodes)
        return cast(build(*(cast(node, INT) for node in nodes)), BOOL)

    return macro


def _dividing(whole: Macro, real: Macro) -> Macro:
    def macro(*values: Any) -> Node:
        nodes = promote(*values, least=INT)
        return (whole if nodes[0].dtype == INT else real)(*nodes)

    return macro


def _rounding(build: Macro) -> Macro:
    return lambda x: build(node) if (node := lift(x)).dtype.kind == "f" else node


def _comparing(op: str, *, swapped: bool = False) -> Macro:
    return lambda *values: apply(op, *promote(*values, least=INT)[:: -1 if swapped else 1])


def _logical(op: str, *, strict: str = "") -> Macro:
    def macro(*values: Any) -> Node:
        nodes = [lift(value) for value in values]
        if strict and any(node.dtype != BOOL for node in nodes):
            raise refusal(f"{strict} is traced only on truth values. Compare first, as in x > 0.")
        truths = [cast(node, BOOL) for node in nodes]
        if op == "xor":
            return (truths[0] | truths[1]) & apply("not", truths[0] & truths[1])
        return apply(op, *truths)

    return macro


def _whole_remainder(a: Node, b: Node) -> Node:
    return where(apply("equal", b, 0), 0, a - apply("floor_divide", a, b) * b)


def _whole_fmod(a: Node, b: Node) -> Node:
    rest = _whole_remainder(a, b)
    return where(((rest < 0) & (a > 0)) | ((rest > 0) & (a < 0)), rest - b, rest)


def _remainder(a: Node, b: Node) -> Node:
    """It has the sign of `b`, even where it is 0."""
    rest = apply("fmod", a, b)
    signed = where(b < 0, -(0 - rest), rest + 0)
    return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, signed)


def _floor_divide(a: Node, b: Node) -> Node:
    rest = apply("fmod", a, b)
    lower = cast(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), a.dtype)
    whole = apply("rint", (a - rest) / b) - lower
    return where(apply("equal", b, 0), a / b, where(apply("equal", whole, 0), 0 * (a / b), whole))


def _power(base: Any, exponent: Any) -> Node:
    """Exact on whole numbers, but for a schedule's count of steps, which must never wrap."""
    a, b = promote(base, exponent, least=INT)
    if a.dtype == INT and not current().training:
        if b.op == "literal" and b.params[0] >= 0:
            result = full(1, a.shape, INT)
            for bit in f"{b.params[0]:b}":
                result = result * result * a if bit == "1" else result * result
            return result
        if any(x.op == "variable" and x.dtype == INT for x in walk([a, b])):
            raise refusal("Expected a fixed power of whole numbers, from 0 up. Use astype(float).")
    return apply("power", *promote(base, exponent, least=SINGLE))


def _ignoring_nan(op: str) -> Macro:
    def build(a: Node, b: Node) -> Node:
        if a.dtype == INT:
            return apply(op, a, b)
        return where(apply("equal", b, b), where(apply("equal", a, a), apply(op, a, b), b), a)

    return _on_numbers(build)


def _logaddexp2(a: Node, b: Node) -> Node:
    return apply("logaddexp", a * _LOG_2, b * _LOG_2) / _LOG_2


def _reciprocal(x: Any) -> Node:
    if lift(x).dtype.kind != "f":
        raise refusal("np.reciprocal of whole numbers rounds to 0. Write 1 / x.")
    return 1 / lift(x)


_LOG_2 = math.log(2)
_WHOLE = ("add", "subtract", "multiply", "negative", "absolute", "sign", "maximum", "minimum")

UFUNCS: dict[np.ufunc, Macro] = {
    **{
        rule.value: (_on_numbers if op in _WHOLE else _on_floats)(partial(apply, op))
        for op, rule in ELEMENTWISE.items()
        if isinstance(rule.value, np.ufunc)
    },
    np.positive: lift,
    np.conjugate: lift,
    np.exp2: _on_floats(lambda x: apply("power", 2, x)),
    **dict.fromkeys((np.deg2rad, np.radians), _on_floats(lambda x: x * (np.pi / 180))),
    **dict.fromkeys((np.rad2deg, np.degrees), _on_floats(lambda x: x * (180 / np.pi))),
    np.reciprocal: _reciprocal,
    np.fmax: _ignoring_nan("maximum"),
    np.fmin: _ignoring_nan("minimum"),
    np.logaddexp2: _on_floats(_logaddexp2),
    np.trunc: _rounding(lambda x: where(x < 0, -apply("floor", -x), apply("floor", x))),
    np.isinf: lambda x: apply("equal", apply("absolute", floating(x)), np.inf),
    np.fabs: _on_floats(partial(apply, "absolute")),
    np.square: lambda x: (node := promote(x, least=INT)[0]) * node,
    np.floor: _rounding(partial(apply, "floor")),
    np.ceil: _rounding(lambda x: -apply("floor", -x)),
    np.remainder: _dividing(_whole_remainder, _remainder),
    np.fmod: _dividing(_whole_fmod, partial(apply, "fmod")),
    np.power: _power,
    np.floor_divide: _dividing(partial(apply, "floor_divide"), _floor_divide),
    np.isnan: lambda x: apply("not_equal", floating(x), floating(x)),
    np.isfinite: lambda x: apply("absolute", floating(x)) < np.inf,
    np.less: _comparing("less"),
    np.less_equal: _comparing("less_equal"),
    np.greater: _comparing("less", swapped=True),
    np.greater_equal: _comparing("less_equal", swapped=True),
    np.equal: _comparing("equal"),
    np.not_equal: _comparing("not_equal"),
    np.logical_and: _logical("and"),
    np.logical_or: _logical("or"),
    np.logical_xor: _logical("xor"),
    np.bitwise_xor: _logical("xor", strict="^"),
    np.logical_not: _logical("not"),
    np.bitwise_and: _logical("and", strict="&"),
    np.bitwise_or: _logical("or", strict="|"),
    np.invert: _logical("not", strict="~"),
    np.matmul: matmul,
}
