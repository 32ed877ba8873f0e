"""These check the arguments of neurons, layers, networks and random numbers."""

import reprlib
from collections.abc import Mapping, Sequence, Sized
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from funcnet.checks.guards import Function, function, whole_number
from funcnet.symbolic.closures import NamedClosure
from funcnet.symbolic.expression.nodes import DOUBLE, INT, SINGLE, Array, DType, Shape, apply
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, listed
from funcnet.symbolic.tracing.draws import hashed
from funcnet.symbolic.tracing.trace import lift
from funcnet.symbolic.tracing.tracer import as_array, is_traced, traced
from funcnet.symbolic.tracing.whole import checked, converted_to
from funcnet.symbolic.trees import leaves

_WEIGHTS = {
    "bias": (0, "the bias as one number"),
    "weights": (1, "a list of weights"),
    "matrix": (2, "a matrix of (inputs + 1, outputs)"),
}

activation_function = partial(function, example="tanh")


def check_layers(matrices: Sequence[ArrayLike], activations: Sequence[Function]) -> None:
    if callable(activations) or isinstance(activations, str):
        name = getattr(activations, "__name__", None) or reprlib.repr(activations)
        raise TypeError(
            f"Expected activations as a list of functions, one for each layer, but got {name} "
            "alone. For two layers, write activations=(relu, softmax); for one, activations=[relu]."
        )
    for activation in activations:
        activation_function("each activation", activation)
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
    """Refuse to train a network that ends in a softmax of one score, which is always 1."""
    check_layers(matrices, activations)
    is_softmax = getattr(activations[-1], "__name__", None) == "softmax"
    if is_softmax and np.shape(matrices[-1])[1:] == (1,):
        raise ValueError(
            "Expected two or more outputs for softmax, but the last layer has one. Its softmax is "
            "always 1, so the loss doesn't depend on the weights. Use sigmoid for one output."
        )


def check_model(model: Function, weights: Any) -> None:
    """Refuse what can be seen to learn nothing, before any training."""
    if isinstance(model, NamedClosure) and model.maker == "network":
        check_last_layer(weights, model.arguments)


def floats(name: str, value: ArrayLike) -> Array:
    return as_floats(listed(value))


def several_scores(z: Array) -> None:
    if not z.ndim:
        raise ValueError("softmax needs several scores, but got one number. Use sigmoid for one.")


def own_weights(name: str, given: Any) -> Any:
    """Return a copy of a neuron's `weights` or `bias`, or of a layer's `matrix`, as floats."""
    if name == "bias" and type(given) in (int, float):
        return given  # a plain number leaves float32 weights in float32
    if name == "bias" and callable(given):
        raise TypeError(
            "Expected the bias second, but got a function. Name it: make_neuron(w, activation=f)."
        )
    array, (ndim, expected) = as_floats(given), _WEIGHTS[name]
    if array.ndim != ndim and (ndim or array.size != 1):
        raise ValueError(
            f"Expected {expected}, but got shape {array.shape}. "
            "make_neuron takes a list, make_layer a matrix, and network a list of matrices."
        )
    return array.copy() if ndim else array.reshape(()).copy()


def layer_sizes(name: str, sizes: Any) -> list[int]:
    if np.ndim(sizes) != 1 or len(sizes) < 2:
        raise ValueError(f"Expected two or more sizes, as in [inputs, outputs], not {sizes!r}.")
    return [whole_number("each size", n) for n in sizes]


def float_type(name: str, dtype: DTypeLike) -> DType:
    if np.dtype(dtype) not in (SINGLE, DOUBLE):
        raise ValueError(f"Expected dtype to be float32 or float64, not {np.dtype(dtype)}.")
    return np.dtype(dtype)


def on_examples(f: Function, weights: Array, *_: Any) -> Function:
    """Guard the closure of a neuron or a layer. Rows of examples go to it one at a time."""
    count = len(weights) - (weights.ndim == 2)

    def closure(inputs: ArrayLike, *more: Any) -> Any:
        if more:
            raise TypeError(
                f"Expected the inputs as one list, as in neuron([0, 1]), but got {1 + len(more)} "
                "arguments. Put brackets round them."
            )
        inputs = as_floats(listed(inputs), weights.dtype)
        inputs = inputs.reshape(1) if count == 1 and not inputs.ndim else inputs
        if inputs.shape[-1:] != (count,):
            raise ValueError(
                f"Expected {count} inputs, to match the weights, but got "
                f"{inputs.shape[-1] if inputs.ndim else 1} (shape {inputs.shape}). A neuron has "
                "a weight for each input; a layer's matrix has a row for each, and a bias row."
            )
        return f(inputs) if inputs.ndim == 1 else mapcar(closure, inputs)

    return closure


def on_matrices(model: Function, *activations: Function) -> Function:
    """Guard a network's model, which needs one matrix for each activation."""
    if not all(map(callable, activations)):
        raise TypeError(
            f"Expected each layer's activation as an argument, as in network(tanh, sigmoid), but "
            f"got {reprlib.repr(activations)[1:-1].rstrip(',')}. The sizes go to random_weights."
        )

    def checked(matrices: Sequence[ArrayLike]) -> Any:
        check_layers(matrices, activations)
        layers = model(matrices)
        if isinstance(layers, NamedClosure):  # one layer composes to itself
            return layers
        return NamedClosure(layers, layers, "compose_left", (layers.first, *layers.funcs))

    return checked


def on_images(f: Function, size: int, *, padding: int = 0, **_: int) -> Function:
    """Guard a closure of one image. Rows of images go to it one at a time."""
    least = size - 2 * padding

    def closure(image: ArrayLike) -> Any:
        image = as_floats(image)
        if image.ndim < 3 or min(image.shape[-3:-1]) < least:
            raise ValueError(
                f"Expected an image of (height, width, channels), at least {max(least, 1)} high "
                f"and wide, but got shape {image.shape}. For a grey image, write image[..., None]."
            )
        return f(image) if image.ndim == 3 else mapcar(closure, image)

    return closure


def as_key(key: Any) -> Array:
    """One int64 for a whole number or a tuple of them. Their count is hashed too."""
    numbers = [_whole(part, key) for part in (leaves(key) if isinstance(key, tuple) else [key])]
    return reduce(hashed, numbers, hashed(0, len(numbers)))


def _whole(part: Any, key: Any) -> Array:
    """Return a part of a key as int64. A whole float will do, since `compiled` passes seeds so."""
    number = as_array(part)
    if not number.ndim and is_traced(number):
        x = lift(number)
        if x.dtype.kind == "f":
            x = checked(apply("equal", x, apply("floor", x)), "fraction", x)
        return traced(converted_to(x, INT))
    is_real = not number.ndim and number.dtype.kind in "biuf"
    if not (is_real and abs(number) < 2**63 and number % 1 == 0):
        raise ValueError(
            f"Expected a key that is a whole number below 2**63, or a tuple of them, but got "
            f"{reprlib.repr(key)}. For many numbers at once, give a shape: normal(key, 100)."
        )
    return number.astype(INT)


def as_shape(shape: Any) -> Shape:
    return tuple(whole_number("each length", n, least=0) for n in np.atleast_1d(shape).tolist())
