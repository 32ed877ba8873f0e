"""Training an estimator by scikit-learn's rules for when to stop. `e` is the estimator."""

import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning

from funcnet.estimators.recipes import Rate, recipe_of, trainer_of
from funcnet.fitting.arguments import importance_of
from funcnet.fitting.batches import steps_per_epoch
from funcnet.learn.state import State
from funcnet.native.compiled import Native
from funcnet.nets.losses import Loss
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import value_and_gradient
from funcnet.symbolic.numbers import ravel
from funcnet.symbolic.quote import quoted

_LEAST_RATE = 1e-6  # at which the adaptive schedule gives up


class Task(NamedTuple):
    """Rows that are ready to train on, and the user's own loss if there is one."""

    x: Array
    y: Array
    weights: Array | None
    loss: Loss | None

    def weight_of(self, rows: int) -> float:
        return rows * (1 if self.weights is None else float(self.weights.mean()))

    def batch(self) -> list[Array]:
        importance = [] if self.weights is None else [importance_of(self.weights, self.x)]
        return [self.x, self.y, *importance]


def batch_size_of(e: Any, rows: int) -> int:
    return (
        rows if e.solver == "lbfgs" else min(rows, 200 if e.batch_size == "auto" else e.batch_size)
    )


def by_lbfgs(e: Any, task: Task, weights: list[Array]) -> list[Array]:
    recipe = recipe_of(e, task.loss, Rate(0), task.weight_of(len(task.x)))
    start, unravel = ravel(weights)
    both = value_and_gradient(recipe.batch_loss)
    native = Native(quoted(lambda w: both(w, *task.batch()), (weights,), blind=True))

    def loss_and_slope(v: Array) -> tuple[float, Array]:
        loss, slopes = native(unravel(v))
        return loss, ravel(slopes)[0]

    limits = {"maxiter": e.max_iter, "maxfun": e.max_fun, "gtol": e.tol}
    found = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=limits)
    e.n_iter_, e.loss_ = min(found.nit, e.max_iter), found.fun * e._loss_unit
    if not found.success:
        message = f"lbfgs stopped before it converged ({found.message}). Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=4)
    return unravel(found.x)  # type: ignore[no-any-return]


def by_epochs(
    e: Any, task: Task, state: State, held_out: Task | None, once: bool
) -> Iterator[tuple[State, list[Array]]]:
    """After each epoch, the state and the weights to keep. The curves go onto the estimator."""
    rows, rate, e.n_iter_ = len(task.x), e.learning_rate_init, 0
    size, limit, kept = batch_size_of(e, rows), 1 if once else e.max_iter, state.weights
    judge = held_out and _judge(e, held_out, kept)
    while True:
        falling = e.solver == "sgd" and e.learning_rate == "invscaling"
        fall = e.power_t, e.t_, state.step, rows, steps_per_epoch(rows, size)
        trainer = trainer_of(e, task.loss, Rate(rate, *fall * falling), task.weight_of(size))
        run = trainer.run(
            state, task.x, task.y, batch_size=size, shuffle=e.shuffle, sample_weight=task.weights
        )
        stale = 0
        for state, _ in run.epochs(limit - e.n_iter_):
            gain = _record(e, state.loss, rows, judge and judge(state.weights))
            kept = state.weights if gain > 0 or not e.early_stopping else kept
            yield state, kept
            if (stale := 0 if gain >= e.tol else stale + 1) > e.n_iter_no_change:
                break
        run.check_ending(state)
        adapts = e.solver == "sgd" and e.learning_rate == "adaptive" and rate > _LEAST_RATE
        if once or (stale > e.n_iter_no_change and not adapts):
            return
        if e.n_iter_ == limit:
            message = f"The loss was still falling after max_iter={limit} epochs. Raise max_iter."
            return warnings.warn(message, ConvergenceWarning, stacklevel=4)
        rate /= 5


def _judge(e: Any, rows: Task, weights: list[Array]) -> Callable[[Any], tuple[float, float]]:
    """A closure from weights to their loss, without the penalty, and their score on `rows`."""
    recipe = recipe_of(e, rows.loss, Rate(0), math.inf)

    def loss_and_outputs(w: list[Array]) -> tuple[Array, Array]:
        return recipe.batch_loss(w, *rows.batch()), recipe.model(w)(rows.x)

    both = Native(quoted(loss_and_outputs, (weights,), blind=True))

    def judge(weights: list[Array]) -> tuple[float, float]:
        loss, outputs = both(weights)
        return float(loss), float(e._score_of(outputs, rows.y, rows.weights))

    return judge


def _record(e: Any, loss: float, rows: int, validation: Any) -> float:
    """Note one more epoch, and give what it gained on the best before it."""
    loss *= e._loss_unit
    e.n_iter_, e.t_, e.loss_ = e.n_iter_ + 1, e.t_ + rows, loss
    e.loss_curve_.append(loss)
    if validation:
        e.validation_loss_curve_.append(validation[0] * e._loss_unit)
        e.validation_scores_.append(validation[1])
    if e.verbose:
        scored = f", validation score = {validation[1]:.6f}" if validation else ""
        print(f"Iteration {e.n_iter_}, loss = {loss:.8f}{scored}")
    if e.early_stopping:
        best = -np.inf if e.best_validation_score_ is None else e.best_validation_score_
        e.best_validation_score_ = max(best, validation[1])
        return float(validation[1] - best)
    best = np.inf if e.best_loss_ is None else e.best_loss_
    e.best_loss_ = min(best, loss)
    return float((best - loss) / e._loss_unit)
