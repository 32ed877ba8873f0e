"""The rows of ordinary programs beside numba and JAX, of an option's price, and of many fits."""

from functools import cache, partial

import numpy as np

import funcnet as fn
from tests.benchmarks import programs
from tests.benchmarks.rows import (
    UNROLLING,
    Entry,
    Row,
    against_itself,
    close,
    contender,
    from_cold,
    looping_jax,
)
from tests.benchmarks.with_peers import jitted, unroll_of


def enter_funcnet(program, size, derive=lambda f: f):
    f, _, args = program(size)
    prepare = cache(lambda: fn.compiled(derive(f), *args))
    return Entry(lambda: prepare()(*args), prepare=prepare)


def enter_numba(program, size):
    import numba

    _, plain, args = program(size)
    run = partial(numba.njit(plain), *args)
    return Entry(run, prepare=run)


def enter_jax(twin, program, size, option="rolled"):
    import jax

    jax.config.update("jax_enable_x64", True)
    prepare, run = jitted(partial(twin, jax, unroll_of(option)), list(program(size)[2]))
    return Entry(run, prepare=prepare)


def warping(jax, unroll, x, y):
    xp, n = jax.numpy, len(x)

    def cell(i, j, d):
        best = xp.minimum(xp.minimum(d[i, j + 1], d[i + 1, j]), d[i, j])
        return d.at[i + 1, j + 1].set((x[i] - y[j]) ** 2 + best)

    def row(i, d):
        return jax.lax.fori_loop(0, n, partial(cell, i), d, unroll=unroll)

    return jax.lax.fori_loop(0, n, row, xp.full((n + 1, n + 1), np.inf).at[0, 0].set(0))[n, n]


def knapsacks(jax, unroll, weights, values):
    xp, n = jax.numpy, weights.shape[1]

    def one(weights, values):
        def add(k, best):
            left = xp.arange(programs.ROOM) - weights[k].astype(int)
            packed = (best[xp.maximum(left, 0), k] + values[k]) * (left >= 0)
            return best.at[:, k + 1].set(xp.maximum(best[:, k], packed))

        return jax.lax.fori_loop(0, n, add, xp.zeros((programs.ROOM, n + 1)), unroll=unroll)[-1, -1]

    return jax.vmap(one)(weights, values)


def program_row(program, size):
    entered = {"funcnet": contender("funcnet", partial(enter_funcnet, program, size))}
    entered["numba"] = contender("numba", partial(enter_numba, program, size))
    targets = {"numba": 0.2}
    if twin := {programs.warping: warping, programs.knapsacks: knapsacks}.get(program):
        options = ("rolled",) if size > 400 else UNROLLING  # unrolled, it takes minutes
        entered |= (peers := looping_jax(partial(enter_jax, twin, program, size), options))
        targets = {"numba": None} | dict.fromkeys(peers, 1 if twin is warping else 0.2)
    name = program.__name__.replace("_", "-")
    return Row(f"{name}-{size}", f"{name} of size {size:,}", entered, targets, close(1e-9))


def payoff(xp, fold, draw, volatility, days):
    def day(log_price, k):
        return log_price + (0.05 - volatility**2 / 2) / days + volatility / days**0.5 * draw(k)

    return xp.maximum(100 * xp.exp(fold(day)) - 100, 0)


def option(paths, days=250):
    def price(volatility):
        def path(i):
            def fold(day):
                return fn.fold(day, 0.0, range(days))

            return payoff(np, fold, lambda k: fn.normal((0, i, k)), volatility, days)

        return np.mean(fn.mapcar(path, np.arange(paths)))

    return fn.value_and_gradient(price), None, [0.2]


def option_in_jax(paths, jax, unroll, volatility, days=250):
    def price(volatility):
        def fold(day):
            return jax.lax.fori_loop(
                0, days, lambda k, x: day(x, k), np.zeros(paths), unroll=unroll
            )

        def draw(k):
            return jax.random.normal(jax.random.fold_in(jax.random.key(0), k), (paths,))

        return payoff(jax.numpy, fold, draw, volatility, days).mean()

    return jax.jvp(price, (volatility,), (1.0,))


def option_row(paths):
    entered = {"funcnet": contender("funcnet", partial(enter_funcnet, option, paths))}
    peers = looping_jax(partial(enter_jax, partial(option_in_jax, paths), option, paths))
    title = f"an option's price and slope, from {paths:,} paths of 250 draws"
    return Row("option", title, entered | peers, dict.fromkeys(peers, 4), close(8 / paths**0.5))


TIMES, START = np.linspace(0, 5, 50), np.array([1.0, 1.0, 0.0])


def errors(xp, w, y):
    return w[0] * xp.exp(-w[1] * TIMES) + w[2] - y


def fits(count):
    rng = np.random.default_rng(0)
    a, k, c = rng.uniform([[1.5], [0.5], [0.2]], [[3], [2], [1]], (3, count))[..., None]
    ys = errors(np, (a, k, c), rng.normal(0, 0.05, (count, len(TIMES))))

    def one(y):
        return fn.levenberg_marquardt(lambda w: errors(np, w, y), START)

    return lambda ys: fn.mapcar(one, ys), None, [ys]


def fits_in_optimistix(jax, unroll, ys):
    import optimistix

    solver = optimistix.LevenbergMarquardt(rtol=1e-7, atol=1e-7)

    def one(y):
        return optimistix.least_squares(partial(errors, jax.numpy), solver, START, y).value

    return jax.vmap(one)(ys)


def fits_row(count):
    entered = {"funcnet": contender("funcnet", partial(enter_funcnet, fits, count))}
    peers = looping_jax(partial(enter_jax, fits_in_optimistix, fits, count), ("rolled",))
    title = f"{count:,} fits of three weights to 50 points, beside optimistix"
    return Row("fits", title, entered | peers, dict.fromkeys(peers, 10), close(1e-5))


def enter_folds(lengths):
    def folds(x):
        return sum(
            fn.fold(lambda s, _: np.sin(s) + x, float(i), range(n)) for i, n in enumerate(lengths)
        )

    return Entry(from_cold(lambda: fn.compiled(folds, 0.5)(0.5)))


def rows(small):
    count = 3 if small else 200
    lengths = (partial(enter_folds, x) for x in (range(100, 100 + count), [200] * count))
    title = f"compiling {count} folds that differ in length"
    return [
        *(program_row(f, n) for f, sizes in programs.SIZES.items() for n in sizes[: 2 - small]),
        option_row(200 if small else 20_000),
        fits_row(10 if small else 1000),
        against_itself(
            "lengths", title, next(lengths), "one length", next(lengths), 0.9, close(1e-9)
        ),
    ]
