"""This pass lowers operations on arrays and matrices to those that ONNX has.

before: (solve a b)
after:  a loop of Gauss-Jordan elimination over the columns, in float64
"""

import math
from collections.abc import Callable, Sequence

from funcnet.export.exportable import is_product, reason_for
from funcnet.native.passes.compounds import log_softmax, softmax
from funcnet.symbolic.expression.checks import require
from funcnet.symbolic.expression.elementwise import is_nan, sqrt, where
from funcnet.symbolic.expression.elimination import lowered_primitive
from funcnet.symbolic.expression.linalg import part, transposed
from funcnet.symbolic.expression.lookup import arange, put_as_choice, scatter
from funcnet.symbolic.expression.loop import Carried, Loop, last, make_loop
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, Node, apply, cast, make, variable
from funcnet.symbolic.expression.reductions import label_groups, label_sizes, over, reduce, widened
from funcnet.symbolic.expression.special import SPECIAL, approximated
from funcnet.symbolic.expression.views import (
    along,
    assemble,
    concatenate,
    cut,
    full,
    joining_axis,
    reshape,
    transpose,
)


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


def _like(node: Node, op: str, *args: Node) -> Node:
    return make(op, args, node.params, node.shape, node.dtype)


def _undone(x: Node, order: Sequence[int]) -> Node:
    return transpose(x, [order.index(axis) for axis in range(len(order))])


def _contraction(node: Node) -> Node:
    """A stack of matrix products, once the axes are grouped."""
    (a, b), (left, right, out), sizes = node.args, node.params, label_sizes(node)
    if is_product(node):  # a stack times one matrix needs no grouping
        a = reshape(a, a.shape if a.ndim > 1 else (1, a.size))
        b = reshape(b, b.shape if b.ndim > 1 else (b.size, 1))
        return reshape(_matmul(a, b), node.shape)
    stacked, rows, columns, summed = label_groups(node)
    stack = [stacked] if stacked else []

    def grouped(x: Node, labels: Sequence[int], *groups: list[int]) -> Node:
        x = transpose(x, [labels.index(k) for group in groups for k in group])
        return reshape(x, tuple(math.prod(sizes[k] for k in group) for group in groups))

    a, b = grouped(a, left, *stack, rows, summed), grouped(b, right, *stack, summed, columns)
    made = stacked + rows + columns
    product = reshape(_matmul(a, b) if summed else a * b, tuple(sizes[k] for k in made))
    return transpose(product, [made.index(k) for k in out])


def _matmul(a: Node, b: Node) -> Node:
    return make("matmul", (a, b), (), (*a.shape[:-1], b.shape[-1]), a.dtype)


def _assembly(node: Node) -> Node:
    """A concatenation, a padding, or else a `scatter`, which adds pieces that overlap."""
    if (axis := joining_axis(node)) is not None:
        return make("concatenate", node.args, (axis,), node.shape, node.dtype)
    if len(node.args) == 1 and all(at.step == 1 for at in node.params[0]):
        return _like(node, "pad", *node.args)
    axes = range(node.ndim)
    moving = [i for i in axes if any(at[i] != range(node.shape[i]) for at in node.params)]
    order = [*moving, *(i for i in axes if i not in moving)]
    shape = tuple(node.shape[i] for i in order)
    places, rest = arange(shape[: len(moving)]), shape[len(moving) :]
    parts = [cut(places, tuple(at[i] for i in moving)) for at in node.params]
    pairs = zip(node.args, parts, strict=True)
    values = concatenate([reshape(transpose(x, order), (at.size, *rest)) for x, at in pairs], 0)
    positions = concatenate([reshape(at, (at.size,)) for at in parts], 0)
    return _undone(reshape(scatter(values, positions, places.size), shape), order)


def _extreme(node: Node) -> Node:
    """Lower `max` or `min` so that it keeps a NaN, which ONNX Runtime's may skip."""
    (x,) = node.args
    found = _like(node, f"plain_{node.op}", x)
    if x.dtype.kind != "f":
        return found
    return where(reduce("sum", cast(is_nan(x), x.dtype), node.params) > 0, math.nan, found)


