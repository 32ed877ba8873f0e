"""Loops that change a few rows of a large state in each turn."""

import random
from functools import partial
from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn
from funcnet.native.compiled import Native
from funcnet.symbolic.expression.loop import everywhere
from funcnet.symbolic.expression.primitives import PRIMITIVES
from funcnet.symbolic.trees import leaves
from tests.benchmarks import programs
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
    "a[..., j[-1] % 3] = b[..., i[-1] % 3] * v",
    "a.T[..., 1:][..., j[0]] = v",
    "np.subtract.at(a, np.stack([i[0], j[0], i[0]]), v * b[j[0]])",
    "a[1] = a[i[0]] * v + a[0]",
    "a[np.stack([i[0], j[0], i[0]])] = b[np.stack([j[0], i[0], j[0] + 1])] * v",
    "if a.ndim > 1: a[i[0]][j[-1]] = a[j[0]][i[-1]] * v",
    "old = a[2].copy(); a[i] = v; total = total + np.sum(old * a[2])",
    "old = a.copy(); a[i] = v; total = total + np.sum(old[j] * a[j])",
    "old = a.copy(); a[i] = v; a = np.where(v > 0, a, old)",
    "a = fn.fold(partial(nudged, b, v), a, np.stack([i[0], j[0], i[0]]))",
    "if v > 0: b = fn.fold(partial(nudged, a, v), b, range(3))",
    "a, _ = fn.until(lambda s: s[1] > v, lambda s: (nudged(b, v, s[0], j[0]), s[1] + .5), (a, 0))",
    "total = total + np.mean(a)",
    "a, b = b, a",
    "a = a * 0.99",
]


def nudged(other, v, a, k):
    a[k] = np.sin(a[k - 1]) * other[k] + v
    return a


def program(seed):
    """Indices repeat, coincide, and count from the end."""
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    shape = rng.choice([(130,), (200, 3), (128, 20), (16, 13)])
    axes = 2 if len(shape) == 2 and (shape[0] < 128 or rng.random() < 0.3) else 1
    updates = rng.choices(UPDATES, [3] * (len(UPDATES) - 3) + [1] * 3, k=rng.randint(1, 4))
    head = ["def turn(state, v, i, j):", "(a, b, total), i, j = state, tuple(i), tuple(j)"]
    exec(
        "\n    ".join([*head, *updates, "return a, b, total"]),
        scope := {"np": np, "fn": fn, "partial": partial, "nudged": nudged},
    )
    places = numbers.integers(-2, 3, (2, 12, axes))

    def run(given):
        return fn.fold(scope["turn"], (given[0], given[1], 0.0), given[2], *places)

    return run, [*numbers.normal(size=(2, *shape)), numbers.normal(size=12)]


