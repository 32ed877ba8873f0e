"""This compiles an expression, lays out an arena of memory for it, and runs its jobs there."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple, Self

import numpy as np

from funcnet.native.emit.access import Number, Slot, TableField
from funcnet.native.passes.lower import expand, hoist, optimize_loops
from funcnet.native.plan.fuse import LINE, size_of
from funcnet.native.plan.layout import stored
from funcnet.native.plan.schedule import Job, Plan, Program, program
from funcnet.native.plan.strides import View, is_filled_once
from funcnet.native.run.runtime import CONTROL_BYTES, JOB, STRETCH, Control, Target, host, runtime
from funcnet.native.run.threads import together, with_best_threads
from funcnet.symbolic.errors import scoped
from funcnet.symbolic.expression.evaluate import evaluate, function_of
from funcnet.symbolic.expression.in_place import with_claims, with_flat_states
from funcnet.symbolic.expression.nodes import INT, Array, DType, Node, Nodes, Pairs, Shape, make
from funcnet.symbolic.expression.views import as_slices, unbroadcast

_WORTH_THREADS = 1_000_000  # cycles in one call; starting a thread takes about a third of that
_MOST_IDLE, _OVERHEAD = 1 << 24, 1 << 20  # bytes: of the idle runners of one kind, and of any one
_HUGE_PAGE = 1 << 21


class Field(NamedTuple):
    """Where an array lies in a run of bytes. The offset and the strides count bytes."""

    shape: Shape
    dtype: DType
    offset: int
    strides: Shape

    def within(self, memory: Array | bytes) -> Array:
        shape, dtype, offset, strides = self
        return np.ndarray(shape, dtype, memory, offset, strides)


class Snapshots(NamedTuple):
    rows: Array  # of bytes, one for each time
    fields: Sequence[Field]

    def part(self, times: slice) -> "Snapshots":
        return Snapshots(self.rows[times], self.fields)

    def stack(self, i: int) -> Array:
        """Array `i`, at every time."""
        (shape, dtype, offset, strides), rows = self.fields[i], self.rows
        if not rows.size:
            return np.zeros((len(rows), *shape), dtype)
        return np.ndarray((len(rows), *shape), dtype, rows, offset, (rows.strides[0], *strides))

    def stacks(self) -> list[Array]:
        return list(map(self.stack, range(len(self.fields))))


def room_for(nodes: Nodes, times: int) -> Snapshots:
    fields, end = [], 0
    for x in nodes:
        fields.append(Field(x.shape, x.dtype, end, np.empty(x.shape, x.dtype).strides))
        end += -(-x.size * x.dtype.itemsize // 8) * 8
    return Snapshots(np.empty((times, end), np.uint8), fields)


class Options(NamedTuple):
    """How to compile. Tests choose other processors, thread counts, and guard bytes."""

    target: Target | None = None
    threads: int | None = None
    guard: int = 0


class Build(NamedTuple):
    """A program, and the numbers that it is to work on."""

    program: Program
    constants: list[Array]
    tables: list[Array]  # the user's, which are read where they lie


class Machine(NamedTuple):
    """An arena, and the parts of it that Python reads and writes."""

    plan: Plan
    arena: Array
    inputs: list[Array]
    carried: list[Array]
    outputs: list[Array]
    constants: list[tuple[Array, int]]  # each place, with the number of what belongs there


class _Table(NamedTuple):
    rows: Node
    dtype: DType
    strides: Shape | None  # within a row, if it is contiguous; others are read when the code runs


class Lowered(NamedTuple):
    """An expression in the form that keys the cache of code."""

    roots: Nodes
    constants: Nodes  # the expression behind each
    carried: Nodes
    inputs: Nodes


def build(
    outputs: Nodes,
    values: Mapping[Node, Array],
    options: Options,
    inputs: Nodes = (),
    updates: Pairs = (),
    tables: Mapping[Node, Array] | None = None,
) -> Build:
    """Compile, and work out from the `values` all that is fixed.

    The caller writes the `inputs`. Each run replaces the variables of `updates`. A variable in
    `tables` is some rows of its array, read in place; their numbers are then the only input.
    """
    readable = {rows: _readable(table) for rows, table in (tables or {}).items()}
    kinds = tuple(_Table(rows, x.dtype, _inner_strides(x)) for rows, x in readable.items())
    roots, constants, carried, given = lowered(outputs, inputs, updates, kinds)
    code = program(roots, carried, given, options.target or host(), options.guard)
    return Build(code, evaluate(constants, values), list(readable.values()))


@lru_cache(maxsize=32)
def lowered(outputs: Nodes, inputs: Nodes, updates: Pairs, tables: tuple[_Table, ...]) -> Lowered:
    """Run the passes, with variables renamed by position so that like expressions share code."""
    variables = [*(old for old, _ in updates), *inputs]
    leaves = [make("input", (), (i,), x.shape, x.dtype) for i, x in enumerate(variables)]
    changing = dict(zip(variables, leaves, strict=True))
    carried, given = tuple(leaves[: len(updates)]), tuple(leaves[len(updates) :])
    for number, (rows, dtype, strides) in enumerate(tables):
        given = (make("input", (), (-1,), rows.shape[:1], INT),)
        table = make("table", (), (number, strides), (0, *rows.shape[1:]), dtype)
        changing[rows] = make("take", (table, *given), (), rows.shape, rows.dtype)
    roots = with_flat_states(optimize_loops((*outputs, *(new for _, new in updates))))
    roots, constants = hoist(expand(roots), changing)
    return Lowered(with_claims(roots), constants, carried, given)


def _readable(table: Array) -> Array:
    """Return the table, or a copy if native code can't read its type or strides."""
    usual = table.dtype.isnative and table.dtype.char not in "eg" and table.flags.aligned
    whole = all(stride % table.itemsize == 0 for stride in table.strides)
    return table if usual and whole else table.astype(INT if table.dtype.kind == "i" else float)


