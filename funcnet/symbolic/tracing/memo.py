"""Remembering the node that an operation gave. A function traced again then mostly looks up."""

from collections.abc import Callable
from typing import Any

from funcnet.symbolic.expression.nodes import INT, Node
from funcnet.symbolic.tracing.trace import Trace

_MOST = 4096
_BOUNDS = {int, type(None)}
_known: dict[Any, Any] = {}


def remembered(trace: Trace, build: Callable[..., Any], *args: Any) -> Any:
    """`build(*args)`. It is kept only if nodes and plain settings are all that it depends on.

    Arithmetic on whole numbers also depends on the intervals that the trace knows.
    """
    key = [build, trace.precision]
    for x in args:
        key.append(x if type(x) is Node else _frozen(x))
    found = _known.get(fixed := tuple(key))
    if found is None:
        leaves, found = trace.numbered, build(*args)
        is_whole = any(type(x) is Node and x.dtype == INT for x in args)
        if None not in key[2:] and trace.numbered == leaves and not is_whole:
            if len(_known) >= _MOST:
                _known.clear()
            _known[fixed] = found
    return found


def _frozen(x: Any) -> Any:
    """A key that tells 1 from 1.0 and 0.0 from -0.0, or None for what may change."""
    kind = type(x)
    if kind is int:
        return x
    if kind is float:
        return x.hex()
    if kind is slice and {type(x.start), type(x.stop), type(x.step)} <= _BOUNDS:
        return kind, x.start, x.stop, x.step
    if kind is tuple:
        parts = tuple(map(_frozen, x))
        return None if None in parts else (kind, parts)
    return repr(x) if kind is bool or x is None or x is ... else None
