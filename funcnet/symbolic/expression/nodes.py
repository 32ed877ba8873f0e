"""This defines the immutable, interned nodes of an expression, and walks and rewrites them.

Equal expressions are one object, so comparing and hashing cost nothing however large they are.
Nodes hold no arrays: an expression is pure structure, and can key a cache.
"""

from __future__ import annotations

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from threading import RLock
from typing import Any, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

Array: TypeAlias = np.ndarray[Any, Any]  # or the tracer that stands in for one
Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype[Any]

BOOL: DType = np.dtype(bool)
INT: DType = np.dtype(np.int64)
SINGLE: DType = np.dtype(np.float32)
DOUBLE: DType = np.dtype(np.float64)
COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})


def _operator(op: str, *, reflected: bool = False) -> Callable[[Node, Node | float], Node]:
    return lambda a, b: apply(op, b, a) if reflected else apply(op, a, b)


@dataclass(init=False, repr=False, eq=False, slots=True, weakref_slot=True)
class Node:
    """The primitive `op`, applied to `args`, with fixed `params`.

    `oldest` and `newest` number the first and last variable beneath it. They let an inner
    `gradient` or `mapcar` skip all that was computed outside it.
    """

    op: str
    args: tuple[Node, ...]
    params: tuple[Any, ...]
    shape: Shape
    dtype: DType
    ndim: int
    size: int
    oldest: int
    newest: int

    def __repr__(self) -> str:
        return f"<{self.op} {self.dtype}{list(self.shape)}>"

    def __neg__(self) -> Node:
        return apply("negative", self)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", reflected=True)
    __mul__, __rmul__ = _operator("multiply"), _operator("multiply", reflected=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", reflected=True)
    __lt__, __gt__ = _operator("less"), _operator("less", reflected=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", reflected=True)
    __and__, __or__, __pow__ = _operator("and"), _operator("or"), _operator("power")


Nodes: TypeAlias = tuple[Node, ...]
Pairs: TypeAlias = tuple[tuple[Node, Node], ...]


class Primitive(NamedTuple):
    """All that funcnet knows of an operation. Its shape rule is the function that builds it."""

    value: Callable[[Node], Callable[..., Array]] | None  # node -> its NumPy function, if any
    pullback: Callable[[Node, Node, int], Node | None]  # node, its gradient, i -> that of args[i]
    batch: Callable[..., Node]  # node, *args with a leading axis of rows -> the node with one


def no_gradient(node: Node, g: Node, i: int) -> None:
    """The pullback of a primitive through which no gradient passes."""


_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()
_interning = RLock()
if hasattr(os, "register_at_fork"):
    _release = _interning.release
    os.register_at_fork(
        before=_interning.acquire, after_in_parent=_release, after_in_child=_release
    )


def make(op: str, args: Nodes, params: tuple[Any, ...], shape: Shape, dtype: DType) -> Node:
    """Return the one node that has these fields."""
    key = (op, args, params, shape, dtype)
    node = _interned.get(key)
    if node is None:
        node = Node()
        node.op, node.args, node.params, node.shape, node.dtype = key
        oldest, newest = (params[0],) * 2 if op == "variable" else (sys.maxsize, -1)
        for arg in args:
            oldest = arg.oldest if arg.oldest < oldest else oldest
            newest = arg.newest if arg.newest > newest else newest
        node.ndim, node.size = len(shape), math.prod(shape)
        node.oldest, node.newest = oldest, newest
        with _interning:  # or two threads would each have their own node
            node = _interned.setdefault(key, node)
    return node


def with_args(node: Node, args: Nodes) -> Node:
    return node if args == node.args else make(node.op, args, node.params, node.shape, node.dtype)


def variable(number: int, shape: Shape, dtype: DType) -> Node:
    return make("variable", (), (number,), shape, dtype)


def literal(value: Any, dtype: DType) -> Node:
    if dtype == SINGLE:
        with np.errstate(over="ignore"):
            value = np.float32(value)
    number = float(value) if dtype.kind == "f" else dtype.type(value).item()
    # The text tells 0.0 from -0.0; the one `math.nan` equals itself inside a tuple.
    return make("literal", (), (number if number == number else math.nan, str(number)), (), dtype)


def apply(op: str, *operands: Node | float) -> Node:
    """An elementwise operation. Operands broadcast; Python numbers take the last node's type."""
    dtype, shape = DOUBLE, ()
    for operand in operands:
        if isinstance(operand, Node):
            dtype, shape = operand.dtype, joint_shape(shape, operand.shape)  # type: ignore[assignment]
    args = tuple([x if isinstance(x, Node) else literal(x, dtype) for x in operands])
    return make(op, args, (), shape, BOOL if op in COMPARISONS else dtype)


def joint_shape(a: Shape, b: Shape) -> Shape:
    return a if a == b or not b else np.broadcast_shapes(a, b) if a else b


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else make("cast", (x,), (), x.shape, dtype)


def walk(roots: Iterable[Node], skip: Callable[[Node], bool] | None = None) -> list[Node]:
    """Every node once, each after its arguments. It doesn't enter the nodes to `skip`."""
    order: list[Node] = []
    seen: set[Node] = set()
    entered: list[tuple[Node, Iterator[Node]]] = []  # each with the siblings that follow it
    waiting = iter(roots)
    while True:
        for node in waiting:
            if node not in seen and not (skip and skip(node)):
                seen.add(node)
                entered.append((node, waiting))
                waiting = iter(node.args)
                break
        else:
            if not entered:
                return order
            node, waiting = entered.pop()
            order.append(node)


def older_than(number: int) -> Callable[[Node], bool]:
    """Return a test of whether a node is free of every variable from `number` on."""
    return lambda node: node.newest < number


def transform(
    roots: Sequence[Node],
    rule: Callable[[Node, Node], Node],
    skip: Callable[[Node], bool] | None = None,
    known: Mapping[Node, Node] | None = None,
) -> Nodes:
    """Rebuild from the leaves up. Each node becomes `rule(node, the node with its new arguments)`.

    The nodes to `skip` aren't entered. They stay as they are, unless a replacement is `known`.
    """
    new = dict(known or {})
    for node in walk(roots, skip):
        new[node] = rule(node, with_args(node, tuple([new.get(arg, arg) for arg in node.args])))
    return tuple(new.get(root, root) for root in roots)


def rewrite(
    roots: Sequence[Node], rule: Callable[[Node], Node], skip: Callable[[Node], bool] | None = None
) -> Nodes:
    """Rebuild from the leaves up, by a `rule` that needs only the node with its new arguments."""
    return transform(roots, lambda _, node: rule(node), skip)


def substitute(roots: Sequence[Node], values: Mapping[Node, Node]) -> Nodes:
    """Put expressions in place of variables."""
    first = min((each.newest for each in values), default=sys.maxsize)
    return transform(roots, lambda _, node: values.get(node, node), older_than(first))


def replaced(roots: Nodes, values: Mapping[Node, Node]) -> Nodes:
    """Put expressions in place of any nodes, variables or not."""
    return transform(roots, lambda _, node: node, values.__contains__, values)


def depending_on(sources: Iterable[Node], outputs: Nodes) -> set[Node]:
    """Return the `sources`, and every node beneath `outputs` that is computed from one."""
    found = set(sources)
    for node in walk(outputs):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found


def captured_in(outputs: Nodes, values: Mapping[Node, Array]) -> dict[Node, Array]:
    """Those of the `values` that are arrays which the `outputs` captured."""
    return {node: values[node] for node in _captured(outputs)}


@lru_cache(maxsize=64)
def _captured(outputs: Nodes) -> Nodes:
    return tuple(node for node in walk(outputs) if node.op == "captured")


def users_of(order: Iterable[Node]) -> dict[Node, list[Node]]:
    """For each node of a walk, the nodes that take it, once for each time they do."""
    users: dict[Node, list[Node]] = {}
    for node in order:
        users[node] = []
        for arg in node.args:
            users[arg].append(node)
    return users
