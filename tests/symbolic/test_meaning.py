"""A traced function means what it means in plain NumPy, or is refused."""

import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import scipy.sparse
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet import gradient as d
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import DOUBLE, make, walk
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.quote import quoted

A = np.array
V = A([1.0, 2, 6])
F32 = A([1, 2], np.float32)
TIMES = 1.7e9 + np.arange(5.0)


@pytest.fixture(params=[fn.quote, fn.compiled])
def traced(request):
    return lambda f, *args: request.param(f, *args)(*args)


@pytest.mark.parametrize(
    ("f", "args"),
    [
        (lambda a: (a.astype(np.float64) + 1e9) - 1e9, [F32]),
        (lambda a: (a.astype(float, order="C") + 1e9) - 1e9, [F32]),
        (lambda a: a[:1] + TIMES - TIMES[0], [F32]),
        (lambda a, t: a[:1] + t - t[0], [F32, TIMES]),
        (lambda t, a: a * a, [TIMES, F32]),
        (lambda a: a + np.float64(1e9), [F32]),
        (lambda a: a + A([10**9, 1]), [F32]),
        (lambda a: a * A([3, 1], np.uint8) + 0.1, [F32]),
        (lambda a, pixels: a * pixels, [F32, A([3, 200], np.uint8)]),
        (lambda a, k: a * -(k - 1e9), [F32, 1e9 + 1]),
        (lambda a, k: np.where(a > 1, k, np.clip(a, 0, k)), [F32, 0.1]),
        (lambda a: (a > 1) * 0.1, [F32]),
        (lambda a: np.zeros_like(a, dtype=float) + a, [F32]),
    ],
)
def test_types_are_promoted_as_in_numpy(traced, f, args):
    assert_array_equal(traced(f, *args), f(*args), strict=True)
    if len(args) == 1:
        assert_array_equal(all_rows(f, args[0][None])[0], f(*args), strict=True)


def test_a_gradient_in_float32_keeps_the_digits_of_float64_data(run):
    both = fn.value_and_gradient(lambda w: np.sum((w + TIMES - TIMES[0]) ** 2))
    value, slope = run(both, F32[:1])
    assert (value, slope, slope.dtype) == (55, 30, np.float32)


def test_training_narrows_data_and_captured_arrays_but_obeys_astype():
    def f(w, x):
        return (w * x + V[:2]) * (w > 1).astype(float) @ fn.one_hot(x, 3) / np.argmax(w)

    narrowed = quoted(f, (F32, V[:2]))
    assert narrowed(F32, V[:2]).dtype == np.float32
    assert all(x.dtype != DOUBLE for x in walk(narrowed.outputs) if x.op == "contract")
    wide = quoted(lambda w: w[:1].astype(np.float64) + TIMES - TIMES[0], (F32,))
    assert_array_equal(wide(F32), [1, 2, 3, 4, 5])


WHOLE = A([123456789, 987654321, -(2**62) - 1, 2**53 + 1, -7, 0, 6])
DIVISORS = A([7, -7, 0, -1, 3, 2**40])


@pytest.mark.parametrize(
    "f",
    [
        lambda i: i % 2**31 * 2654435761 % 1000,
        lambda i: i % DIVISORS,
        lambda i: i // DIVISORS,
        lambda i: np.fmod(i, DIVISORS),
        lambda i: (i % 2**20) ** 3 + i**0,
        lambda i: (i % 2**19 + DIVISORS % 99) @ np.outer(DIVISORS, [1, -3]),
        lambda i: np.round(i),
        lambda i: i > 2**53,
    ],
)
@np.errstate(all="ignore")
def test_whole_numbers_are_exact(traced, f):
    wanted = A([f(i) for i in WHOLE])
    assert_array_equal(all_rows(f, WHOLE), wanted, strict=True)
    assert_array_equal(traced(lambda one: all_rows(f, WHOLE * one.astype(int)), 1.0), wanted)


def test_mapcar_loops_where_whole_numbers_would_be_rounded():
    assert fn.mapcar(lambda i: 3**i % 1000, A([39]))[0] == 3**39 % 1000
    assert fn.mapcar(lambda i: i % 10, A([2**63 + 1], np.uint64))[0] == 9


