"""The tracer: what a function is handed in place of an array. NumPy's own protocols reach it."""

from __future__ import annotations

import sys
import typing
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from funcnet.symbolic.errors import RULE_ADVICE, TraceError, refusal
from funcnet.symbolic.expression.elementwise import times_value
from funcnet.symbolic.expression.nodes import SINGLE, Array, DType, Node, Shape, apply
from funcnet.symbolic.tracing import memory
from funcnet.symbolic.tracing.dispatch import call_at, call_function, call_ufunc, operands
from funcnet.symbolic.tracing.foreign import plain_array
from funcnet.symbolic.tracing.indexing import decided, gives_view, parts_of_key
from funcnet.symbolic.tracing.macros import may_share_memory
from funcnet.symbolic.tracing.memo import remembered
from funcnet.symbolic.tracing.paths import decide
from funcnet.symbolic.tracing.shaping import REARRANGING
from funcnet.symbolic.tracing.trace import Traced, active, current, holds_tracer, lift, promote
from funcnet.symbolic.tracing.ufuncs import UFUNCS

_METHODS = "sum mean prod max min var std cumsum argmax argmin any all clip dot ravel squeeze"
_METHODS += " round take repeat diagonal trace cumprod argsort argpartition searchsorted conj"
# NumPy applies a ufunc to an array of objects by calling each one's method of that name.
_ATTRIBUTES = {name: getattr(np, name) for name in f"{_METHODS} swapaxes copy".split()} | {
    ufunc.__name__: ufunc for ufunc in UFUNCS
}
_NUMPYS_MEANS = "numpy._core._methods"


