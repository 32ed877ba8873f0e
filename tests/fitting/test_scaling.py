import subprocess
import sys
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from toolz import compose_left

import funcnet as fn
from funcnet.data.scaling import make_scaler, moments_of, scale_of
from tests.data import SHARED

X = np.random.default_rng(0).normal(size=(1000, 3)) * [1, 1e-9, 1e12] + [5, 0, 1e15]
THIRD = np.float32(0.3)


def test_it_standardises_one_example_or_rows(run):
    scale, wanted = make_scaler(X), (X - X.mean(axis=0)) / X.std(axis=0)
    assert_allclose(run(scale, X), wanted, atol=1e-9)
    assert_allclose(run(scale, X[7]), wanted[7], atol=1e-9)
    assert_allclose(make_scaler([1, 3])(4), 2)
    assert_allclose(make_scaler(X.reshape(-1, 1, 3))(X[:1]), wanted[:1], atol=1e-9)


@pytest.mark.parametrize("size", [1e-250, 1e-140, 1e140])
def test_a_column_may_be_of_any_size(size):
    assert 0.3 < make_scaler(X[:, 0] * size)(X[:, 0] * size).std() < 3


@pytest.mark.parametrize("zeros", [0, 900])
def test_a_far_value_leaves_the_unit_at_the_standard_deviation(zeros):
    column = np.r_[np.zeros(zeros), X[zeros:-1, 0], 999]
    assert_allclose(make_scaler(column)(column).std(), 1)


@pytest.mark.parametrize(("usual", "rare"), [(0, [1]), (1, [0, 0]), (7, [4, 10, 4])])
def test_a_rarely_used_column_lies_eight_units_out(usual, rare):
    column = np.r_[rare, np.full(5000, usual)]
    assert_allclose(abs(make_scaler(column)(rare)), 8, rtol=0.01)


@pytest.mark.parametrize(
    "values",
    [
        [0.3],
        [0.3, 0.1 + 0.2],
        [0.3, float(THIRD)],
        [0.3, float(THIRD), 0.30000001],
        [THIRD, np.nextafter(THIRD, 1)],
        [-1e20, float(np.float32(-1e20))],
    ],
)
def test_a_column_that_differs_only_by_rounding_is_constant(values):
    assert make_scaler(np.tile(values, 50))(0.31) == 0


@pytest.mark.parametrize("column", [1.7e9 + np.arange(99) / 7, 1.7e9 + np.arange(99) % 2])
def test_times_and_ids_are_not_constant(column):
    assert_allclose(make_scaler(column)(column).std(), 1)


@pytest.mark.parametrize("parts", [4, 1000])
def test_rows_in_parts_or_with_weights_give_the_scale_of_them_all(parts):
    rare, mixed = np.arange(1000) % 400 == 399, np.where(X[:, 0] > 4, 0.3, float(THIRD))
    rows, counts = np.c_[X, rare, mixed], np.arange(1000) % 3 + 1.0
    pieces = zip(np.split(rows, parts), np.split(counts, parts), strict=True)
    found = scale_of(reduce(lambda m, piece: moments_of(*piece, m), pieces, None))
    wanted = scale_of(moments_of(np.repeat(rows, counts.astype(int), axis=0), None))
    assert_allclose(found, wanted, rtol=1e-6)


def test_frames_go_by_name():
    frame = pd.DataFrame(X, columns=list("abc"))
    scale = make_scaler(frame)
    assert_array_equal(scale(frame[list("cab")]), scale(X))
    assert_array_equal(scale(frame[list("cab")].iloc[3]), scale(X[3]))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: make_scaler([[1, np.nan]]), "NaN"),
        (lambda: make_scaler([[1, 2], [3, -1e308]]), "row 1, column 1"),
        (lambda: make_scaler(X)([1]), "shape"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(ValueError, match=words):
        call()


def test_it_needs_no_scikit_learn():
    code = "import sys, funcnet.fitting.scaling; sys.exit('sklearn' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data")
def test_it_lets_fit_learn_the_raw_penguins():
    frame = pd.read_csv(SHARED / "tables" / "penguins.csv").dropna()
    x, y = pd.get_dummies(frame.drop(columns="body_mass_g")).astype(float), frame["body_mass_g"]
    net, scale = fn.network(fn.tanh, fn.identity), make_scaler(x)

    def score(model):
        start = fn.random_weights([x.shape[1], 16, 1])
        result = fn.fit(model, start, x, y / 1000, epochs=300)
        return 1 - np.mean((1000 * result.predict(x)[:, 0] - y) ** 2) / y.var(ddof=0)

    assert score(net) < 0.05
    assert score(lambda w: compose_left(scale, net(w))) > 0.87


@pytest.mark.parametrize("first", [1.7e9, 51.5e4])
@pytest.mark.parametrize("by_hand", [False, True])
def test_scaling_before_float32_weights_keeps_every_value(first, by_hand):
    x = first + np.arange(200)[:, None] * (1 if first > 1e9 else 1e-3)
    mean, deviation, y = x.mean(axis=0), x.std(axis=0), np.linspace(0, 1, 200)
    scale = (lambda row: (row - mean) / deviation) if by_hand else fn.make_scaler(x)

    def model(w):
        return lambda row: fn.make_neuron(w)(scale(row))

    result = fn.fit(model, np.ones(1, np.float32), x, y, epochs=1)
    assert len(set(result.predict(x))) == 200
    assert result.predict(x).dtype == np.float32


def test_three_times_of_one_day_are_not_a_constant():
    days = 2460000.5 + np.array([0, 0.125, 0.25])
    np.testing.assert_allclose(fn.make_scaler(days)(days), np.sqrt(1.5) * np.array([-1, 0, 1]))
