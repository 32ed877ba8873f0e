"""These macros stand for `np.linalg` and for SciPy's special functions."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.symbolic.errors import refusal
from funcnet.symbolic.expression import linalg
from funcnet.symbolic.expression.approximations import LARGE, log, log1p, stirling_rest
from funcnet.symbolic.expression.elementwise import is_nan, times, where
from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Node, apply, cast
from funcnet.symbolic.expression.special import gammaln, log_ndtr
from funcnet.symbolic.expression.views import broadcast, full, reshape
from funcnet.symbolic.numpy.ufuncs import on_floats
from funcnet.symbolic.tracing.trace import current, floating, promote


def _square(given: Any) -> Node:
    a = floating(given)
    if a.ndim < 2 or a.shape[-1] != a.shape[-2]:
        raise np.linalg.LinAlgError(
            f"Expected a square matrix, or a stack of them, but got shape {a.shape}."
        )
    return a


def _solve(a: Any, b: Any) -> Node:
    a, b = promote(a, b, least=SINGLE)
    n, columns = _square(a).shape[-1], reshape(b, (*b.shape, 1)) if b.ndim == 1 else b
    if columns.shape[-2:-1] != (n,):
        raise ValueError(
            f"Expected solve's second argument to have shape ({n},) or (..., {n}, k), but got "
            f"{b.shape}. For a stack of vectors, write solve(a, b[..., None])[..., 0]."
        )
    stack = np.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    x = broadcast(columns, (*stack, *columns.shape[-2:]))
    x = current().check(linalg.solve(broadcast(a, (*stack, n, n)), x)) if x.size else x
    return reshape(x, x.shape[:-1]) if b.ndim == 1 else x


def _inv(a: Any) -> Node:
    a = _square(a)
    return current().check(linalg.inverse(a)) if a.size else a


def _det(a: Any) -> Node:
    a = _square(a)
    return linalg.det(a) if a.size else full(1, a.shape[:-2], a.dtype)


def _eigh(a: Any, UPLO: str = "L") -> Any:
    if UPLO in ("U", "u"):
        raise refusal(
            'np.linalg.eigh is traced for the lower triangle only: with "U", NumPy gives the '
            "vectors other signs. Pass the transposed matrix in its place."
        )
    result: Any = np.linalg.eigh([[1]])  # for NumPy's own kind of named tuple
    return result._make(_eigenpairs(a, UPLO))


def _slogdet(a: Any) -> Any:
    both = linalg.slogdet(a := _square(a))
    sign, size = (
        reshape(linalg.part(both, -1, i, i + 1), a.shape[:-2])
        if a.size
        else full(1 - i, a.shape[:-2], a.dtype)
        for i in (0, 1)
    )
    return type(np.linalg.slogdet([[1]]))(apply("rint", sign), size)  # `rint` has no slope


def _cholesky(a: Any, /, *, upper: bool = False) -> Node:
    a = _square(a)
    if upper:
        return linalg.transposed(_cholesky(linalg.transposed(a)))
    return current().check(linalg.cholesky(a)) if a.size else a


def _eigenpairs(a: Any, triangle: str) -> tuple[Node, Node]:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"Expected UPLO to be 'L' or 'U', but got {triangle!r}.")
    a = linalg.transposed(_square(a)) if triangle.upper() == "U" else _square(a)
    values, vectors = linalg.eigenpairs(current().check(linalg.eigh(a))) if a.size else (a, a)
    return reshape(values, a.shape[:-1]), vectors


_LINALG: dict[Callable[..., Any], Callable[..., Any]] = {
    np.linalg.solve: _solve,
    np.linalg.inv: _inv,
    np.linalg.det: _det,
    np.linalg.slogdet: _slogdet,
    np.linalg.cholesky: _cholesky,
    np.linalg.eigh: _eigh,
    np.linalg.eigvalsh: lambda a, UPLO="L": _eigenpairs(a, UPLO)[0],
}


def _logit(p: Node) -> Node:
    return where(p < 0.25, log(p / (1 - p)), log1p((2 * p - 1) / (1 - p)))


def _times_log(x: Node, y: Node, logarithm: Node) -> Node:
    """0 where `x` is 0, unless `y` is NaN. The slope along `x` is still the logarithm."""
    undefined = is_nan(x * logarithm) & (apply("not_equal", x, 0) | is_nan(y))
    return where(undefined, math.nan, times(x, logarithm))


def _betaln(a: Node, b: Node) -> Node:
    """Return the logarithm of the beta function.

    For a large argument, the leading terms of two of the gammas are cancelled beforehand.
    """
    low, high = (cast(where(a < b, x, y), DOUBLE) for x, y in ((a, b), (b, a)))
    total = low + high
    rests = stirling_rest(high) - stirling_rest(total)
    far = low * (1 - log(total)) - (high - 0.5) * log1p(low / high) + rests
    far = where(apply("equal", high, math.inf), -low * high, far)
    is_far = (high >= LARGE) & (total >= LARGE)
    return cast(gammaln(low) + where(is_far, far, gammaln(high) - gammaln(total)), a.dtype)


_FORMULAS: dict[str, Callable[..., Node]] = {
    "erf": lambda x: apply("erf", x),
    "erfc": lambda x: apply("erfc", x),
    "erfinv": lambda x: apply("erfinv", x),
    "ndtr": lambda x: cast(0.5 * apply("erfc", -math.sqrt(0.5) * cast(x, DOUBLE)), x.dtype),
    "log_ndtr": log_ndtr,
    "gammaln": gammaln,
    "psi": lambda x: gammaln(x, 1),  # digamma's own name
    "betaln": _betaln,
    "expit": lambda x: apply("sigmoid", x),
    "logit": _logit,
    "xlogy": lambda x, y: _times_log(x, y, log(y)),
    "xlog1py": lambda x, y: _times_log(x, y, log1p(y)),
}
_SPECIAL = {name: on_floats(f) for name, f in _FORMULAS.items()}


def scientific(f: Callable[..., Any]) -> Callable[..., Any] | None:
    """The macro for one of NumPy's or SciPy's functions, if it is among these.

    Whoever holds one of SciPy's has imported it, so it is never imported here.
    """
    is_scipys = getattr(sys.modules.get("scipy.special"), f.__name__, None) is f
    return _SPECIAL.get(f.__name__) if is_scipys else _LINALG.get(f)
