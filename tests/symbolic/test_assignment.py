"""Assignment to traced arrays, against the same function on plain ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.symbolic.expression.nodes import walk
from funcnet.symbolic.mapcar import all_rows

X = np.random.default_rng(0).normal(size=(3, 4))


def slices(a):
    a[1:, ::-2] = a[0, :2]
    a[1:-1] += a[2:] * a[:-2]
    a[:, 1:] = a[:, :-1]
    a[None, ..., 0] = a[None, None, :, 1] * [1, 2, 3]


def cells(a):
    a[0, 0], a[1, 1] = a[1, 1], a[0, 0]
    a[0, 0] *= a[2, -1]
    a[2] = a[0] + a[1, 1]
    a[1][2] = a[2, 0]
    a[:, 3] = a[:, 0] ** 2
    a[0], a[1] = a[1], a[0]  # rows are views, so this is no swap


def live_views(a):
    row, turned, (left, right) = a[1], a.T[::-1], np.hsplit(np.rot90(a), [1])
    a *= 2
    turned[0] += row[:3]
    row[1:][0] = 7
    right[1:] -= left[:-1]
    corner = a[0, 0, ...]
    corner += 1
    a[2] = row * turned[:, 0]


def copies(a):
    picked, number, copy = a[[0, 1]], a[0, 0], a.copy()
    picked += 1
    number += 1
    a[0] = 0
    a[2] = picked[0] + number + copy[0]


def repeated_indices(a):
    a[[0, 2, 0]] = a * a
    a[[1, 1], [2, 2]] += 1
    a[1:, [3, 0]] = a[:2, :2]
    np.add.at(a, ([0, 0, 1], [1, 1, 2]), a[2, :3])


def traced_indices(a):
    i, many = np.argmax(a[:, 0]), np.argmax(np.tile(a, 5), 0)
    a[i][1:] += a[0, :3]
    a[np.argmin(a, 0)] = a.T @ a
    a[many, 2] = np.arange(20) * a[0, 0]
    np.subtract.at(a, many[:3], a[1])


def masks(a):
    a[a < -0.5] = a[0, 0]
    a[a[:, 0] > 0] = a[1]
    a[1:, a[0] > 0] = a[1:, :1]
    a[..., a[1] < 0] = 2
    a[np.eye(3, 4, dtype=bool)] = a[0, 1:] * 3


def methods(a):
    a.sort(axis=0)
    a[0].fill(a[1, 1])
    np.exp(a[1], out=a[2])
    whole = np.zeros_like(a, int)
    whole[0] = 10 * a[1]
    a += whole


WRITES = [slices, cells, live_views, copies, repeated_indices, traced_indices, masks, methods]


@pytest.mark.parametrize("write", WRITES)
def test_writes_mean_what_they_do_in_numpy(run, write):
    def f(x):
        write(a := x.copy())
        return a

    def total(x):
        return np.sum(np.sin(f(x)))

    quoted = fn.quote(f, X)
    assert_allclose(run(quoted, -X), f(-X))
    assert_allclose(all_rows(f, np.stack([X, -X])), [f(X), f(-X)])
    assert fn.check_gradient(total, X, run(fn.gradient(total), X))


def heat(rate, start):
    def step(u, _):
        u[1:-1] += rate * (u[2:] - 2 * u[1:-1] + u[:-2])
        u[0] = u[1]
        return u

    return fn.fold(step, start, range(20))


def counted(rate, start):
    def step(u, i):
        u[i] = rate * u[i - 1] + u[i]
        return u

    return fn.fold(step, start, range(1, len(start)))


def branching(rate, start):
    u = start * rate
    if rate > 0.1:
        u[0] = rate
    u[1:] += u[0]
    return u


@pytest.mark.parametrize("f", [heat, counted, branching])
def test_writes_in_loops_and_on_paths(run, f):
    def total(rate):
        return np.sum(f(rate, X.ravel()) ** 2)

    both = fn.quote(fn.value_and_gradient(total), 0.2)
    for rate in (0.05, 0.3):
        value, slope = run(both, rate)
        assert_allclose(value, total(rate))
        assert fn.check_gradient(total, rate, slope)


def test_what_is_overwritten_leaves_no_nan_in_the_gradient(run):
    def f(x):
        logs = np.log(x)
        logs[x <= 0] = 0
        logs[0] = 0
        return logs.sum()

    assert_array_equal(run(fn.gradient(f), np.array([np.nan, -1, 0, 2])), [0, 0, 0, 0.5])


@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_filling_an_array_entry_by_entry_makes_it_only_once(shape):
    def f(x):
        a = np.ones_like(x)
        for i in range(1, len(a)):
            a[i] += a[i - 1] * x[i]
        return np.sum(a * a)

    x = np.full(shape, 0.5)
    both = fn.quote(fn.value_and_gradient(f), x)
    assert sum(node.size for node in walk(both.outputs)) < 50 * x.size
    assert_allclose(both(x)[0], f(x))


def after_reshape(a):
    a.reshape(-1)[0] = 1
    return a


def assign(a, key, value):
    a[key] = value
    return a


@pytest.mark.parametrize(
    ("f", "error", "words"),
    [
        (after_reshape, fn.TraceError, "reshape"),
        (lambda a: assign(np.zeros(4), slice(None), a[0]), fn.TraceError, "np.zeros_like"),
        (lambda a: assign(a, a > 0, a[0]), fn.TraceError, "np.where"),
        (lambda a: assign(a, 0, a), ValueError, "broadcasts to shape"),
        (lambda a: assign(a, 3, 0), IndexError, "from -3 to 2"),
        (lambda a: assign(a, a[0] > 0, 0), IndexError, "mask of shape"),
        (lambda a: fn.fold(lambda s, i: assign(a, i, s)[0, 0], 0.0, [0, 1]), TypeError, "outside"),
    ],
)
def test_refusals(f, error, words):
    with pytest.raises(error, match=words):
        fn.quote(f, X)
