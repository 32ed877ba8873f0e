"""Checks on a model, and on what it and an optimizer give back."""

from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Nest, Tree, leaves, leaves_like, map_leaves, structure_of

_SHAPE = "A model is shaped like: lambda weights: lambda x: ..."


def closure_of(model: Callable[[Any], Any], weights: Tree) -> Callable[[Array], Array]:
    try:
        closure: Callable[[Array], Array] = model(weights)
    except TypeError as error:
        if error.__traceback__ and not error.__traceback__.tb_next:  # it wasn't even entered
            raise TypeError(f"Expected a model of the weights alone: {error}. {_SHAPE}") from None
        raise
    if not callable(closure):
        raise TypeError(
            f"Expected the model to return a closure, but it returned {closure!r}. {_SHAPE}"
        )
    return closure


def same_kind(wanted: Nest, given: Any, what: str, advice: str) -> Nest:
    """`given`, which must have the containers and shapes of `wanted`."""
    tree: Any = wanted
    try:
        shapes = list(map(np.shape, leaves_like(structure_of(tree), given)))
    except ValueError:
        shapes = None
    if shapes != list(map(np.shape, leaves(tree))) or len(leaves(given)) != len(leaves(tree)):
        expected, came = (map_leaves(np.shape, each) for each in (tree, given))
        raise ValueError(f"Expected {what}, shaped {expected}, but got {came}. {advice}")
    tree = map_leaves(lambda _, leaf: leaf, tree, given)
    checked: Nest = tree
    return checked
