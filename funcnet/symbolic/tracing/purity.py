"""A function that is traced once, for many calls, must be pure. `call_pure` checks that it is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from types import FrameType
from typing import Any

from funcnet.symbolic.errors import refusal
from funcnet.symbolic.scopes import scoped
from funcnet.symbolic.tracing.calls import call, check_unchanged, impure
from funcnet.symbolic.tracing.fingerprints import fingerprint
from funcnet.symbolic.tracing.paths import Returned
from funcnet.symbolic.tracing.trace import Trace, current
from funcnet.symbolic.trees import Tree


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
    """A generator that is made with no seed leaves no mark, and two traces may draw alike.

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
