"""This runs an expression step after step on rows of tables, carrying values between steps."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from funcnet.native.plan.schedule import Job
from funcnet.native.run.machine import (
    Options,
    Runner,
    Snapshots,
    borrowed,
    build,
    field_of,
    room_for,
    span,
)
from funcnet.native.run.runtime import Move, turn_slots
from funcnet.symbolic.errors import scoped
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import INT, Array, Node, Nodes, Pairs


class StepLoop(NamedTuple):
    outputs: Nodes
    updates: Pairs  # each carried variable, and its next value
    tables: Mapping[Node, Array]  # a variable, and the array that its rows come from
    values: Mapping[Node, Array]  # of all the other leaves, and the carried ones' first


class Steps(NamedTuple):
    outputs: Snapshots  # one a step
    carried: Snapshots  # one a period


# (rows: the row numbers for each step, period, steps until the first period ends) -> Steps
# The next call may write over them.
Advance = Callable[[Array, int, int], Steps]


def _periods(steps: int, period: int, due: int) -> int:
    return len(range(due, steps + 1, period))


@scoped
def native_steps(
    loop: StepLoop, options: Options, *, flush_denormals: bool = False
) -> Iterator[Advance]:
    """Compile a loop of steps, and yield the closure that advances it."""
    built = build(loop.outputs, loop.values, options, (), loop.updates, loop.tables)
    with borrowed(built, options, _with_moves) as run:
        machine, run.control.flush = run.machine, flush_denormals
        for place, (old, _) in zip(machine.carried, loop.updates, strict=True):
            place[...] = loop.values[old]
        rows_in, *_, outputs_out, carried_out, turn = run.slots
        record_outputs = _recorder(run, machine.plan.outputs, outputs_out)
        record_carried = _recorder(run, machine.plan.carried, carried_out)
        places = [(place.ctypes.data, place.nbytes) for place in machine.inputs]

        def advance(rows: Array, period: int, due: int) -> Steps:
            rows = np.ascontiguousarray(rows, INT)
            for address, size in places:
                rows_in[:] = Move(rows.ctypes.data, address, size, 0, size, due=1, period=1)
            steps = Steps(record_outputs(len(rows), 1, 1), record_carried(len(rows), period, due))
            turn[0] = len(rows)
            run(len(rows))
            return steps

        yield advance


def _with_moves(jobs: Sequence[Job]) -> list[Job]:
    """Wrap a step's jobs in a loop that moves row numbers in, and results out."""
    move = Job("move", (0,) * len(Move._fields))
    step = [move, *jobs, move, move]
    return [*step, Job("turn", turn_slots(0, 0, len(step)))]


def _recorder(run: Runner, buffers: Nodes, move: Array) -> Callable[[int, int, int], Snapshots]:
    """A closure that sets a `move` to copy these buffers once a period, and gives the copies."""
    start, size = span(plan := run.machine.plan, buffers)
    fields = [field_of(plan, node, start) for node in buffers]
    room = np.empty((0, -(-size // 8) * 8), np.uint8)

    def record(steps: int, period: int, due: int) -> Snapshots:
        nonlocal room
        if (count := _periods(steps, period, due)) > len(room):
            room = np.empty((count, room.shape[1]), np.uint8)
        move[:] = Move(run.base + start, room.ctypes.data, 0, room.shape[1], size, due, period)
        return Snapshots(room[:count], fields)

    return record


def numpy_steps(loop: StepLoop) -> Advance:
    """Return the closure that advances a loop by the evaluator, for when compiling wouldn't pay."""
    known, carried = dict(loop.values), tuple(old for old, _ in loop.updates)
    roots = (*loop.outputs, *(new for _, new in loop.updates))

    def advance(rows: Array, period: int, due: int) -> Steps:
        periods = _periods(len(rows), period, due)
        steps = Steps(room_for(loop.outputs, len(rows)), room_for(carried, periods))
        outputs, snapshots = (each.stacks() for each in steps)
        for i, chosen in enumerate(rows):
            known.update({x: table[chosen].astype(x.dtype) for x, table in loop.tables.items()})
            values = evaluate(roots, known)
            known.update(zip(carried, values[len(loop.outputs) :], strict=True))
            for stack, value in zip(outputs, values, strict=False):
                stack[i] = value
            if i + 1 >= due and (i + 1 - due) % period == 0:
                for stack, node in zip(snapshots, carried, strict=True):
                    stack[(i + 1 - due) // period] = known[node]
        return steps

    return advance
