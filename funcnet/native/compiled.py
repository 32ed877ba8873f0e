"""`compiled` quotes a function, and returns a closure over its machine code."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from funcnet.native.plan.schedule import plan
from funcnet.native.run.machine import Options, Runner, borrowed, build, lowered
from funcnet.native.run.runtime import assembly, host
from funcnet.pickles import stored_call
from funcnet.symbolic.errors import scoped, shorten_traceback, warn_user, with_short_traceback
from funcnet.symbolic.expression.evaluate import as_result, evaluate
from funcnet.symbolic.expression.loop import everywhere
from funcnet.symbolic.expression.nodes import DOUBLE, Array, DType, Nodes, Shape
from funcnet.symbolic.expression.reductions import label_sizes
from funcnet.symbolic.expression.views import VIEWS
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.tracing.trace import active
from funcnet.symbolic.tracing.tracer import is_traced
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, leaves_matcher

MOST_NODES = 50_000  # beyond this, compiling takes longer than most programs would run

# Seconds, measured roughly. Only their ratios matter.
_TO_START, _TO_COMPILE, _TO_CALL, _TO_COMPUTE = 0.01, 3e-4, 2e-6, 1e-10
_USUAL_USE = 50_000  # operations
_CROWDED = 3000  # nodes, at which each takes twice as long to compile


@with_short_traceback
def compiled(f: Callable[..., Any], *example_args: Tree) -> Callable[..., Any]:
    """Quote `f` now, and give native code for arguments shaped like these.

    `example_args` has a value for each argument of `f`. The code holds a copy of what `f` captures.

    >>> import numpy as np, funcnet as fn
    >>> slope = compiled(fn.gradient(lambda v: np.sum(v**3)), np.zeros(2))
    >>> slope(np.array([1.0, 2.0]))
    array([ 3., 12.])
    """
    closure = fastest(quote(f, *example_args), math.inf)
    if isinstance(closure, Native):
        closure.idle.append(caller(closure.expression, closure.runner()))
    return closure


def fastest(expression: Expression, calls: float) -> Callable[..., Any]:
    """Return `expression`, or its native form if so many calls pay for that. It compiles lazily."""
    return Native(expression) if is_worth_compiling(expression.outputs, calls) else expression


def is_worth_compiling(outputs: Nodes, calls: float) -> bool:
    """Whether so many calls on the evaluator would take longer than compiling does."""
    nodes, computed, work = _size_of(outputs)
    compiling = _TO_START + _TO_COMPILE * nodes * (1 + nodes / _CROWDED)
    pays = calls * (_TO_CALL * computed + _TO_COMPUTE * work) > compiling
    if pays and nodes > MOST_NODES:
        warn_user(
            f"This function unrolls to {nodes:,} operations. funcnet compiles at most "
            f"{MOST_NODES:,}, so this runs far more slowly. Write its loop with fold or scan."
        )
    return pays and nodes <= MOST_NODES


def usual_calls(outputs: Nodes) -> float:
    """Guess how often an expression will be called.

    Where nothing says how many: people call a small model often, and a large one seldom.
    """
    return _USUAL_USE / _size_of(outputs)[0]


def work_of(outputs: Nodes) -> int:
    """Estimate the multiply-adds that an expression costs."""
    return int(_size_of(outputs)[2])


@lru_cache(maxsize=64)
def _size_of(outputs: Nodes) -> tuple[int, float, float]:
    """How many nodes there are, how many are computed in one call, and the work in those."""
    nodes = list(everywhere(outputs))
    work = sum(
        times * (math.prod(label_sizes(node).values()) if node.op == "contract" else 8 * node.size)
        for node, times in nodes
        if node.args and node.op not in VIEWS
    )
    return len(nodes), sum(times for _, times in nodes), work


Caller = Callable[[tuple[Tree, ...]], Tree]


@scoped
def of_last_argument(
    f: Expression, values: Sequence[Array], calls: float
) -> Iterator[Callable[[Array], list[Array]]]:
    """Yield the quickest closure of `f`'s last leaf. The others have `values`, and none is checked.

    The closure gives the leaves of the result, which its next call may write over.
    """
    *others, last = f.variables
    known = f.captured | dict(zip(others, values, strict=True))
    if not is_worth_compiling(f.outputs, calls):
        yield lambda x: evaluate(f.outputs, known | {last: x})
        return
    with borrowed(build(f.outputs, known, Options(), (last,)), Options()) as runner:
        (place,), outputs, run = runner.machine.inputs, runner.machine.outputs, runner.__call__

        def call(x: Array) -> list[Array]:
            place[...] = x
            run()
            return outputs

        yield call


@dataclass(frozen=True, eq=False)
class Native:
    """An expression's machine code. It pickles as the expression, and compiles where it lands."""

    expression: Expression
    options: Options = field(default=Options(), repr=False)
    idle: list[Caller] = field(default_factory=list, repr=False)  # an arena for each thread

    def runner(self) -> Runner:
        quoted = self.expression
        built = build(quoted.outputs, quoted.captured, self.options, quoted.variables)
        return Runner(built.program, self.options).load(built)

    def __call__(self, *args: Tree) -> Any:
        if active.get() and (self.expression.in_training or any(map(is_traced, leaves(args)))):
            return self.expression(*args)
        try:
            call = self.idle.pop()
        except IndexError:
            call = caller(self.expression, self.runner())
        try:
            return call(args)
        except Exception as error:
            shorten_traceback(error)
            raise
        finally:
            self.idle.append(call)

    def __reduce__(self) -> tuple[Any, ...]:
        return stored_call("Native", self.expression)


