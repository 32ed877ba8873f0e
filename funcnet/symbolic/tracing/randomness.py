"""Notice a function that draws random numbers, so that no draw is frozen into an expression."""

import gc
import os
import sys
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from funcnet.symbolic.errors import UNTRACEABLE, TraceError
from funcnet.symbolic.expression.nodes import Nodes, walk
from funcnet.symbolic.tracing.trace import Trace, same_array

_MOST_OBJECTS, _MOST_ITEMS = 2000, 10_000
_KNOWN = ("funcnet", "numpy", "toolz", "builtins", "math")  # they draw only where they are told to
# Code that names one of these may make a generator as it runs, which nothing can watch.
_SOURCES = {"default_rng", "RandomState", "Generator", "SeedSequence", "Random", "SystemRandom"}
_SOURCES |= {"urandom", "secrets", "uuid4", "torch"}


class Watch(NamedTuple):
    drawn: Callable[[], bool]  # whether a generator has been drawn from since the watch began
    complete: bool  # whether every generator that the function may use is watched

    @property
    def retraces(self) -> int:
        """How often to trace again. Only that tells a seeded generator from an unseeded one."""
        return 1 if self.complete else 20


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


def watch_generators(f: Callable[..., Any]) -> Watch:
    """Watch all that `f` can reach. Two traces alone would miss a coin that falls the same way."""
    found = _reachable(f)
    readers = [reader for each in found if (reader := _state_reader(each))]
    before = [reader() for reader in readers]
    code = (x.__code__ for x in found if type(x) is FunctionType and _is_users(x))
    makes = any(not _SOURCES.isdisjoint(_names(each)) for each in code)
    hidden = any(_is_source(x) for x in found)
    return Watch(lambda: before != [reader() for reader in readers], not (makes or hidden))


def _is_source(each: Any) -> bool:
    """Whether it draws from the operating system."""
    return each is os.urandom or type(each).__name__ == "SystemRandom"


def _state_reader(each: Any) -> Callable[[], Any] | None:
    random, numpy = sys.modules.get("random"), sys.modules.get("numpy.random")
    if random and (each is random or (isinstance(each, random.Random) and not _is_source(each))):
        return each.getstate  # type: ignore[no-any-return]
    if numpy and (each is numpy or isinstance(each, numpy.RandomState)):
        return lambda: [getattr(x, "tobytes", x.__repr__)() for x in each.get_state()]
    if numpy and isinstance(each, numpy.BitGenerator):
        return lambda: repr(each.state)
    if numpy and isinstance(each, numpy.Generator):
        return lambda: repr(each.bit_generator.state)
    return None


def _reachable(f: Callable[..., Any]) -> list[Any]:
    """What `f` holds or names. Of a class, only the attributes that such code names count."""
    found, queue = {id(f): f}, [f]
    classes, names = list[type](), {"__call__"}

    def add(others: Iterable[Any]) -> None:
        for other in others:
            if id(other) not in found and len(found) < _MOST_OBJECTS:
                found[id(other)] = other
                queue.append(other)

    for each in queue:
        if isinstance(each, type):
            classes += filter(_is_users, each.__mro__)
        elif type(each) is FunctionType and _is_users(each):
            names.update(_names(each.__code__))
        add(_referents(each))
        if each is queue[-1]:
            add(x for kind in classes for name, x in vars(kind).items() if name in names)
    return queue


def _referents(each: Any) -> list[Any]:
    if not isinstance(each, FunctionType):
        if isinstance(each, (type, ModuleType)) or hasattr(type(each), "__array_ufunc__"):
            return []
        return list(filter(gc.is_tracked, gc.get_referents(each)[:_MOST_ITEMS]))
    held = [*(each.__closure__ or ()), each.__defaults__, each.__kwdefaults__]
    if _package(each) in _KNOWN:
        return held
    shared = [sys.modules.get("numpy.random"), sys.modules.get("random")]
    if not _is_users(each):  # another library may draw from the shared generators anywhere
        return held + shared * (_package(each) in UNTRACEABLE)
    names = _names(each.__code__)
    named = [x for name in names for x in (each.__globals__.get(name), sys.modules.get(name))]
    named += map(_content, each.__closure__ or ())
    return held + _with_attributes(named, names) + shared * ("random" in names or "rvs" in names)


def _content(cell: Any) -> Any:
    return next(iter(gc.get_referents(cell)), None)


def _with_attributes(named: list[Any], names: list[str]) -> list[Any]:
    """Follow dotted names through modules, as in `scipy.stats.norm`."""
    entered = set()
    for each in named:
        if isinstance(each, ModuleType) and each not in entered:
            entered.add(each)
            if each.__name__.partition(".")[0] not in _KNOWN:
                named += map(vars(each).get, names)
    return named


def _package(each: Any) -> str:
    return str(getattr(each, "__module__", "")).partition(".")[0]


def _is_users(each: Any) -> bool:
    package = _package(each)
    return not (package in _KNOWN or package in UNTRACEABLE or package in sys.stdlib_module_names)


def _names(code: CodeType) -> list[str]:
    inner = (name for x in code.co_consts if isinstance(x, CodeType) for name in _names(x))
    return [*code.co_names, *inner]
