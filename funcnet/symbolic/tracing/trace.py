"""This defines the trace, which records one call of a function on tracers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from funcnet.symbolic.errors import refusal, scoped
from funcnet.symbolic.expression.checks import failure
from funcnet.symbolic.expression.evaluate import function_of
from funcnet.symbolic.expression.intervals import Interval, Known
from funcnet.symbolic.expression.nodes import (
    BOOL,
    DOUBLE,
    INT,
    SINGLE,
    Array,
    DType,
    Node,
    Shape,
    cast,
    literal,
    make,
    variable,
    walk,
)
from funcnet.symbolic.expression.views import concatenate, reshape
from funcnet.symbolic.expression.writes import history
from funcnet.symbolic.tracing.foreign import has_own_arithmetic, own_arithmetic_message, plain_array
from funcnet.symbolic.tracing.overlay import Cells

MAX_OPERATIONS = 250_000
MAX_BYTES = 4 << 30

WEAK = object()  # as a tracer's `kind`: it stands for a Python number

_RANK = {BOOL: 0, INT: 1, SINGLE: 2, DOUBLE: 3}
_WEAK = {bool: BOOL, int: INT, float: SINGLE}


class Stream(NamedTuple):
    key: Node
    draws_before: Node  # that a quoted function's caller had made


@dataclass(eq=False, slots=True)
class Trace:
    """Nested calls of `gradient` and `mapcar` share the trace of the outermost.

    At a `precision` of float64, types are promoted as in NumPy. At float32 the trace is
    `narrowing`, as training wants: plain arrays and whole numbers adapt to the traced floats
    that they meet, and only `astype` leads to float64.
    """

    precision: DType = DOUBLE
    abstract: bool = False  # whether what is computed from examples is left unknown, as NaN
    rechecking: bool = False  # whether this is the second trace of a function, to see it is pure
    values: dict[Node, Array] = field(default_factory=dict)  # every leaf, and what was peeked at
    examples: set[Node] = field(default_factory=set)  # those whose value is only an example
    unknown: set[Node] = field(default_factory=set)  # the examples whose value is left as NaN
    intervals: Known = field(default_factory=dict)  # of whole numbers
    # The captured arrays, by their shape, their type and a few of their numbers.
    captured: dict[tuple[Any, ...], list[Node]] = field(default_factory=dict)
    states: set[Node] = field(default_factory=set)  # the variables for the states of loops
    checks: list[Node] = field(default_factory=list)  # what can raise, in the innermost call
    numbered: int = 0
    operations: int = 0
    held: int = 0
    # Of the innermost `mapcar` or loop: its first variable, and the operations before it.
    repeated_from: int = 0
    repeated_after: int = 0
    alive: list[bool] = field(default_factory=lambda: [True])  # false once its function returns
    oldest_write: int = 0  # when the oldest array that was lately updated in place was made
    stream: Stream | None = None  # where random numbers come from, under training
    draws: int = 0  # how often they have been asked for

    @property
    def narrowing(self) -> bool:
        return self.precision == SINGLE

    def number(self) -> int:
        self.numbered += 1
        return self.numbered

    def variable(self, value: Array, *, example: bool, unknown: bool = False) -> Node:
        node = variable(self.number(), value.shape, value.dtype)
        self.values[node] = value
        if example:
            self.examples.add(node)
        if unknown:
            self.unknown.add(node)
        return node

    @scoped
    def repeating(self) -> Iterator[Callable[[Node], Node]]:
        """Mark a call that stands for many. Yield a closure that makes a variable like a node."""
        around = self.repeated_from, self.repeated_after, self.stream
        self.repeated_from, self.repeated_after = self.numbered + 1, self.operations
        try:
            yield lambda like: self.variable(
                blank(like.shape, like.dtype), example=True, unknown=True
            )
        finally:
            self.repeated_from, self.repeated_after, self.stream = around

    def is_state(self, x: Node) -> bool:
        """Whether `x` is a loop's state, but for some writes."""
        return history(x)[-1] in self.states

    def note_write(self, made: int) -> None:
        """Note an update in place of an array that was `made` after so many operations."""
        if made <= self.repeated_after:
            raise refusal(
                "The function of a mapcar or a loop updates an array from outside it in place. "
                "Return the new array instead, as a fold's state."
            )
        self.oldest_write = min(self.oldest_write, made)

    def capture(self, given: Array, dtype: DType | None = None) -> Node:
        """Return the node for a plain array, which is copied, since its owner may change it."""
        dtype = dtype or self.dtype_for(given.dtype)
        if given.dtype == np.uint64 and dtype == INT and given.max(initial=0) >= 2**63:
            raise refusal("Expected whole numbers below 2**63. Convert these with astype(float).")
        if not given.ndim:
            return literal(given, dtype)
        self.number()  # which tells the memo that an array was captured
        value = given.astype(dtype, copy=given.flags.writeable or given.base is not None)
        key = value.shape, dtype, value.flat[:: 1 + value.size // 8].tobytes()
        alike = self.captured.setdefault(key, [])
        for node in alike:
            if same_array(self.values[node], value):
                return node
        # Its number is one that no variable has, and that a second trace doesn't use again.
        alike.append(node := make("captured", (), (-1 - len(self.values),), value.shape, dtype))
        self.values[node] = value
        if dtype == INT and value.size:
            self.intervals[node] = Interval(int(value.min()), int(value.max()))
        return node

    def is_example(self, root: Node) -> bool:
        """Whether its value stands for many, as under `quote` or in a loop's body."""
        for node in walk([root], lambda x: x in self.values or x in self.examples):
            if not self.examples.isdisjoint(node.args):
                self.examples.add(node)
        return root in self.examples

    def check(self, node: Node) -> Node:
        """Note an operation that can raise. If its arguments are known, it raises now."""
        self.number()  # which tells the memo too
        if self.is_example(node):
            self.checks.append(node)
        else:
            self.peek(node)
        return node

    def dtype_for(self, dtype: DType) -> DType:
        if dtype.kind not in "biuf":
            raise refusal(
                f"funcnet computes with real numbers, but this is an array of {dtype}. Convert it "
                "with .astype(float). Give rows of different lengths as a list of arrays."
            )
        if dtype.kind == "f":
            return SINGLE if dtype.itemsize <= 4 else self.precision
        return BOOL if dtype.kind == "b" else INT

    def peek(self, root: Node) -> Array:
        """The value that `root` has in this call."""
        with np.errstate(all="ignore"):
            for node in walk([root], self.values.__contains__):
                if is_example := not self.examples.isdisjoint(node.args):
                    self.examples.add(node)
                is_expensive = self.abstract or node.op == "loop"
                if (is_example and is_expensive) or not self.unknown.isdisjoint(node.args):
                    self._leave_unknown(node)
                    continue
                try:
                    value = function_of(node)(*map(self.values.get, node.args))
                except Exception:
                    if not is_example:
                        raise
                    self._leave_unknown(node)  # other values than the example may pass
                else:
                    self.values[node] = value
                    self.held += value.nbytes if value.base is None else 0
        return self.values[root]

    def _leave_unknown(self, node: Node) -> None:
        self.unknown.add(node)
        self.values[node] = blank(node.shape, node.dtype)


@lru_cache(maxsize=256)
def blank(shape: Shape, dtype: DType) -> Array:
    """An example of which only the shape and the type matter. NaN passes every check on values."""
    return np.broadcast_to(np.array(np.nan if dtype.kind == "f" else 0, dtype), shape)


class RunawayError(ValueError):
    """A trace passed its limit. Unlike a `TraceError`, nothing tries another way round it.

    >>> issubclass(RunawayError, ValueError)
    True
    """


active: ContextVar[Trace | None] = ContextVar("trace", default=None)


class Alias(NamedTuple):
    """How an array shows the memory of another."""

    base: Traced
    read: Callable[[], Node]  # what it shows now
    put_back: Callable[[Node], tuple[Any, Node]]  # its new entries -> a key and value for `base`
    key: Any  # the index that made it, if one did


class Traced:
    """A node, and the trace it belongs to.

    Views of one array share `writes`, so that an update in place is never missed by the others.
    It holds their count, and when the array was made, in a list: a record is slower to make.
    A write may wait in `cells`, so only `lift` gives the array's value; `node` has its shape.

    Its `kind` is what the node's type leaves out. `WEAK` is a Python number, which adapts to the
    array that it meets. A dtype, such as uint8, is a narrower one than the node's int64.
    """

    __slots__ = ("alive", "cells", "kind", "node", "seen", "trace", "view", "writes")

    def __init__(
        self, node: Node, writes: list[int] | None = None, view: Alias | None = None
    ) -> None:
        trace = self.trace = active.get() or current()
        trace.operations += 1
        self.node, self.view, self.alive = node, view, trace.alive
        self.kind: Any = None
        self.cells: Cells | None = None
        self.writes, self.seen = writes or [0, trace.operations], writes[0] if writes else 0
        if trace.operations > MAX_OPERATIONS or trace.held > MAX_BYTES:
            raise RunawayError(
                f"Tracing stopped at its limit of {MAX_OPERATIONS:,} operations or "
                f"{MAX_BYTES >> 30} GiB of values. Look for a loop that never ends, "
                "write a long loop as a fold, or work on whole arrays in place of single numbers."
            )


def same_array(a: Array, b: Array) -> bool:
    return a is b or (a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True))


