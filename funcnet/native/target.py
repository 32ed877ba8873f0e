"""The processor that code is made for, and LLVM, which makes it."""

import os
from collections.abc import Callable
from functools import cache
from threading import RLock
from typing import Any, NamedTuple, TypeVar

Made = TypeVar("Made")


class Target(NamedTuple):
    triple: str
    cpu: str
    features: str

    @property
    def vector_bytes(self) -> int:
        flags = self.features.split(",")
        return 64 if "+avx512f" in flags else 32 if "+avx" in flags else 16

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def registers(self) -> int:
        return 16 if self.is_x86 and self.vector_bytes < 64 else 32


# One thread compiles at a time, and a `fork` waits for it: a child would find the locks held.
_compiling = RLock()
_locks: list[Any] = [_compiling]  # and llvmlite's own, which any thread takes to free old code


def _hold() -> None:
    for lock in _locks:
        lock.__enter__()


def _release() -> None:
    for lock in reversed(_locks):
        lock.__exit__(None, None, None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_hold, after_in_parent=_release, after_in_child=_release)


def once(f: Callable[[], Made]) -> Callable[[], Made]:
    """Like `cache`, but threads that come together all get the one result."""
    cached = cache(f)

    def shared() -> Made:
        with _compiling:
            return cached()

    return cache(shared)


@once
def _llvm() -> Any:
    """Imported at the first compile, so that importing funcnet stays quick."""
    import llvmlite.binding as llvm

    _locks.append(llvm.ffi.lib._lock)
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@once
def host() -> Target:
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def object_code(text: str, target: Target) -> bytes:
    """Machine code for LLVM IR. The IR comes vectorised and tidy, so no optimiser runs first."""
    llvm = _llvm()
    # A context of its own takes the module's types and constants with it when it goes.
    with _compiling, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = target.triple
        return bytes(_machine(target).emit_object(module))


def assembly(text: str, target: Target) -> str:
    """The same machine code as text."""
    with _compiling, _llvm().parse_assembly(text) as module:
        module.triple = target.triple
        return str(_machine(target).emit_assembly(module))


@cache
def _machine(target: Target) -> Any:
    return _new_machine(target)


def _new_machine(target: Target) -> Any:
    processor = _llvm().Target.from_triple(target.triple)
    return processor.create_target_machine(target.cpu, target.features, opt=2, jit=True)


def load(text: str, target: Target) -> Any:
    """An engine that holds the code of `text`, for as long as the engine is kept."""
    llvm = _llvm()
    with _compiling:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_code(text, target)))
        engine.finalize_object()
    return engine
