"""Calling a function on tracers: what `quote`, `gradient` and `mapcar` have in common."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from funcnet.symbolic.errors import explained, refusals
from funcnet.symbolic.expression.evaluate import as_result, evaluate
from funcnet.symbolic.expression.nodes import DOUBLE, Array, DType, Node, Nodes, substitute
from funcnet.symbolic.tracing.trace import Trace, Traced, active, holds_tracer, lift
from funcnet.symbolic.tracing.tracer import traced
from funcnet.symbolic.trees import Structure, Tree, assemble_tree, leaves, structure_of


class Scope:
    """One traced call. It joins the trace that is running, or else starts one."""

    def __init__(self, precision: DType = DOUBLE, trace: Trace | None = None) -> None:
        self.trace = trace or active.get() or Trace(precision)
        self.first = self.trace.numbered + 1  # variables from this number on are its own
        self.outer: dict[Node, Node] = {}  # what its variables stand for, where that is traced
        self.plain: list[Node] = []  # its other variables

    def __enter__(self) -> "Scope":
        self._token = active.set(self.trace)
        return self

    def __exit__(self, *_: object) -> None:
        active.reset(self._token)

    def variable(self, value: Array, *, example: bool = False) -> Node:
        if not isinstance(value, Traced):
            self.plain.append(self.trace.variable(value, example=example))
            return self.plain[-1]
        outer = lift(value)
        known = self.trace.peek(outer)
        node = self.trace.variable(known, example=example or outer in self.trace.examples)
        self.outer[node] = outer
        return node

    def results(self, outputs: Nodes) -> list[Any]:
        """Values for `outputs`; or tracers, if they depend on a variable of an outer call."""
        if not self.outer and all(node.oldest >= self.first for node in outputs):
            return [as_result(value) for value in evaluate(outputs, self.trace.values)]
        constants = {
            node: self.trace.capture(self.trace.values[node], node.dtype) for node in self.plain
        }
        return [traced(node) for node in substitute(outputs, self.outer | constants)]


class Returned(NamedTuple):
    structure: Structure
    outputs: Nodes


def call(f: Callable[..., Any], *arguments: Tree, **options: Any) -> Returned:
    """Call `f` in the running trace, and take the nodes of what it returns."""
    token = refusals.set(caught := list[Exception]())
    try:
        result = f(*arguments, **options)
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        if (clearer := explained(error, holds_tracer)) is error:
            raise
        raise clearer from None
    finally:
        refusals.reset(token)
    if caught:
        raise caught[0]
    if result is None:
        raise TypeError("Expected the function to return numbers, but got None. Add a `return`.")
    return Returned(structure_of(result), tuple(map(lift, leaves(result))))


def tracers(structure: Structure, variables: Sequence[Node]) -> Any:
    return assemble_tree(structure, map(traced, variables))
