"""NumPy's functions on traced values, as macros over the primitives."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcnet.symbolic.errors import no_rule
from funcnet.symbolic.expression.elementwise import is_nan, where
from funcnet.symbolic.expression.exact import is_exact
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, SINGLE, DType, Node, apply, cast
from funcnet.symbolic.tracing import einsum
from funcnet.symbolic.tracing.accumulating import cumprod
from funcnet.symbolic.tracing.assigning import converted, fitted
from funcnet.symbolic.tracing.calculus import CALCULUS_FUNCTIONS
from funcnet.symbolic.tracing.convolving import convolve, correlate
from funcnet.symbolic.tracing.reducing import REDUCING_FUNCTIONS
from funcnet.symbolic.tracing.shaping import COPYING, REARRANGING, SHARING, picking, stand_in
from funcnet.symbolic.tracing.sorting import SORTING_FUNCTIONS
from funcnet.symbolic.tracing.trace import current, floating, lift, promote
from funcnet.symbolic.tracing.ufuncs import UFUNCS
from funcnet.symbolic.tracing.whole import checked, converted_to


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
    return apply("where", cast(lift(condition), BOOL), *promote(*branches))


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
    np.size: lambda a, axis=None: np.size(stand_in(a), axis),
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
