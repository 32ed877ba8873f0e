"""A function that is traced once for many calls gives Python's answer, or is refused."""

import itertools
import random
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn

V = np.array([0.5, -1, 2, 0.3])


def seeded():
    rng = np.random.default_rng(0)
    return lambda x: x * rng.normal()


def rare_coin():
    rng, records = random.Random(5), [{"id": i, "tags": [i]} for i in range(3000)]
    held = [*records, [[rng]]]
    return lambda x: x * (held[-1][0][0].random() < 0.1)


def previous():
    last = 0.0

    def f(x):
        nonlocal last
        change, last = x - last, x
        return change**2

    return f


def totalling():
    class Total:
        total = 0.0

        def add(self, x):
            self.total += x
            return self.total

    return Total().add


def appending():
    seen = []
    return lambda x: seen.append(x) or x * len(seen)


def halving():
    rate = np.ones(1)

    def f(x):
        rate[:] *= 0.5
        return x * rate[0]

    return f


def late_change(items):
    def make():
        iterator = items()
        return lambda x: x * next(iterator)

    return make


IMPURE = [seeded, rare_coin, previous, totalling, appending, halving]
IMPURE += [
    late_change(lambda: iter([1] * 3 + [2] * 99)),
    late_change(lambda: (1 + k // 3 for k in range(99))),
    late_change(lambda: itertools.cycle([1, 1, 1, 2])),
]
REPEATERS = {
    "fold": lambda f, v: fn.fold(lambda s, x: s + f(x), 0.0, v),
    "scan": lambda f, v: fn.scan(lambda s, x: s + f(x), 0.0, v)[-1],
    "until": lambda f, v: fn.until(
        lambda s: s[1] == 4, lambda s: (s[0] + f(v[s[1]]), s[1] + 1), (0.0, 0)
    )[0],
    "mapcar": lambda f, v: fn.mapcar(f, v).sum(),
}
WAYS = {
    "plain": lambda f: f(V),
    "gradient": lambda f: fn.value_and_gradient(f)(V)[0],
    "compiled": lambda f: fn.compiled(f, V)(V),
}


@pytest.mark.parametrize("make", IMPURE)
@pytest.mark.parametrize("repeat", REPEATERS.values(), ids=REPEATERS)
def test_effects_are_followed_or_refused(make, repeat):
    wanted = sum(map(make(), V))
    for name, way in WAYS.items():
        f = make()
        try:
            found = way(lambda v, f=f: repeat(f, v))
        except fn.TraceError:
            assert name != "plain"
        else:
            assert_allclose(found, wanted, err_msg=name)


@pytest.mark.parametrize("make", IMPURE)
def test_a_model_with_effects_is_refused(make):
    f = make()
    with pytest.raises(fn.TraceError):
        fn.fit(lambda w: lambda x: w * f(x), 1.0, V, V, epochs=1)


def test_a_generator_made_inside_is_refused_with_the_names_of_the_pure_ones():
    def walk(s):
        rng = np.random.default_rng(0)
        return fn.fold(lambda x, _: x + s * rng.normal(), 0.0, range(100))

    assert round(walk(1.0), 2) == 8.11
    for way in (fn.gradient(walk), fn.jacobian(walk), lambda s: fn.compiled(walk, s)):
        with pytest.raises(fn.TraceError, match=r"normal\(key\) or uniform\(key\)"):
            way(1.0)


def test_an_unseeded_coin_is_not_frozen():
    def f(x):
        return x * (np.random.default_rng().random() < 0.01)

    with pytest.raises(fn.TraceError, match="random"):
        fn.compiled(lambda v: fn.mapcar(f, v), V)


def test_plain_mapcar_has_the_effects_of_a_loop():
    counter, rng, seen = itertools.count(), np.random.default_rng(0), []
    assert_array_equal(fn.mapcar(lambda x: x + next(counter), [0, 0, 0]), [0, 1, 2])
    drawn = fn.mapcar(lambda _: rng.random(), range(3))
    assert_array_equal(drawn, np.random.default_rng(0).random(3))
    fn.mapcar(lambda x: seen.append(x) or x, V)
    assert seen == list(V)


@pytest.mark.parametrize("repeat", [fn.mapcar, lambda f, t: fn.scan(lambda _, r: f(r), t[0], t)])
def test_a_row_that_is_changed_in_place_is_a_copy(run, repeat):
    def centred(r):
        r -= r.mean()
        return r

    table = V.reshape(2, 2).copy()
    rows, after = run(lambda t: (repeat(centred, t), t), table)
    assert_allclose(rows, [[0.75, -0.75], [0.85, -0.85]])
    assert_array_equal([after.ravel(), table.ravel()], [V, V])


def test_dropout_acts_in_a_compiled_closure_under_a_step():
    def moved(f):
        step, start = fn.make_step(lambda w: np.sum(f(w)), np.ones(50), fn.sgd(1))
        return step(start).weights

    def f(w):
        return fn.dropout(0.5)(w)

    assert set(moved(f)) == {1, -1}
    assert_array_equal(moved(fn.compiled(f, np.ones(50))), moved(f))


def test_a_frozen_error_passes_through(run):
    @dataclass(frozen=True)
    class Failure(Exception):
        code: int

    def fail(*_):
        raise Failure(7)

    for f in (lambda v: fn.fold(fail, 0, v), lambda v: fn.mapcar(fail, v), fn.gradient(fail)):
        with pytest.raises(Failure):
            run(f, V)
