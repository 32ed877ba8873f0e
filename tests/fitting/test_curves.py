import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import curve_fit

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


@pytest.mark.parametrize(("formula", "t", "truth", "start"), CURVES.values(), ids=CURVES)
@pytest.mark.parametrize("noise", [0, 1e-3])
def test_six_digits_from_a_poor_start(formula, t, truth, start, noise):
    """Noise that is at right angles to every slope leaves the minimum exactly at the truth."""
    exact = formula(t, *truth)
    slopes = fn.jacobian(lambda w: formula(t, *w))(np.array(truth, float))
    basis, drawn = np.linalg.qr(slopes)[0], np.random.default_rng(0).normal(size=len(t))
    y = exact + noise * np.ptp(exact) * (drawn - basis @ (basis.T @ drawn))
    assert_allclose(fn.least_squares(model_of(formula), start, t, y).weights, truth, rtol=1e-6)


@pytest.mark.parametrize("sigma", [None, 0.3, T / 10])
def test_standard_errors_are_those_of_curve_fit(sigma):
    formula, y = CURVES["tiny values"][0], 5 * np.exp(-T / 2) + np.sin(50 * T) / 20
    result = fn.least_squares(model_of(formula), (1, 1), T, y, sigma=sigma)
    best, covariance = curve_fit(formula, T, y, result.weights, sigma=sigma)
    assert_allclose(result.weights, best, rtol=1e-5)
    assert_allclose(result.standard_errors, np.sqrt(np.diag(covariance)), rtol=1e-4)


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
def test_it_says_when_it_has_failed(formula, start):
    with pytest.warns(fn.ConvergenceWarning, match="failed"):
        result = fn.least_squares(model_of(formula), start, T, np.exp(-T))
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
