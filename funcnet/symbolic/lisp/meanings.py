"""What operators mean: the nodes that they build, from values that nobody has checked yet."""

import itertools
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from funcnet.symbolic.errors import scoped
from funcnet.symbolic.expression import checks, linalg, lookup, views
from funcnet.symbolic.expression.loop import Carried, Loop, entries, last, make_loop, stopping, tape
from funcnet.symbolic.expression.nodes import BOOL, DType, Node, Shape, cast, literal
from funcnet.symbolic.expression.reductions import over
from funcnet.symbolic.numpy.macros import FUNCTIONS
from funcnet.symbolic.tracing.trace import Traced, current, floating, lift, promote
from funcnet.symbolic.tracing.tracer import traced

Value: TypeAlias = Any  # a node, a number, a text, a closure, or a tuple or dict of values
Meaning: TypeAlias = Callable[..., Value]

MOST_LOOPS = 2000
_loops: ContextVar[Iterator[int]] = ContextVar("loops")


def node_of(x: Value) -> Node:
    """Numbers in tuples and lists are one array, as they are to NumPy."""
    if callable(x) or isinstance(x, (str, dict)) or x is None:
        raise TypeError("Expected numbers, but got a function, a text or a dict.")
    return vector(*x) if isinstance(x, (tuple, list)) and x else lift(x)


def operand(x: Value) -> Value:
    return x if type(x) in (bool, int, float) else node_of(x)


def whole(n: Value) -> int:
    if isinstance(n, bool) or not 0 <= operator.index(n) < 2**62:
        raise ValueError(f"Expected a whole number, 0 or more, but got {n!r}.")
    return int(n)


def shape_of(shape: Sequence[int]) -> Shape:
    return tuple(map(whole, shape))


def filled(value: float) -> Meaning:
    return lambda shape: views.full(value, shape_of(shape), current().precision)


def converted(dtype: DType) -> Meaning:
    def convert(x: Value) -> Node:
        node = operand(x)
        return cast(node, dtype) if isinstance(node, Node) else literal(x, dtype)

    return convert


def reduction(f: Callable[..., Any]) -> Meaning:
    return lambda x, *, axis=None, keepdims=False: FUNCTIONS[f](
        node_of(x), axis=axis, keepdims=keepdims
    )


def normalising(op: str) -> Meaning:
    def meaning(x: Value, *, axis: Value = -1) -> Node:
        scores = floating(node_of(x))
        return over(op, scores, sorted(normalize_axis_tuple(axis, scores.ndim)))

    return meaning


def vector(first: Value, *others: Value) -> Node:
    node: Node = FUNCTIONS[np.stack](promote(*map(operand, (first, *others))))
    return node


def _slice(part: Value) -> slice:
    if part is True:
        return slice(None)
    if not isinstance(part, tuple) or len(part) not in (2, 3):
        raise ValueError(f"Expected t, '(start stop) or '(start stop step), but got {part!r}.")
    return slice(*(None if x is False else operator.index(x) for x in part))


def _region(parts: Sequence[Value], shape: Shape) -> views.Region:
    if len(parts) > len(shape):
        raise ValueError(f"Expected at most {len(shape)} ranges for the shape {shape}.")
    chosen = (range(n)[_slice(part)] for part, n in zip(parts, shape, strict=False))
    return (*chosen, *views.whole(shape[len(parts) :]))


def slice_(x: Value, *parts: Value) -> Node:
    return views.cut(node := node_of(x), _region(parts, node.shape))


def aref(x: Value, *picks: Value) -> Node:
    """For each axis, `t` or a position."""
    node = node_of(x)
    if any(isinstance(i, Traced) for i in picks):
        return lift(traced(node)[tuple(slice(None) if i is True else i for i in picks)])
    pairs = list(zip(picks, node.shape[: len(picks)], strict=False))
    if len(picks) > node.ndim or any(i is not True and whole(i) >= n for i, n in pairs):
        raise ValueError(f"Expected positions within the shape {node.shape}, but got {picks}.")
    shape = (*(n for i, n in pairs if i is True), *node.shape[len(picks) :])
    return views.reshape(slice_(node, *(i if i is True else (i, i + 1) for i in picks)), shape)


