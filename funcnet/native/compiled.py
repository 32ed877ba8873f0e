"""`compiled`: a quoted function as a closure over machine code."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from funcnet.native.machine import Machine, Options, build
from funcnet.symbolic.evaluate import as_result
from funcnet.symbolic.nodes import walk
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Tree, assemble_tree

MOST_NODES = 50_000  # beyond this, compiling takes longer than most programs would run


def compiled(f: Callable[..., Any], *example_args: Tree) -> Callable[..., Any]:
    """Quote `f` now, and give native code for arguments shaped like these.

    >>> import numpy as np, funcnet as fn
    >>> slope = compiled(fn.gradient(lambda v: np.sum(v**3)), np.zeros(2))
    >>> slope(np.array([1.0, 2.0]))
    array([ 3., 12.])
    """
    expression = quote(f, *example_args)
    if len(walk(expression.outputs)) > MOST_NODES:
        return expression
    native = Native(expression)
    native.idle.append(native.machine())
    return native


@dataclass(frozen=True, eq=False)
class Native:
    """An expression's machine code. It pickles as the expression, and compiles where it lands."""

    expression: Expression
    options: Options = field(default=Options(), repr=False)
    idle: list[Machine] = field(default_factory=list, repr=False)  # one arena for each caller

    def machine(self) -> Machine:
        quoted = self.expression
        return build(quoted.outputs, quoted.captured, self.options, quoted.variables)

    def __call__(self, *args: Tree) -> Tree:
        try:
            machine = self.idle.pop()
        except IndexError:
            machine = self.machine()
        try:
            if not _copied_as_they_are(args, machine.inputs, self.expression):
                for place, value in zip(machine.inputs, self.expression.checked(args), strict=True):
                    place[...] = value
            machine.run(1)
            return assemble_tree(self.expression.result, map(as_result, machine.outputs))
        finally:
            self.idle.append(machine)

    def __reduce__(self) -> tuple[Any, ...]:
        return Native, (self.expression,)


def _copied_as_they_are(args: tuple[Tree, ...], places: list[Any], expression: Expression) -> bool:
    """The usual call, with arrays of just the right kind, needs no other checks."""
    if len(args) != len(places) or any(expression.arguments.children):
        return False
    for value, place in zip(args, places, strict=False):
        if (
            type(value) is not np.ndarray
            or value.shape != place.shape
            or value.dtype != place.dtype
        ):
            return False
        place[...] = value
    return True
