"""These check the arguments of the slopes, the descent, the search and the trainers."""

import builtins
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from toolz import compose_left, concat, partition_all

from funcnet.checks.guards import (
    Check,
    Function,
    function,
    natural,
    or_none,
    positive,
    real_number,
    whole_number,
)
from funcnet.checks.networks import check_last_layer, check_model
from funcnet.data.ids import quoted_model, weights_in
from funcnet.data.models import check_learns, same_kind
from funcnet.data.parts import dataset, in_known_order
from funcnet.data.tables import checked_weights, columns_known_to, examples, weights_of
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import DOUBLE, Array
from funcnet.symbolic.numbers import as_floats, as_number, flatten
from funcnet.symbolic.tracing.tracer import as_array, is_traced
from funcnet.symbolic.trees import Tree, leaves, map_leaves

Map: TypeAlias = Callable[..., Iterable[Any]]

IN_FLIGHT = 64  # an executor's `map` takes all that it is given, so it is given this many at a time

STEPPING: dict[str, Check] = {
    "learning_rate": positive,
    "dx": or_none(positive),
    "gradient": or_none(partial(function, example="gradient(f)")),
}
DESCENDING: dict[str, Check] = {**STEPPING, "tolerance": real_number, "max_steps": natural}


def one_number(name: str, value: Any) -> Any:
    return as_number(value)


def of_one_number(name: str, f: Function) -> Function:
    """Return `f`, with its result checked and converted to a float."""
    return lambda x: as_number(f(x))


def apart(xmin: float, xmax: float) -> None:
    if not (is_traced(width := xmax - xmin) or 0 < abs(width) < math.inf):
        raise ValueError(
            f"A secant needs two different, finite points, but got {xmin!r} and {xmax!r}. "
            "Move them apart, or leave dx out so that one is chosen."
        )


def float64_copy(name: str, v: Tree) -> Tree:
    """Return a copy in float64."""
    vector, rebuild = flatten(v)
    return rebuild(vector)


def same_shapes(v: Tree, grad: Tree) -> None:
    map_leaves(_like, v, grad)


def flat_slopes(v: Tree, grad: Tree) -> Array:
    """Return `grad` as one vector, in the order of the numbers of `v`. Dicts are matched by key."""
    return flatten(map_leaves(lambda x, slope: _like(x, as_floats(slope)), v, grad))[0]


def _like(x: Any, slope: Any) -> Any:
    if not (type(x) is type(slope) is float or np.shape(slope) == np.shape(x)):
        raise ValueError(
            f"Expected a gradient of shape {np.shape(x)}, but got {np.shape(slope)}. "
            "Give one slope for each number, in the same shape."
        )
    return slope


def in_flight(f: Function, map: Map) -> tuple[Function, Map]:
    """Hand an executor a few guesses at a time. Its workers may lack funcnet, and get `f` bare."""
    if map is builtins.map:
        return compose_left(f, as_number), map
    return f, lambda g, guesses: concat(map(g, some) for some in partition_all(IN_FLIGHT, guesses))


def threshold_value(name: str, value: float) -> float:
    return value if value == -math.inf else real_number(name, value, least=-math.inf)


def low_and_high(name: str, bounds: Any) -> tuple[float, float]:
    if np.shape(bounds) != (2,):
        raise ValueError(f"Expected bounds as (low, high), not {bounds!r}.")
    low = real_number("the lower of the bounds", bounds[0], least=-math.inf)
    return low, real_number("the upper of the bounds", bounds[1], least=low, strict=True)


SEARCHING: dict[str, Check] = {
    "threshold": threshold_value,
    "max_tries": whole_number,
    "seed": natural,
}


def trainable(model: Function, weights: Any, inputs: Any, targets: Any) -> tuple[Any, ...]:
    """Refuse a model that ignores its weights. One with no slope passes: guesses can train it."""
    check_model(model, weights_of(weights))
    inputs, targets = in_known_order(inputs, targets, columns_known_to(weights))
    start, data = checked_weights(weights, DOUBLE), dataset(inputs, targets)
    with suppress(TraceError):
        quoted = quoted_model(model, start, data.inputs)
        check_learns(quoted.outputs, weights_in(quoted), by_slopes=False)
    return model, weights_of(weights), inputs, targets


def layers_and_rows(
    weights: Any, inputs: Any, targets: Any, activations: Sequence[Function]
) -> tuple[Any, ...]:
    """Return the matrices and the rows of `backprop_step`, as floats of one type."""
    given = tuple(map(as_array, weights_of(weights)))
    matrices = tuple(leaves(checked_weights(given)))
    check_last_layer(matrices, activations)
    rows = in_known_order(inputs, targets, columns_known_to(weights))
    if not is_traced(rows):
        rows = examples(*rows)[:2]
    x, y = (as_floats(part, matrices[0].dtype).copy() for part in rows)
    return matrices, x[:, None] if x.ndim == 1 else x, y


def optimizer_record(name: str, optimizer: Any) -> Any:
    if not all(callable(getattr(optimizer, part, None)) for part in ("init", "update")):
        raise TypeError(f"Expected an Optimizer, such as adam() or sgd(0.1), not {optimizer!r}.")
    return optimizer


def starting_weights(name: str, weights: Any) -> Tree:
    return checked_weights(weights)


def seed_value(name: str, seed: Any) -> Any:
    return seed if is_traced(seed) else natural(name, seed) % 2**53


def checked_update(optimizer: Any, weight: Array, slope: Array, memory: Any, step: Array) -> Any:
    """Call `optimizer.update` on copies, and check the shapes of what it returns."""
    moved = optimizer.update(weight.copy(), slope.copy(), map_leaves(np.copy, memory), step.copy())
    advice = "Return the new weight, and memory in the form that init gave."
    return same_kind((weight, memory), moved, "(weight, memory) from update", advice)
