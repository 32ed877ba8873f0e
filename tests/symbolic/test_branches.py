"""Python's `if` on traced numbers."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet import gradient as d
from funcnet.symbolic.mapcar import all_rows


def bracket(x):
    if x < -1:
        return -1
    scaled = x * np.array([2.0, 3.0])
    if x > 0 and not x > 2:
        scaled += 1
    return scaled[0] if x < 1 or x == 3 else scaled[1] ** 2


BRANCHING = [
    lambda x: x if x > 0 else 0.01 * x,
    lambda x: np.sqrt(x) if x > 0 else np.log(1 - x),
    lambda x: max(min(x, 1.5), -0.5, x * x - 9),
    lambda x: (x and 1 / x) or 7,
    bracket,
]
POINTS = np.array([-2, -0.7, 0, 0.5, 1.2, 2.5, 3, 4])


@pytest.mark.parametrize("f", BRANCHING)
def test_every_path_gives_what_python_gives(f):
    wanted = [(f(x), d(f)(x)) for x in POINTS]
    both = fn.value_and_gradient(f)
    for traced in (fn.quote(both, 1.0), fn.compiled(both, 1.0)):
        assert_allclose([traced(x) for x in POINTS], wanted)
    assert_allclose(all_rows(both, POINTS), wanted)


def test_each_closure_merges_its_own_paths():
    def f(rows):
        return fn.scan(
            lambda s, r: max(s, np.sum(fn.mapcar(lambda x: x if x > 0 else 0, r))), 0, rows
        )

    rows = np.random.default_rng(0).normal(size=(100, 100))
    assert_allclose(fn.compiled(f, rows)(rows), np.maximum.accumulate(rows.clip(0).sum(axis=1)))


def test_a_path_that_is_not_taken_gives_no_nan_through_a_product(run):
    rows = np.array([[1.0, 2], [np.nan, np.inf], [3, 4]])

    def total(w):
        return np.sum(fn.mapcar(lambda x: 0.0 if np.isnan(x[0]) else np.sum(np.tanh(x @ w)), rows))

    assert_array_equal(run(d(total), np.zeros((2, 2))), [[4, 4], [6, 6]])


@pytest.mark.parametrize(
    "inside",
    [
        lambda v, i: v[i],
        lambda v, i: fn.fold(lambda s, k: s + k * v[i * k], 0, range(2)),
        lambda v, i: fn.until(lambda s: s == 2, lambda s: s + 1, i, max_steps=5) * v[i] / 2,
        lambda v, i: d(lambda x: x * v[i])(1.0),
    ],
)
def test_a_path_that_is_not_taken_raises_nothing(inside):
    def f(v, i):
        return inside(v, i) if i < len(v) else -1.0

    v = np.array([5.0, 6, 7])
    native = fn.compiled(f, v, 9)
    assert [native(v, 9), native(v, 1)] == [-1, 6]
    assert_array_equal(fn.quote(d(f), v, 9)(v, 9), 0)
    assert_array_equal(
        fn.compiled(lambda v: all_rows(lambda i: f(v, i), [2, 3, 0]), v)(v), [7, -1, 5]
    )
    with pytest.raises(IndexError):
        native(v, -4)


def checked_root(x):
    if x < 0:
        raise ValueError("negative")
    return np.sqrt(x)


def halved(x):
    while x > 1:
        x = x / 2
    return x


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (checked_root, r'(?s)ValueError\(.negative.\).*line \d+\s+raise ValueError\("negative"\)'),
        (halved, r"(?s)64 paths.*mapcar.*until.*np\.where.*while x > 1"),
        (lambda x: sum(x if x > k else 0 for k in range(7)), "64 paths"),
        (lambda x: x * np.ones(2) if x > 0 else 0, r"same shapes.*\(2,\) and \(\)"),
        (lambda x: 1 if x * np.ones(2) > 0 else 0, r"np\.any"),
    ],
)
def test_what_cannot_be_merged_is_refused(f, words):
    with pytest.raises(fn.TraceError, match=words):
        fn.quote(f, 1.0)


def test_sixty_four_paths_are_merged():
    assert fn.quote(lambda x: sum(x if x > k else 0 for k in range(6)), 1.0)(2.5) == 7.5


def test_an_argument_may_be_updated_in_place_but_not_an_array_from_outside():
    def lowered(v):
        v -= 1
        return v if v[0] > 0 else -v

    def outer(v):
        return d(lambda x: x * np.sum(lowered(v)))(1.0)

    assert_array_equal(fn.quote(lowered, np.ones(2))(np.array([0.0, 5])), [1, -4])
    with pytest.raises(fn.TraceError, match="in place"):
        fn.quote(outer, np.ones(2))


def test_a_fixed_number_leaves_float32_alone():
    x = np.float32([-1, 2])
    assert fn.mapcar(lambda x: x if x > 0 else 0, x).dtype == np.float32
