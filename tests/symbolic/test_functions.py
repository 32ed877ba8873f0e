"""Each covered function of NumPy's, against NumPy itself, entry by entry.

To cover another, add its calls to `CALLS`. A ufunc or a function of one array needs no entry.
"""

from operator import attrgetter

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.symbolic.expression.nodes import walk
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.numpy.macros import FUNCTIONS
from funcnet.symbolic.numpy.ufuncs import UFUNCS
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
    "bitwise_and bitwise_or bitwise_xor": lambda f, x, y: [f(x > 0.5, y < 0.8)],
    "invert": lambda f, x, y: [f(x > 0.5)],
    "arccosh": lambda f, x, y: [f(x + 1)],
    "matmul": lambda f, x, y: [f(x, y.T), f(x, y[0]), f(x[:, 0], y), f(cube(x), y[:2])],
    "dot": lambda f, x, y: [f(x, y.T), f(x[0], y[1]), f(x[0, 0], y), f(x.T, cube(y))],
    "outer": lambda f, x, y: [f(x, y[0])],
    "einsum": lambda f, x, y: [
        *(f("ij,kj->ki", x, y), f("ii->i", x[:, :3]), f("...j,...j", x, y)),
        *(f(x, [0, 1], y, [2, 1], [2, 0]), f(x, [30, 2]), f(x, [..., 1], y, [..., 1])),
    ],
    "inner": lambda f, x, y: [f(x, y), f(x[0], y), f(x[0, 0], y)],
    "isclose allclose": lambda f, x, y: [f(x, y), f(x, y, 0.5, 0.1), f(x, x, equal_nan=True)],
    "vdot": lambda f, x, y: [f(x, y.T)],
    "tensordot": lambda f, x, y: [
        *(f(x, y), f(x, y.T, 1), f(x[0], y, 0), f(cube(x), cube(y), ([0, 1], [-1, 1])))
    ],
    "kron": lambda f, x, y: [f(x, y[:2, :2]), f(x[0], y), f(x[0, 0], y)],
    "cross": lambda f, x, y: [f(x[:, :3], y[0, 1:]), f(x, y, axis=0), f(x, y.T, 0, 1, 0)],
    "convolve correlate": lambda f, x, y: [
        f(a, b, mode)
        for a, b in ((x.ravel(), y[0]), (x[2], y.ravel()[5:]), (x[0], y[2, 1:]))
        for mode in ("full", "same", "valid")
    ],
    "sort": lambda f, x, y: [f(x), f(x, 0), f(y, axis=None), f(np.append(x, y))],
    "argsort": lambda f, x, y: [
        f(a, axis, "stable") for a, axis in ((x, 0), (np.append(x, y), -1))
    ],
    "partition": lambda f, x, y: [f(x, 1)[:, 1], f(x, (0, 2), axis=0)],
    "argpartition": lambda f, x, y: [x[2][f(x[2], 2)[2]]],
    "median": lambda f, x, y: [f(x), f(x, 0), f(y, -1, keepdims=True), f(cube(x), (0, 2))],
    "quantile percentile": lambda f, x, y: [f(x, 0.3), f(y, [0, 0.9, 1], 1, keepdims=True)],
    "take_along_axis": lambda f, x, y: [
        *(f(x, np.argsort(y, 0, "stable"), 0), f(x, np.array([[-1, 0, 0]]), 1))
    ],
    "searchsorted": lambda f, x, y: [
        *(f(np.sort(a, None), y, side) for a in (x, np.append(x, y)) for side in ("left", "right")),
        f(x[0], 1.5, sorter=np.argsort(x[0])),
    ],
    "interp": lambda f, x, y: [
        *(f(x, [-2.5, 0.5, 0.5, 3], y[1]), f(x, [0, 0.4, 0.7, 1], y[0], -1, y[2, 0])),
        *(
            f(x, [0.5], y[0, :1]),
            f(x, [0, 1], y[2, 2:]),
            f(y[0], np.arange(24) / 3 + np.tanh(x[1, 3]), np.append(x, y)),
        ),
    ],
    "trapezoid": lambda f, x, y: [f(x), f(x, y), f(x, y[:, 0], axis=0), f(x, dx=y[2, 3])],
    "gradient": lambda f, x, y: [
        *(*f(x), *f(x, 0.5, [0, 1, 3, 7], edge_order=2), f(x, y[2, 3], axis=1), f(x[0, :2])),
        *(
            f(x, np.arange(4.0), axis=-1),
            f(x[1], np.arange(4) + np.tanh(x[1, 3]) * np.eye(4)[1] / 2),
        ),
    ],
    "linspace": lambda f, x, y: [f(x[0], y[2, 3], 4), f(0, x, 3, False, axis=-1), f(x, y, 1)],
    "select": lambda f, x, y: [f([x > 0.6, y[0] > 0.3], [y, 2], x), f([x < 0.5], [x])],
    "nan_to_num": lambda f, x, y: [f(x), f(x, nan=2, posinf=3, neginf=-4)],
    "average": lambda f, x, y: [f(x), f(x, 0, [1, 2, 4]), f(x, weights=np.exp(np.tanh(y)))],
    "meshgrid": lambda f, x, y: [*f(x[0], y[:, 0]), *f(x[0], [1, 2], y[1], indexing="ij")],
    "rot90": lambda f, x, y: [f(x), f(x, 2), f(cube(x), -1, (2, 1))],
    "rollaxis": lambda f, x, y: [f(cube(x), 2), f(cube(x), 0, 2)],
    "array_split": lambda f, x, y: f(x, 3, axis=1),
    "hsplit vsplit dsplit": lambda f, x, y: f(cube(x), [1]),
    "delete": lambda f, x, y: [f(x, 1), f(x, [0, -1], axis=1)],
    "empty_like": lambda f, x, y: [np.shape(f(x))[0], np.size(f(x, shape=(2, 5)))],
    "zeros_like ones_like": lambda f, x, y: [f(x), f(x, int), f(x[0, 0], shape=2)],
    "clip": lambda f, x, y: [f(x, -0.5, 0.8), f(x, None, y), f(x, y, 0.5), f(x, min=0.3)],
    "where": lambda f, x, y: [f(x > 0.5, x, y), f(x, 2.0, y)],
    "polyval": lambda f, x, y: [f(x[0], y)],
    "round": lambda f, x, y: [f(x), f(x, 1), f(10 * x, -1)],
    "sum mean prod max min amax amin ptp count_nonzero": lambda f, x, y: [
        *(f(x), f(x, 0), f(y, axis=-1, keepdims=True), f(cube(x), (0, -1)))
    ],
    "any all": lambda f, x, y: [f(x), f(x, 1), f(x > 2, 0), f(x < 2, axis=-1, keepdims=True)],
    "var std": lambda f, x, y: [f(x), f(x, 0), f(y, axis=-1, ddof=1, keepdims=True)],
    "argmax argmin cumsum cumprod": lambda f, x, y: [
        f(x),
        f(x, 0),
        f(x, axis=-1),
        f(np.append(y, x)),
    ],
    "diff": lambda f, x, y: [f(x), f(x, 2), f(x, axis=0), f(x > 1), f(x, prepend=0, append=y)],
    "linalg.norm": lambda f, x, y: [
        f(x),
        f(x, axis=0),
        *(f(x, p, 1) for p in (0, 1, 2, 3, -1, INF, -INF)),
        *(f(x, p) for p in (1, -1, INF)),
    ],
    "tril triu": lambda f, x, y: [f(x), f(x, 1), f(x, -1)],
    "trace diagonal": lambda f, x, y: [f(x), f(x, 1), f(x, -1), f(cube(x), 0, 2, 1)],
    "diag": lambda f, x, y: [f(x), f(x[0]), f(x[0], -1)],
    "take": lambda f, x, y: [
        f(x, [3, 0, -1]),
        f(x, [2, 0], 1),
        f(x, [5], axis=0, mode="wrap"),
        f(x, np.argmax(y, 0), 1),
    ],
    "reshape": lambda f, x, y: [f(x, -1), f(x.T, (2, 6))],
    "ravel": lambda f, x, y: [f(x), f(x.T)],
    "squeeze": lambda f, x, y: [f(x[None, :, :1]), f(x[None, :, :1], 0)],
    "expand_dims": lambda f, x, y: [f(x, -1), f(x, (0, 2))],
    "atleast_1d atleast_2d atleast_3d": lambda f, x, y: [
        f(x[0, 0]),
        f(x[0]),
        f(x),
        *f(x[0], y[0, 0]),
    ],
    "transpose": lambda f, x, y: [f(x), f(cube(x), (1, 2, 0))],
    "swapaxes moveaxis": lambda f, x, y: [f(cube(x), 0, -1), f(x, 1, 0)],
    "flip": lambda f, x, y: [f(x), f(x, 0), f(cube(x), (1, -1))],
    "broadcast_to": lambda f, x, y: [f(x, (2, 3, 4)), f(x[:, :1], (3, 2))],
    "concatenate stack": lambda f, x, y: [f([x, y]), f([x, y, x], -1), f((x, y), axis=1)],
    "hstack vstack dstack column_stack": lambda f, x, y: [f([x, y]), f([x[0], y[0]])],
    "append": lambda f, x, y: [f(x, y), f(x, y[:1], axis=0)],
    "split": lambda f, x, y: [*f(x, 3), *f(x, [1, 3], axis=1)],
    "pad": lambda f, x, y: [
        f(x, 1),
        f(x, ((0, 2), (1, 0)), constant_values=-3),
        f(x, 1, constant_values=(2, 3)),
        *(f(x, (1, 5), mode) for mode in ("edge", "wrap", "reflect", "symmetric")),
    ],
    "tile": lambda f, x, y: [f(x, 2), f(x, (2, 1))],
    "repeat": lambda f, x, y: [f(x, 2), f(x, [1, 0, 2], axis=0)],
    "roll": lambda f, x, y: [f(x, 1), f(x, -1, axis=1)],
    "full_like": lambda f, x, y: [f(x, -1), f(x, y[0, 0]), f(x, 2.5, dtype=int)],
    "astype": lambda f, x, y: [f(x, bool), f(x > 1, float), f(np.where(abs(x) < 9, x, 0), int)],
    "left_shift right_shift": lambda f, x, y: [f((x > 1) * 5 - 9, 2), f(77, (y > 1) * 3)],
    "size": lambda f, x, y: [f(x), f(x, 1)],
}
CALLS = {attrgetter(name)(np): calls for names, calls in CALLS.items() for name in names.split()}
SIGNED = {np.negative, np.subtract, np.multiply, np.ceil, np.floor, np.rint, np.sign, np.abs}


