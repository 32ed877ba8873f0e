"""Ordinary programs with loops: each in funcnet's folds, and in plain loops for numba.

Each function takes a size, and gives the two versions and their arguments.
"""

import math

import numpy as np

import funcnet as fn

ROOM = 300


def rng():
    return np.random.default_rng(0)


def warping(n):
    """Dynamic time warping."""

    def own(x, y):
        def row(d, i):
            def cell(d, j):
                best = np.minimum(np.minimum(d[i, j + 1], d[i + 1, j]), d[i, j])
                d[i + 1, j + 1] = (x[i] - y[j]) ** 2 + best
                return d

            return fn.fold(cell, d, range(n))

        d = np.full_like(x, np.inf, shape=(n + 1, n + 1))
        d[0, 0] = 0
        return fn.fold(row, d, range(n))[n, n]

    def plain(x, y):
        d = np.full((n + 1, n + 1), np.inf)
        d[0, 0] = 0
        for i in range(n):
            for j in range(n):
                d[i + 1, j + 1] = (x[i] - y[j]) ** 2 + min(d[i, j + 1], d[i + 1, j], d[i, j])
        return d[n, n]

    return own, plain, rng().normal(size=(2, n))


def edit_distance(n):
    def own(a, b):
        def line(above, i, letter):
            def cell(row, j):
                same = above[j] + (letter != b[j])
                row[j + 1] = np.minimum(same, np.minimum(above[j + 1], row[j]) + 1)
                return row

            return fn.fold(cell, np.full_like(above, i + 1), range(n))

        return fn.fold(line, np.arange(n + 1.0), range(n), a)[n]

    def plain(a, b):
        above = np.arange(n + 1.0)
        for i in range(n):
            row = np.full(n + 1, i + 1.0)
            for j in range(n):
                row[j + 1] = min(above[j] + (a[i] != b[j]), min(above[j + 1], row[j]) + 1)
            above = row
        return above[n]

    return own, plain, rng().integers(4, size=(2, n)).astype(float)


def viterbi(n, states=12):
    def own(moves, scores):
        def forward(state, score):
            paths = state[0][:, None] + moves
            return paths.max(axis=0) + score, paths.argmax(axis=0)

        best, came = fn.scan(forward, (np.zeros(states), np.zeros(states, int)), scores)
        return fn.scan(lambda k, row: row[k], np.argmax(best[-1]), came[::-1])

    def plain(moves, scores):
        best, came = np.zeros(states), np.zeros((n, states), np.int64)
        for t in range(n):
            new = np.full(states, -np.inf)
            for i in range(states):
                for j in range(states):
                    if best[i] + moves[i, j] > new[j]:
                        new[j], came[t, j] = best[i] + moves[i, j], i
            best = new + scores[t]
        path, k = np.zeros(n, np.int64), best.argmax()
        for t in range(n):
            path[t] = k = came[n - 1 - t, k]
        return path

    return own, plain, (rng().normal(size=(states, states)), rng().normal(size=(n, states)))


def histogram(n):
    bins = n // 100

    def own(x):
        def count(counts, v):
            if v < 0.9:
                counts[(v * bins).astype(int)] += 1
            return counts

        return fn.fold(count, np.zeros(bins), x)

    def plain(x):
        counts = np.zeros(bins)
        for v in x:
            if v < 0.9:
                counts[int(v * bins)] += 1
        return counts

    return own, plain, [rng().random(n)]


def sliding_window(n, width=500):
    """A moving sum, with the window in a ring."""

    def own(x):
        def slide(state, i, v):
            ring, total, peak = state
            total = total + v - ring[i % width]
            ring[i % width] = v
            return ring, total, np.maximum(peak, total)

        return fn.fold(slide, (np.zeros(width), 0.0, 0.0), range(n), x)[2]

    def plain(x):
        ring, total, peak = np.zeros(width), 0.0, 0.0
        for i in range(n):
            total = total + x[i] - ring[i % width]
            ring[i % width] = x[i]
            peak = max(peak, total)
        return peak

    return own, plain, [rng().normal(size=n)]


def bootstrap(n, samples=200):
    def own(x, draws):
        return fn.mapcar(lambda u: np.std(x[(u * n).astype(int)]), draws)

    def plain(x, draws):
        return np.array([x[(u * n).astype(np.int64)].std() for u in draws])

    return own, plain, (rng().normal(size=n), rng().random((samples, n)))


