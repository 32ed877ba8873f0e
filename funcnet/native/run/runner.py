"""A runner hands a program's jobs to the runtime, and calls Python where a job needs it."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from funcnet.native.emit.access import Number, Slot, TableField
from funcnet.native.plan.schedule import Job, Program
from funcnet.native.plan.strides import View
from funcnet.native.run.machine import Build, Machine, Options, aligned, in_bytes, machine_for
from funcnet.native.run.runtime import CONTROL_BYTES, JOB, STRETCH, Control, runtime
from funcnet.native.run.threads import together, with_best_threads
from funcnet.symbolic.errors import scoped
from funcnet.symbolic.expression.evaluate import function_of
from funcnet.symbolic.expression.nodes import INT, Array, Node

_WORTH_THREADS = 1_000_000  # cycles in one call; starting a thread takes about a third of that
_MOST_IDLE, _OVERHEAD = 1 << 24, 1 << 20  # bytes: of the idle runners of one kind, and of any one

Around = Callable[[Sequence[Job]], Sequence[Job]]  # a program's jobs -> all that are to be run


class Runner:
    """A program's arena and table of jobs. `load` it with data, and call it to run the jobs.

    `slots` has each job's own, for the caller to set.
    """

    def __init__(self, program: Program, options: Options, around: Around = list):
        jobs, machine = around(program.plan.jobs), machine_for(program.plan)
        self.program, self.machine, self.threads = program, machine, options.threads
        self.control = Control.from_buffer((memory := aligned(CONTROL_BYTES)).data)
        self.base = machine.arena.ctypes.data
        self.address, self.lead = memory.ctypes.data, runtime().lead
        self.control.budget, self.control.parts = STRETCH, 1
        self.checks = list({x: None for job in jobs for x in job.slots if isinstance(x, Node)})
        slots = [slot for job in jobs for slot in job.slots]
        self.outside = [(i, slot) for i, slot in enumerate(slots) if isinstance(slot, TableField)]
        self.at_rest = np.array([self._word(slot) for slot in slots], INT)
        self.words, self.tables = self.at_rest.copy(), list[Array]()
        ends = list(accumulate((len(job.slots) for job in jobs), initial=0))
        self.slots = [self.words[start:end] for start, end in pairwise(ends)]
        self.table = self._table(jobs, ends)
        self.first = self.table.ctypes.data
        self.end = self.first + len(jobs) * JOB.itemsize
        self.callbacks = {
            self.first + i * JOB.itemsize: _callback(machine, job, self.slots[i])
            for i, job in enumerate(jobs)
            if isinstance(job.function, Node)
        }
        shared = [job for job in jobs if job.shared]
        breaks = sum(job.times for job in jobs if isinstance(job.function, Node))
        self.cycles = sum(job.cycles * job.times for job in jobs)
        self.shared = sum(job.cycles * job.times for job in shared)
        self.shared *= self.shared >= breaks * _WORTH_THREADS  # each call back ends the helpers
        self.sharing = with_best_threads(self.control, self.cycles, [job.cycles for job in shared])

    def load(self, built: Build) -> Self:
        for place, number in self.machine.constants:
            place[...] = built.constants[number]
        self.tables = built.tables
        for i, (number, axis) in self.outside:
            table = built.tables[number]
            word = table.ctypes.data if axis is None else table.strides[axis] // table.itemsize
            self.words[i] = self.at_rest[i] = word
        return self

    def _word(self, slot: Slot) -> int:
        if isinstance(slot, TableField):
            return 0  # until a table is loaded
        if isinstance(slot, View):
            start = self.base + self.machine.plan.offsets[slot.buffer]
            return start + slot.offset * slot.buffer.dtype.itemsize
        if isinstance(slot, Node):
            return 1 + self.checks.index(slot)
        return self.address if slot is None else slot.value if isinstance(slot, Number) else slot

    def _table(self, jobs: Sequence[Job], starts: list[int]) -> Array:
        """Return the runtime's table of jobs. One with no function returns to Python."""
        known, words = runtime().jobs | self.program.addresses, self.words.ctypes.data
        rows = [
            (known.get(x.function, 0), words + 8 * at, x.cycles, x.shared * x.cycles, *x.share)
            for x, at in zip(jobs, starts, strict=False)
        ]
        return np.array([*rows, (0,) * len(JOB.names or ())], JOB)

    def __call__(self, steps: int = 1) -> None:
        """Run the jobs. `steps` says how often they repeat, for judging whether threads pay."""
        advance: Callable[[int], int] | None = None
        if self.threads:
            advance = partial(together, self.control, self.threads, 1, STRETCH)
        elif steps * self.shared >= _WORTH_THREADS:
            advance = self.sharing(steps)
        job, control = self.first, self.control
        try:
            while job != self.end:
                job = advance(job) if advance else self.lead(self.address, job)
                if control.failed:
                    self._fail()
                if job in self.callbacks:
                    self.callbacks[job]()
                    job += JOB.itemsize
        except BaseException:
            self.words[:], control.failed = self.at_rest, 0
            raise

    def _fail(self) -> None:
        node = self.checks[self.control.failed - 1]
        function_of(node)(np.array(self.control.value))
        raise AssertionError(f"The evaluator passes what native code refused, in {node}.")


@scoped
def borrowed(built: Build, options: Options, around: Around = list) -> Iterator[Runner]:
    """Yield a loaded runner. Making one takes longer than a brief run, so small ones are pooled."""
    idle = _idle(built.program.engine, options, around)
    try:
        run = idle.pop()
    except IndexError:
        run = Runner(built.program, options, around)
    try:
        yield run.load(built)
    finally:
        run.tables = []
        if (len(idle) + 1) * (built.program.plan.size + _OVERHEAD) <= _MOST_IDLE:
            idle.append(run)


@lru_cache(maxsize=4)
def _idle(*kind: Hashable) -> list[Runner]:
    return []


def _callback(machine: Machine, job: Job, slots: Array) -> Callable[[], None]:
    """Return a closure that runs the evaluator's function on the buffers in the job's slots."""
    node, arena, base = job.function, machine.arena, machine.arena.ctypes.data
    assert isinstance(node, Node)
    value, views = function_of(node), [x for x in job.slots if isinstance(x, View)]
    arrays = [
        partial(np.ndarray, x.shape, x.dtype, arena, strides=in_bytes(view.strides, x.dtype))
        for x, view in zip((node, *node.args), views, strict=True)
    ]

    @np.errstate(all="ignore")
    def call() -> None:
        result, *args = (array(at - base) for array, at in zip(arrays, slots.tolist(), strict=True))
        result[...] = value(*args)

    return call
