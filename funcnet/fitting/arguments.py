"""The arguments of `fit` and `training`, checked."""

from typing import Any

from funcnet.checks.data import Examples, check_counts, examples, finite_rows
from funcnet.checks.options import function, real_number, whole_number
from funcnet.fitting.stopping import Stopping
from funcnet.learn.step import Recipe
from funcnet.symbolic.expression.nodes import Array, DType


def check_options(recipe: Recipe, stopping: Stopping, validation: Any) -> None:
    function("model", recipe.model, "make_neuron")
    if recipe.penalty is not None:
        function("penalty", recipe.penalty, "lambda w: 0.01 * np.sum(w**2)")
    if recipe.clip is not None:
        real_number("clip", recipe.clip, strict=True)
    if stopping.patience is not None:
        whole_number("patience", stopping.patience)
    if stopping.patience and validation is None and not stopping.score:
        raise ValueError("patience needs held-out rows to judge by. Pass validation=(x, y) too.")


def tables_of(data: Examples, sample_weight: Any) -> list[Array]:
    """Inputs, targets, and the rows' importance if they have any."""
    if sample_weight is None:
        return [data.inputs, data.targets]
    return [data.inputs, data.targets, importance_of(sample_weight, data.inputs)]


def importance_of(sample_weight: Any, inputs: Array) -> Array:
    """Sample weights with a mean of 1, so that a batch's weighted loss estimates the whole's."""
    given = finite_rows("sample_weight", sample_weight)
    check_counts(inputs, given, "sample_weight")
    if given.size != len(given) or given.min() < 0 or not given.any():
        raise ValueError(
            f"Expected sample_weight as one number for each row, none negative and not all zero, "
            f"but got shape {given.shape}, from {given.min()} to {given.max()}."
        )
    return given.reshape(-1) / given.mean(dtype=float)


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