def caller(expression: Expression, runner: Runner) -> Caller:
    """Return a closure that copies its arguments into the arena, runs, and reads the results."""
    places, outputs = runner.machine.inputs, runner.machine.outputs
    run, result = runner.__call__, expression.result
    usual, matching = [(x.shape, x.dtype) for x in places], leaves_matcher(expression.arguments)

    only = usual[0] if expression.arguments.children == (None,) else None

    @lru_cache(maxsize=4)
    def for_whole_numbers(exact: Nodes) -> Callable[..., Any]:
        return fastest(replace(expression, outputs=exact, in_training=None), math.inf)

    def call(args: tuple[Tree, ...]) -> Tree:
        # Arrays and floats of just the right kinds need no other checks.
        if len(args) == 1 and type(x := args[0]) is np.ndarray and (x.shape, x.dtype) == only:
            places[0][...] = x
        else:
            if (given := matching(args)) is None or [*map(_kind, given)] != usual:
                given, exact = expression.checked(args)
                if exact != expression.outputs:
                    return for_whole_numbers(exact)(*assemble_tree(expression.arguments, given))  # type: ignore[misc,no-any-return]
            for place, value in zip(places, given, strict=False):
                place[...] = value
        run()
        return assemble_tree(result, map(as_result, outputs)) if result else as_result(outputs[0])

    return call


def _kind(x: Any) -> tuple[Shape, DType] | None:
    return (
        (x.shape, x.dtype) if type(x) is np.ndarray else ((), DOUBLE) if type(x) is float else None
    )


def instructions(closure: Callable[..., Any]) -> list[str]:
    """Return the assembly of each kernel in turn, from the same IR as the code that runs."""
    if not isinstance(closure, Native):
        raise TypeError(f"Expected machine code from compiled, but got {type(closure).__name__}.")
    quoted, target = closure.expression, closure.options.target or host()
    roots, _, carried, inputs = lowered(quoted.outputs, quoted.variables, (), ())
    lines = assembly(plan(roots, carried, inputs, target).text, target).splitlines()
    # Labels start at the margin, and the assembler's own directives with a dot.
    return [" ".join(line.split()) for line in lines if line[:1] == "\t" and line[1].isalpha()]
