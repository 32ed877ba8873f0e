"""Linear algebra, held against NumPy and against secants."""

import numpy as np
import pytest
from numpy.linalg import LinAlgError, cholesky, det, eigh, inv, slogdet, solve
from numpy.testing import assert_allclose

import funcnet as fn
from funcnet.native.emit.registers import fits_registers
from funcnet.native.passes.lower import expand, optimize_loops
from funcnet.symbolic.expression.loop import loop_of
from funcnet.symbolic.expression.nodes import walk
from funcnet.symbolic.gradient import hessian
from funcnet.symbolic.mapcar import all_rows
from tests.benchmarks.loop_models import Library, gaussian_process, kalman


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def definite(*shape):
    a = normal(*shape)
    return a @ a.swapaxes(-1, -2) / shape[-1] + np.eye(shape[-1])


def everything(a, b):
    """`cholesky` and `eigh` read one triangle, so their slopes are held against that too."""
    leaning = a + 0.1 * np.triu(a, 1)
    turned = leaning[..., ::-1, :]  # which needs pivoting
    root = cholesky(leaning)
    values, vectors = np.linalg.eigvalsh(leaning, "U"), eigh(leaning.swapaxes(-1, -2))[1]
    found = [solve(turned, b), solve(turned.swapaxes(-1, -2), b), inv(turned), det(turned)]
    return [*found, *slogdet(turned), root, solve(root, b), values, vectors**2]


def test_eigenvectors_of_the_upper_triangle_are_refused():
    with pytest.raises(fn.TraceError, match="transposed"):
        fn.quote(lambda a: eigh(a, "U"), np.eye(2))


