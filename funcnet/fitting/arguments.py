"""The arguments of `fit` and `training`, checked."""

from typing import Any

from funcnet.checks.data import check_counts, finite_rows
from funcnet.checks.guards import function, real_number, whole_number
from funcnet.checks.parts import Dataset, Tables, dataset, matched, named, shapes_of
from funcnet.fitting.recipe import Recipe
from funcnet.fitting.stopping import Stopping
from funcnet.symbolic.expression.nodes import Array, DType
from funcnet.symbolic.trees import leaves

# What other trainers and libraries call these options, and what to write here.
SLIPS = {
    **dict.fromkeys(("learning_rate", "lr", "rate"), "optimizer=adam({0}), or optimizer=sgd({0})"),
    "momentum": "optimizer=sgd(momentum={})",
    "weight_decay": "optimizer=adam(weight_decay={})",
    "dropout": "compose_left(relu, dropout({})) as an activation of the model",
    "validation_data": "validation=(inputs, targets)",
    "random_state": "seed={}",
    **dict.fromkeys(("epochs", "max_steps", "max_iter", "steps"), "fit(..., epochs={})"),
    **dict.fromkeys(("verbose", "progress"), "fit(..., progress=True)"),
}


def check_options(recipe: Recipe, stopping: Stopping, validation: Any) -> None:
    function("model", recipe.model, "make_neuron")
    function("loss", recipe.loss, "mean_squared_error")
    if recipe.penalty is not None:
        function("penalty", recipe.penalty, "lambda w: 0.01 * np.sum(w**2)")
    if recipe.clip is not None:
        real_number("clip", recipe.clip, strict=True)
    if stopping.patience is not None:
        whole_number("patience", stopping.patience)
    if stopping.patience and validation is None and not stopping.score:
        raise ValueError("patience needs held-out rows to judge by. Pass validation=(x, y) too.")


def tables_of(data: Dataset, sample_weight: Any) -> Tables:
    if sample_weight is not None:
        weights = normalized_weights(sample_weight, leaves(data.inputs)[0])
        if weights.min() < weights.max():
            return Tables(data.inputs, data.targets, weights)
    return Tables(data.inputs, data.targets, None)


def normalized_weights(sample_weight: Any, inputs: Array) -> Array:
    """Sample weights with a mean of 1, so that a batch's weighted loss estimates the whole's."""
    given = finite_rows("sample_weight", sample_weight)
    check_counts(inputs, given, "sample_weight")
    if given.size != len(given) or given.min() < 0 or not given.any():
        raise ValueError(
            f"Expected sample_weight as one number for each row, none negative and not all zero, "
            f"but got shape {given.shape}, from {given.min()} to {given.max()}."
        )
    weights: Array = given.reshape(-1) / given.mean(dtype=float)
    return weights


def held_out_rows(validation: Any, data: Dataset, dtype: DType) -> Dataset:
    if not isinstance(validation, (tuple, list)) or len(validation) != 2:
        raise TypeError(
            f"Expected validation=(inputs, targets), not a {type(validation).__name__}."
        )
    inputs, targets = map(matched, ("validation inputs", "validation targets"), validation, data)
    held_out = dataset(inputs, targets, dtype, "validation ", data.columns)
    wanted, came = (named("inputs", shapes_of(rows.inputs)) for rows in (data, held_out))
    for name in (name for name in wanted if came[name] != wanted[name]):
        raise ValueError(
            f"Expected validation rows of shape {wanted[name]}, as in training, but got "
            f"{came[name]} in {name}. Give both the same columns."
        )
    return held_out