@cases(30)
def test_updates_in_place_give_what_numpy_gives_and_so_do_their_gradients(seed):
    run, given = program(seed)

    def total(given):
        return sum(np.sum(np.sin(part)) for part in run(given))

    slopes = fn.gradient(total)
    rows = [np.stack([x, -x]) for x in given]
    f, args = [(run, given), (slopes, given), (partial(fn.mapcar, lambda *x: run(x)), rows)][
        seed % 3
    ]
    g = (lambda args: f(*args)) if args is rows else f
    found = run_guarded(quoted := fn.quote(g, args), [args], TARGETS[seed // 3 % len(TARGETS)])
    fn.tree_map(partial(assert_allclose, rtol=1e-11, atol=1e-11), found, quoted(args))
    wanted = (
        fn.tree_map(lambda *x: np.stack(x), *map(run, zip(*rows, strict=True)))
        if args is rows
        else f(given)
    )
    for own, plain in zip(leaves(found), leaves(wanted), strict=True):
        assert_allclose(own, plain, 1e-11, 1e-11)
    if f is slopes:
        way = [np.random.default_rng(1).normal(size=x.shape) for x in given]
        ends = (total(fn.tree_map(lambda x, d, h=h: x + h * d, given, way)) for h in (1e-6, -1e-6))
        along = sum(np.sum(x * d) for x, d in zip(found, way, strict=True))
        assert_allclose(along, (next(ends) - next(ends)) / 2e-6, 1e-4, 1e-5)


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


def nested(x):
    n = round(len(x) ** 0.5)
    own, _, _ = programs.warping(n)
    return own(x[:n], x[-n:])


def by_columns(x):
    def turn(table, j, v):
        table[:, j][2] = v
        table.T[1:][j - 1, 0] *= v
        if v > 0:
            np.add.at(table, (0, np.stack([j, j - 1, j])), v)
        table[:, j] = table[:, j - 1] * v + table[:, j]
        return table

    return fn.fold(turn, np.zeros((4, len(x))), range(len(x)), x)


def in_two_tables(x):
    def turn(state, i, v):
        a, b = state
        if v > 0:
            a = fn.fold(partial(nudged, b, v), a, i + np.arange(2))
        return a, fn.fold(partial(nudged, a, v), b, i + np.arange(2))

    return sum(fn.fold(turn, (x, -x), range(len(x) - 1), x[1:]))


def in_rows(x):
    return fn.mapcar(lambda row: counted(row).ravel() + filled(row), x.reshape(4, -1))


@pytest.mark.parametrize("f", [filled, counted, nested, by_columns, in_two_tables, in_rows])
@pytest.mark.parametrize("derive", [lambda f: f, fn.gradient], ids=["value", "gradient"])
def test_ten_times_the_entries_take_ten_times_the_work_and_memory(f, derive):
    def costs(count):
        runner = Native(fn.quote(derive(lambda x: np.sum(f(x) ** 2)), np.ones(count))).runner()
        return np.array([runner.cycles, len(runner.machine.arena)])

    assert (costs(20_000) < 11 * costs(2000)).all()


def test_the_tape_of_an_until_has_no_room_for_turns_that_are_never_taken():
    def halved(x):
        return fn.until(lambda y: y < 1, lambda y: np.sqrt(y) - 0.5, x)

    rows = np.linspace(2, 90, 10_000)
    slopes = fn.compiled(lambda rows: fn.mapcar(fn.gradient(halved), rows), rows)
    assert slopes.runner().program.plan.size < 50e6
    assert_allclose(
        slopes(rows)[::999], [(halved(x + 1e-6) - halved(x)) / 1e-6 for x in rows[::999]], 1e-4
    )


@pytest.mark.parametrize("steps", [0, 1, 44, 45, 46, 2000])
def test_a_long_until_has_its_gradient_up_to_its_last_step(run, steps):
    def grown(w, steps=steps):
        start = w[0], 0
        return fn.until(
            lambda s: s[1] == steps, lambda s: (s[0] * w[1], s[1] + 1), start, max_steps=2000
        )[0]

    assert_allclose(run(fn.gradient(grown), np.ones(5)), [1, steps, 0, 0, 0])
    with pytest.raises(ValueError, match="max_steps=2,000"):
        run(fn.gradient(lambda w: grown(w, 2001)), np.ones(5))


def test_folds_that_differ_only_in_length_share_their_code():
    def kernels(lengths):
        def f(x):
            return [fn.fold(lambda s, _: np.sin(s) + x, x, range(n)) for n in lengths]

        return len(fn.compiled(f, 1.0).runner().program.addresses)

    assert kernels(range(10, 20)) == kernels([10])


def insertion_sort(x):
    def swap(state):
        a, k = state
        a[k - 1], a[k] = a[k], a[k - 1]
        return a, k - 1

    def insert(a, i):
        return fn.until(lambda s: (s[1] == 0) | (s[0][s[1] - 1] <= s[0][s[1]]), swap, (a, i))[0]

    return fn.fold(insert, x, range(len(x)))


def test_an_until_within_a_fold_writes_in_place():
    x = np.random.default_rng(0).normal(size=2000)
    small, large = (fn.compiled(insertion_sort, part) for part in (x[:200], x))
    assert_allclose(large(x), np.sort(x))
    assert large.runner().cycles < 11 * small.runner().cycles


SEARCHES = [
    "a, k = fn.until(lambda s: s[1] >= i + 2 * (v > 0), partial(walk, b, v), (a, j))",
    "b, k = fn.until(lambda s: s[0][s[1]] > v, partial(walk, a, 0.7), (b, i))",
    "k = above(a, 0.3, i + k % 2)",
    "if v > 0: a, k = fn.until(lambda s: s[1] > 3, partial(walk, b, total), (a, k % 5))",
    "a = fn.fold(partial(searched, b), a, np.stack([i, j]))",
    "total = fn.fold(lambda t, m: t + b[above(b, t, m)] / 9, -1, range(2))",
    "a = fn.until(lambda s: s[1] > j, lambda s: (searched(b, s[0], s[1]), s[1] + 1), (a, i))[0]",
    "a[k] = np.log(1 + b[i] ** 2) * v",
    "b[j] += a[k] * total",
    "total = np.sin(total + a[i] * b[k])",
    "old = a[j]; a = searched(b, a, i); total = total + old * a[j]",
    "b = fn.fold(partial(nudged, a, v), b, range(3))",
]


def walk(other, v, state):
    return nudged(other, v, *state), state[1] + 1


def above(table, least, k):
    return fn.until(lambda k: table[k] > least, lambda k: k + 1, k)


def searched(other, a, k):
    return fn.until(lambda s: s[0][s[1]] > 0, partial(walk, other, 0.1), (a, k))[0]


@cases(12)
def test_the_gradient_through_searches_within_a_fold_is_that_of_pythons_loops(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    lines = [SEARCHES[seed % 7], *rng.choices(SEARCHES, k=rng.randint(1, 3))]
    head = ["def turn(state, v, i, j):", "(a, b, total), k = state, j"]
    scope = {f.__name__: f for f in (partial, nudged, walk, above, searched)} | {"np": np, "fn": fn}
    exec("\n    ".join([*head, *rng.sample(lines, len(lines)), "return a, b, total + a[k]"]), scope)
    places = numbers.integers(-2, 3, (2, 6))

    def total(given):
        ends = fn.fold(scope["turn"], (given[0], given[1], 0.0), given[2], *places)
        return sum(np.sum(np.sin(part[:40] if part.ndim else part)) for part in map(np.copy, ends))

    given = [*numbers.normal(size=(2, 200_000)), numbers.normal(size=6)]
    slopes = fn.gradient(total)
    found = fn.compiled(slopes, given)(given) if seed % 2 else slopes(given)
    way = [numbers.normal(size=x.shape) for x in given]
    ends = (total(fn.tree_map(lambda x, d, h=h: x + h * d, given, way)) for h in (1e-7, -1e-7))
    along = sum(np.sum(x * d) for x, d in zip(found, way, strict=True))
    assert_allclose(along, (next(ends) - next(ends)) / 2e-7, 1e-4, 1e-5)


def test_the_tape_of_an_until_within_a_fold_holds_only_the_turns_that_are_taken():
    def written_bytes(n):
        x, weights = np.arange(n) + np.sin(np.arange(n)) * 3, np.cos(np.arange(n))
        runner = Native(fn.quote(fn.gradient(lambda x: insertion_sort(x) @ weights), x)).runner()
        runner.machine.inputs[0][...] = x
        runner()
        assert_allclose(runner.machine.outputs[0], weights[np.argsort(np.argsort(x))])
        return np.count_nonzero(runner.machine.arena)

    assert written_bytes(20_000) < 11 * written_bytes(2000) < 11 * 2000 * 500


def test_a_plain_loop_copies_its_state_only_if_something_else_holds_it():
    def turn(seen, state, i):
        state["table"][i] = 1
        seen.append(state if i == 2 else state["table"][:2] if i == 4 else None)
        places.append(state["table"].ctypes.data)
        return state

    seen, places = [], []
    fn.fold(partial(turn, seen), {"table": np.zeros(9000)}, range(7))
    assert [a != b for a, b in pairwise(places)] == [False, False, True, False, True, False]
    assert seen[2]["table"].sum() == 3
    assert seen[4].base.sum() == 5


def test_the_test_of_a_plain_until_cannot_change_the_state():
    def is_done(state):
        state -= 1
        return True

    with pytest.raises(ValueError, match="read-only"):
        fn.until(is_done, abs, np.ones(2))


@pytest.mark.parametrize("loop", [fn.fold, fn.scan])
def test_a_loop_that_starts_from_a_filled_table_leaves_that_table_as_it_was(run, loop):
    def both(x):
        return (a := filled(x)), loop(lambda b, _: np.sin(b), a, range(3))

    x = np.linspace(0, 1, 100)
    fn.tree_map(assert_allclose, run(both, x), both(x))


@pytest.mark.parametrize("f", [filled, counted, by_columns, in_two_tables])
def test_the_evaluator_writes_in_place_too(f, monkeypatch):
    monkeypatch.setitem(PRIMITIVES, "put", PRIMITIVES["put"]._replace(value=None))
    x = np.linspace(0, 0.9, 170)
    assert_allclose(fn.quote(f, x)(x), f(x))


def test_rows_that_fill_long_columns_take_turns(run):
    own, plain, args = programs.knapsacks(5, problems=3)
    assert_allclose(run(own, *args), plain(*args))
    assert max(x.size for x, _ in everywhere(fn.quote(own, *args).outputs)) == programs.ROOM * 6


@cases(60)
def test_a_branch_may_choose_among_any_versions_of_its_tables(seed):
    rng, names = random.Random(seed), ["a", "b"]

    def lines(margin, count):
        for _ in range(count):
            new, old, read = f"t{len(names)}", rng.choice(names), rng.choice(names)
            names.append(new)
            write = f"nudged({read}, {len(names)}, {old}.copy(), i)"
            loop = f"fn.fold(partial(nudged, {read}, v), {old}, i + np.arange(2))"
            yield f"{margin}{new} = {rng.choice([write, write, loop])}"

    text = ["def f(a, b, v, i):", " i = np.floor(i).astype(int)", *lines(" ", rng.randint(0, 3))]
    known = list(names)
    for test in ("if v > 0", "else"):
        text += [f" {test}:", *lines("  ", rng.randint(0, 3))]
        text.append(f"  return {', '.join(rng.choices(names, k=2))}")
        names[:] = known
    exec("\n".join(text), scope := {"np": np, "fn": fn, "partial": partial, "nudged": nudged})
    tables = np.random.default_rng(seed).normal(size=(2, 70))
    quoted = fn.quote(scope["f"], *tables, 1.0, 3)
    for v in (1.0, -1.0):
        assert_allclose(quoted(*tables, v, 3), scope["f"](*tables, v, 3), 1e-12)
