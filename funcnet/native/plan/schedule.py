"""Scheduling orders the kernels as jobs, and compiles them into a program.

A small loop is one job. A large loop is the jobs of its body, and a jump back.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from funcnet.native.emit.access import EmittedFunction, Slot
from funcnet.native.emit.body import KernelBody
from funcnet.native.emit.ir import Code
from funcnet.native.emit.nests import crossing_axis, cycles, emit_loops, emit_transpose
from funcnet.native.emit.registers import cycles_per_turn, emit_loop
from funcnet.native.emit.tiles import emit_tiles
from funcnet.native.plan.forms import native_form
from funcnet.native.plan.fuse import Kernel, allocate, fuse, reuse_buffers, writing
from funcnet.native.plan.layout import view_of
from funcnet.native.plan.placement import in_own_buffer, lay_out, product_cycles, state_buffer
from funcnet.native.plan.strides import View, setting
from funcnet.native.run.runtime import STRETCH, Target, load, turn_slots
from funcnet.symbolic.expression.loop import Loop, everywhere, likely_turns
from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Node, Nodes, make

_CALL = 10  # cycles that any job takes
_FEW_TURNS = 100  # of an until in one call, which is charged for them all even if it ends at once


class Job(NamedTuple):
    """One call: of emitted code, of a function of the runtime's, or of the evaluator for a node."""

    function: Code | str | Node
    slots: tuple[Slot, ...]
    cycles: float = _CALL
    shared: bool = False  # whether threads may split it
    share: tuple[int, int] = (0, 1)  # which part of a long kernel it does, and of how many
    times: float = 1  # about how often it runs
    back: int = 0  # at the end of a loop, how many jobs its body has


class Processor(NamedTuple):
    lanes: int
    registers: int


def schedule(
    outputs: Nodes, updates: Mapping[Node, Node], processor: Processor, outside: Nodes = ()
) -> list[Job]:
    """Jobs that compute the `outputs`, and then leave each update in its variable's buffer."""
    kernels = fuse((*outputs, *updates.values()), processor.lanes, set(outside))
    homes, copies = reuse_buffers(kernels, updates, outputs, processor.lanes)
    return _jobs(kernels + copies, homes, processor)


def _jobs(kernels: Sequence[Kernel], homes: Mapping[Node, Node], processor: Processor) -> list[Job]:
    def at_home(job: Job) -> Job:
        moved = (
            x._replace(buffer=homes.get(x.buffer, x.buffer)) if isinstance(x, View) else x
            for x in job.slots
        )
        return job._replace(slots=tuple(moved))

    def of_one(kernel: Kernel) -> Iterator[Job]:
        if kernel.whole:
            return map(at_home, _whole_jobs(kernel.whole, processor))
        return _kernel_jobs(KernelBody(kernel, processor.lanes, homes), processor)

    return [job for kernel in kernels if 0 not in kernel.shape for job in of_one(kernel)]


def _kernel_jobs(body: KernelBody, processor: Processor) -> Iterator[Job]:
    """Emit a kernel, and yield its jobs. A long one has several, between which Ctrl-C is heard."""
    kernel, lanes = body.kernel, processor.lanes
    if kernel.product:
        shared = emit_tiles(body, processor.registers)
    elif (across := crossing_axis(body)) is not None:
        shared = emit_transpose(body, across)
    else:
        shared = emit_loops(body)
    work = cycles(kernel, lanes) + (product_cycles(kernel.product, lanes) if kernel.product else 0)
    parts = math.ceil(work / STRETCH) if shared else 1
    for part in range(parts):
        yield Job(body.code, tuple(body.slots), _CALL + work / parts, shared, (part, parts))


def _whole_jobs(node: Node, processor: Processor) -> list[Job]:
    lanes = processor.lanes
    if native_form(node).in_place:
        return []
    if node.op != "placed":
        return [Job(node, tuple(view_of(x, lanes) for x in (node, *node.args)))]
    loop = node.params[0].loop
    buffers = tuple(state_buffer(node, i, lanes) for i in range(len(loop.states)))
    if not node.params[0].in_registers:
        return _loop_jobs(loop, buffers, processor)
    each, function = cycles_per_turn(loop, lanes), EmittedFunction({})
    most = math.ceil(STRETCH / 8 / each)  # a turn may well wait for the one before it
    turns = min(loop.turns, most, _FEW_TURNS if loop.stops else most)
    emit_loop(function, loop, buffers, lanes, turns)
    times = likely_turns(loop) / turns / 8
    return [Job(function.code, tuple(function.slots), 8 * each * turns, times=times)]