def current() -> Trace:
    if (trace := active.get()) is None:
        raise _escaped()
    return trace


def _escaped() -> Exception:
    return refusal(
        "A traced value was used outside the call that made it. Return it from the function, or "
        "make it part of a fold's state, in place of keeping it in a nonlocal name, a list or an "
        "attribute."
    )


def refresh(array: Traced) -> None:
    """Catch up with what has been written into the memory that `array` shares."""
    if array.trace is not active.get() or not array.alive[0]:
        raise _escaped()
    if array.seen != array.writes[0]:
        if not array.view:
            raise refusal(
                "This array may share memory with one that was updated in place, as after "
                "reshape or ravel. Update a .copy(), or make the view again after the update."
            )
        array.node, array.seen = array.view.read(), array.writes[0]


def lift(value: Any) -> Node:
    """The node for a tracer, a number, an array, or nested lists of them."""
    if isinstance(value, Traced):
        refresh(value)
        if value.cells is not None:
            is_state = value.trace.is_state(value.node)
            value.node, value.cells = value.cells.laid_over(value.node, is_state), None
            refresh(value)
        return value.node
    if isinstance(value, Node):
        return value
    if has_own_arithmetic(value):
        raise refusal(own_arithmetic_message(value))
    if not holds_tracer(value):
        return current().capture(_numbers(value))
    if isinstance(value, np.ndarray):
        return reshape(lift(list(value.flat)), value.shape)
    pieces = promote(*value)
    if len({piece.shape for piece in pieces}) > 1:
        shapes = sorted({piece.shape for piece in pieces})
        raise ValueError(f"Expected parts of one shape, but got {shapes}. Use np.concatenate.")
    return concatenate([reshape(piece, (1, *piece.shape)) for piece in pieces], 0)


