"""This pass factorises a large matrix once, where its inverse is needed anyway.

before: (inverse a), (solve a y) and (slogdet a), each with a factorisation of its own
after:  one call gives the inverse and the determinant, and the solution is a product
"""

from contextlib import suppress

import numpy as np

from funcnet.symbolic.expression.elimination import untransposed
from funcnet.symbolic.expression.linalg import identity_like, part, transposed
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, transform, walk
from funcnet.symbolic.expression.primitives import StandIn, call
from funcnet.symbolic.expression.views import reshape

_LEAST = 64  # rows, below which another factorisation costs less than the products do
_BLOCK = 32


def with_shared_inverses(outputs: Nodes) -> Nodes:
    large = (x for x in walk(outputs) if x.op == "solve" and x.ndim == 2 and x.shape[0] >= _LEAST)
    inverted = {x.args[0] for x in large if _is_inverse(x)}

    def shared(old: Node, node: Node) -> Node:
        if node.op not in ("solve", "slogdet") or untransposed(old.args[0])[0] not in inverted:
            return node
        (matrix, turned), n = untransposed(node.args[0]), node.args[0].shape[0]
        both = call(StandIn(_inverse_and_determinant), (matrix,), (n + 1, n), node.dtype)
        known = transposed(part(both, 0, 0, n)) if turned else part(both, 0, 0, n)
        if node.op == "slogdet":
            return reshape(part(part(both, 0, n, n + 1), 1, 0, 2), node.shape)
        if _is_inverse(node):
            return known
        is_narrow = 8 * node.shape[1] <= n
        return (
            call(StandIn(_solved), (*node.args, known), node.shape, node.dtype)
            if is_narrow
            else node
        )

    return transform(outputs, shared) if inverted else outputs


def _is_inverse(node: Node) -> bool:
    return node.args[1] is identity_like(node.args[0])


def _inverse_and_determinant(a: Array) -> Array:
    """Return the inverse, above a row that starts with `slogdet`. Cholesky's way is quickest."""
    a, both = np.asarray(a, float), np.zeros((len(a) + 1, len(a)))  # in float64, as NumPy works
    if (a == a.T).all():
        with suppress(np.linalg.LinAlgError):  # it isn't positive definite
            root = np.linalg.cholesky(a)
            both[-1, :2] = 1, 2 * np.log(root.diagonal()).sum()
            _invert_lower(root)
            np.matmul(root.T, root, out=both[:-1])
            return both
    both[:-1], both[-1, :2] = np.linalg.inv(a), np.linalg.slogdet(a)
    return both


def _invert_lower(a: Array) -> None:
    """Invert a lower triangle in place, by halves, so that most of the work is in products."""
    if len(a) <= _BLOCK:
        a[...] = np.linalg.inv(a.T).T  # which needs no pivoting, and so keeps its zeros
        return
    half = len(a) // 2
    _invert_lower(first := a[:half, :half])
    _invert_lower(second := a[half:, half:])
    a[half:, :half] = -(second @ (a[half:, :half] @ first))


def _solved(a: Array, b: Array, known: Array) -> Array:
    """Solve by the `known` inverse and one refinement, or afresh if that is not exact enough."""
    x: Array = known @ b
    x += known @ (b - a @ x)
    rounding = np.finfo(x.dtype).eps * np.linalg.norm(a, np.inf) * abs(x).max(0)
    return x if (abs(b - a @ x).max(0) < rounding).all() else np.linalg.solve(a, b)
