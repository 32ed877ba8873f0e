"""This pass lowers the special functions of float64 to arithmetic, `exp`, `log` and `where`.

    before: (erf x)
    after:  (where (< (abs x) 0.5) (* x series) (* (sign x) (- 1 (* (exp (- (* x x))) ratio))))

The polynomials' coefficients have the lowest power first.
"""

import math
import operator
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from funcnet.symbolic.expression.elementwise import sqrt, where
from funcnet.symbolic.expression.nodes import Node, apply

# fmt: off
# (pdf(z) / ndtr(-z) - z) * (z + 3), for z from 0 on: u = (z - 3) / (z + 3).
HAZARD = (
    1.698591929582619, -0.8415387946870315, 0.017163146774284356,
    0.18569957991769287, -0.02543475063993806, -0.05463860593573231,
    0.007699762275813393, 0.018431224839833508, -0.0009428853618535769,
    -0.006371542121381156, -0.0006340057053130957, 0.0020435154172433563,
    0.0006121414583019269, -0.0005421081286843664, -0.0003229314048626874,
    9.17250365401443e-05, 0.00012236716232332778, 5.7027140118242306e-06,
    -3.304491560813001e-05, -1.0956812644494763e-05, 5.2648495044473215e-06,
    4.1970758810849575e-06, 2.6404359036517504e-08, -8.58249876053634e-07,
    -2.1309998675180646e-07, 7.97298490135929e-08, 3.38246548184139e-08,
)
# gammaln(x) * (x + 3) / ((x - 1) * (x - 2)), over [1, 9].
GAMMALN = (
    2.0794415416798357, -0.012707150833139735, 0.1774810761674611,
    -0.004147323586728664, 0.02744048039001086, -0.0010489515519126952,
    0.005019921162407099, -0.00024688441337226735, 0.000993553960132486,
    -5.674601370068028e-05, 0.00020588265275379918, -1.2965903420485623e-05,
    4.397270078617604e-05, -2.9706026415725017e-06, 9.617736634458385e-06,
    -6.711158920715895e-07, 2.0892323982475647e-06, -1.754242678582597e-07,
    5.469558686634377e-07, -1.4323514449985592e-08, 3.0922868950777545e-08,
    -2.6338263692278435e-08, 8.435412847136639e-08, 6.888000597833079e-09,
    -2.2403513667958585e-08, -2.718649611653005e-09, 8.156855670401456e-09,
)
# digamma(x) * (x + 3) / (x - its root), over [1, 9].
DIGAMMA = (
    3.599078069969771, -0.5980806205333187, 0.4729308985255769,
    -0.1479018542010092, 0.10101335487977722, -0.03794645716036178,
    0.02383742632523756, -0.009721412096998897, 0.005800064795417992,
    -0.0024747764156911206, 0.0014275959078517964, -0.0006267704790267712,
    0.00035325499818605806, -0.0001580905064448711, 8.758769488610325e-05,
    -4.006490340146046e-05, 2.1981823247451524e-05, -9.478279193109017e-06,
    5.033629338128534e-06, -3.3329954215450063e-06, 1.914450403068555e-06,
    2.4946209283572445e-07, -2.3546243632628343e-07, -7.930227403808848e-07,
    4.7676056320474556e-07, 2.448792010255511e-07, -1.4724819973903291e-07,
    -7.478817307250249e-08, 4.192351396694098e-08,
)
# erfinv(y) / (y * x), where x = sqrt(4 - log(1 - y * y)), over [2, 6.4].
ERFINV = (
    0.7824591464684552, 0.24032369349339525, -0.1387123946715523,
    0.05275286709065492, 0.014010187150753447, -0.06583160666471032,
    0.07499469793659544, -0.01891349477904787, -0.06285141372864853,
    0.08310377303538465, -0.011285001699376426, -0.07108737943947732,
    0.06827698611900608, 0.006561388518601998, -0.060850669616492464,
    0.04576829359136017, 0.006639568777686702, -0.043695170137947756,
    0.03900500569418064, -5.155896535541611e-05, -0.036941963237146096,
    0.03812572839959715, -0.005698568300880363, -0.03507075477840521,
    0.05069784172778323, -0.004676394112266054, -0.06689590182456492,
    0.04810057870074321, 0.05276351692518109, -0.06645994130147621,
    -0.027639357073113928, 0.05623587008068642, 0.009070148062135951,
    -0.03332593942103288, -0.00124842876466418, 0.014053541644748539,
    -0.0003045714923505117, -0.004060994792438417, 0.00016425947922265523,
    0.0007253672775753393, -2.2360287240904676e-05, -6.0602521999376416e-05,
)
# fmt: on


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
    """Return log ndtr(x), or its derivative of order 1 or 2. The left tail keeps its digits."""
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
    """Return the nth derivative of digamma.

    Each derivative of the cotangent, which the reflection needs, is a polynomial in it.
    """
    x = where(given < 0, 1 - given, given)
    positive = (-1) ** (n + 1) * float(math.factorial(n)) * _zeta(n + 1, x)
    cot = np.array([0, math.pi])
    for _ in range(n):
        cot = np.convolve(cot[1:] * np.arange(1, len(cot)), [-math.pi, 0, -math.pi])
    reflected = (-1) ** n * positive - _polynomial(_cot_pi(given), cot.tolist())
    return where(given < 0, reflected, positive)


def gammaln(x: Node, order: int) -> Node:
    """Return gammaln(x), or its derivative of this order."""
    return _polygamma(x, order - 1) if order > 1 else _digamma(x) if order else _gammaln(x)
