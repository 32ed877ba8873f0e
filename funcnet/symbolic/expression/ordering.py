"""Primitives that put numbers in order. They give positions, and so have no slope."""

import numpy as np

from funcnet.symbolic.expression.nodes import INT, Array, Node, Primitive, make
from funcnet.symbolic.expression.views import with_rows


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
    """On long rows NumPy's unstable sort is far quicker. Without ties, there is only one order."""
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
        lambda node, g, i: None,
        lambda node, x: argsort(x),
    ),
    "searchsorted": Primitive(
        lambda node: lambda ordered, values: _searched(node.params[0], ordered, values),
        lambda node, g, i: None,
        _search_rows,
    ),
}
