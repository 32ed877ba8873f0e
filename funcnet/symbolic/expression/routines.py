"""The primitive `call`, which runs a Python function that funcnet can't see into."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from funcnet.symbolic.expression.nodes import (
    BOOL,
    Array,
    DType,
    Node,
    Primitive,
    Shape,
    literal,
    make,
)
from funcnet.symbolic.expression.views import with_rows


class Routine(Protocol):
    """Equal routines must compute the same, since equal nodes are one."""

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
    """`routine` of `args`. The one param is the routine.

    The node has one more argument, before these: whether it is wanted. Where it isn't, on a path
    that isn't taken, the result is 0. Any axes that this has are rows, which lead every other
    argument and the result, and the routine is called for each.
    """
    return make("call", (literal(True, BOOL), *args), (routine,), shape, dtype)


def _value(node: Node) -> Callable[..., Array]:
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


def _rows(node: Node, *args: Node) -> Node:
    stacks = tuple(with_rows(node, args))
    return make("call", stacks, node.params, (stacks[0].shape[0], *node.shape), node.dtype)


CALL = Primitive(_value, lambda node, g, i: node.params[0].pull_back(node, g, i), _rows)
