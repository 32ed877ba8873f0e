"""`primitive` makes any Python function of arrays one operation, with a derivative of your own."""

import math
import reprlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate
from types import FunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from funcnet.pickles import stored_by_fields, stored_call
from funcnet.symbolic.closures import NamedClosure, closure_maker
from funcnet.symbolic.errors import TraceError, refusals
from funcnet.symbolic.expression.batch import batch
from funcnet.symbolic.expression.branches import guarded
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.evaluate import function_of
from funcnet.symbolic.expression.linalg import part
from funcnet.symbolic.expression.nodes import (
    DOUBLE,
    SINGLE,
    Array,
    Node,
    Nodes,
    Shape,
    cast,
    make,
    rewrite,
    substitute,
    variable,
    walk,
)
from funcnet.symbolic.expression.primitives import call
from funcnet.symbolic.expression.views import reshape
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.quote import record
from funcnet.symbolic.tracing.trace import Trace, active, current, lift
from funcnet.symbolic.tracing.tracer import is_traced, traced

Function = Callable[..., Any]

# A pullback may use its own primitive, whose pullback is then traced only when it is needed.
_in_pullback: ContextVar[bool] = ContextVar("in_pullback", default=False)

_VALUES = (bool, int, float, str, bytes)


@closure_maker()
def primitive(f: Function, pullback: Function, *, shape: Shape | None = None) -> Function:
    """A closure for `f` that works wherever a NumPy function does. Native code calls back to `f`.

    `f` takes numbers and arrays, and gives one of either. It must be pure: it is also called on
    examples, to find the shape of its result, unless you give that `shape`.
    `pullback(g, result, *args)` gives a tuple: for each argument, its gradient when that of the
    result is `g`, or None if it has none. If `pullback` can be traced, so can higher derivatives.

    >>> import math, funcnet as fn
    >>> cube_root = primitive(math.cbrt, lambda g, y, x: (g / (3 * y * y),))
    >>> fn.gradient(lambda x: 12 * cube_root(x))(8.0)
    1.0
    """
    if not callable(f) or not callable(pullback):
        raise TypeError(
            f"Expected a function and its pullback, but got {reprlib.repr(f)} and "
            f"{reprlib.repr(pullback)}. Write primitive(f, lambda g, result, x: (g * slope,))."
        )
    return partial(_applied, f, pullback, None if shape is None else np.broadcast_shapes(shape))


def _applied(f: Function, pullback: Function, shape: Shape | None, *args: Any) -> Any:
    if not any(map(is_traced, args)):
        return f(*args)
    trace, nodes = current(), tuple(map(lift, args))
    has_run = shape is None and not any(map(trace.is_example, nodes))
    if shape is None:
        examples, result = probe(partial(_result_of, f), nodes, trace)
        shape, is_single = result.shape, result.dtype == SINGLE
    else:
        examples = list(map(made_up, nodes))
        is_single = {x.dtype for x in nodes if x.dtype.kind == "f"} == {SINGLE}
    dtype, routine = SINGLE if is_single else trace.precision, _Own(f, pullback)
    if not _in_pullback.get():
        y = made_up(variable(0, shape, dtype))
        routine = replace(routine, slopes=_traced_slopes(pullback, [y, y, *examples]))
    node = call(routine, nodes, shape, dtype)
    return traced(node if has_run else trace.check(node))


def _untraced(f: Function, *args: Array) -> Any:
    """Call `f` on copies of `args`, outside whatever trace is running."""
    context = copy_context()
    context.run(active.set, None)
    context.run(refusals.set, None)
    return context.run(f, *(np.array(x)[()] for x in args))


def _result_of(f: Function, *args: Array) -> Array:
    result = _untraced(f, *args)
    if result is None or isinstance(result, (tuple, dict)):
        raise TypeError(
            f"Expected a primitive's function to give one number or array, but {_name(f)} gave "
            f"{reprlib.repr(result)}. Join several with np.stack or np.concatenate."
        )
    return np.array(as_floats(result))


def _name(f: Function) -> str:
    return getattr(f, "__name__", None) or type(f).__name__


def _gradients(pullback: Function, g: Array, result: Array, *args: Array) -> list[Array]:
    """What `pullback` gives, checked, and shaped like `args`. They may be traced or plain."""
    found = pullback(g, result, *args)
    if not isinstance(found, (tuple, list)) or len(found) != len(args):
        raise TypeError(
            f"Expected a pullback to give a tuple of {len(args)}, one for each argument, but got "
            f"{reprlib.repr(found)}. For one argument, write (gradient,)."
        )
    return [_shaped(each, x.shape) for each, x in zip(found, args, strict=True)]


