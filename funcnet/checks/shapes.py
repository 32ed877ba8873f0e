"""The guards round neurons, layers and networks."""

import reprlib
from collections.abc import Callable, Mapping, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from toolz import compose_left

from funcnet.checks.closures import Made, MadeModel
from funcnet.checks.guards import Formula, Function, guarding
from funcnet.checks.options import function, whole_number
from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Array, DType
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats

_KINDS = ("the bias as one number", "a list of weights", "a matrix of (inputs + 1, outputs)")


def guard_neuron(formula: Formula) -> Formula:
    """Copies the weights, checks shapes, and lets the neuron take rows."""

    @guarding(formula)
    def guarded(weights: ArrayLike, bias: ArrayLike, activation: Function) -> Function:
        weights = _copy_of(weights, ndim=1)
        # A plain number stays as it is, so that it leaves float32 weights in float32.
        bias = bias if type(bias) in (int, float) else _copy_of(bias, ndim=0)
        arguments = weights, bias, function("activation", activation, "tanh")
        neuron = _on_examples(formula(*arguments), len(weights), weights.dtype)
        return Made(neuron, guarded, arguments)

    return guarded


def guard_layer(formula: Formula) -> Formula:
    """Copies the matrix, checks shapes, and lets the layer take rows."""

    @guarding(formula)
    def guarded(matrix: ArrayLike, activation: Function) -> Function:
        matrix = _copy_of(matrix, ndim=2)
        arguments = matrix, function("activation", activation, "tanh")
        layer = _on_examples(formula(*arguments), len(matrix) - 1, matrix.dtype)
        return Made(layer, guarded, arguments)

    return guarded


def guard_network(formula: Formula) -> Formula:
    """Checks that there is one matrix for each activation."""

    @guarding(formula)
    def guarded(*activations: Function) -> Function:
        def model(matrices: Sequence[ArrayLike]) -> Function:
            check_layers(matrices, activations)
            layers = formula(*activations)(matrices)
            if isinstance(layers, Made):  # one layer composes to itself
                return layers
            return Made(layers, compose_left, (layers.first, *layers.funcs))

        return MadeModel(model, guarded, activations)

    return guarded


def guard_sizes(formula: Formula) -> Formula:
    @guarding(formula)
    def guarded(sizes: Sequence[int], *, seed: int, dtype: DTypeLike) -> Any:
        if np.dtype(dtype) not in (SINGLE, DOUBLE):
            raise ValueError(f"Expected dtype to be float32 or float64, not {np.dtype(dtype)}.")
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"Expected two or more sizes, as in [inputs, outputs], not {sizes!r}.")
        sizes = [whole_number("each size", n) for n in sizes]
        return formula(sizes, seed=whole_number("seed", seed, least=0), dtype=dtype)

    return guarded


def _copy_of(weights: ArrayLike, *, ndim: int) -> Array:
    array = as_floats(weights)
    if array.ndim != ndim and (ndim or array.size != 1):
        raise ValueError(
            f"Expected {_KINDS[ndim]}, but got shape {array.shape}. "
            "make_neuron takes a list, make_layer a matrix, and network a list of matrices."
        )
    return array.copy() if ndim else array.reshape(()).copy()


def _on_examples(f: Callable[[Array], Array], count: int, dtype: DType) -> Function:
    """`f` takes one example of `count` inputs. The result also takes rows of them."""

    def closure(inputs: ArrayLike) -> Any:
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


def check_layers(matrices: Sequence[ArrayLike], activations: Sequence[Function]) -> None:
    if callable(activations) or isinstance(activations, str):
        name = getattr(activations, "__name__", None) or reprlib.repr(activations)
        raise TypeError(
            f"Expected activations as a list of functions, one for each layer, but got {name} "
            "alone. For two layers, write activations=(relu, softmax); for one, activations=[relu]."
        )
    for activation in activations:
        function("each activation", activation, "tanh")
    if isinstance(matrices, Mapping) or not isinstance(matrices, Sized):
        raise TypeError(
            f"Expected a list of matrices as the weights, but got {reprlib.repr(matrices)}. "
            "See random_weights; of a Fit, take .weights."
        )
    if len(matrices) != len(activations) or not len(activations):
        raise ValueError(
            f"Expected one matrix for each of {len(activations)} activations, but got "
            f"{len(matrices)} matrices. Give each layer an activation, if only identity."
        )


def check_last_layer(matrices: Sequence[ArrayLike], activations: Sequence[Function]) -> None:
    """For training only: a softmax of one score is sound as a part, such as a gate of one."""
    check_layers(matrices, activations)
    is_softmax = getattr(activations[-1], "__name__", None) == "softmax"
    if is_softmax and np.shape(matrices[-1])[1:] == (1,):
        raise ValueError(
            "Expected two or more outputs for softmax, but the last layer has one. Its softmax is "
            "always 1, so the loss doesn't depend on the weights. Use sigmoid for one output."
        )


def check_model(model: Function, weights: Any) -> None:
    """Refuse what can be seen to learn nothing, before any training."""
    if isinstance(model, MadeModel):
        check_last_layer(weights, model.arguments)
