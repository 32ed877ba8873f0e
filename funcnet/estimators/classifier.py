"""`NetClassifier` is a network that picks classes."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d, compute_sample_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import type_of_target

from funcnet.data.scaling import Scale
from funcnet.estimators.base import ALL_IN_Y, NetEstimator, can_go_by_epochs
from funcnet.estimators.tables import CheckedScore
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.nodes import Array


@dataclass(eq=False, repr=False)
class NetClassifier(CheckedScore, ClassifierMixin, NetEstimator):  # type: ignore[misc]
    """`MLPClassifier`, with `loss`, `class_weight`, `dropout` and `standardize` besides.

    `loss`: "log_loss", or a closure of probabilities and one-hot rows (vectors for two classes).
    `class_weight`: "balanced", or a dict from class to weight.

    >>> net = NetClassifier(solver="lbfgs", random_state=0)
    >>> net.fit([[1000], [2000], [8000], [9000]], ["low", "low", "high", "high"]).predict([[7500]])
    array(['high'], dtype='<U4')
    """

    hidden_layer_sizes: Any = (100,)
    activation: Any = "relu"
    _: KW_ONLY
    loss: Any = "log_loss"
    class_weight: Any = None

    _LOSSES = ("log_loss",)

    @available_if(can_go_by_epochs)  # type: ignore[untyped-decorator]
    @with_short_traceback
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, classes: Any = None) -> Self:
        """Train for one epoch on these rows. The first call needs all the `classes`."""
        if not hasattr(self, "coefs_") and classes is None:
            raise ValueError("Expected classes on the first call to partial_fit: every label.")
        if self.class_weight == "balanced":
            raise ValueError(
                'class_weight="balanced" needs all the rows at once. For partial_fit, pass a dict.'
            )
        return self._partial_fit(X, y, sample_weight, classes)

    @with_short_traceback
    def predict_proba(self, X: Any) -> Array:
        """For each row, the probability of each of `classes_`."""
        p = self._outputs(X)
        if p.shape[1] > 1:
            return p
        return np.hstack([1 - p, p]) if len(self.classes_) > 1 else np.ones_like(p)

    @with_short_traceback
    def predict_log_proba(self, X: Any) -> Array:
        """The log of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @with_short_traceback
    def predict(self, X: Any) -> Array:
        """Each row's likeliest class; for several labels, 0 or 1 for each."""
        chosen = self._chosen(self._outputs(X))
        if chosen.ndim > 1:
            return chosen.astype(int)
        labels: Array = self.classes_[np.minimum(chosen, len(self.classes_) - 1)]
        return labels

    def _chosen(self, outputs: Array) -> Array:
        if self.out_activation_ == "softmax":
            return np.asarray(outputs.argmax(axis=1))
        return outputs > 0.5 if outputs.shape[1] > 1 else (outputs[:, 0] > 0.5).astype(int)

    def _targets_and_loss(self, y: Array, scale: Scale) -> tuple[Array, Any]:
        """Return the targets and any custom loss. Labels gather faster than one-hot rows."""
        if callable(self.loss):
            return y, self.loss
        return self._chosen(y) if self.out_activation_ == "softmax" else y, None

    def _score_of(self, outputs: Array, y: Array, weights: Array | None) -> float:
        expected = y if y.ndim == 1 else self._chosen(y)
        right = (self._chosen(outputs) == expected).reshape(len(y), -1).all(axis=1)
        return float(np.average(right, weights=weights))

    def _encoded(self, y: Array, weights: Array, fresh: bool, classes: Any) -> tuple[Array, Array]:
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
        if fresh or y.ndim > 1 or y.dtype.kind not in "biuU":
            _check_labels(y)
        found = np.arange(y.shape[1]) if y.ndim > 1 else np.unique(y)
        given = (
            found if classes is None or classes is ALL_IN_Y or y.ndim > 1 else np.unique(classes)
        )
        if fresh:
            self.classes_ = given
            self.out_activation_ = "softmax" if y.ndim == 1 and len(given) > 2 else "logistic"
        elif (y.ndim > 1) != (self.out_activation_ == "logistic" and self.n_outputs_ > 1):
            raise ValueError(
                f"Expected labels in the form that training began with, but got shape {y.shape}. "
                "To change between one class a row and a column for each label, fit afresh."
            )
        known = set(self.classes_.tolist())
        if not known >= set(found.tolist()) or (classes is not None and set(given) != known):
            raise ValueError(
                f"Expected the classes {self.classes_} that training began with, but the labels "
                f"given are {np.union1d(given, found)}. To learn others, fit afresh. "
                "To go on with only some of them, use partial_fit."
            )
        if self.class_weight is not None:
            weights = _class_weights(self.class_weight, y, known) * (
                1 if weights is None else weights
            )
        if y.ndim > 1:
            return y > 0, weights
        places = np.searchsorted(self.classes_, y).reshape(-1, 1)
        return places == (np.arange(len(known)) if len(known) > 2 else 1), weights

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


def _check_labels(y: Array) -> None:
    kind = type_of_target(y, input_name="y", raise_unknown=True)
    if kind not in ("binary", "multiclass", "multilabel-indicator"):
        raise ValueError(
            f"Unknown label type: {kind}. Expected one class for each row, or a column of 0s "
            "and 1s for each label. For quantities, use NetRegressor."
        )


def _class_weights(given: Any, y: Array, classes: set[Any]) -> Array:
    if not isinstance(given, dict) or y.ndim > 1:
        return np.asarray(compute_sample_weight(given, y))
    if not set(given) <= classes:
        raise ValueError(f"Expected class_weight for classes among {classes}, but got {given}.")
    return np.array([given.get(label, 1.0) for label in y.tolist()])
