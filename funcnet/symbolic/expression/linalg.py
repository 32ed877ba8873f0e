"""This defines the primitives of linear algebra, which act on the last two axes and have no params.

Any axes before those are a stack of matrices. Their values are NumPy's, and so are their errors.
"""

import math
from collections.abc import Callable

import numpy as np

from funcnet.symbolic.expression.elementwise import times, where
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.nodes import Array, Node, Primitive, Shape, apply, make
from funcnet.symbolic.expression.reductions import contract, reduce
from funcnet.symbolic.expression.views import (
    along,
    assemble,
    broadcast,
    concatenate,
    cut,
    full,
    reshape,
    transpose,
    with_rows,
)

_MOST_FOR_MINORS = 6  # rows; the minors of n rows hold n ** 4 numbers


def solve(a: Node, b: Node) -> Node:
    """The `x` for which `a @ x` is `b`: (..., n, n) and (..., n, k), with the same stack."""
    return make("solve", (a, b), (), b.shape, b.dtype)


def det(a: Node) -> Node:
    """The determinant: one number for each matrix."""
    return make("det", (a,), (), a.shape[:-2], a.dtype)


def slogdet(a: Node) -> Node:
    """The determinant's sign, then the logarithm of its size: (..., 2)."""
    return make("slogdet", (a,), (), (*a.shape[:-2], 2), a.dtype)


def cholesky(a: Node) -> Node:
    """The lower triangle `L` for which `L @ L.T` is `a`. It reads the lower triangle of `a`."""
    return make("cholesky", (a,), (), a.shape, a.dtype)


def eigh(a: Node) -> Node:
    """A row of rising eigenvalues, each above its eigenvector: (..., n + 1, n).

    It reads the lower triangle of `a`.
    """
    return make("eigh", (a,), (), (*a.shape[:-2], a.shape[-1] + 1, a.shape[-1]), a.dtype)


def inverse(a: Node) -> Node:
    return solve(a, identity_like(a))


def identity_like(a: Node) -> Node:
    n = a.shape[-1]
    flat = assemble((n * n,), [(range(0, n * n, n + 1),)], [full(1, (n,), a.dtype)])
    return broadcast(reshape(flat, (n, n)), a.shape)


def transposed(a: Node) -> Node:
    return transpose(a, [*range(a.ndim - 2), a.ndim - 1, a.ndim - 2])


def part(x: Node, axis: int, start: int, stop: int) -> Node:
    return cut(x, along(x.shape, axis % x.ndim, range(start, stop)))


def eigenpairs(packed: Node) -> tuple[Node, Node]:
    """The row of values and the matrix of vectors in an `eigh`."""
    return part(packed, -2, 0, 1), part(packed, -2, 1, packed.shape[-2])


def _product(a: Node, b: Node) -> Node:
    stack = list(range(3, a.ndim + 1))
    return contract(a, [*stack, 0, 1], b, [*stack, 1, 2], [*stack, 0, 2])


def _places(n: int) -> tuple[Node, Node]:
    return arange((n, 1)), arange((1, n))


def _lower(a: Node, diagonal: float) -> Node:
    """The lower triangle, with its diagonal scaled."""
    row, column = _places(a.shape[-1])
    return where(row < column, 0, a if diagonal == 1 else where(column < row, a, diagonal * a))


def _through_lower(g: Node) -> Node:
    """The gradient of a symmetric matrix, as that of the triangle from which it was read."""
    return _lower(g + transposed(g), 0.5)


def _solve_pullback(x: Node, g: Node, i: int) -> Node:
    back = solve(transposed(x.args[0]), g)
    return back if i else _product(-back, transposed(x))


def _solve_rows(node: Node, a: Node, b: Node) -> Node:
    """Batch a `solve`.

    Rows that share their matrix become more columns, so that it is factorised once.
    """
    if a is not node.args[0]:
        return solve(*with_rows(node, (a, b)))
    wide = transpose(b, [*range(1, b.ndim), 0])
    x = solve(a, reshape(wide, (*wide.shape[:-2], math.prod(wide.shape[-2:]))))
    return transpose(reshape(x, wide.shape), [b.ndim - 1, *range(b.ndim - 1)])


def _without_each(a: Node, axis: int) -> Node:
    """A stack of `a` less each row (axis -2) or column (-1) in turn."""
    n = a.shape[axis]
    a = reshape(a, (*a.shape[:-2], 1, *a.shape[-2:]))
    pieces = ((part(a, axis, 0, i), part(a, axis, i + 1, n)) for i in range(n))
    rests = [concatenate([x for x in two if x.shape[axis]], a.ndim + axis) for two in pieces]
    return concatenate(rests, a.ndim - 3)


def _det_pullback(node: Node, g: Node, i: int) -> Node:
    """Return the cofactors times `g`. A small matrix uses minors, so it may be singular."""
    (a,), n = node.args, node.args[0].shape[-1]
    each: Shape = (*node.shape, 1, 1)
    if n > _MOST_FOR_MINORS:
        return times(reshape(times(g, node), each), transposed(inverse(a)))
    if n == 1:
        return reshape(g, each)
    minors, (row, column) = det(_without_each(_without_each(a, -2), -1)), _places(n)
    is_even = apply("equal", apply("floor_divide", row + column, 2) * 2, row + column)
    return times(reshape(g, each), where(is_even, minors, -minors))


def _slogdet_pullback(node: Node, g: Node, i: int) -> Node:
    g = reshape(part(g, -1, 1, 2), (*node.shape[:-1], 1, 1))
    return times(g, transposed(inverse(node.args[0])))


def _cholesky_pullback(root: Node, g: Node, i: int) -> Node:
    upper = transposed(root)
    middle = _lower(_product(upper, _lower(g, 1)), 0.5)
    return _through_lower(solve(upper, transposed(solve(upper, transposed(middle)))))


def _eigh_pullback(node: Node, g: Node, i: int) -> Node:
    """Return the gradient of the matrix, given those of its eigenvalues and eigenvectors.

    Eigenvalues that differ only by rounding are a tie, and their vectors have no slope.
    """
    (values, vectors), (of_values, of_vectors) = eigenpairs(node), eigenpairs(g)
    on_diagonal = apply("equal", *_places(node.shape[-1]))
    gaps = where(on_diagonal, math.inf, values - transposed(values))
    largest = reduce("max", apply("absolute", values), [node.ndim - 1])
    is_tie = apply("absolute", gaps) <= largest * float(np.finfo(node.dtype).eps) ** 0.75
    turning = times(_product(transposed(vectors), of_vectors), where(is_tie, math.nan, 1 / gaps))
    middle = where(on_diagonal, of_values, turning)
    return _through_lower(_product(_product(vectors, middle), transposed(vectors)))


def _eigh_value(a: Array) -> Array:
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors], -2)


def _of_one(
    build: Callable[[Node], Node],
    value: Callable[[Array], Array],
    pullback: Callable[[Node, Node, int], Node],
) -> Primitive:
    return Primitive(lambda node: value, pullback, lambda node, a: build(a))


LINALG: dict[str, Primitive] = {
    "solve": Primitive(lambda node: np.linalg.solve, _solve_pullback, _solve_rows),
    "det": _of_one(det, np.linalg.det, _det_pullback),
    "slogdet": _of_one(slogdet, lambda a: np.stack(np.linalg.slogdet(a), -1), _slogdet_pullback),
    "cholesky": _of_one(cholesky, np.linalg.cholesky, _cholesky_pullback),
    "eigh": _of_one(eigh, _eigh_value, _eigh_pullback),
}