def combined(x, y):
    """A ufunc's methods, on few numbers and on many."""
    many = np.append(x, y)
    return [
        *(f.reduce(many) for f in (np.add, np.fmax, np.logaddexp, np.logical_xor, np.minimum)),
        *(f.accumulate(many[::-1]) for f in (np.add, np.maximum, np.fmin, np.logaddexp)),
        *(np.subtract.reduce(x, 1), np.hypot.reduce(x, None, keepdims=True), np.add.reduce(x)),
        *(np.divide.accumulate(x), np.logical_or.accumulate(x > 1, axis=1)),
        *(np.subtract.outer(x, y[0]), np.less.outer([1, 2], y), np.hypot.reduce(x[:0])),
    ]


CALLS[combined] = lambda f, x, y: f(x, y)


def results(f, pair):
    if f in CALLS:
        return CALLS[f](f, *pair)
    return leaves([f(*[*pair][: getattr(f, "nin", 1)])])


@pytest.mark.parametrize("f", [*UFUNCS, *FUNCTIONS, combined], ids=attrgetter("__name__"))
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


@pytest.mark.parametrize("f", [np.convolve, np.correlate])
@pytest.mark.parametrize(("n", "m"), [(17, 17), (40, 300), (4200, 4150)])
def test_long_kernels_spread_nan_and_infinity_no_further_than_numpy_does(f, n, m):
    def modes(x, y):
        return [f(x, y, mode) for mode in ("full", "same", "valid")]

    rng = np.random.default_rng(0)
    x, y = rng.normal(size=n), rng.normal(size=m)
    quoted, odd = fn.quote(modes, x, y), (np.append(x[1:], NAN), np.append(y[1:], INF))
    for pair in ((x, y), (odd[0], y), (x, odd[1])):
        for found, wanted in zip(quoted(*pair), modes(*pair), strict=True):
            assert_allclose(found, wanted, atol=1e-11, strict=True)


