"""The special functions of float64 nodes, in arithmetic, `exp`, `log` and `where`."""

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from funcnet.symbolic.expression.coefficients import DIGAMMA, ERFINV, GAMMALN, HAZARD
from funcnet.symbolic.expression.elementwise import sqrt, where
from funcnet.symbolic.expression.nodes import Node, apply

exp, log, log1p, size, equal = (
    partial(apply, op) for op in ("exp", "log", "log1p", "absolute", "equal")
)

LARGE = 9  # from here on, Stirling's series is right to the last digit
_LOG_ROOT_TAU = math.log(math.tau) / 2
_DIGAMMA_ROOT = (1.4616321449683622, 9.549995429965697e-17)  # and what float64 leaves out of it
_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
_BERNOULLI |= {16: -3617 / 510, 18: 43867 / 798}


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    *others, next_to_last, last = coefficients
    return reduce(lambda total, c: total * x + c, reversed(others), last * x + next_to_last)


def _fitted(x: Node, coefficients: Sequence[float], low: float, high: float) -> Node:
    middle = math.sqrt(low * high)
    return _polynomial(
        (x - middle) / (x + middle) * ((high + middle) / (high - middle)), coefficients
    )


def _excess(z: Node) -> Node:
    """By how much the normal's hazard, pdf(z) / ndtr(-z), exceeds `z`, which is 0 or more."""
    shrunk = 1 / (z + 3)
    return _polynomial(1 - 6 * shrunk, HAZARD) * shrunk


def _erfc_of_size(x: Node) -> Node:
    z = size(x) * math.sqrt(2)
    return exp(-(x * x)) * (math.sqrt(2 / math.pi) / (z + _excess(z)))


def _erf_near_zero(x: Node) -> Node:
    terms = [(-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(13)]
    return x * _polynomial(x * x, [2 / math.sqrt(math.pi) * term for term in terms])


def erf(x: Node) -> Node:
    return where(size(x) < 0.5, _erf_near_zero(x), apply("sign", x) * (1 - _erfc_of_size(x)))


def erfc(x: Node) -> Node:
    tail = _erfc_of_size(x)
    return where(size(x) < 0.5, 1 - _erf_near_zero(x), where(x < 0, 2 - tail, tail))


def erfinv(y: Node) -> Node:
    x = sqrt(4 - log((1 - y) * (1 + y)))
    return y * where(equal(size(y), 1), math.inf, x * _fitted(x, ERFINV, 2, 6.4))


def log_ndtr(x: Node, order: int) -> Node:
    """It, or its first or second derivative. Nothing cancels or underflows in the left tail."""
    excess, exponent = _excess(size(x)), -0.5 * x * x - _LOG_ROOT_TAU
    hazard, density = size(x) + excess, exp(-0.5 * x * x) * (1 / math.sqrt(math.tau))
    if order == 0:
        return where(x < 0, exponent - log(hazard), log1p(-(density / hazard)))
    slope = where(x < 0, hazard, density / (1 - density / hazard))
    if order == 1:
        return slope
    return where(x < -1e10, -1, -apply("times", slope, where(x < 0, excess, x + slope)))


def _sin_pi(r: Node) -> Node:
    """sin(pi * r), for `r` within a half of 0."""
    terms = [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11)]
    return r * _polynomial(r * r, terms)


def _fraction(x: Node) -> Node:
    return x - apply("rint", x)


def _cot_pi(x: Node) -> Node:
    return _sin_pi(0.5 - size(_fraction(x))) / _sin_pi(_fraction(x))


def stirling_rest(x: Node) -> Node:
    """What gammaln(x) has beyond (x - 1/2) log x - x + log sqrt(2 pi), for `LARGE` x."""
    small = 1 / x
    return small * _polynomial(small * small, [b / (k * (k - 1)) for k, b in _BERNOULLI.items()])


def _gammaln(given: Node) -> Node:
    x = where(given < 0, 1 - given, given)
    raised = where(x < 1, x + 1, x)
    zeros = (x - 1) * where(x < 1, x, x - 2)
    near = zeros * _fitted(raised, GAMMALN, 1, LARGE) / (raised + 3) - where(x < 1, log(x), 0)
    far = (x - 0.5) * (log(x) - 1) + (stirling_rest(x) + (_LOG_ROOT_TAU - 0.5))
    positive = where(x < LARGE, near, far)
    reflected = -log(_sin_pi(size(_fraction(given))) * (1 / math.pi)) - positive
    is_pole = equal(_fraction(given), 0)
    negative = where(is_pole, math.inf, reflected)
    return where(equal(size(given), math.inf), given, where(given < 0, negative, positive))


def _digamma(given: Node) -> Node:
    x = where(given < 0, 1 - given, given)
    raised, small = where(x < 1, x + 1, x), 1 / x
    zero = raised - _DIGAMMA_ROOT[0] - _DIGAMMA_ROOT[1]
    near = zero * _fitted(raised, DIGAMMA, 1, LARGE) / (raised + 3) - where(x < 1, small, 0)
    series = _polynomial(small * small, [b / k for k, b in _BERNOULLI.items()])
    positive = where(x < LARGE, near, log(x) - small * (0.5 + small * series))
    reflected = where(equal(_fraction(given), 0), math.nan, positive - math.pi * _cot_pi(given))
    return where(given < 0, reflected, positive)


def _power(x: Node, n: int) -> Node:
    return reduce(operator.mul, [x] * n)


def _zeta(s: int, x: Node) -> Node:
    """The sum of (x + k) ** -s over k from 0: some terms, then Euler and Maclaurin's formula."""
    count = LARGE + s
    small = 1 / (x + count)
    terms = [b * math.comb(s + k - 2, k - 1) / k for k, b in _BERNOULLI.items()]
    series = 1 / (s - 1) + small * (0.5 + small * _polynomial(small * small, terms))
    first = (_power(1 / (x + k), s) for k in reversed(range(count)))
    return reduce(operator.add, first, _power(small, s - 1) * series)


def _polygamma(given: Node, n: int) -> Node:
    """Each derivative of the cotangent, which the reflection needs, is a polynomial in it."""
    x = where(given < 0, 1 - given, given)
    positive = (-1) ** (n + 1) * float(math.factorial(n)) * _zeta(n + 1, x)
    cot = np.array([0, math.pi])
    for _ in range(n):
        cot = np.convolve(cot[1:] * np.arange(1, len(cot)), [-math.pi, 0, -math.pi])
    reflected = (-1) ** n * positive - _polynomial(_cot_pi(given), cot.tolist())
    return where(given < 0, reflected, positive)


def gammaln(x: Node, order: int) -> Node:
    """It, or its derivative of this order."""
    return _polygamma(x, order - 1) if order > 1 else _digamma(x) if order else _gammaln(x)
