import ctypes
import mmap
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

import funcnet as fn
from funcnet.native.passes.lower import expand, hoist
from funcnet.native.plan.schedule import plan
from funcnet.native.run.runtime import Target, object_code, runtime_text
from funcnet.native.run.threads import thread_count
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import make

posix = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's own calls")
UNARY = [x.value for x in ELEMENTWISE.values() if getattr(x.value, "nin", 0) == 1]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("f", [f for f in UNARY if f is not np.logical_not], ids=str)
@np.errstate(all="ignore")
def test_elementwise_functions_are_within_4_ulp(f, dtype):
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    edges = [0, np.inf, np.nan, 1, info.max, info.tiny, info.smallest_subnormal, np.log(info.max)]
    spread = np.exp(rng.uniform(np.log(info.smallest_subnormal), np.log(info.max), 5000))
    x = np.concatenate([edges, spread, *(rng.uniform(0, top, 5000) for top in (2, 30, 760))])
    x = np.concatenate([x, -x]).astype(dtype)
    found, wanted = fn.compiled(f, x)(x), f(x.astype(np.longdouble)).astype(dtype)
    usual = np.isfinite(wanted) & (abs(wanted) < info.max / 2)
    assert (abs(found - wanted) <= 4 * np.spacing(abs(wanted)))[usual].all()
    assert_allclose(found[~usual], wanted[~usual], rtol=4 * info.eps)


@pytest.mark.parametrize("f", [np.sum, np.max, np.min, np.cumsum, lambda x: np.maximum(x, x[::-1])])
@np.errstate(all="ignore")
def test_nan_and_infinity_pass_through_as_in_numpy(f):
    native = fn.compiled(f, np.ones(19))
    for place, special in np.ndindex(19, 3):
        x = np.arange(19.0)
        x[place] = [np.nan, np.inf, -np.inf][special]
        assert_array_equal(native(x), f(x))


def test_a_long_float32_sum_keeps_its_digits():
    x = np.full(3_000_000, 0.1, np.float32)
    assert_allclose(fn.compiled(np.mean, x)(x), 0.1, rtol=1e-6)


@pytest.mark.parametrize(
    "spread",
    [
        lambda b, n: b,
        lambda b, n: b[np.arange(n) % 2][:, None],
        lambda b, n: np.ones((n, 2), np.float32) @ np.diag(b),
    ],
    ids=["broadcast", "indexed", "multiplied"],
)
def test_a_float32_gradient_over_many_rows_has_five_digits(run, spread):
    y, b = np.full((4_000_000, 2), 0.7, np.float32), np.ones(2, np.float32)
    slope = fn.gradient(lambda b, y: np.mean(spread(b, len(y)) * y))
    assert_allclose(run(slope, b, y), 0.35, rtol=1e-5)


def test_a_compiled_closure_can_be_traced_again():
    cube = fn.compiled(lambda x: x**3, 1.0)
    assert (fn.gradient(cube)(2.0), fn.compiled(lambda x: cube(x) + cube(1), 1.0)(2.0)) == (12, 9)


@pytest.mark.parametrize("other", [np.ones(4), np.ones((3, 1)), 1.0, {"v": np.ones(3)}, "abc"])
def test_another_shape_is_refused(other):
    with pytest.raises((ValueError, TypeError), match="Expected"):
        fn.compiled(np.sum, np.ones(3))(other)


@pytest.mark.parametrize("index", [3, -4, 0.5, 1e18, np.nan])
@pytest.mark.parametrize("f", [lambda v, i: v[i], fn.gradient(lambda v, i: v[i])])
def test_an_index_out_of_range_is_an_error(f, index):
    native, v = fn.compiled(f, np.ones(3), 0), np.arange(3.0)
    with pytest.raises(IndexError, match="from -3 to 2"):
        native(v, index)
    assert_array_equal(native(v, -1), f(v, -1))


@posix
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("columns", [1, 3, 17])
def test_data_that_ends_at_an_unreadable_page_is_read_no_further(dtype, columns):
    memory = np.frombuffer(mmap.mmap(-1, 3 * mmap.PAGESIZE), np.uint8)
    fence = ctypes.c_void_p(memory.ctypes.data + 2 * mmap.PAGESIZE)
    assert ctypes.CDLL(None).mprotect(fence, mmap.PAGESIZE, 0) == 0
    x = memory[: 2 * mmap.PAGESIZE].view(dtype)[-37 * columns :].reshape(37, columns)
    x[:] = np.arange(x.size).reshape(x.shape) % 5
    found, wanted = (
        fn.fit(fn.make_neuron, np.ones(columns), rows, rows[:, -1], epochs=2, batch_size=19)
        for rows in (x, x.copy())
    )
    assert_array_equal(found.weights, wanted.weights)


