"""This traces Python's `if` on a traced number, by running each path and merging the results."""

import traceback
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from funcnet.symbolic.errors import TraceError, refusal
from funcnet.symbolic.expression.branches import on_paths
from funcnet.symbolic.expression.nodes import BOOL, SINGLE, Node, Nodes, cast
from funcnet.symbolic.expression.views import reshape
from funcnet.symbolic.expression.writes import either
from funcnet.symbolic.tracing.trace import WEAK, RunawayError, Trace, current, joint_kind, promote
from funcnet.symbolic.trees import Structure, assemble_tree, leaves_like

MOST_PATHS = 64


class Returned(NamedTuple):
    structure: Structure
    outputs: Nodes
    kinds: tuple[Any, ...]  # of the tracers for the outputs
    checks: Nodes  # the operations that can raise, whether or not the outputs use them


class _Path(NamedTuple):
    trace: Trace
    planned: tuple[bool, ...]  # the answers to its first questions; to any others, yes
    answers: dict[Node, bool]
    around: dict[Node, bool]  # the answers in the calls around it
    others: int  # paths of this call that have been run, or are waiting


_path: ContextVar[_Path] = ContextVar("path")


def decide(node: Node) -> bool:
    """Whether the running path takes a number that is only an example to be true."""
    if node.size != 1:
        raise refusal(
            f"Expected one truth value for an `if`, but got shape {node.shape}. "
            "Use np.where for each entry, or np.any or np.all for the whole."
        )
    path, condition = _path.get(), cast(reshape(node, ()), BOOL)
    if condition in path.around:
        return path.around[condition]
    if condition not in path.answers:
        asked = len(path.answers)
        if path.others + asked + 1 - len(path.planned) >= MOST_PATHS:
            raise refusal(
                f"Expected at most {MOST_PATHS} paths through a function, but its `if`, `while`, "
                "`max` or `min` on traced numbers make more. Branch on each number in a mapcar, "
                "write a `while` as until, or choose with np.where."
            )
        path.answers[condition] = path.planned[asked] if asked < len(path.planned) else True
        path.trace.abstract = True  # the examples may not belong on this path
    return path.answers[condition]


def on_every_path(run: Callable[[], Returned]) -> tuple[Returned, int]:
    """The merged results of `run`, and how many paths it has."""
    trace, around = current(), _path.get(None)
    known = around.around | around.answers if around and around.trace is trace else {}
    began, draws, most_draws, paths = trace.operations, trace.draws, trace.draws, 1

    def explore(planned: tuple[bool, ...]) -> Returned:
        nonlocal most_draws, paths
        trace.draws = draws
        path = _Path(trace, planned, {}, known, paths - 1)
        result, asked = _run(path, run, began), list(path.answers.items())
        most_draws, paths = max(most_draws, trace.draws), paths + len(asked) - len(planned)
        for i in reversed(range(len(planned), len(asked))):
            other = explore((*(answer for _, answer in asked[:i]), False))
            result = _merged(asked[i][0], result, other)
        return result

    result = explore(())
    trace.draws = most_draws
    return result, paths


def _run(path: _Path, run: Callable[[], Returned], began: int) -> Returned:
    trace, token = path.trace, _path.set(path)
    abstract, written, trace.oldest_write = trace.abstract, trace.oldest_write, trace.operations + 1
    try:
        result = run()
        if path.answers and trace.oldest_write <= began:
            raise refusal(
                "A function that branches on a traced number updates an array from outside it in "
                "place. Return the new array instead."
            )
        return result
    except Exception as error:
        if not path.answers or isinstance(error, (TraceError, RunawayError)):
            raise
        raise refusal(
            f"Every path through a traced function must give a result, but one raises {error!r}. "
            "Check the arguments before the call, or return np.nan there.",
            list(traceback.walk_tb(error.__traceback__))[::-1],
        ) from error
    finally:
        trace.abstract, trace.oldest_write = abstract, min(written, trace.oldest_write)
        _path.reset(token)


def _merged(condition: Node, yes: Returned, no: Returned) -> Returned:
    try:
        places = leaves_like(yes.structure, assemble_tree(no.structure, range(len(no.outputs))))
        alike = [x.shape for x in yes.outputs] == [no.outputs[i].shape for i in places]
    except (ValueError, TypeError):
        alike = False
    if not alike:
        first, second = (
            assemble_tree(x.structure, [y.shape for y in x.outputs]) for x in (yes, no)
        )
        raise refusal(
            f"Expected results of the same shapes on every path, but got {first} and {second}. "
            "For an array of zeros, return np.zeros_like(x), not 0."
        )
    others, kinds = [no.outputs[i] for i in places], [no.kinds[i] for i in places]
    pairs, count = list(map(of_one_type, yes.outputs, others, yes.kinds, kinds)), len(others)
    a, b = ((*(pair[i] for pair in pairs), *x.checks) for i, x in enumerate((yes, no)))
    merged = either(condition, *on_paths(condition, a, b, current().repeated_from), count)
    outputs, checks = merged[:count], tuple(dict.fromkeys(merged[count:]))
    return Returned(yes.structure, outputs, tuple(map(joint_kind, yes.kinds, kinds)), checks)


def of_one_type(a: Node, b: Node, *kinds: Any) -> list[Node]:
    """Promote both to one type. A Python number adapts to float32 on the other path or turn."""
    if any(x.dtype == SINGLE and kind is not WEAK for x, kind in zip((a, b), kinds, strict=True)):
        a, b = (cast(x, SINGLE) if k is WEAK else x for x, k in zip((a, b), kinds, strict=True))
    return promote(a, b)