def test_the_slopes_of_a_long_convolution_are_correlations(run):
    x, kernel, g = (np.cos(np.arange(n) ** 2.0) for n in (50, 27, 76))
    slopes = run(fn.gradient(lambda pair: np.convolve(*pair) @ g), (x, kernel))
    assert_allclose(slopes[0], np.correlate(g, kernel))
    assert_allclose(slopes[1], np.correlate(g, x))


@pytest.mark.parametrize("first", [0.0, 1e-300])
def test_a_long_cumprod_overflows_only_where_its_answer_does(run, first):
    x = np.append(first, np.full(70, -1e10))
    with np.errstate(over="ignore"):
        assert_allclose(run(fn.quote(lambda v: v.cumprod(), x), x), np.cumprod(x), rtol=1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(4,), (2, 2), (34,), (17, 2), (3000, 2)])
@pytest.mark.parametrize("share", [0.01, 0.45, 0.99])
def test_a_product_overflows_only_where_its_answer_does(run, dtype, shape, share):
    huge = 2.0 ** int(share * np.finfo(dtype).maxexp)
    x = np.resize([huge, 1 / huge], shape).astype(dtype)
    product = fn.quote(lambda v: v.prod(), x)
    assert run(product, x) == 1
    x.flat[0] = 3 * x.flat[0] / 4
    assert run(product, x) == 0.75
    x[...] = huge
    x.flat[0] = 0
    assert run(product, x) == 0


