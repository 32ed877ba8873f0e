"""This emits elementwise primitives on vectors, with the `exp`, `log` and `sin` that LLVM lacks."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from funcnet.native.emit.ir import BITS, FLOATS, Value, suffix_of
from funcnet.symbolic.expression.elementwise import MIXERS, STRIDE

_LOG2_ERROR = 2.3190468138462996e-17  # what float64 leaves out of log 2

# pi / 2 in parts of 33 bits, whose products with a count of quarter turns are exact up to 2**20.
_HALF_PI = (1.5707963267341256, 6.077100506303966e-11, 2.0222662487111665e-21, 8.4784276603689e-32)
_FARTHEST = 2.0**20  # beyond which the C library takes the sine

_RARE = "tan sinh cosh log2 log10 hypot fmod arcsin arccos arctan arctan2 arcsinh arccosh arctanh"


class Format(NamedTuple):
    bits: str  # the integer type of the same size
    mantissa: int
    bias: int
    exp_terms: int  # of the Taylor series, enough to leave less than half a unit in the last place
    log_terms: int
    sine_terms: int


FORMATS = {"float": Format("i32", 23, 127, 7, 4, 5), "double": Format("i64", 52, 1023, 13, 10, 8)}

# log 2 in two parts. The first is short, so that its product with an exponent is exact.
_LOG2_HIGH = {
    "float": round(math.log(2) * 2**12) / 2**12,
    "double": round(math.log(2) * 2**32) / 2**32,
}
_LOG2_LOW = {kind: math.log(2) - high + _LOG2_ERROR for kind, high in _LOG2_HIGH.items()}


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    return a.call("fmuladd", b, c)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Emit a polynomial by Horner's rule in x squared, which halves the chain of dependencies."""
    pairs = [
        fma(x, coefficients[i + 1], c) if i + 1 < len(coefficients) else x.like(c)
        for i, c in list(enumerate(coefficients))[::2]
    ]
    total = pairs.pop()
    for pair in reversed(pairs):
        total = fma(total, x * x, pair)
    return total


def _within(x: Value, low: float, high: float) -> Value:
    """Clip, and leave NaN as it is."""
    x = (x < low).choose(low, x)
    return (x > high).choose(high, x)


def _reduced(x: Value) -> tuple[Value, Value]:
    """`n` and `p` such that exp(x) = 2**n * (1 + p). `n` is in the low bits of an integer."""
    form = FORMATS[x.kind]
    magic = 1.5 * 2.0**form.mantissa  # adding it rounds to a whole number
    shifted = fma(x, 1 / math.log(2), magic)
    n = shifted - magic
    r = fma(n, -_LOG2_LOW[x.kind], fma(n, -_LOG2_HIGH[x.kind], x))
    series = polynomial(r, [1 / math.factorial(k) for k in range(2, form.exp_terms + 1)])
    return shifted.convert("bitcast", form.bits), fma(r * r, series, r)


def _two_to(n: Value, kind: str) -> Value:
    return ((n + FORMATS[kind].bias) << FORMATS[kind].mantissa).convert("bitcast", kind)


def exp(x: Value) -> Value:
    """Emit exp(x), as a power of two times a series.

    The power of two goes on in halves, so that overflow and underflow round as they should.
    """
    reach = 1.5 * FORMATS[x.kind].bias * math.log(2)
    n, p = _reduced(_within(x, -reach, reach))
    return (p + 1) * _two_to(n >> 1, x.kind) * _two_to(n - (n >> 1), x.kind)


def _small_expm1(x: Value) -> Value:
    n, p = _reduced(x)
    scale = _two_to(n, x.kind)
    return fma(scale, p, scale - 1)


def expm1(x: Value) -> Value:
    return (x > 40).choose(exp(x), _small_expm1(_within(x, -40, 40))).call("copysign", x)


def tanh(x: Value) -> Value:
    size = x.call("fabs")
    size = (size > 20).choose(20, size)
    grown = _small_expm1(size + size)
    return (grown / (grown + 2)).call("copysign", x)


def log(x: Value) -> Value:
    """Emit log(x), from the float's exponent and a series.

    x = 2**n * (1 + f), and log(1 + f) = 2 * arctanh(s), where s = f / (2 + f).
    """
    form = FORMATS[x.kind]
    tiny = x < 2.0 ** (1 - form.bias)
    bits = tiny.choose(x * 2.0**form.mantissa, x).convert("bitcast", form.bits)
    root_half = x.like(math.sqrt(0.5)).convert("bitcast", form.bits)
    exponent = (bits - root_half + (form.bias << form.mantissa)) >> form.mantissa
    f = (bits - ((exponent - form.bias) << form.mantissa)).convert("bitcast", x.kind) - 1
    small = exponent if form.bits == "i32" else exponent.convert("trunc", "i32")
    n = small.convert("sitofp", x.kind) - tiny.choose(x.like(form.bias + form.mantissa), form.bias)
    s = f / (f + 2)
    series = s * s * polynomial(s * s, [2 / (2 * k + 3) for k in range(form.log_terms)])
    near_one = fma(s, series - f, f)
    result = fma(n, _LOG2_HIGH[x.kind], fma(n, _LOG2_LOW[x.kind], near_one))
    edge = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(result, edge)


