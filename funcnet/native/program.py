"""From lowered expressions to a program: machine code for each job, and a memory plan."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from funcnet.native.emit.ir import Code
from funcnet.native.memory import allocate
from funcnet.native.placement import in_own_buffer, lay_out
from funcnet.native.schedule import Job, Processor, schedule
from funcnet.native.strides import View
from funcnet.native.target import Target, load
from funcnet.symbolic.expression.loop import everywhere
from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Node, Nodes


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
    """`roots` are the outputs, then a new value for each of the `carried` variables."""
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
    """Jobs that differ only in their slots share a function."""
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
    """Cached by structure."""
    planned = plan(roots, carried, inputs, target, guard)
    engine = load(planned.text, target)
    names = {job.function for job in planned.jobs if isinstance(job.function, str)}
    addresses = {x: engine.get_function_address(x) for x in names if x.startswith("kernel")}
    return Program(planned._replace(text=""), engine, addresses)
