"""Bounds on weights, from the forms in which users give them."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.fitting.residuals import Bounds
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats, flatten
from funcnet.symbolic.trees import Tree, describe, leaves, paths, structure_of


def checked_bounds(bounds: Any, weights: Tree) -> Bounds:
    """A low and a high for each number in the weights, which lies between them."""
    start = flatten(weights)[0]
    if bounds is None:
        return Bounds(np.full(len(start), -np.inf), np.full(len(start), np.inf))
    if not isinstance(bounds, (tuple, list, np.ndarray)) or len(bounds) != 2:
        raise ValueError(
            f"Expected bounds as (low, high), but got {reprlib.repr(bounds)}. "
            'Write, for example, bounds=(0, np.inf) or bounds=({"k": 0}, {"k": 1}).'
        )
    low = np.concatenate(_spread(bounds[0], weights, -np.inf), axis=None, dtype=float)
    high = np.concatenate(_spread(bounds[1], weights, np.inf), axis=None, dtype=float)
    for i in np.flatnonzero(~((low <= start) & (start <= high))).tolist():
        raise ValueError(
            f"Expected each weight to start within its bounds, but {_name(weights, i)} is "
            f"{start[i]:g}, and they are {low[i]:g} to {high[i]:g}. Move the start or the bounds."
        )
    return Bounds(low, high)


def _spread(bound: Any, weights: Any, missing: float) -> list[Array]:
    """One side of the bounds, as an array for each leaf of the weights."""
    bound = missing if bound is None else bound
    structure = structure_of(weights)
    if not isinstance(bound, (dict, tuple, list)) and not np.ndim(bound):
        return [np.full(np.shape(leaf), as_floats(bound)) for leaf in leaves(weights)]
    if structure is None:
        if not isinstance(bound, dict) and np.shape(bound) in _tails(weights.shape):
            return [np.broadcast_to(as_floats(bound), weights.shape)]
    elif isinstance(weights, dict):
        if isinstance(bound, dict) and bound.keys() <= weights.keys():
            return [x for key in weights for x in _spread(bound.get(key), weights[key], missing)]
    elif not isinstance(bound, dict) and len(bound) == len(structure.keys):
        return [x for pair in zip(bound, weights, strict=True) for x in _spread(*pair, missing)]
    wanted = describe(structure) if structure else f"shape {weights.shape}"
    raise ValueError(
        f"Expected each of the bounds as one number, or shaped like the weights ({wanted}), "
        f"but got {reprlib.repr(bound)}. Give all the lows, then all the highs."
    )


def _tails(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [shape[i:] for i in range(len(shape))]


def _name(weights: Tree, place: int) -> str:
    pairs = zip(paths(structure_of(weights)), leaves(weights), strict=True)
    keys = [(*path, *index) for path, leaf in pairs for index in np.ndindex(leaf.shape)][place]
    return "weights" + "".join(f"[{key!r}]" for key in keys)


def among(start: Array, free: Array) -> Callable[[Array], Array]:
    """From the free weights to all of them."""
    if len(free) == len(start):
        return lambda v: v
    places = np.arange(len(start)) + len(free)
    places[free] = np.arange(len(free))
    return lambda v: np.concatenate([v, start])[places]
