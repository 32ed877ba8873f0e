"""These primitives read and write the rows of a table by position, and sort to find positions."""

import math

import numpy as np

from funcnet.symbolic.errors import CheckError
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.nodes import (
    INT,
    Array,
    Node,
    Primitive,
    Shape,
    apply,
    cast,
    make,
    no_gradient,
)
from funcnet.symbolic.expression.reductions import reduce, sum_type
from funcnet.symbolic.expression.views import (
    concatenate,
    cut,
    full,
    reshape,
    swap_rows,
    with_rank,
    with_rows,
)

_FEW = 32


def arange(shape: Shape) -> Node:
    """0, 1, 2 and so on, filling `shape`."""
    return make("arange", (), (), shape, INT)


def position(x: Node, count: int, *, label: bool = False) -> Node:
    """Whole numbers of any type as positions among `count`, checked when the expression runs."""
    return make("position", (x,), (count, label), x.shape, INT)


def position_error(value: float, count: int, label: bool) -> Exception:
    if label:
        return CheckError(
            f"With {count} classes, labels run from 0 to {count - 1}, but one is {value:g}. "
            "Number the classes from 0, in whole numbers, with one output for each."
        )
    return IndexError(
        f"Expected a whole index from {-count} to {count - 1}, but got {value:g}. "
        "Number the entries from 0, or make the array longer."
    )


def position_value(x: Array, count: int, label: bool = False) -> Array:
    x = np.asarray(x)
    valid = (x >= (0 if label else -count)) & (x < count) & (x == np.floor(x))
    if not valid.all():
        raise position_error(x[~valid][0], count, label)
    positions: Array = x.astype(INT) % max(count, 1)
    return positions


def take(table: Node, positions: Node) -> Node:
    """`table[positions]`, for positions that are known to be in range."""
    return make("take", (table, positions), (), positions.shape + table.shape[1:], table.dtype)


def take_value(table: Array, positions: Array) -> Array:
    """`np.take` is the quicker, but would first copy the whole of a table that has gaps."""
    return table.take(positions, 0) if table.flags.c_contiguous else table[np.asarray(positions)]


def scatter(values: Node, positions: Node, count: int) -> Node:
    """A table of `count` rows of zeros, with `values` added at `positions`."""
    shape = (count, *values.shape[positions.ndim :])
    return make("scatter", (values, positions), (), shape, values.dtype)


def scatter_value(node: Node, values: Array, positions: Array) -> Array:
    table = np.zeros(node.shape, sum_type(node))
    np.add.at(table, positions, values.astype(table.dtype, copy=False))
    return table.astype(node.dtype, copy=False)


def put(table: Node, positions: Node, rows: Node, *, distinct: bool) -> Node:
    """`table` with `rows` at a vector of positions. Unless they are `distinct`, the last stays."""
    return make("put", (table, positions, rows), (distinct,), table.shape, table.dtype)


def put_value(table: Array, positions: Array, rows: Array) -> Array:
    return put_into(table.copy(), positions, rows)


def put_into(table: Array, positions: Array, rows: Array) -> Array:
    table[positions] = rows
    return table


def put_pullback(node: Node, g: Node, i: int) -> Node:
    (_, positions, rows), (distinct,) = node.args, node.params
    if i == 0:
        return put(g, positions, full(0, rows.shape, g.dtype), distinct=distinct)
    found = take(g, positions)
    return found if distinct else where(with_rank(_is_last(positions), g.ndim - 1), found, 0)


def _is_last(positions: Node) -> Node:
    """Whether each position has no equal after it. A few are compared pair by pair."""
    if (n := positions.size) <= _FEW:
        again = apply("equal", reshape(positions, (n, 1)), positions) & (
            arange((n, 1)) < arange((n,))
        )
        return reshape(reduce("sum", cast(again, INT), [1]), (n,)) < 1
    rising = take(positions, order := argsort(positions))
    following = concatenate([cut(rising, (range(1, n),)), full(-1, (1,), INT)], 0)
    return scatter(cast(apply("not_equal", rising, following), INT), order, n) > 0


