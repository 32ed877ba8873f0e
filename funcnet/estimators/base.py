"""This does what both estimators do: check the rows, standardise them, train, and predict."""

import pickle
from typing import Any, NamedTuple, Self

import cloudpickle
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin, is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from funcnet.data.scaling import Moments, check_size, moments_of, scale_of
from funcnet.data.tables import in_order
from funcnet.estimators.parameters import Parameters, check_parameters, hidden_sizes
from funcnet.estimators.recipes import glorot_weights, model_of
from funcnet.estimators.solvers import Task, batch_size_of, by_epochs, by_lbfgs, starting_point
from funcnet.estimators.tables import (
    check_unmasked,
    checked_examples,
    checked_inputs,
    folded,
    unfolded,
    unscaled,
    winsorized,
)
from funcnet.fitting.runs import normalized_weights
from funcnet.learn.state import State
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.tracing.rows import columns_of
from funcnet.symbolic.trees import leaves

ALL_IN_Y = object()  # as `classes`: just those that the targets hold
_SETTLED = 200  # rows; until so many are seen, the scaling is too unsure to build into the weights


class Samples(NamedTuple):
    """Raw inputs, targets as columns of numbers, and sample weights."""

    x: Array
    y: Array
    weights: Array | None

    def at(self, chosen: Array) -> "Samples":
        weights = None if self.weights is None else self.weights[chosen]
        return Samples(self.x[chosen], self.y[chosen], weights)


