"""Python's own meaning of numbers, updates and errors is kept under tracing, or refused."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.symbolic.expression.loop import everywhere
from tests.generated import cases
from tests.generated_habits import with_habits

V = np.array([0.5, -1, 2, 0.3])


@pytest.fixture(params=[fn.quote, fn.compiled])
def traced(request):
    return lambda f, *args: request.param(f, *args)(*args)


@cases(300)
def test_generated_programs_give_pythons_answer_or_are_refused(seed):
    source, f = with_habits(seed)
    wanted = f(V.copy(), python=True)
    ways = [
        lambda: f(V.copy()),
        lambda: fn.value_and_gradient(f)(V)[0],
        lambda: fn.quote(f, V + 1)(V),
    ]
    for way in [*ways, *[lambda: fn.compiled(f, V + 1)(V)] * (seed % 8 == 0)]:
        try:
            found = way()
        except (fn.TraceError, OverflowError, np.linalg.LinAlgError):
            continue
        assert_allclose(found, wanted, rtol=1e-10, err_msg=source)


def test_a_plain_array_is_never_updated_by_a_traced_value():
    def descend(g):
        params = [np.ones(2), np.ones(2)]
        for p in params:
            p -= 0.1 * g
        return sum(map(np.sum, params))

    def add(total, x):
        total += x

    def helped(x):
        add(total := np.zeros(2), x)
        return total.sum()

    for f in (descend, helped):
        with pytest.raises(fn.TraceError, match=r"p = p - \.\.\."):
            fn.gradient(f)(1.0)


def test_whole_numbers_never_wrap(traced):
    def zeta(x):
        return fn.fold(lambda s, k: s + x / k**4, 0.0, range(1, 100_001))

    def exp(x):
        def turn(state, k):
            return state[0] + x**k / (state[1] * k), state[1] * k

        return fn.fold(turn, (1.0, 1), range(1, 50))[0]

    assert (round(zeta(1.0), 4), round(exp(10.0))) == (1.0823, 22026)
    for f in (zeta, exp):
        with pytest.raises(OverflowError, match="Use floats"):
            traced(f, 10.0)


@pytest.mark.parametrize(
    ("f", "rows"), [(lambda n: 10**n, [18, 19, 20]), (lambda t: t**6, np.array([1, 2020]))]
)
def test_nor_do_they_under_mapcar(f, rows):
    with pytest.raises(OverflowError, match="Use floats"):
        fn.mapcar(f, rows)


def test_a_counter_that_cannot_overflow_has_no_check():
    def f(x):
        def turn(state, k):
            return state[0] + x * (3 * k * k % 7), state[1] + (state[0] > 0)

        return fn.fold(turn, (0.0, 0), range(10**6))

    assert "require" not in {node.op for node, _ in everywhere(fn.quote(f, 1.0).outputs)}


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.full_like(x, 200, dtype=np.uint8) * 2,
        lambda x: x + fn.fold(lambda s, _: s * 1664525 + 1013904223, np.uint32(1), range(5)),
    ],
)
def test_narrow_whole_numbers_are_not_widened_in_silence(traced, f):
    with pytest.raises(OverflowError):
        traced(f, V)


def test_truth_values_do_no_arithmetic_on_which_python_and_numpy_disagree(traced):
    for f in (lambda x: (x > 0) - (x < 0), lambda x: -(x > 0)):
        with pytest.raises(TypeError, match="boolean"):
            traced(f, V)
    with pytest.raises(fn.TraceError, match="disagree"):
        traced(lambda x: x * ((x > 1) + (x > 2)), 3.0)
    assert traced(lambda x: x * (1 * (x > 1) + (x > 2)), 3.0) == 6


@pytest.mark.parametrize(
    "term",
    [
        lambda k: isinstance(k, int),
        lambda k: (-1) ** k,
        lambda k: 2**-k,
        lambda k: k & 1,
        lambda k: (k | 4) + (k ^ 3) + (k >> 1) + (1 << k) + ~k,
        lambda k: 10 * divmod(k, 2)[0] + divmod(k, 2)[1],
        lambda k: k in (1, 3),
        lambda k: fn.aref(np.arange(21.0).reshape(7, 3), k, k % 3),
        lambda k: fn.aref([5, 1, 4, 1, 5, 9, 2], -k),
    ],
)
def test_a_counter_is_a_python_int(traced, term):
    found = traced(lambda x: fn.scan(lambda _, k: x * term(k), 0.0, range(7)), 1.0)
    assert found.tolist() == [term(k) for k in range(7)]


def test_a_python_float_as_the_start_adapts_to_float32_rows(traced):
    def smooth(rows):
        return fn.scan(lambda s, x: 0.9 * s + x, 0.0, rows)

    assert_allclose(traced(smooth, np.float32(V)), smooth(np.float32(V)), rtol=1e-6, strict=True)


def test_an_operation_that_can_raise_is_never_dropped():
    def density(a):
        try:
            np.linalg.cholesky(a)
        except np.linalg.LinAlgError:
            return -np.inf
        return -np.sum(a * a)

    bad = np.array([[1.0, 2], [2, 1]])
    assert fn.value_and_gradient(density)(bad)[0] == -np.inf
    native = fn.compiled(density, np.eye(2))
    assert native(np.eye(2)) == -2
    with pytest.raises(np.linalg.LinAlgError):
        native(bad)


def test_a_state_may_be_updated_in_place_while_it_grows(run):
    def turn(state, row):
        state["sum"] += row
        if row[0] > 1:
            state["n"] += 1
        return state

    start = {"sum": 0.0, "n": 0}
    end = run(lambda rows: fn.fold(turn, start, rows), np.array([[2.0, 1], [0, 1], [3, 1]]))
    assert (end["sum"].tolist(), end["n"], start) == ([5, 3], 2, {"sum": 0.0, "n": 0})


def test_fold_and_mapcar_go_over_layers_of_different_widths(run):
    weights = list(fn.random_weights([4, 5, 3, 2]))

    def forward(weights):
        return fn.fold(lambda x, w: fn.make_layer(w, fn.tanh)(x), V, weights)

    def stepped(weights):
        slopes = fn.gradient(lambda w: forward(w).sum())(weights)
        return fn.mapcar(lambda w, g: w - 0.1 * g, weights, slopes)

    net = fn.network(*[fn.tanh] * 3)
    assert_allclose(run(forward, weights), net(weights)(V))
    wanted = fn.update_parameters(weights, fn.gradient(lambda w: net(w)(V).sum())(weights))
    found = run(stepped, weights)
    assert type(found) is list
    for a, b in zip(found, wanted, strict=True):
        assert_allclose(a, b)


def test_rows_of_different_lengths_are_unrolled(run):
    assert_allclose(run(lambda rows: fn.mapcar(np.sum, rows), [V, V[1:]]), [1.8, 1.3])


def test_a_named_tuple_that_can_be_called_is_a_point_like_any_other():
    class Line(NamedTuple):
        slope: float

        def __call__(self, x):
            return self.slope * x

    assert_allclose(fn.gradient_descent(lambda line: (line(1) - 2) ** 2, Line(0)), [2], 1e-5)


@dataclass
class Point:
    x: float


def over_counter(f):
    return lambda: fn.quote(lambda v: fn.fold(lambda s, k: s + np.sum(f(v, k)), 0.0, range(3)), V)


MISTAKES = [
    (over_counter(lambda v, k: V[k]), r"aref\(table, i\)"),
    (over_counter(lambda v, k: np.take(V, k)), r"aref\(table, i\)"),
    (over_counter(lambda v, k: np.delete(v, k)), "np.where"),
    (over_counter(lambda v, k: np.tile(v, k)), "np.where"),
    (over_counter(lambda v, k: np.split(v, [k])[0]), "np.where"),
    (over_counter(lambda v, k: k in {1, 3}), r"k in \(1, 3\)"),
    (over_counter(lambda v, k: scipy.special.logsumexp(v)), r"Write fn\.logsumexp"),
    (over_counter(lambda v, k: scipy.stats.norm.cdf(v)), "ndtr"),
    (lambda: fn.quote(lambda x: x), r"quote\(f, 1\.0\)"),
    (lambda: fn.quote(fn.make_neuron, V), r"quote\(model\(weights\), example\)"),
    (lambda: fn.fit(lambda w, x: w * x, 1.0, V, V, epochs=1), r"lambda x: f\(weights, x\)"),
    (lambda: fn.fit(lambda w: lambda a, b: w * a, 1.0, V, V, epochs=1), "as a dict"),
    (lambda: fn.gradient(("lambda", ("x",), "x")), "unquote"),
    (lambda: fn.quote(lambda v: fn.fold(lambda s, x: s, Point(0), v), V), "NamedTuple"),
    (lambda: fn.compiled(partial(fn.mapcar, np.sum), np.array([V, V[1:]], object)), "a list"),
    (lambda: fn.objective(fn.make_neuron, pd.DataFrame({"a": [Decimal(1)]}), [1]), "astype"),
]


@pytest.mark.parametrize(("mistake", "advice"), MISTAKES)
def test_a_mistake_says_once_what_to_write(mistake, advice):
    with pytest.raises((TypeError, ValueError), match=advice) as caught:
        mistake()
    sentences = str(caught.value).split(". ")
    assert len(sentences) == len(set(sentences))
    assert str(caught.value).count("This fails on traced values") <= 1


def test_a_failed_check_of_a_gradient_is_one_sentence():
    check = fn.check_gradient(lambda p: p["w"] @ p["w"], {"w": V}, {"w": [1, -2, 4.5, 0.6]})
    wanted = "The gradient is wrong at ('w', 2): the claimed slope is 4.5, but the secant's is 4."
    assert str(check) == repr(check) == wanted


def test_the_matrix_exponential_at_a_tie_has_a_slope_that_is_right_or_nan(run):
    def entry(g, base):
        def f(t):
            values, vectors = np.linalg.eigh(base + t * (np.diag([1, 2, 4]) + (base[0, 1] == 0)))
            return (vectors * g(values) @ vectors.T)[0, 1]

        return f

    for f in (entry(np.exp, np.eye(3) + 0.5), entry(np.log, np.eye(3))):
        slope = run(fn.gradient(f), 0.0)
        assert math.isnan(slope) or slope == pytest.approx(fn.approx_derivative(f, 0.0, 1e-5))
        assert_allclose(run(fn.gradient(f), 0.1), fn.approx_derivative(f, 0.1), rtol=1e-6)


def test_a_tie_leaves_the_other_eigenvectors_their_slopes(run):
    def f(t):
        return np.linalg.eigh(np.eye(3) + 0.5 + t * np.diag([1, 2, 4]))[1][0, -1] ** 2

    assert_allclose(run(fn.gradient(f), 0.0), fn.approx_derivative(f, 0.0, 1e-5), rtol=1e-6)


@pytest.mark.parametrize("outputs", [2, 40])
def test_a_jacobian_is_that_of_the_pullback_even_if_that_clips(run, outputs):
    clipped = fn.primitive(lambda x: x, lambda g, y, x: (np.clip(g, -2, 2),))
    scales = np.arange(float(outputs))
    found = run(fn.jacobian(lambda x: scales * clipped(x)), 1.0)
    assert_array_equal(found, np.minimum(scales, 2))
