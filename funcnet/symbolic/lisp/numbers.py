"""This is Lisp's arithmetic. Plain whole numbers and ratios are exact, as in Lisp.

Arrays and traced numbers go to the operators of `table.py`, which build an expression. Outside a
trace, that is evaluated at once.
"""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce, wraps
from itertools import combinations, pairwise
from typing import Any

import numpy as np

from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.evaluate import as_result, evaluate
from funcnet.symbolic.expression.nodes import Node
from funcnet.symbolic.lisp.reader import FormError
from funcnet.symbolic.lisp.table import OPERATORS, word
from funcnet.symbolic.lisp.values import (
    Procedure,
    Value,
    are_truths,
    as_floats_if_ratios,
    called,
    from_python,
)
from funcnet.symbolic.tracing.calls import Scope, call_here
from funcnet.symbolic.tracing.trace import MAX_BYTES, MAX_OPERATIONS, active, lift
from funcnet.symbolic.tracing.tracer import traced
from funcnet.symbolic.trees import assemble_tree, leaves, map_leaves, structure_of

MOST_BITS = 1_000_000  # of a whole number, or of either half of a ratio


_NUMBERS = frozenset({int, float, Fraction})


FAULTS = (ValueError, TypeError, LookupError, ArithmeticError)


def on_arrays(name: str, *arguments: Value, **options: Value) -> Value:
    """Apply one of the operators that build an expression."""
    if active.get():
        return map_leaves(traced, _built(name, arguments, options))
    with Scope() as scope:
        nodes = _built(name, arguments, options)
    values = evaluate(tuple(leaves(nodes)), scope.trace.values)
    return from_python(assemble_tree(structure_of(nodes), map(as_result, values)))


def _built(name: str, arguments: tuple[Value, ...], options: dict[str, Value]) -> Any:
    try:
        given = [
            _for_nodes(x) if type(x) is Procedure else x for x in as_floats_if_ratios(arguments)
        ]
        nodes = map_leaves(lift, OPERATORS[name](*given, **options))
    except FormError:
        raise
    except FAULTS as error:
        raise FormError(f"{name} can't take these arguments. {error}") from None
    for node in (x for x in leaves(nodes) if x.size * x.dtype.itemsize > MAX_BYTES):
        limit = f"Expected arrays of at most {MAX_BYTES >> 30} GiB"
        raise FormError(f"{limit}, but {name} gives the shape {node.shape}")
    return nodes


def _for_nodes(f: Procedure) -> Callable[..., Value]:
    """Return a loop's body as a function of nodes."""

    def turn(*nodes: Node) -> Value:
        return call_here(lambda: as_floats_if_ratios(called(f, *map(traced, nodes))))

    return turn


def _exact(x: Any) -> Any:
    """Return a ratio over 1 as a whole number."""
    if type(x) is not float and max(abs(x.numerator), x.denominator).bit_length() > MOST_BITS:
        raise FormError(f"Expected numbers of at most {MOST_BITS:,} bits. Use floats, as in 2.0")
    return x.numerator if type(x) is Fraction and x.denominator == 1 else x


def _number_function(name: str, f: Callable[..., Any]) -> Callable[..., Value]:
    """Return `f` for plain numbers, and the operator of this name for all else."""

    def either(*arguments: Value) -> Value:
        if _NUMBERS.issuperset(map(type, arguments)):
            try:
                return f(*arguments)
            except ArithmeticError as error:
                raise FormError(f"{name} can't take these arguments: {error}") from None
        if name in _EXACT and any(map(is_truth, arguments)):
            raise FormError(f"Expected numbers for {name}, but got a truth value or nil")
        return on_arrays(name, *arguments)

    return either


def is_truth(x: Value) -> bool:
    return type(x) is bool or (type(x) is tuple and not x) or are_truths(x)


def _on_floats(ufunc: Any) -> Callable[..., float]:
    """Where Lisp would signal an error or give a complex number, floats give NaN or infinity."""
    return np.errstate(all="ignore")(lambda *numbers: float(ufunc(*map(float, numbers))))


def _divided(a: Any, b: Any) -> Any:
    if type(a) is float or type(b) is float:
        return a / b if b else _on_floats(np.divide)(a, b)
    if not b:
        raise ZeroDivisionError("division by zero")
    return _exact(Fraction(a, b))