def entry(table: Value, key: Value) -> Value:
    if not isinstance(table, dict) or key not in table:
        came = f"the keys {list(table)}" if isinstance(table, dict) else "no dict"
        raise ValueError(f"Expected a dict with the key {key!r}, but got {came}.")
    return table[key]


def _pairs(items: Sequence[Value]) -> list[tuple[Value, Value]]:
    if len(items) % 2:
        raise ValueError(f"Expected pairs, but got {len(items)} items.")
    return list(zip(items[::2], items[1::2], strict=True))


def dict_(*items: Value) -> Value:
    return dict(_pairs(items))


def place(shape: Value, piece: Value, at: Value, *more: Value) -> Node:
    shape, pairs = shape_of(shape), _pairs((piece, at, *more))
    regions = [_region(parts, shape) for _, parts in pairs]
    pieces = promote(*(operand(x) for x, _ in pairs))
    sizes = (tuple(map(len, region)) for region in regions)
    return views.assemble(shape, regions, [*map(FUNCTIONS[np.broadcast_to], pieces, sizes)])


def _positions(x: Value, count: int) -> Node:
    """Native code trusts the positions that it is given, so these are checked."""
    node = node_of(x)
    if node.op in ("captured", "literal"):
        with suppress(IndexError):  # which is then raised when the expression runs
            return lift(lookup.position_value(current().peek(node), count))
    checked = node.op == "position" and node.params[0] <= count
    return node if checked else lookup.position(node, count)


def require(truth: Value, *, turns: Value = None, reason: Value = None) -> Node:
    if turns is None and reason not in checks.FAILURES:
        raise ValueError(f"Expected :turns, or a :reason among {list(checks.FAILURES)}.")
    return checks.require(cast(node_of(truth), BOOL), reason if turns is None else whole(turns))


def take(table: Value, positions: Value) -> Node:
    rows = node_of(table)
    if not rows.ndim:
        raise ValueError("Expected a table to take from, but got a single number.")
    return lookup.take(rows, _positions(positions, rows.shape[0]))


def put(table: Value, positions: Value, rows: Value, *, distinct: Value = False) -> Node:
    whole_table, new = promote(node_of(table), node_of(rows))
    if not whole_table.ndim or node_of(positions).ndim != 1:
        raise ValueError("Expected a table, and a vector of positions in it.")
    places = _positions(positions, whole_table.shape[0])
    new = FUNCTIONS[np.broadcast_to](new, (places.size, *whole_table.shape[1:]))
    return lookup.put(whole_table, places, new, distinct=bool(distinct))


def scatter(values: Value, positions: Value, shape: Value) -> Node:
    count, *row = shape_of(shape)
    places = _positions(positions, count)
    rows = FUNCTIONS[np.broadcast_to](node_of(values), (*places.shape, *row))
    return lookup.scatter(rows, places, count)


def argsort(x: Value) -> Node:
    if not (node := node_of(x)).ndim:
        raise ValueError("Expected an array to sort, but got a single number.")
    return lookup.argsort(node)


def searchsorted(ordered: Value, values: Value, *, right: Value = False) -> Node:
    a, b = promote(operand(ordered), operand(values))
    if not a.ndim or b.shape[: a.ndim - 1] != a.shape[:-1]:
        raise ValueError(f"Expected a row to search for each value, but got {a.shape}, {b.shape}.")
    return lookup.searchsorted(a, b, "right" if right else "left")


def square(a: Value) -> Node:
    node = floating(operand(a))
    if node.ndim < 2 or node.shape[-1] != node.shape[-2]:
        raise ValueError(f"Expected square matrices, but got the shape {node.shape}.")
    return node


def solve(a: Value, b: Value) -> Node:
    matrix, columns = promote(square(a), node_of(b))
    if columns.shape == matrix.shape[:-1]:
        solved = linalg.solve(matrix, views.reshape(columns, (*columns.shape, 1)))
        return views.reshape(solved, columns.shape)
    if columns.shape[:-1] != matrix.shape[:-1]:
        raise ValueError(f"Expected as many rows in each, but got {matrix.shape}, {columns.shape}.")
    return linalg.solve(matrix, columns)


