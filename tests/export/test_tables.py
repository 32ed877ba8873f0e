"""Each language's table: whole, and right at the edges."""

import math

import numpy as np
import pytest

import funcnet as fn
from funcnet.export import python
from funcnet.symbolic.expression import linalg
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.lookup import argsort, scatter, searchsorted
from funcnet.symbolic.expression.loop import LOOP_OPS
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, SINGLE, apply, cast, make
from funcnet.symbolic.expression.primitives import PRIMITIVES
from funcnet.symbolic.expression.special import gammaln, log_ndtr
from funcnet.symbolic.expression.views import assemble
from funcnet.symbolic.primitive import primitive
from tests.export.running import SUFFIXES, assert_same, exported, over_rows, with_outputs

pytestmark = pytest.mark.parametrize("suffix", SUFFIXES)

REFUSED = {".py": {"call"}, ".onnx": {"call", "eigh"}}
SIZES = [0, 1e-30, 1e-9, 0.3, 0.5, 0.999, 1, 1.001, 2, 2.5, 15, 30, 88, 710, 1e10, 1e30, np.inf]
EDGES = np.array([*SIZES, *np.negative(SIZES), np.nan])
NOT_OF_FLOATS = {"where", "and", "or", "not", "hash", "bitwise_and", "floor_divide"}
BINARY = {op for op, rule in ELEMENTWISE.items() if getattr(rule.value, "nin", 1) == 2} | {"times"}


def test_every_primitive_is_in_the_table_or_refused_by_name(suffix, tmp_path):
    language = python if suffix == ".py" else pytest.importorskip("funcnet.export.onnx_model")
    assert {*PRIMITIVES, *LOOP_OPS} - language.KNOWN == REFUSED[suffix]
    for op in [*REFUSED[suffix] - {"call"}, "unheard_of"]:
        f = with_outputs(lambda x, op=op: [make(op, (x,), (), (), DOUBLE)], 1.0)
        with pytest.raises(ValueError, match=f"can express, but the function uses '{op}'"):
            fn.export(f, tmp_path / f"model{suffix}")
    cube_root = primitive(math.cbrt, lambda g, y, x: (g / (3 * y * y),))
    with pytest.raises(ValueError, match="uses the primitive cbrt"):
        fn.export(
            lambda x: fn.fold(lambda s, _: cube_root(s), x, range(3)), tmp_path / f"m{suffix}", 1.0
        )
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", [SINGLE, DOUBLE])
def test_functions_of_numbers_keep_their_digits_and_their_limits(suffix, dtype):
    a, b = (x.astype(dtype) for x in np.meshgrid(EDGES, EDGES))
    ops = sorted(set(ELEMENTWISE) - NOT_OF_FLOATS)
    f = with_outputs(lambda a, b: [apply(op, *(a, b)[: 1 + (op in BINARY)]) for op in ops], a, b)
    info, wrong = np.finfo(dtype), []
    for op, found, wanted in zip(ops, exported(suffix, f)(a, b), f(a, b).values(), strict=True):
        rough = op == "logaddexp"  # which cancels near 0
        same = np.isclose(found, wanted, 16 * info.eps, info.eps if rough else info.tiny, True)
        if not same.all() or found.dtype != wanted.dtype:
            wrong.append((op, a[~same][:4], b[~same][:4], found[~same][:4], wanted[~same][:4]))
    assert not wrong


def test_whole_numbers_and_truth_values_are_exact(suffix):
    def outputs(a, b):
        a, b = cast(a, INT), cast(b, INT)
        large, p, q = a * (2**55 + 1), cast(a, BOOL), cast(b, BOOL)
        ops = ["floor_divide", "fmod", "maximum", "minimum", "times", "less", "not_equal", "hash"]
        ops += ["bitwise_and"]
        return [
            *(apply(op, x, y) for op in ops for x, y in [(a, b), (large, b), (a, large)]),
            *(apply(op, large) for op in ["absolute", "sign", "relu", "negative"]),
            a ** apply("absolute", b * 3),
            *(apply(op, p, q) for op in ["add", "multiply", "less", "equal", "maximum"]),
            apply("where", a < b, p, q),
            *(make(op, (x,), (1,), (15, 1), x.dtype) for op in ("max", "min") for x in (p, large)),
            make("sum", (large,), (0,), (1, 15), INT),
        ]

    a, b = np.meshgrid(*[np.arange(-7.0, 8)] * 2)
    f = with_outputs(outputs, a, b)
    for i, (found, wanted) in enumerate(
        zip(exported(suffix, f)(a, b), f(a, b).values(), strict=True)
    ):
        np.testing.assert_array_equal(found, wanted, f"output {i}", strict=True)


