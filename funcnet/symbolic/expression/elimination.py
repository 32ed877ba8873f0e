"""This pass lowers linear algebra on small matrices to arithmetic on their single numbers.

    before: (det a)                          a is 2 by 2
    after:  (* sign (exp (sum (log (abs pivots)))))   with the elimination unrolled

It works in float64, as NumPy does.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple, TypeAlias

from funcnet.symbolic.expression.checks import require
from funcnet.symbolic.expression.elementwise import sqrt, where
from funcnet.symbolic.expression.linalg import part, transposed
from funcnet.symbolic.expression.nodes import DOUBLE, Node, apply, cast
from funcnet.symbolic.expression.reductions import reduce as along_axes
from funcnet.symbolic.expression.special import SPECIAL, approximated
from funcnet.symbolic.expression.views import concatenate, full, reshape

Entries: TypeAlias = list[list[Node]]  # each of shape (..., 1, 1)


class RowOperation(NamedTuple):
    """Swap two rows where `by` is true; or, if it is a number, take `by` sources from target."""

    source: int
    target: int
    by: Node

    def on(self, rows: list[Node]) -> list[Node]:
        rows, source, target = list(rows), rows[self.source], rows[self.target]
        if self.by.dtype == DOUBLE:
            rows[self.target] = target - self.by * source
        else:
            rows[self.source] = where(self.by, target, source)
            rows[self.target] = where(self.by, source, target)
        return rows

    def transposed(self) -> "RowOperation":
        return RowOperation(self.target, self.source, self.by)


def lowered_primitive(node: Node) -> Node:
    """Lower `node` to simpler primitives if it is among `LOWERED`, or else return it as it is.

    It is for computing, and not for differentiating. A matrix of n rows takes about n ** 3 nodes.
    """
    if node.op in SPECIAL:
        return approximated(node)
    if node.op in ELIMINATIONS:
        return ELIMINATIONS[node.op](node)
    if node.op == "slope_only":
        return full(0, node.shape, node.dtype)
    return node.args[0] if node.op == "stop_gradient" else node


def untransposed(a: Node) -> tuple[Node, bool]:
    """The matrix that `a` is the transpose of, and True; or else `a` and False."""
    turned = a.op == "transpose" and a.params[-1] < a.params[-2]
    return transposed(a) if turned else a, turned


def _rows(a: Node) -> list[Node]:
    return [part(cast(a, DOUBLE), -2, i, i + 1) for i in range(a.shape[-2])]


def _entries(a: Node) -> Entries:
    return [[part(row, -1, j, j + 1) for j in range(a.shape[-1])] for row in _rows(a)]


def _eliminated(a: Node) -> tuple[list[RowOperation], Entries]:
    """Return the row operations of Gaussian elimination with pivoting, and the triangle left."""
    columns, moves = [list(x) for x in zip(*_entries(a), strict=True)], list[RowOperation]()

    def move(j: int, i: int, by: Node, first: int) -> None:
        moves.append(RowOperation(j, i, by))
        columns[first:] = map(moves[-1].on, columns[first:])

    for j in range(n := len(columns)):
        for i in range(j + 1, n):
            move(j, i, apply("absolute", columns[j][j]) < apply("absolute", columns[j][i]), j)
        pivot = where(apply("equal", columns[j][j], 0), 1, columns[j][j])
        for i in range(j + 1, n):
            move(j, i, columns[j][i] / pivot, j + 1)
    return moves, [list(row) for row in zip(*columns, strict=True)]


def _pivots(upper: Entries) -> list[Node]:
    return [row[i] for i, row in enumerate(upper)]


def _reciprocals(pivots: list[Node]) -> list[Node]:
    """Return 1 over each pivot, checking that none is 0.

    One check serves them all. Every solution reads the last, which carries it.
    """
    regular = require(reduce(operator.and_, (apply("not_equal", x, 0) for x in pivots)), "singular")
    return [*(1 / x for x in pivots[:-1]), cast(regular, DOUBLE) / pivots[-1]]


def solve(node: Node) -> Node:
    (a, turned), rows = untransposed(node.args[0]), _rows(node.args[1])
    moves, upper = _eliminated(a)
    scales, order = _reciprocals(_pivots(upper)), range(len(rows))[:: 1 if turned else -1]
    for move in () if turned else moves:
        rows = move.on(rows)
    for done, i in enumerate(order):
        known = (rows[j] * (upper[j][i] if turned else upper[i][j]) for j in order[:done])
        rows[i] = reduce(operator.sub, known, rows[i]) * scales[i]
    for move in reversed(moves) if turned else ():
        rows = move.transposed().on(rows)
    return cast(concatenate(rows, node.ndim - 2), node.dtype)


def _sign_and_logarithm(a: Node) -> tuple[Node, Node]:
    """Return the determinant's sign and log size. A product of pivots could overflow."""
    moves, upper = _eliminated(untransposed(a)[0])
    pivots, last = _pivots(upper), a.ndim - 1
    signs = (where(x < 0, -1, cast(apply("not_equal", x, 0), DOUBLE)) for x in pivots)
    swaps = (move.by for move in moves if move.by.dtype != DOUBLE)
    sign = reduce(lambda sign, swap: where(swap, -sign, sign), swaps, reduce(operator.mul, signs))
    logarithms = apply("log", apply("absolute", concatenate(pivots, last)))
    return sign + 0, along_axes("sum", logarithms, [last])  # adding 0 turns -0 into 0


def det(node: Node) -> Node:
    sign, logarithm = _sign_and_logarithm(node.args[0])
    return cast(reshape(sign * apply("exp", logarithm), node.shape), node.dtype)


def slogdet(node: Node) -> Node:
    both = concatenate(_sign_and_logarithm(node.args[0]), node.ndim)
    return cast(reshape(both, node.shape), node.dtype)


def cholesky(node: Node) -> Node:
    a, n = _entries(node.args[0]), node.shape[-1]
    root = [[full(0, a[0][0].shape, DOUBLE)] * n for _ in range(n)]
    squares = []
    for j in range(n):
        square, *below = (
            reduce(operator.sub, (root[i][k] * root[j][k] for k in range(j)), a[i][j])
            for i in range(j, n)
        )
        squares.append(square)
        root[j][j] = sqrt(square)
        for i, x in enumerate(below, j + 1):
            root[i][j] = x * (1 / root[j][j])
    definite = apply("not", reduce(operator.or_, (x <= 0 for x in squares)))
    root[-1][-1] = root[-1][-1] * cast(require(definite, "indefinite"), DOUBLE)
    rows = [concatenate(row, node.ndim - 1) for row in root]
    return cast(concatenate(rows, node.ndim - 2), node.dtype)


ELIMINATIONS: dict[str, Callable[[Node], Node]] = {
    f.__name__: f for f in (solve, det, slogdet, cholesky)
}


LOWERED = frozenset({*SPECIAL, *ELIMINATIONS, "stop_gradient", "slope_only"})
