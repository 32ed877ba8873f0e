"""The machine code of a compiled closure, as text."""

from collections.abc import Callable
from typing import Any

from funcnet.native.compiled import Native
from funcnet.native.machine import lowered
from funcnet.native.program import plan
from funcnet.native.target import assembly, host


def instructions(closure: Callable[..., Any]) -> list[str]:
    """Those of each kernel in turn, from the same IR and code generator as the code that runs."""
    if not isinstance(closure, Native):
        raise TypeError(f"Expected machine code from compiled, but got {type(closure).__name__}.")
    quoted, target = closure.expression, closure.options.target or host()
    roots, _, carried, inputs = lowered(quoted.outputs, quoted.variables, (), ())
    lines = assembly(plan(roots, carried, inputs, target).text, target).splitlines()
    # Labels start at the margin, and the assembler's own directives with a dot.
    return [" ".join(line.split()) for line in lines if line[:1] == "\t" and line[1].isalpha()]
