"""Loops that change a few rows of a large state in each turn."""

import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn
from funcnet.native.compiled import Native
from funcnet.symbolic.trees import leaves
from tests.generated import cases
from tests.native.test_agreement import TARGETS, run_guarded

UPDATES = [
    "a[i] = np.sin(a[j]) * v",
    "a[i] += v",
    "a[j] = 0",
    "spot = np.zeros_like(a); spot[i] = v; a = spot - a if v > -1 else a - spot",
    "spot = np.zeros_like(a); spot[j] = v; a = spot - a",
    "spot = np.zeros_like(a); spot[j] = v; b = b - spot",
    "a[i], b[j] = b[j] + v, a[i] * 0.5",
    "np.add.at(a, i, b[j] * v)",
    "a[i] = np.flip(a[i]) + 1",
    "a[j] = a[(0,) * len(i)] - a[i]",
    "if v > 0: a[i] = v",
    "if v > 0.5: a[i] -= b[j]\n    else: a[j] = np.cos(a[i])",
    "total = total + np.sum(a[j] * b[i])",
    "total = total + np.mean(a)",
    "a, b = b, a",
    "a = a * 0.99",
]


def program(seed):
    """Indices repeat, coincide, and count from the end."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = rng.choice([(130,), (200, 3), (128, 20), (16, 13)])
    axes = 2 if len(shape) == 2 and (shape[0] < 128 or rng.random() < 0.3) else 1
    updates = rng.choices(UPDATES, [3] * (len(UPDATES) - 3) + [1] * 3, k=rng.randint(1, 4))
    head = ["def turn(state, v, i, j):", "(a, b, total), i, j = state, tuple(i), tuple(j)"]
    exec("\n    ".join([*head, *updates, "return a, b, total"]), scope := {"np": np})
    places = numbers.integers(-2, 3, (2, 12, axes))

    def run(given):
        return fn.fold(scope["turn"], (given[0], given[1], 0.0), given[2], *places)

    return run, [*numbers.normal(size=(2, *shape)), numbers.normal(size=12)]


@cases(25)
def test_updates_in_place_give_what_numpy_gives_and_so_do_their_gradients(seed):
    run, given = program(seed)
    slopes = fn.gradient(lambda given: sum(np.sum(np.sin(part)) for part in run(given)))
    for f in (run, slopes):
        found = run_guarded(fn.quote(f, given), [given], TARGETS[seed % len(TARGETS)])
        for own, wanted in zip(leaves(found), leaves(f(given)), strict=True):
            assert_allclose(own, wanted, 1e-11, 1e-11)


def filled(x):
    def turn(a, i):
        a[i] = np.sin(a[i - 1]) + x[i]
        return a

    return fn.fold(turn, np.zeros_like(x), range(1, len(x)))


def counted(x):
    def turn(table, v):
        if v > 0.1:
            table[(10 * v).astype(int), (1000 * v).astype(int) % 10] += v
        return table

    return fn.fold(turn, np.zeros_like(x).reshape(-1, 10), x)


@pytest.mark.parametrize("f", [filled, counted])
@pytest.mark.parametrize("derive", [lambda f: f, fn.gradient], ids=["value", "gradient"])
def test_ten_times_the_entries_take_ten_times_the_work_and_memory(f, derive):
    def costs(count):
        runner = Native(fn.quote(derive(lambda x: np.sum(f(x) ** 2)), np.ones(count))).runner()
        return np.array([runner.cycles, len(runner.machine.arena)])

    assert (costs(20_000) < 11 * costs(2000)).all()
