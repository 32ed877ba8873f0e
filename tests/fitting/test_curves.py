import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, lsq_linear

import funcnet as fn

pytestmark = pytest.mark.filterwarnings("error")

T = np.linspace(0.1, 10, 60)
# A formula, its inputs, the true weights, and a poor start.
CURVES = {
    "far scales": (lambda t, a, k: a * np.exp(-k * t), T * 2e8, [1e5, 1e-9], [1e3, 2e-8]),
    "tiny values": (lambda t, a, k: a * np.exp(-k * t), T, [3e-12, 0.4], [1, 1]),
    "from zero": (lambda t, a, b: a + b * t, T, [1e5, 1e-3], [0, 0]),
    "rational": (lambda t, a, b, c: (a + b * t) / (1 + c * t * t), T, [2, 300, 0.05], [1, 1, 1]),
    "gaussians": (
        lambda t, a, m, b, n, s: a * np.exp(-((t - m) ** 2) * s) + b * np.exp(-((t - n) ** 2) * s),
        T,
        [100, 3, 40, 6.5, 0.8],
        [10, 2, 10, 8, 0.3],
    ),
    "logistic": (
        lambda c, low, high, half, slope: low + (high - low) / (1 + (c / half) ** slope),
        np.append(0, np.geomspace(1e-11, 1e-6, 30)),
        [50, 1e5, 3e-9, 1.3],
        [0, 1e4, 1e-7, 1],
    ),
}


def model_of(formula):
    return lambda w: lambda t: formula(t, *w)


def unquotable(formula):
    return lambda w: model_of(formula)([np.float64(float(each)) for each in w])


def line(t, a, b):
    return a + b * t


def decay(t, a, k):
    return a * np.exp(-k * t)


NOISY = decay(T, 5, 0.5) + np.sin(50 * T) / 20


@pytest.mark.parametrize(("formula", "t", "truth", "start"), CURVES.values(), ids=CURVES)
@pytest.mark.parametrize("noise", [0, 1e-3])
@pytest.mark.parametrize("make", [model_of, unquotable])
def test_six_digits_from_a_poor_start(formula, t, truth, start, noise, make):
    """Noise that is at right angles to every slope leaves the minimum exactly at the truth."""
    exact = formula(t, *truth)
    slopes = fn.jacobian(lambda w: formula(t, *w))(np.array(truth, float))
    basis, drawn = np.linalg.qr(slopes)[0], np.random.default_rng(0).normal(size=len(t))
    y = exact + noise * np.ptp(exact) * (drawn - basis @ (basis.T @ drawn))
    assert_allclose(fn.least_squares(make(formula), start, t, y).weights, truth, rtol=1e-6)


@pytest.mark.parametrize("size", [1e-100, 1e-15, 1e15, 1e30, 1e140])
@pytest.mark.parametrize("bounds", [None, (0, np.inf)])
@pytest.mark.parametrize(("formula", "start"), [(line, [0, 0]), (line, [1, 1]), (decay, [1, 1])])
def test_the_targets_may_be_of_any_size(size, formula, start, bounds):
    truth = [3 * size, 2 * size if formula is line else 0.4]
    result = fn.least_squares(model_of(formula), start, T, formula(T, *truth), bounds=bounds)
    assert_allclose(result.weights, truth, rtol=1e-9)


@pytest.mark.parametrize("size", [0, 1e-9, 1, 1e4, 1e15])
@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("make", [model_of, unquotable])
def test_a_weight_whose_answer_is_zero_brings_no_warning(size, start, make):
    model = make(lambda x, a, b, c: a + b * x + c * x**2)
    result = fn.least_squares(model, [start] * 3, T, size * (4 + T**2))
    assert_allclose(result.weights, [4 * size, 0, size], atol=1e-9 * size + 1e-20)


