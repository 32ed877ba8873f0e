"""This writes into traced arrays, so that their views see what they would see in NumPy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.symbolic.errors import refusal
from funcnet.symbolic.expression.nodes import INT, Array, Node, cast, substitute, variable
from funcnet.symbolic.expression.views import cut, reshape, transpose
from funcnet.symbolic.numpy.indexing import (
    assigned,
    assigned_in_view,
    converted,
    fitted,
    index,
    is_static,
    select,
)
from funcnet.symbolic.tracing.overlay import Cells, overlaid
from funcnet.symbolic.tracing.trace import Alias, Trace, Traced, lift, refresh
from funcnet.symbolic.tracing.whole import checked_range

_MOST = 4096
_BOUNDS = {int, type(None)}
_known: dict[Any, Any] = {}

WRITE_ADVICE = (
    "To assign to an array, make it with np.zeros_like(x, shape=...) of a traced x in place of "
    "np.zeros, or build it with np.stack([...])."
)


def read(array: Traced, key: Any) -> Node:
    """`array[key]`. What lies within one cell is read without putting the array together."""
    if array.cells and is_static(key):
        refresh(array)
        selection, axes = select(array.node, key), array.cells.axes
        if all(len(selection.region[axis]) == 1 for axis in axes):
            piece = array.cells.pieces.get(tuple(selection.region[axis][0] for axis in axes))
            within = tuple(range(1) if i in axes else r for i, r in enumerate(selection.region))
            found = cut(piece, within) if piece else cut(array.node, selection.region)
            return reshape(found, selection.shape)
    node: Node = memoized(array.trace, index, lift(array), key)
    return node


def write(array: Traced, key: Any, value: Any) -> None:
    """`array[key] = value`."""
    view = value.view if isinstance(value, Traced) else None
    if view and view.base is array and view.key is key:  # `a[1:] += 1` has written already
        return
    if not array.node.shape and not array.view:
        raise refusal("A single traced number can't be written into. Give the new one a name.")
    array.trace.note_write(array.writes[1])
    node = converted(value, array.node.dtype)
    owner = _store(
        array, key, checked_range(node, array.kind) if isinstance(array.kind, np.dtype) else node
    )
    owner.seen = owner.writes[0] = owner.writes[0] + 1


def memoized(trace: Trace, build: Callable[..., Any], *args: Any) -> Any:
    """Return `build(*args)`, cached if it depends only on nodes and plain settings.

    Arithmetic on whole numbers also depends on the intervals that the trace knows.
    """
    key = [build, trace.precision]
    for x in args:
        key.append(x if type(x) is Node else _frozen(x))
    found = _known.get(fixed := tuple(key))
    if found is None:
        leaves, found = trace.numbered, build(*args)
        is_whole = any(type(x) is Node and x.dtype == INT for x in args)
        if None not in key[2:] and trace.numbered == leaves and not is_whole:
            if len(_known) >= _MOST:
                _known.clear()
            _known[fixed] = found
    return found


def _frozen(x: Any) -> Any:
    """A key that tells 1 from 1.0 and 0.0 from -0.0, or None for what may change."""
    kind = type(x)
    if kind is int:
        return x
    if kind is float:
        return x.hex()
    if kind is slice and {type(x.start), type(x.stop), type(x.step)} <= _BOUNDS:
        return kind, x.start, x.stop, x.step
    if kind is tuple:
        parts = tuple(map(_frozen, x))
        return None if None in parts else (kind, parts)
    return repr(x) if kind is bool or x is None or x is ... else None


def _store(array: Traced, key: Any, value: Node) -> Traced:
    """Change the array that owns the memory, and give it."""
    if array.view:
        owner = array
        while owner.view:
            owner = owner.view.base
        is_state = array.trace.is_state(owner.node)
        if is_state and (new := assigned_in_view(lift(owner), lift(array), key, value)):
            owner.node = new
            return owner
        new = assigned(lift(array), key, value)
        return _store(array.view.base, *array.view.put_back(new))
    refresh(array)
    if not (is_static(key) and _store_cell(array, key, value)):
        array.node = assigned(lift(array), key, value)
    return array


def _store_cell(array: Traced, key: Any, value: Node) -> bool:
    selection, shape = select(array.node, key), array.node.shape
    axes = tuple(axis for axis, n in enumerate(shape) if selection.region[axis] != range(n))
    if not axes or any(len(selection.region[axis]) != 1 for axis in axes):
        return False
    piece = reshape(fitted(value, selection.shape), tuple(map(len, selection.region)))
    if not array.cells or array.cells.axes != axes:
        lift(array)
        array.cells = Cells(axes, {})
    array.cells.pieces[tuple(selection.region[axis][0] for axis in axes)] = piece
    return True


def slice_of(base: Traced, key: Any) -> Alias:
    return Alias(base, lambda: read(base, key), lambda new: (key, new), key)


def rearrangement_of(base: Traced, rearrange: Callable[[Node], Node]) -> Alias:
    """Return the alias for a macro that only reshapes, transposes and slices."""

    def put_back(new: Node) -> tuple[Any, Node]:
        stand_in = variable(0, base.node.shape, base.node.dtype)
        step = rearrange(stand_in)
        while step is not stand_in:
            (inner,) = step.args
            if step.op == "slice":
                new = overlaid(substitute([inner], {stand_in: lift(base)})[0], [step.params], [new])
            elif step.op == "transpose":
                new = transpose(new, np.argsort(step.params).tolist())
            new, step = reshape(new, inner.shape), inner
        return ..., new

    return Alias(base, lambda: rearrange(lift(base)), put_back, object())


def update(target: Traced | Array, node: Node) -> Traced | Node:
    """Do `target += ...`, or its like. A single number can't change, so it gets a new node."""
    if not isinstance(target, Traced):
        raise refusal(
            "A traced value can't be written into a plain array. Write p = p - ... in place of "
            f"p -= ..., and use the result; leave out out=. {WRITE_ADVICE}"
        )
    old = target.node
    if not old.shape and not target.view:
        return node
    if old.shape != node.shape or not np.can_cast(node.dtype, old.dtype, "same_kind"):
        raise ValueError(
            f"Can't update a {old.dtype} array of shape {old.shape} in place with "
            f"{node.dtype} of shape {node.shape}. Write a = a + ... in place of a += ...."
        )
    write(target, ..., cast(node, old.dtype))
    return target
