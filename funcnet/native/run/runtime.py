"""This has LLVM compile for this processor, and loads runtime.ll, the loop that runs the jobs."""

import ctypes
import os
from collections.abc import Callable, Sequence
from ctypes import c_double, c_int64, c_void_p
from functools import cache
from string import Template
from threading import RLock
from typing import Any, NamedTuple, TypeVar

import numpy as np

Made = TypeVar("Made")

MOST_THREADS = 16
STRETCH = 100_000_000  # cycles, by the jobs' own estimates, after which Python gets a turn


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
    """Import and set up LLVM. That waits for the first compile, so importing funcnet is quick."""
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
    """Return the assembly text for LLVM IR."""
    with _compiling, _llvm().parse_assembly(text) as module:
        module.triple = target.triple
        return str(_machine(target).emit_assembly(module))


def _new_machine(target: Target) -> Any:
    processor = _llvm().Target.from_triple(target.triple)
    return processor.create_target_machine(target.cpu, target.features, opt=2, jit=True)


_machine = cache(_new_machine)  # an engine owns its machine, and so takes a new one


def load(text: str, target: Target) -> Any:
    """An engine that holds the code of `text`, for as long as the engine is kept."""
    llvm = _llvm()
    with _compiling:
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
        engine.add_object_file(llvm.ObjectFileRef.from_data(object_code(text, target)))
        engine.finalize_object()
    return engine


JOB = np.dtype(
    [(x, np.int64) for x in ("function", "slots", "cycles", "shared", "share", "shares")]
)


class Move(NamedTuple):
    """The slots of a job that copies `size` bytes when it is `due`, and then once a `period`."""

    source: int
    target: int
    source_step: int
    target_step: int
    size: int
    due: int
    period: int


Done = TypeVar("Done")


class Control(ctypes.Structure):
    """The block that Python and the threads share. Contended words have their own cache lines."""

    _fields_ = (
        ("failed", c_int64),  # the number of the first check that failed, or 0
        ("value", c_double),  # what it failed on
        ("budget", c_int64),  # cycles until the leader returns
        ("spent", c_int64),
        ("parts", c_int64),  # threads
        ("least", c_int64),  # the cycles of the briefest job that they share
        ("flush", c_int64),  # whether denormal numbers count as 0
        ("_line", c_int64),
        ("ticket", c_int64),  # counts the shared jobs; -1 sends the helpers home
        ("job", c_int64),  # the one being shared
        ("gone", c_int64),  # helpers that have gone home
        ("_line", c_int64 * 5),
        ("done", c_int64),  # parts, of all the shared jobs so far
        ("_line", c_int64 * 7),
        ("claims", c_int64 * 8 * MOST_THREADS),  # for each part, the last ticket it was taken for
    )


CONTROL_BYTES = ctypes.sizeof(Control)


def turn_slots(
    turns: int, done: Done, body: int, moves: Sequence[tuple[int, int]] = ()
) -> tuple[int | Done, ...]:
    """The slots of the job that ends a loop of `body` jobs. `done` is a truth value's place, or 0.

    Each of the `moves` is another slot, counted from the first of these, and its step in bytes.
    """
    return (turns, 0, done, -body - 1, len(moves), *(n for move in moves for n in move))


# Denormal numbers are slow on x86, and an optimizer's memory for a dead unit decays into them.
# Bits 6 and 15 of MXCSR make them zero.
_X86 = """
define internal i32 @enter(ptr %control) nounwind {
  %word = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %mode = load i32, ptr %word
  %flush.at = getelementptr i8, ptr %control, i64 $flush
  %flush = load i32, ptr %flush.at
  %bits = mul i32 %flush, 32832
  %changed = or i32 %mode, %bits
  call void @leave(i32 %changed)
  ret i32 %mode
}
define internal void @leave(i32 %mode) nounwind {
  %word = alloca i32
  store i32 %mode, ptr %word
  call void @llvm.x86.sse.ldmxcsr(ptr %word)
  ret void
}
define internal void @relax() nounwind {
  call void @llvm.x86.sse2.pause()
  ret void
}
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
declare void @llvm.x86.sse2.pause()
"""
_OTHERS = """
define internal i32 @enter(ptr %control) nounwind { ret i32 0 }
define internal void @leave(i32 %mode) nounwind { ret void }
define internal void @relax() nounwind { ret void }
"""


class Runtime(NamedTuple):
    engine: Any
    lead: Callable[[int, int], int]
    help: Callable[[int, int], None]
    shuffle: Callable[[int, int, int, int, int], None]
    jobs: dict[Any, int]


def runtime_text(is_x86: bool) -> str:
    with open(os.path.join(os.path.dirname(__file__), "runtime.ll"), encoding="utf-8") as file:
        text = file.read() + (_X86 if is_x86 else _OTHERS)
    offsets = {name: getattr(Control, name).offset for name, *_ in Control._fields_}
    for prefix, names in (("job", JOB.names or ()), ("move", Move._fields)):
        offsets |= {f"{prefix}_{name}": 8 * i for i, name in enumerate(names)}
    yielding = "SwitchToThread" if os.name == "nt" else "sched_yield"
    return Template(text).substitute(offsets, job_bytes=JOB.itemsize, yielding=yielding)


@once
def runtime() -> Runtime:
    engine = load(runtime_text(host().is_x86), host())
    address = engine.get_function_address
    lead = ctypes.CFUNCTYPE(c_int64, c_void_p, c_void_p)(address("lead"))
    helping = ctypes.CFUNCTYPE(None, c_void_p, c_int64)(address("help"))
    shuffle = ctypes.CFUNCTYPE(None, *[c_void_p] * 2, *[c_int64] * 3)(address("shuffle"))
    jobs = {name: address(name) for name in ("move", "skip", "turn")}
    return Runtime(engine, lead, helping, shuffle, jobs)