def _sum(node: Node) -> Node:
    """Lower a sum of whole numbers to `cumsum`.

    ONNX Runtime sums whole numbers as floats, which does for counts. `CumSum` is exact.
    """
    (x,) = node.args
    if x.dtype != INT or (x.op == "cast" and x.args[0].dtype == BOOL):
        return widened(node)
    for axis in node.params:
        x = cut(over("cumsum", x, [axis]), along(x.shape, axis, range(x.shape[axis])[-1:]))
    return x


def _softmax(node: Node) -> Node | None:
    """Lower a softmax over several axes, which ONNX lacks, and `log_softmax`, which loses NaN."""
    if node.op == "softmax" and len(node.params) == 1:
        return None
    return softmax(node) if node.op == "softmax" else log_softmax(node)


def _checked(x: Node, is_valid: Node, message: str) -> Node:
    """Whole numbers, and an error unless all are valid."""
    return x + make("check", (cast(apply("not", is_valid), INT),), (message,), x.shape, INT)


def _position(node: Node) -> Node:
    (x,), (count, is_label) = node.args, node.params
    low, whole = 0 if is_label else -count, cast(x, INT)
    is_valid = apply("equal", cast(whole, x.dtype), x) & (whole >= low) & (whole < count)
    message = f"Expected a whole index from {low} to {count - 1}"
    return _checked(where(whole < 0, whole + count, whole), is_valid, message)


def _require(node: Node) -> Node:
    message = reason_for(node)
    return cast(_checked(cast(node.args[0], INT), node.args[0], message), BOOL)


def _argsort(node: Node) -> Node:
    """Lower `argsort` to two stable sorts. The second moves NaN, which ONNX can't order, last."""
    (x,) = node.args
    if x.dtype.kind != "f":
        return _like(node, "order", cast(x, INT))
    order = _like(node, "order", where(is_nan(x), math.inf, x))
    are_nan = _like(node, "pick", cast(is_nan(x), INT), order)
    return _like(node, "pick", order, _like(node, "order", are_nan))


def _searchsorted(node: Node) -> Node:
    """Bisection, with its few steps written out."""
    (ordered, values), count = node.args, node.args[0].shape[-1]
    stack = math.prod(ordered.shape[:-1])
    ordered, values = reshape(ordered, (stack, count)), reshape(values, (stack, node.size // stack))
    if values.dtype == BOOL:
        ordered, values = cast(ordered, INT), cast(values, INT)
    found = full(0, values.shape, INT)
    for bit in reversed(range(count.bit_length())):
        more = apply("minimum", found + (1 << bit), count)
        entry = make("pick", (ordered, more - 1), (), values.shape, ordered.dtype)
        if node.params[0] == "right":
            is_past = (entry <= values) | is_nan(values)
        else:
            is_past = (entry < values) | (is_nan(values) & apply("equal", entry, entry))
        found = where(is_past, more, found)
    return reshape(found, node.shape)


LOWERINGS: dict[str, Callable[[Node], Node | None]] = {
    "solve": _solve,
    "det": _det,
    "slogdet": _slogdet,
    "cholesky": _cholesky,
    **dict.fromkeys(SPECIAL, approximated),
    **dict.fromkeys(("stop_gradient", "slope_only"), lowered_primitive),
    "contract": _contraction,
    "assemble": _assembly,
    "sum": _sum,
    "put": put_as_choice,
    "scatter": widened,
    "max": _extreme,
    "min": _extreme,
    "softmax": _softmax,
    "log_softmax": _softmax,
    "position": _position,
    "require": _require,
    "argsort": _argsort,
    "searchsorted": _searchsorted,
}


def lowered(node: Node) -> Node | None:
    return LOWERINGS[node.op](node) if node.op in LOWERINGS else None


def without_empties(node: Node) -> Node | None:
    """Remove axes of length 0 from an operation, since kernels disagree about them."""
    if not node.size and node.op != "variable":
        return full(0, node.shape, node.dtype)
    if node.op in ("sum", "contract", "scatter", "searchsorted") and not node.args[0].size:
        return full(0, node.shape, node.dtype)
    if node.op == "assemble" and not all(x.size for x in node.args):
        placed = [pair for pair in zip(node.args, node.params, strict=True) if pair[0].size]
        if not placed:
            return full(0, node.shape, node.dtype)
        pieces, regions = zip(*placed, strict=True)
        return assemble(node.shape, regions, pieces)
    return None
