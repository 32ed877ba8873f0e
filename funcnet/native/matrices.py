"""Linear algebra in native code: small matrices inline, and large ones by NumPy's LAPACK.

NumPy keeps no factorisation, and has no solver for triangles. So a large matrix gets one node for
the inverse of its Cholesky factor, which `solve`, `slogdet` and their pullbacks then share.
Where there is no such factor, each of them asks NumPy as the evaluator does.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression.elimination import untransposed
from funcnet.symbolic.expression.linalg import identity_like, transposed
from funcnet.symbolic.expression.nodes import DOUBLE, Array, Node, Shape, cast
from funcnet.symbolic.expression.routines import call
from funcnet.symbolic.expression.spelling import spelt_out

_MOST_INLINE = 8  # rows; the code grows as their cube
_LEAST_SHARED = 64  # rows, below which another factorisation costs less than another call
_BLOCK = 32  # rows of a triangle that LAPACK inverts whole
_PANEL = 128  # rows and columns in one step of a product of triangles
_NEARLY_SINGULAR = 1e-11  # a pivot, as a share of its entry on the diagonal


def expand(node: Node) -> Node:
    a, turned = untransposed(node.args[0])
    if a.shape[-1] <= _MOST_INLINE:
        return spelt_out(node)
    if a.ndim > 2 or a.shape[-1] < _LEAST_SHARED or node.op in ("det", "cholesky"):
        return node
    wide = cast(a, DOUBLE)
    if node.op == "slogdet":
        return _by(_slogdet, node, wide, _by(_inverse_root, wide, wide))
    given, b = transposed(wide) if turned else wide, node.args[1]
    if a.op == "cholesky":
        inverse = _by(_inverse_of_lower, wide, wide)
        return _by(_solve_triangle, node, given, transposed(inverse) if turned else inverse, b)
    if b is identity_like(a):
        return _by(_invert, node, given, _by(_inverse_root, wide, wide))
    return _by(_solve, node, given, _by(_inverse_root, wide, wide), b) if _is_narrow(b) else node


def product_with_root(node: Node) -> Node | None:
    """`L.T @ b` for a large Cholesky factor, as in its pullback. Most of its terms are 0."""
    root, turned = untransposed(node.args[0])
    plain = node.params == ((0, 1), (1, 2), (0, 2))
    if plain and turned and root.op == "cholesky" and min(node.shape) > 2 * _PANEL:
        return _by(_product, node, *node.args)
    return None


class _Lapack(NamedTuple):
    f: Callable[..., Array]

    def __call__(self, shape: Shape, *args: Array) -> Array:
        return self.f(*args)

    def pull_back(self, node: Node, g: Node, i: int) -> None:
        raise AssertionError("Derivatives are taken before primitives are spelt out.")


def _by(f: Callable[..., Array], like: Node, *args: Node) -> Node:
    return call(_Lapack(f), args, like.shape, like.dtype)


def _is_narrow(b: Node | Array) -> bool:
    return 8 * b.shape[1] <= b.shape[0]


def _product(a: Array, b: Array) -> Array:
    """`a @ b` by panels, leaving out the zeros at either end of each."""
    if min(len(a), b.shape[1]) <= 2 * _PANEL:
        return a @ b

    def panels(x: Array) -> list[tuple[slice, int, int]]:
        spans = (slice(i, i + _PANEL) for i in range(0, len(x), _PANEL))
        used = ((span, np.ravel(x[span].any(axis=0))) for span in spans)
        return [(span, int(k.argmax()), len(k) - int(k[::-1].argmax())) for span, k in used]

    result, columns = np.empty((len(a), b.shape[1]), np.result_type(a, b)), panels(b.T)
    for rows, first, last in panels(a):
        for span, start, stop in columns:
            terms = slice(max(first, start), min(last, stop))
            np.matmul(a[rows, terms], b[terms, span], out=result[rows, span])
    return result


def _inverse_of_lower(lower: Array) -> Array:
    result = np.zeros(lower.shape)

    def fill(start: int, stop: int) -> None:
        if stop - start <= _BLOCK:  # as an upper triangle, it is solved with no swap of rows
            whole = slice(start, stop)
            result[whole, whole] = np.linalg.inv(lower[whole, whole].T).T
            return
        half = (start + stop) // 2
        fill(start, half)
        fill(half, stop)
        top, foot = slice(start, half), slice(half, stop)
        result[foot, top] = -_product(
            result[foot, foot], _product(lower[foot, top], result[top, top])
        )

    fill(0, len(lower))
    return result


def _inverse_root(a: Array) -> Array:
    """The inverse of Cholesky's factor; or zeros, unless `a` is symmetric and safely definite."""
    if np.array_equal(a[0], a[:, 0]) and np.array_equal(a, a.T):
        try:
            root = np.linalg.cholesky(a.T)  # which lies in memory as LAPACK wants
        except np.linalg.LinAlgError:
            return np.zeros(a.shape)
        if (root.diagonal() ** 2 > _NEARLY_SINGULAR * a.diagonal()).all():
            return _inverse_of_lower(root)
    return np.zeros(a.shape)


def _slogdet(a: Array, inverse_root: Array) -> Array:
    if not inverse_root[0, 0]:
        return np.array(np.linalg.slogdet(a))
    return np.array([1, -2 * np.log(inverse_root.diagonal()).sum()])


def _invert(a: Array, inverse_root: Array) -> Array:
    return inverse_root.T @ inverse_root if inverse_root[0, 0] else np.linalg.inv(a)


def _refined(solver: Callable[[Array], Array], a: Array, b: Array) -> Array:
    """Solving once more, for the residual, makes up for multiplying by an inverse."""
    x = solver(b)
    better: Array = x + solver(b - a @ x)
    return better if np.isfinite(better).all() else np.linalg.solve(a, b)


def _solve(a: Array, inverse_root: Array, b: Array) -> Array:
    if not inverse_root[0, 0]:
        return np.linalg.solve(a, b)
    return _refined(lambda x: inverse_root.T @ (inverse_root @ x), a, b)


def _solve_triangle(a: Array, inverse: Array, b: Array) -> Array:
    return _refined(inverse.__matmul__, a, b) if _is_narrow(b) else _product(inverse, b)
