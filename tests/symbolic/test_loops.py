"""`fold`, `scan` and `until`, against Python's own loops."""

import pickle
import tracemalloc
from functools import reduce
from itertools import accumulate

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet import gradient as d
from funcnet.symbolic.expression.loop import everywhere
from funcnet.symbolic.trees import leaves

RNG = np.random.default_rng(0)


def unrolled_fold(f, start, *rows):
    return reduce(lambda state, row: f(state, *row), zip(*rows, strict=True), start)


def unrolled_scan(f, start, *rows):
    states = accumulate(zip(*rows, strict=True), lambda state, row: f(state, *row), initial=start)
    return np.stack(list(states)[1:])


def recurrent(fold, scan, w, xs):
    return np.sum(scan(lambda h, x: np.tanh(h @ w + x), np.zeros(len(w)), xs) ** 2)


def nested(fold, scan, w, xs):
    def outer(h, x):
        return fold(lambda g, k: np.sin(g @ w) / (1 + k) + x, h, range(3))

    return np.sum(fold(outer, xs[0], xs))


def in_a_dict(fold, scan, w, xs):
    def turn(s, x, i):
        total = s["total"] + np.log(1 + s["h"] @ s["h"]) * s["n"]
        return {"h": np.cos(s["h"]) * w[i % 2] + x, "total": total, "n": s["n"] + 1, "idle": w * x}

    start = {"h": w[0], "total": 0, "n": 0, "idle": w}
    return fold(turn, start, xs, range(3, 3 + len(xs)))["total"]


def looking_up(fold, scan, w, xs):
    ids = np.arange(len(xs)) * 3 % len(w)
    return np.sum(fold(lambda h, i, x: h * np.sin(w[i]) + x, w[0], ids, xs))


def swapping(fold, scan, w, xs):
    a, b = fold(lambda s, x: (s[1], np.tanh(s[0] * x)), (w[0], w[1]), xs)
    return a @ b


def growing(fold, scan, w, xs):
    return np.sum(scan(lambda s, x: np.sum(s) / 9 + x @ w, 1, xs))


MODELS = [recurrent, nested, in_a_dict, looking_up, swapping, growing]


