"""`fold`, `scan` and `until` are loops whose body is traced once."""

import sys
from collections.abc import Callable
from copy import copy
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.checks import failure
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.tracing.rows import (
    as_table,
    count_rows,
    each_row,
    holds_only,
    parts_of,
    reading,
    with_parts,
)
from funcnet.symbolic.tracing.trace import WEAK, active, kind_of, lift
from funcnet.symbolic.tracing.tracer import as_array, is_traced, traced
from funcnet.symbolic.tracing.turns import check_same_shapes, traced_rows, traced_until
from funcnet.symbolic.trees import assemble_tree, leaves, leaves_like, map_leaves, structure_of

_LARGE = 4096  # numbers. Copying fewer is quicker than finding out whether that is needed.


@with_short_traceback
def fold(f: Callable[..., Any], start: Any, *rows: Any) -> Any:
    """Lisp's `reduce`: `state = f(state, *row)` for each row in turn. Gives the last state.

    `start` is the state before the first row. Each of `rows` is an array, a list, a dict of them,
    or a `range`, which takes no memory. `f` gets one row of each.

    On plain values the state can be anything. When the loop is traced, `f` must be pure, and the
    state is a nest of numbers and arrays that keeps its shapes. Rows that differ in shape, such
    as the layers of a network, are unrolled instead.

    >>> fold(lambda total, x, k: total + k * x, 0, [1, 2, 3], [100, 10, 1])
    123
    >>> import funcnet as fn
    >>> fn.gradient(lambda rate: fold(lambda money, _: money * rate, 1.0, range(10)))(2.0)
    5120.0
    """
    count, rows = count_rows("fold", rows)
    with reading(rows):
        if count > 1 and (tables := _traced_tables(rows)):
            return traced_rows(f, start, tables, count, every_state=False)
        return _plain_fold(f, start, rows)


@with_short_traceback
def scan(f: Callable[..., Any], start: Any, *rows: Any) -> Any:
    """Like `fold`, but gives the state after each row, stacked leaf by leaf.

    `f`, `start` and `rows` mean what they do there. `start` is not among the states.

    >>> scan(lambda pair, _: (pair[1], pair[0] + pair[1]), (0, 1), range(6))[0]
    array([1, 1, 2, 3, 5, 8])
    """
    count, rows = count_rows("scan", rows)
    with reading(rows):
        if tables := _traced_tables(rows):
            return traced_rows(f, start, tables, count, every_state=True)
        return _plain_scan(f, start, rows)


@with_short_traceback
def until(
    done: Callable[[Any], Any], f: Callable[[Any], Any], start: Any, *, max_steps: int = 10_000
) -> Any:
    """The first of `start`, `f(start)`, `f(f(start))`... that is `done`.

    If none is after `max_steps` calls of `f`, that is a `ValueError`.

    >>> until(lambda money: money >= 200, lambda money: money * 1.5, 100)
    225.0
    """
    if not isinstance(max_steps, Integral) or isinstance(max_steps, bool) or max_steps < 0:
        raise ValueError(f"Expected max_steps to be a whole number, 0 or more, not {max_steps!r}.")
    if active.get():
        return traced_until(done, f, start, int(max_steps))
    state, steps = _each_array(copy, start), 0
    while not done(_each_array(_read_only, state)):
        if steps == max_steps:
            raise failure(int(max_steps))
        state, steps = _repacked(state), steps + 1
        state = check_same_shapes(state[0], f(*_each_array(_unshared, state)))
    return state


def _traced_tables(rows: tuple[Any, ...]) -> list[Any] | None:
    """The rows as `traced_rows` takes them; or None, if the loop is to run as Python's does."""
    if not active.get():
        return None
    parts = parts_of(rows)
    tables = [x if isinstance(x, range) else as_table(x) for x in parts]
    if any(table is None for table in tables):
        return None
    kinds = (WEAK if holds_only(x, (bool, int, float)) else None for x in parts)
    pairs = zip(tables, kinds, strict=True)
    return with_parts(rows, (x if isinstance(x, range) else traced(lift(x), k) for x, k in pairs))


def _plain_fold(f: Callable[..., Any], start: Any, rows: tuple[Any, ...]) -> Any:
    """Run Python's loop. Each turn has its state to itself, as it does when traced.

    A state that changes its structure can't be traced, and so is handed on as it is.
    """
    state, like, is_steady = _each_array(copy, start), structure_of(start), True
    is_small = all(x.size < _LARGE for x in leaves(start) if type(x) is np.ndarray)
    for row in each_row(rows):
        is_steady = is_steady and structure_of(state) == like
        if is_steady and is_small:
            state = _each_array(copy, state)
        elif is_steady:
            state = _repacked(state)
            (state,) = _each_array(_unshared, state)
        state = f(state, *row)
    return state


def _plain_scan(f: Callable[..., Any], start: Any, rows: tuple[Any, ...]) -> Any:
    like, last, kept = structure_of(start), start, list[list[Any]]()

    def keeping(*args: Any) -> Any:
        nonlocal last
        last = check_same_shapes(last, f(*args), may_grow=not kept)
        kept.append([as_array(x).copy() for x in leaves_like(like, last)])
        return last

    _plain_fold(keeping, start, rows)
    if not kept:
        return map_leaves(lambda leaf: np.asarray(leaf)[None][:0], start)
    return assemble_tree(like, map(np.stack, zip(*kept, strict=True)))


def _each_array(f: Callable[[Array], Any], state: Any) -> Any:
    """Return the state in new containers of the same types, with `f` of each array."""
    if isinstance(state, dict):
        parts, own = list(map(_each_array, repeat(f), state.values())), copy(state)
        for key, part in zip(state, parts, strict=True):
            own[key] = part
        return own
    if type(state) in (tuple, list) or hasattr(state, "_make"):
        return getattr(state, "_make", type(state))(map(_each_array, repeat(f), state))
    return f(state) if isinstance(state, np.ndarray) else state


def _repacked(state: Any) -> Any:
    """Return `[state]` in new containers. One that a turn has kept then counts as a holder."""
    return _each_array(lambda x: x, [state])


def _unshared(x: Array) -> Array:
    """Return an array that a turn may write to. It is copied only if something else holds it."""
    is_alone = type(x) is np.ndarray and sys.getrefcount(x) <= _ALONE
    return x if is_alone and x.flags.owndata and x.flags.writeable else copy(x)


(_ALONE,) = _each_array(lambda x: sys.getrefcount(x), [np.empty(0)])


def _read_only(x: Array) -> Array:
    view = x.view()
    view.flags.writeable = False
    return view


def aref(table: ArrayLike, *indices: Any) -> Any:
    """`table[indices]`, also where the table is plain and an index is traced.

    NumPy doesn't let a plain array be indexed by a traced value, such as a loop's counter.

    >>> import funcnet as fn
    >>> prices = [10.0, 20.0, 50.0]
    >>> fn.gradient(lambda x: fn.fold(lambda s, k: s + x * aref(prices, k), 0, range(2)))(1.0)
    30.0
    """
    array = as_array(table)
    if not is_traced(array) and any(map(is_traced, leaves(indices))):
        array = traced(lift(array), kind_of(array))
    return array[indices]