def _numbers(value: Any) -> Array:
    array = plain_array(value)
    if array.dtype != object or array.ndim:
        return array
    if isinstance(value, int):
        raise failure("overflow")
    if callable(value):
        raise refusal(
            "Expected numbers or arrays, but got a function. For a model, give it weights and an "
            "example: quote(model(weights), example)."
        )
    raise refusal(
        f"Expected numbers or arrays, but got an object of the class {type(value).__name__}. "
        "Keep numbers in a tuple, a NamedTuple, a list or a dict."
    )


def holds_tracer(value: Any) -> bool:
    if isinstance(value, Traced):
        return True
    if isinstance(value, np.ndarray):
        return value.dtype == object and any(isinstance(x, Traced) for x in value.flat)
    return isinstance(value, (list, tuple)) and any(map(holds_tracer, value))


def promote(*values: Any, least: DType = BOOL) -> list[Node]:
    """Return nodes of one type. Python's numbers adapt, and whole ones become floats if need be."""
    trace = current()
    operands = [x if type(x) in _WEAK else lift(x) for x in values]
    dtype = BOOL
    for x in operands:
        if not isinstance(x, Node):
            least = max(least, _WEAK[type(x)], key=_RANK.__getitem__)
        elif _RANK[x.dtype] > _RANK[dtype]:
            dtype = x.dtype
    if _RANK[least] > _RANK[dtype]:
        dtype = trace.precision if least == SINGLE else least
    elif dtype == SINGLE and not trace.narrowing and any(map(_is_long, values, operands)):
        dtype = DOUBLE
    if dtype == DOUBLE and trace.narrowing:  # beside an `astype`, plain arrays keep their digits
        operands = [
            trace.capture(np.asarray(x), dtype) if _is_plain(x) else node
            for x, node in zip(values, operands, strict=True)
        ]
    if dtype == INT and any(type(x) is int and not -(2**63) <= x < 2**63 for x in operands):
        raise failure("overflow")
    return [cast(x, dtype) if isinstance(x, Node) else literal(x, dtype) for x in operands]


def _is_plain(value: Any) -> bool:
    return not (type(value) in _WEAK or isinstance(value, Node) or holds_tracer(value))


def _is_long(value: Any, operand: Any) -> bool:
    """Whether these are whole numbers of a type that float32 can't hold."""
    whole = isinstance(operand, Node) and operand.dtype == INT
    return whole and getattr(value, "dtype", INT).itemsize > 2


def floating(value: Any) -> Node:
    return promote(value, least=SINGLE)[0]


def kind_of(value: Any) -> Any:
    """The `kind` of the tracer that would stand for `value`."""
    if isinstance(value, Traced):
        return value.kind
    if type(value) in _WEAK:
        return WEAK
    is_whole = isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind in "iu"
    return value.dtype if is_whole and value.dtype != INT else None


def joint_kind(a: Any, b: Any) -> Any:
    """Return the kind of a value that is sometimes of each. A Python number adapts."""
    return b if a is WEAK else a if b is WEAK or (b is not None and a == b) else None