def test_the_slopes_of_a_product_of_huge_and_tiny_numbers_are_those_of_the_others(run):
    x = np.tile([2.0**100, 2.0**-100], 33)
    assert_array_equal(run(fn.gradient(lambda v: v.prod()), x), 1 / x)
    x[0], slopes = 0, np.append(1 / x[0], np.zeros(65))
    assert_array_equal(run(fn.gradient(lambda v: v.prod()), x), slopes)


LARGE = [np.sort, np.median, np.cumprod, lambda x: np.convolve(x, x[:100], "same")]
LARGE += [lambda x: np.interp(x, np.sort(x), x), lambda x: np.searchsorted(np.sort(x), x)]


@pytest.mark.parametrize("f", LARGE)
def test_large_arrays_make_small_expressions(f):
    x = np.random.default_rng(0).normal(1, 0.01, 20_000)
    quoted = fn.quote(lambda v: f(v), x)
    nodes = walk(quoted.outputs)
    assert len(nodes) < 200 and max(node.size for node in nodes) < 20 * x.size
    assert_allclose(quoted(x), f(x), rtol=1e-10)


def test_a_few_numbers_are_ordered_inline():
    quoted = fn.quote(lambda x: np.interp(np.median(x), np.sort(x), x), np.arange(16.0))
    assert not {"argsort", "searchsorted"} & {node.op for node in walk(quoted.outputs)}


def test_the_derivatives_of_sinc_at_0(run):
    assert run(fn.gradient(np.sinc), 0.0) == 0
    assert_allclose(run(fn.gradient(fn.gradient(np.sinc)), 1e-9), -(np.pi**2) / 3)


COMBINING = "add subtract multiply divide power maximum minimum fmax fmin hypot arctan2 logaddexp"


@pytest.mark.parametrize("name", [*COMBINING.split(), "logical_and", "logical_or", "logical_xor"])
def test_a_lone_number_is_reduced_and_accumulated_as_in_numpy(name):
    ufunc, x = getattr(np, name), np.array([[-0.5, 0.0, 2.0]])
    for f in (ufunc.reduce, ufunc.accumulate, lambda x: ufunc.reduce(x, ())):
        np.testing.assert_array_equal(fn.quote(f, x)(x), f(x), strict=True)


@pytest.mark.parametrize("odd", [[], [1.0, 1.0], [0.0, -0.0, 0.0], [np.nan, np.nan]])
def test_long_rows_are_sorted_stably(odd):
    x = np.random.default_rng(0).permutation([*np.sin(np.arange(1.0, 2000)), *odd * 20])
    np.testing.assert_array_equal(fn.quote(np.argsort, x)(x), np.argsort(x, kind="stable"))
