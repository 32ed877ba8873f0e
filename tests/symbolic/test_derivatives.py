"""Derivatives against values worked by hand."""

import math
from functools import reduce

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet import gradient as d

A = np.array


def reused_buffer(x):
    b, s = np.zeros(1), 0
    for k in (1, 2):
        b[0] = k
        s = s + np.sum(x * b)
    return s


def accumulated_in_place(x):
    h = np.zeros_like(x, shape=2)
    h += x
    h *= x
    return h.sum()


CASES = {
    "discarded branch": (lambda x: np.where(x > 0, 3 * x, np.sqrt(-x)), 2.0, 3),
    "discarded log": (lambda x: np.where(x > 0, np.log(x), x), 0.0, 1),
    "discarded by a mask": (lambda w: np.sum(np.sqrt(w * A([0, 4]))[[False, True]]), 1.0, 1),
    "discarded by a slice": (lambda v: np.log(v)[1], A([0.0, 2]), [0, 0.5]),
    "discarded by maximum": (lambda x: np.maximum(np.log(x), -5), 0.0, 0),
    "powers at 0": (lambda x: np.sum([5, 3, 2] * x ** A([0, 1, 2])), 0.0, 3),
    "third of a square": (d(d(lambda x: x**2)), 0.0, 0),
    "second of sin squared": (d(lambda x: np.sin(x) ** 2), 0.0, 2),
    "a base of 0": (lambda b: np.sum(A([0, 3]) ** b), 2.0, 9 * math.log(3)),
    "norm squared": (lambda v: np.linalg.norm(v) ** 2, A([0.0, 0]), [0, 0]),
    "x root x": (lambda x: x * np.sqrt(x), 0.0, 0),
    "smooth in a norm": (lambda v: (1 + (r := np.linalg.norm(v))) * np.exp(-r), A([0.0, 0]), 0),
    "smooth in a distance": (lambda v: (1 + (r := np.sqrt(v @ v))) * np.exp(-r), A([0.0, 0]), 0),
    "x root x, further in": (lambda x: np.exp(x * np.sqrt(x)), 0.0, 0),
    "discarded root": (lambda x: np.exp(np.where(x > 0, np.cos(np.sqrt(x)), 0)), 0.0, 0),
    "a root of no data": (lambda w: np.sum(np.cos(np.sqrt(w * A([0.0, 0])))), 1.0, 0),
    "plain base": (lambda b: np.sum(A([1.0, 3]) ** b), 2.0, 9 * math.log(3)),
    "mean of a list": (lambda v: np.mean([v[0], 3 * v[1]]), A([1.0, 2]), [0.5, 1.5]),
    "var of a list": (lambda v: np.var([v[0], v[1]]), A([1.0, 3]), [-1, 1]),
    "std of a list": (lambda v: np.std([v[0], v[1]]), A([1.0, 3]), [-0.5, 0.5]),
    "one zero factor": (np.prod, A([4.0, 0, 5]), [0, 20, 0]),
    "two zero factors": (np.prod, A([4.0, 0, 0]), [0, 0, 0]),
    "repeated index": (lambda v: np.sum(v[[2, 2, 2, 0]]), np.ones(3), [1, 0, 3]),
    "nested sum": (lambda a: a * d(lambda b: a + b)(5.0), 3.0, 1),
    "nested product": (lambda a: a * d(lambda b: a * b)(5.0), 3.0, 6),
    "broadcast": (lambda b: np.sum(np.broadcast_to(b, (5, 2))), np.ones(2), [5, 5]),
    "long sum": (lambda x: sum(x * 1.0 for _ in range(5000)), 1.0, 5000),
    "shared parts": (lambda x: reduce(lambda x, _: (x + x) / 2, range(200), x), 1.0, 1),
    "array of traced": (lambda v: np.sum(A([v[0] * v[1], np.sin(v[0])])), A([0.0, 2]), [3, 0]),
    "exp of objects": (lambda v: np.sum(np.exp(A([v[0], v[1]]))), np.zeros(2), [1, 1]),
    "reused buffer": (reused_buffer, 1.0, 3),
    "in place": (accumulated_in_place, 3.0, 12),
    "tied maximum": (np.max, A([2.0, 2, 1]), [0.5, 0.5, 0]),
    "tied pair": (lambda v: np.maximum(*v) + 2 * np.minimum(*v), A([1.0, 1]), [1.5, 1.5]),
    "corners": (lambda x: fn.relu(x) + abs(x), 0.0, 0),
    "constant": (lambda x: 4.0, 1.0, 0),
}


@pytest.mark.parametrize(("f", "at", "slope"), CASES.values(), ids=CASES)
def test_slopes(run, f, at, slope):
    assert_allclose(run(d(f), at), slope, rtol=1e-14)


def test_whole_numbers_and_lists_come_back_as_floats_in_the_same_structure(run):
    assert repr(run(d(lambda x: x**3), 2)) == "12.0"
    assert repr(run(d(lambda p: p[0] ** 2), [3, 7])) == "[6.0, 0.0]"


def test_float32_stays_float32(run):
    assert run(d(lambda v: np.sum(v * np.arange(2.0))), np.ones(2, np.float32)).dtype == np.float32


NORM = np.linalg.norm
CURVATURES = {
    "norm squared": (lambda v: NORM(v) ** 2, 2),
    "norm times norm": (lambda v: NORM(v) * NORM(v), 2),
    "norms of rows": (lambda v: np.sum(np.square(NORM(v[:, None] * np.ones(2), axis=1))), 4),
    "bell": (lambda v: np.exp(-(NORM(v) ** 2)), -2),
    "abs squared": (lambda v: np.sum(abs(v) ** 2), 2),
    "hypot squared": (lambda v: np.hypot(*v) ** 2, 2),
    "discarded distance": (lambda v: np.sum(v * v) + np.where(v[0] > 1, np.cos(NORM(v)), 0), 2),
}