def _shaped(given: Any, shape: Shape) -> Array:
    """Return a gradient in its argument's shape, summed over any axes that were broadcast."""
    if given is None or (type(given) in (int, float) and given == 0):
        return np.zeros(shape)
    gradient = as_floats(given)
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    if len(padded) > gradient.ndim or any(
        n not in (1, m) for n, m in zip(padded, gradient.shape, strict=True)
    ):
        raise ValueError(
            f"Expected a pullback to give a gradient of shape {shape}, like its argument, but got "
            f"{gradient.shape}. Give one for each argument, in their order."
        )
    repeated = tuple(axis for axis, n in enumerate(padded) if n != gradient.shape[axis])
    return np.reshape(np.sum(gradient, repeated) if repeated else gradient, shape)


class _Slopes(NamedTuple):
    """A traced pullback. It holds its captured arrays, so that it stands apart from any trace."""

    variables: Nodes
    outputs: Nodes


def _traced_slopes(pullback: Function, examples: Sequence[Array]) -> _Slopes | None:
    def closed(node: Node) -> Node:
        if node.op != "captured":
            return node
        held = _Held(found.captured[node].tobytes(), node.dtype.str)
        return call(held, (), node.shape, node.dtype)

    token = _in_pullback.set(True)
    try:
        found = record(partial(_gradients, pullback), tuple(examples), DOUBLE, abstract=True)
    except Exception:  # a fault of the pullback itself comes up again when Python runs it
        return None
    finally:
        _in_pullback.reset(token)
    return _Slopes(found.variables, rewrite(found.outputs, closed))


@stored_by_fields
@dataclass(frozen=True)
class _Held:
    """An array that a pullback captured."""

    data: bytes = field(repr=False)
    dtype: str

    def __call__(self, shape: Shape, *args: Array) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(shape)

    def pull_back(self, node: Node, g: Node, i: int) -> None:
        return None


@dataclass(frozen=True, eq=False)
class _Own:
    """A user's function as a routine. Its `slopes` count in equality, so no cache goes stale."""

    f: Function
    pullback: Function
    slopes: _Slopes | None = None

    def __call__(self, shape: Shape, *args: Array) -> Array:
        result = _result_of(self.f, *args)
        if result.shape != shape:
            raise ValueError(
                f"Expected the primitive {_name(self.f)} to give shape {shape}, as when it was "
                f"traced, but got {result.shape}. Make that depend only on its arguments' shapes."
            )
        return result

    def __eq__(self, other: object) -> bool:
        return other is self or (
            type(other) is type(self)
            and self.slopes == other.slopes
            and same_function((self.f, self.pullback), (other.f, other.pullback))
        )

    def __hash__(self) -> int:
        return hash((getattr(self.f, "__code__", None), self.slopes))

    def __repr__(self) -> str:
        return _name(self.f)

    def __reduce__(self) -> tuple[Any, ...]:
        return stored_call("routine", self.f, self.pullback, type(self) is _OwnPullback)

    def pull_back(self, node: Node, g: Node, i: int) -> Node:
        (wanted, *args), rank = node.args, node.args[0].ndim
        given = (g, node, *args)
        slopes = self.slopes or _traced_slopes(
            self.pullback, [made_up(variable(0, x.shape[rank:], x.dtype)) for x in given]
        )
        if slopes:
            return cast(_inlined(slopes, i - 1, wanted, given), args[i - 1].dtype)
        ends = list(accumulate((math.prod(x.shape[rank:]) for x in args), initial=0))
        routine = _OwnPullback(self.f, self.pullback)
        joined = make("call", (wanted, *given), (routine,), (*wanted.shape, ends[-1]), DOUBLE)
        mine = reshape(part(joined, -1, ends[i - 1], ends[i]), args[i - 1].shape)
        return cast(mine, args[i - 1].dtype)


class _OwnPullback(_Own):
    """A pullback that Python must run. It gives all its gradients as one vector."""

    def __call__(self, shape: Shape, *args: Array) -> Array:
        return np.concatenate(_untraced(partial(_gradients, self.pullback), *args), axis=None)

    def __repr__(self) -> str:
        return f"pullback-of-{_name(self.f)}"

    def pull_back(self, node: Node, g: Node, i: int) -> Node:
        raise TraceError(
            f"A second derivative of the primitive {_name(self.f)} needs a pullback that can be "
            "traced. Write it with the NumPy that funcnet covers, or with another primitive."
        )


