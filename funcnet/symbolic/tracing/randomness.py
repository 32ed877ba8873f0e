"""Notice a function that draws random numbers, so that no draw is frozen into an expression."""

import gc
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Nodes, walk
from funcnet.symbolic.tracing.trace import Trace, same_array

_MOST_OBJECTS = 500


def drawing_error() -> TraceError:
    return TraceError(
        "Expected a function that gives the same result each time, but this one draws random "
        "numbers or changes as it runs. Use dropout(rate) for random masks, and put any other "
        "noise in the data."
    )


def same_expression(first: Nodes, trace: Trace, second: Nodes, other: Trace) -> bool:
    """Whether two traces of a function agree, in their nodes and in what they captured."""
    captured = (node for node in walk(first) if node.op == "captured")
    return first == second and all(same_array(trace.values[x], other.values[x]) for x in captured)


def watch_generators(f: Callable[..., Any]) -> Callable[[], bool]:
    """A test of whether any generator that `f` can reach has been drawn from since now.

    Two traces alone would miss a coin that falls the same way twice.
    """
    readers = [reader for each in _reachable(f) if (reader := _state_reader(each))]
    before = [reader() for reader in readers]
    return lambda: before != [reader() for reader in readers]


def _state_reader(each: Any) -> Callable[[], Any] | None:
    random, numpy = sys.modules.get("random"), sys.modules.get("numpy.random")
    if random and (each is random or type(each) is random.Random):
        return each.getstate  # type: ignore[no-any-return]
    if numpy and (each is numpy or isinstance(each, numpy.RandomState)):
        return lambda: [getattr(x, "tobytes", x.__repr__)() for x in each.get_state()]
    if numpy and isinstance(each, numpy.Generator):
        return lambda: repr(each.bit_generator.state)
    return None


def _reachable(f: Callable[..., Any]) -> Iterable[Any]:
    found, queue = {id(f): f}, [f]
    for each in queue:
        for other in _referents(each):
            if id(other) not in found and len(found) < _MOST_OBJECTS:
                found[id(other)] = other
                queue.append(other)
    return queue


def _referents(each: Any) -> list[Any]:
    if not isinstance(each, FunctionType):
        opaque = isinstance(each, (type, ModuleType)) or hasattr(type(each), "__array_ufunc__")
        return [] if opaque else gc.get_referents(each)[:50]
    held = [*(each.__closure__ or ()), each.__defaults__, each.__kwdefaults__]
    if (each.__module__ or "").partition(".")[0] in ("funcnet", "numpy", "toolz"):
        return held
    names = _names(each.__code__)
    named = [each.__globals__[name] for name in names if name in each.__globals__]
    return held + named + [sys.modules.get("numpy.random")] * ("random" in names)


def _names(code: CodeType) -> list[str]:
    inner = (name for x in code.co_consts if isinstance(x, CodeType) for name in _names(x))
    return [*code.co_names, *inner]