class NetEstimator(Parameters, BaseEstimator):  # type: ignore[misc]
    """The base of both estimators.

    Subclasses say how targets become numbers, how those are scaled, and what the loss is.
    """

    _state: State
    # Where the adaptive schedule stands, for `partial_fit` to go on from.
    _rate_cuts = 0
    _stale_epochs = 0
    _unsettled = False  # whether the scaling rests on a few rows of a stream

    @with_short_traceback
    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train. Given `X_val` and `y_val`, also keep their loss and score after each epoch."""
        if X_val is not None and self.solver == "lbfgs":
            raise ValueError('lbfgs has no epochs to validate after. For X_val, use solver="adam".')
        fresh = not (self.warm_start and hasattr(self, "coefs_"))
        rng = check_random_state(self.random_state)
        rows = self._rows(X, y, sample_weight, fresh, classes=ALL_IN_Y)
        if fresh:
            self._initialize(rows, rng)
        if set(columns_of(y_val) or ()) & set(columns_of(y) or ()):
            y_val = in_order(y_val, columns_of(y), "y_val")
        held_out = None if X_val is None else self._rows(X_val, y_val, None, False)
        if self.early_stopping and held_out is None and self.solver != "lbfgs":
            rows, held_out = self._split(rows, rng)
        self._observe(rows)
        start = leaves(self._state.weights) if fresh else self._standard_weights()
        # A warm start keeps only the weights. The best loss may have been on other rows.
        self._state, self._unsettled = State(start, []), False
        self.best_loss_ = self.best_validation_score_ = None
        self._rate_cuts = self._stale_epochs = 0
        return self._train(rows, start, held_out, rng, once=False)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit runs one epoch, so it needs early_stopping=False.")
        fresh, rng = not hasattr(self, "coefs_"), self.random_state
        rows = self._rows(X, y, sample_weight, fresh, classes)
        self._unsettled = fresh or (self._unsettled and self.t_ < _SETTLED)
        if fresh:
            start = self._initialize(rows, rng := check_random_state(rng))
        elif self._unsettled:
            start = self._standard_weights()
        self._observe(rows)
        if not self._unsettled:  # the new scaling must change no prediction
            start = self._standard_weights()
        return self._train(rows, start, None, rng, once=True)

    def _rows(self, X: Any, y: Any, weights: Any, fresh: bool, classes: Any = None) -> Samples:
        check_parameters(self, self._LOSSES)
        x, y = checked_examples(self, X, y, fresh)
        check_unmasked(sample_weight=weights)
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else np.asarray(weights)
            weights = normalized_weights(weights, y) * weights.mean(dtype=float)
        check_size("X", x)
        return Samples(x, *self._encoded(y, weights, fresh, classes))

    def _split(self, rows: Samples, rng: Any) -> tuple[Samples, Samples]:
        binary = is_classifier(self) and rows.y.shape[1] == 1
        options = {"test_size": self.validation_fraction, "stratify": rows.y if binary else None}
        kept, held = train_test_split(np.arange(len(rows.x)), random_state=rng, **options)
        if len(held) < 2:
            raise ValueError("Expected 2 or more validation rows. Raise validation_fraction.")
        return rows.at(kept), rows.at(held)

    def _initialize(self, rows: Samples, rng: Any) -> list[Array]:
        sizes = [rows.x.shape[1], *hidden_sizes(self.hidden_layer_sizes), rows.y.shape[1]]
        self.__dict__.pop("coefs_", None)  # if training fails, no old weights pass for new ones
        self.n_layers_, self.n_outputs_, self.t_ = len(sizes), sizes[-1], 0
        self.loss_curve_: list[float] = []
        self.validation_loss_curve_: list[float] = []
        self.validation_scores_: list[float] | None = None
        self._loss_unit = 1.0
        self.best_loss_ = self.best_validation_score_ = None
        self._moments: list[Moments | None] = [None, None]
        self._scales = unscaled(sizes[0]), unscaled(sizes[-1])
        self._rate_cuts = self._stale_epochs = 0
        self._state = State(weights := glorot_weights(sizes, self.activation, rng), [])
        return weights

    def _observe(self, rows: Samples) -> None:
        if self.standardize:
            x = moments_of(rows.x, rows.weights, self._moments[0])
            y = None
            if isinstance(self, RegressorMixin):
                y = moments_of(winsorized(rows.y, rows.weights), rows.weights, self._moments[1])
            self._moments = [x, y]
            self._scales = scale_of(x), self._target_scale(y) if y else self._scales[1]
            if y and callable(self.loss):
                self._loss_unit = self._unit_of_loss(rows.y, self._scales[1])

    def _raw_weights(self) -> list[Array]:
        pairs = zip(self.coefs_, self.intercepts_, strict=True)
        return [np.concatenate([matrix, [biases]]) for matrix, biases in pairs]

    def _standard_weights(self) -> list[Array]:
        """Return `coefs_`, which a user may have changed, as weights for standardised data."""
        return unfolded(self._raw_weights(), *self._scales, leaves(self._state.weights)[0])

    def _keep(self, weights: list[Array]) -> None:
        matrices = folded(weights, *self._scales)
        self.coefs_, self.intercepts_ = [m[:-1] for m in matrices], [m[-1] for m in matrices]

    def _task(self, rows: Samples, dtype: type) -> Task:
        y, loss = self._targets_and_loss(rows.y, self._scales[1])
        return Task(self._scales[0].apply(rows.x, dtype), y, rows.weights, loss)

    def _train(
        self, rows: Samples, start: Any, held_out: Samples | None, rng: Any, once: bool
    ) -> Self:
        # Sampling standard numbers in batches is far noisier than rounding them to float32.
        sampled = batch_size_of(self, len(rows.x)) < len(rows.x)
        dtype = np.float32 if sampled and self.standardize and not callable(self.loss) else float
        task, kept = self._task(rows, dtype), [matrix.astype(dtype) for matrix in start]
        if self.solver == "lbfgs":
            self._keep(by_lbfgs(self, task, kept))
            return self
        state = starting_point(self, kept, rng)
        epochs = by_epochs(self, task, state, held_out and self._task(held_out, dtype), once)
        try:
            for self._state, kept in epochs:  # noqa: B007
                pass
        except KeyboardInterrupt:
            self._keep(kept)
            raise
        self._keep(kept)
        return self

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self, "coefs_")
        x = checked_inputs(self, X)
        with np.errstate(over="ignore", invalid="ignore"):
            outputs: Array = model_of(self.activation, self.out_activation_)(self._raw_weights())(x)
        if not np.isfinite(outputs).all():
            check_size("X", x)
        return outputs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return the state, with closures as cloudpickle's bytes, since pickle can't take them."""
        state = super().__getstate__()
        return {name: _ByValue(x) if callable(x) else x for name, x in state.items()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({k: x.f if isinstance(x, _ByValue) else x for k, x in state.items()})


class _ByValue(NamedTuple):
    f: Any

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return pickle.loads, (cloudpickle.dumps(self.f),)


def can_go_by_epochs(estimator: NetEstimator) -> bool:
    return estimator.solver != "lbfgs"
