"""Users' own primitives, and the models that the scientific functions are for."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import funcnet as fn
from funcnet.symbolic.gradient import hessian, stop_gradient
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.numbers import flatten
from funcnet.symbolic.primitive import primitive


def solve_cubic(c):
    """It refuses NaN, and anything but one number."""
    return optimize.brentq(lambda y: y**3 + y - c, -99, 99, xtol=1e-15)


def cubic_pullback(g, y, c):
    return (g / (3 * y * y + 1),)


root = primitive(solve_cubic, cubic_pullback)
opaque = primitive(solve_cubic, lambda g, y, c: (float(g) / (3 * math.pow(y, 2) + 1),))
sine = primitive(math.sin, lambda g, y, x: (g * sine(x + math.pi / 2),))


def test_a_traceable_pullback_gives_every_order(run):
    assert run(hessian(root), 2.0) == pytest.approx(-6 / 4**3)
    assert run(fn.gradient(hessian(sine)), 1.0) == pytest.approx(-math.cos(1))


def test_any_pullback_gives_the_first_order_and_no_more(run):
    assert run(fn.value_and_gradient(opaque), 2.0) == pytest.approx((1, 0.25))
    with pytest.raises(fn.TraceError, match="pullback that can be traced"):
        run(hessian(opaque), 2.0)


@pytest.mark.parametrize("f", [root, opaque])
def test_under_rows_loops_and_branches(run, f):
    def total(c):
        rows = all_rows(lambda row: all_rows(lambda x: f(x) if x < 1e3 else -x, row), c)
        return np.sum(rows) + fn.fold(lambda y, x: f(y + x), 0.0, c[0])

    value, slopes = run(fn.value_and_gradient(total), np.array([[2.0, 9.0], [1e9, 10.0]]))
    assert value == pytest.approx(1 + solve_cubic(9) - 1e9 + 2 + 2, abs=1e-6)
    nine = 1 / (3 * solve_cubic(9) ** 2 + 1)
    assert_allclose(slopes, [[1 / 4 + 1 / 52, nine + 1 / 13], [-1, 1 / 13]])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_under_fit(dtype):
    x = np.linspace(1, 5, 16)
    y = [solve_cubic(2 * each) for each in x]

    def model(w):
        return lambda x: opaque(w["k"] * x)

    result = fn.fit(model, {"k": dtype(1.5)}, x, y, optimizer=fn.adam(0.05), epochs=100)
    assert result.weights["k"] == pytest.approx(2, abs=0.02)


def test_an_exception_reaches_the_caller_and_leaves_native_code_whole():
    native = fn.compiled(lambda c: 2 * root(c), 1.0)
    with pytest.raises(ValueError, match="different signs"):
        native(1e9)
    assert pickle.loads(pickle.dumps(native))(2.0) == native(2.0) == pytest.approx(2)
    assert fn.gradient(pickle.loads(pickle.dumps(native)))(2.0) == pytest.approx(0.5)


def test_arguments_may_be_kept_and_changed():
    kept, x = [], np.array([1.0, 2.0])

    def spoil(x):
        kept.append(x)
        x *= 3
        return x

    triple = primitive(spoil, lambda g, y, x: (3 * g,))
    for made in (fn.quote, fn.compiled):
        f = made(lambda x: triple(x) + x, x)
        assert_allclose(f(x), [4, 8])
        f(x + 1)
        assert_allclose([x, kept[-2]], [[1, 2], [3, 6]])


def test_a_pullback_is_read_anew_for_each_gradient():
    scale = np.array([1.0, 2.0])
    scaled = primitive(lambda x: scale * x, lambda g, y, x: (scale * g,))
    for _ in range(2):
        scale += 1
        assert_allclose(fn.gradient(lambda x: np.sum(scaled(x)))(np.ones(2)), scale)


def test_one_may_be_made_inside_the_traced_function(run):
    def f(x):
        a, b = (primitive(lambda x, k=k: k * x, lambda g, y, x, k=k: (k * g,)) for k in (2, 3))
        return a(x) * b(x)

    assert run(fn.value_and_gradient(f), 1.0) == (6, 12)


def test_several_arguments_broadcast_or_have_no_gradient(run):
    f = primitive(lambda x, k, n: k * x**n, lambda g, y, x, k, n: (g * n * y / x, g * y / k, None))
    slopes = run(fn.gradient(lambda w: np.sum(f(*w, 2))), (np.array([1.0, 2.0]), 3.0))
    assert_allclose(np.hstack(slopes), [6, 12, 5])


def test_an_argument_may_be_empty(run):
    total = primitive(np.sum, lambda g, y, x: (g * np.ones_like(x),))
    assert run(fn.gradient(total), np.ones((0, 0))).shape == (0, 0)


def test_mistakes_are_explained():
    positives = primitive(lambda x: x[x > 0], lambda g, y, x: g)
    with pytest.raises(ValueError, match=r"shape \(2,\), as when it was traced, but got \(1,\)"):
        fn.compiled(positives, np.ones(2))(np.array([1.0, -1.0]))
    with pytest.raises(TypeError, match=r"write \(gradient,\)"):
        fn.gradient(lambda x: np.sum(positives(x)))(np.ones(2))
    with pytest.raises(ValueError, match=r"gradient of shape \(2,\)"):
        fn.gradient(primitive(np.sum, lambda g, y, x: (g,)))(np.ones(2))
    with pytest.raises(ValueError, match="shape="):
        fn.quote(primitive(math.acosh, cubic_pullback), 0.0)
    assert fn.quote(primitive(math.acosh, cubic_pullback, shape=()), 0.0)(1.0) == 0
    with pytest.raises(ValueError, match="vector of 3 numbers"):
        flatten([1.0, np.ones(2)])[1](np.ones(4))


def test_stop_gradient_holds_at_every_order_and_in_loops(run):
    def f(x):
        return fn.fold(lambda y, _: y * x * stop_gradient({"x": x})["x"], 1.0, range(2))

    assert run(lambda x: (f(x), fn.gradient(f)(x), hessian(f)(x)), 3.0) == (81, 54, 18)


def test_negative_binomial_regression_with_standard_errors():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(400), rng.normal(size=400)])
    counts = rng.negative_binomial(3, 3 / (3 + np.exp(x @ [1.0, 0.5])))
    start, rebuild = flatten({"beta": np.zeros(2), "size": 0.0})

    def surprise(v):
        w = rebuild(v)
        size = np.exp(w["size"])
        p = size / (size + np.exp(x @ w["beta"]))
        ways = special.gammaln(counts + size) - special.gammaln(size) - special.gammaln(counts + 1)
        return -np.sum(ways + size * np.log(p) + special.xlog1py(counts, -p))

    def by_scipy(v):
        return -stats.nbinom.logpmf(counts, np.exp(v[2]), special.expit(v[2] - x @ v[:2])).sum()

    best = optimize.minimize(fn.value_and_gradient(surprise), start, jac=True).x
    assert_allclose(best, optimize.minimize(by_scipy, start).x, atol=1e-4)
    steps = 1e-3 * np.eye(3)

    def rise(v, d):
        return by_scipy(v + d) - by_scipy(v - d)

    secants = [[(rise(best + a, b) - rise(best - a, b)) / 4e-6 for a in steps] for b in steps]
    errors = np.sqrt(np.diag(np.linalg.inv(hessian(surprise)(best))))
    assert_allclose(errors, np.sqrt(np.diag(np.linalg.inv(secants))), rtol=1e-4)
    assert (abs(best - [1, 0.5, np.log(3)]) < 3 * errors).all()


def test_a_gaussian_processs_hyperparameters():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 70)
    y = np.sin(x) + 0.2 * rng.normal(size=70)
    start, rebuild = flatten({"height": 0.0, "length": 0.0, "noise": 0.0})

    def surprise(v):
        w = rebuild(v)
        cover = np.exp(w["height"] - ((x[:, None] - x) / np.exp(w["length"])) ** 2 / 2)
        root = np.linalg.cholesky(cover + np.exp(w["noise"]) * np.eye(len(x)))
        return np.sum(np.linalg.solve(root, y) ** 2) / 2 + np.sum(np.log(np.diag(root)))

    both = fn.compiled(fn.value_and_gradient(surprise), start)
    found = optimize.minimize(both, start, jac=True, method="L-BFGS-B", bounds=[(-9, 9)] * 3)
    kernel = kernels.ConstantKernel() * kernels.RBF() + kernels.WhiteKernel()
    wanted = GaussianProcessRegressor(kernel).fit(x[:, None], y).kernel_.theta
    assert_allclose(found.x, wanted, atol=1e-3)


def test_a_pullback_that_python_must_run_gives_a_jacobian_of_many_outputs():
    sine = fn.primitive(np.sin, lambda g, y, x: (np.array(g, float) * np.cos(x),))
    t = np.linspace(0, 2, 24)
    assert_allclose(fn.jacobian(lambda w: sine(w * t))(0.7), t * np.cos(0.7 * t))
    found = fn.least_squares(lambda w: lambda x: sine(w * x), 1, t, np.sin(0.7 * t))
    assert_allclose(found.weights, 0.7)


def test_a_pullback_is_not_asked_for_where_no_slope_passes():
    sine, t = fn.primitive(np.sin, lambda *_: 1 / 0), np.linspace(0, 2, 24)
    slopes = fn.jacobian(lambda w: w * fn.stop_gradient(sine(w * t)) + np.floor(sine(w * t)))
    assert_allclose(slopes(0.7), np.sin(0.7 * t))
    step = fn.least_squares(lambda w: lambda x: w * np.ceil(sine(w * x)), 1, t[1:], 1.2 + 0 * t[1:])
    assert_allclose(step.weights, 1.2)