@pytest.mark.parametrize("sigma", [None, 0.3, T / 10])
@pytest.mark.parametrize("absolute", [False, True])
def test_the_covariance_is_that_of_curve_fit(sigma, absolute):
    options = {"sigma": sigma, "absolute_sigma": absolute}
    model = lambda w: lambda t: decay(t, w["a"], w["k"])  # noqa: E731
    result = fn.least_squares(model, {"k": 1, "a": 1}, T, NOISY, **options)
    best, covariance = curve_fit(lambda t, k, a: decay(t, a, k), T, NOISY, [0.5, 5], **options)
    assert_allclose(list(result.weights.values()), best, rtol=1e-4)
    assert_allclose(result.covariance, covariance, rtol=1e-3)
    assert_allclose(list(result.standard_errors.values()), np.diag(covariance) ** 0.5, rtol=1e-3)


def test_the_result_has_falling_losses_and_pickles():
    result = pickle.loads(pickle.dumps(fn.least_squares(model_of(decay), [1, 1], T, NOISY)))
    assert isinstance(result, fn.Fit)
    ends = [np.mean((p - NOISY) ** 2) for p in (decay(T, 1, 1), result.predict(T))]
    assert_allclose(result.losses[[0, -1]], ends)
    assert (np.diff(result.losses) <= 0).all()
    assert result.steps == len(result.losses) - 1


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("secants", [False, True])
def test_bounds_give_the_best_weights_within_them(seed, secants):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(20, 4)) + 1, 3 * rng.normal(size=20)
    low, high = np.array([0, -0.2, -np.inf, 0]), 0.3

    def model(w):
        if secants:
            w = np.array([float(each) for each in w])
            assert ((low <= w) & (w <= high)).all()
        return lambda row: row @ w

    result = fn.least_squares(model, np.zeros(4), x, y, bounds=(low, high))
    assert_allclose(result.weights, lsq_linear(x, y, (low, high), "bvls").x, atol=1e-8)


def test_a_dict_of_bounds_may_leave_keys_out_and_equal_bounds_hold_a_weight():
    def model(w):
        return lambda t: decay(t, w["a"], w["k"])

    capped = fn.least_squares(model, {"a": 1, "k": 1}, T, NOISY, bounds=({}, {"a": 4}))
    held = fn.least_squares(model, {"a": 4, "k": 1}, T, NOISY, bounds=({"a": 4}, {"a": 4}))
    (k,), ((variance,),) = curve_fit(lambda t, k: decay(t, 4, k), T, NOISY, xtol=1e-14, ftol=1e-14)
    for result in (capped, held):
        assert_allclose(list(result.weights.values()), [4, k], rtol=1e-6)
    assert_allclose(held.covariance, [[0, 0], [0, variance]], rtol=1e-4)


@pytest.mark.parametrize(
    ("bounds", "words"),
    [
        ((2, 3), r"weights\['a'\] is 1"),
        (({"k": [0, 2]}, 9), r"weights\['k'\]\[1\] is 1"),
        ((np.nan, 3), "within its bounds"),
        (({"b": 0}, 9), "keys"),
        (({"k": [0, 0, 0]}, 9), "a list of 2"),
        ({"a": (0, 1), "k": (0, 1)}, "low, high"),
        ((1, 1), "none is free"),
    ],
)
def test_bad_bounds_are_named(bounds, words):
    with pytest.raises(ValueError, match=words):
        fn.least_squares(lambda w: lambda t: w["a"], {"a": 1, "k": [1, 1]}, T, T, bounds=bounds)


def test_a_model_may_call_math_or_scipy_or_branch_on_a_weight():
    def solved(w):
        path = solve_ivp(lambda t, y: -w[1] * y, (0, 10), [w[0]], dense_output=True, rtol=1e-10)
        return lambda t: path.sol(t)[0]

    wanted = fn.least_squares(model_of(decay), [1, 1], T, NOISY)
    by_math = model_of(lambda t, a, k: a * math.exp(-k * t))
    for model in (by_math, solved, model_of(lambda t, a, k: decay(t, a, k if k > 0 else k / 2))):
        found = fn.least_squares(model, [1, 1], T, NOISY)
        assert_allclose(found.weights, wanted.weights, rtol=1e-4)
        assert_allclose(found.covariance, wanted.covariance, rtol=1e-3)
        assert_allclose(found.predict(T), wanted.predict(T), rtol=1e-3)