def _loop_jobs(loop: Loop, buffers: Nodes, processor: Processor) -> list[Job]:
    """Return the jobs of a large loop: its starts, its body, and the jump back.

    A variable of the body is a place in a table or a tape, which moves on with each turn.
    """
    lanes = processor.lanes
    places = {x: _first_row(view_of(table, lanes)) for x, table in loop.rows.items()}
    updates = {}
    for state, buffer in zip(loop.states, buffers, strict=True):
        x = following = state.variable
        places[x] = (
            _first_row(view_of(buffer, lanes))
            if state.taped
            else _Moving(view_of(buffer, lanes).buffer, 0, 0)
        )
        if state.taped:
            following = make("following", (), x.params, x.shape, x.dtype)
            places[following] = places[x]._replace(offset=places[x].step)
        updates[following] = state.update
    starts = [
        writing(setting(state.variable, state.start), lanes)
        for state in loop.states
        if state.start.op != "claim"
    ]
    before = [_placed(job, places) for job in _jobs(starts, {}, processor)]
    body = schedule((), updates, processor, tuple(loop.fixed))
    slots = [slot for job in body for slot in job.slots]
    moves = [
        (i - len(slots), places[x.buffer].step * x.buffer.dtype.itemsize)
        for i, x in enumerate(slots)
        if isinstance(x, View) and x.buffer in places and places[x.buffer].step
    ]
    done = view_of(buffers[-1], lanes) if loop.stops else 0
    skip = [Job("skip", (done, len(body) + 1))] * loop.stops
    turns = likely_turns(loop)
    inside = [_placed(job, places)._replace(times=job.times * turns) for job in body]
    turn = Job("turn", turn_slots(loop.turns, done, len(body), moves), times=turns, back=len(body))
    return [*before, *skip, *inside, turn]


class _Moving(NamedTuple):
    buffer: Node
    offset: int
    step: int


def _first_row(table: View) -> _Moving:
    return _Moving(table.buffer, table.offset, table.strides[0])


def _placed(job: Job, places: Mapping[Node, _Moving]) -> Job:
    def placed(slot: Slot) -> Slot:
        if not isinstance(slot, View) or slot.buffer not in places:
            return slot
        place = places[slot.buffer]
        return View(place.buffer, place.offset + slot.offset, slot.strides)

    return job._replace(slots=tuple(map(placed, job.slots)))


class Plan(NamedTuple):
    text: str
    jobs: tuple[Job, ...]  # in which emitted code goes by its function's name
    lanes: int
    inputs: Nodes
    carried: Nodes
    outputs: Nodes
    offsets: dict[Node, int]
    size: int


def plan(roots: Nodes, carried: Nodes, inputs: Nodes, target: Target, guard: int = 0) -> Plan:
    """Lay out, fuse, schedule and emit an expression, and place its buffers in an arena.

    `roots` are the outputs, then a new value for each of the `carried` variables.
    """
    types = {node.dtype for node, _ in everywhere(roots) if node.size > 1}
    lanes = target.vector_bytes // (8 if DOUBLE in types and SINGLE not in types else 4)
    roots = tuple(in_own_buffer(node, lanes) for node in lay_out(roots, lanes))
    count = len(roots) - len(carried)
    outputs, updates = roots[:count], dict(zip(carried, roots[count:], strict=True))
    text, jobs = _module(schedule(outputs, updates, Processor(lanes, target.registers)), target)
    offsets, size = allocate((*carried, *outputs, *inputs), _uses(jobs), lanes, guard)
    return Plan(text, jobs, lanes, inputs, carried, outputs, offsets, size)


def _uses(jobs: Sequence[Job]) -> list[dict[Node, None]]:
    """Each job's buffers. Those that a loop found filled must last until its end."""
    uses = [dict.fromkeys(x.buffer for x in job.slots if isinstance(x, View)) for job in jobs]
    first = {buffer: i for i, used in reversed(list(enumerate(uses))) for buffer in used}
    for end, job in enumerate(jobs):
        start = end - job.back
        uses[end] |= {x: None for used in uses[start:end] for x in used if first[x] < start}
    return uses


def _module(jobs: Sequence[Job], target: Target) -> tuple[str, tuple[Job, ...]]:
    """Return the LLVM module's text, and the jobs by name. Jobs with the same code share it."""
    codes = dict.fromkeys(job.function for job in jobs if isinstance(job.function, Code))
    functions: dict[str, str] = {}
    names: dict[Any, str] = {
        code: functions.setdefault(code.text(), f"kernel{len(functions)}") for code in codes
    }
    declarations = sorted({line for code in codes for line in code.declarations})
    definitions = (
        f"define i64 @{name}(ptr %slots, i64 %part, i64 %parts) #0 {{\n{text}\n}}"
        for text, name in functions.items()
    )
    # LLVM's model of AMD's cores hoists loads so far that a tile's sums spill out of the registers.
    tuning = '"tune-cpu"="haswell"' * target.cpu.startswith("znver")
    bits = 8 * target.vector_bytes
    attributes = f'attributes #0 = {{ nounwind {tuning} "min-legal-vector-width"="{bits}" }}'
    named = tuple(job._replace(function=names.get(job.function, job.function)) for job in jobs)
    return "\n".join([*declarations, *definitions, attributes]), named


class Program(NamedTuple):
    plan: Plan
    engine: Any  # which holds the code
    addresses: dict[str, int]


@lru_cache(maxsize=32)
def program(roots: Nodes, carried: Nodes, inputs: Nodes, target: Target, guard: int) -> Program:
    """Plan an expression and load its machine code. The result is cached by structure."""
    planned = plan(roots, carried, inputs, target, guard)
    engine = load(planned.text, target)
    names = {job.function for job in planned.jobs if isinstance(job.function, str)}
    addresses = {x: engine.get_function_address(x) for x in names if x.startswith("kernel")}
    return Program(planned._replace(text=""), engine, addresses)
