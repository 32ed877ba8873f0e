"""From kernels to the jobs that run them in order. A large loop is its body's jobs and a jump."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from funcnet.native.emit.body import KernelBody
from funcnet.native.emit.function import Function, Slot
from funcnet.native.emit.ir import Code
from funcnet.native.emit.nests import cycles, emit_loops
from funcnet.native.emit.registers import cycles_per_turn, emit_loop
from funcnet.native.emit.tiles import emit_tiles
from funcnet.native.emit.transposes import crossing_axis, emit_transpose
from funcnet.native.fuse import Kernel, fuse, writing
from funcnet.native.layout import view_of
from funcnet.native.memory import update_in_place
from funcnet.native.placement import state_buffer
from funcnet.native.products import product_cycles
from funcnet.native.runtime import STRETCH, turn_slots
from funcnet.native.strides import View
from funcnet.native.writes import setting
from funcnet.symbolic.expression.loop import Loop, likely_turns
from funcnet.symbolic.expression.nodes import Node, Nodes, make

_CALL = 10  # cycles that any job takes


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
    homes, copies = update_in_place(kernels, updates, outputs, processor.lanes)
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
    """A long kernel goes in several parts, between which Ctrl-C is heard."""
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
    if node.op != "placed":
        return [Job(node, tuple(view_of(x, lanes) for x in (node, *node.args)))]
    loop = node.params[0].loop
    buffers = tuple(state_buffer(node, i, lanes) for i in range(len(loop.states)))
    if not node.params[0].in_registers:
        return _loop_jobs(loop, buffers, processor)
    each, function = cycles_per_turn(loop, lanes), Function({})
    most = math.ceil(STRETCH / 8 / each)  # a turn may well wait for the one before it
    emit_loop(function, loop, buffers, lanes, most)
    turns = min(loop.turns, most)
    return [
        Job(
            function.code,
            tuple(function.slots),
            8 * each * turns,
            times=likely_turns(loop) / turns / 8,
        )
    ]


def _loop_jobs(loop: Loop, buffers: Nodes, processor: Processor) -> list[Job]:
    """A variable of the body is a place in a table or a tape, which moves on with each turn."""
    lanes = processor.lanes
    places = {x: _first_row(view_of(table, lanes)) for x, table in loop.rows.items()}
    updates = {}
    for state, buffer in zip(loop.states, buffers, strict=True):
        x = following = state.variable
        places[x] = _first_row(view_of(buffer, lanes)) if state.taped else _Moving(buffer, 0, 0)
        if state.taped:
            following = make("following", (), x.params, x.shape, x.dtype)
            places[following] = places[x]._replace(offset=places[x].step)
        updates[following] = state.update
    starts = [writing(setting(state.variable, state.start), lanes) for state in loop.states]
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
