"""This table gives each primitive's NumPy value, its pullback, and its batching rule."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter, methodcaller
from typing import Any, NamedTuple, Protocol

import numpy as np

from funcnet.symbolic.expression import checks, lookup, reductions, views
from funcnet.symbolic.expression.elementwise import ELEMENTWISE, times
from funcnet.symbolic.expression.linalg import LINALG
from funcnet.symbolic.expression.lookup import ORDERING
from funcnet.symbolic.expression.nodes import (
    BOOL,
    Array,
    DType,
    Node,
    Primitive,
    Shape,
    cast,
    literal,
    make,
    no_gradient,
)
from funcnet.symbolic.expression.reductions import flip, over, reduce, sum_to
from funcnet.symbolic.expression.special import SPECIAL
from funcnet.symbolic.expression.views import (
    assemble,
    broadcast,
    cut,
    reshape,
    transpose,
    with_rank,
    with_rows,
)


class Routine(Protocol):
    """What a `call` node calls. Equal routines must compute the same, since equal nodes are one."""

    def __call__(self, shape: Shape, *args: Array) -> Array:
        """The result, of this shape. `args` are on loan: they must not be kept or changed."""

    def pull_back(self, node: Node, g: Node, i: int) -> Node | None: ...


class StandIn(NamedTuple):
    """`f(*settings, *args)`, as another way to compute a node that has been differentiated."""

    f: Callable[..., Array]
    settings: tuple[Any, ...] = ()

    def __call__(self, shape: Shape, *args: Array) -> Array:
        return self.f(*self.settings, *args)

    def pull_back(self, node: Node, g: Node, i: int) -> None:
        raise AssertionError("Derivatives are taken before a stand-in is put in.")


def call(routine: Routine, args: Sequence[Node], shape: Shape, dtype: DType) -> Node:
    """Return a node that calls `routine`, which is its one param, on `args`.

    The node has one more argument, before these: whether it is wanted. Where it isn't, on a path
    that isn't taken, the result is 0. Any axes that this has are rows, which lead every other
    argument and the result, and the routine is called for each.
    """
    return make("call", (literal(True, BOOL), *args), (routine,), shape, dtype)


def _call_value(node: Node) -> Callable[..., Array]:
    (routine,), rows = node.params, node.args[0].shape
    shape, dtype = node.shape[len(rows) :], node.dtype

    def value(wanted: Array, *args: Array) -> Array:
        if not rows and wanted:
            return np.asarray(routine(shape, *args), dtype)
        result = np.zeros(node.shape, dtype)
        for row in map(tuple, np.argwhere(wanted)):
            result[row] = routine(shape, *(x[row] for x in args))
        return result

    return value


def _call_batch(node: Node, *args: Node) -> Node:
    stacks = tuple(with_rows(node, args))
    return make("call", stacks, node.params, (stacks[0].shape[0], *node.shape), node.dtype)


def _chain_rule(node: Node, g: Node, i: int) -> Node | None:
    slopes = ELEMENTWISE[node.op].slopes
    return slopes and sum_to(times(g, slopes(node, *node.args)[i]), node.args[i].shape)


def _each_row(node: Node, *args: Node) -> Node:
    pairs, rows = zip(args, node.args, strict=True), views.row_count(node, args)
    aligned = tuple(old if new is old else with_rank(new, node.ndim) for new, old in pairs)
    return make(node.op, aligned, node.params, (rows, *node.shape), node.dtype)


def _later_axes(node: Node, x: Node) -> Node:
    axes = tuple(axis + 1 for axis in node.params)
    return make(node.op, (x,), axes, (x.shape[0], *node.shape), node.dtype)


def _reduction(ufunc: np.ufunc, pullback: Callable[[Node, Node], Node]) -> Primitive:
    return Primitive(
        lambda node: partial(ufunc.reduce, axis=node.params, keepdims=True),
        lambda node, g, i: pullback(node, g),
        _later_axes,
    )


def _piece_of(node: Node, g: Node, i: int) -> Node:
    alone = g.op == "contract" and len(node.args) == 2 and views.is_uniform(node.args[1 - i])
    return (reductions.part_of_contraction if alone else cut)(g, node.params[i])


def _assemble_rows(node: Node, *args: Node) -> Node:
    pieces = views.with_rows(node, args)
    rows = pieces[0].shape[0]
    return assemble((rows, *node.shape), [(range(rows), *at) for at in node.params], pieces)


def _always(value: Any) -> Callable[..., Any]:
    return lambda *_: value


PRIMITIVES: dict[str, Primitive] = {
    **{op: Primitive(_always(f.value), _chain_rule, _each_row) for op, f in ELEMENTWISE.items()},
    **ORDERING,
    **LINALG,
    **SPECIAL,
    "call": Primitive(
        _call_value, lambda node, g, i: node.params[0].pull_back(node, g, i), _call_batch
    ),
    # Its argument, with no slope. It has no params.
    "stop_gradient": Primitive(_always(lambda x: x), no_gradient, _each_row),
    # Zeros, with the slopes of its argument.
    "slope_only": Primitive(_always(np.zeros_like), lambda node, g, i: g, _each_row),
    "literal": Primitive(
        lambda node: _always(node.dtype.type(node.params[0])), no_gradient, _each_row
    ),
    "arange": Primitive(
        lambda node: lambda: np.arange(node.size).reshape(node.shape), no_gradient, _each_row
    ),
    "cast": Primitive(
        lambda node: methodcaller("astype", node.dtype),
        lambda node, g, i: cast(g, node.args[0].dtype),
        _each_row,
    ),
    "reshape": Primitive(
        lambda node: methodcaller("reshape", node.shape),
        lambda node, g, i: reshape(g, node.args[0].shape),
        lambda node, x: reshape(x, (x.shape[0], *node.shape)),
    ),
    "transpose": Primitive(
        lambda node: methodcaller("transpose", node.params),
        lambda node, g, i: transpose(g, np.argsort(node.params).tolist()),
        lambda node, x: transpose(x, [0, *(axis + 1 for axis in node.params)]),
    ),
    "broadcast": Primitive(
        lambda node: partial(np.broadcast_to, shape=node.shape),
        lambda node, g, i: sum_to(g, node.args[0].shape),
        lambda node, x: broadcast(with_rank(x, node.ndim), (x.shape[0], *node.shape)),
    ),
    "slice": Primitive(
        lambda node: itemgetter(views.as_slices(node.params)),
        lambda node, g, i: assemble(node.args[0].shape, [node.params], [g]),
        lambda node, x: cut(x, (range(x.shape[0]), *node.params)),
    ),
    "assemble": Primitive(views.assembler, _piece_of, _assemble_rows),
    "sum": Primitive(
        reductions.adder, lambda node, g, i: broadcast(g, node.args[0].shape), _later_axes
    ),
    "max": _reduction(np.maximum, reductions.share_of_extreme),
    "min": _reduction(np.minimum, reductions.share_of_extreme),
    "cumsum": Primitive(
        lambda node: partial(np.cumsum, axis=node.params[0]),
        lambda node, g, i: flip(over("cumsum", flip(g, *node.params), node.params), *node.params),
        _later_axes,
    ),
    "softmax": Primitive(
        lambda node: partial(reductions.softmax_value, axes=node.params),
        lambda p, g, i: times(p, g - reduce("sum", times(p, g), p.params)),
        _later_axes,
    ),
    "log_softmax": Primitive(
        lambda node: partial(reductions.log_softmax_value, axes=node.params),
        lambda y, g, i: g - times(over("softmax", y.args[0], y.params), reduce("sum", g, y.params)),
        _later_axes,
    ),
    "contract": Primitive(
        reductions.contractor, reductions.contract_pullback, reductions.contract_batch
    ),
    "position": Primitive(
        lambda node: lambda x: lookup.position_value(x, *node.params), no_gradient, _each_row
    ),
    "require": Primitive(
        lambda node: partial(checks.require_value, *node.params), no_gradient, _each_row
    ),
    "take": Primitive(
        _always(lookup.take_value),
        lambda node, g, i: lookup.scatter(g, node.args[1], node.args[0].shape[0]),
        lookup.take_batch,
    ),
    "put": Primitive(_always(lookup.put_value), lookup.put_pullback, lookup.put_batch),
    "scatter": Primitive(
        lambda node: partial(lookup.scatter_value, node),
        lambda node, g, i: lookup.take(g, node.args[1]),
        lookup.scatter_batch,
    ),
}
