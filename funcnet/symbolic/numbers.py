"""This converts users' numbers to arrays of floats, and a tree of them to one vector."""

import inspect
import math
import reprlib
from collections.abc import Callable
from itertools import accumulate
from types import FunctionType
from typing import Any, cast

import numpy as np

from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Array, DType, Shape
from funcnet.symbolic.tracing.foreign import has_own_arithmetic, own_arithmetic_message
from funcnet.symbolic.tracing.trace import current
from funcnet.symbolic.tracing.tracer import as_array, is_traced
from funcnet.symbolic.trees import (
    Nest,
    Structure,
    Tree,
    assemble_tree,
    describe,
    leaves,
    map_leaves,
    structure_of,
)


def precision_of(weights: Tree) -> DType:
    """Return float32 if all the weights are float32, and otherwise float64."""
    kinds = {getattr(leaf, "dtype", None) for leaf in leaves(weights)}
    return SINGLE if kinds == {SINGLE} else DOUBLE


def as_floats(value: Any, dtype: DType | None = None) -> Array:
    """An array of floats, traced or plain. It is `value` itself if that is one already."""
    if type(value) is np.ndarray and value.dtype is dtype:
        return value
    array = as_array(value)
    boxed = array.dtype == object and all(isinstance(x, (int, float)) for x in array.flat)
    if array.dtype.kind not in "biuf" and not boxed:
        advice = "Pass a number, an array, or a list of them."
        advice = "Call it, and pass what it gives." if callable(value) else advice
        advice = "For its predictions, call .predict(x)." if hasattr(value, "predict") else advice
        raise TypeError(f"Expected real numbers, but got {reprlib.repr(value)}. {advice}")
    if dtype is None and array.dtype.kind != "f" and is_traced(array):
        dtype = current().precision
    dtype = dtype or (SINGLE if array.dtype == SINGLE else DOUBLE)
    return array if array.dtype == dtype else array.astype(dtype)


def listed(value: Any) -> Any:
    """Return an iterator, such as `map` gives, as a list; and anything else as it is."""
    return list(value) if hasattr(type(value), "__next__") else value


def check_arguments(arguments: Tree) -> None:
    """Refuse arguments with arithmetic of their own, since a traced function gets plain arrays."""
    for leaf in leaves(arguments):
        if not is_traced(leaf) and has_own_arithmetic(leaf):
            raise TypeError(own_arithmetic_message(leaf))


def check_function(f: Any) -> None:
    if not callable(f):
        is_code = isinstance(f, (tuple, str))
        advice = "For a form or its text, pass unquote(code)." if is_code else "Pass it uncalled."
        raise TypeError(f"Expected a function, but got {reprlib.repr(f)}. {advice}")


def can_take(f: Callable[..., Any], count: int) -> bool:
    """Whether `f` can be called with so many arguments, as far as its signature says."""
    if isinstance(f, np.ufunc):
        return count >= f.nin
    if type(f) is FunctionType and not vars(f) and f.__code__.co_argcount == count:
        return True  # `signature` takes as long as a small trace
    try:
        parameters = inspect.signature(f)
    except ValueError:  # a built-in function may have none
        return True
    try:
        parameters.bind(*range(count))
    except TypeError:
        return False
    return True


def flatten(weights: Nest) -> tuple[Array, Callable[[Array], Nest]]:
    """All the numbers of `weights` as a new float64 vector, and `rebuild`, which goes back.

    SciPy's optimizers want such a vector. `rebuild` can be traced, and its arrays are views of the
    vector that it is given.

    >>> vector, rebuild = flatten({"b": 3.0, "w": np.array([1.0, 2.0])})
    >>> rebuild(10 * vector)
    {'b': 30.0, 'w': array([10., 20.])}
    """
    tree = cast(Tree, weights)
    structure, arrays = structure_of(tree), [as_floats(leaf) for leaf in leaves(tree)]
    rebuild = rebuilder(structure, [array.shape for array in arrays])
    if structure is None and arrays[0].ndim == 1:
        return arrays[0].astype(DOUBLE), rebuild
    return np.concatenate([np.zeros(0), *arrays], axis=None), rebuild


@closure_maker()
def rebuilder(structure: Structure, shapes: list[Shape]) -> Callable[[Any], Any]:
    """Return the closure that cuts a vector into arrays of these shapes, in this structure."""
    ends = list(accumulate(map(math.prod, shapes), initial=0))
    places = list(zip(ends, ends[1:], shapes, strict=False))
    is_flat, whole = structure is None and len(shapes[0]) == 1, (ends[-1],)

    def rebuild(vector: Array) -> Any:
        vector = vector if type(vector) is np.ndarray else as_array(vector)
        if vector.shape != whole:
            raise ValueError(
                f"Expected a vector of {ends[-1]} numbers, but got shape {vector.shape}. "
                "Pass one like the vector that flatten gave."
            )
        if is_flat:
            return vector
        number = vector.item if type(vector) is np.ndarray else vector.__getitem__
        parts = [vector[i:j].reshape(shape) if shape else number(i) for i, j, shape in places]
        return assemble_tree(structure, parts)

    return rebuild


def as_number(value: Any) -> Any:
    """Return one number as a Python float, or as a traced float64."""
    if type(value) in (float, np.float64):
        return float(value)
    array = as_array(value)
    if array.size != 1 or not (array.dtype.kind in "biuf" or hasattr(value, "denominator")):
        raise TypeError(
            f"Expected one real number, but got {reprlib.repr(value)}. A slope or a search needs "
            "a function that returns one number: add its outputs up, or see jacobian."
        )
    return as_floats(array, DOUBLE).reshape(()) if is_traced(array) else float(array.item())


def tree_map(f: Callable[..., Any], *nests: Any) -> Any:
    """Apply `f` to the matching arrays or numbers of `nests`, which have one structure.

    A nest is a number, an array, or tuples, lists and dicts of them. The result has the structure
    of the first. Dicts are matched by key, and a list will do where the first nest has an array.

    >>> tree_map(lambda w, g: w - g, {"bias": 5, "w": [1, 2]}, {"w": [1, 1], "bias": 2})
    {'bias': 3, 'w': [0, 1]}
    """

    def like(first: Any, other: Any) -> Any:
        if (structure := structure_of(other)) is None:
            return other
        if not np.ndim(first) or isinstance(other, dict):
            raise ValueError(
                f"Expected a number or an array, as in the first nest, but got "
                f"{describe(structure)}. Keep the same tuples, lists and dict keys throughout."
            )
        return as_array(other)

    if not callable(f):
        raise TypeError(
            f"Expected the function first, as in tree_map(abs, v), but got {reprlib.repr(f)}."
        )
    if not nests:
        raise TypeError("Expected one or more nests after the function, as in tree_map(abs, v).")
    return map_leaves(lambda first, *others: f(first, *(like(first, x) for x in others)), *nests)
