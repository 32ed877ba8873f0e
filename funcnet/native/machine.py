"""A program with an arena of its own, ready to run."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from funcnet.native import runtime
from funcnet.native.emit.body import Outside, Slot
from funcnet.native.fuse import is_prefilled
from funcnet.native.layout import stored
from funcnet.native.lower import expand, hoist, store_once
from funcnet.native.memory import LINE, size_of
from funcnet.native.program import Plan, program
from funcnet.native.target import Target, host
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.lookup import position_error
from funcnet.symbolic.expression.nodes import INT, Array, Node, Nodes, make
from funcnet.symbolic.expression.views import as_slices, unbroadcast

_WORTH_THREADS = 1_000_000  # cycles in one call; starting a thread takes about a third of that
_HUGE_PAGE = 1 << 21
Pairs = tuple[tuple[Node, Node], ...]


class Options(NamedTuple):
    """How to compile. Tests choose other processors, thread counts, and guard bytes."""

    target: Target | None = None
    threads: int | None = None
    guard: int = 0


class Machine(NamedTuple):
    plan: Plan
    arena: Array
    control: Array
    inputs: list[Array]  # views of the arena, as are the next two
    carried: list[Array]
    outputs: list[Array]
    tapes: Array  # the slots of three moves: rows in, outputs out, carried values out
    run: Callable[[int], None]


def build(
    outputs: Nodes,
    values: Mapping[Node, Array],
    options: Options,
    inputs: Nodes = (),
    updates: Pairs = (),
    tables: Mapping[Node, Array] | None = None,
) -> Machine:
    """Compile, and fill an arena with the `values` of all that is fixed.

    The caller writes the `inputs`. Each step replaces the variables of `updates`. A variable in
    `tables` is some rows of its array, read in place; their numbers are then the only input.
    """
    sources = [_readable(table) for table in (tables or {}).values()]
    kinds = tuple(
        (x, t.dtype, _inner_strides(t)) for x, t in zip(tables or {}, sources, strict=True)
    )
    roots, fixed, carried, given = _lowered(outputs, inputs, updates, kinds)
    plan, engine, addresses = program(
        roots, carried, given, options.target or host(), options.guard
    )
    arena = _aligned(plan.size)
    _fill(plan, arena, evaluate(fixed, values))
    control = _aligned(8 * runtime.CONTROL_WORDS).view(INT)
    base, report = arena.ctypes.data, control.ctypes.data

    def word(slot: Slot) -> int:
        if isinstance(slot, Outside):
            table = sources[slot.table]
            return int(
                table.ctypes.data
                if slot.axis is None
                else table.strides[slot.axis] // table.itemsize
            )
        if slot is None:
            return int(report)
        return int(base + plan.offsets[slot.buffer] + slot.offset * slot.buffer.dtype.itemsize)

    slots = [np.array([word(slot) for slot in job.slots], INT) for job in plan.jobs]
    tapes = np.zeros((3, 8), INT)
    moves = [(runtime.runtime().move, tape.ctypes.data, 0) for tape in tapes]
    pairs = zip(plan.jobs, slots, strict=True)
    kernels = [(addresses[job.function], own.ctypes.data, job.shared) for job, own in pairs]
    jobs = np.array([moves[0], *kernels, *moves[1:]], INT)
    control[runtime.JOBS : runtime.FLUSH] = jobs.ctypes.data, jobs.ctypes.data + jobs.nbytes, 1, 1
    run = _runner(plan, control, options, keep=(engine, arena, sources, slots, tapes, jobs))
    views = ([view(plan, arena, node) for node in part] for part in (given, carried, plan.outputs))
    return Machine(plan, arena, control, *views, tapes, run)  # type: ignore[call-arg,arg-type]


def _runner(plan: Plan, control: Array, options: Options, keep: object) -> Callable[[int], None]:
    lead, address, words = runtime.runtime().lead, control.ctypes.data, memoryview(control)
    shared = [job.shared for job in plan.jobs if job.shared]
    total, together = sum(shared), runtime.sharing(control, shared)

    def run(steps: int, _alive: object = keep) -> None:
        if options.threads:
            runtime.run_together(control, steps, options.threads)
        elif steps * total >= _WORTH_THREADS:
            together(steps)
        else:
            words[runtime.STEPS] = steps
            lead(address)
        if kind := words[0]:
            words[0] = 0
            raise position_error(control.view(float)[2], words[1], label=kind == 2)

    return run


@lru_cache(maxsize=32)
def _lowered(
    outputs: Nodes, inputs: Nodes, updates: Pairs, tables: tuple[tuple[Node, np.dtype, object], ...]
) -> tuple[Nodes, Nodes, Nodes, Nodes]:
    """The roots in a form that keys the cache of code, with the constants and leaves they need."""
    variables = [*(old for old, _ in updates), *inputs]
    leaves = [make("input", (), (i,), x.shape, x.dtype) for i, x in enumerate(variables)]
    changing = dict(zip(variables, leaves, strict=True))
    for number, (rows, dtype, inner) in enumerate(tables):
        leaves[len(variables) :] = [make("input", (), (-1,), rows.shape[:1], INT)]
        table = make("table", (), (number, inner), (0, *rows.shape[1:]), dtype)
        changing[rows] = make("take", (table, leaves[-1]), (), rows.shape, rows.dtype)
    roots, fixed = hoist(store_once(expand((*outputs, *(new for _, new in updates)))), changing)
    return roots, fixed, tuple(leaves[: len(updates)]), tuple(leaves[len(updates) :])


def _readable(table: Array) -> Array:
    """Most arrays are read where they lie, whatever their type and strides."""
    usual = table.dtype.isnative and table.dtype.char not in "eg" and table.flags.aligned
    whole = all(stride % table.itemsize == 0 for stride in table.strides)
    return table if usual and whole else table.astype(float)


def _inner_strides(table: Array) -> tuple[int, ...] | None:
    """A contiguous row's strides go into the code. Any others are read when it runs."""
    row = table[0]
    return tuple(n // table.itemsize for n in row.strides) if row.flags.c_contiguous else None


def _aligned(size: int) -> Array:
    """A large arena starts on a huge page, which NumPy asks the system for from 4 MiB up."""
    unit = _HUGE_PAGE if size > _HUGE_PAGE // 8 else LINE
    memory = np.zeros(size + 2 * unit, np.uint8)
    return memory[-memory.ctypes.data % unit :][:size]


def view(plan: Plan, memory: Array, node: Node, start: int = 0) -> Array:
    """A node's buffer as an array. If `memory` is a tape of parts of arenas, in each of them."""
    strides = [n * node.dtype.itemsize for n in stored(node, plan.lanes)[0]]
    shape, steps = memory.shape[:-1] + node.shape, (*memory.strides[:-1], *strides)
    if not (memory.size and node.size):
        return np.zeros(shape, node.dtype)
    return np.ndarray(shape, node.dtype, memory, plan.offsets[node] - start, steps)


def span(plan: Plan, nodes: Sequence[Node]) -> tuple[int, int]:
    """Where in the arena these neighbouring buffers start, and their length in bytes."""
    start = min((plan.offsets[node] for node in nodes), default=0)
    end = max((plan.offsets[node] + size_of(node, plan.lanes) for node in nodes), default=0)
    return start, end - start


def _fill(plan: Plan, arena: Array, constants: Sequence[Array]) -> None:
    for node in plan.offsets:
        if node.op == "constant":
            view(plan, arena, node)[...] = constants[node.params[0]]
        for piece, region in (
            zip(node.args, node.params, strict=True) if node.op == "assemble" else ()
        ):
            if is_prefilled(node, piece) and (source := unbroadcast(piece)).op == "constant":
                view(plan, arena, node)[(*as_slices(region), ...)] = constants[source.params[0]]