def _inner_strides(table: Array) -> Shape | None:
    row = table[0]
    return tuple(n // table.itemsize for n in row.strides) if row.flags.c_contiguous else None


def aligned(size: int) -> Array:
    """Return zeroed bytes that start on a cache line, or on a huge page if they are many."""
    unit = _HUGE_PAGE if size > _HUGE_PAGE // 8 else LINE
    memory = np.zeros(size + 2 * unit, np.uint8)
    return memory[-memory.ctypes.data % unit :][:size]


def in_bytes(strides: Shape, dtype: DType) -> Shape:
    return tuple([n * dtype.itemsize for n in strides])


def field_of(plan: Plan, node: Node, start: int = 0) -> Field:
    """Where a node's buffer lies in the arena, or in a copy of it from `start` on."""
    strides = in_bytes(stored(node, plan.lanes)[0], node.dtype)
    return Field(node.shape, node.dtype, plan.offsets[node] - start, strides)


def span(plan: Plan, nodes: Sequence[Node]) -> tuple[int, int]:
    """Where in the arena these neighbouring buffers start, and their length in bytes."""
    start = min((plan.offsets[node] for node in nodes), default=0)
    end = max((plan.offsets[node] + size_of(node, plan.lanes) for node in nodes), default=0)
    return start, end - start


def machine_for(plan: Plan) -> Machine:
    arena, groups = aligned(plan.size), (plan.inputs, plan.carried, plan.outputs)
    inputs, carried, outputs = (
        [field_of(plan, node).within(arena) for node in nodes] for nodes in groups
    )
    return Machine(plan, arena, inputs, carried, outputs, list(_constants(plan, arena)))


def _constants(plan: Plan, arena: Array) -> Iterator[tuple[Array, int]]:
    for node in filter(is_filled_once, plan.offsets):
        pieces = zip(node.args, node.params, strict=True) if node.args else [(node, ())]
        for piece, region in pieces:
            if (source := unbroadcast(piece)).op == "constant":
                yield field_of(plan, node).within(arena)[as_slices(region) or ...], source.params[0]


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