def restored_routine(f: Function, pullback: Function, is_pullback: bool) -> _Own:
    return (_OwnPullback if is_pullback else _Own)(f, pullback)


def _inlined(slopes: _Slopes, i: int, wanted: Node, given: Nodes) -> Node:
    """Return slope `i` at `given`, for each row of `wanted`, and 0 where that is false."""
    output, actual = slopes.outputs[i], dict(zip(slopes.variables, given, strict=True))
    if wanted.op != "literal" or not wanted.params[0]:
        taken = variable(1 + max(x.newest for x in actual), (), wanted.dtype)
        output = where(taken, guarded((output,), taken, lambda x: x.newest >= 0)[0], 0)
        actual[taken] = wanted
    if not wanted.ndim:
        return substitute([output], actual)[0]
    stacks = {x: reshape(stack, (wanted.size, *x.shape)) for x, stack in actual.items()}
    return reshape(batch((output,), stacks)[0], (*wanted.shape, *output.shape))


def probe(f: Callable[..., Array], args: Nodes, trace: Trace) -> tuple[list[Array], Array]:
    """Values for `args` that `f` accepts, and its result for them.

    Their own values come first. But those may be only examples, as in a loop's body, or belong to
    a path that isn't taken. A failure then counts only if made-up numbers fail too.
    """
    if not any(map(trace.is_example, args)):
        values = list(map(trace.peek, args))
        return values, f(*values)
    errors: list[Exception] = []
    for attempt in (_likely, _all_made_up):
        try:
            with np.errstate(all="ignore"):
                values = attempt(args, trace)
                return values, f(*values)
        except Exception as error:
            errors.append(error)
    with suppress(AttributeError):  # a frozen error takes no note
        errors[0].add_note(
            "funcnet was calling a primitive's function on examples, to find the shape of its "
            "result. If it can't take those, give primitive the shape=."
        )
    raise errors[0]


def _all_made_up(args: Nodes, trace: Trace) -> list[Array]:
    return list(map(made_up, args))


def made_up(like: Node) -> Array:
    """Return an example: rising numbers between 0 and 1, or positive definite matrices."""
    if like.dtype.kind != "f":
        return np.zeros(like.shape, like.dtype)
    if like.size and like.ndim > 1 and (n := like.shape[-1]) == like.shape[-2]:
        return np.broadcast_to((np.eye(n) + 1 / n) / 4, like.shape).astype(like.dtype)
    return np.linspace(0, 1, like.size + 2, dtype=like.dtype)[1:-1].reshape(like.shape)


def _likely(args: Nodes, trace: Trace) -> list[Array]:
    """Return values for `args`, made up where the trace doesn't know them or they are expensive."""
    values: dict[Node, Array] = {}

    def is_known(node: Node) -> bool:
        return node in trace.values and node not in trace.unknown

    def is_source(node: Node) -> bool:
        return is_known(node) or node.op in ("variable", "last", "tape", "call")

    def value_of(node: Node) -> Array:
        if node in values:
            return values[node]
        return trace.values[node] if is_known(node) else made_up(node)

    for node in walk(args, is_source):
        values[node] = function_of(node)(*map(value_of, node.args))
    return list(map(value_of, args))


def same_function(a: Any, b: Any, depth: int = 8) -> bool:
    """Return whether both have the same code, closed over the same objects or equal constants."""
    if a is b or type(a) is not type(b) or not depth:
        return a is b
    if type(a) in _VALUES:
        return repr(a) == repr(b)
    mine, theirs = _parts(a), _parts(b)
    if mine is None or theirs is None or len(mine) != len(theirs):
        return False
    return all(same_function(x, y, depth - 1) for x, y in zip(mine, theirs, strict=True))


def _parts(x: Any) -> tuple[Any, ...] | None:
    if type(x) is FunctionType:
        try:
            cells = [cell.cell_contents for cell in x.__closure__ or ()]
        except ValueError:  # one is still empty
            return None
        return x.__code__, x.__globals__, x.__defaults__, *(x.__kwdefaults__ or {}).values(), *cells
    if type(x) is NamedClosure:
        return x.maker, x.arguments, *x.options, *x.options.values()
    if type(x) is partial:
        return x.func, x.args, *x.keywords, *x.keywords.values()
    if type(x) is MethodType:
        return x.__func__, x.__self__
    return x if type(x) is tuple else None
