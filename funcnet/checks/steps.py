"""The guards round a training step: its start, its precision, and its random numbers."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from funcnet.checks.data import checked_weights
from funcnet.checks.guards import Formula, guarding
from funcnet.checks.ids import holds_large
from funcnet.checks.models import same_kind
from funcnet.checks.options import function, whole_number
from funcnet.checks.rounding import harmed_by_rounding
from funcnet.symbolic.expression.nodes import DOUBLE, INT, SINGLE, Array, DType, Node, cast
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.tracebacks import with_short_traceback
from funcnet.symbolic.tracing.calls import Scope, call, tracers
from funcnet.symbolic.tracing.draws import training
from funcnet.symbolic.tracing.trace import active, current, lift
from funcnet.symbolic.tracing.tracer import as_array, is_traced, traced
from funcnet.symbolic.trees import assemble_tree, leaves, map_leaves, structure_of

_UPDATE = "Return the new weight, and memory in the form that init gave."


def check_optimizer(optimizer: Any) -> None:
    if not all(callable(getattr(optimizer, name, None)) for name in ("init", "update")):
        raise TypeError(f"Expected an Optimizer, such as adam() or sgd(0.1), not {optimizer!r}.")


def squarable(gradient: Array) -> Array:
    """A square that overflowed would stop its weight for good. Infinity stays, to be noticed.

    Adam's step doesn't depend on the slopes' scale, so a huge one is scaled down. That takes half
    the instructions of clipping it.
    """
    shrink = 2.0 ** -(np.finfo(precision_of(gradient)).maxexp // 2 + 1)
    return np.where(abs(gradient) > 1 / (4 * shrink), shrink * gradient, gradient)


def guard_make_step(formula: Formula) -> Formula:
    @guarding(formula)
    def make_step(f: Any, weights: Any, optimizer: Any, *, seed: Any) -> Any:
        function("f", f, "lambda weights, x, y: ..., which gives one number")
        check_optimizer(optimizer)
        is_plain = not any(map(is_traced, leaves(weights)))
        weights = checked_weights(weights) if is_plain else weights
        floats = partial(as_floats, dtype=precision_of(weights))
        seed = seed if is_traced(seed) else whole_number("seed", seed, least=0) % 2**53
        step, start = formula(f, map_leaves(floats, weights), optimizer, seed=seed)
        return step, start._replace(
            loss=floats(start.loss), memory=map_leaves(floats, start.memory)
        )

    return make_step


def guard_stepper(formula: Formula) -> Formula:
    @guarding(formula)
    def stepper(f: Any, optimizer: Any, adjust: Any) -> Any:
        def update(weight: Array, slope: Array, memory: Any, step: Array) -> Any:
            moved = optimizer.update(
                weight.copy(), slope.copy(), map_leaves(np.copy, memory), step.copy()
            )
            return same_kind((weight, memory), moved, "(weight, memory) from update", _UPDATE)

        return partial(_step, formula(f, optimizer._replace(update=update), adjust))

    return stepper


@with_short_traceback
def _step(step: Callable[..., Any], state: Any, *args: Any) -> Any:
    """A step is always traced, so that it means the same on plain values."""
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
        with training(dtype, lift(given.seed), lift(given.steps)):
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
