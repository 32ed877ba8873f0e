"""These macros stand for NumPy's ufuncs, such as `np.add`, and their methods, such as `reduce`."""

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import accumulate as running
from typing import Any

import numpy as np

from funcnet.symbolic.errors import refusal
from funcnet.symbolic.expression.elementwise import ELEMENTWISE, bitwise_xor, where
from funcnet.symbolic.expression.intervals import INT64
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, SINGLE, Node, apply, cast, literal
from funcnet.symbolic.expression.reductions import over
from funcnet.symbolic.expression.views import concatenate, full, reshape
from funcnet.symbolic.numpy.einsum import matmul
from funcnet.symbolic.numpy.reducing import (
    FEW,
    REDUCING_FUNCTIONS,
    axes_of,
    one_axis,
    part_along,
    scaled,
)
from funcnet.symbolic.tracing.trace import floating, lift, promote
from funcnet.symbolic.tracing.whole import checked, exactly, interval, whole_power

Macro = Callable[..., Node]

_LOG_2 = math.log(2)
_WHOLE = ("add", "subtract", "multiply", "negative", "absolute", "sign", "maximum", "minimum")


def on_floats(build: Macro) -> Macro:
    return lambda *values: build(*promote(*values, least=SINGLE))


def _on_numbers(ufunc: np.ufunc, build: Macro) -> Macro:
    """Make a macro that keeps whole numbers whole, and truth values so: True + True is True."""

    def macro(*values: Any) -> Node:
        nodes = promote(*values)
        if nodes[0].dtype != BOOL:
            return exactly(build, *nodes)
        ufunc(*[True] * len(nodes))  # NumPy's own error, for those that take no truth values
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


def _logical(op: str) -> Macro:
    def macro(*values: Any) -> Node:
        truths = [cast(lift(value), BOOL) for value in values]
        if op == "xor":
            return (truths[0] | truths[1]) & apply("not", truths[0] & truths[1])
        return apply(op, *truths)

    return macro


def _bitwise(sign: str, on_whole: Macro, on_truths: Macro | None = None) -> Macro:
    def macro(*values: Any) -> Node:
        nodes = promote(*values, least=BOOL if on_truths else INT)
        if nodes[0].dtype.kind == "f":
            raise refusal(
                f"{sign} takes truth values or whole numbers, but got floats. "
                "Compare first, as in (x > 0), or convert with .astype(int)."
            )
        return on_truths(*nodes) if on_truths and nodes[0].dtype == BOOL else on_whole(*nodes)

    return macro


def _shifted(x: Node, places: Node, *, left: bool) -> Node:
    if interval(places).low < 0:
        places = checked(places >= 0, "negative power", places)
    places = apply("maximum", places, 0) if places.op != "literal" else places
    if left:
        return exactly(operator.mul, x, whole_power(literal(2, INT), places))
    if interval(places).high <= 62:
        return apply("floor_divide", x, whole_power(literal(2, INT), places))
    most = apply("floor_divide", x, whole_power(literal(2, INT), apply("minimum", places, 62)))
    return where(places > 62, -cast(x < 0, INT), most)


def _whole_quotient(a: Node, b: Node) -> Node:
    """Return `a // b`, with a check for the one overflow: the least int64 over -1."""
    quotient = apply("floor_divide", a, b)
    if interval(quotient).fits(INT64):
        return quotient
    return checked((a > INT64.low) | apply("not_equal", b, -1), "overflow", quotient)


def _whole_remainder(a: Node, b: Node) -> Node:
    return where(apply("equal", b, 0), 0, a - apply("floor_divide", a, b) * b)


def _whole_fmod(a: Node, b: Node) -> Node:
    rest = _whole_remainder(a, b)
    return where(((rest < 0) & (a > 0)) | ((rest > 0) & (a < 0)), rest - b, rest)


def _remainder(a: Node, b: Node) -> Node:
    """Return `a % b` for floats. It has the sign of `b`, even where it is 0."""
    rest = apply("fmod", a, b)
    signed = where(b < 0, -(0 - rest), rest + 0)
    return where(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), rest + b, signed)


