"""Running a training step in the weights' precision, and with its own random numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from funcnet.data.ids import harmed_by_rounding, holds_large
from funcnet.symbolic.expression.nodes import DOUBLE, INT, SINGLE, Array, DType, Node, cast
from funcnet.symbolic.numbers import precision_of
from funcnet.symbolic.tracing.calls import Scope, call, tracers
from funcnet.symbolic.tracing.draws import in_step
from funcnet.symbolic.tracing.trace import active, current, lift
from funcnet.symbolic.tracing.tracer import as_array, is_traced, traced
from funcnet.symbolic.trees import assemble_tree, leaves, map_leaves, structure_of


def training_step(step: Callable[..., Any], state: Any, *args: Any) -> Any:
    """Call `step(state, *args)` under tracing, so that it means the same on plain values."""
    if not hasattr(state, "memory") or not hasattr(state, "steps"):
        raise TypeError(
            f"Expected the state that make_step or an earlier step gave, not a "
            f"{type(state).__name__}. Write: step, start = make_step(f, weights)."
        )
    if active.get():
        return _traced_step(step, state, args)
    with Scope() as scope:
        variables = [scope.variable(np.asarray(leaf)) for leaf in leaves(state)]
        returned = call(lambda: _traced_step(step, tracers(structure_of(state), variables), args))
        return assemble_tree(returned.structure, scope.results(returned.outputs, returned.checks))


def _traced_step(step: Callable[..., Any], state: Any, args: tuple[Any, ...]) -> Any:
    dtype = precision_of(state.weights)
    given = _in_precision(state, dtype)
    parts = [_unrounded(x) if dtype == SINGLE else x for x in leaves(args)]
    wide = {lift(x) for x in parts if is_traced(x) and x.dtype == DOUBLE != dtype}

    def narrowing(chosen: set[Node]) -> Any:
        with in_step(dtype, lift(given.seed), lift(given.steps)):
            each = (x.astype(dtype) if is_traced(x) and lift(x) in chosen else x for x in parts)
            arguments: Any = assemble_tree(structure_of(args), each)
            return _in_precision(step(given, *arguments), dtype)

    new = narrowing(wide)
    if not wide:
        return new
    data = [lift(x) for x in parts if is_traced(x)]
    narrowed = tuple(cast(x, dtype) if x in wide else x for x in data)
    harmed = harmed_by_rounding(
        (lift(new.loss),), narrowed, tuple(map(lift, leaves(given.weights)))
    )
    kept = {x for x in wide if cast(x, dtype) in harmed}
    return narrowing(wide - kept) if kept else new


def _in_precision(state: Any, dtype: DType) -> Any:
    def convert(dtype: DType, leaf: Any) -> Array:
        return traced(cast(lift(as_array(leaf)), dtype))

    floats: Any = map_leaves(partial(convert, dtype), state._replace(steps=None, seed=None))
    return floats._replace(steps=convert(INT, state.steps), seed=convert(INT, state.seed))


def _unrounded(leaf: Any) -> Any:
    """Plain arrays narrow by themselves, when they meet the weights. Large numbers might be ids."""
    is_wide = type(leaf) is np.ndarray and leaf.dtype == DOUBLE
    return traced(current().capture(leaf, DOUBLE)) if is_wide and holds_large(leaf) else leaf