def test_what_was_captured_is_copied():
    table = np.ones(2)
    native = fn.compiled(lambda x: x * table, 1.0)
    table[:] = 5
    assert_array_equal(native(2.0), [2, 2])
    assert_array_equal(pickle.loads(pickle.dumps(native))(3.0), [3, 3])


def test_results_are_kept_and_right_from_four_threads():
    native = fn.compiled(lambda v: np.cumsum(v), np.ones(20_000))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda k: native(np.full(20_000, k)), range(200)))
    assert_array_equal(results, np.outer(range(200), range(1, 20_001)))


def test_a_compiled_gradient_goes_straight_into_scipy():
    def rosenbrock(v):
        return np.sum(100 * (v[1:] - v[:-1] ** 2) ** 2 + (1 - v[:-1]) ** 2)

    start = np.zeros(5)
    found = minimize(fn.compiled(fn.value_and_gradient(rosenbrock), start), start, jac=True)
    assert_allclose(found.x, 1, atol=1e-5)


@pytest.mark.parametrize(
    "target",
    [
        Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
        Target("arm64-apple-darwin", "apple-m1", ""),
        Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx,+avx512f"),
    ],
    ids=lambda target: target.cpu,
)
def test_a_network_compiles_for_other_processors(target):
    error = fn.objective(fn.network(fn.gelu, fn.softmax), *fn.spiral(50), fn.cross_entropy)
    quoted = fn.quote(fn.value_and_gradient(error), fn.random_weights([2, 20, 3]))
    inputs = {x: make("input", (), x.params, x.shape, x.dtype) for x in quoted.variables}
    roots, _ = hoist(expand(quoted.outputs), inputs)
    assert b"kernel0" in object_code(plan(roots, (), tuple(inputs.values()), target).text, target)
    assert b"lead" in object_code(runtime_text(target.is_x86), target)


def wide_weights():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(600, 300)), rng.integers(10, size=600)
    net, start = fn.network(fn.relu, fn.softmax), fn.random_weights([300, 200, 10], dtype="float32")
    options = {"loss": fn.cross_entropy, "batch_size": 100, "epochs": 5}
    return np.concatenate(fn.fit(net, start, x, y, **options).weights, axis=None)


def test_the_thread_count_changes_no_bit(monkeypatch):
    together = wide_weights()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1
    assert_array_equal(wide_weights(), together)


@posix
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_four_forked_children_train_at_once():
    wanted, children = wide_weights(), []
    for _ in range(4):
        if not (child := os.fork()):
            signal.alarm(60)
            os._exit(not np.array_equal(wide_weights(), wanted))
        children.append(child)
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4


@posix
def test_ctrl_c_is_heard_during_a_billion_steps():
    x, y = fn.rectangles(1000)
    fn.fit(fn.make_neuron, np.zeros(4), x, y, epochs=1, batch_size=1)
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        fn.fit(fn.make_neuron, np.zeros(4), x, y, epochs=10**6, batch_size=1)
    assert time.monotonic() - started < 1.5


def test_importing_funcnet_loads_nothing_heavy():
    code = "import funcnet, sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"llvmlite", "tqdm", "scipy", "matplotlib", "sklearn", "funcnet.native"} & {*loaded}


@pytest.mark.parametrize("kind", ["definite", "indefinite", "lopsided"])
def test_a_large_inverse_serves_a_solve_and_a_determinant(kind):
    rng = np.random.default_rng(0)
    a, y = rng.normal(size=(77, 77)), rng.normal(size=77)
    a = {"definite": a @ a.T + np.eye(77), "indefinite": a + a.T, "lopsided": a}[kind]

    def f(a):
        return np.linalg.inv(a), np.linalg.solve(a.T, y), *np.linalg.slogdet(a)

    for own, wanted in zip(fn.compiled(f, a)(a), f(a), strict=True):
        assert_allclose(own, wanted, 1e-9, 1e-11)


def test_a_large_inverse_serves_a_solve_in_float32_too():
    a = np.random.default_rng(0).normal(size=(77, 77))
    a = np.float32(a @ a.T + 9 * np.eye(77))

    def f(a):
        return np.linalg.inv(a), np.linalg.solve(a, a[0] + 1), *np.linalg.slogdet(a)

    for own, wanted in zip(fn.compiled(f, a)(a), f(a), strict=True):
        assert own.dtype == np.float32
        assert_allclose(own, wanted, 1e-4, 1e-6)
