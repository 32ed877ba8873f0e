"""This fingerprints all that a function can reach. A call that changes that has effects.

The search follows what a function holds, and the globals and attributes that its code names.
"""

import gc
import io
import operator
import pickle
import sys
import zlib
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from types import CodeType, FrameType, FunctionType, GeneratorType, ModuleType
from typing import Any

import numpy as np

from funcnet.symbolic.closures import NamedClosure
from funcnet.symbolic.errors import UNTRACEABLE

_TRUSTED = ("funcnet", "numpy", "toolz")  # they change only what they are given
_SEALED = ("funcnet.symbolic", "funcnet.native", "threading")  # whose objects hold only caches
_ATOMS = {type(None), bool, int, float, complex, str, bytes, range, CodeType, FrameType}
_CACHE = type(lru_cache(abs))
_RANDOM = ("random", "numpy.random", "secrets", "uuid", "torch")
_WRAPPERS = (map, filter, zip, enumerate)  # whose positions are those of the iterators in them
_ANY_ATTRIBUTE = {"getattr", "setattr", "vars", "__dict__"}


@dataclass(eq=False)
class Fingerprint:
    objects: list[Any]  # which are kept alive, so that their ids stay theirs
    # For each object's id: the ids of its parts, and what else can change in it.
    contents: dict[int, tuple[list[int], Any]] = field(default_factory=dict)
    is_random: bool = False  # whether the function can reach a generator, or make one
    iterates: bool = False
    prints: bool = False
    unreadable: Any = None  # an iterator whose position Python doesn't show

    def changed_in(self, later: "Fingerprint") -> list[Any]:
        """The objects that hold something else in the `later` fingerprint."""
        if self.contents == later.contents:
            return []
        both = (x for x in self.objects if id(x) in self.contents and id(x) in later.contents)
        return [x for x in both if self.contents[id(x)] != later.contents[id(x)]]


def fingerprint(f: Any) -> Fingerprint:
    found, queue, seen = Fingerprint([]), [f], {id(f)}
    names: set[str] = set()
    namespaces: list[tuple[Any, Mapping[str, Any], bool]] = []
    read_with: dict[int, int] = {}

    def note(each: Any, parts: list[Any], state: Any = None) -> None:
        found.objects += (each, parts)
        found.contents[id(each)] = list(map(id, parts)), state
        for part in parts:
            if type(part) not in _ATOMS and id(part) not in seen:
                seen.add(id(part))
                queue.append(part)

    for each in queue:
        kind = type(each)
        if kind is FunctionType:
            note(each, _used_by(each, names))
        elif kind is NamedClosure:  # the function of a primitive is really called each time
            note(each, [] if each.maker == "primitive" else [each.call, each.arguments])
        elif kind is tuple or kind is list:
            note(each, list(each))
        elif issubclass(kind, (ModuleType, type)):
            is_module = issubclass(kind, ModuleType)
            found.is_random |= _is_in(each.__name__ if is_module else each.__module__, _RANDOM)
            if is_module or _is_users(each):
                namespaces += [(x, vars(x), not is_module) for x in _with_bases(each)]
        elif not _is_in(kind.__module__, _SEALED):
            has_dict = hasattr(each, "__dict__")  # asking makes it, and so changes the parts
            state, parts = _state_of(each, found), _parts_of(each)
            if has_dict and _is_users(kind):
                namespaces.append((own := vars(each), own, False))
                parts = [x for x in gc.get_referents(each) if x is not own]
            note(each, parts, state)
        if each is queue[-1]:
            for owner, namespace, is_class in namespaces:
                if read_with.get(id(owner)) != len(names):  # it is new, or the names have grown
                    read_with[id(owner)] = len(names)
                    note(owner, _named(owner, namespace, names, is_class))
    found.prints |= "print" in names
    return found


def _with_bases(each: Any) -> Iterable[Any]:
    return filter(_is_users, each.__mro__) if isinstance(each, type) else [each]


def _named(owner: Any, namespace: Mapping[str, Any], names: set[str], is_class: bool) -> list[Any]:
    """The attributes that the code can read. Python calls a class's special methods unnamed."""
    if isinstance(owner, ModuleType):
        readable = names & {"stdout", "stderr"} if owner is sys else names
        named = [namespace[name] for name in sorted(readable & namespace.keys())]
        return [*named, owner.default_generator] if named and owner.__name__ == "torch" else named
    if not names.isdisjoint(_ANY_ATTRIBUTE):
        return list(namespace.values())
    return [
        x for name, x in namespace.items() if name in names or (is_class and _is_operator(name))
    ]


