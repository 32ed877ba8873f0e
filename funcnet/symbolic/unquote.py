"""Data as a function: the closure that a form stands for."""

import keyword
from collections.abc import Callable
from functools import lru_cache
from inspect import Parameter, Signature
from typing import Any

import numpy as np

from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.nodes import DType, Shape
from funcnet.symbolic.lisp.analyse import analysed
from funcnet.symbolic.lisp.printer import Form
from funcnet.symbolic.lisp.reader import Path, read
from funcnet.symbolic.numbers import check_arguments
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.tracing.trace import active, lift
from funcnet.symbolic.tracing.tracer import as_array, traced
from funcnet.symbolic.trees import Structure, Tree, assemble_tree, leaves, map_leaves, structure_of


@with_short_traceback
@closure_maker()
def unquote(code: Form) -> Callable[..., Any]:
    """The closure for a form, such as `quote(f, x).form`, or for its printed text.

    It takes any shapes that the operators allow, and can be differentiated, compiled and trained.
    It knows only funcnet's operators, and never runs Python source. A fault is a `ValueError` that
    says where it is. `code` may be 200 deep, with 2 million parts and 50 million characters.

    >>> unquote(("lambda", ("x",), ("*", "x", "x")))(3)
    9.0
    >>> import funcnet as fn
    >>> fn.gradient(unquote("(lambda (v) (sum (* v v)))"))(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    code = code.form if isinstance(code, Expression) else code
    form, locate = read(code) if isinstance(code, str) else (code, _as_indices)
    function, parameters = analysed(form, locate), _signature(form[1])

    def in_trace(*args: Tree) -> Tree:
        result = function(*(map_leaves(lift, arg) for arg in args))
        return map_leaves(lambda x: traced(lift(x)), result)

    @lru_cache(maxsize=16)
    def quoted_for(structure: Structure, kinds: tuple[tuple[Shape, DType], ...]) -> Expression:
        blanks = (np.broadcast_to(np.zeros((), dtype), shape) for shape, dtype in kinds)
        examples: Any = assemble_tree(structure, blanks)
        return quote(in_trace, *examples)

    def closure(*given: Tree, **named: Tree) -> Tree:
        args = parameters.bind(*given, **named).args
        check_arguments(args)
        if active.get():
            return in_trace(*args)
        kinds = tuple((x.shape, x.dtype) for x in map(as_array, leaves(args)))
        return quoted_for(structure_of(args), kinds)(*args)

    closure.__signature__ = parameters  # type: ignore[attr-defined]
    return closure


def _as_indices(path: Path) -> str:
    steps = [f"[{i}]" for i in path]
    return "form" + "".join(steps if len(steps) < 20 else [*steps[:12], "...", *steps[-4:]])


def _signature(symbols: tuple[str, ...]) -> Signature:
    names: dict[str, None] = {}
    for i, symbol in enumerate(symbols):
        name = symbol.replace("-", "_")
        name = name if name.isidentifier() else f"x{i + 1}"
        while name in names or keyword.iskeyword(name):
            name += "_"
        names[name] = None
    return Signature([Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in names])