def test_zero_absorbs_nan_in_a_gradient(suffix):
    slope = fn.gradient(lambda v: np.sum(np.where(v > 0, np.sqrt(v) * v, 0)))
    v = np.array([4.0, -1.0, 0.0])
    assert_same(exported(suffix, slope, v)(v), np.array([3.0, 0, 0]))


def test_pieces_that_overlap_add_up(suffix):
    def outputs(x):
        regions = [(range(3),), (range(1, 4),), (range(4, -1, -2),)]
        return [assemble((6,), regions, [x, x, x]), scatter(x, cast(x > 1, INT), 2)]

    x = np.array([1.0, 10, 100])
    found = exported(suffix, with_outputs(outputs, x))(x)
    assert_same(found, [np.array([101.0, 11, 120, 100, 1, 0]), np.array([1.0, 110])])


def test_order_keeps_ties_and_puts_nan_last(suffix):
    def outputs(x, ordered):
        return [argsort(x), *(searchsorted(ordered, x, side) for side in ("left", "right"))]

    x = np.random.default_rng(0).choice([-np.inf, 0, 1, 1.5, 2, np.inf, np.nan], (3, 40))
    ordered = np.sort(x[:, :11])
    f = with_outputs(outputs, x[0], ordered[0])
    assert_same(over_rows(suffix, f, x[0], ordered[0])(x, ordered), fn.mapcar(f, x, ordered))


@pytest.mark.parametrize("bad", [3, -4, 0.5, np.nan, np.inf])
def test_an_index_is_checked(suffix, bad):
    run = exported(suffix, fn.quote(lambda v, i: v[i], np.zeros(3), 0.0))
    assert run(np.array([5.0, 6, 7]), -1.0) == [7]
    with pytest.raises(Exception, match="from -3 to 2"):
        run(np.zeros(3), bad)


@pytest.mark.parametrize(("dtype", "tolerance"), [(SINGLE, 1e-6), (DOUBLE, 1e-12)])
def test_special_functions_need_no_scipy(suffix, dtype, tolerance):
    def outputs(x):
        plain = [apply(op, x) for op in ("erf", "erfc", "erfinv", "stop_gradient")]
        return [*plain, *(f(x, order) for f in (gammaln, log_ndtr) for order in range(3))]

    x = np.array([-7.3, -0.9, -1e-9, 0.2, 0.7, 1, 3.5, 40, np.inf, np.nan], dtype)
    f = with_outputs(outputs, x)
    assert_same(exported(suffix, f)(x), f(x), tolerance)


@pytest.mark.parametrize(("n", "dtype"), [(1, DOUBLE), (3, SINGLE), (20, DOUBLE)])
def test_linear_algebra_takes_rows_of_matrices(suffix, n, dtype):
    def outputs(a, b, c):
        found = [linalg.solve(a, b), linalg.det(a), linalg.slogdet(a), linalg.cholesky(c)]
        return found + [linalg.eigh(c)] * (suffix == ".py")

    a = np.random.default_rng(n).normal(size=(3, n, n)).astype(dtype)
    a[:, 0, 0] *= n == 1  # so that rows must be swapped
    args = a, a[..., :2] + 1, np.tril(a @ a.mT + np.eye(n, dtype=dtype))
    f = with_outputs(outputs, *(x[0] for x in args))
    run, wanted = over_rows(suffix, f, *(x[0] for x in args)), fn.mapcar(f, *args).values()
    for count in (0, 3):
        found = run(*(x[:count] for x in args))
        assert_same(found, [x[:count] for x in wanted], 1e-5 if dtype == SINGLE else 1e-10)


def test_a_singular_matrix_is_an_error_where_numpy_has_one(suffix):
    a = np.array([[1.0, 2], [2, 4]])
    found = exported(suffix, with_outputs(lambda a: [linalg.det(a), linalg.slogdet(a)], a))(a)
    assert_same(found, [0.0, np.array([0, -np.inf])])
    for f, message in [(linalg.inverse, "Singular"), (linalg.cholesky, "not positive definite")]:
        run = exported(suffix, with_outputs(lambda a, f=f: [f(a)], a))
        with pytest.raises(Exception, match=message):
            run(a)
