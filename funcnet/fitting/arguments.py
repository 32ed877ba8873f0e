"""The arguments of `fit` and `training`, checked."""

from typing import Any

from funcnet.checks.data import Examples, check_counts, examples, finite_rows
from funcnet.checks.options import function, real_number, whole_number
from funcnet.fitting.recipe import Recipe
from funcnet.fitting.stopping import Stopping
from funcnet.symbolic.expression.nodes import Array, DType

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


def tables_of(data: Examples, sample_weight: Any) -> list[Array]:
    """Inputs, targets, and the rows' importance if it differs."""
    importance = None if sample_weight is None else importance_of(sample_weight, data.inputs)
    if importance is None or importance.min() == importance.max():
        return [data.inputs, data.targets]
    return [data.inputs, data.targets, importance]


def importance_of(sample_weight: Any, inputs: Array) -> Array:
    """Sample weights with a mean of 1, so that a batch's weighted loss estimates the whole's."""
    given = finite_rows("sample_weight", sample_weight)
    check_counts(inputs, given, "sample_weight")
    if given.size != len(given) or given.min() < 0 or not given.any():
        raise ValueError(
            f"Expected sample_weight as one number for each row, none negative and not all zero, "
            f"but got shape {given.shape}, from {given.min()} to {given.max()}."
        )
    importance: Array = given.reshape(-1) / given.mean(dtype=float)
    return importance


def held_out_rows(validation: Any, data: Examples, dtype: DType) -> Examples:
    if not isinstance(validation, (tuple, list)) or len(validation) != 2:
        raise TypeError(
            f"Expected validation=(inputs, targets), not a {type(validation).__name__}."
        )
    held_out = examples(validation[0], validation[1], dtype, "validation ", data.columns)
    if held_out.inputs.shape[1:] != data.inputs.shape[1:]:
        raise ValueError(
            f"Expected validation rows of shape {data.inputs.shape[1:]}, as in training, but got "
            f"{held_out.inputs.shape[1:]}. Give both the same columns."
        )
    return held_out
