"""Calling a function on tracers: what `quote`, `gradient` and `mapcar` have in common."""

from collections.abc import Callable, Sequence
from typing import Any

from funcnet.symbolic.errors import explained, refusals
from funcnet.symbolic.expression.evaluate import as_result, evaluate
from funcnet.symbolic.expression.nodes import DOUBLE, Array, DType, Node, Nodes, substitute
from funcnet.symbolic.tracing.paths import Returned, on_every_path
from funcnet.symbolic.tracing.trace import Trace, Traced, active, holds_tracer, lift
from funcnet.symbolic.tracing.tracer import Tracer, traced
from funcnet.symbolic.trees import Structure, Tree, assemble_tree, leaves, map_leaves, structure_of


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
        trace, known = self.trace, self.trace.peek(outer)
        example = example or outer in trace.examples
        node = trace.variable(known, example=example, unknown=outer in trace.unknown)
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


def call(f: Callable[..., Any], *arguments: Tree) -> Returned:
    """Call `f` in the running trace, on each of its paths, and take its results' nodes."""
    return on_every_path(lambda: _call_once(f, arguments and map_leaves(_own_tracer, arguments)))


def _own_tracer(x: Any) -> Any:
    """What one path updates in place, the next must find as it was."""
    if not isinstance(x, Traced):
        return x
    copy = Tracer(lift(x))
    copy.weak = x.weak
    return copy


def _call_once(f: Callable[..., Any], arguments: Any) -> Returned:
    token = refusals.set(caught := list[Exception]())
    try:
        result = f(*arguments)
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
