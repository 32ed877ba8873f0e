"""`compiled`: a quoted function as a closure over machine code."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from funcnet.native.choice import is_worth_compiling
from funcnet.native.machine import Machine, Options, build
from funcnet.native.runner import Runner
from funcnet.symbolic.expression.evaluate import as_result
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.tracebacks import shorten_traceback, with_short_traceback
from funcnet.symbolic.tracing.trace import active
from funcnet.symbolic.tracing.tracer import is_traced
from funcnet.symbolic.trees import Tree, assemble_tree, leaves

Caller = Callable[[tuple[Tree, ...]], Tree]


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
        closure.idle.append(caller(closure.expression, closure.machine(), closure.options))
    return closure


def fastest(expression: Expression, calls: float) -> Callable[..., Any]:
    """The quickest way to make so many calls of `expression`. Compiling waits for the first."""
    return Native(expression) if is_worth_compiling(expression.outputs, calls) else expression


@dataclass(frozen=True, eq=False)
class Native:
    """An expression's machine code. It pickles as the expression, and compiles where it lands."""

    expression: Expression
    options: Options = field(default=Options(), repr=False)
    idle: list[Caller] = field(default_factory=list, repr=False)  # an arena for each thread

    def machine(self) -> Machine:
        quoted = self.expression
        return build(quoted.outputs, quoted.captured, self.options, quoted.variables)

    def __call__(self, *args: Tree) -> Any:
        if active.get() and any(map(is_traced, leaves(args))):
            return self.expression(*args)
        try:
            call = self.idle.pop()
        except IndexError:
            call = caller(self.expression, self.machine(), self.options)
        try:
            return call(args)
        except Exception as error:
            shorten_traceback(error)
            raise
        finally:
            self.idle.append(call)

    def __reduce__(self) -> tuple[Any, ...]:
        return Native, (self.expression,)


def caller(expression: Expression, machine: Machine, options: Options) -> Caller:
    places, outputs = machine.arrays(machine.inputs), machine.arrays(machine.plan.outputs)
    run, result = Runner(machine, options).__call__, expression.result
    single = expression.arguments.children == (None,)
    usual = (places[0].shape, places[0].dtype) if single else None

    def call(args: tuple[Tree, ...]) -> Tree:
        # One array of just the right kind needs no other checks.
        if len(args) == 1 and type(x := args[0]) is np.ndarray and (x.shape, x.dtype) == usual:
            places[0][...] = x
        else:
            for place, value in zip(places, expression.checked(args), strict=True):
                place[...] = value
        run()
        return assemble_tree(result, map(as_result, outputs)) if result else as_result(outputs[0])

    return call
