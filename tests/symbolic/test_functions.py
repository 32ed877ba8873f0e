"""Each covered function of NumPy's, against NumPy itself, entry by entry.

To cover another, add its calls to `CALLS`. A ufunc or a function of one array needs no entry.
"""

from operator import attrgetter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.tracing.macros import FUNCTIONS
from funcnet.symbolic.tracing.ufuncs import UFUNCS
from funcnet.symbolic.trees import leaves

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAN, INF = np.nan, np.inf
# Each input is a pair (x, y) of shape (3, 4).
TIED = [
    [[-2.5, 1.5, 1.5, 0.0], [3.0, -2.5, 0.5, -0.25], [3.0, 0.75, -7.0, -7.0]],
    [[-2.5, 2.0, -0.5, -1.0], [3.0, 0.0, -3.0, 0.5], [-1.5, 0.75, 2.0, -2.0]],
]
SPECIAL = [
    [[NAN, 1.0, -INF, -0.0], [INF, INF, 0.0, -1.0], [2.0, NAN, -0.0, -INF]],
    [[1.0, NAN, -INF, 0.0], [INF, -2.0, -0.0, INF], [-INF, NAN, -3.0, 3.0]],
]
SMOOTH = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3, 4))
INPUTS = np.array([TIED, SPECIAL, SMOOTH, 20 * SMOOTH[::-1] - 10])


def cube(x):
    return x.reshape(2, 3, 2)


# For the functions named, a list of calls of one of them, `f`.
CALLS = {
    "bitwise_and bitwise_or": lambda f, x, y: [f(x > 0.5, y < 0.8)],
    "invert": lambda f, x, y: [f(x > 0.5)],
    "arccosh": lambda f, x, y: [f(x + 1)],
    "matmul": lambda f, x, y: [f(x, y.T), f(x, y[0]), f(x[:, 0], y), f(cube(x), y[:2])],
    "dot": lambda f, x, y: [f(x, y.T), f(x[0], y[1]), f(x[0, 0], y), f(x.T, cube(y))],
    "outer": lambda f, x, y: [f(x, y[0])],
    "einsum": lambda f, x, y: [f("ij,kj->ki", x, y), f("ii->i", x[:, :3]), f("...j,...j", x, y)],
    "clip": lambda f, x, y: [f(x, -0.5, 0.8), f(x, None, y), f(x, y, 0.5), f(x, min=0.3)],
    "where": lambda f, x, y: [f(x > 0.5, x, y), f(x, 2.0, y)],
    "polyval": lambda f, x, y: [f(x[0], y)],
    "round": lambda f, x, y: [f(x), f(x, 1), f(10 * x, -1)],
    "sum mean prod max min amax amin": lambda f, x, y: [
        *(f(x), f(x, 0), f(y, axis=-1, keepdims=True), f(cube(x), (0, -1)))
    ],
    "any all": lambda f, x, y: [f(x), f(x, 1), f(x > 2, 0), f(x < 2, axis=-1, keepdims=True)],
    "var std": lambda f, x, y: [f(x), f(x, 0), f(y, axis=-1, ddof=1, keepdims=True)],
    "argmax argmin cumsum": lambda f, x, y: [f(x), f(x, 0), f(x, axis=-1)],
    "diff": lambda f, x, y: [f(x), f(x, 2), f(x, axis=0)],
    "linalg.norm": lambda f, x, y: [f(x), f(x, axis=0), *(f(x, p, 1) for p in (1, 2, 3, INF))],
    "trace diagonal tril triu": lambda f, x, y: [f(x), f(x, 1), f(x, -1)],
    "diag": lambda f, x, y: [f(x), f(x[0]), f(x[0], -1)],
    "take": lambda f, x, y: [f(x, [3, 0, -1]), f(x, [2, 0], 1), f(x, [5], axis=0, mode="wrap")],
    "reshape": lambda f, x, y: [f(x, -1), f(x.T, (2, 6))],
    "ravel": lambda f, x, y: [f(x), f(x.T)],
    "squeeze": lambda f, x, y: [f(x[None, :, :1]), f(x[None, :, :1], 0)],
    "expand_dims": lambda f, x, y: [f(x, -1), f(x, (0, 2))],
    "atleast_1d atleast_2d": lambda f, x, y: [f(x[0, 0]), f(x[0]), f(x), *f(x[0], y[0, 0])],
    "transpose": lambda f, x, y: [f(x), f(cube(x), (1, 2, 0))],
    "swapaxes moveaxis": lambda f, x, y: [f(cube(x), 0, -1), f(x, 1, 0)],
    "flip": lambda f, x, y: [f(x), f(x, 0), f(cube(x), (1, -1))],
    "broadcast_to": lambda f, x, y: [f(x, (2, 3, 4)), f(x[:, :1], (3, 2))],
    "concatenate stack": lambda f, x, y: [f([x, y]), f([x, y, x], -1), f((x, y), axis=1)],
    "hstack vstack column_stack": lambda f, x, y: [f([x, y]), f([x[0], y[0]])],
    "append": lambda f, x, y: [f(x, y), f(x, y[:1], axis=0)],
    "split": lambda f, x, y: [*f(x, 3), *f(x, [1, 3], axis=1)],
    "pad": lambda f, x, y: [f(x, 1), f(x, ((0, 2), (1, 0)), constant_values=-3)],
    "tile": lambda f, x, y: [f(x, 2), f(x, (2, 1))],
    "repeat": lambda f, x, y: [f(x, 2), f(x, [1, 0, 2], axis=0)],
    "roll": lambda f, x, y: [f(x, 1), f(x, -1, axis=1)],
    "full_like": lambda f, x, y: [f(x, -1), f(x, y[0, 0]), f(x, 2.5, dtype=int)],
    "astype": lambda f, x, y: [f(x, bool), f(x > 1, float), f(np.where(abs(x) < 9, x, 0), int)],
    "size": lambda f, x, y: [f(x), f(x, 1)],
}
CALLS = {attrgetter(name)(np): calls for names, calls in CALLS.items() for name in names.split()}
SIGNED = {np.negative, np.subtract, np.multiply, np.ceil, np.floor, np.rint, np.sign, np.abs}


def results(f, pair):
    if f in CALLS:
        return CALLS[f](f, *pair)
    return leaves([f(*[*pair][: getattr(f, "nin", 1)])])


@pytest.mark.parametrize("f", [*UFUNCS, *FUNCTIONS], ids=attrgetter("__name__"))
def test_values_and_slopes(f):
    def named(pair):
        return dict(enumerate(results(f, pair)))

    def total(pair):
        parts = map(np.ravel, results(f, pair))
        return np.sum(pair) + sum(np.sum(x * np.cos(np.arange(x.size))) for x in parts)

    def both(pair):
        return named(pair), fn.gradient(total)(pair)

    quoted, native = fn.quote(named, SMOOTH), fn.compiled(both, SMOOTH)
    stacked = all_rows(named, INPUTS)
    for row, pair in enumerate(INPUTS):
        ways = quoted(pair), native(pair)[0], {i: x[row] for i, x in stacked.items()}
        for i, wanted in named(pair).items():
            for found in ways:
                assert_allclose(found[i], wanted, rtol=1e-13, atol=1e-15, strict=True)
                if f in SIGNED:
                    assert_array_equal(*(np.signbit(x) & (x == 0) for x in (found[i], wanted)))
    assert fn.check_gradient(total, SMOOTH, fn.gradient(total)(SMOOTH))
    assert fn.check_gradient(total, SMOOTH, native(SMOOTH)[1])