class Tracer(Traced, NDArrayOperatorsMixin):
    __slots__ = ()
    # Other libraries' arrays leave an operator to the tracer, which then refuses them.
    __array_priority__ = __pandas_priority__ = 10_000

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
        """NumPy's `mean` of a list ends with `total.dtype.type(...)`, which must keep a tracer."""
        if not self.node.shape and sys._getframe(1).f_globals.get("__name__") == _NUMPYS_MEANS:
            return np.dtype(object)
        return self.node.dtype

    @property
    def T(self) -> Array:
        return self.transpose()

    @property
    def real(self) -> Array:
        return np.real(self)

    @property
    def imag(self) -> Array:
        return np.imag(self)

    def fill(self, value: Any) -> None:
        self[...] = np.reshape(value, ())

    def sort(self, *args: Any, **options: Any) -> None:
        self[...] = np.sort(_as_typed(self), *args, **options)

    def transpose(self, *axes: Any) -> Array:
        return np.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    def reshape(self, *shape: Any, **options: Any) -> Array:
        return np.reshape(self, shape[0] if len(shape) == 1 else shape, **options)

    def flatten(self, *order: Any, **options: Any) -> Array:
        return np.copy(np.ravel(self, *order, **options))

    def astype(
        self,
        dtype: Any,
        order: str = "K",
        casting: Any = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> Array:
        np.empty(0, self.dtype).astype(dtype, casting=casting)  # NumPy's own check
        return np.astype(_as_typed(self), dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        if name in _ATTRIBUTES:
            return partial(_ATTRIBUTES[name], self)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            raise _NoAttribute(f"funcnet has no rule for an array's .{name}. {RULE_ADVICE}")
        raise AttributeError(f"'Tracer' object has no attribute {name!r}")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        if method == "at":
            return call_at(ufunc, *inputs)
        node = call_ufunc(self, ufunc, method, inputs, options)
        result = node if out is None else memory.update(out[0], node)
        return Tracer(result) if isinstance(result, Node) else result

    def __array_function__(self, f: Callable[..., Any], _: Any, args: Any, options: Any) -> Any:
        if f in (np.atleast_1d, np.atleast_2d, np.atleast_3d) and len(args) > 1:
            return tuple(map(f, args))
        result = call_function(self, f, args, options)
        shared = self.node.shape and may_share_memory(f, args, options)

        def wrap(node: Any, part: int | None = None) -> Any:
            if not isinstance(node, Node):
                return node
            if not (shared and f in REARRANGING and args and args[0] is self):
                return Tracer(node, self.writes if shared else None)

            def rearrange(x: Node) -> Any:
                found = REARRANGING[f](x, *args[1:], **options)
                return found if part is None else found[part]

            return Tracer(node, self.writes, memory.rearrangement_of(self, rearrange))

        if isinstance(result, (list, tuple)):
            return getattr(result, "_make", type(result))(map(wrap, result, range(len(result))))
        return wrap(result)

    def __getitem__(self, key: Any) -> Tracer:
        node = memory.read(self, key)
        is_array = node.shape or (type(key) is not int and any(x is ... for x in parts_of_key(key)))
        if is_array and self.node.shape and gives_view(key):
            return Tracer(node, self.writes, memory.slice_of(self, key))
        return Tracer(node)

    def __setitem__(self, key: Any, value: Any) -> None:
        memory.write(self, key, value)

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

    def __neg__(self) -> Tracer:
        result = Tracer(remembered(self.trace, UFUNCS[np.negative], lift(self)))
        result.weak = self.weak
        return result

    def __round__(self, digits: int = 0) -> Array:
        return np.round(_as_typed(self), digits)

    def __bool__(self) -> bool:
        node, trace = lift(self), self.trace
        value = trace.peek(node)
        return decide(node) if node in trace.examples else bool(value)

    def __int__(self) -> int:
        return int(decided(lift(self), "become a Python int"))

    def __index__(self) -> int:
        value = decided(lift(self), "count, or index a list or a plain array")
        if value != np.floor(value):
            raise TypeError(f"Expected a whole number as an index, but got {value}.")
        return int(value)

    def __float__(self) -> float:
        if self.dtype.kind == "f":
            raise refusal(
                "A traced value can't become a plain number, which would lose its gradient. "
                "Write np.exp(x) for math.exp(x), and so on; leave out float() and dtype=float; "
                f"and don't write it into a plain array. {memory.WRITE_ADVICE}"
            )
        return float(int(self))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        """`np.array([...])` of traced numbers is an array of objects, which `lift` takes back."""
        if self.dtype.kind != "f":
            return np.array(decided(lift(self), "index, or become, a plain array"), dtype)
        if dtype not in (None, object):
            self.__float__()
        parts = np.empty(self.size, object)
        shared = self.ndim and not copy  # `np.asarray` gives the same memory, which this can't be
        for i, part in enumerate(self.ravel() if self.ndim else [self]):
            parts[i] = Tracer(lift(part), self.writes) if shared else part
        parts.flags.writeable = not shared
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
        kind = type(other)
        if kind is not Tracer and kind is not float and kind is not int:
            return mixed_in(x, other)
        if x.weak or (kind is Tracer and other.weak):
            result = Tracer(remembered(x.trace, build, *operands((x, other)[::order])))
            result.weak = x.weak and getattr(other, "weak", True)
            return result
        a, b = lift(x), lift(other) if kind is Tracer else other
        a, b = (a, b) if order > 0 else (b, a)
        return Tracer(remembered(x.trace, build, a, b))

    return operator


_OPERATORS = dict(add=np.add, sub=np.subtract, mul=np.multiply, truediv=np.divide, pow=np.power)  # noqa: C408
for _name, _ufunc in _OPERATORS.items():
    for _method, _order in ((f"__{_name}__", 1), (f"__r{_name}__", -1)):
        setattr(Tracer, _method, _operator(_ufunc, getattr(Tracer, _method), _order))


class _NoAttribute(TraceError, AttributeError):
    """A refusal that `hasattr` understands."""


def _as_typed(tracer: Tracer) -> Array:
    return typing.cast(Array, tracer)


def traced(node: Node) -> Array:
    """A tracer for `node`, as the array that it passes for."""
    return _as_typed(Tracer(node))


def is_traced(value: Any) -> bool:
    return isinstance(value, Traced) or (active.get() is not None and holds_tracer(value))


def as_array(value: Any) -> Array:
    """`np.asarray`, but what holds traced numbers becomes one traced array."""
    if not is_traced(value):
        return plain_array(value)
    node = lift(value)
    return _as_typed(value) if type(value) is Tracer and not value.weak else traced(node)


def example_of(value: Array) -> Array:
    """The plain value in this call, traced or not. It is for checks, never for results."""
    return current().peek(lift(value)) if isinstance(value, Traced) else value


def times(a: Array, b: Array) -> Array:
    """`a * b`, in which 0 absorbs infinity and NaN, so that 0 * log(0) is 0."""
    if isinstance(a, Traced) or isinstance(b, Traced):
        return traced(apply("times", *promote(a, b, least=SINGLE)))
    with np.errstate(invalid="ignore"):
        return times_value(a, b)
