"""From lowered expressions to a program: machine code for each kernel, and a memory plan."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

from funcnet.native.emit.body import Body, Slot
from funcnet.native.emit.nests import cycles, emit_loops
from funcnet.native.emit.tiles import emit_tiles
from funcnet.native.fuse import Kernel, fuse
from funcnet.native.layout import View, lay_out, natural_axis, product_cycles
from funcnet.native.memory import allocate, update_in_place
from funcnet.native.target import Target, load
from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Node, Nodes, make, walk
from funcnet.symbolic.expression.views import VIEWS


class Job(NamedTuple):
    """One run of a kernel. Kernels that differ only in their slots share a function."""

    function: str
    slots: tuple[Slot, ...]
    shared: int  # its cycles if threads may split it, or else 0


class Plan(NamedTuple):
    text: str
    jobs: tuple[Job, ...]
    lanes: int
    outputs: Nodes
    carried: Nodes
    offsets: dict[Node, int]
    size: int


def plan(roots: Nodes, carried: Nodes, inputs: Nodes, target: Target, guard: int = 0) -> Plan:
    """`roots` are the outputs, then a new value for each of the `carried` variables."""
    types = {node.dtype for node in walk(roots) if node.size > 1}
    lanes = target.vector_bytes // (8 if DOUBLE in types and SINGLE not in types else 4)
    roots = tuple(_in_own_buffer(node, lanes) for node in lay_out(roots, lanes))
    outputs, updates = roots[: len(roots) - len(carried)], roots[len(roots) - len(carried) :]
    kernels = fuse(roots, lanes)
    pairs = dict(zip(carried, updates, strict=True))
    homes, copies = update_in_place(kernels, pairs, outputs, lanes)
    functions: dict[str, str] = {}
    declarations: set[str] = set()
    jobs = []
    for kernel in (kernel for kernel in kernels + copies if 0 not in kernel.shape):
        body = Body(kernel, lanes, homes)
        shared = emit_tiles(body, target.registers) if kernel.product else emit_loops(body)
        name = functions.setdefault(body.code.text(), f"kernel{len(functions)}")
        declarations |= body.code.declarations
        jobs.append(Job(name, tuple(body.slots), shared * math.ceil(_cycles(kernel, lanes))))
    uses = [dict.fromkeys(x.buffer for x in job.slots if isinstance(x, View)) for job in jobs]
    offsets, size = allocate((*carried, *outputs, *inputs), uses, lanes, guard)
    text = _module(functions, declarations, target)
    return Plan(text, tuple(jobs), lanes, outputs, carried, offsets, size)


def _in_own_buffer(node: Node, lanes: int) -> Node:
    if node.args and node.op not in VIEWS:
        return node
    return make("copy", (node,), (natural_axis(node.shape, lanes),), node.shape, node.dtype)


def _cycles(kernel: Kernel, lanes: int) -> float:
    return cycles(kernel, lanes) + (product_cycles(kernel.product, lanes) if kernel.product else 0)


def _module(functions: dict[str, str], declarations: set[str], target: Target) -> str:
    bits = 8 * target.vector_bytes
    definitions = (
        f"define void @{name}(ptr %slots, i64 %part, i64 %parts) #0 {{\n{text}\n}}"
        for text, name in functions.items()
    )
    # LLVM's model of AMD's cores hoists loads so far that a tile's sums spill out of the registers.
    tuning = '"tune-cpu"="haswell"' * target.cpu.startswith("znver")
    attributes = f'attributes #0 = {{ nounwind {tuning} "min-legal-vector-width"="{bits}" }}'
    return "\n".join([*sorted(declarations), *definitions, attributes])


@lru_cache(maxsize=32)
def program(
    roots: Nodes, carried: Nodes, inputs: Nodes, target: Target, guard: int
) -> tuple[Plan, Any, dict[str, int]]:
    """A plan, the engine that holds its code, and its functions' addresses. Cached by structure."""
    planned = plan(roots, carried, inputs, target, guard)
    engine = load(planned.text, target)
    names = {job.function for job in planned.jobs}
    return planned._replace(text=""), engine, {x: engine.get_function_address(x) for x in names}
