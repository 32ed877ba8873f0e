"""Checks see through loops and steps, and a kept trace is never a stale one."""

import numpy as np
import pytest

import funcnet as fn
from funcnet.estimators import NetRegressor
from funcnet.fitting import quoting
from funcnet.native.run.rows import width_of

IDS = 10**8 + np.arange(6).reshape(2, 3)
TABLE = np.arange(8, dtype=np.float32)


def summed(w):
    return lambda ids: fn.fold(lambda h, i: h + w[i % 8], np.float32(0), ids)


def delayed(w):
    def cell(state, i):
        return state[0] + w[state[1] % 8], i

    return lambda ids: fn.fold(cell, (np.float32(0), 0 * ids[0]), ids)[0]


@pytest.mark.parametrize(("model", "sums"), [(summed, [3, 12]), (delayed, [1, 7])])
def test_ids_in_a_loop_are_not_rounded(model, sums):
    result = fn.fit(model, TABLE, IDS, sums, epochs=1)
    assert result.losses[0] == 0
    assert result.predict(IDS).tolist() == sums
    with pytest.raises(ValueError, match=r"below 2\*\*53"):
        result.predict([1, 2**53 + 1, 1])


def test_a_step_keeps_float64_ids_whole(run):
    def loss(w, ids, x):
        return np.sum(fn.mapcar(lambda i, x: w[i % 8] * x, ids, x))

    step, start = fn.make_step(loss, TABLE)
    assert run(lambda ids, x: step(start, ids, x).loss, IDS[1] * 1.0, np.ones(3)) == 12
    assert run(lambda ids: fn.fold(step, start, ids, np.ones((2, 3))).loss, IDS * 1.0) == 12


@pytest.mark.parametrize("train", [fn.gradient_train, fn.randomised_train])
def test_plain_trainers_refuse_a_model_that_ignores_its_weights(train):
    with pytest.raises(ValueError, match="doesn't depend on the weights"):
        train(lambda w: fn.make_neuron([0.5]), [0.5], [[1], [2]], [3, 6])


def test_a_loop_that_rounds_its_weights_is_refused():
    def model(w):
        return lambda xs: fn.fold(lambda h, x: np.floor(h + w * x), 0.0, xs)

    with pytest.raises(ValueError, match="have no slope"):
        fn.fit(model, 1.0, np.ones((2, 3)), [1, 2], epochs=1)


def test_lbfgs_refuses_to_weigh_a_loss_that_is_no_mean():
    net = NetRegressor(solver="lbfgs", loss=lambda p, y: np.sqrt(np.mean((p - y) ** 2)))
    with pytest.raises(ValueError, match="mean over rows"):
        net.fit([[1], [2], [3]], [1, 2, 4], sample_weight=[1, 2, 3])


def test_a_width_counts_what_is_inside_a_loop():
    def wide(xs):
        return fn.fold(lambda h, x: np.sum(np.sin(h + np.cos(x * np.arange(500.0)))), 0.0, xs)

    f = fn.quote(wide, np.ones(9))
    assert width_of(f.outputs, f.variables) == (500, 5000)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_adam_takes_any_finite_slope_and_shows_an_infinite_one(run, dtype):
    @np.errstate(invalid="ignore")
    def moved(slopes):
        adam, zeros = fn.adam(1.0), np.zeros(4, dtype)
        return adam.update(zeros, slopes, adam.init(zeros), 1)[0]

    most = np.finfo(dtype).max
    found = run(moved, np.array([most, -most, np.inf, np.nan], dtype))
    np.testing.assert_allclose(found, [-1, 1, np.nan, np.nan], rtol=1e-4)


def test_a_second_fit_reuses_the_step_only_if_all_is_as_it_was(monkeypatch):
    traced, trace = [], quoting._quoted_step
    monkeypatch.setattr(quoting, "_quoted_step", lambda *args: traced.append(1) or trace(*args))
    knobs = {"gain": np.ones(2), "loss": 1.0, "penalty": 0.0, "rate": 0.125}

    def step(optimizer):
        return fn.fit(
            lambda w: lambda x: w * (x @ knobs["gain"]),
            1.0,
            [[1.0, 0]],
            [0.0],
            epochs=1,
            loss=lambda p, y: knobs["loss"] * np.mean((p - y) ** 2),
            penalty=lambda w: knobs["penalty"] * w,
            optimizer=optimizer(),
        ).weights

    for optimizer in (lambda: fn.sgd(knobs["rate"]), lambda: fn.sgd(lambda _: knobs["rate"])):
        for name in knobs:
            knobs[name] += 0.25
            slope = 2 * knobs["loss"] * knobs["gain"][0] ** 2 + knobs["penalty"]
            assert step(optimizer) == pytest.approx(1 - knobs["rate"] * slope)
        traced.clear()
        step(optimizer)
        assert not traced


def test_a_second_least_squares_uses_its_own_data_and_fixed_weights():
    def line(w):
        return lambda t: w["slope"] * t + w["level"]

    t = np.arange(1.0, 5)
    for slope, level in [(2, 1), (-3, 5)]:
        held = {"level": level}
        found = fn.least_squares(
            line, {"slope": 0} | held, t, slope * t + level, bounds=(held, held)
        )
        assert found.weights == pytest.approx({"slope": slope, "level": level})