def _floor_divide(a: Node, b: Node) -> Node:
    rest = apply("fmod", a, b)
    lower = cast(((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0)), a.dtype)
    whole = apply("rint", (a - rest) / b) - lower
    return where(apply("equal", b, 0), a / b, where(apply("equal", whole, 0), 0 * (a / b), whole))


def _power(base: Any, exponent: Any) -> Node:
    a, b = promote(base, exponent, least=INT)
    if a.dtype == INT:
        return whole_power(a, b)
    return apply("power", a, b)


def _ignoring_nan(ufunc: np.ufunc, op: str) -> Macro:
    def build(a: Node, b: Node) -> Node:
        if a.dtype == INT:
            return apply(op, a, b)
        return where(apply("equal", b, b), where(apply("equal", a, a), apply(op, a, b), b), a)

    return _on_numbers(ufunc, build)


def _logaddexp2(a: Node, b: Node) -> Node:
    return apply("logaddexp", a * _LOG_2, b * _LOG_2) / _LOG_2


def _reciprocal(x: Any) -> Node:
    if lift(x).dtype.kind != "f":
        raise refusal("np.reciprocal of whole numbers rounds to 0. Write 1 / x.")
    return 1 / lift(x)


UFUNCS: dict[np.ufunc, Macro] = {
    **{
        rule.value: (partial(_on_numbers, rule.value) if op in _WHOLE else on_floats)(
            partial(apply, op)
        )
        for op, rule in ELEMENTWISE.items()
        if isinstance(rule.value, np.ufunc)
    },
    np.positive: lift,
    np.conjugate: lift,
    np.exp2: on_floats(lambda x: apply("power", 2, x)),
    **dict.fromkeys((np.deg2rad, np.radians), on_floats(lambda x: x * (np.pi / 180))),
    **dict.fromkeys((np.rad2deg, np.degrees), on_floats(lambda x: x * (180 / np.pi))),
    np.reciprocal: _reciprocal,
    np.fmax: _ignoring_nan(np.fmax, "maximum"),
    np.fmin: _ignoring_nan(np.fmin, "minimum"),
    np.logaddexp2: on_floats(_logaddexp2),
    np.trunc: _rounding(lambda x: where(x < 0, -apply("floor", -x), apply("floor", x))),
    np.isinf: lambda x: apply("equal", apply("absolute", floating(x)), np.inf),
    np.fabs: on_floats(partial(apply, "absolute")),
    np.square: lambda x: exactly(operator.mul, *promote(x, least=INT) * 2),
    np.floor: _rounding(partial(apply, "floor")),
    np.ceil: _rounding(lambda x: -apply("floor", -x)),
    np.remainder: _dividing(_whole_remainder, _remainder),
    np.fmod: _dividing(_whole_fmod, partial(apply, "fmod")),
    np.power: _power,
    np.floor_divide: _dividing(_whole_quotient, _floor_divide),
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
    np.bitwise_xor: _bitwise("^", bitwise_xor, _logical("xor")),
    np.logical_not: _logical("not"),
    np.bitwise_and: _bitwise("&", partial(apply, "bitwise_and"), _logical("and")),
    np.bitwise_or: _bitwise("|", lambda a, b: a + (b - apply("bitwise_and", a, b)), _logical("or")),
    np.invert: _bitwise("~", lambda x: -1 - x, _logical("not")),
    np.left_shift: _bitwise("<<", partial(_shifted, left=True)),
    np.right_shift: _bitwise(">>", partial(_shifted, left=False)),
    np.matmul: matmul,
}


_REDUCTIONS: dict[np.ufunc, Callable[..., Any]] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
_ASSOCIATIVE = {*_REDUCTIONS, np.fmax, np.fmin, np.logaddexp, np.logaddexp2, np.hypot}
_ASSOCIATIVE |= {np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor}


def outer(ufunc: np.ufunc, a: Any, b: Any) -> Node:
    a, b = lift(a), lift(b)
    return UFUNCS[ufunc](reshape(a, a.shape + (1,) * b.ndim), b)


def reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, *, keepdims: bool = False) -> Node:
    if ufunc in _REDUCTIONS:
        return REDUCING_FUNCTIONS[_REDUCTIONS[ufunc]](array, axis, keepdims=keepdims)
    x = _as_result(ufunc, array)
    axes = axes_of(x, axis)
    # NumPy's own checks, and its answer where there is nothing to combine.
    empty = ufunc.reduce(np.ones([min(n, 1) for n in x.shape], x.dtype), axis)
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    if not x.size:
        return full(empty.flat[0] if empty.size else 0, tuple(shape), x.dtype)
    if ufunc is np.hypot and all(x.shape[each] == 1 for each in axes):
        x = apply("absolute", x)  # NumPy starts from 0, so a lone number loses its sign
    for each in axes:
        while ufunc in _ASSOCIATIVE and (half := x.shape[each] // 2):
            pair = (part_along(x, each, slice(i, i + half)) for i in (0, half))
            odd = [part_along(x, each, slice(-1, None))] * (x.shape[each] % 2)
            x = concatenate([UFUNCS[ufunc](*pair), *odd], each)
        x = _in_turn(ufunc, x, each)[-1]
    return reshape(x, tuple(shape))


def accumulate(ufunc: np.ufunc, array: Any, axis: int = 0) -> Node:
    x, axis = one_axis(_as_result(ufunc, array), axis)
    if ufunc is np.add or x.shape[axis] < 2:
        return REDUCING_FUNCTIONS[np.cumsum](x, axis) if ufunc is np.add else x
    if x.shape[axis] <= FEW or ufunc not in _ASSOCIATIVE:
        return concatenate(_in_turn(ufunc, x, axis), axis)
    if ufunc is np.multiply and x.dtype != INT:
        return _long_product(x, axis)
    return _by_doubling(UFUNCS[ufunc], x, axis)


def cumprod(a: Any, axis: int | None = None) -> Node:
    return accumulate(np.multiply, *one_axis(lift(a), axis))


def _as_result(ufunc: np.ufunc, array: Any) -> Node:
    x = promote(array, least=INT if ufunc in (np.add, np.multiply) else BOOL)[0]
    dtype = UFUNCS[ufunc](x, x).dtype
    if ufunc is np.matmul or (dtype == BOOL and x.dtype != BOOL and ufunc not in _ASSOCIATIVE):
        raise TypeError(f"np.{ufunc.__name__} can't be applied to its own results here.")
    return cast(x, dtype)


def _in_turn(ufunc: np.ufunc, x: Node, axis: int) -> list[Node]:
    if (n := x.shape[axis]) > FEW:
        raise refusal(
            f"Expected at most {FEW} numbers for np.{ufunc.__name__} to combine one after "
            f"another, but got {n}. Write it with fold or scan."
        )
    return list(running((part_along(x, axis, slice(i, i + 1)) for i in range(n)), UFUNCS[ufunc]))


def _by_doubling(combine: Macro, x: Node, axis: int) -> Node:
    """Accumulate along `axis` by a parallel prefix scan.

    After k rounds, each entry holds the 2**k numbers that end with its own.
    """
    for k in range((x.shape[axis] - 1).bit_length()):
        done, earlier, later = slice(2**k), slice(-(2**k)), slice(2**k, None)
        joined = combine(part_along(x, axis, earlier), part_along(x, axis, later))
        x = concatenate([part_along(x, axis, done), joined], axis)
    return x


def _long_product(x: Node, axis: int) -> Node:
    """Return a long cumulative product.

    Powers of 2 are taken out first, or a run in the middle might overflow on its own.
    """
    size = apply("log2", apply("absolute", cast(x, DOUBLE)))
    finite = where(apply("absolute", size) < np.inf, size, 0)
    powers = apply("rint", over("cumsum", finite, [axis]))
    steps = part_along(powers, axis, slice(1, None)) - part_along(powers, axis, slice(-1))
    near_one = scaled(x, -concatenate([part_along(powers, axis, slice(1)), steps], axis))
    return scaled(_by_doubling(UFUNCS[np.multiply], near_one, axis), powers)


UFUNC_METHODS: dict[str, Macro] = {"outer": outer, "reduce": reduce, "accumulate": accumulate}