def log1p(x: Value) -> Value:
    """Emit log(1 + x). The second term puts back what rounding 1 + x lost."""
    u = x + 1
    lost = (x - (u - 1)) / u
    return log(u) + lost.equals(lost).choose(lost, 0)


def _sine(x: Value, quarter_turns: int) -> Value:
    """sin(x + `quarter_turns` * pi / 2), from the series of the sine and cosine near 0."""
    form, code = FORMATS[x.kind], x.code
    magic = 1.5 * 2.0**52  # the remainder is taken in float64, which holds its digits for float32
    r = convert(x, "double")
    shifted = fma(r, 2 / math.pi, magic)
    for part in _HALF_PI[: 2 if x.kind == "float" else 4]:
        r = fma(shifted - magic, -part, r)
    r, n = convert(r, x.kind), convert(shifted.convert("bitcast", "i64"), form.bits) + quarter_turns
    odd, even = (
        [(-1) ** k / math.factorial(2 * k + first) for k in range(1, form.sine_terms + 1)]
        for first in (1, 0)
    )
    sine, cosine = fma(r * r * r, polynomial(r * r, odd), r), fma(r * r, polynomial(r * r, even), 1)
    near = (n & 1).differs(0).choose(cosine, r.equals(0).choose(r, sine))
    near = (n & 2).differs(0).choose(-near, near)
    far = x.call("fabs") > _FARTHEST
    from_c = partial(_from_c, "cos" if quarter_turns else "sin")
    result: Value = code.branch(
        code.any(far), lambda: far.choose(from_c(code.here(x)), near), lambda: near
    )
    return result


def _from_c(name: str, *args: Value) -> Value:
    """Emit a call of the C library for each lane, always in double precision."""
    code, kind, lanes = args[0].code, args[0].kind, args[0].lanes
    wide = [convert(x, "double") for x in args]
    parts = [code.call(name, "double", 0, *(x.lane(i) for x in wide)) for i in range(lanes)]
    return convert(code.vector(parts, lanes), kind)


def convert(x: Value, kind: str, *, unsigned: bool = False) -> Value:
    if x.kind == kind:
        return x
    if kind == "i1":
        return x.differs(0)
    if x.kind in FLOATS and kind in FLOATS:
        return x.convert("fpext" if kind == "double" else "fptrunc", kind)
    if x.kind in FLOATS:
        return x.code.call(f"llvm.fptosi.sat.v{x.lanes}i64.{suffix_of(x)}", kind, x.lanes, x)
    unsigned = unsigned or x.kind == "i1"
    if kind in FLOATS:
        return x.convert("uitofp" if unsigned else "sitofp", kind)
    return x.convert("trunc" if BITS[kind] < BITS[x.kind] else "zext" if unsigned else "sext", kind)


def _extreme(beats: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    """Emit a maximum or a minimum. NaN on either side wins, as in NumPy."""
    return b.differs(b).choose(b, beats(b, a).choose(b, a))


def _floor_divide(a: Value, b: Value) -> Value:
    """Emit `a // b` for whole numbers. The processor can trap on 0 and -1, so they are avoided."""
    safe = (b.equals(0) | b.equals(-1)).choose(1, b)
    toward_zero = a.code.pure(f"sdiv {a}, {safe.name}", a.kind, a.lanes, a, safe)
    lower = (toward_zero * safe).differs(a) & ((a ^ safe) < 0)
    return b.equals(0).choose(
        0, b.equals(-1).choose(-a, lower.choose(toward_zero - 1, toward_zero))
    )


def _hash(key: Value, place: Value) -> Value:
    bits: Value = key + (place + 1) * STRIDE
    for shift, multiplier in MIXERS:
        bits = (bits ^ (bits >> shift)) * multiplier
    return bits


IN_C = {op: op.replace("arc", "a") for op in _RARE.split()} | {"power": "pow"}

VECTOR_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{op: partial(_from_c, name) for op, name in IN_C.items()},
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": _floor_divide,
    "negative": operator.neg,
    "times": lambda a, b: (a.differs(0) & b.differs(0)).choose(a * b, 0),
    "absolute": lambda x: x.call("fabs") if x.kind in FLOATS else (x < 0).choose(-x, x),
    "sign": lambda x: (x > 0).choose(1, (x < 0).choose(-1, x.equals(0).choose(0, x))),
    "maximum": partial(_extreme, operator.gt),
    "minimum": partial(_extreme, operator.lt),
    "relu": lambda x: (x < 0).choose(0, x),
    "floor": lambda x: x.call("floor"),
    "rint": lambda x: x.call("rint"),
    "sqrt": lambda x: x.call("sqrt"),
    "sin": partial(_sine, quarter_turns=0),
    "cos": partial(_sine, quarter_turns=1),
    "exp": exp,
    "expm1": expm1,
    "log": log,
    "log1p": log1p,
    "tanh": tanh,
    "where": Value.choose,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": lambda a, b: a.equals(b),
    "not_equal": lambda a, b: a.differs(b),
    "and": operator.and_,
    "or": operator.or_,
    "not": lambda x: x ^ 1,
    "bitwise_and": operator.and_,
    "hash": _hash,
}