def _is_operator(name: str) -> bool:
    """Return whether Python may call this special method without the code naming it.

    `__init__` and the like name every attribute, and would make all of them count.
    """
    is_special = name.startswith("__") and name.endswith("__")
    return is_special and not name.endswith(("init__", "repr__", "eq__", "state__", "attr__"))


def _used_by(f: FunctionType, names: set[str]) -> list[Any]:
    """What a function holds, and the globals that it names. Those names are added to `names`."""
    held = [*(f.__closure__ or ()), f.__defaults__, f.__kwdefaults__]
    module = str(f.__module__)
    if module.startswith("funcnet.symbolic.lisp"):  # which is pure
        return []
    if not _is_users(f):
        shared = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
        return held + [shared] * _is_in(module, UNTRACEABLE)  # which a library may draw from
    names.update(own := _names(f.__code__))
    return [*held, vars(f), *map(f.__globals__.get, own), *map(sys.modules.get, own)]


def _parts_of(each: Any) -> list[Any]:
    kind = type(each)
    if issubclass(kind, np.ndarray):
        return list(each.flat) if each.dtype == object else []
    if kind is _CACHE:
        return [each.__wrapped__]
    if hasattr(kind, "__array_ufunc__") or _is_in(kind.__module__, ("logging", "_io", "numpy")):
        return [each.__self__] if hasattr(each, "__self__") else []
    return [*(each if issubclass(kind, dict) else ()), *gc.get_referents(each)]


def _state_of(each: Any, found: Fingerprint) -> Any:
    """What can change in an object, apart from the objects that it holds."""
    kind = type(each)
    if issubclass(kind, (np.ndarray, bytearray, array)) or hasattr(kind, "iloc"):
        return _checksum(np.asarray(each))
    if is_generator(each):
        found.is_random = True
        return pickle.dumps(
            each.get_state() if hasattr(each, "get_state") else each.__reduce__()[1:]
        )
    if issubclass(kind, io.IOBase) or _is_in(kind.__module__, ("logging",)):
        found.prints = True
    elif hasattr(kind, "__next__"):
        found.iterates = True
        return _position(each, found)
    elif callable(each):
        module = getattr(each, "__module__", None)
        found.is_random |= _is_in(module, _RANDOM) or each is sys.modules["os"].urandom
    return None


def is_generator(each: Any) -> bool:
    """Whether it is a random generator that has a state: Python's, NumPy's or torch's."""
    kind: Any = type(each)
    return _is_generator_type(kind)


@lru_cache(maxsize=256)
def _is_generator_type(kind: type) -> bool:
    names = {x.__name__ for x in kind.__mro__ if _is_in(x.__module__, _RANDOM)}
    has_state = names & {"Random", "RandomState", "Generator", "BitGenerator", "SeedSequence"}
    return bool(has_state) and "SystemRandom" not in names


def _position(iterator: Any, found: Fingerprint) -> Any:
    kind = type(iterator)
    if kind is GeneratorType:
        return iterator.gi_frame and iterator.gi_frame.f_lasti
    if kind is count:
        return repr(iterator)
    if not (hasattr(kind, "__length_hint__") or kind in _WRAPPERS or _is_users(kind)):
        found.unreadable = iterator
    return (
        repr(iterator.__reduce__()[1][1]) if kind is enumerate else operator.length_hint(iterator)
    )


def _checksum(values: Any) -> Any:
    is_fixed = not values.flags.writeable and values.base is None
    if is_fixed or values.dtype.kind not in "biufc":
        return values.shape
    return values.shape, zlib.crc32(values.ravel("K"))


def _is_in(module: Any, packages: tuple[str, ...]) -> bool:
    return f"{module}.".startswith(_prefixes(packages))


@lru_cache(maxsize=16)
def _prefixes(packages: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(f"{name}." for name in packages)


def _is_users(each: Any) -> bool:
    package = str(getattr(each, "__module__", "")).partition(".")[0]
    is_library = package in _TRUSTED or package in UNTRACEABLE
    return not (is_library or (package in sys.stdlib_module_names and package != "__main__"))


@lru_cache(maxsize=256)
def _names(code: CodeType) -> tuple[str, ...]:
    inner = (name for x in code.co_consts if isinstance(x, CodeType) for name in _names(x))
    return *filter(str.isidentifier, code.co_names), *inner  # others are pytest's, for `assert`
