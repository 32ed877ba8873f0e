"""Special functions, held against SciPy; and generated programs that use them and matrices."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import assume
from numpy.testing import assert_allclose
from scipy import special

import funcnet as fn
from funcnet.symbolic.gradient import logsumexp, stop_gradient
from funcnet.symbolic.primitive import primitive
from tests.generated import MAKERS, assert_agree, cases, disturbance, generate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

NAMES = "erf erfc erfinv ndtr log_ndtr gammaln digamma expit logit"
UNARY = [getattr(special, name) for name in NAMES.split()]
EDGES = np.array([0, -0.0, 1, -1, 2, -2, 0.5, np.inf, -np.inf, np.nan])
WIDE = np.geomspace(1e-300, 1e300, 601)
EVERYWHERE = np.concatenate(
    [np.linspace(-40, 40, 1999), np.linspace(-1, 1, 301), WIDE, -WIDE, 1 - WIDE[284:300], EDGES]
)


def slope(f):
    return fn.gradient(lambda x, *rest: np.sum(f(x, *rest)))


@pytest.mark.parametrize("f", UNARY, ids=lambda f: f.__name__)
def test_values_are_scipys_over_the_whole_range(f):
    near_zeros = 2e-14 if f in (special.gammaln, special.digamma) else 1e-300
    for made in (fn.quote, fn.compiled):
        found = made(lambda x: f(x), EVERYWHERE)(EVERYWHERE)
        assert_allclose(found, f(EVERYWHERE), rtol=1e-12, atol=near_zeros)
    x = np.linspace(-3.1, 3, 50, dtype=np.float32)
    assert_allclose(fn.quote(lambda x: f(x), x)(x), f(x), rtol=2e-6, strict=True)


@pytest.mark.parametrize("f", UNARY, ids=lambda f: f.__name__)
def test_three_derivatives_are_the_secants_of_the_one_before(f):
    x = np.array([-7.3, -1.6, -0.7, -0.2, 0.1, 0.25, 0.5, 0.8, 1.5, 4.0, 9.0, 30.0])
    x = x[np.isfinite(f(x))]
    for _ in range(3):
        secants, f = (f(x + 1e-6) - f(x - 1e-6)) / 2e-6, slope(f)
        assert_allclose(f(x), secants, rtol=1e-6, atol=1e-7)


def test_derivatives_keep_their_digits_in_the_tails(run):
    z = np.geomspace(1e3, 1e150, 30)
    assert_allclose(run(slope(special.log_ndtr), -z), z + 1 / z - 2 / z**3, rtol=1e-14)
    assert_allclose(run(slope(slope(special.log_ndtr)), -z), z**-2 - 1 - 6 * z**-4, rtol=1e-14)
    x = np.concatenate([np.geomspace(1e-9, 1e9, 50), np.linspace(-9.9, -0.1, 30)])
    assert_allclose(run(slope(special.digamma), x), special.polygamma(1, x), rtol=1e-13)


def test_products_with_logarithms_at_their_edges(run):
    x, y = np.meshgrid(EDGES, EDGES)
    for f in (special.xlogy, special.xlog1py):
        assert_allclose(run(lambda x, y, f=f: f(x, y), x, y), f(x, y))
    slopes = fn.gradient(lambda v: special.xlogy(v[0], v[1]))
    assert_allclose(run(slopes, np.array([0.0, 2.0])), [np.log(2), 0])
    assert run(fn.gradient(lambda y: special.xlogy(0, y)), 0.0) == 0


def test_betaln_does_not_cancel(run):
    large = np.geomspace(1, 1e200, 99)
    assert_allclose(run(lambda a: special.betaln(a, 2), large), -np.log(large) - np.log1p(large))
    a, b = np.meshgrid(*[np.array([-2.3, -0.4, 1e-9, 0.5, 3, 9, 11.5, 300])] * 2)
    assert_allclose(run(lambda a, b: special.betaln(a, b), a, b), special.betaln(a, b), rtol=1e-12)
    wanted = special.polygamma(1, b) - special.polygamma(1, a + b)
    assert_allclose(slope(slope(lambda b: special.betaln(a, b)))(b), wanted, rtol=1e-9, atol=1e-13)


@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (1, False), ((0, 1), True)])
def test_logsumexp(run, axis, keepdims):
    x = np.array([[1000, 1000, -np.inf], [-np.inf] * 3, [-900, -901, -2000]])
    wanted = special.logsumexp(x, axis, keepdims=keepdims)
    assert_allclose(run(lambda x: logsumexp(x, axis, keepdims), x), wanted, strict=True)
    shares = np.nan_to_num(special.softmax(x, axis))
    assert_allclose(run(slope(lambda x: logsumexp(x, axis, keepdims)), x), shares)
    assert (logsumexp([]), logsumexp([np.inf, 1]), logsumexp(2)) == (-np.inf, np.inf, 2)


def test_a_namesake_is_not_taken_for_scipys():
    def erf(x):
        return x

    with pytest.raises(fn.TraceError, match="primitive"):
        fn.quote(lambda x: x.__array_function__(erf, (), (x,), {}), 1.0)
    with pytest.raises(fn.TraceError, match=r"no rule for .*j0.*primitive"):
        fn.quote(lambda x: special.j0(x), 1.0)


def test_scipy_is_not_imported():
    code = "import sys, numpy, funcnet as fn; fn.gradient(numpy.linalg.det)(numpy.eye(2))"
    subprocess.run([sys.executable, "-c", f"{code}; assert 'scipy' not in sys.modules"], check=True)


def _scientific(rng, shape, length):
    def square(x):
        return x @ np.swapaxes(x, -1, -2) + np.eye(shape[-2], dtype=x.dtype)

    own = primitive(np.sin, lambda g, y, x: (g * np.cos(x),))
    options = [(f,) for f in (*UNARY, own, logsumexp, lambda x: x + 0 * stop_gradient(x))]
    of_two = (special.betaln, special.xlogy, special.xlog1py)
    options += [(lambda x, y, f=f: f(x, np.exp(y)), shape) for f in of_two]
    if len(shape) > 1 and shape[-2]:
        linalg = np.linalg
        of_one = [linalg.inv, linalg.det, linalg.cholesky, linalg.eigvalsh]
        of_one += [lambda a: linalg.slogdet(a)[1]]
        options += 3 * [(lambda x, f=f: f(square(np.tanh(x))),) for f in of_one]
        options += 3 * [(lambda x, b: linalg.solve(square(np.tanh(x))[..., ::-1], b), shape)]
    return rng.choice(options)


def scientific_program(seed, **options):
    makers = MAKERS + [_scientific] * len(MAKERS)
    program = generate(seed, special=False, lengths=[1, 2, 2, 3, 4, 9], makers=makers, **options)
    steps = []
    program(*program.args, disturb=lambda x: steps.append(x) or x)
    assume(all(np.isfinite(x).all() for x in steps))
    return program


@cases(25)
def test_generated_programs_agree_with_numpy_and_scipy(seed):
    program = scientific_program(seed)
    args = program.args
    for made in (fn.quote, fn.compiled):
        assert_agree(program, args, made(program, *args)(*args), program(*args))


@cases(50)
def test_generated_gradients_are_secants(seed):
    program = scientific_program(seed, dtype=np.float64)
    rng = np.random.default_rng(seed)
    direction = [rng.normal(size=x.shape) for x in program.args]

    def along(t, **options):
        moved = [x + t * d for x, d in zip(program.args, direction, strict=True)]
        return program.total(moved, **options)

    coarse, fine = ((along(h) - along(-h)) / (2 * h) for h in (1e-5, 1e-6))
    noise = np.max([abs(along(0, disturb=disturbance(i)) - along(0)) for i in range(4)]) / 1e-6
    assume(abs(coarse - fine) < 1e-6 * (1 + abs(fine)) and noise < 1e-5 * (1 + abs(fine)))
    assert fn.gradient(along)(0.0) == pytest.approx(fine, rel=1e-4, abs=1e-4)
