"""This calls a function on tracers, for `quote`, `gradient`, `mapcar` and the loops.

A function that is traced once for many calls must be pure, and `call_pure` checks that it is.
"""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from copy import copy
from functools import lru_cache
from types import FrameType
from typing import Any

from funcnet.symbolic.errors import TraceError, explained, refusal, refusals, scoped
from funcnet.symbolic.expression.checks import checks_in
from funcnet.symbolic.expression.evaluate import as_result, evaluate
from funcnet.symbolic.expression.nodes import DOUBLE, Array, DType, Node, Nodes, substitute, walk
from funcnet.symbolic.expression.simplify import simplify
from funcnet.symbolic.tracing.fingerprints import Fingerprint, fingerprint, is_generator
from funcnet.symbolic.tracing.paths import Returned, on_every_path
from funcnet.symbolic.tracing.trace import (
    Trace,
    Traced,
    active,
    current,
    holds_tracer,
    kind_of,
    lift,
)
from funcnet.symbolic.tracing.tracer import traced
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

    def results(self, outputs: Nodes, checks: Nodes = ()) -> list[Any]:
        """Values for `outputs`; or tracers, if they depend on a variable of an outer call."""
        if not self.outer and all(node.oldest >= self.first for node in (*outputs, *checks)):
            values = evaluate((*outputs, *dropped(checks, outputs)), self.trace.values)
            return list(map(as_result, values[: len(outputs)]))
        constants = {
            node: self.trace.capture(self.trace.values[node], node.dtype) for node in self.plain
        }
        nodes = substitute((*outputs, *checks), self.outer | constants)
        for node in nodes[len(outputs) :]:
            self.trace.check(node)
        return list(map(traced, nodes[: len(outputs)]))


def dropped(checks: Nodes, outputs: Nodes) -> Nodes:
    """Those of the `checks` that computing the `outputs` would not make."""
    return _dropped(checks, outputs) if checks else ()


@lru_cache(maxsize=64)
def _dropped(checks: Nodes, outputs: Nodes) -> Nodes:
    computed = set(walk(outputs))
    if not (others := tuple(x for x in checks if x not in computed)):
        return ()
    return () if checks_in(simplify(others)) <= checks_in(simplify(outputs)) else others


def call(f: Callable[..., Any], *arguments: Tree) -> Returned:
    """Call `f` in the running trace, on each of its paths, and take its results' nodes.

    If there are several paths, an effect of `f` would happen whichever of them is taken.
    """
    trace = current()
    before = fingerprint(f) if trace.examples and not trace.rechecking else None
    returned, paths = on_every_path(
        lambda: _call_once(f, arguments and map_leaves(_own_tracer, arguments))
    )
    if before and paths > 1:
        check_unchanged(f, before)
    return returned


def call_here(f: Callable[..., Any], *arguments: Tree) -> Any:
    """Return `f(*arguments)` as tracers, with its paths merged."""
    returned = call(f, *arguments)
    for node in returned.checks:
        current().check(node)
    return assemble_tree(returned.structure, map(traced, returned.outputs, returned.kinds))


def check_unchanged(f: Callable[..., Any], before: Fingerprint) -> None:
    if changed := before.changed_in(fingerprint(f)):
        raise impure(draws=any(map(is_generator, changed)))


def impure(*, draws: bool) -> TraceError:
    start = "Expected a pure function, since it is traced once for all its calls, but this one"
    if draws:
        return refusal(
            f"{start} draws random numbers. Write normal(key) or uniform(key), with a key such as "
            "(seed, turn); in a model, noise() or dropout(rate). Or draw beforehand, and pass rows."
        )
    return refusal(
        f"{start} changes as it runs, as when it counts, appends to a list or takes an iterator's "
        "next item. Make what changes part of a fold's state, and pass what it reads as rows."
    )


def _own_tracer(x: Any) -> Any:
    """Copy a tracer, so that what one path updates in place, the next finds as it was."""
    return copy(x) if isinstance(x, Traced) else x


def _call_once(f: Callable[..., Any], arguments: Any) -> Returned:
    trace, token = current(), refusals.set(caught := list[Exception]())
    around, trace.checks = trace.checks, (checks := list[Node]())
    try:
        result = f(*arguments)
    except (TypeError, ValueError, IndexError, AttributeError) as error:
        if (clearer := explained(error, holds_tracer)) is error:
            raise
        raise clearer from None
    finally:
        trace.checks = around
        refusals.reset(token)
    if caught:
        raise caught[0]
    if result is None:
        raise TypeError("Expected the function to return numbers, but got None. Add a `return`.")
    parts = leaves(result)
    outputs, kinds = tuple(map(lift, parts)), tuple(map(kind_of, parts))
    return Returned(structure_of(result), outputs, kinds, tuple(dict.fromkeys(checks)))


def tracers(structure: Structure, variables: Sequence[Node]) -> Any:
    return assemble_tree(structure, map(traced, variables))


def call_pure(f: Callable[..., Any], *arguments: Tree) -> Returned:
    """Trace `f` twice. The expressions must agree, and the second trace must change nothing.

    The first may fill a cache. Its tracers end with it, so the second can't use one of them.
    """
    trace = current()
    start = _counts(trace)
    first = _call_and_end(trace, f, arguments)
    if trace.rechecking:  # the first trace of the function around this one has checked it
        return first
    before, end = fingerprint(f), _counts(trace)
    if before.unreadable is not None:
        raise refusal(
            f"Expected a pure function, but this one can reach a {type(before.unreadable).__name__}"
            ", and funcnet can't see whether that iterator moves. Pass its items as rows."
        )
    trace.numbered, trace.operations, trace.held, trace.draws = start
    trace.rechecking = True
    try:
        with _refusing_entropy() if before.is_random else nullcontext():
            second = _call_and_end(trace, f, arguments)
    finally:
        trace.rechecking = False
        trace.numbered, trace.operations, trace.held, trace.draws = map(max, end, _counts(trace))
    check_unchanged(f, before)
    if (first.structure, first.outputs) != (second.structure, second.outputs):
        raise impure(draws=before.is_random)
    return first


def _counts(trace: Trace) -> tuple[int, int, int, int]:
    return trace.numbered, trace.operations, trace.held, trace.draws


def _call_and_end(trace: Trace, f: Callable[..., Any], arguments: tuple[Tree, ...]) -> Returned:
    around, trace.alive = trace.alive, [True]
    try:
        return call(f, *arguments)
    finally:
        trace.alive[0], trace.alive = False, around


@scoped
def _refusing_entropy() -> Iterator[None]:
    """Refuse a function that asks the operating system for a random seed.

    A generator that is made with no seed leaves no mark, and two traces may draw alike.

    It does ask the operating system for its seed, which this thread's profiling hook is told of.
    """
    asked, profiler = list[bool](), sys.getprofile()

    def listen(frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call" and called.__name__ in ("urandom", "getrandom"):
            asked.append(True)
        elif event == "call" and frame.f_code.co_qualname == "Random.seed":
            asked.append(frame.f_locals["a"] is None)

    sys.setprofile(listen)
    try:
        yield
    finally:
        sys.setprofile(profiler if callable(profiler) else None)
        if hasattr(profiler, "enable"):  # cProfile's, which is no function
            profiler.enable()  # type: ignore[union-attr]
        if any(asked):
            raise impure(draws=True)
