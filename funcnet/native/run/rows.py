"""This runs the expression of one row on many rows, in groups that fit the cache."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from funcnet.native.compiled import is_worth_compiling, work_of
from funcnet.native.run.machine import Options
from funcnet.native.run.steps import StepLoop, native_steps
from funcnet.native.run.threads import in_parallel, thread_count
from funcnet.symbolic.expression.batch import batched, evaluate_rows
from funcnet.symbolic.expression.loop import loop_of
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, depending_on
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.trees import assemble_tree

_GROUP = 1 << 14  # numbers in the widest array of a group of rows
_FEW = 16  # rows, which make a group of four times that size, so that weights are read less often
_HELD = 1 << 21  # and in the widest that a loop goes through turn by turn
_CALL = 1 << 31  # multiply-adds in one native call, after which Ctrl-C is heard
_MANY = 12  # groups for each thread, from which on threads take whole groups and never wait
_NEVER = 1 << 62


def map_rows(f: Expression, *tables: Array) -> Any:
    """Apply `f` to each row, a cache-sized group of rows at a time. Each variable has a table."""
    count, width = len(tables[0]), width_of(f.outputs, f.variables)
    cached = max(_GROUP // width.in_use, min(_FEW, 4 * _GROUP // width.in_use))
    size = max(1, min(256, cached, _HELD // width.held))
    if count and is_worth_compiling(batched(f.outputs, f.variables, size)[0], count / size):
        return assemble_tree(f.result, _natively(f, tables, size))
    rows = dict(zip(f.variables, tables, strict=True))
    return assemble_tree(f.result, evaluate_rows(f.outputs, rows, f.captured, 8 * size))


def _natively(f: Expression, tables: Sequence[Array], size: int) -> list[Array]:
    """Return the stacked outputs, computed by native code in groups of `size` rows.

    The last group is filled up with the last row, so that one program serves any count.
    """
    (outputs, rows), count = batched(f.outputs, f.variables, size), len(tables[0])
    loop = StepLoop(outputs, (), dict(zip(rows, tables, strict=True)), f.captured)
    results = [np.empty((count, *output.shape), output.dtype) for output in f.outputs]
    groups = -(-count // size)
    workers = thread_count() if groups >= _MANY * thread_count() else 1
    most = _CALL // (size * work_of(f.outputs) + 1), 256, groups // (_MANY * (workers - 1) or 1)
    stride = size * max(1, min(most))

    def fill(starts: Iterable[int]) -> None:
        with native_steps(loop, Options(threads=1 if workers > 1 else None)) as advance:
            for start in starts:
                length = min(stride, count - start)
                numbers = np.minimum(start + np.arange(length + -length % size), count - 1)
                found = advance(numbers.reshape(-1, size), _NEVER, _NEVER).outputs.stacks()
                for result, part in zip(results, found, strict=True):
                    values = part.reshape(len(numbers), *result.shape[1:])
                    result[start : start + length] = values[:length]

    in_parallel(fill, range(0, count, stride), workers)
    return results


class Width(NamedTuple):
    """The numbers that one row has in the widest array."""

    in_use: int  # of those that are worked on as a whole
    held: int  # of all, with those that a loop reads or writes a turn at a time


@lru_cache(maxsize=64)
def width_of(outputs: Nodes, rows: Nodes) -> Width:
    varying = depending_on(rows, outputs)
    inner = [_loop_width(node, varying) for node in varying if node.op == "loop"]
    in_use = max(1, *(node.size for node in (*varying, *outputs)), *(x.in_use for x in inner))
    return Width(in_use, max([in_use, *(x.held for x in inner)]))


def _loop_width(node: Node, varying: set[Node]) -> Width:
    """Return the width of a loop.

    What a body computes without its state may be computed for all the turns at once.
    """
    loop = loop_of(node)
    given = [x for x, outer in {**loop.rows, **loop.fixed}.items() if outer in varying]
    body = width_of(loop.updates, (*(state.variable for state in loop.states), *given))
    hoistable = depending_on(given, loop.updates) & depending_on(loop.rows, loop.updates)
    sizes = [x.size for x in hoistable if x.oldest >= len(loop.states)]
    sizes += [state.variable.size for state in loop.states if state.taped]
    return Width(body.in_use, max(body.held, (loop.turns + 1) * max(sizes, default=0)))
