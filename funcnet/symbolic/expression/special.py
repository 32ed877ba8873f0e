"""This defines the special functions that are primitives. All are elementwise.

`erf`, `erfc` and `erfinv` have no params. `gammaln` and `log_ndtr` have one, the order of the
derivative: `gammaln` of order 1 is digamma. They are computed in float64, without SciPy.
"""

import math
from collections.abc import Callable
from functools import lru_cache

from funcnet.symbolic.expression import approximations
from funcnet.symbolic.expression.elementwise import times
from funcnet.symbolic.expression.nodes import DOUBLE, Node, Primitive, apply, cast, make, variable

_PEAK = 2 / math.sqrt(math.pi)  # the slope of erf at 0


def gammaln(x: Node, order: int = 0) -> Node:
    """The logarithm of the size of the gamma function, or its derivative of any order."""
    return make("gammaln", (x,), (order,), x.shape, x.dtype)


def log_ndtr(x: Node, order: int = 0) -> Node:
    """The logarithm of the normal distribution function, or its derivative of order 1 or 2."""
    return make("log_ndtr", (x,), (order,), x.shape, x.dtype)


def _log_ndtr_slope(y: Node, x: Node) -> Node:
    if (order := y.params[0]) < 2:
        return log_ndtr(x, order + 1)
    first = log_ndtr(x, 1)
    return -times(y, x + 2 * first) - first


_SLOPES: dict[str, Callable[[Node, Node], Node]] = {
    "erf": lambda y, x: _PEAK * apply("exp", -(x * x)),
    "erfc": lambda y, x: -_PEAK * apply("exp", -(x * x)),
    "erfinv": lambda y, x: 1 / _PEAK * apply("exp", y * y),
    "gammaln": lambda y, x: gammaln(x, y.params[0] + 1),
    "log_ndtr": _log_ndtr_slope,
}


@lru_cache(maxsize=64)
def approximated(node: Node) -> Node:
    """Lower one of these primitives to simpler ones."""
    f: Callable[..., Node] = getattr(approximations, node.op)
    return cast(f(cast(node.args[0], DOUBLE), *node.params), node.dtype)


def scalar_formula(node: Node) -> tuple[Node, Node]:
    """Return a variable, and the node's function of it, lowered. That serves any shape."""
    x = variable(0, (), node.dtype)
    return x, approximated(make(node.op, (x,), node.params, (), node.dtype))


SPECIAL: dict[str, Primitive] = dict.fromkeys(
    _SLOPES,
    Primitive(
        None,
        lambda y, g, i: times(g, _SLOPES[y.op](y, *y.args)),
        lambda node, x: make(node.op, (x,), node.params, x.shape, node.dtype),
    ),
)
