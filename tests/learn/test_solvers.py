"""`find_root` and `levenberg_marquardt`: their answers, their slopes and their failures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import funcnet as fn

TIMES = np.linspace(0, 4, 30)


def root(a, **options):
    return fn.find_root(lambda x: x * x - a, 1.0, **options)


@pytest.mark.parametrize(
    ("f", "start", "wanted"),
    [
        (np.arctan, 10, 0),  # from where Newton's method diverges
        (lambda x: x**3, 1, 0),
        (lambda x: x**0.5 - 0.1, 9, 0.01),
        (lambda x: np.log(x) + 20, 1, np.exp(-20)),
        (lambda x: np.exp(x) - 1e10, 0, np.log(1e10)),
        (lambda x: np.tanh(x - 1.7e9) - 0.5, 1.7e9, 1.7e9 + np.arctanh(0.5)),
        (lambda x: x - 2 if x > 0 else x - 3, -1, 2),
        (lambda x: x * x - 1e20, 1, 1e10),
        (np.sin, np.pi, np.pi),
    ],
)
def test_a_root_has_all_its_digits(f, start, wanted):
    assert_allclose(fn.find_root(f, start), wanted, 1e-14, 1e-18)


def test_equations_in_a_nest_may_have_any_units():
    found = fn.find_root(
        lambda p: (p["a"] + p["b"] - 3, 1e9 * (p["a"] * p["b"] - 2)), {"a": 0, "b": 3}
    )
    assert found == pytest.approx({"a": 1, "b": 2})


@pytest.mark.parametrize("a", [1.0, 4.0])
def test_a_root_has_its_slopes_even_where_the_search_starts_on_it(run, a):
    slope = fn.gradient(root)
    assert_allclose(run(slope, a), 0.5 * a**-0.5)
    assert_allclose(run(fn.gradient(slope), a), -0.25 * a**-1.5)


def test_a_third_derivative_is_not_a_wrong_number():
    assert not np.isfinite(fn.gradient(fn.gradient(fn.gradient(root)))(4.0))


def test_a_fit_with_large_errors_has_the_slopes_of_its_solution():
    def rate(a):
        return fn.levenberg_marquardt(
            lambda w: np.exp(w * np.arange(1, 4)) - a * np.array([2, 4, -1]), 1
        )

    low, middle, high = map(rate, (0.999, 1.0, 1.001))
    assert_allclose(fn.gradient(rate)(1.0), (high - low) / 0.002, 1e-5)
    assert_allclose(fn.hessian(rate)(1.0), (high - 2 * middle + low) / 1e-6, 1e-5)


@pytest.mark.parametrize(
    ("solve", "f", "start"),
    [
        (fn.find_root, lambda x: x * x + 1, 1),
        (fn.find_root, np.exp, 0),
        (fn.find_root, lambda x: np.sqrt(x) + 1, 1),
        (fn.find_root, lambda x: x - np.nan, 1),
        (fn.levenberg_marquardt, lambda x: x * x - 1, 0),  # a peak
        (fn.levenberg_marquardt, lambda x: np.exp(-x), 0),  # a plateau
    ],
)
def test_no_solution_is_an_error_or_the_value_that_was_given(solve, f, start):
    with pytest.raises(ValueError, match="otherwise="):
        solve(f, start)
    assert solve(f, start, otherwise=-7) == -7


def test_one_row_that_fails_spoils_no_other(run):
    rows = np.array([1.0, -1.0, 4.0])
    both = fn.value_and_gradient(lambda a: root(a, otherwise=0))
    assert_allclose(run(lambda rows: fn.mapcar(both, rows), rows), [[1, 0.5], [0, 0], [2, 0.25]])
    with pytest.raises(ValueError, match="otherwise="):
        run(lambda rows: fn.mapcar(root, rows), rows)


def test_many_fits_are_those_of_scipy(run):
    def errors(w, y):
        return w[0] * np.exp(-w[1] * TIMES) + w[2] - y

    def fit(y):
        return fn.levenberg_marquardt(lambda w: errors(w, y), np.ones(3))

    ys = errors([3, 0.7, 0], np.random.default_rng(0).normal(0, 0.1, (8, len(TIMES))))
    tight = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15, "jac": "cs"}
    wanted = [least_squares(errors, np.ones(3), args=[y], **tight).x for y in ys]
    assert_allclose(run(lambda ys: fn.mapcar(fit, ys), ys), wanted, atol=1e-7)


def test_a_minimum_at_zero_is_found_from_zero():
    x, y = np.array([-0.1, 0, 0.1]), np.array([0.15, -0.3, 0.15])
    assert_allclose(fn.levenberg_marquardt(lambda w: w[0] + w[1] * x - y, [0, 0]), 0, atol=1e-15)


def test_a_root_needs_as_many_equations_as_unknowns():
    with pytest.raises(ValueError, match="use levenberg_marquardt"):
        fn.find_root(lambda x: [x, x], 1)


def test_the_root_is_next_to_the_start():
    starts = np.linspace(0.1, 3.0, 200)
    found = fn.mapcar(lambda x: fn.find_root(np.sin, x), starts)
    assert (abs(found - starts) < np.pi).all()


def test_an_equation_is_not_a_truth_value():
    with pytest.raises(TypeError, match="a - b"):
        fn.find_root(lambda x: x * x == 2, 1.0)
