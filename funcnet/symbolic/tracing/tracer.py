"""This defines the tracer, which a function gets in place of an array, and NumPy dispatches to."""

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
from funcnet.symbolic.expression.nodes import (
    BOOL,
    DOUBLE,
    INT,
    SINGLE,
    Array,
    DType,
    Node,
    Shape,
    apply,
)
from funcnet.symbolic.numpy.indexing import decided, gives_view, parts_of_key
from funcnet.symbolic.numpy.macros import (
    call_at,
    call_function,
    call_ufunc,
    may_share_memory,
    narrow_types,
    operands,
)
from funcnet.symbolic.numpy.shaping import REARRANGING
from funcnet.symbolic.numpy.ufuncs import UFUNCS
from funcnet.symbolic.tracing import memory
from funcnet.symbolic.tracing.foreign import plain_array
from funcnet.symbolic.tracing.memory import memoized
from funcnet.symbolic.tracing.paths import decide
from funcnet.symbolic.tracing.trace import (
    WEAK,
    Traced,
    active,
    current,
    holds_tracer,
    lift,
    promote,
)
from funcnet.symbolic.tracing.whole import as_divisor, checked_range
from funcnet.symbolic.trees import leaves

_METHODS = "sum mean prod max min var std cumsum argmax argmin any all clip dot ravel squeeze"
_METHODS += " round take repeat diagonal trace cumprod argsort argpartition searchsorted conj"
# NumPy applies a ufunc to an array of objects by calling each one's method of that name.
_ATTRIBUTES = {name: getattr(np, name) for name in f"{_METHODS} swapaxes copy".split()} | {
    ufunc.__name__: ufunc for ufunc in UFUNCS
}
_PYTHON_TYPES = {"b": bool, "i": int, "f": float}
_NUMPYS_MEANS = "numpy._core._methods"

_DIVISIONS = (np.divide, np.floor_divide, np.remainder)


class Tracer(Traced, NDArrayOperatorsMixin):
    __slots__ = ()
    # Other libraries' arrays leave an operator to the tracer, which then refuses them.
    __array_priority__ = __pandas_priority__ = 10_000

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """Pose as the plain value's class, for `isinstance` and `np.isscalar`."""
        if self.kind is WEAK:
            return _PYTHON_TYPES[self.node.dtype.kind]
        return np.ndarray if self.node.shape else self.dtype.type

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
        """The plain value's type; but to NumPy's own `mean`, `var` and `std`, `object`.

        On a list, those end with `total.dtype.type(...)`, and only `object` keeps a tracer. No
        protocol hands them to us, and a dtype can't be subclassed, so the caller is the only sign.
        """
        if not self.node.shape and sys._getframe(1).f_globals.get("__name__") == _NUMPYS_MEANS:
            return np.dtype(object)
        return self.kind if isinstance(self.kind, np.dtype) else self.node.dtype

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
        if not isinstance(result, Node):
            return result
        kinds = narrow_types(getattr(ufunc, method), inputs, options) if node.dtype == INT else []
        return _narrowed(Tracer(result), kinds)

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

        is_whole = any(isinstance(x, Node) and x.dtype == INT for x in leaves(result))
        kinds = narrow_types(f, args, options) if is_whole else []
        if isinstance(result, (list, tuple)):
            parts = (_narrowed(wrap(x, i), kinds[i:]) for i, x in enumerate(result))
            return getattr(result, "_make", type(result))(parts)
        return _narrowed(wrap(result), kinds)

    def __getitem__(self, key: Any) -> Tracer:
        node = memory.read(self, key)
        is_array = node.shape or (type(key) is not int and any(x is ... for x in parts_of_key(key)))
        if is_array and self.node.shape and gives_view(key):
            part = Tracer(node, self.writes, memory.slice_of(self, key))
        else:
            part = Tracer(node)
        part.kind = None if self.kind is WEAK else self.kind
        return part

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

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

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
        """Return an array of objects, as for `np.array([...])`, which `lift` takes back."""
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

    def __copy__(self) -> Any:
        return traced(lift(self), self.kind)

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    def __repr__(self) -> str:
        return f"<traced {self.dtype}{list(self.shape)}>"

    def __format__(self, spec: str) -> str:
        return repr(self)


def _narrowed(tracer: Any, kinds: list[Any]) -> Any:
    """Give a new tracer the first of `kinds`, if that is a narrow type, and check that it fits."""
    if kinds and isinstance(kinds[0], np.dtype):
        tracer.node, tracer.kind = checked_range(tracer.node, kinds[0]), kinds[0]
    return tracer


