"""The processor that code is made for, and LLVM, which makes it."""

import os
from functools import cache
from typing import Any, NamedTuple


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


@cache
def _llvm() -> Any:
    """Imported at the first compile, so that importing funcnet stays quick."""
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm


@cache
def host() -> Target:
    llvm = _llvm()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def thread_count() -> int:
    """The cores that this process may use, or `OMP_NUM_THREADS` if that is fewer."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores or 1, int(asked)) if asked.isdigit() and int(asked) else cores or 1


def object_code(text: str, target: Target) -> bytes:
    """Machine code for LLVM IR. The IR comes vectorised and tidy, so no optimiser runs first."""
    llvm = _llvm()
    # A context of its own takes the module's types and constants with it when it goes.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple = target.triple
        return bytes(_machine(target).emit_object(module))


@cache
def _machine(target: Target) -> Any:
    return _new_machine(target)


def _new_machine(target: Target) -> Any:
    processor = _llvm().Target.from_triple(target.triple)
    return processor.create_target_machine(target.cpu, target.features, opt=2, jit=True)


def load(text: str, target: Target) -> Any:
    """An engine that holds the code of `text`, for as long as the engine is kept."""
    llvm = _llvm()
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
    engine.add_object_file(llvm.ObjectFileRef.from_data(object_code(text, target)))
    engine.finalize_object()
    return engine
