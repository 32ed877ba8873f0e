"""The tracer: what a function is handed in place of an array. NumPy's own protocols reach it."""

from __future__ import annotations

import dis
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from funcnet.symbolic.errors import RULE_ADVICE, STACK_ADVICE, TraceError, no_rule, refusal
from funcnet.symbolic.expression.elementwise import times_value
from funcnet.symbolic.expression.nodes import SINGLE, Array, DType, Node, Shape, apply, cast
from funcnet.symbolic.tracing.indexing import index
from funcnet.symbolic.tracing.macros import FUNCTIONS, VIEW_FUNCTIONS
from funcnet.symbolic.tracing.memo import remembered
from funcnet.symbolic.tracing.trace import Traced, active, current, holds_tracer, lift, promote
from funcnet.symbolic.tracing.ufuncs import UFUNCS

_METHODS = "sum mean prod max min var std cumsum argmax argmin any all clip dot ravel squeeze"
_METHODS += " round take repeat diagonal trace"
# NumPy applies a ufunc to an array of objects by calling each one's method of that name.
_ATTRIBUTES = {name: getattr(np, name) for name in f"{_METHODS} swapaxes astype copy".split()} | {
    ufunc.__name__: ufunc for ufunc in UFUNCS
}


class Tracer(Traced, NDArrayOperatorsMixin):
    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` and `np.isscalar` answer as they would for the plain value."""
        return np.ndarray if self.node.shape else self.node.dtype.type

    @property
    def shape(self) -> Shape:
        return self.node.shape

    @property
    def ndim(self) -> int:
        return self.node.ndim

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def T(self) -> Array:
        return self.transpose()

    def transpose(self: Array, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self: Array, *shape: Any, **options: Any) -> Array:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def flatten(self, *order: Any, **options: Any) -> Array:
        return self.ravel(*order, **options).copy()

    def __getattr__(self, name: str) -> Any:
        if name in _ATTRIBUTES:
            return partial(_ATTRIBUTES[name], self)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise _NoAttribute(f"funcnet has no rule for an array's .{name}. {RULE_ADVICE}")
        raise AttributeError(f"'Tracer' object has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        if method != "__call__" or options or ufunc not in UFUNCS:
            how = f".{method}" * (method != "__call__") + "".join(f" with {k}=" for k in options)
            raise no_rule("np." * hasattr(np, ufunc.__name__) + ufunc.__name__ + how)
        operands = [lift(x) if type(x) is Tracer else x for x in inputs]
        node = remembered(self.trace, UFUNCS[ufunc], *operands)
        return Tracer(node) if out is None else _in_place(out[0], node)

    def __array_function__(self, f: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
        if f not in FUNCTIONS:
            raise no_rule(_name_of(f))
        try:
            if options or args[0] is not self:
                given = {k: v for k, v in options.items() if v is not None or k == "axis"}
                result = FUNCTIONS[f](*args, **given)
            else:
                result = remembered(self.trace, FUNCTIONS[f], lift(self), *args[1:])
        except TypeError as error:
            if isinstance(error, TraceError) or "argument" not in str(error):
                raise
            raise no_rule(f"{_name_of(f)} with these arguments ({', '.join(options)})") from error
        wrap = partial(Tracer, writes=self.writes if f in VIEW_FUNCTIONS else None)
        if isinstance(result, list):
            return list(map(wrap, result))
        return wrap(result) if isinstance(result, Node) else result

    def __getitem__(self, key: Any) -> Tracer:
        node = remembered(self.trace, _index, lift(self), key)
        return Tracer(node, self.writes if node.ndim else None)

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise refusal(f"A traced array can't be written into. Use np.where. {STACK_ADVICE}")

    # A property, so that a single number, like a plain one, doesn't have it.
    @property
    def __len__(self) -> Callable[[], int]:
        if not self.ndim:
            raise _NoAttribute(
                "Expected an array, but got a single traced number, which has no length. If it is "
                "a setting, such as an axis, capture it in the closure in place of passing it."
            )
        return lambda: self.shape[0]

    def __iter__(self) -> Iterator[Tracer]:
        return map(self.__getitem__, range(len(self)))

    def __round__(self, digits: int = 0) -> Array:
        return self.round(digits)

    def __bool__(self) -> bool:
        return bool(_decided(lift(self), "steer an `if`, `while`, `and`, `or`, `max` or `min`"))

    def __int__(self) -> int:
        return int(_decided(lift(self), "become a Python int"))

    def __index__(self) -> int:
        value = _decided(lift(self), "count, or index a list or a plain array")
        if value != np.floor(value):
            raise TypeError(f"Expected a whole number as an index, but got {value}.")
        return int(value)

    def __float__(self) -> float:
        if self.dtype.kind == "f":
            raise refusal(
                "A traced value can't become a plain number, which would lose its gradient. "
                "Write np.exp(x) for math.exp(x), and so on; leave out float() and dtype=float; "
                f"and don't write it into a plain array. {STACK_ADVICE}"
            )
        return float(int(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """`np.array([...])` of traced numbers is an array of objects, which `lift` takes back."""
        if self.dtype.kind != "f":
            return np.array(_decided(lift(self), "index, or become, a plain array"), dtype)
        if dtype not in (None, object):
            self.__float__()
        parts = np.empty(self.size, object)
        for i, part in enumerate(self.ravel() if self.ndim else [self]):
            parts[i] = part
        return parts.reshape(self.shape)

    def __copy__(self) -> Tracer:
        return Tracer(lift(self))

    def __deepcopy__(self, memo: Any) -> Tracer:
        return self.__copy__()

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.shape)}>"

    def __format__(self, spec: str) -> str:
        return repr(self)


def _operator(ufunc: np.ufunc, mixed_in: Callable[..., Any], order: int) -> Callable[..., Any]:
    """Between tracers and Python's numbers, an operator need not go round by NumPy."""
    build = UFUNCS[ufunc]

    def operator(x: Tracer, other: Any) -> Any:
        if type(other) not in (Tracer, int, float):
            return mixed_in(x, other)
        pair = lift(x), lift(other) if type(other) is Tracer else other
        return Tracer(remembered(x.trace, build, *pair[::order]))

    return operator


_OPERATORS = dict(add=np.add, sub=np.subtract, mul=np.multiply, truediv=np.divide, pow=np.power)  # noqa: C408
for _name, _ufunc in _OPERATORS.items():
    for _method, _order in ((f"__{_name}__", 1), (f"__r{_name}__", -1)):
        setattr(Tracer, _method, _operator(_ufunc, getattr(Tracer, _method), _order))


class _NoAttribute(TraceError, AttributeError):
    """A refusal that `hasattr` understands."""


def _name_of(f: Callable[..., Any]) -> str:
    return f"{f.__module__.replace('numpy', 'np')}.{f.__name__}"


def _index(x: Node, key: Any) -> Node:
    return index(x, key, partial(_decided, use="select by a mask"))


def _decided(node: Node, use: str) -> Array:
    """A value that Python must know now. `gradient` knows it; `quote` has only an example."""
    trace = current()
    value = trace.peek(node)
    if node in trace.examples:
        raise refusal(
            f"A traced value can't {use}: the quoted expression must hold for every value. "
            "To choose, write np.where(condition, a, b), np.maximum, & and |. To index, leave out "
            "int(), and for a plain table write one_hot(ids, len(table)) @ table. Capture a count "
            f"or an axis in the closure. {STACK_ADVICE}"
        )
    return value


def _in_place(target: Array, node: Node) -> Tracer:
    """`target += ...`, and its like. Nothing of the user's is changed."""
    if not target.ndim and isinstance(target, Tracer):
        return Tracer(node)
    if target.shape != node.shape or not np.can_cast(node.dtype, target.dtype, "same_kind"):
        raise ValueError(
            f"Can't update a {target.dtype} array of shape {target.shape} in place with "
            f"{node.dtype} of shape {node.shape}. Write a = a + ... in place of a += ...."
        )
    if isinstance(target, Tracer):
        target.writes[0] += 1
        target.node, target.seen = cast(node, target.dtype), target.writes[0]
        return target
    caller = sys._getframe(2)
    rebinds = dis.opname[caller.f_code.co_code[caller.f_lasti]] == "BINARY_OP"
    if not rebinds or target.base is not None:
        raise refusal(
            "A traced value can't be written into a plain array. "
            f"Leave out out=, and write a = a + ... in place of a += .... {STACK_ADVICE}"
        )
    current().overwritten.append(target)
    return Tracer(node)


def is_traced(value: Any) -> bool:
    return isinstance(value, Traced) or (active.get() is not None and holds_tracer(value))


def as_array(value: Any) -> Array:
    """`np.asarray`, but what holds traced numbers becomes one traced array."""
    return Tracer(lift(value)) if is_traced(value) else np.asarray(value)


def example_of(value: Array) -> Array:
    """The plain value in this call, traced or not. It is for checks, never for results."""
    return current().peek(lift(value)) if isinstance(value, Traced) else value


def times(a: Array, b: Array) -> Array:
    """`a * b`, in which 0 absorbs infinity and NaN, so that 0 * log(0) is 0."""
    if isinstance(a, Traced) or isinstance(b, Traced):
        return Tracer(apply("times", *promote(a, b, least=SINGLE)))
    with np.errstate(invalid="ignore"):
        return times_value(a, b)
