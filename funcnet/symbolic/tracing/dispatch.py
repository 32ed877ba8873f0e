"""From a call that NumPy hands to a tracer, to the macro that stands for it."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcnet.symbolic.errors import TraceError, no_out, no_rule, refusal
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, SINGLE, Node, cast
from funcnet.symbolic.tracing.accumulating import UFUNC_METHODS
from funcnet.symbolic.tracing.assigning import added_at
from funcnet.symbolic.tracing.macros import FUNCTIONS
from funcnet.symbolic.tracing.memo import remembered
from funcnet.symbolic.tracing.memory import WRITE_ADVICE, write
from funcnet.symbolic.tracing.scientific import scientific
from funcnet.symbolic.tracing.trace import WEAK, Traced, kind_of, lift, promote
from funcnet.symbolic.tracing.ufuncs import UFUNCS
from funcnet.symbolic.tracing.whole import exactly
from funcnet.symbolic.trees import leaves, map_leaves

_TAKING_TYPES = (np.astype, np.full_like, np.zeros_like, np.ones_like, np.empty_like)


def operands(inputs: Sequence[Any]) -> list[Any]:
    """Nodes in place of tracers. One for a Python number takes the type of a float32 array."""
    nodes = [lift(x) if isinstance(x, Traced) else x for x in inputs]
    weak = [isinstance(x, Traced) and x.kind is WEAK and x.node.dtype != BOOL for x in inputs]
    if any(weak) and any(getattr(x, "dtype", DOUBLE) == SINGLE for x in inputs):
        return [cast(x, SINGLE) if adapts else x for x, adapts in zip(nodes, weak, strict=True)]
    return nodes


def call_ufunc(x: Traced, ufunc: np.ufunc, method: str, inputs: Any, options: Any) -> Node:
    if method == "__call__" and not options and (macro := UFUNCS.get(ufunc) or scientific(ufunc)):
        node: Node = remembered(x.trace, macro, *operands(inputs))
        return node
    options = _given(options)
    if method in UFUNC_METHODS and ufunc in UFUNCS and set(options) <= {"axis", "keepdims"}:
        return UFUNC_METHODS[method](ufunc, *inputs, **options)
    raise _no_ufunc(ufunc, method, options)


def call_at(ufunc: np.ufunc, array: Any, key: Any, value: Any = None) -> None:
    """`np.add.at` and `np.subtract.at`."""
    if ufunc not in (np.add, np.subtract) or array.dtype == BOOL:
        raise _no_ufunc(ufunc, "at", {})
    if not isinstance(array, Traced):
        raise refusal(f"A traced value can't be written into a plain array. {WRITE_ADVICE}")
    x, amounts = promote(array, value)
    if x.dtype.kind != array.node.dtype.kind:
        raise no_rule(f"np.{ufunc.__name__}.at of floats into whole numbers")
    write(
        array, ..., exactly(lambda a, b: added_at(a, key, b if ufunc is np.add else -b), x, amounts)
    )


def _no_ufunc(ufunc: np.ufunc, method: str, options: Any) -> TraceError:
    how = f".{method}" * (method != "__call__") + "".join(f" with {k}=" for k in options)
    return no_rule("np." * hasattr(np, ufunc.__name__) + ufunc.__name__ + how)


def call_function(x: Traced, f: Callable[..., Any], args: Any, options: Any) -> Any:
    """Nodes, or plain answers such as a shape."""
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
        return remembered(x.trace, macro, lift(x), *args[1:])
    except TypeError as error:
        if isinstance(error, TraceError) or "argument" not in str(error):
            raise
        raise no_rule(f"{_name_of(f)} with these arguments ({', '.join(given)})") from error


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """The options, but for those that only spell out a default."""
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
        return (
            zero.item()
            if x.kind is WEAK and f is not np.astype
            else np.broadcast_to(zero, x.node.shape)
        )

    plain: Any = map_leaves(zeros, (args, options))
    with np.errstate(all="ignore"):
        return list(map(kind_of, leaves(f(*plain[0], **plain[1]))))
