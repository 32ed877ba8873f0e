"""Sharing the inverse of a large matrix, since NumPy keeps no factorisation to share.

The gradient of `slogdet` needs the inverse. Where it is there anyway, a `solve` by the same matrix
is a product with it, if that leaves as small a residual as LAPACK would.
"""

import numpy as np

from funcnet.symbolic.expression.elimination import untransposed
from funcnet.symbolic.expression.linalg import identity_like, inverse, transposed
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, rewrite, walk
from funcnet.symbolic.expression.routines import StandIn, call

_LEAST = 64  # rows, below which another factorisation costs less than the products do


def with_shared_inverses(outputs: Nodes) -> Nodes:
    solves = [x for x in walk(outputs) if x.op == "solve" and x.ndim == 2]
    inverted = {x.args[0] for x in solves if x.shape[0] >= _LEAST and _is_inverse(x)}

    def shared(node: Node) -> Node:
        if node.op != "solve" or 8 * node.shape[-1] > node.shape[-2]:
            return node
        (a, b), (matrix, turned) = node.args, untransposed(node.args[0])
        if matrix not in inverted:
            return node
        known = transposed(inverse(matrix)) if turned else inverse(matrix)
        return call(StandIn(_solved), (a, known, b), node.shape, node.dtype)

    return rewrite(outputs, shared) if inverted else outputs


def _is_inverse(node: Node) -> bool:
    return node.args[1] is identity_like(node.args[0])


def _solved(a: Array, known: Array, b: Array) -> Array:
    x: Array = known @ b
    x += known @ (b - a @ x)
    rounding = np.finfo(x.dtype).eps * np.linalg.norm(a, np.inf) * abs(x).max(0) / 4
    return x if (abs(b - a @ x).max(0) < rounding).all() else np.linalg.solve(a, b)
