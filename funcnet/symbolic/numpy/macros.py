"""This finds the macro for a call that NumPy hands to a tracer. A macro builds primitives."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from funcnet.symbolic.errors import TraceError, no_out, no_rule, refusal
from funcnet.symbolic.expression.elementwise import is_nan, where
from funcnet.symbolic.expression.intervals import is_exact
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, SINGLE, DType, Node, apply, cast
from funcnet.symbolic.expression.writes import either
from funcnet.symbolic.numpy import einsum
from funcnet.symbolic.numpy.calculus import CALCULUS_FUNCTIONS, convolve, correlate
from funcnet.symbolic.numpy.indexing import (
    added_at,
    converted,
    few_places,
    fitted,
    index,
    totals_at,
)
from funcnet.symbolic.numpy.reducing import REDUCING_FUNCTIONS
from funcnet.symbolic.numpy.scientific import scientific
from funcnet.symbolic.numpy.shaping import COPYING, REARRANGING, SHARING, picking, shape_only
from funcnet.symbolic.numpy.sorting import SORTING_FUNCTIONS
from funcnet.symbolic.numpy.ufuncs import UFUNC_METHODS, UFUNCS, cumprod
from funcnet.symbolic.tracing.memory import WRITE_ADVICE, memoized, write
from funcnet.symbolic.tracing.trace import WEAK, Traced, current, floating, kind_of, lift, promote
from funcnet.symbolic.tracing.whole import checked, converted_to, exactly
from funcnet.symbolic.trees import leaves, map_leaves

_TAKING_TYPES = (np.astype, np.full_like, np.zeros_like, np.ones_like, np.empty_like)


def call_ufunc(x: Traced, ufunc: np.ufunc, method: str, inputs: Any, options: Any) -> Node:
    if method == "__call__" and not options and (macro := UFUNCS.get(ufunc) or scientific(ufunc)):
        node: Node = memoized(x.trace, macro, *operands(inputs))
        return node
    options = _given(options)
    if method in UFUNC_METHODS and ufunc in UFUNCS and set(options) <= {"axis", "keepdims"}:
        return UFUNC_METHODS[method](ufunc, *inputs, **options)
    raise _no_ufunc(ufunc, method, options)


def call_function(x: Traced, f: Callable[..., Any], args: Any, options: Any) -> Any:
    """Run the macro for a NumPy function, and return nodes, or plain answers such as a shape."""
    if not (macro := FUNCTIONS.get(f) or scientific(f)):
        raise no_rule(_name_of(f))
    if options.get("out") is not None:
        raise no_out(_name_of(f))
    if f in (np.where, np.clip):
        args = operands(args)
    given = _given(options)
    try:
        if options or args[0] is not x:
            return macro(*args, **given)
        return memoized(x.trace, macro, lift(x), *args[1:])
    except TypeError as error:
        if isinstance(error, TraceError) or "argument" not in str(error):
            raise
        raise no_rule(f"{_name_of(f)} with these arguments ({', '.join(given)})") from error


def _clip(
    a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Node:
    for ufunc, bounds in ((np.maximum, (a_min, min)), (np.minimum, (a_max, max))):
        for bound in bounds:
            a = a if bound is None else UFUNCS[ufunc](a, bound)
    return lift(a)


def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Node:
    x = lift(a)
    value = converted(fill_value, x.dtype if dtype is None else _traced_type(dtype))
    return fitted(value, x.shape if shape is None else np.broadcast_shapes(shape))


def _filled_like(value: int) -> Callable[..., Node]:
    return lambda a, dtype=None, *, shape=None: _full_like(a, value, dtype, shape=shape)


def _traced_type(dtype: Any) -> DType:
    if (dtype := np.dtype(dtype)).name in ("float16", "float128") or dtype.kind not in "biuf":
        raise no_rule(f"the type {dtype}")
    return DOUBLE if dtype == DOUBLE else current().dtype_for(dtype)


def _astype(x: Any, dtype: Any, *, copy: bool = True) -> Node:
    node = lift(x)
    if dtype is float and node.dtype == BOOL:  # a mask asks for no more digits than the rest has
        return cast(node, current().precision)
    return converted_to(node, _traced_type(dtype))


def _where(condition: Any, *branches: Any) -> Node:
    if len(branches) != 2:
        raise no_rule("np.where without two branches")
    test, (a, b) = cast(lift(condition), BOOL), promote(*branches)
    return (
        either(test, (a,), (b,), 1)[0]
        if not test.ndim and a.shape == b.shape and a is not b
        else where(test, a, b)
    )


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Node:
    conditions, (result, *choices) = list(map(lift, condlist)), promote(default, *choicelist)
    if not choices or len(conditions) != len(choices) or any(x.dtype != BOOL for x in conditions):
        raise ValueError("Expected one array of truth values for each choice of np.select.")
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result


def _nan_to_num(
    x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Node:
    if not copy:
        raise no_rule("np.nan_to_num with copy=False")
    if (x := lift(x)).dtype.kind != "f":
        return lift(x)
    most = float(np.finfo(x.dtype).max)
    high = converted(most if posinf is None else posinf, x.dtype)
    low = converted(-most if neginf is None else neginf, x.dtype)
    finite = where(apply("equal", x, np.inf), high, where(apply("equal", x, -np.inf), low, x))
    return where(is_nan(x), converted(nan, x.dtype), finite)


def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Node:
    a, b, rtol, atol = promote(a, b, rtol, atol, least=SINGLE)
    size = apply("absolute", b)
    near = (apply("absolute", a - b) <= atol + rtol * size) & (size < np.inf)
    close: Node = near | apply("equal", a, b)
    return close | (is_nan(a) & is_nan(b)) if equal_nan else close


def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    diagonal = picking(np.diagonal)(a, offset, axis1, axis2)
    return REDUCING_FUNCTIONS[np.sum](diagonal, -1)


def _angle(z: Any, deg: bool = False) -> Node:
    angle = UFUNCS[np.arctan2](0, z)
    return UFUNCS[np.degrees](angle) if deg else angle


def _round(a: Any, decimals: int = 0) -> Node:
    if decimals >= 0 and lift(a).dtype == INT:
        return lift(a)
    x, scale = floating(a), 10.0 ** abs(decimals)
    rounded = (
        apply("rint", x * scale) / scale if decimals >= 0 else apply("rint", x / scale) * scale
    )
    if lift(a).dtype == INT:
        rounded = checked(is_exact(x), "rounded", rounded)
    return cast(rounded, lift(a).dtype)


FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    **REARRANGING,
    **SHARING,
    **COPYING,
    **REDUCING_FUNCTIONS,
    **SORTING_FUNCTIONS,
    **CALCULUS_FUNCTIONS,
    np.cumprod: cumprod,
    np.convolve: convolve,
    np.correlate: correlate,
    np.trace: _trace,
    np.round: _round,
    np.clip: _clip,
    np.where: _where,
    np.select: _select,
    np.nan_to_num: _nan_to_num,
    np.dot: einsum.dot,
    np.vdot: einsum.vdot,
    np.inner: einsum.inner,
    np.outer: einsum.outer,
    np.tensordot: einsum.tensordot,
    np.kron: einsum.kron,
    np.cross: einsum.cross,
    np.einsum: einsum.einsum,
    np.full_like: _full_like,
    **dict.fromkeys((np.zeros_like, np.empty_like), _filled_like(0)),
    np.ones_like: _filled_like(1),
    np.imag: lambda val: _full_like(val, 0),
    np.angle: _angle,
    np.iscomplex: lambda x: _full_like(x, False, bool),
    np.iscomplexobj: lambda x: False,
    np.isclose: _isclose,
    np.allclose: lambda *args, **options: REDUCING_FUNCTIONS[np.all](_isclose(*args, **options)),
    np.astype: _astype,
    np.copy: lambda a, order="K", subok=False: lift(a),
    np.shape: lambda a: lift(a).shape,
    np.ndim: lambda a: lift(a).ndim,
    np.size: lambda a, axis=None: np.size(shape_only(a), axis),
}


def may_share_memory(f: Callable[..., Any], args: Sequence[Any], options: dict[str, Any]) -> bool:
    """Whether NumPy's result may be a view of the traced argument."""
    if f is np.einsum:
        return len(args) == 2 or (len(args) == 3 and not isinstance(args[0], str))
    if f is np.diff:
        return not options.get("n", args[1] if args[1:] else 1)
    if f is np.astype:
        return not options.get("copy", True)
    return f in REARRANGING or f in SHARING


