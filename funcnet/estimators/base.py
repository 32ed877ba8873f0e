"""What both estimators do: check the rows, standardise them, train, and predict."""

import pickle
from dataclasses import replace
from typing import Any, NamedTuple, Self

import cloudpickle
import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from funcnet.estimators.parameters import Parameters, check_parameters, hidden_sizes
from funcnet.estimators.recipes import Rate, glorot_weights, model_of, recipe_of
from funcnet.estimators.scaling import (
    Moments,
    Scale,
    folded,
    moments_of,
    scale_of,
    unfolded,
    unscaled,
)
from funcnet.estimators.solvers import Task, batch_size_of, by_epochs, by_lbfgs
from funcnet.fitting.arguments import importance_of
from funcnet.learn.state import State, starting_state
from funcnet.symbolic.expression.nodes import Array

_MOST_CELLS = 1 << 30  # of a sparse matrix, which is made dense
_SETTLED = 200  # rows; until so many are seen, the scaling is too unsure to build into the weights


class Rows(NamedTuple):
    """Raw inputs, targets as columns of numbers, and sample weights."""

    x: Array
    y: Array
    weights: Array | None

    def at(self, chosen: Array) -> "Rows":
        return Rows(*(part if part is None else part[chosen] for part in self))


class NetEstimator(Parameters, BaseEstimator):  # type: ignore[misc]
    """Subclasses say how targets become numbers (`_encoded`) and are scaled (`_target_scale`)."""

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, X_val: Any = None, y_val: Any = None
    ) -> Self:
        """Train. Given `X_val` and `y_val`, also keep their loss and score after each epoch."""
        if X_val is not None and self.solver == "lbfgs":
            raise ValueError('lbfgs has no epochs to validate after. For X_val, use solver="adam".')
        fresh = not (self.warm_start and hasattr(self, "coefs_"))
        rng, rows = check_random_state(self.random_state), self._rows(X, y, sample_weight, fresh)
        start = self._afresh(rows, rng) if fresh else self._standard_weights()
        held_out = None if X_val is None else self._rows(X_val, y_val, None, False)
        if self.early_stopping and held_out is None and self.solver != "lbfgs":
            rows, held_out = self._split(rows, rng)
        if fresh:
            self._observe(rows)
        return self._train(rows, start, held_out, int(rng.randint(2**31)), once=False)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        if self.early_stopping:
            raise ValueError("partial_fit runs one epoch, so it needs early_stopping=False.")
        fresh, rng = not hasattr(self, "coefs_"), check_random_state(self.random_state)
        rows = self._rows(X, y, sample_weight, fresh, classes)
        start = self._afresh(rows, rng) if fresh else self._standard_weights()
        self._observe(rows)
        if self.t_ >= _SETTLED:  # the new scaling must leave what has been learnt as it is
            start = self._standard_weights()
        return self._train(rows, start, None, int(rng.randint(2**31)), once=True)

    def _rows(self, X: Any, y: Any, weights: Any, fresh: bool, classes: Any = None) -> Rows:
        check_parameters(self, self._LOSSES)
        options = {"multi_output": True, "y_numeric": not is_classifier(self), "reset": fresh}
        x, y = validate_data(self, X, y, accept_sparse="csr", dtype=(float, np.float32), **options)
        if weights is not None:
            weights = np.full(len(y), weights) if np.isscalar(weights) else np.asarray(weights)
            weights = importance_of(weights, y) * weights.mean(dtype=float)
        return Rows(_dense(x), *self._encoded(_dense(y), weights, fresh, classes))

    def _split(self, rows: Rows, rng: Any) -> tuple[Rows, Rows]:
        binary = is_classifier(self) and rows.y.shape[1] == 1
        options = {"test_size": self.validation_fraction, "stratify": rows.y if binary else None}
        kept, held = train_test_split(np.arange(len(rows.x)), random_state=rng, **options)
        if len(held) < 2:
            raise ValueError("Expected 2 or more validation rows. Raise validation_fraction.")
        return rows.at(kept), rows.at(held)

    def _afresh(self, rows: Rows, rng: Any) -> list[Array]:
        sizes = [rows.x.shape[1], *hidden_sizes(self.hidden_layer_sizes), rows.y.shape[1]]
        self.__dict__.pop("coefs_", None)  # if training fails, no old weights pass for new ones
        self.n_layers_, self.n_outputs_, self.t_ = len(sizes), sizes[-1], 0
        self.loss_curve_: list[float] = []
        self.validation_loss_curve_: list[float] = []
        self.validation_scores_: list[float] = []
        self._loss_unit = 1.0
        self.best_loss_ = self.best_validation_score_ = None
        self._moments: list[Moments | None] = [None, None]
        self._scales = unscaled(sizes[0]), unscaled(sizes[-1])
        self._state = State(glorot_weights(sizes, self.activation, rng), [])
        return self._state.weights  # type: ignore[no-any-return]

    def _observe(self, rows: Rows) -> None:
        if self.standardize:
            x = moments_of(rows.x, rows.weights, self._moments[0])
            y = None if is_classifier(self) else moments_of(rows.y, rows.weights, self._moments[1])
            self._moments = [x, y]
            self._scales = scale_of(x), self._target_scale(y) if y else self._scales[1]
            if y and callable(self.loss):
                self._loss_unit = self._unit_of_loss(rows.y, self._scales[1])

    def _raw_weights(self) -> list[Array]:
        return [np.vstack(pair) for pair in zip(self.coefs_, self.intercepts_, strict=True)]

    def _standard_weights(self) -> list[Array]:
        """Training goes on from `coefs_`, which a user may have changed."""
        return unfolded(self._raw_weights(), *self._scales, self._state.weights[0])

    def _keep(self, weights: list[Array]) -> None:
        matrices = folded(weights, *self._scales)
        self.coefs_, self.intercepts_ = [m[:-1] for m in matrices], [m[-1] for m in matrices]

    def _task(self, rows: Rows, dtype: type) -> Task:
        y, loss = self._targets_and_loss(rows.y, self._scales[1])
        return Task(self._scales[0].apply(rows.x, dtype), y, rows.weights, loss)

    def _train(self, rows: Rows, start: Any, held_out: Rows | None, seed: int, once: bool) -> Self:
        # Sampling standard numbers in batches is far noisier than rounding them to float32.
        sampled = batch_size_of(self, len(rows.x)) < len(rows.x)
        dtype = np.float32 if sampled and self.standardize and not callable(self.loss) else float
        task, kept = self._task(rows, dtype), [matrix.astype(dtype) for matrix in start]
        if self.solver == "lbfgs":
            self._keep(by_lbfgs(self, task, kept))
            return self
        state = starting_state(kept, recipe_of(self, None, Rate(0), np.inf).optimizer, seed)
        state = replace(self._state, weights=kept) if once and self._state.step else state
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
        x = _dense(validate_data(self, X, accept_sparse="csr", reset=False))
        return model_of(self.activation, self.out_activation_)(self._raw_weights())(x)

    def _targets_and_loss(self, y: Array, scale: Scale) -> tuple[Array, Any]:
        return y, self.loss if callable(self.loss) else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Plain pickle can't take a closure, so one goes as cloudpickle's bytes."""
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


def _dense(rows: Any) -> Array:
    if issparse(rows) and rows.shape[0] * rows.shape[1] > _MOST_CELLS:
        raise ValueError(
            f"Expected a sparse matrix of at most {_MOST_CELLS:,} cells, since it is made dense, "
            f"but got shape {rows.shape}. Reduce it with TruncatedSVD, or pass it in parts."
        )
    return rows.toarray() if issparse(rows) else rows
