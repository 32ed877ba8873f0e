"""Notice a function that draws random numbers, so that no draw is frozen into an expression."""

import dis
import gc
import os
import sys
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import lru_cache
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from funcnet.symbolic.errors import UNTRACEABLE, TraceError
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, captured_in
from funcnet.symbolic.reuse import UNKNOWN
from funcnet.symbolic.tracing.trace import same_array

_MOST_OBJECTS, _MOST_ITEMS = 2000, 10_000
_KNOWN = ("funcnet", "numpy", "toolz", "builtins", "math")  # they draw only where they are told to
# Code that names one of these may make a generator as it runs, which nothing can watch.
_SOURCES = {"default_rng", "RandomState", "Generator", "SeedSequence", "Random", "SystemRandom"}
_SOURCES |= {"urandom", "secrets", "uuid4", "torch"}
_WRITES = {"STORE_ATTR", "STORE_GLOBAL", "STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"}
_CHANGERS = {"next", "setattr", "append", "extend", "insert", "pop", "popleft", "popitem", "remove"}
_CHANGERS |= {"clear", "update", "setdefault", "reverse", "rotate", "fill"}
_INERT = {FunctionType, tuple, list, dict, int, float, np.ndarray}

Values = Mapping[Node, Array]


class Watch(NamedTuple):
    drawn: Callable[[], bool]  # whether a generator has been drawn from since the watch began
    complete: bool  # whether every generator that the function may use is watched
    steady: Hashable  # the code and the types that it can reach, if none is seen to change anything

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


def agree(first: Nodes, values: Values, second: Nodes, others: Values) -> bool:
    """Whether two traces of a function have the same nodes, and captured the same arrays."""
    captured = captured_in(first, values).items()
    return first == second and all(same_array(array, others[x]) for x, array in captured)


def watch_generators(f: Callable[..., Any]) -> Watch:
    """Watch all that `f` can reach. Two traces alone would miss a coin that falls the same way."""
    found = _reachable(f)
    functions = [x for x in found if type(x) is FunctionType]
    others = [x for x in found if type(x) not in _INERT]
    readers = [reader for each in others if (reader := _state_reader(each))]
    before = [reader() for reader in readers]
    own = [x.__code__ for x in functions if _is_users(x)]
    complete = all(map(_SOURCES.isdisjoint, map(_names, own))) and not any(map(_is_source, others))
    changes = any(map(_may_change, own)) or any(hasattr(type(x), "__next__") for x in others)
    steady = UNKNOWN if changes or not complete else (*own, *map(type, others))
    return Watch(lambda: before != [reader() for reader in readers], complete, steady)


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
    found, queue = {id(f), id(None)}, [f]
    classes, names = list[type](), {"__call__"}

    def add(others: Iterable[Any]) -> None:
        for other in others:
            if id(other) not in found and len(found) < _MOST_OBJECTS:
                found.add(id(other))
                queue.append(other)

    for each in queue:
        if type(each) is FunctionType:
            add(_used_by(each))
            names.update(_names(each.__code__) if _is_users(each) else ())
        elif isinstance(each, type):
            classes += filter(_is_users, each.__mro__)
        elif not (isinstance(each, ModuleType) or hasattr(type(each), "__array_ufunc__")):
            add(filter(gc.is_tracked, gc.get_referents(each)[:_MOST_ITEMS]))
        if classes and each is queue[-1]:
            add(x for kind in classes for name, x in vars(kind).items() if name in names)
    return queue


def _used_by(f: FunctionType) -> list[Any]:
    closed, package = gc.get_referents(*f.__closure__ or ()), _package(f.__module__)
    held = [*filter(gc.is_tracked, closed), f.__defaults__, f.__kwdefaults__]
    if package in _KNOWN:
        return held
    shared = [sys.modules.get("numpy.random"), sys.modules.get("random")]
    if not _is_users(f):  # another library may draw from the shared generators anywhere
        return held + shared * (package in UNTRACEABLE)
    names = _names(f.__code__)
    named = [*map(f.__globals__.get, names), *map(sys.modules.get, names), *closed]
    return held + _with_attributes(named, names) + shared * ("random" in names or "rvs" in names)


def _with_attributes(named: list[Any], names: tuple[str, ...]) -> list[Any]:
    """Follow dotted names through modules, as in `scipy.stats.norm`."""
    entered = set()
    for each in named:
        if each is not None and isinstance(each, ModuleType) and each not in entered:
            entered.add(each)
            if _package(each.__name__) not in _KNOWN:
                named += map(vars(each).get, names)
    return named


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def _is_users(each: Any) -> bool:
    package = _package(getattr(each, "__module__", ""))
    return not (package in _KNOWN or package in UNTRACEABLE or package in sys.stdlib_module_names)


@lru_cache(maxsize=256)
def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for x in code.co_consts if isinstance(x, CodeType) for name in _names(x))
    return *code.co_names, *inner


@lru_cache(maxsize=256)
def _may_change(code: CodeType) -> bool:
    """Whether it writes to anything but its own variables."""

    def writes(x: dis.Instruction) -> bool:
        is_in_place = x.opname == "BINARY_OP" and x.argrepr.endswith("=")
        is_outer = x.opname == "STORE_DEREF" and x.argval in code.co_freevars
        return x.opname in _WRITES or is_in_place or is_outer

    inner = (x for x in code.co_consts if isinstance(x, CodeType))
    calls = not _CHANGERS.isdisjoint(code.co_names)
    return calls or any(map(writes, dis.get_instructions(code))) or any(map(_may_change, inner))
