import math
import pickle
import random

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn


def test_the_gradient_of_a_small_network_fits_a_screen_and_reads_as_the_textbook():
    error = fn.objective(fn.network(fn.tanh, fn.softmax), *fn.spiral(6), fn.cross_entropy)
    text = str(fn.quote(fn.gradient(error), fn.random_weights([2, 4, 3])))
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= 80
    assert "(- 1 (* h1 h1))" in text
    assert "(/ (- p1 c2) 6)" in text
    assert text.count("(transpose ") == 3


@pytest.mark.parametrize("share", [1, 0.5])
def test_the_textbook_form_holds_for_targets_that_are_not_distributions(run, share):
    def loss(z, y):
        return -np.mean(np.sum(y * np.log(fn.softmax(z)), axis=-1))

    y = share * fn.one_hot([0, 1, 1], 2)
    wanted = (share * fn.softmax(ROWS) - y) / 3
    assert_allclose(run(fn.quote(fn.gradient(lambda z: loss(z, y)), ROWS), ROWS), wanted)
    assert_allclose(run(fn.quote(fn.gradient(loss), ROWS, 0 * y), ROWS, y), wanted)


def test_shared_parts_are_named_without_hiding_a_parameter():
    text = str(fn.quote(lambda t1: np.exp(t1) * np.exp(t1), 1.0))
    assert text == "(lambda (t1) (let* ((t2 (exp t1))) (* t2 t2)))"


@pytest.mark.parametrize("x", [math.nan, math.inf])
@pytest.mark.parametrize("f", [lambda x: 0 * x, lambda x: x - x, lambda x: x / x])
def test_simplifying_keeps_nan(f, x):
    assert math.isnan(fn.quote(f, 1.0)(x))


def test_a_deep_expression_prints_and_pickles():
    expression = fn.quote(lambda x: sum(np.sin(x + i) for i in range(2000)), 0.0)
    assert pickle.loads(pickle.dumps(expression))(1.0) == expression(1.0)
    assert str(expression).count("(sin ") == 2000


ROWS = np.array([[1.0, -2], [-3, 4], [5, 6]])


@pytest.mark.parametrize(
    "f",
    [
        lambda row: row @ row,
        lambda row: row[0] if row[0] > 0 else row[1],
        lambda row: math.exp(row[0]),
        lambda row: [row[1], row[0]],
        lambda row: max(row),
        lambda row: 7,
    ],
)
def test_mapcar_gives_what_a_loop_gives(f):
    assert_allclose(fn.mapcar(f, ROWS), [f(row) for row in ROWS])


@pytest.mark.parametrize("draw", [random.random, np.random.rand, np.random.default_rng(0).random])
def test_mapcar_draws_afresh_for_each_row(draw):
    assert len(set(fn.mapcar(lambda x: x + draw(), np.zeros(5)))) == 5


def test_a_gradient_passes_through_mapcar_even_where_it_loops():
    def f(w):
        return np.sum(fn.mapcar(lambda x: w * x if x > 0 else w * w, ROWS[:, 0]))

    assert fn.gradient(f)(2.0) == 1 + 4 + 5


def test_mapcar_takes_gradients_row_by_row():
    assert_array_equal(fn.mapcar(fn.gradient(lambda v: v @ v), ROWS), 2 * ROWS)


def test_mapcar_cuts_nothing_short():
    with pytest.raises(ValueError, match=r"\[3, 2\]"):
        fn.mapcar(np.add, [1, 2, 3], [1, 2])