def operands(inputs: Sequence[Any]) -> list[Any]:
    """Replace tracers by nodes. One for a Python number takes the type of a float32 array."""
    nodes = [lift(x) if isinstance(x, Traced) else x for x in inputs]
    weak = [isinstance(x, Traced) and x.kind is WEAK and x.node.dtype != BOOL for x in inputs]
    if any(weak) and any(getattr(x, "dtype", DOUBLE) == SINGLE for x in inputs):
        return [cast(x, SINGLE) if adapts else x for x, adapts in zip(nodes, weak, strict=True)]
    return nodes


def call_at(ufunc: np.ufunc, array: Any, key: Any, value: Any = None) -> None:
    """`np.add.at` and `np.subtract.at`."""
    if ufunc not in (np.add, np.subtract) or array.dtype == BOOL:
        raise _no_ufunc(ufunc, "at", {})
    if not isinstance(array, Traced):
        raise refusal(f"A traced value can't be written into a plain array. {WRITE_ADVICE}")
    x, amounts = promote(array, value)
    if x.dtype.kind != array.node.dtype.kind:
        raise no_rule(f"np.{ufunc.__name__}.at of floats into whole numbers")
    if places := few_places(x, key):  # so a loop's state is written in place
        amounts = exactly(partial(totals_at, places), amounts)
        return write(array, key, exactly(partial(apply, ufunc.__name__), index(x, key), amounts))
    write(
        array, ..., exactly(lambda a, b: added_at(a, key, b if ufunc is np.add else -b), x, amounts)
    )


