"""An expression run step after step: on rows of tables, carrying values from each step on."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from funcnet.native.choice import is_worth_compiling, work_of
from funcnet.native.machine import Machine, Options, Pairs, build, span, view
from funcnet.native.runner import Runner
from funcnet.native.runtime import Move, turn_slots
from funcnet.native.schedule import Job
from funcnet.native.threads import thread_count
from funcnet.symbolic.expression.derive import batch
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import INT, Array, Node, Nodes, variable, walk
from funcnet.symbolic.quote import Expression

_GROUP = 1 << 16  # numbers in the widest array of a group of rows
_CALL = 1 << 31  # multiply-adds in one native call, after which Ctrl-C is heard
_MANY = 12  # groups for each thread, from which on threads take whole groups and never wait
_NEVER = 1 << 62


class Scan(NamedTuple):
    outputs: Nodes
    updates: Pairs  # each carried variable, and its next value
    tables: Mapping[Node, Array]  # a variable, and the array that its rows come from
    values: Mapping[Node, Array]  # of all the other leaves, and the carried ones' first


class Steps(NamedTuple):
    outputs: list[Array]  # each with one entry a step
    carried: list[Array]  # each with one entry a period


# (rows: the row numbers for each step, period, steps until the first period ends) -> Steps
# The next call may write over them.
Advance = Callable[[Array, int, int], Steps]


def _periods(steps: int, period: int, due: int) -> int:
    return len(range(due, steps + 1, period))


def native_scan(scan: Scan, options: Options, *, flush_denormals: bool = False) -> Advance:
    machine = build(scan.outputs, scan.values, options, (), scan.updates, scan.tables)
    for place, (old, _) in zip(machine.arrays(machine.carried), scan.updates, strict=True):
        place[...] = scan.values[old]
    move = Job("move", (0,) * len(Move._fields))
    step = [move, *machine.plan.jobs, move, move]
    run = Runner(machine, options, [*step, Job("turn", turn_slots(0, 0, len(step)))])
    run.control.flush = flush_denormals
    rows_in, *_, outputs_out, carried_out, turn = run.slots
    record_outputs = _recorder(machine, machine.plan.outputs, outputs_out)
    record_carried = _recorder(machine, machine.carried, carried_out)
    places = [(place.ctypes.data, place.nbytes) for place in machine.arrays(machine.inputs)]

    def advance(rows: Array, period: int, due: int) -> Steps:
        rows = np.ascontiguousarray(rows, INT)
        for address, size in places:
            rows_in[:] = Move(rows.ctypes.data, address, size, 0, size, due=1, period=1)
        steps = Steps(record_outputs(len(rows), 1, 1), record_carried(len(rows), period, due))
        turn[0] = len(rows)
        run(len(rows))
        return steps

    return advance


def _recorder(machine: Machine, buffers: Nodes, move: Array) -> Callable[..., list[Array]]:
    """A closure that sets a `move` to copy these buffers once a period, and gives their tapes."""
    start, size = span(machine.plan, buffers)
    source, room = machine.arena.ctypes.data + start, np.empty((0, -(-size // 8) * 8), np.uint8)

    def record(steps: int, period: int, due: int) -> list[Array]:
        nonlocal room
        if (count := _periods(steps, period, due)) > len(room):
            room = np.empty((count, room.shape[1]), np.uint8)
        move[:] = Move(source, room.ctypes.data, 0, room.shape[1], size, due, period)
        return [view(machine.plan, room[:count], node, start) for node in buffers]

    return record


def evaluated_scan(scan: Scan) -> Advance:
    """The same by NumPy: the reference, and the choice where compiling wouldn't pay."""
    known, carried = dict(scan.values), [old for old, _ in scan.updates]
    roots = (*scan.outputs, *(new for _, new in scan.updates))

    def advance(rows: Array, period: int, due: int) -> Steps:
        counts = (len(rows), scan.outputs), (_periods(len(rows), period, due), carried)
        steps = Steps(*([np.empty((n, *x.shape), x.dtype) for x in nodes] for n, nodes in counts))
        for i, chosen in enumerate(rows):
            known.update({x: table[chosen].astype(x.dtype) for x, table in scan.tables.items()})
            values = evaluate(roots, known)
            known.update(zip(carried, values[len(scan.outputs) :], strict=True))
            for tape, value in zip(steps.outputs, values, strict=False):
                tape[i] = value
            if i + 1 >= due and (i + 1 - due) % period == 0:
                for tape, node in zip(steps.carried, carried, strict=True):
                    tape[(i + 1 - due) // period] = known[node]
        return steps

    return advance


def map_rows(f: Expression, table: Array) -> Array:
    """`f` of each row of `table`, a cache-sized group of rows at a time."""
    (row,), (output,) = f.variables, f.outputs
    width = max(node.size for node in walk(f.outputs) if node.newest >= 0 or node is output)
    size = max(1, min(256, _GROUP // max(width, 1)))
    rows = variable(row.newest + 1, (size, *row.shape), row.dtype)
    if not (native := is_worth_compiling(batch(f.outputs, {row: rows}), len(table) / size)):
        size = min(8 * size, len(table))
        rows = variable(row.newest + 1, (size, *row.shape), row.dtype)
    scan = Scan(batch(f.outputs, {row: rows}), (), {rows: table}, f.captured)
    result = np.empty((len(table), *output.shape), output.dtype)
    groups = -(-len(table) // size)
    workers = thread_count() if native and groups >= _MANY * thread_count() else 1
    options = Options(threads=1 if workers > 1 else None)
    idle = [native_scan(scan, options) if native else evaluated_scan(scan) for _ in range(workers)]
    most = min(
        _CALL // (size * work_of(f.outputs) + 1), 256, groups // (_MANY * (workers - 1) or 1)
    )
    stride = size * max(1, most)

    def fill(start: int) -> None:
        part, advance = result[start : start + stride], idle.pop()
        numbers = np.minimum(start + np.arange(len(part) + -len(part) % size), len(table) - 1)
        try:
            (found,), _ = advance(numbers.reshape(-1, size), _NEVER, _NEVER)
            part[...] = found.reshape(len(numbers), *output.shape)[: len(part)]
        finally:
            idle.append(advance)

    from concurrent.futures import ThreadPoolExecutor  # slow to import

    with ThreadPoolExecutor(workers) as pool:
        list((pool.map if workers > 1 else map)(fill, range(0, len(table), stride)))
    return result
