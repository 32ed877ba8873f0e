"""This trains an estimator, `e`, by scikit-learn's rules for when to stop."""

import math
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state

from funcnet.estimators.recipes import InverseScaling, trainer_of
from funcnet.fitting.epochs import Verdict, steps_per_epoch
from funcnet.fitting.runs import Run, check_weighable, normalized_weights
from funcnet.fitting.validation import Stopping
from funcnet.learn.state import State, changed, starting_state
from funcnet.native.compiled import fastest
from funcnet.nets.losses import Loss
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.gradient import value_and_gradient
from funcnet.symbolic.numbers import flatten
from funcnet.symbolic.quote import quoted
from funcnet.symbolic.trees import leaves, structure_of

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
        sample_weight = [] if self.weights is None else [normalized_weights(self.weights, self.x)]
        return [self.x, self.y, *sample_weight]


def batch_size_of(e: Any, rows: int) -> int:
    return (
        rows if e.solver == "lbfgs" else min(rows, 200 if e.batch_size == "auto" else e.batch_size)
    )


def by_lbfgs(e: Any, task: Task, weights: list[Array]) -> list[Array]:
    recipe = trainer_of(e, task.loss, InverseScaling(0), task.weight_of(len(task.x))).recipe
    if task.loss and task.weights is not None and np.ptp(task.weights):
        check_weighable(task.loss, recipe.model(weights), task.x, task.y)
    start, rebuild = flatten(weights)
    both = value_and_gradient(recipe.batch_loss)
    quick = fastest(quoted(lambda w: both(w, *task.batch()), (weights,), abstract=True), e.max_iter)

    def loss_and_slope(v: Array) -> tuple[float, Array]:
        loss, slopes = quick(rebuild(v))
        return loss, flatten(slopes)[0]

    limits = {"maxiter": e.max_iter, "maxfun": e.max_fun, "gtol": e.tol}
    found = minimize(loss_and_slope, start, jac=True, method="L-BFGS-B", options=limits)
    e.n_iter_, e.loss_ = min(found.nit, e.max_iter), found.fun * e._loss_unit
    if not found.success:
        message = f"lbfgs stopped before it converged ({found.message}). Raise max_iter."
        warnings.warn(message, ConvergenceWarning, stacklevel=5)
    return leaves(rebuild(found.x))


def starting_point(e: Any, weights: list[Array], rng: Any) -> State:
    """The estimator's state at these weights. A change of solver starts its memory afresh."""
    optimizer = trainer_of(e, None, InverseScaling(0), math.inf).recipe.optimizer
    if structure_of([optimizer.init(np.zeros(0))] * len(weights)) == structure_of(e._state.memory):
        return changed(e._state, weights=weights)
    return starting_state(weights, optimizer, int(check_random_state(rng).randint(2**31)))


def by_epochs(
    e: Any, task: Task, state: State, held_out: Task | None, once: bool
) -> Iterator[tuple[State, list[Array]]]:
    """Every few epochs, the state and the weights to keep. The curves go onto the estimator."""
    e.n_iter_, limit, scores = 0, 1 if once else e.max_iter, deque[float]()
    stopping, best = _stopping(e, held_out, scores), state.weights
    while True:
        run = _run(e, task, _with_best(e, state, best), held_out, stopping)
        for block in run.blocks(limit - e.n_iter_, every_state=False):
            for loss, verdict in zip(block.losses.tolist(), block.verdicts, strict=True):
                _record(e, loss, len(task.x), verdict, scores.popleft() if held_out else None)
            state = block.last_state()
            best = verdict.best_weights if e.early_stopping else state.weights
            yield changed(state, best_weights=None), leaves(best)
        run.check_ending(state)
        if verdict.out_of_patience:
            if _schedule(e) != "adaptive" or _rate(e) <= _LEAST_RATE:
                return
            e._rate_cuts, e._stale_epochs = e._rate_cuts + 1, 0
        if once:
            return
        if e.n_iter_ == limit:
            message = f"The loss was still falling after max_iter={limit} epochs. Raise max_iter."
            return warnings.warn(message, ConvergenceWarning, stacklevel=5)


def _schedule(e: Any) -> str:
    return str(e.learning_rate) if e.solver == "sgd" else "constant"


def _rate(e: Any) -> float:
    return float(e.learning_rate_init / 5 ** (e._rate_cuts if _schedule(e) == "adaptive" else 0))


def _stopping(e: Any, held_out: Task | None, scores: deque[float]) -> Stopping:
    """Judge by the validation score or by the training loss. Validation scores go into `scores`."""

    def score(loss: float, predicted: Array) -> float:
        if held_out:
            scores.append(e._score_of(predicted, held_out.y, held_out.weights))
        return scores[-1] if e.early_stopping else -loss

    patience = None if e.n_iter_no_change == math.inf else int(e.n_iter_no_change) + 1
    return Stopping(patience, e.tol, score)


def _with_best(e: Any, state: State, weights: Any) -> State:
    """The state, with the best that the estimator has seen, and how long ago it last gained."""
    if e.early_stopping and e.best_validation_score_ is not None:
        least = -e.best_validation_score_
    elif not e.early_stopping and e.best_loss_ is not None:
        least = e.best_loss_ / e._loss_unit
    else:
        return changed(state, best_weights=None)
    epoch = state.epoch - e._stale_epochs
    return changed(state, best_weights=weights, best_loss=least, best_epoch=epoch)


def _run(e: Any, task: Task, state: State, held_out: Task | None, stopping: Stopping) -> Run:
    rows, rate = len(task.x), InverseScaling(_rate(e))
    size = batch_size_of(e, rows)
    if _schedule(e) == "invscaling":
        rate = InverseScaling(
            rate.first, e.power_t, e.t_, state.step, rows, steps_per_epoch(rows, size)
        )
    return trainer_of(e, task.loss, rate, task.weight_of(size)).run(
        state,
        task.x,
        task.y,
        batch_size=size,
        shuffle=e.shuffle,
        sample_weight=task.weights,
        validation=(held_out.x, held_out.y) if held_out else None,
        validation_weight=held_out.weights if held_out else None,
        stopping=stopping,
    )


def _record(e: Any, loss: float, rows: int, verdict: Verdict, score: float | None) -> None:
    """Note one more epoch on the estimator."""
    assert verdict.best_loss is not None
    e.n_iter_, e.t_, e.loss_ = e.n_iter_ + 1, e.t_ + rows, loss * e._loss_unit
    e.loss_curve_.append(e.loss_)
    if score is not None:
        e.validation_loss_curve_.append(verdict.validation_loss * e._loss_unit)
        e.validation_scores_ = e.validation_scores_ or []
        e.validation_scores_.append(score)
    if e.verbose:
        scored = "" if score is None else f", validation score = {score:.6f}"
        print(f"Iteration {e.n_iter_}, loss = {e.loss_:.8f}{scored}")
    if e.early_stopping:
        e.best_validation_score_ = -verdict.best_loss
    else:
        gained = e.best_loss_ is None or e.best_loss_ / e._loss_unit - loss > e.tol
        e._stale_epochs = 0 if gained else e._stale_epochs + 1
        e.best_loss_ = verdict.best_loss * e._loss_unit
