"""Programs that generated ones don't cover: loops, branches, odd numbers, names and keys."""

import numpy as np
from scipy import special

import funcnet as fn
from funcnet.symbolic.expression import lookup
from funcnet.symbolic.gradient import stop_gradient
from funcnet.symbolic.tracing.trace import lift
from funcnet.symbolic.tracing.tracer import traced

KEYS = [
    "t",
    "nil",
    "a",
    "A",
    "",
    'say "x"',
    "a|b\\",
    "two\nlines\r\0",
    "θé😀",
    ") #.(x) ;",
    ":a",
    "1",
]
KEYS += [1, 2.5, None, ("a", 0)]
ROWS = np.array([[0.5, -2.0], [1.5, 0.25], [-1.0, 3.0]])
ODD = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, 1e300, 5e-324, -2.5])


def root(a):
    return fn.until(lambda x: abs(x * x - a) < 1e-12, lambda x: (x + a / x) / 2, a)


def recurrent(w, rows):
    return np.sum(fn.scan(lambda h, x: np.tanh(w @ h + x), np.zeros(2), rows) ** 2)


def nested(k):
    def outer(pair, i):
        return fn.fold(lambda s, j: np.sin(s * k) + j, pair[1], range(3)), pair[0] + i

    return sum(fn.fold(outer, (0.0, k), range(4)))


def branching(x):
    return np.sqrt(x) if x > 0 else -x * x


def names(t, T, nil, pi, list, θ, Θ, t1, inf, tanh, unused):
    shared = np.tanh(t - 2 * T)
    return shared * shared + nil / pi - list * θ + Θ**t1 + inf * tanh


def overlapping(v):
    return np.sum(v[1:] * v[:-1]) + np.sum(v[::-2] ** 2)


def matrices(rows):
    a = rows @ rows.T + np.eye(3)
    stack = np.stack([a, a[::-1]])
    values, vectors = np.linalg.eigh(a)
    parts = np.linalg.solve(stack, rows), np.linalg.det(stack), *np.linalg.slogdet(stack)
    return sum(np.sin(x).sum() for x in (*parts, np.linalg.cholesky(a), values, vectors**2))


def specials(x):
    errors = special.erf(x) * special.erfc(x) + special.erfinv(x / 4)
    return np.sum(errors * stop_gradient(x) + special.gammaln(x) + special.log_ndtr(x))


def ordered(x):
    found = (lookup.searchsorted(lift([-np.inf, 0, 0, 1]), lift(x), k) for k in ("left", "right"))
    return [*map(traced, (lookup.argsort(lift(x)), *found))]


LOSS = fn.objective(fn.network(fn.tanh, fn.softmax), *fn.spiral(6), fn.cross_entropy)

PROGRAMS = {
    "fold": (lambda rate: fn.fold(lambda money, _: money * rate, 1.0, range(10)), 1.5),
    "scan": (recurrent, ROWS[:2], ROWS),
    "scan's gradient": (fn.gradient(recurrent), ROWS[:2], ROWS),
    "nested loops' gradient": (fn.value_and_gradient(nested), 0.7),
    "until": (root, 2.0),
    "until's second derivative": (fn.gradient(fn.gradient(root)), 2.0),
    "until on rows": (fn.gradient(lambda v: fn.mapcar(root, v).sum()), np.array([1.0, 2, 90])),
    "branches": (fn.gradient(lambda v: fn.mapcar(branching, v).sum()), np.array([-1.0, 0, 4])),
    "0 absorbs infinity": (fn.gradient(lambda x: x * np.sqrt(x)), 0.0),
    "overlaps": (fn.gradient(overlapping), np.arange(5.0)),
    "odd numbers": (lambda x: (x * ODD, np.minimum(x, np.inf), x + np.nan, x * 1e-300), 2.0),
    "whole numbers": (lambda v: (v.astype(int) // 2, v.astype(int) % -3, v > 0), ROWS * 3),
    "lookups": (fn.gradient(lambda v, i: v[i].sum()), ROWS, np.array([0, -1, 0])),
    "matrices": (fn.value_and_gradient(matrices), ROWS),
    "special functions": (fn.value_and_gradient(specials), np.array([-1.5, 0.25, 3])),
    "ordering": (ordered, ODD.reshape(2, 4)),
    "an empty count": (lambda v: v[np.sum(v[:0] > 0)], ROWS),
    "names": (names, *np.arange(1.0, 12).tolist()),
    "keys": (lambda p: {k: 2 * p[k] for k in KEYS}, {k: float(i) for i, k in enumerate(KEYS)}),
    "network's gradient": (fn.gradient(LOSS), fn.random_weights([2, 4, 3])),
}