def assert_trees_close(found, wanted):
    for a, b in zip(leaves(found), leaves(wanted), strict=True):
        assert np.shape(a) == np.shape(b)
        assert_allclose(a, b, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(("width", "turns"), [(3, 5), (3, 1), (21, 4)])
def test_a_loop_and_its_gradient_are_those_of_the_unrolled_loop(run, model, width, turns):
    args = RNG.normal(size=(width, width)) / width, RNG.normal(size=(turns, width))
    looped = fn.value_and_gradient(lambda p: model(fn.fold, fn.scan, *p))
    wanted = fn.value_and_gradient(lambda p: model(unrolled_fold, unrolled_scan, *p))(args)
    assert_trees_close(run(looped, args), wanted)
    assert_allclose(model(fn.fold, fn.scan, *args), wanted[0])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("order", ["rows first", "gradient first", "twice"])
def test_loops_go_under_mapcar_and_second_derivatives(run, model, order):
    w, batch = RNG.normal(size=(4, 4)) / 3, RNG.normal(size=(19, 3, 4))

    def of(fold, scan):
        def f(w, xs):
            return model(fold, scan, w, xs)

        return {
            "rows first": d(lambda w: np.sum(fn.mapcar(lambda xs: f(w, xs), batch))),
            "gradient first": lambda w: fn.mapcar(lambda xs: d(f)(w, xs), batch),
            "twice": lambda w: fn.jacobian(d(f))(w, batch[0]),
        }[order]

    assert_trees_close(run(of(fn.fold, fn.scan), w), of(unrolled_fold, unrolled_scan)(w))


def test_derivatives_of_any_order(run):
    def power(x):
        return fn.fold(lambda p, _: p * x, 1, range(5))

    assert [run(f, 2.0) for f in (power, d(power), d(d(power)), d(d(d(power))))] == [
        32,
        80,
        160,
        240,
    ]


def test_a_zero_absorbs_an_infinite_slope_in_any_turn(run):
    def f(w):
        return fn.fold(lambda s, x: s + np.sqrt(w * x) * x, 0, np.array([4.0, 0, 1]))

    assert run(d(f), 1.0) == 4.5


def test_the_jacobian_of_a_trajectory_goes_forward(run):
    def decay(p):
        return fn.scan(lambda y, _: y * p[1], p[0], range(200))

    t = np.arange(1, 201)
    wanted = np.column_stack([0.99**t, 3 * t * 0.99 ** (t - 1)])
    assert_allclose(run(fn.jacobian(decay), np.array([3, 0.99])), wanted)
    nodes = everywhere(fn.quote(fn.jacobian(decay), np.ones(2)).outputs)
    assert max(node.size for node, _ in nodes) < 1000


def test_no_rows_give_the_start(run):
    assert run(lambda x: fn.fold(lambda s, y: s + y, x, np.zeros(0)), 2.0) == 2
    assert run(lambda x: fn.scan(lambda s, _: s * 2, x, range(0)), np.ones(3)).shape == (0, 3)


def test_whole_numbers_stay_whole(run):
    def hashed(x):
        return fn.fold(lambda h, i: (h * 48271 + i) % 2147483647, 1, range(10, 0, -3)) + (x < 0)

    assert run(hashed, 1.0) == reduce(lambda h, i: (h * 48271 + i) % 2147483647, (10, 7, 4, 1), 1)


def test_rows_may_be_a_dict(run):
    def total(prices):
        return fn.fold(
            lambda s, row: s + row["n"] * row["price"], 0, {"n": [1, 2], "price": prices}
        )

    assert run(total, np.array([10.0, 100])) == 210


def test_a_state_that_is_updated_in_place_is_the_loops_own(run):
    def add(total, x):
        total += x
        return total

    start = np.zeros(2)
    assert_array_equal(run(lambda xs: fn.scan(add, start, xs), np.ones((2, 2))), [[1, 1], [2, 2]])
    assert not start.any()


def test_two_parts_of_a_state_never_share_an_array(run):
    def turn(state, x):
        a, b = state
        a += x
        return (a + b,) * 2

    assert_array_equal(run(lambda xs: fn.fold(turn, (xs, xs), xs), np.ones(2))[0], [7, 7])


def root(a):
    return fn.until(lambda x: abs(x * x - a) < 1e-12, lambda x: (x + a / x) / 2, 1.0)


SQUARES = np.array([1.0, 4, 2500, 0.01, *range(5, 80)])


def test_until_and_its_derivatives(run):
    assert_allclose([run(f, 4.0) for f in (root, d(root), d(d(root)))], [2, 1 / 4, -1 / 32])


@pytest.mark.parametrize("count", [4, len(SQUARES)])
def test_rows_of_until_finish_at_different_times(run, count):
    a = SQUARES[:count]
    slopes = np.where(a == 1, 0, 0.5 / np.sqrt(a))  # a start that is done doesn't depend on `a`
    assert_allclose(run(lambda a: fn.mapcar(root, a), a), np.sqrt(a))
    assert_allclose(run(lambda a: fn.mapcar(d(root), a), a), slopes, atol=1e-9)
    assert_allclose(run(d(lambda a: np.sum(fn.mapcar(root, a))), a), slopes, atol=1e-9)


def test_a_row_that_is_done_follows_no_index(run):
    def walked(v, first):
        return fn.until(lambda s: s[0] >= 3, lambda s: (s[0] + 1, s[1] + v[s[0]]), (first, 0.0))[1]

    def total(v):
        return np.sum(fn.mapcar(lambda first: walked(v, first), np.array([0, 2, 3, 7])))

    assert_array_equal(run(d(total), np.ones(3)), [1, 1, 2])


@pytest.mark.parametrize("size", [1, 100])
def test_an_until_that_runs_out_is_an_error(run, size):
    def halved(x):
        return fn.until(lambda x: np.all(x < 1), lambda x: x / 2, x, max_steps=3)

    assert_array_equal(run(halved, np.full(size, 4.0)), 0.5)
    assert_array_equal(run(halved, np.full(size, 0.25)), 0.25)
    for f in (halved, d(lambda x: np.sum(halved(x)))):
        with pytest.raises(ValueError, match="max_steps=3"):
            run(f, np.full(size, 8.0))


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda v: fn.scan(np.append, v, v), r"state went from \(2,\) to \(3,\)"),
        (lambda v: fn.scan(lambda s, x: (*s, x), (0, 0), v), "keep its shape"),
        (lambda v: fn.scan(lambda s, x: {"a": v * x}, {"a": v[:1]}, v), r"state\['a'\] went"),
        (lambda v: fn.until(lambda s: s.size > 5, lambda s: np.append(s, s), v), "keep its shape"),
        (lambda v: fn.fold(lambda s, x, y: s, 0, v, range(3)), r"equally many rows.*\[2, 3\]"),
        (lambda v: fn.fold(lambda s, x: s, v, 5), r"range\(n\)"),
        (lambda v: fn.scan(lambda s, x: None, 0, v), "None"),
        (lambda v: fn.until(abs, abs, v, max_steps=-1), "max_steps"),
    ],
)
def test_mistakes_are_named(run, f, words):
    with pytest.raises((ValueError, TypeError), match=words):
        run(f, np.ones(2))


