"""Running a table of jobs natively, on one thread or several. The loop itself is runtime.ll."""

import ctypes
import math
import os
import time
from _thread import start_new_thread
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from funcnet.native.target import host, load, thread_count
from funcnet.symbolic.expression.nodes import Array

MOST_THREADS = 16
CONTROL_WORDS = 24 + 8 * MOST_THREADS
JOBS, STEPS, PARTS, FLUSH, TICKET, GONE = 3, 5, 6, 7, 8, 10  # words of the control block

_THREAD_START = 1e-4  # seconds
_TRIAL_CYCLES, _TRIAL_EVERY = 8e6, 0.04  # a trial's length, and the seconds between trials
_LIKELY_GAIN, _NEVER_BRIEF = 6000, 200_000  # cycles of a kernel that mostly, and always, gains

# Denormal numbers are slow on x86, and an optimizer's memory for a dead unit decays into them.
# Bits 6 and 15 of MXCSR make them zero.
_X86 = """
define internal i32 @enter(ptr %control) nounwind {
  %word = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %word)
  %mode = load i32, ptr %word
  %flush.at = getelementptr i64, ptr %control, i64 7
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
    lead: Callable[[int], None]
    help: Callable[[int, int], None]
    shuffle: Callable[[int, int], None]
    move: int


def runtime_text(is_x86: bool) -> str:
    with open(os.path.join(os.path.dirname(__file__), "runtime.ll"), encoding="utf-8") as file:
        text = file.read() + (_X86 if is_x86 else _OTHERS)
    return text.replace("sched_yield", "SwitchToThread") if os.name == "nt" else text


@cache
def runtime() -> Runtime:
    engine = load(runtime_text(host().is_x86), host())
    address = engine.get_function_address
    lead = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(address("lead"))
    counted = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)
    helper, shuffle = counted(address("help")), counted(address("shuffle"))
    return Runtime(engine, lead, helper, shuffle, address("move"))


def sharing(control: Array, shared: Sequence[float]) -> Callable[[int], None]:
    """A closure that runs steps on all threads or on one, whichever has lately been faster.

    Whether brief kernels gain from a second core depends on how near it is and on who else wants
    it. Both change from second to second, and neither changes the result.
    """
    pace: dict[int, float] = {}  # seconds for a step, by the number of threads
    since = 0.0  # the time spent since the slower way was last tried

    def run(steps: int) -> None:
        nonlocal since
        most, trial = min(thread_count(), MOST_THREADS), 1 + int(_TRIAL_CYCLES / sum(shared))
        if most == 1 or max(shared) > _NEVER_BRIEF:
            return run_together(control, steps, most)
        ways = (most, 1) if max(shared) > _LIKELY_GAIN else (1, most)  # the likelier first
        while steps:
            faster, slower = sorted(ways, key=lambda n: pace.get(n, math.inf))
            tried = bool(pace) and steps >= trial and (slower not in pace or since > _TRIAL_EVERY)
            threads, count = (slower, trial) if tried else (faster, trial * (6 if pace else 1))
            count, started = steps if steps < count + trial else count, time.perf_counter()
            run_together(control, count, threads)
            spent, steps = time.perf_counter() - started, steps - count
            since = 0 if tried else since + spent
            if count >= trial:
                pace[threads] = (spent - _THREAD_START * (threads > 1)) / count

    return run


def _help(control: Array, part: int) -> None:
    runtime().help(control.ctypes.data, part)


def run_together(control: Array, steps: int, threads: int) -> None:
    """Helpers live for one call, so there is no pool for a `fork` to leave broken.

    `threading` would sleep until each has started and ended, and waking takes half a millisecond.
    """
    lead, started = runtime().lead, 0
    control[TICKET:], control[STEPS], control[PARTS] = 0, steps, threads
    try:
        for part in range(1, threads):
            start_new_thread(_help, (control, part))
            started += 1
        lead(control.ctypes.data)
    finally:
        control[TICKET] = -1
        while control[GONE] < started:
            time.sleep(0)
        control[PARTS] = 1