def total(a, b):
    return sum(np.sum(np.sin(x)) for x in everything(a, b))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 1), "f8"), ((2, 2), "f4"), ((5, 3, 3), "f8"), ((2, 9, 9), "f4"), ((0, 0), "f8")],
)
def test_values_are_numpys(shape, dtype):
    a, b = definite(*shape).astype(dtype), normal(shape[-1]).astype(dtype)
    for made in (fn.quote, fn.compiled):
        for found, wanted in zip(made(everything, a, b)(a, b), everything(a, b), strict=True):
            assert np.asarray(found).dtype == wanted.dtype
            assert_allclose(found, wanted, rtol=0, atol=200 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("shape", [(1, 1), (2, 3, 3), (7, 7)])
def test_three_derivatives_are_the_secants_of_the_one_before(shape):
    a, b, d = definite(*shape), normal(shape[-1], 2), normal(*shape, seed=1) / 4

    def f(t):
        return total(a + t * d, b * (1 + t))

    for _ in range(3):
        secant, f = (f(1e-6) - f(-1e-6)) / 2e-6, fn.gradient(f)
        assert f(0.0) == pytest.approx(secant, rel=1e-5)


def test_rows_of_matrices_of_sides_and_of_both():
    a, b = definite(4, 3, 3), normal(4, 3, 2)
    slopes = fn.gradient(total)
    for f in (slopes, lambda x, y: slopes(a[0], y), lambda x, y: slopes(x, b[0])):
        assert_allclose(all_rows(f, a, b), list(map(f, a, b)), atol=1e-12)


def test_a_singular_matrix_has_a_determinant_with_slopes(run):
    a = np.array([[1.0, 2.0], [2.0, 4.0]])
    assert_allclose(run(fn.gradient(det), a), [[4, -2], [-2, 1]])
    assert_allclose(run(hessian(det), a).reshape(4, 4), np.fliplr(np.diag([1, -1, -1, 1])))
    assert run(lambda a: (det(a), *slogdet(a)), a) == (0, 0, -np.inf)


def test_a_determinant_does_not_overflow_on_the_way(run):
    assert run(det, np.diag([1e200, 1e200, 1e-200, -1e-200])) == pytest.approx(-1)


def test_repeated_eigenvalues_have_slopes():
    slopes = fn.gradient(lambda a: np.sum(np.linalg.eigvalsh(a) ** 2))(np.eye(3))
    assert_allclose(slopes, 2 * np.eye(3))


@pytest.mark.parametrize("n", [2, 70])
@pytest.mark.parametrize(("f", "message"), [(inv, "Singular"), (cholesky, "not positive definite")])
def test_a_bad_matrix_raises_unless_its_branch_is_not_taken(f, message, n):
    good, bad = definite(n, n), np.full((n, n), 4.0)
    native = fn.compiled(f, good)
    with pytest.raises(LinAlgError, match=message):
        native(bad)
    assert_allclose(native(good), f(good), atol=1e-13)
    assert np.isnan(native(good * np.nan)[-1]).all()
    careful = fn.value_and_gradient(lambda a: np.sum(f(a)) if slogdet(a).sign > 0 else a[0, 0])
    value, slopes = fn.compiled(careful, bad)(bad)
    assert (value, slopes[0, 0], np.abs(slopes).sum()) == (4, 1, 1)


def test_a_singular_matrix_raises_from_inside_a_loop(run):
    with pytest.raises(LinAlgError, match="Singular"):
        run(lambda a: fn.fold(lambda v, m: solve(m, v), np.ones(2), a), np.ones((3, 2, 2)))


def test_wrong_shapes_are_refused():
    with pytest.raises(LinAlgError, match="square"):
        fn.quote(inv, np.ones((2, 3)))
    with pytest.raises(ValueError, match="stack of vectors"):
        fn.quote(solve, np.ones((4, 2, 2)), np.ones((4, 2)))


def test_a_large_solve_leaves_a_small_residual_however_badly_conditioned():
    x = np.linspace(0, 1, 100)
    a = np.exp(-((x[:, None] - x) ** 2)) + 1e-10 * np.eye(100)
    both, b = fn.compiled(lambda a, b: (solve(a, b), solve(a.T, b), inv(a)), a, x), np.sin(x)
    for matrix in (a, a - np.eye(100), a + np.eye(100), np.triu(a) + np.eye(100)):
        for m, found in zip((matrix, matrix.T), both(matrix, b), strict=False):
            assert abs(m @ found - b).max() <= 10 * abs(m @ solve(m, b) - b).max()


def test_both_spellings_of_a_gaussian_process_agree_in_native_code():
    x, y = np.linspace(0, 9, 100), normal(100)
    w = {"height": 0.1, "width": 0.2, "noise": -1.0}
    by_root = Library(np, fn, lambda root, y: solve(root[0].T, solve(root[0], y)))
    wanted = fn.value_and_gradient(lambda w: gaussian_process(Library(np, fn), w, x, y))(w)
    for lib in (Library(np, fn), by_root):
        both = fn.value_and_gradient(lambda w, lib=lib: gaussian_process(lib, w, x, y))
        value, slopes = fn.compiled(both, w)(w)
        assert (value, slopes) == (pytest.approx(wanted[0]), pytest.approx(wanted[1]))


def test_a_kalman_filter_gives_the_joint_likelihood_and_stays_in_registers():
    w = {"move": normal(4, 4) / 3, "see": normal(2, 4), "drift": normal(4), "blur": normal(2)}
    readings = normal(6, 2)

    def joint(w):
        """Every reading is a linear function of the start and of the drifts so far."""
        powers = [w["see"] @ np.linalg.matrix_power(w["move"], k) for k in range(7)]
        effect = np.block([[powers[t - s] * (s <= t) for s in range(7)] for t in range(1, 7)])
        variances = np.concatenate([np.ones(4), np.tile(np.exp(w["drift"]), 6)])
        cover = effect * variances @ effect.T + np.diag(np.tile(np.exp(w["blur"]), 6))
        return (slogdet(cover)[1] + readings.ravel() @ solve(cover, readings.ravel())) / 2

    both = fn.value_and_gradient(lambda w: kalman(Library(np, fn), w, readings))
    value, slopes = fn.compiled(both, w)(w)
    assert value == pytest.approx(joint(w))
    for key, secants in fn.approx_gradient(joint, w).items():
        assert_allclose(slopes[key], secants, atol=1e-4)
    lowered = expand(optimize_loops(fn.quote(both, w).outputs))
    for loop in [loop_of(node) for node in walk(lowered) if node.op == "loop"]:
        assert fits_registers(loop)
        assert [node.op for node in walk(loop.updates)].count("require") == 1