def test_a_fold_whose_state_changes_shape_is_plain_reduce_and_is_refused_when_traced():
    def grown(v):
        return fn.fold(np.append, v, v)

    assert_array_equal(grown(np.ones(2)), np.ones(4))
    with pytest.raises(ValueError, match=r"state went from \(2,\) to \(3,\)"):
        fn.quote(grown, np.ones(2))


def test_a_body_cannot_act_on_what_is_outside_it():
    def appending(v):
        seen = []
        fn.fold(lambda s, x: seen.append(s) or s + x, 0.0, v)
        return sum(seen)

    def adding(v):
        total = v * 0
        fn.fold(lambda s, x: np.add(total, x, out=total)[0], 0.0, v)
        return total

    for f, words in ((appending, "pure function"), (adding, "from outside it in place")):
        with pytest.raises(fn.TraceError, match=words):
            fn.quote(f, np.ones(2))


def test_a_tape_too_large_for_memory_is_refused_at_once(run):
    def f(v):
        return np.sum(fn.fold(lambda h, _: np.sin(h), v, range(10**9)))

    with pytest.raises(ValueError, match="tape of at most 8 GiB"):
        run(d(f), np.ones(1000))


def test_turns_cost_neither_nodes_nor_memory():
    def basel(turns):
        return lambda x: fn.fold(lambda s, n: s + x / (1.0 * n) ** 2, 0, range(1, turns))

    few, many = (fn.quote(fn.value_and_gradient(basel(n)), 1.0) for n in (10, 10**7))
    assert len(list(everywhere(few.outputs))) == len(list(everywhere(many.outputs)))
    native = fn.compiled(basel(10**7), 1.0)
    tracemalloc.start()
    assert_allclose(pickle.loads(pickle.dumps(native))(6.0), np.pi**2, 1e-6)
    assert tracemalloc.get_traced_memory()[1] < 2e6
    tracemalloc.stop()


def test_a_float32_gradient_over_many_turns_keeps_its_digits():
    def f(w):
        return fn.fold(lambda s, _: w * np.float32(0.1) + s, np.float32(0), range(2_000_000))

    assert_allclose(fn.compiled(d(f), np.float32(1))(np.float32(1)), 200_000, 1e-6)


def test_a_loop_that_unrolls_too_far_gets_a_warning(monkeypatch):
    monkeypatch.setattr("funcnet.native.compiled.MOST_NODES", 50)
    with pytest.warns(UserWarning, match="fold") as caught:
        f = fn.compiled(lambda x: reduce(lambda y, _: y + x, range(99), x), 1.0)
    assert (f(2.0), caught[0].filename) == (200, __file__)


def test_a_jacobian_with_few_inputs_goes_forward_through_a_loop_and_keeps_no_tape():
    def decayed(rates):
        return fn.fold(lambda x, _: x * rates[0] + rates[1], np.arange(12.0), range(50))

    slopes = fn.quote(fn.jacobian(decayed), np.ones(2))
    assert not any(node.op == "tape" for node, _ in everywhere(slopes.outputs))
    by_factor = 50 * np.arange(12) + 0.5 * sum(range(50))
    assert_allclose(slopes(np.array([1, 0.5])), np.column_stack([by_factor, np.full(12, 50)]))