def put_as_choice(node: Node) -> Node:
    """Lower a `put` to a choice of each row of the table. That suits a small table."""
    (table, positions, rows), count = node.args, node.shape[0]
    if positions.size == 1:
        column = arange((count, *(1,) * (table.ndim - 1)))
        return where(apply("equal", column, reshape(positions, ())), rows, table)
    numbers = arange(positions.shape) + 1
    last = scatter(
        numbers if node.params[0] else where(_is_last(positions), numbers, 0), positions, count
    )
    sources = where(last > 0, last + (count - 1), arange((count,)))
    return take(concatenate([table, rows], 0), sources)


def _merged(x: Node) -> Node:
    """Return `x` with its first two axes as one."""
    return reshape(x, (math.prod(x.shape[:2]), *x.shape[2:]))


def _in_stacked_tables(positions: Node, count: int) -> Node:
    """Each row's positions, in one table that holds every row's table in turn."""
    return positions + with_rank(arange(positions.shape[:1]), positions.ndim - 1) * count


def take_batch(node: Node, table: Node, positions: Node) -> Node:
    if table is node.args[0]:
        return take(table, positions)
    table, positions = with_rows(node, (table, positions))
    if table.op == "transpose" and table.params[:2] == (1, 0):  # as a tape is; it needs no copy
        stacked, rows = _merged(swap_rows(table)), table.shape[0]
        return take(stacked, positions * rows + with_rank(arange((rows,)), positions.ndim - 1))
    return take(_merged(table), _in_stacked_tables(positions, table.shape[1]))


def scatter_batch(node: Node, values: Node, positions: Node) -> Node:
    values, positions = with_rows(node, (values, positions))
    rows, count = values.shape[0], node.shape[0]
    stacked = scatter(values, _in_stacked_tables(positions, count), rows * count)
    return reshape(stacked, (rows, *node.shape))


def put_batch(node: Node, *args: Node) -> Node:
    table, positions, rows = with_rows(node, args)
    positions = _in_stacked_tables(positions, node.shape[0])
    changed = put(*map(_merged, (table, positions, rows)), distinct=node.params[0])
    return reshape(changed, table.shape)


def argsort(x: Node) -> Node:
    """The positions that sort the last axis of `x`. Ties keep their order, and NaN goes last."""
    return make("argsort", (x,), (), x.shape, INT)


def searchsorted(ordered: Node, values: Node, side: str) -> Node:
    """How many of `ordered` lie below each value; with `side` "right", those equal to it too.

    `ordered` rises along its last axis. Any axes before that are a stack, and lead `values` too.
    The one param is `side`.
    """
    return make("searchsorted", (ordered, values), (side,), values.shape, INT)


def _order_of(x: Array) -> Array:
    """Return the stable order of the last axis.

    On long rows NumPy's unstable sort is far quicker. Without ties, there is only one order.
    """
    if x.shape[-1] > 500 and x.dtype.kind == "f":
        order = np.argsort(x)
        ordered = np.take_along_axis(x, order, -1)
        if (ordered[..., :-1] < ordered[..., 1:]).all():
            return order
    return np.argsort(x, kind="stable")


def _searched(side: str, ordered: Array, values: Array) -> Array:
    ordered, values = np.asarray(ordered), np.asarray(values)
    found = np.empty(values.shape, INT)
    for i in np.ndindex(ordered.shape[:-1]):
        found[i] = ordered[i].searchsorted(values[i], "right" if side == "right" else "left")
    return found


def _search_rows(node: Node, ordered: Node, values: Node) -> Node:
    if ordered is not node.args[0] or ordered.ndim > 1:
        ordered, values = with_rows(node, (ordered, values))
    return searchsorted(ordered, values, *node.params)


ORDERING: dict[str, Primitive] = {
    "argsort": Primitive(
        lambda node: lambda x: _order_of(x).astype(INT, copy=False),
        no_gradient,
        lambda node, x: argsort(x),
    ),
    "searchsorted": Primitive(
        lambda node: lambda ordered, values: _searched(node.params[0], ordered, values),
        no_gradient,
        _search_rows,
    ),
}
