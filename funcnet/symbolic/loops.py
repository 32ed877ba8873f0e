"""Loops whose body is traced once: `fold`, `scan` and `until`."""

from collections.abc import Callable
from functools import reduce
from numbers import Integral
from typing import Any

import numpy as np

from funcnet.symbolic.expression.lookup import ran_out
from funcnet.symbolic.tracebacks import with_short_traceback
from funcnet.symbolic.tracing.rows import count_rows, each_row
from funcnet.symbolic.tracing.trace import active
from funcnet.symbolic.tracing.turns import check_same_shapes, traced_rows, traced_until
from funcnet.symbolic.trees import leaves_like, map_leaves, structure_of


@with_short_traceback
def fold(f: Callable[..., Any], start: Any, *rows: Any) -> Any:
    """Lisp's `reduce`: `state = f(state, *row)` for each row in turn. Gives the last state.

    A state is a nest of numbers and arrays, and keeps its shapes. Each of `rows` is an array, a
    list, a dict of them, or a `range`, which takes no memory. `f` gets one row of each.

    `start` is the state before the first row.

    >>> fold(lambda total, x, k: total + k * x, 0, [1, 2, 3], [100, 10, 1])
    123
    >>> import funcnet as fn
    >>> fn.gradient(lambda rate: fold(lambda money, _: money * rate, 1.0, range(10)))(2.0)
    5120.0
    """
    count, rows = count_rows("fold", rows)
    if active.get():
        return traced_rows(f, start, rows, count, every_state=False)
    return _last(_states(f, start, rows), start)


@with_short_traceback
def scan(f: Callable[..., Any], start: Any, *rows: Any) -> Any:
    """Like `fold`, but gives the state after each row, stacked leaf by leaf.

    `f`, `start` and `rows` mean what they do there. `start` is not among the states.

    >>> scan(lambda pair, _: (pair[1], pair[0] + pair[1]), (0, 1), range(6))[0]
    array([1, 1, 2, 3, 5, 8])
    """
    count, rows = count_rows("scan", rows)
    if active.get():
        return traced_rows(f, start, rows, count, every_state=True)
    if not count:
        return map_leaves(lambda leaf: np.asarray(leaf)[None][:0], start)
    like = structure_of(start)
    states = [[np.array(x) for x in leaves_like(like, state)] for state in _states(f, start, rows)]
    stacks = map(np.stack, zip(*states, strict=True))
    return map_leaves(lambda _: next(stacks), start)


@with_short_traceback
def until(
    done: Callable[[Any], Any], f: Callable[[Any], Any], start: Any, *, max_steps: int = 10_000
) -> Any:
    """The first of `start`, `f(start)`, `f(f(start))`... that is `done`.

    If none is after `max_steps` calls of `f`, that is a `ValueError`.

    >>> until(lambda x: abs(x * x - 2) < 1e-9, lambda x: (x + 2 / x) / 2, 1.0)
    1.4142135623746899
    """
    if not isinstance(max_steps, Integral) or isinstance(max_steps, bool) or max_steps < 0:
        raise ValueError(f"Expected max_steps to be a whole number, 0 or more, not {max_steps!r}.")
    if active.get():
        return traced_until(done, f, start, int(max_steps))
    state, steps = _own(start), 0
    while not done(state):
        if steps == max_steps:
            raise ran_out(max_steps)
        state, steps = check_same_shapes(state, f(_own(state))), steps + 1
    return state


def _states(f: Callable[..., Any], start: Any, rows: tuple[Any, ...]) -> Any:
    state = start
    for turn, row in enumerate(each_row(rows)):
        state = check_same_shapes(state, f(_own(state), *row), may_grow=not turn)
        yield state


def _last(states: Any, start: Any) -> Any:
    return reduce(lambda _, state: state, states, _own(start))


def _own(start: Any) -> Any:
    """A copy, since `f` may update its state in place, and two parts may be one array."""
    return map_leaves(lambda leaf: leaf.copy() if isinstance(leaf, np.ndarray) else leaf, start)
