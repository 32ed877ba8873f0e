"""`NetRegressor` is a network that predicts quantities."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from funcnet.checks.targets import as_vector
from funcnet.data.scaling import Moments, Scale, check_size, scale_of
from funcnet.estimators.base import NetEstimator, can_go_by_epochs
from funcnet.estimators.tables import CheckedScore
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.nodes import Array


@dataclass(eq=False, repr=False)
class NetRegressor(CheckedScore, RegressorMixin, NetEstimator):  # type: ignore[misc]
    """`MLPRegressor`, with `dropout` and `standardize` besides, and any closure as `loss`.

    `loss`: "squared_error", "poisson", or `(predicted, expected) -> number`.

    >>> net = NetRegressor(activation="identity", solver="lbfgs", random_state=0)
    >>> net.fit([[1], [2], [3]], [1000, 2000, 3000]).predict([[4]]).round(-1)
    array([4000.])
    """

    loss: Any = "squared_error"
    hidden_layer_sizes: Any = (100,)
    activation: Any = "relu"

    _LOSSES = ("squared_error", "poisson")

    @available_if(can_go_by_epochs)  # type: ignore[untyped-decorator]
    @with_short_traceback
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train for one epoch on these rows."""
        return self._partial_fit(X, y, sample_weight)

    @with_short_traceback
    def predict(self, X: Any) -> Array:
        """The prediction for each row, in the targets' own units."""
        outputs = self._outputs(X)
        return outputs[:, 0] if outputs.shape[1] == 1 else outputs

    def _encoded(self, y: Array, weights: Array, fresh: bool, _: Any) -> tuple[Array, Array]:
        y = y.astype(float).reshape(len(y), -1)
        check_size("y", y)
        if self.loss == "poisson" and y.min() < 0:
            raise ValueError(f"Expected counts of 0 or more for poisson, but one is {y.min():g}.")
        output = "exp" if self.loss == "poisson" else "identity"
        if fresh:
            self.out_activation_ = output
        elif y.shape[1] != self.n_outputs_:
            raise ValueError(f"Expected {self.n_outputs_} targets a row, but got {y.shape[1]}.")
        elif output != self.out_activation_:
            raise ValueError(
                f"Expected a loss for the {self.out_activation_} output that training began with, "
                f"but got {self.loss!r}. To change to or from poisson, fit afresh."
            )
        return y, weights

    def _target_scale(self, moments: Moments) -> Scale:
        """The scale of the last layer's scores. Before `exp`, a shift divides by the mean."""
        shift, unit = scale_of(moments)
        if self.loss == "poisson":
            return Scale(np.log(np.where(shift > 0, shift, 1)), np.ones_like(unit))
        return Scale(
            shift, np.where(np.isfinite(unit), unit, 1e-6 * np.where(shift, abs(shift), 1))
        )

    def _targets_and_loss(self, y: Array, scale: Scale) -> tuple[Array, Any]:
        """Return the targets and any custom loss, which sees the targets in their own units."""
        if callable(self.loss):
            return y, lambda p, t: self.loss(p * scale.unit + scale.shift, t) / self._loss_unit
        return y / np.exp(scale.shift) if self.loss == "poisson" else scale.apply(y, float), None

    def _unit_of_loss(self, y: Array, scale: Scale) -> float:
        """Return the curvature of a user's loss, which divides it so `tol` serves any units."""
        guesses = (np.broadcast_to(scale.shift + k * scale.unit, y.shape) for k in (-1, 0, 1))
        with np.errstate(all="ignore"):
            low, middle, high = (float(self.loss(as_vector(p), as_vector(y))) for p in guesses)
        return bend if 1e-9 * abs(middle) < (bend := low + high - 2 * middle) < np.inf else 1.0

    def _score_of(self, outputs: Array, y: Array, weights: Array | None) -> float:
        shift, unit = self._scales[1] if callable(self.loss) else (0, 1)
        return float(r2_score(y, outputs * unit + shift, sample_weight=weights))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