def test_mapcar_widens_pixels():
    assert fn.mapcar(lambda x: 2 * x if x > 0 else x, A([200], np.uint8))[0] == 400


def test_an_index_must_be_whole(traced):
    with pytest.raises(IndexError, match=r"1\.5"):
        traced(lambda v, i: v[i], V, 1.5)


def test_whole_arguments_are_exact_or_refused(traced):
    assert fn.compiled(lambda x: x % 1, 1)(1.5) == 0.5
    assert traced(lambda i: i * 2654435761 % 1000, 1234) == 1234 * 2654435761 % 1000
    for f, i in [(lambda i: i * 2654435761 % 1000, 123456789), (lambda i: i > 2**53, 2**53 + 1)]:
        with pytest.raises(OverflowError, match=r"exact below 2\*\*53"):
            traced(f, i)


@pytest.mark.parametrize(
    "f",
    [
        lambda y: np.arctan2(0 - y, -1),
        lambda y: np.arctan2(-y + 0, -1),
        lambda y: np.arctan2(-(y - y * y), -1),
        lambda y: np.arctan2((y - 2) % 2, -1),
        lambda y: np.arctan2((y + 2) % -2, -1),
        lambda y: np.arctan2(-y // 2, -1),
        lambda y: 1 / (0 - y),
        lambda y: np.arctan2(y * 0.0, -1) - np.arctan2(y * -0.0, -1),
        lambda y: (2 * (0 + -y)) ** -1,
    ],
)
@np.errstate(all="ignore")
def test_the_sign_of_zero_is_kept_where_it_matters(traced, f):
    assert traced(f, np.float64(0)) == f(np.float64(0))


MASKED = np.ma.array([1, 3, -999], mask=[0, 0, 1])
SERIES = pd.Series(V)


@pytest.mark.parametrize("other", [SERIES, SERIES.to_frame(), MASKED, scipy.sparse.eye(3).tocsr()])
@pytest.mark.parametrize("f", [lambda p, s: p * s, lambda p, s: s * p, np.subtract])
def test_an_operand_with_rules_of_its_own_is_refused(traced, f, other):
    with pytest.raises(fn.TraceError, match=r"to_numpy|filled|scipy\.sparse"):
        traced(lambda p: f(p, other), 2.0)


def test_mapcar_leaves_a_series_its_own_rules():
    assert_allclose(fn.mapcar(lambda p: (p * SERIES).var(), [2.0]), [28])


@pytest.mark.parametrize("way", [fn.quote, fn.compiled, lambda f, x: d(f)(x)])
def test_an_argument_with_rules_of_its_own_is_refused(way):
    with pytest.raises(TypeError, match="to_numpy"):
        way(lambda s: s.var(), SERIES)


@pytest.mark.parametrize(
    "use",
    [
        lambda: fn.compiled(np.sum, MASKED),
        lambda: fn.compiled(np.sum, V)(MASKED),
        lambda: fn.quote(np.sum, V)(MASKED),
        lambda: d(np.sum)(MASKED),
        lambda: fn.mapcar(np.sin, MASKED),
        lambda: fn.mapcar(np.sum, [[MASKED], [MASKED]]),
        lambda: fn.mean_squared_error(V, MASKED),
    ],
)
def test_a_mask_is_never_dropped(use):
    with pytest.raises((TypeError, ValueError), match="masked"):
        use()


VIEWS = [np.asarray, np.asanyarray, np.diag, np.ravel, lambda x: np.diff(x, 0)]
VIEWS += [lambda x: x.astype(float, copy=False), lambda x: np.einsum("ij->ji", x)]


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("written", [0, 1], ids=["the array", "the view"])
def test_a_write_is_never_lost_between_views(view, written):
    def f(x):
        pair = [x, view(x)]
        pair[written] += 1
        return pair[1 - written]

    with pytest.raises(fn.TraceError, match=r"in place|view"):
        fn.quote(f, np.eye(2))


def test_only_a_copy_can_be_written_into(traced):
    def f(x, convert):
        y = convert(x)
        y[0] = 0
        return x + y

    assert_array_equal(traced(lambda x: f(x, np.array), V), [1, 4, 12])
    with pytest.raises(fn.TraceError, match=r"(?s)view.*y\[0\] = 0"):
        traced(lambda x: f(x, np.asarray), V)


@pytest.mark.parametrize(
    "f",
    [
        lambda v, o: np.take(v, [2, 0, 1], out=o),
        lambda v, o: v.take([2, 0, 1], None, o),
        lambda v, o: np.cumsum(v, out=o),
        lambda v, o: np.clip(v, 0, 1, o),
        lambda v, o: np.exp(v, out=o),
    ],
)
def test_out_is_refused_and_left_as_it_was(f):
    out = np.zeros(3, int if "take" in f.__code__.co_names else float)
    with pytest.raises(fn.TraceError):
        fn.quote(lambda v: f(v, out), V)
    assert not out.any()


class Coin:
    generator = np.random.default_rng(0)

    def toss(self):
        return Coin.generator.random() < 0.02


RARE = scipy.stats.bernoulli(0.02)


@pytest.mark.parametrize(
    "toss",
    [
        lambda: scipy.stats.bernoulli.rvs(0.02),
        RARE.rvs,
        Coin().toss,
        lambda: np.random.default_rng().random() < 0.02,
        lambda: random.SystemRandom().random() < 0.02,
    ],
)
def test_even_a_coin_that_seldom_turns_is_tossed_for_each_row(toss):
    tosses = []
    fn.mapcar(lambda x: tosses.append(x) or x * toss(), np.ones(20))
    assert len(tosses) >= 20


def test_a_generator_with_a_fixed_seed_can_be_quoted():
    def f(x):
        return x * np.random.default_rng(0).random()

    assert fn.quote(f, 1.0)(2.0) == all_rows(f, V)[1] == f(2.0)


class Scaler:
    def __init__(self):
        self.scale = np.random.default_rng().random()

    def __call__(self, x):
        return x * self.scale


def test_a_draw_that_was_made_beforehand_does_not_make_mapcar_loop():
    scaler = Scaler()
    assert_allclose(fn.mapcar(scaler, np.ones(50)), scaler.scale)
    is_traced = fn.mapcar(lambda x: 0 * scaler(x) + ("traced" in repr(x)), np.ones(50))
    assert is_traced.all()


def test_mapcar_takes_wide_work_in_parts():
    rows, wide = np.linspace(0, 1, 5001), np.linspace(1, 2, 4000)
    tracemalloc.start()
    try:
        found = fn.mapcar(lambda x, y: {"a": np.sum(x * wide + y), "b": 1.0}, rows, rows[::-1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < rows.size * wide.nbytes / 3
    assert_allclose(found["a"], rows * wide.sum() + rows[::-1] * wide.size)
    assert_array_equal(found["b"], np.ones(5001))


def test_an_expression_can_be_called_on_traced_values(run):
    inner = fn.quote(lambda x, k: {"y": np.sum(np.tanh(k * x) * V)}, V, 1.0)
    assert_allclose(run(d(lambda k: inner(V, k)["y"]), 0.5), np.sum(V * V / np.cosh(V / 2) ** 2))
    assert_allclose(run(d(fn.quote(np.tanh, 1.0)), 0.5), 1 / np.cosh(0.5) ** 2)
    assert_allclose(all_rows(lambda k: inner(V, k), V)["y"], [inner(V, k)["y"] for k in V])
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        d(lambda v: inner(v, 1.0)["y"])(V[:2])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.skipif(not hasattr(np, "row_stack"), reason="NumPy has dropped it")
def test_row_stack(traced):
    assert_array_equal(traced(lambda v: np.row_stack([v, -v]), V), [V, -V])


@pytest.mark.parametrize(
    ("f", "name"),
    [
        (lambda v: scipy.special.logsumexp(v), "scipy.special.logsumexp"),
        (lambda v: scipy.stats.norm.logpdf(v), "scipy.stats.norm.logpdf"),
        (lambda v: scipy.linalg.solve_banded((0, 0), v[None], v), "scipy.linalg.solve_banded"),
    ],
)
def test_a_function_of_scipy_is_named_with_the_line_that_calls_it(traced, f, name):
    with pytest.raises(fn.TraceError, match=rf"(?s)no rule for {name}\..*test_meaning.*{name}\("):
        traced(f, V)


def test_the_evaluator_skips_no_operation():
    with pytest.raises(ValueError, match="'teleport'"):
        evaluate((make("teleport", (), (), (), DOUBLE),), {})
