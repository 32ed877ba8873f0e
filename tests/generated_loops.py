"""Steps with loops and branches, for generated programs. Each can also be written out in Python."""

from functools import partial, reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np

import funcnet as fn
from tests.generated import MAKERS, generate


class Python(NamedTuple):
    """Python's own loops, which are unrolled when they are traced."""

    def fold(self, f, start, *rows):
        return reduce(lambda state, row: f(state, *row), zip(*rows, strict=True), start)

    def scan(self, f, start, *rows):
        states = accumulate(zip(*rows, strict=True), lambda s, row: f(s, *row), initial=start)
        return np.stack(list(states))[1:]

    def until(self, done, f, start):
        return start if done(start) else self.until(done, f, f(start))

    def mapcar(self, f, rows):
        return np.stack([f(row) for row in rows])


def _body(rng, shape):
    """A function of a state, a row and something fixed, all of this shape, that gives another."""
    seed = rng.random()

    def spread(x):
        return np.mean(x) if x.size else 0

    def mixed(h, x, w):
        flat = np.ravel(h)
        return x + np.tanh(np.outer(flat[:3], flat).T @ np.ravel(w)[:3]).reshape(shape)

    options = [
        lambda h, x, w: np.tanh(h * w + x),
        lambda h, x, w: np.flip(h) * np.cos(x) - spread(w * h),
        lambda h, x, w: np.where(h > x, h - w, np.exp(-(x**2))),
        lambda h, x, w: np.roll(h, 1) / 2 + np.sin(w),
        lambda h, x, w: np.sin(h) * w if np.sum(h) > seed else x - h,
        lambda h, x, w: x,
        lambda h, x, w: h,
        mixed,
    ]
    if len(shape) == 2 and shape[1]:  # a softmax of nothing raises, even in a turn never taken
        options += [lambda h, x, w: np.tanh(h @ w.T @ x / 9), lambda h, x, w: fn.softmax(h * w + x)]
    return rng.choice(options)


def _loop(ops, rng, shape, length):
    f, g, turns = _body(rng, shape), _body(rng, shape), rng.choice([0, 1, 2, 3, 5])

    def pair(h, xs, w):
        def turn(state, x, i):
            a, b, count, _ = state
            return f(b, x, w), g(a, w, x) + (count % 2 == i % 3), count + 1, x

        a, b, *_ = ops.fold(turn, (h, w, 0, h), xs, range(2, 2 + 3 * turns, 3))
        return a - b

    def nested(h, xs, w):
        return ops.fold(lambda h, x: ops.fold(lambda k, y: f(k, y, x), g(h, x, w), xs[:2]), h, xs)

    def shrunk(h, xs, w):
        def turn(state):
            return g(state[0], h, w), state[1] / 2

        size = np.sum(np.tanh(h) ** 2) % 7
        return ops.until(lambda state: not state[1] > 0.9, turn, (h, size))[0]

    def each(h, xs, w):
        return ops.mapcar(lambda x: shrunk(x, xs, w) + pair(x, xs, h), np.stack([h, w, *xs]))

    options = [
        lambda h, xs, w: ops.fold(lambda h, x: f(h, x, w), h, xs),
        lambda h, xs, w: ops.scan(lambda h, x: f(g(h, x, w), x, w), h, xs),
        lambda h, xs, w: ops.fold(lambda h, i: f(h, xs[i], w), h, range(turns)[::-1]),
        *[pair, nested, shrunk, each],
    ]
    return rng.choice(options), (turns, *shape), shape


def with_loops(seed, ops=fn, **options):
    """The same program for a seed, whichever `ops` give its loops."""
    makers = [partial(_loop, ops)] * (len(MAKERS) // 2) + MAKERS
    return generate(seed, makers=makers, lengths=[1, 2, 2, 3, 4, 5, 9, 17], **options)
