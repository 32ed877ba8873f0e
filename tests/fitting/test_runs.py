"""The entry that `fit` shares with the estimators."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.fitting.epochs import evaluated_steps
from funcnet.fitting.quoting import Recipe
from funcnet.fitting.runs import Trainer
from funcnet.fitting.validation import Stopping

X, Y = fn.rectangles(40)


def trainer(model=fn.make_neuron):
    return Trainer(Recipe(model, fn.mean_squared_error, fn.sgd()))


def epochs_of(run, limit):
    for block in run.blocks(limit, every_state=True):
        yield from zip(block.states(), block.verdicts or [None] * len(block.losses), strict=True)


@pytest.mark.parametrize(("tol", "epochs", "best"), [(0, 7, 5), (0.5, 4, 4)])
def test_a_gain_within_tol_is_a_new_best_but_uses_up_patience(tol, epochs, best):
    scores = iter([1, 2, 2.1, 2.2, 9, 0, 0, 0])
    stopping = Stopping(patience=2, tol=tol, score=lambda loss, predicted: next(scores))
    run = trainer().run(np.zeros(4), X, Y, batch_size=8, stopping=stopping)
    states, verdicts = zip(*epochs_of(run, 100), strict=True)
    assert [each.out_of_patience for each in verdicts] == [False] * (epochs - 1) + [True]
    assert_array_equal(states[-1].best_weights, states[best - 1].weights)


def test_a_score_sees_the_predictions_and_validation_rows_can_be_weighted():
    stopping = Stopping(score=lambda loss, predicted: predicted.sum() - loss)
    options = {"validation": (X, Y), "validation_weight": np.arange(40), "stopping": stopping}
    for state, verdict in epochs_of(trainer().run(np.zeros(4), X, Y, batch_size=8, **options), 3):
        predicted = X @ state.weights
        assert_allclose(verdict.score, predicted.sum() - state.loss)
        assert_allclose(state.validation_loss, np.average((predicted - Y) ** 2, weights=range(40)))


def test_unshuffled_batches_go_in_order_and_a_kept_trainer_traces_no_more(capsys):
    kept = trainer(lambda w: print("called") or fn.make_neuron(w))
    w = state = np.zeros(4)
    counts = []
    for _ in range(3):
        ((state, _),) = epochs_of(kept.run(state, X, Y, batch_size=20, shuffle=False), 1)
        counts.append(capsys.readouterr().out.count("called"))
        for x, y in ((X[:20], Y[:20]), (X[20:], Y[20:])):
            w = w - 0.1 * 2 * x.T @ (x @ w - y) / 20
    assert_allclose(state.weights, w)
    assert counts == [2, 0, 0]


def test_a_small_step_compiles_at_once_and_a_huge_one_waits():
    def waits(model):
        return evaluated_steps(trainer(model).run(1.0, [1], [1], batch_size=1).loop.step.outputs())

    assert waits(lambda w: lambda x: w * x) == 0
    assert waits(lambda w: lambda x: sum(np.sin(w * x + i) for i in range(700))) > 100


def test_fit_starts_afresh_from_the_weights_of_a_fit():
    first = fn.fit(fn.make_neuron, [0.0] * 4, X, Y, epochs=2)
    second, same = (fn.fit(fn.make_neuron, w, X, Y, epochs=1) for w in (first, first.weights))
    assert (second.weights, second.state.epoch) == (same.weights, 1)


def test_fit_runs_the_models_python_only_as_often_as_one_quote_does(capsys):
    def model(w):
        print("called")
        return fn.make_neuron(w)

    fn.quote(lambda w, x: model(w)(x), np.zeros(4), X[0])
    once = capsys.readouterr().out
    fn.fit(model, np.zeros(4), X, Y, epochs=2, validation=(X, Y)).predict(X)
    assert capsys.readouterr().out == once
