"""The checks behind neurons and layers, kept apart so that their formulas stay in sight."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcnet.checks.options import function, whole_number
from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Array, DType
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats

_KINDS = ("the bias as one number", "a list of weights", "a matrix of (inputs + 1, outputs)")


def copy_of(weights: Array, *, ndim: int) -> Array:
    if not ndim and type(weights) in (int, float):
        return weights  # as it is, so that it leaves float32 weights in float32
    array = as_floats(weights)
    if array.ndim != ndim and (ndim or array.size != 1):
        raise ValueError(
            f"Expected {_KINDS[ndim]}, but got shape {array.shape}. "
            "make_neuron takes a list, make_layer a matrix, and network a list of matrices."
        )
    return array.copy() if ndim else array.reshape(()).copy()


def on_examples(f: Callable[[Array], Array], count: int, dtype: DType) -> Callable[[Array], Array]:
    """`f` takes one example of `count` inputs. The result also takes rows of them."""

    def closure(inputs: Array) -> Array:
        inputs = as_floats(inputs, dtype)
        inputs = inputs.reshape(1) if count == 1 and not inputs.ndim else inputs
        if inputs.shape[-1:] != (count,):
            raise ValueError(
                f"Expected {count} inputs, to match the weights, but got "
                f"{inputs.shape[-1] if inputs.ndim else 1} (shape {inputs.shape}). A neuron has "
                "a weight for each input; a layer's matrix has a row for each, and a bias row."
            )
        return f(inputs) if inputs.ndim == 1 else mapcar(closure, inputs)

    return closure


def check_layers(matrices: Sequence[Array], activations: Sequence[Any]) -> None:
    for activation in activations:
        function("each activation", activation, "tanh")
    if len(matrices) != len(activations) or not activations:
        raise ValueError(
            f"Expected one matrix for each of {len(activations)} activations, but got "
            f"{len(matrices)} matrices. Give each layer an activation, if only identity."
        )


def layer_sizes(sizes: Sequence[int], dtype: Any) -> list[int]:
    if np.dtype(dtype) not in (SINGLE, DOUBLE):
        raise ValueError(f"Expected dtype to be float32 or float64, not {np.dtype(dtype)}.")
    if np.ndim(sizes) != 1 or len(sizes) < 2:
        raise ValueError(f"Expected two or more sizes, as in [inputs, outputs], not {sizes!r}.")
    return [whole_number("each size", n) for n in sizes]
