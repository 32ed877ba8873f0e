"""These primitives pick the rows of a table by position, and find positions by sorting."""

import math

import numpy as np

from funcnet.symbolic.errors import CheckError
from funcnet.symbolic.expression.nodes import INT, Array, Node, Primitive, Shape, make, no_gradient
from funcnet.symbolic.expression.reductions import sum_type
from funcnet.symbolic.expression.views import reshape, with_rank, with_rows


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


def scatter(values: Node, positions: Node, count: int) -> Node:
    """A table of `count` rows of zeros, with `values` added at `positions`."""
    shape = (count, *values.shape[positions.ndim :])
    return make("scatter", (values, positions), (), shape, values.dtype)


def scatter_value(node: Node, values: Array, positions: Array) -> Array:
    table = np.zeros(node.shape, sum_type(node))
    np.add.at(table, positions, values.astype(table.dtype, copy=False))
    return table.astype(node.dtype, copy=False)


def _in_stacked_tables(positions: Node, count: int) -> Node:
    """Each row's positions, in one table that holds every row's table in turn."""
    return positions + with_rank(arange(positions.shape[:1]), positions.ndim - 1) * count


def take_batch(node: Node, table: Node, positions: Node) -> Node:
    if table is node.args[0]:
        return take(table, positions)
    table, positions = with_rows(node, (table, positions))
    stacked = reshape(table, (math.prod(table.shape[:2]), *table.shape[2:]))
    return take(stacked, _in_stacked_tables(positions, table.shape[1]))


def scatter_batch(node: Node, values: Node, positions: Node) -> Node:
    values, positions = with_rows(node, (values, positions))
    rows, count = values.shape[0], node.shape[0]
    stacked = scatter(values, _in_stacked_tables(positions, count), rows * count)
    return reshape(stacked, (rows, *node.shape))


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