@pytest.mark.parametrize(("f", "curvature"), CURVATURES.values(), ids=CURVATURES)
def test_second_derivatives_at_the_origin(run, f, curvature):
    assert_allclose(run(fn.jacobian(d(f)), np.zeros(2)), curvature * np.eye(2))


LIMITS = {
    "cos of a root": (d(lambda w: np.cos(np.sqrt(w))), 0.0, -0.5),
    "cos of a power": (d(lambda w: np.cos(w**0.5)), 0.0, -0.5),
    "two roots": (d(lambda w: np.sqrt(w) * np.sqrt(4 * w)), 0.0, 2),
    "cancelling": (d(lambda w: np.exp(np.sqrt(w)) - np.sqrt(w)), 0.0, 0.5),
    "through a product": (d(lambda w: np.sum(np.cos(np.sqrt(w) @ np.eye(2)))), np.zeros(2), -0.5),
    "exp of a log": (d(lambda w: np.exp(np.log(w))), 0.0, 1),
    "arccos squared": (d(lambda w: np.arccos(w) ** 2), 1.0, -2),
    "cos of abs": (d(d(lambda x: np.cos(abs(x)))), 0.0, -1),
    "cos of a norm": (fn.jacobian(d(lambda v: np.cos(NORM(v)))), np.zeros(2), -np.eye(2)),
    "cos of hypot": (fn.jacobian(d(lambda v: np.cos(np.hypot(*v)))), np.zeros(2), -np.eye(2)),
    "scaled norm": (fn.jacobian(d(lambda v: (NORM(v) / 2) ** 2)), np.zeros(2), np.eye(2) / 2),
}


@pytest.mark.parametrize(("f", "at", "limit"), LIMITS.values(), ids=LIMITS)
def test_a_slope_that_is_only_a_limit_is_right_or_nan(run, f, at, limit):
    found = run(f, at)
    assert np.all(np.isnan(found) | np.isclose(found, limit))


def test_if_and_while_are_followed_afresh_on_each_call():
    slope = d(lambda x: x * x if x > 0 else -x)
    assert (slope(3), slope(-3)) == (6, -1)

    def halved(x):
        while x > 1:
            x = x / 2
        return x

    assert (d(halved)(3.0), d(halved)(5.0)) == (0.25, 0.125)


@pytest.mark.parametrize("rows", [2, 30], ids=["backward", "forward"])
def test_the_jacobian_of_a_linear_map_is_its_matrix(run, rows):
    matrix = np.arange(3.0 * rows).reshape(rows, 3)
    assert_array_equal(run(fn.jacobian(lambda v: matrix @ v), np.ones(3)), matrix)


def test_the_jacobian_of_a_gradient_is_the_hessian(run):
    hessian = fn.jacobian(d(lambda v: v[0] ** 2 * v[1]))
    assert_array_equal(run(hessian, A([3.0, 5])), [[10, 6], [6, 0]])


def written_into(x):
    plain = np.zeros(2)
    plain[0] = x
    return plain.sum()


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: x + math.exp(x), r"(?s)np\.exp.*line \d+.*x \+ math\.exp\(x\)"),
        (lambda x: x + float(x), r"(?s)leave out float.*line \d+"),
        (written_into, r"(?s)np\.zeros_like.*line \d+.*plain\[0\] = x"),
        (lambda x: np.zeros(2).fill(x), "plain array"),
        (lambda x: np.sum(A([x, x], dtype=float)), "dtype=float"),
        (lambda x: x * np.ones(2), "jacobian"),
        (lambda x: (x, x), "jacobian"),
        (lambda x: np.i0(x), r"np\.i0.*approx_gradient"),
        (lambda x: np.cbrt(x), r"np\.cbrt.*approx_gradient"),
        (lambda x: np.sum(x * np.ones(2), where=[True, False]), "where.*approx_gradient"),
        (lambda x: (x * np.ones(2)).tobytes(), r"(?s)\.tobytes.*line \d+"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: None, "return"),
    ],
)
def test_what_cannot_be_differentiated_is_refused(f, words):
    with pytest.raises((TypeError, ValueError), match=words):
        d(f)(0.0)


def test_a_traced_value_cannot_outlive_its_call():
    kept = []
    d(lambda x: kept.append(x) or x)(1.0)
    with pytest.raises(fn.TraceError, match="outside the call"):
        d(lambda x: x * kept[0])(1.0)


def test_a_runaway_trace_stops(monkeypatch):
    monkeypatch.setattr("funcnet.symbolic.tracing.trace.MAX_OPERATIONS", 1000)

    def forever(x):
        while x > 0:
            x = x + 1

    with pytest.raises(ValueError, match="limit of 1,000 operations"):
        d(forever)(1.0)


def test_type_tests_answer_as_for_the_plain_value(run):
    def f(v):
        x = v[0]
        arrays = isinstance(v, np.ndarray), hasattr(v, "__len__"), np.iterable(v)
        numbers = (
            isinstance(x, float),
            np.isscalar(x),
            not hasattr(x, "__len__"),
            not np.iterable(x),
        )
        return x * sum(arrays + numbers) * (not np.isscalar(v) and not isinstance(x, np.ndarray))

    assert_array_equal(run(d(f), np.ones(1)), [7])


def test_a_refusal_that_the_function_catches_still_counts(run):
    def safe_log(x):
        try:
            return math.log(x)
        except Exception:
            return 0.0

    assert_array_equal(fn.mapcar(safe_log, [math.e, 0]), [1, 0])
    with pytest.raises(fn.TraceError, match=r"math\.log"):
        run(d(lambda x: x + safe_log(x)), 2.0)
