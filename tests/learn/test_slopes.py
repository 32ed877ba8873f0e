import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn


def test_whole_numbers_and_float32_are_differenced_in_float64():
    v = np.array([3, 4])
    assert_allclose(fn.approx_gradient(lambda v: np.sum(v**2), v), [6, 8], rtol=1e-8)
    assert_array_equal(v, [3, 4])
    assert_allclose(fn.approx_gradient(lambda x: x * x, np.float32(3)), 6, rtol=1e-8)


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (lambda x: x * x, 1e13, 2e13),
        (math.sin, 1e6, math.cos(1e6)),
        (math.log, 2e-4, 5000),
        (math.log, 1e-9, 1e9),
        (np.log, 1e-9, 1e9),
        (math.exp, 1e-12, 1),
        (math.exp, 500, math.exp(500)),
        (lambda x: 1 / x, 1e-7, -1e14),
        (lambda x: math.sin(1e5 * x), 1, 1e5 * math.cos(1e5)),
        (lambda x: 1e6 + x, 0, 1),
    ],
)
def test_a_step_is_found_at_any_scale(f, x, slope):
    assert_allclose(fn.approx_derivative(f, x), slope, rtol=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda: fn.secant_slope(abs, 2, 2),
        lambda: fn.approx_derivative(abs, 1e20, dx=1e-4),
        lambda: fn.approx_derivative(abs, 1, dx=0),
        lambda: fn.approx_gradient(lambda v: v, np.ones(2)),
        lambda: fn.check_gradient(np.log, -1.0, -1.0),
        lambda: fn.check_gradient(np.sin, 1.0, None),
        lambda: fn.check_gradient(np.sum, np.ones(2), np.ones(3)),
        lambda: fn.check_gradient(np.sum, [1, 1], [1]),
    ],
)
def test_meaningless_questions_are_refused(call):
    with pytest.raises((ValueError, TypeError), match=r"Expected|needs"):
        call()


def test_a_kink_is_reported_and_hides_no_other_fault():
    def f(v):
        return np.sum(fn.relu(v))

    check = fn.check_gradient(f, [-1, 0, 2], [0, 0, 1])
    assert (check.ok, check.kinks) == (True, [1])
    wrong = fn.check_gradient(f, [-1, 0, 2], [0, 0, 1.01])
    assert (bool(wrong), wrong.worst) == (False, 2)
    assert not fn.check_gradient(f, [-1, 0, 2], [0, 1.5, 1])


@pytest.mark.parametrize(
    ("f", "x", "claimed", "ok"),
    [
        (lambda x: 1e-9 * x * x, 1, 0, False),
        (lambda x: 1e9 * x * x, 1, 2e9, True),
        (lambda x: x**3, 0, 0, True),
        (lambda x: x**3, 1, math.nan, False),
    ],
)
def test_the_tolerance_is_relative(f, x, claimed, ok):
    assert fn.check_gradient(f, x, claimed).ok == ok


def test_a_check_takes_its_secants_with_the_step_given():
    assert fn.check_gradient(lambda x: x**3, 2, 12, dx=0.5).numeric == 12.25