def fold(f: Value, start: Value, *rows: Value, turns: Value = None, tape: Value = ()) -> Value:
    tables = [node_of(x) for x in rows]
    counts = {x.shape[:1] for x in tables} | ({(whole(turns),)} if turns is not None else set())
    if len(counts) != 1 or () in counts:
        raise ValueError(f"Expected rows of one length, or :turns, but got {sorted(counts)}.")
    return _loop(f, start, tables, counts.pop()[0], shape_of(tape), stops=False)


def scan(f: Value, start: Value, *rows: Value, turns: Value = None) -> Value:
    count = len(start) if isinstance(start, tuple) else 1
    tapes = fold(f, start, *rows, turns=turns, tape=range(count))[count:]
    stacks = tuple(entries(x, slice(1, None)) for x in tapes)
    return stacks if isinstance(start, tuple) else stacks[0]


def until(f: Value, start: Value, *, turns: Value, tape: Value = ()) -> Value:
    return _loop(f, start, [], whole(turns), shape_of(tape), stops=True)


def _loop(
    f: Value, start: Value, tables: list[Node], turns: int, taped: Shape, *, stops: bool
) -> Value:
    """The last states, and then the tapes of those that are `taped`."""
    starts = [node_of(x) for x in (start if isinstance(start, tuple) else (start,))]
    if not starts or any(i >= len(starts) for i in taped):
        raise ValueError(f"Expected a state, and tapes of states, but got {len(starts)} states.")
    with current().repeating() as fresh, _counting_loops():
        rows = {fresh(views.full(0, x.shape[1:], x.dtype)): x for x in tables}
        states = _states(f, starts, list(rows), fresh, several=isinstance(start, tuple))
        states = [state._replace(taped=i in taped) for i, state in enumerate(states)]
        loop, places = Loop(turns, tuple(states), rows, {}), list(range(len(states)))
        if stops:
            *others, done = states
            if (done.start.shape, done.start.dtype) != ((), BOOL):
                raise ValueError("Expected one truth value as the last state, to say when to stop.")
            counted = stopping(loop._replace(states=tuple(others)), done.start, done.update, fresh)
            loop, places[-1] = counted._replace(states=(*counted.states[:-1], done)), len(states)
        node = make_loop(loop)
    results = (*(last(node, i) for i in places), *(tape(node, places[i]) for i in taped))
    return results if isinstance(start, tuple) or taped else results[0]


@scoped
def _counting_loops() -> Iterator[None]:
    """A loop whose state widens is built twice, and so each loop within it four times."""
    token = _loops.set(built := _loops.get(None) or itertools.count())
    try:
        if next(built) > MOST_LOOPS:
            raise ValueError(
                f"Expected to build at most {MOST_LOOPS:,} loops within one. Start each state in "
                "the type and shape that it will have, such as 0.0 in place of 0."
            )
        yield
    finally:
        _loops.reset(token)


def _states(
    f: Value, starts: list[Node], row: list[Node], fresh: Callable[[Node], Node], *, several: bool
) -> list[Carried]:
    """One turn; and another if a state widens, as when a vector of floats is added to 0."""
    variables = list(map(fresh, starts))
    trace = current()
    around, trace.checks = trace.checks, []  # a check that the turn uses is part of its result
    made = f(*variables, *row)
    trace.checks = around
    if several and not (isinstance(made, tuple) and len(made) == len(starts)):
        raise ValueError(f"Expected the function to give a list of {len(starts)} states.")
    pairs = [
        promote(*pair)
        for pair in zip(starts, map(operand, made if several else [made]), strict=True)
    ]
    if any(old.ndim and old.shape != new.shape for old, new in pairs):
        shapes = next((a.shape, b.shape) for a, b in pairs if a.ndim and a.shape != b.shape)
        raise ValueError(
            "A loop's state must keep its shape, but went from {} to {}.".format(*shapes)
        )
    wider = [views.broadcast(old, new.shape) for old, new in pairs]
    if wider != starts:
        return _states(f, wider, row, fresh, several=several)
    return [Carried(x, old, new) for x, (old, new) in zip(variables, pairs, strict=True)]