def _operator(ufunc: np.ufunc, mixed_in: Callable[..., Any], order: int) -> Callable[..., Any]:
    """Return an operator that skips NumPy's dispatch between tracers and Python's numbers."""
    build = UFUNCS[ufunc]

    def operator(x: Tracer, *others: Any) -> Any:
        inputs, is_weak, has_weak = (x, *others)[::order], True, False
        for each in inputs:
            if type(each) is Tracer:
                if each.kind is not None and each.kind is not WEAK:
                    return mixed_in(x, *others)
                is_weak, has_weak = is_weak and each.kind is WEAK, has_weak or each.kind is WEAK
            elif type(each) not in (float, int, bool):
                return mixed_in(x, *others)
        nodes: list[Any] = (
            operands(inputs) if has_weak else [lift(y) if type(y) is Tracer else y for y in inputs]
        )
        if x.node.dtype == BOOL:
            _check_truths(ufunc, nodes, is_weak)
        if is_weak and ufunc in _DIVISIONS and getattr(nodes[1], "dtype", DOUBLE).kind != "f":
            nodes[1] = as_divisor(nodes[1])
        result = Tracer(memoized(x.trace, build, *nodes))
        result.kind = WEAK if is_weak else None
        return result

    return operator


def _check_truths(ufunc: np.ufunc, nodes: list[Any], is_weak: bool) -> None:
    """Refuse +, - and ~ on single truth values, where Python's bool and NumPy's disagree."""
    are_truths = all(
        type(x) is bool or (type(x) is Node and (x.dtype, x.ndim) == (BOOL, 0)) for x in nodes
    )
    if are_truths and (
        ufunc in (np.add, np.subtract, np.negative) or (ufunc is np.invert and is_weak)
    ):
        raise refusal(
            "Python and NumPy disagree about +, - and ~ on truth values: True + True is 2 in one, "
            "and True in the other. To count, write 1 * (x > 0); or write |, or np.logical_not."
        )


def _in_place(name: str) -> Callable[..., Any]:
    """Return the method for `x += y`. It makes a new number, but writes into an array."""
    mixed_in, anew = getattr(Tracer, f"__i{name}__"), getattr(Tracer, f"__{name}__")
    return lambda x, y: mixed_in(x, y) if x.node.shape or x.view else anew(x, y)


_BINARY: dict[str, np.ufunc] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}
_BINARY |= {"truediv": np.divide, "floordiv": np.floor_divide, "mod": np.remainder}
_BINARY |= {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
_BINARY |= {"lshift": np.left_shift, "rshift": np.right_shift, "pow": np.power}
_OTHERS = {"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_OTHERS |= {"eq": np.equal, "ne": np.not_equal}
_UNARY = {"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert}
for _name, _ufunc in {**_BINARY, **_OTHERS, **_UNARY}.items():
    setattr(Tracer, f"__{_name}__", _operator(_ufunc, getattr(Tracer, f"__{_name}__"), 1))
for _name, _ufunc in _BINARY.items():
    setattr(Tracer, f"__r{_name}__", _operator(_ufunc, getattr(Tracer, f"__r{_name}__"), -1))
    setattr(Tracer, f"__i{_name}__", _in_place(_name))


class _NoAttribute(TraceError, AttributeError):
    """A refusal that `hasattr` understands."""


def _as_typed(tracer: Tracer) -> Array:
    return typing.cast(Array, tracer)


def traced(node: Node, kind: Any = None) -> Array:
    """A tracer for `node`, as the array that it passes for."""
    tracer = Tracer(node)
    tracer.kind = kind if kind is WEAK or node.dtype == INT else None
    return _as_typed(tracer)


def is_traced(value: Any) -> bool:
    return isinstance(value, Traced) or (active.get() is not None and holds_tracer(value))


def as_array(value: Any) -> Array:
    """`np.asarray`, but what holds traced numbers becomes one traced array."""
    if not is_traced(value):
        return plain_array(value)
    node = lift(value)
    return _as_typed(value) if type(value) is Tracer and value.kind is not WEAK else traced(node)


def example_of(value: Array) -> Array:
    """The plain value in this call, traced or not. It is for checks, never for results."""
    return current().peek(lift(value)) if isinstance(value, Traced) else value


def times(a: Array, b: Array) -> Array:
    """`a * b`, in which 0 absorbs infinity and NaN, so that 0 * log(0) is 0."""
    if isinstance(a, Traced) or isinstance(b, Traced):
        return traced(apply("times", *promote(a, b, least=SINGLE)))
    with np.errstate(invalid="ignore"):
        return times_value(a, b)
