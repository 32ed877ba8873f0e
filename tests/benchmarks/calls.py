"""The other interfaces: starting up, gradients, predicting, and the two plain trainers."""

import subprocess
import sys
import warnings
from functools import partial

import numpy as np

import funcnet as fn
from tests.benchmarks import fit_options, real_work
from tests.benchmarks.timing import Call, call, from_cold, repeated
from tests.data import fashion

START = [0.98, -0.08, 0.27, 0.01]


def process(code):
    return lambda: repeated(partial(subprocess.run, [sys.executable, "-c", code], check=True), 1)


SPIRAL = """
import numpy as np
arm, t = np.repeat([0, 1, 2], 100), np.tile(np.linspace(0, 1, 100), 3)
z = (0.1 + 0.9 * t) * np.exp(1j * (2.1 * arm + 5.5 * t))
x = np.column_stack([z.real, z.imag]).astype("float32")
"""
COLD = {
    "funcnet": """
import funcnet as fn
start = fn.random_weights([2, 32, 32, 3], dtype="float32")
net = fn.network(fn.tanh, fn.tanh, fn.softmax)
fn.fit(net, start, x, arm, loss=fn.cross_entropy, epochs=1000, batch_size=None)
""",
    "jax": """
import jax, optax
rng, adam = np.random.default_rng(0), optax.adam(0.001)
p = [(rng.normal(0, (2 / n) ** 0.5, (n, m)), np.zeros(m)) for n, m in [(2, 32), (32, 32), (32, 3)]]
def loss(p, h=x):
    for w, b in p[:-1]:
        h = jax.numpy.tanh(h @ w + b)
    return optax.softmax_cross_entropy_with_integer_labels(h @ p[-1][0] + p[-1][1], arm).mean()
def step(carried, _):
    change, memory = adam.update(jax.grad(loss)(carried[0]), carried[1])
    return (optax.apply_updates(carried[0], change), memory), None
jax.block_until_ready(jax.jit(lambda p: jax.lax.scan(step, (p, adam.init(p)), length=1000))(p))
""",
    "sklearn": """
import warnings; warnings.simplefilter("ignore")
from sklearn.neural_network import MLPClassifier
MLPClassifier((32, 32), "tanh", batch_size=300, max_iter=1000, n_iter_no_change=1000).fit(x, arm)
""",
}


def rosenbrock(v):
    return (100 * (v[1:] - v[:-1] ** 2) ** 2 + (1 - v[:-1]) ** 2).sum()


def slope(who, n):
    v = np.linspace(-1, 1, n)
    if who == "jax":
        import jax

        jax.config.update("jax_enable_x64", True)
        jitted, held = jax.jit(jax.grad(rosenbrock)), jax.device_put(v)
        return repeated(lambda: jitted(held).block_until_ready(), 10_000)
    if who == "torch":
        import torch

        held = torch.tensor(v, requires_grad=True)
        return repeated(lambda: torch.autograd.grad(rosenbrock(held), held), 1000)
    if who == "autograd":
        import autograd

        return repeated(partial(autograd.grad(rosenbrock), v), 1000)
    if who == "compiled":
        return repeated(partial(fn.compiled(fn.gradient(rosenbrock), v), v), 10_000)
    return repeated(partial(fn.gradient(rosenbrock), v), 1000)


def predict(who, rows):
    x, y = fashion("t10k")
    weights, count = fn.random_weights([784, 128, 10], dtype="float32"), 2000 if rows == 1 else 10
    (w1, b1), (w2, b2) = ((matrix[:-1], matrix[-1]) for matrix in weights)
    if who == "funcnet":
        net = fn.network(fn.relu, fn.softmax)
        trained = fn.fit(net, weights, x, y, loss=fn.cross_entropy, epochs=1)
        return repeated(partial(trained.predict, x[0] if rows == 1 else x), count)
    if who == "sklearn":
        from sklearn.neural_network import MLPClassifier

        trained = MLPClassifier((128,)).partial_fit(x, y, classes=range(10))
        return repeated(partial(trained.predict_proba, x[:rows]), count)
    if who == "jax":
        import jax

        net = jax.jit(lambda x: jax.nn.softmax(jax.nn.relu(x @ w1 + b1) @ w2 + b2))
        held = jax.device_put(x)
        return repeated(lambda: net(held).block_until_ready(), count)
    import torch

    x, w1, b1, w2, b2 = map(torch.from_numpy, (x, w1, b1, w2, b2))
    return repeated(lambda: b2.addmm(b1.addmm(x, w1).relu_(), w2).softmax(-1), count)


def guessing(who):
    (x, y), rng, tries = fn.rectangles(1000), np.random.default_rng(0), 2_000_000
    if who == "numpy":
        return repeated(lambda: np.mean((x @ rng.random(4) - y) ** 2) <= 0, 30_000)
    warnings.simplefilter("ignore")
    options = {"threshold": 0, "max_tries": tries}
    return partial(fn.randomised_train, fn.make_neuron, START, x, y, **options), tries


def descending(who):
    from scipy.optimize import approx_fprime

    x, y = fn.rectangles(1000)

    def plain():
        v, error = np.array(START), lambda v: np.mean((x @ v - y) ** 2)
        for _ in range(1000):
            if np.linalg.norm(grad := approx_fprime(v, error, 1e-4)) <= 1e-6:
                break
            v = v - 0.1 * grad

    own = partial(fn.gradient_train, fn.make_neuron, START, x, y, dx=1e-4)
    return (plain if who == "numpy" else from_cold(own)), 1


CALLS = {
    "cold": Call(
        "a new process, to a spiral trained for 1,000 steps",
        {who: process(SPIRAL + code) for who, code in COLD.items()},
        {"jax": 2, "sklearn": 2},
    ),
    "import": Call(
        "a new process that imports it",
        {who: process(f"import {who}") for who in ("funcnet", "numpy")},
        {"numpy": 0.67},
    ),
    **{
        f"compiled{n}": call(
            f"a compiled gradient, Rosenbrock in {n}", slope, {"jax": 2}, own="compiled", args=[n]
        )
        for n in (10, 1000)
    },
    **{
        f"gradient{n}": call(
            f"a plain gradient, Rosenbrock in {n}", slope, {"autograd": 2, "torch": 1}, args=[n]
        )
        for n in (10, 1000)
    },
    "predict1": call("one row of the fashion net", predict, {"sklearn": 5}, args=[1]),
    "predict10000": call(
        "10,000 rows", predict, {"sklearn": 1, "jax": 1, "torch": 1}, args=[10_000]
    ),
    "randomised_train": call("one draw, on 1,000 rectangles", guessing, {"numpy": 20}),
    "gradient_train": call("1,000 rectangles, compiling included", descending, {"numpy": 1}),
    **fit_options.CALLS,
    **real_work.CALLS,
}
