"""This decides how many helper threads there may be and whether they pay, and starts them."""

import ctypes
import math
import os
import time
from _thread import start_new_thread
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from funcnet.native.run.runtime import CONTROL_BYTES, MOST_THREADS, STRETCH, Control, runtime

_THREAD_START = 1e-4  # seconds
_TRIAL_CYCLES, _TRIAL_SHARE = 8e6, 0.02  # a trial's length, and the time that trials may lose
_SOONEST, _LATEST = 0.04, 0.5  # seconds between trials
_LIKELY_GAIN, _NEVER_BRIEF = 6000, 200_000  # cycles of a kernel that mostly, and always, gains


@cache
def quota(root: str = "/") -> float:
    """The processors' worth of time that Linux's control groups give this process."""
    least = math.inf
    for folder in _control_groups(Path(root)):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such file, or "max"
                allowed, period = map(
                    int, " ".join((folder / x).read_text() for x in names).split()
                )
                least = min(least, allowed / period) if allowed > 0 else least
    return least


def _control_groups(root: Path) -> Iterator[Path]:
    """The process's groups and those above them, in either version of the file system."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (
                    root / "sys/fs/cgroup" / controllers / x for x in (group, *group.parents)
                )


def thread_count() -> int:
    """Return the most threads that the cores, the container's quota and `OMP_NUM_THREADS` allow."""

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limit = int(asked) if asked.isdigit() and int(asked) else math.inf
    return max(1, int(min(cores or 1, limit, quota(), MOST_THREADS)))


class _Way(NamedTuple):
    threads: int
    least: int  # the cycles of the briefest kernel that they share


def _ways(threads: int, shared: Sequence[float]) -> list[_Way]:
    """Return the ways to share kernels of so many cycles that are worth trying, likelier first."""
    every, brief = _Way(threads, 1), [each for each in shared if each <= _NEVER_BRIEF]
    if threads == 1 or not brief:
        return [every]
    only_long = _Way(threads if len(brief) < len(shared) else 1, _NEVER_BRIEF + 1)
    return [every, only_long] if max(brief) > _LIKELY_GAIN else [only_long, every]


def with_best_threads(
    control: Control, cycles: float, shared: Sequence[float]
) -> Callable[[int], Callable[[int], int]]:
    """Return `begin(steps)`, whose result runs one stretch from a given job in the faster way.

    Whether brief kernels gain from a second core depends on how near it is and on who else wants
    it. Both change from second to second, and neither changes the result. So they are shared or
    not, whichever has lately been faster.
    """
    pace, ways = dict[_Way, float](), list[_Way]()  # a pace is the seconds for a cycle
    made = last_trial = time.perf_counter()
    left = 0.0  # the run's cycles to go
    whole_steps = math.ceil(_TRIAL_CYCLES / max(cycles, 1)) * cycles
    trial = longest = min(whole_steps, STRETCH)

    def is_due(faster: _Way, slower: _Way) -> bool:
        """Return whether it is time to try the slower way again.

        Early paces are soon checked, since a first run also waits for its memory.
        """
        if slower not in pace:
            return bool(pace)
        lost = (pace[slower] - pace[faster]) * trial
        wait = max(min(lost / _TRIAL_SHARE, last_trial - made, _LATEST), _SOONEST)
        return time.perf_counter() > last_trial + wait

    def advance(job: int) -> int:
        nonlocal last_trial, left
        if len(ways) == 1:
            return together(control, *ways[0], STRETCH, job)
        faster, slower = sorted(ways, key=lambda way: pace.get(way, math.inf))
        tried = left >= trial and is_due(faster, slower)
        way, budget = (slower, trial) if tried else (faster, trial * (6 if pace else 1))
        started = time.perf_counter()
        job = together(control, *way, budget if left > budget + trial else STRETCH, job)
        spent, left = time.perf_counter() - started, left - control.spent
        last_trial = started + spent if tried else last_trial
        if control.spent >= 0.9 * trial:  # a trial that cut a run short started threads once more
            pace[way] = (spent - _THREAD_START * (way.threads > 1 and left > trial)) / control.spent
        return job

    def begin(steps: int) -> Callable[[int], int]:
        nonlocal left, trial
        left = steps * cycles
        trial = min(longest, left)
        ways[:] = _ways(thread_count(), shared)
        return advance

    return begin


def _help(control: Control, part: int) -> None:
    runtime().help(ctypes.addressof(control), part)


def together(control: Control, threads: int, least: int, budget: float, job: int) -> int:
    """Run one stretch from `job` on so many threads, and return the job that comes next.

    Helpers live for one stretch, so there is no pool for a `fork` to leave broken.

    `threading` would sleep until each has started and ended, and waking takes half a millisecond.
    """
    address, started, shared = ctypes.addressof(control), 0, Control.ticket.offset
    ctypes.memset(address + shared, 0, CONTROL_BYTES - shared)
    control.parts, control.least, control.budget = threads, least, int(min(budget, STRETCH))
    try:
        for part in range(1, threads):
            start_new_thread(_help, (control, part))
            started += 1
        return runtime().lead(address, job)
    finally:
        control.ticket = -1
        while control.gone < started:
            time.sleep(0)
        control.parts, control.budget = 1, STRETCH


def in_parallel(work: Callable[[Iterator[int]], None], items: range, threads: int) -> None:
    """Run `work` on so many threads, this among them, which all take from one stream of `items`.

    Helpers start when this one asks for an item, and so find its code compiled. An error in any
    thread ends the stream.
    """
    errors, ends, started = list[BaseException](), SimpleQueue[None](), 0
    stream = takewhile(lambda _: not errors, items)

    def shared(part: Iterator[int]) -> None:
        try:
            work(part)
        except BaseException as error:
            errors.append(error)

    def helper() -> None:
        shared(stream)
        ends.put(None)

    def leading() -> Iterator[int]:
        nonlocal started
        while started < threads - 1:
            start_new_thread(helper, ())
            started += 1
        yield from stream

    shared(leading())
    for _ in range(started):
        ends.get()
    if errors:
        raise errors[0]