def _power(base: Any, exponent: Any) -> Any:
    if type(base) is float or type(exponent) is not int:
        return _on_floats(np.power)(base, exponent)
    bits = math.log2(max(abs(base.numerator), base.denominator))
    return _exact(Fraction(base) ** exponent if bits * abs(exponent) <= MOST_BITS else 2**MOST_BITS)


def _or_nan(pick: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: pick(a, b) if b == b else b


_EXACT: dict[str, Callable[..., Any]] = {
    "+": lambda a, b: _exact(a + b),
    "-": lambda a, *b: _exact(a - b[0]) if b else -a,
    "*": lambda a, b: _exact(a * b),
    "/": _divided,
    "expt": _power,
}


_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    **{
        word(op): _on_floats(x.value) for op, x in ELEMENTWISE.items() if x.slopes and op != "where"
    },
    **_EXACT,
    **{"<": operator.lt, "<=": operator.le, "=": operator.eq, "/=": operator.ne},
    "abs": abs,
    "signum": lambda x: float(np.sign(x)) if type(x) is float else (x > 0) - (x < 0),
    "maximum": _or_nan(max),
    "minimum": _or_nan(min),
    "float64": float,
}


_NUMERIC = {name: _number_function(name, f) for name, f in _ON_NUMBERS.items() if name in OPERATORS}


def _chained(name: str, operands: Sequence[Value]) -> Value:
    if len(operands) > MAX_OPERATIONS and not _NUMBERS.issuperset(map(type, operands)):
        raise FormError(f"Expected at most {MAX_OPERATIONS:,} arrays or traced numbers for {name}")
    return reduce(_NUMERIC[name], operands)


def _sum_or_product(name: str, identity: int) -> Callable[..., Value]:
    return lambda *xs: _chained(name, xs if len(xs) > 1 else (identity, *xs)) if xs else identity


def _comparison(name: str, pairs: Any = pairwise, order: int = 1) -> Callable[..., Value]:
    def compare(first: Value, *others: Value) -> Value:
        if name == "/=" and len(others) > 500:
            raise FormError("Expected at most 500 numbers for /=, which compares every pair")
        truths = [_NUMERIC[name](*pair[::order]) for pair in pairs((first, *others))]
        if all(type(x) is bool for x in truths):
            return all(truths)
        return reduce(partial(on_arrays, "and"), truths)

    return compare


def _extreme(name: str) -> Callable[..., Value]:
    """Of several numbers; or, of one array, along its axes."""

    def extreme(x: Value, *others: Value, axis: Value = None, keepdims: Value = False) -> Value:
        if others or type(x) in _NUMBERS:
            return _chained(f"{name}imum", (x, *others))
        return on_arrays(name, x, axis=axis, keepdims=keepdims)

    return extreme


def _logarithm(x: Value, base: Value = None) -> Value:
    log = _NUMERIC["log"]
    return log(x) if base is None else _NUMERIC["/"](log(x), log(base))


ARITHMETIC: dict[str, Callable[..., Value]] = {
    **{name: wraps(OPERATORS[name])(partial(f)) for name, f in _NUMERIC.items()},
    "+": _sum_or_product("+", 0),
    "*": _sum_or_product("*", 1),
    "-": lambda x, *more: _chained("-", (x, *more)) if more else _NUMERIC["-"](x),
    "/": lambda x, *more: _chained("/", (x, *more) if more else (1, x)),
    "1+": lambda x: _NUMERIC["+"](x, 1),
    "1-": lambda x: _NUMERIC["-"](x, 1),
    **{name: _comparison(name) for name in ("<", "<=", "=")},
    ">": _comparison("<", order=-1),
    ">=": _comparison("<=", order=-1),
    "/=": _comparison("/=", partial(combinations, r=2)),
    "max": _extreme("max"),
    "min": _extreme("min"),
    "float": lambda x, like=None: _NUMERIC["*"](1.0, x),
    "log": _logarithm,
    "atan": lambda y, x=None: _NUMERIC["atan"](y) if x is None else _NUMERIC["atan2"](y, x),
}
