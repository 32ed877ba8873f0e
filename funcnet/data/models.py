"""This calls a model on an example, and checks what the model and an optimizer return."""

import reprlib
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any, cast

import numpy as np

from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.expression.checks import is_checked
from funcnet.symbolic.expression.derive import is_flat
from funcnet.symbolic.expression.loop import loop_of
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, apply, rewrite, substitute, walk
from funcnet.symbolic.expression.reductions import reduce
from funcnet.symbolic.expression.views import broadcast, reshape
from funcnet.symbolic.numbers import as_floats, can_take
from funcnet.symbolic.tracing.tracer import as_array, example_of, is_traced
from funcnet.symbolic.trees import (
    Nest,
    Tree,
    assemble_tree,
    leaves,
    leaves_like,
    map_leaves,
    structure_of,
)

_SHAPE = "A model is shaped like: lambda weights: lambda x: ..."
_UNCALLED = "Pass the model itself, and its weights apart: net, weights in place of net(weights)."
DICT_ADVICE = 'Return a dict, such as {"mean": a, "spread": b}, and read it by name in the loss.'


def closure_of(
    model: Callable[[Any], Any], weights: Tree, example: Tree = None
) -> Callable[[Any], Array]:
    """Return `model(weights)`. With an `example`, a closure given as the model is recognised."""
    try:
        closure: Callable[[Any], Array] = model(weights)
    except (TypeError, ValueError) as error:
        if example is not None and _predicts(model, example):
            raise TypeError(
                f"Expected a model, which takes weights, but this takes an example. {_UNCALLED}"
            ) from None
        if error.__traceback__ and not error.__traceback__.tb_next:  # it wasn't even entered
            raise TypeError(
                f"Expected a model of the weights alone: {error}. {_SHAPE} "
                "For a function of both, write lambda weights: lambda x: f(weights, x)."
            ) from None
        raise
    if not callable(closure):
        came = "numbers" if is_traced(closure) else reprlib.repr(closure)
        raise TypeError(
            f"Expected the model to return a closure, but it returned {came}. {_UNCALLED} {_SHAPE}"
        )
    if not can_take(closure, 1):
        raise TypeError(
            "Expected the model's closure to take one argument, which is an example. Pass several "
            'inputs as a dict, such as {"user": users, "item": items}, and read them by name.'
        )
    return closure


@lru_cache(maxsize=64)
def without_loops(outputs: Nodes) -> Nodes:
    """Replace loops by a few turns, whose values differ but have the same dependencies."""

    def opened(node: Node) -> Node:
        if node.op in ("last", "tape"):
            return broadcast(_reached(node.args[0])[node.params[0]], node.shape)
        return node.args[1] if is_checked(node) else node

    return rewrite(outputs, opened)


@lru_cache(maxsize=64)
def _reached(node: Node) -> Nodes:
    """Each state's greatest value in a few turns: enough for a row to pass through every state.

    The turns take the greatest and the least of the rows, alternately.
    """
    loop = loop_of(node)
    updates, variables = without_loops(loop.updates), [state.variable for state in loop.states]
    states = reached = tuple(state.start for state in loop.states)
    for turn in range(min(loop.turns, len(states) + 1)):
        extreme = "min" if turn % 2 else "max"
        rows = {x: reshape(reduce(extreme, table, [0]), x.shape) for x, table in loop.rows.items()}
        known = {**dict(zip(variables, states, strict=True)), **rows, **loop.fixed}
        states = substitute(updates, known)
        reached = tuple(apply("maximum", *pair) for pair in zip(reached, states, strict=True))
    return reached


def _predicts(f: Callable[[Any], Any], example: Tree) -> bool:
    try:
        with np.errstate(all="ignore"):
            as_floats(f(map_leaves(lambda part: np.array(example_of(part)), example)))
    except Exception:
        return False
    return True


@closure_maker()
def one_prediction(model: Callable[[Any], Any]) -> Callable[[Tree, Tree], Any]:
    return lambda weights, x: as_prediction(closure_of(model, weights, x)(x))


def as_prediction(output: Any) -> Any:
    """What a closure returned, as one array or a dict of them."""
    if output is None:
        raise TypeError("Expected the closure to return numbers, but got None. Add a `return`.")
    if isinstance(output, dict):
        return {name: as_prediction(part) for name, part in output.items()}
    if isinstance(output, (tuple, list)) and len(set(map(np.shape, output))) > 1:
        raise ValueError(
            f"Expected the closure to return one array or a dict of them, but got a "
            f"{type(output).__name__} with shapes {list(map(np.shape, output))}. {DICT_ADVICE}"
        )
    return as_array(output)


@lru_cache(maxsize=64)
def check_learns(outputs: Nodes, weights: Nodes, *, by_slopes: bool = True) -> None:
    """Refuse `outputs` that ignore the weights, or whose gradient is 0 whatever those are."""
    outputs = without_loops(outputs)
    if not set(weights).isdisjoint(walk(outputs, _has_no_slope if by_slopes else _is_lone_softmax)):
        return
    nodes = walk(outputs)
    if any(map(_is_lone_softmax, nodes)):
        advice = "A softmax over one output is always 1: use sigmoid."
    elif set(weights).isdisjoint(nodes):
        advice = (
            "Build the closure from the weights that the model is given, as in lambda w: net(w), "
            "and the loss from the predictions."
        )
    else:
        advice = (
            "Rounding, comparing, argmax and stop_gradient have no slope: leave them out while "
            "training."
        )
    raise ValueError(f"The loss doesn't depend on the weights, so nothing can learn. {advice}")


def _has_no_slope(node: Node) -> bool:
    return is_flat(node) or _is_lone_softmax(node)


def _is_lone_softmax(node: Node) -> bool:
    """Over one number, a softmax is simplified to an exponential divided by itself."""
    return node.op == "divide" and node.args[0] is node.args[1] and node.args[0].op == "exp"


def same_kind(wanted: Nest, given: Any, what: str, advice: str) -> Nest:
    """`given`, which must have the containers and shapes of `wanted`."""
    tree: Any = wanted
    structure, shapes = structure_of(tree), list(map(np.shape, leaves(tree)))
    with suppress(ValueError):
        parts = leaves_like(structure, given)
        if list(map(np.shape, parts)) == shapes and len(leaves(given)) == len(shapes):
            return cast(Nest, assemble_tree(structure, parts))
    expected, came = (map_leaves(np.shape, each) for each in (tree, given))
    raise ValueError(f"Expected {what}, shaped {expected}, but got {came}. {advice}")