def test_secants_find_the_scale_of_a_weight_far_from_zero():
    model = unquotable(lambda t, a, middle: a * np.exp(-((t - middle) ** 2)))
    result = fn.least_squares(model, [1, 1e7 + 4.5], T + 1e7, 3 * np.exp(-((T - 5) ** 2)))
    assert_allclose(np.subtract(result.weights, [0, 1e7]), [3, 5], atol=1e-6)


def test_a_model_that_draws_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match="random"):
        fn.least_squares(lambda w: lambda t: w * t + rng.normal(), 1.0, T, T)


def test_many_rows_take_no_more_calls_of_the_model_than_few(capsys):
    def count(rows):
        t = np.linspace(0, 10, rows)
        model = lambda w: print("called") or model_of(decay)(w)  # noqa: E731
        assert_allclose(fn.least_squares(model, [1, 1], t, decay(t, 5, 0.5)).weights, [5, 0.5])
        return capsys.readouterr().out.count("called")

    assert count(100_000) == count(10) <= 2


def test_examples_may_index_one_trajectory_or_one_may_be_all_of_it():
    def trajectory(w):
        states = [w[0]]
        for _ in range(29):
            states.append(states[-1] + w[1] * states[-1] * (1 - states[-1]))
        return np.stack(states)

    def indexing(w):
        states = trajectory(w)
        return lambda turn: states[turn]

    y = trajectory([0.02, 0.3])
    by_turn = fn.least_squares(indexing, [0.1, 0.1], np.arange(30), y)
    at_once = fn.least_squares(lambda w: lambda _: trajectory(w), [0.1, 0.1], [0], [y])
    assert_allclose([by_turn.weights, at_once.weights], [[0.02, 0.3]] * 2)


def test_a_model_may_branch_and_give_several_outputs():
    def model(w):
        return lambda t: [w["a"] * t, w["b"]] if t < 5 else [w["a"], w["b"] * t]

    y = fn.mapcar(model({"a": 2.0, "b": 0.0}), T)
    result = fn.least_squares(model, {"a": 1, "b": 1}, T, y, sigma=T)
    assert_allclose(list(result.weights.values()), [2, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("formula", "start"),
    [(lambda t, a, b: a * b * t, [1, 2]), (lambda t, a, k: a * np.exp(-k * t), [1, 1e5])],
)
@pytest.mark.parametrize("make", [model_of, unquotable])
def test_it_says_when_it_has_failed(formula, start, make):
    with pytest.warns(fn.ConvergenceWarning, match="failed"):
        result = fn.least_squares(make(formula), start, T, np.exp(-T))
    assert np.isinf(result.standard_errors).all()


@pytest.mark.parametrize(
    ("start", "rows", "sigma", "words"),
    [([1, -1], 9, None, "finite"), ([1, 1], 1, None, "targets"), ([1, 1], 9, 0, "sigma")],
)
def test_mistakes_are_named(start, rows, sigma, words):
    with pytest.raises(ValueError, match=words):
        fn.least_squares(
            model_of(lambda t, a, b: a * t * b**0.5), start, T[:rows], T[:rows], sigma=sigma
        )


def test_a_dose_of_zero_has_a_slope():
    x, y = [0, 0.1, 0.3, 1, 3, 10, 30], [0.01, 0.02, 0.07, 0.48, 1.32, 1.89, 1.97]
    model = model_of(lambda x, top, ec50, n: top / (1 + (ec50 / x) ** n))
    found = fn.least_squares(model, [2, 2, 1.5], x, y).weights
    assert_allclose(found, [2.0006, 2.0045, 1.6850], atol=5e-5)
