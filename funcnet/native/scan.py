"""An expression run step after step: on rows of tables, carrying values from each step on."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from funcnet.native.choice import is_worth_compiling, work_of
from funcnet.native.machine import Machine, Options, Pairs, build, span, view
from funcnet.native.runner import Runner
from funcnet.native.runtime import Move, turn_slots
from funcnet.native.schedule import Job
from funcnet.native.threads import thread_count
from funcnet.symbolic.expression.derive import batch
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.loop import loop_of
from funcnet.symbolic.expression.nodes import INT, Array, Node, Nodes, variable, walk
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.trees import assemble_tree

_GROUP = 1 << 16  # numbers in the widest array of a group of rows
_HELD = 1 << 21  # and in the widest that a loop goes through turn by turn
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
    tapes: list[Array] | None = None

    def record(steps: int, period: int, due: int) -> list[Array]:
        nonlocal room, tapes
        if (count := _periods(steps, period, due)) > len(room) or tapes is None:
            room = np.empty((count, room.shape[1]), np.uint8)
            tapes = [view(machine.plan, room, node, start) for node in buffers]
        move[:] = Move(source, room.ctypes.data, 0, room.shape[1], size, due, period)
        return [tape[:count] for tape in tapes]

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


def map_rows(f: Expression, *tables: Array) -> Any:
    """`f` of each row, a cache-sized group of rows at a time. Each variable has a table."""
    count, width = len(tables[0]), width_of(f.outputs, f.variables)
    size = max(1, min(256, _GROUP // width.in_use, _HELD // width.held))
    outputs, rows = batched(f.outputs, f.variables, size)
    if not (native := is_worth_compiling(outputs, count / size)):
        outputs, rows = batched(f.outputs, f.variables, size := min(8 * size, count))
    scan = Scan(outputs, (), dict(zip(rows, tables, strict=True)), f.captured)
    results = [np.empty((count, *output.shape), output.dtype) for output in f.outputs]
    groups = -(-count // size)
    workers = thread_count() if native and groups >= _MANY * thread_count() else 1
    options = Options(threads=1 if workers > 1 else None)
    idle = [native_scan(scan, options) if native else evaluated_scan(scan) for _ in range(workers)]
    most = min(
        _CALL // (size * work_of(f.outputs) + 1), 256, groups // (_MANY * (workers - 1) or 1)
    )
    stride = size * max(1, most)

    def fill(start: int) -> None:
        length, advance = min(stride, count - start), idle.pop()
        numbers = np.minimum(start + np.arange(length + -length % size), count - 1)
        try:
            found = advance(numbers.reshape(-1, size), _NEVER, _NEVER).outputs
            for result, part in zip(results, found, strict=True):
                rows = part.reshape(len(numbers), *result.shape[1:])
                result[start : start + length] = rows[:length]
        finally:
            idle.append(advance)

    _each(fill, range(0, count, stride), workers)
    return assemble_tree(f.result, results)


def _each(f: Callable[[int], None], starts: range, workers: int) -> None:
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    with ThreadPoolExecutor(workers) as pool:
        list((pool.map if workers > 1 else map)(f, starts))


@lru_cache(maxsize=64)
def batched(outputs: Nodes, variables: Nodes, size: int) -> tuple[Nodes, Nodes]:
    """The outputs for `size` rows of each of the last variables, and those rows' variables."""
    rows = {x: variable(x.newest + len(variables), (size, *x.shape), x.dtype) for x in variables}
    return batch(outputs, rows), tuple(rows.values())


class Width(NamedTuple):
    """The numbers that one row has in the widest array."""

    in_use: int  # of those that are worked on as a whole
    held: int  # of all, with those that a loop reads or writes a turn at a time


@lru_cache(maxsize=64)
def width_of(outputs: Nodes, rows: Nodes) -> Width:
    varying = _depending_on(rows, outputs)
    inner = [_loop_width(node, varying) for node in varying if node.op == "loop"]
    in_use = max(1, *(node.size for node in (*varying, *outputs)), *(x.in_use for x in inner))
    return Width(in_use, max([in_use, *(x.held for x in inner)]))


def _loop_width(node: Node, varying: set[Node]) -> Width:
    """What a body computes without its state may be computed for all the turns at once."""
    loop = loop_of(node)
    given = [x for x, outer in {**loop.rows, **loop.fixed}.items() if outer in varying]
    body = width_of(loop.updates, (*(state.variable for state in loop.states), *given))
    staged = _depending_on(given, loop.updates) & _depending_on(loop.rows, loop.updates)
    sizes = [x.size for x in staged if x.oldest >= len(loop.states)]
    sizes += [state.variable.size for state in loop.states if state.taped]
    return Width(body.in_use, max(body.held, (loop.turns + 1) * max(sizes, default=0)))


def _depending_on(variables: Iterable[Node], outputs: Nodes) -> set[Node]:
    found = set(variables)
    for node in walk(outputs):
        if not found.isdisjoint(node.args):
            found.add(node)
    return found
