"""Users' numbers as arrays of floats, and a tree of them as one vector."""

import reprlib
from collections.abc import Callable
from typing import Any

import numpy as np

from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Array, DType
from funcnet.symbolic.tracing.foreign import has_own_arithmetic, own_arithmetic_message
from funcnet.symbolic.tracing.trace import current
from funcnet.symbolic.tracing.tracer import as_array, is_traced
from funcnet.symbolic.trees import Tree, assemble_tree, leaves, structure_of


def precision_of(weights: Tree) -> DType:
    """float32 where all the weights are float32, else float64."""
    kinds = {getattr(leaf, "dtype", None) for leaf in leaves(weights)}
    return SINGLE if kinds == {SINGLE} else DOUBLE


def as_floats(value: Any, dtype: DType | None = None) -> Array:
    """An array of floats, traced or plain. It is `value` itself if that is one already."""
    array = as_array(value)
    boxed = array.dtype == object and all(isinstance(x, (int, float)) for x in array.flat)
    if array.dtype.kind not in "biuf" and not boxed:
        raise TypeError(
            f"Expected real numbers, but got {reprlib.repr(value)}. "
            "Pass a number, an array, or a list of them."
        )
    if dtype is None and array.dtype.kind != "f" and is_traced(array):
        dtype = current().precision
    dtype = dtype or (SINGLE if array.dtype == SINGLE else DOUBLE)
    return array if array.dtype == dtype else array.astype(dtype)


def check_arguments(arguments: Tree) -> None:
    """A traced function is handed plain arrays, so it must not be expecting any other kind."""
    for leaf in leaves(arguments):
        if not is_traced(leaf) and has_own_arithmetic(leaf):
            raise TypeError(own_arithmetic_message(leaf))


def ravel(tree: Tree) -> tuple[Array, Callable[[Array], Tree]]:
    """All of a tree's numbers as a new float64 vector, and the way from such a vector back."""
    if type(tree) is np.ndarray and tree.ndim == 1:
        return as_floats(tree).astype(DOUBLE), lambda vector: vector
    structure, arrays = structure_of(tree), [as_floats(leaf) for leaf in leaves(tree)]
    ends = np.cumsum([0, *(array.size for array in arrays)]).tolist()
    places = [(start, array.size, array.shape) for start, array in zip(ends, arrays, strict=False)]

    def unravel(vector: Array) -> Tree:
        number = vector.item if type(vector) is np.ndarray else vector.__getitem__
        parts = [vector[i : i + n].reshape(shape) if shape else number(i) for i, n, shape in places]
        return assemble_tree(structure, parts)

    return np.concatenate([np.zeros(0), *arrays], axis=None), unravel