def particles(n, steps=50):
    def own(places):
        def step(state, _):
            x, v = state
            gaps = x[None] - x[:, None]
            pull = (np.sum(gaps**2, axis=2, keepdims=True) + 0.1) ** -1.5
            v = v + 1e-3 * np.sum(gaps * pull, axis=1)
            return x + 1e-3 * v, v

        return fn.fold(step, (places, np.zeros((n, 3))), range(steps))[0]

    def plain(places):
        x, v = places.copy(), np.zeros((n, 3))
        for _ in range(steps):
            for i in range(n):
                for j in range(n):
                    a, b, c = x[j, 0] - x[i, 0], x[j, 1] - x[i, 1], x[j, 2] - x[i, 2]
                    square = a * a + b * b + c * c + 0.1
                    pull = 1e-3 / (square * math.sqrt(square))
                    v[i, 0], v[i, 1], v[i, 2] = (
                        v[i, 0] + a * pull,
                        v[i, 1] + b * pull,
                        v[i, 2] + c * pull,
                    )
            x += 1e-3 * v
        return x

    return own, plain, [rng().normal(size=(n, 3))]


def messages(n, rounds=20):
    """PageRank, by passing messages along the edges of a graph."""
    source, target = rng().integers(n, size=(2, 8 * n))

    def own(share):
        def spread(rank, _):
            new = np.full_like(rank, 0.15 / n)
            np.add.at(new, target, 0.85 * (rank * share)[source])
            return new

        return fn.fold(spread, np.full(n, 1 / n), range(rounds))

    def plain(share):
        rank = np.full(n, 1 / n)
        for _ in range(rounds):
            new, sent = np.full(n, 0.15 / n), rank * share
            for edge in range(8 * n):
                new[target[edge]] += 0.85 * sent[source[edge]]
            rank = new
        return rank

    return own, plain, [1 / np.maximum(np.bincount(source, minlength=n), 1)]


def tridiagonal(n):
    """Thomas's algorithm, which writes one number after another, forward and then back."""

    def own(diagonal, right):
        def forward(state, i):
            d, r = state
            d[i], r[i] = d[i] - 1 / d[i - 1], r[i] - r[i - 1] / d[i - 1]
            return d, r

        def back(x, i):
            x[i] = (r[i] - x[i + 1]) / d[i]
            return x

        d, r = fn.fold(forward, (diagonal, right), range(1, n))
        return fn.fold(back, r / d, range(n - 2, -1, -1))

    def plain(diagonal, right):
        d, r = diagonal.copy(), right.copy()
        for i in range(1, n):
            d[i], r[i] = d[i] - 1 / d[i - 1], r[i] - r[i - 1] / d[i - 1]
        x = r / d
        for i in range(n - 2, -1, -1):
            x[i] = (r[i] - x[i + 1]) / d[i]
        return x

    return own, plain, 3 + rng().random((2, n))


def ising(n, side=64):
    """Metropolis's flips of spins on a grid."""

    def own(draws):
        def flip(grid, draw):
            i, j = (draw[:2] * side).astype(int)
            near = (
                grid[i - 1][j] + grid[(i + 1) % side][j] + grid[i][j - 1] + grid[i][(j + 1) % side]
            )
            if draw[2] < np.exp(-0.8 * grid[i][j] * near):
                grid[i][j] = -grid[i][j]
            return grid

        return fn.fold(flip, np.ones((side, side)), draws)

    def plain(draws):
        grid = np.ones((side, side))
        for t in range(n):
            i, j = int(draws[t, 0] * side), int(draws[t, 1] * side)
            near = (
                grid[i - 1, j] + grid[(i + 1) % side, j] + grid[i, j - 1] + grid[i, (j + 1) % side]
            )
            if draws[t, 2] < math.exp(-0.8 * grid[i, j] * near):
                grid[i, j] = -grid[i, j]
        return grid

    return own, plain, [rng().random((n, 3))]


def knapsacks(n, problems=16):
    """Several knapsacks under mapcar, each of which fills a table column by column."""
    sizes = np.arange(ROOM)

    def one(weights, values):
        def add(best, k, weight, value):
            left = sizes - weight.astype(int)
            best[:, k + 1] = np.maximum(
                best[:, k], (best[np.maximum(left, 0), k] + value) * (left >= 0)
            )
            return best

        return fn.fold(add, np.zeros((ROOM, n + 1)), range(n), weights, values)[-1, -1]

    def plain(weights, values):
        found = np.zeros(problems)
        for p in range(problems):
            best = np.zeros((ROOM, n + 1))
            for k in range(n):
                for size in range(ROOM):
                    left = size - int(weights[p, k])
                    best[size, k + 1] = max(
                        best[size, k], best[left, k] + values[p, k] if left >= 0 else 0
                    )
            found[p] = best[-1, -1]
        return found

    return lambda *rows: fn.mapcar(one, *rows), plain, rng().uniform(1, 60, (2, problems, n))


SIZES = {
    warping: (200, 1000),
    edit_distance: (200, 2000),
    viterbi: (1000, 30_000),
    histogram: (20_000, 1_000_000),
    sliding_window: (20_000, 1_000_000),
    bootstrap: (100, 5000),
    particles: (20, 300),
    messages: (1000, 50_000),
    tridiagonal: (10_000, 1_000_000),
    ising: (20_000, 500_000),
    knapsacks: (40, 400),
}