def _no_ufunc(ufunc: np.ufunc, method: str, options: Any) -> TraceError:
    how = f".{method}" * (method != "__call__") + "".join(f" with {k}=" for k in options)
    return no_rule("np." * hasattr(np, ufunc.__name__) + ufunc.__name__ + how)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """The options, but for those that only repeat a default."""
    return {
        name: value
        for name, value in options.items()
        if (value != "same_kind" if name == "casting" else value is not None or name == "axis")
    }


def _name_of(f: Callable[..., Any]) -> str:
    return f"{f.__module__.replace('numpy', 'np')}.{f.__name__}"


def narrow_types(f: Callable[..., Any], args: Any, options: Any) -> list[Any]:
    """For each of a call's results, its type if NumPy would give whole numbers other than int64.

    NumPy is asked only if there is such a type among the arguments.
    """
    given = leaves((args, options))
    if f not in _TAKING_TYPES and not any(isinstance(kind_of(x), np.dtype) for x in given):
        return []

    def zeros(x: Any) -> Any:
        if not isinstance(x, Traced):
            return x
        zero = np.zeros((), x.kind if isinstance(x.kind, np.dtype) else x.node.dtype)
        is_number = x.kind is WEAK and f is not np.astype
        return zero.item() if is_number else np.broadcast_to(zero, x.node.shape)

    plain: Any = map_leaves(zeros, (args, options))
    with np.errstate(all="ignore"):
        return list(map(kind_of, leaves(f(*plain[0], **plain[1]))))
