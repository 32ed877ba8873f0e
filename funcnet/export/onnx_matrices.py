"""Linear algebra, which ONNX lacks, as a loop over the columns. It is in float64, as NumPy's is.

So the file doesn't grow with the matrix. Each turn works on a whole stack of matrices.
"""

from collections.abc import Callable, Sequence

from funcnet.symbolic.expression.checks import require
from funcnet.symbolic.expression.elementwise import sqrt, where
from funcnet.symbolic.expression.linalg import part, transposed
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.loop import Carried, Loop, last, make_loop
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, Node, apply, cast, variable
from funcnet.symbolic.expression.reductions import reduce
from funcnet.symbolic.expression.views import concatenate, full, reshape


def _by_columns(turn: Callable[..., Sequence[Node]], *starts: Node) -> list[Node]:
    """The states after `turn(j, *states)` for each `j` up to the first state's number of rows."""
    *states, j = (variable(i, x.shape, x.dtype) for i, x in enumerate([*starts, full(0, (), INT)]))
    count = starts[0].shape[-2]
    carried = tuple(map(Carried, states, starts, turn(j, *states)))
    loop = make_loop(Loop(count, carried, {j: arange((count,))}, {}))
    return [last(loop, i) for i in range(len(starts))]


def _is_at(m: Node, axis: int, i: Node) -> Node:
    """Where `m` has row `i` (axis -2) or column `i` (axis -1)."""
    return apply("equal", arange((m.shape[axis], 1) if axis == -2 else (1, m.shape[axis])), i)


def _line(m: Node, axis: int, i: Node) -> Node:
    return reduce("sum", where(_is_at(m, axis, i), m, 0), [m.ndim + axis])


def _eliminate(j: Node, m: Node, sign: Node, det: Node, size: Node) -> Sequence[Node]:
    """A turn of Gauss and Jordan's method, with the largest pivot in the column."""
    rows, down = arange((m.shape[-2], 1)), [m.ndim - 2]
    sizes = where(rows < j, -1, apply("absolute", _line(m, -1, j)))
    is_passed = (rows < j) | (sizes < reduce("max", sizes, down))
    best = reduce("min", where(is_passed, rows.size, rows), down)
    chosen = _line(m, -2, best)
    m = where(_is_at(m, -2, best), _line(m, -2, j), m)
    pivot = _line(chosen, -1, j)
    scaled = chosen / where(apply("equal", pivot, 0), 1, pivot)
    signed = where(apply("equal", best, j), pivot, -pivot)
    return (
        where(_is_at(m, -2, j), scaled, m - _line(m, -1, j) * scaled),
        sign * apply("sign", signed),
        det * signed,
        size + apply("log", apply("absolute", pivot)),
    )


def _eliminated(*matrices: Node) -> list[Node]:
    """The matrices side by side, reduced; and the first's determinant: sign, value and log size."""
    m = cast(concatenate(matrices, matrices[0].ndim - 1), DOUBLE)
    return _by_columns(_eliminate, m, *(full(x, (*m.shape[:-2], 1, 1), DOUBLE) for x in (1, 1, 0)))


def _solve(node: Node) -> Node:
    m, sign, *_ = _eliminated(*node.args)
    regular = require(apply("not_equal", sign, 0), "singular")
    return cast(part(m, -1, m.shape[-2], m.shape[-1]) * cast(regular, DOUBLE), node.dtype)


def _det(node: Node) -> Node:
    return cast(reshape(_eliminated(*node.args)[2], node.shape), node.dtype)


def _slogdet(node: Node) -> Node:
    _, sign, _, size = _eliminated(*node.args)
    return cast(reshape(concatenate([sign, size], sign.ndim - 1), node.shape), node.dtype)


def _factorise(j: Node, rest: Node, root: Node, definite: Node) -> Sequence[Node]:
    column = _line(rest, -1, j)
    square = _line(column, -2, j)
    column = where(arange((rest.shape[-2], 1)) < j, 0, column / sqrt(square))
    root = where(_is_at(root, -1, j), column, root)
    return rest - column * transposed(column), root, definite & apply("not", square <= 0)


def _cholesky(node: Node) -> Node:
    a, each = cast(node.args[0], DOUBLE), (*node.shape[:-2], 1, 1)
    _, root, definite = _by_columns(_factorise, a, a, full(True, each, BOOL))
    return cast(root * cast(require(definite, "indefinite"), DOUBLE), node.dtype)


_OF_MATRICES: dict[str, Callable[[Node], Node]] = {
    "solve": _solve,
    "det": _det,
    "slogdet": _slogdet,
    "cholesky": _cholesky,
}
