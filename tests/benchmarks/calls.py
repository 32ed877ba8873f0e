"""The other interfaces: starting up, gradients, predicting, and the two plain trainers."""

import subprocess
import sys
from functools import partial

import numpy as np

import funcnet as fn
from tests.benchmarks import with_funcnet, workloads
from tests.benchmarks.rows import Entry, call, close, from_cold, learnt, near
from tests.benchmarks.training import enter_peer
from tests.benchmarks.with_peers import jitted

START = [0.98, -0.08, 0.27, 0.01]


def process(who, programs):
    """Each program leaves an array in `answer`."""
    code = programs[who] + "\nprint(answer.dtype, *answer)"

    def answer(printed):
        dtype, *numbers = printed.split()
        return np.array(numbers, dtype)

    run = partial(subprocess.check_output, [sys.executable, "-c", code], text=True)
    return Entry(run, answer=answer, prepare=lambda: None)


SPIRAL = """
import numpy as np
arm, t = np.repeat([0, 1, 2], 100), np.tile(np.linspace(0, 1, 100), 3)
z = (0.1 + 0.9 * t) * np.exp(1j * (2.1 * arm + 5.5 * t))
x = np.column_stack([z.real, z.imag]).astype("float32")
rng, pairs = np.random.default_rng(0), [(2, 32), (32, 32), (32, 3)]
p = [(rng.normal(0, (2 / n) ** 0.5, (n, m)).astype("f"), np.zeros(m, "f")) for n, m in pairs]
"""
COLD = {
    "funcnet": """
import funcnet as fn
net, start = fn.network(fn.tanh, fn.tanh, fn.softmax), [np.vstack(layer) for layer in p]
result = fn.fit(net, start, x, arm, loss=fn.cross_entropy, epochs=1000, batch_size=None)
answer = result.losses[[0, -1]].astype(result.weights[0].dtype)
""",
    "JAX": """
import jax, optax
adam = optax.adam(0.001)
def loss(p, h=x):
    for w, b in p[:-1]:
        h = jax.numpy.tanh(h @ w + b)
    return optax.softmax_cross_entropy_with_integer_labels(h @ p[-1][0] + p[-1][1], arm).mean()
def step(carried, _):
    value, slopes = jax.value_and_grad(loss)(carried[0])
    change, memory = adam.update(slopes, carried[1])
    return (optax.apply_updates(carried[0], change), memory), value
_, losses = jax.jit(lambda p: jax.lax.scan(step, (p, adam.init(p)), length=1000))(p)
answer = np.asarray(losses)[[0, -1]]
""",
    "scikit-learn": """
import warnings; warnings.simplefilter("ignore")
from sklearn.neural_network import MLPClassifier
net = MLPClassifier((32, 32), "tanh", alpha=0, batch_size=300, max_iter=1, warm_start=True)
net.fit(x, arm).coefs_, net.intercepts_ = map(list, zip(*p))
net.set_params(max_iter=1000, n_iter_no_change=1000).fit(x, arm)
answer = np.array(net.loss_curve_, net.coefs_[0].dtype)[[1, -1]]
""",
}
IMPORTS = {
    "funcnet": "import funcnet; answer = funcnet.tanh([0.5])",
    "NumPy": "import numpy; answer = numpy.tanh([0.5])",
}


def rosenbrock(v):
    return (100 * (v[1:] - v[:-1] ** 2) ** 2 + (1 - v[:-1]) ** 2).sum()


def slope(who, n, compiled):
    v = np.linspace(-1, 1, n)
    if who == "JAX":
        import jax

        jax.config.update("jax_enable_x64", True)
        f, held = jax.jit(jax.grad(rosenbrock)), jax.device_put(v)
        return Entry(lambda: f(held).block_until_ready())
    if who == "PyTorch":
        import torch

        held = torch.tensor(v, requires_grad=True)
        return Entry(lambda: torch.autograd.grad(rosenbrock(held), held))
    if who == "autograd":
        import autograd

        return Entry(partial(autograd.grad(rosenbrock), v))
    f = fn.gradient(rosenbrock)
    return Entry(partial(fn.compiled(f, v) if compiled else f, v))


def predict(who, rows):
    """All have the same weights: funcnet's `Fit` comes from a step of size 0."""
    x, y = workloads.cached_fashion("t10k")
    weights = fn.random_weights([784, 128, 10], dtype="float32")
    (w1, b1), (w2, b2) = ((matrix[:-1], matrix[-1]) for matrix in weights)
    if who == "funcnet":
        net, options = fn.network(fn.relu, fn.softmax), {"optimizer": fn.sgd(0), "epochs": 1}
        trained = fn.fit(net, weights, x[:32], y[:32], loss=fn.cross_entropy, **options)
        return Entry(partial(trained.predict, x[0] if rows == 1 else x[:rows]))
    if who == "scikit-learn":
        from sklearn.neural_network import MLPClassifier

        trained = MLPClassifier((128,)).partial_fit(x[:32], y[:32], classes=range(10))
        trained.coefs_, trained.intercepts_ = [w1, w2], [b1, b2]
        return Entry(partial(trained.predict_proba, x[:rows]))
    if who == "JAX":
        from jax import nn

        prepare, run = jitted(lambda x: nn.softmax(nn.relu(x @ w1 + b1) @ w2 + b2), [x[:rows]])
        return Entry(run, prepare=prepare)
    import torch

    x, w1, b1, w2, b2 = map(torch.from_numpy, (x[:rows], w1, b1, w2, b2))
    return Entry(lambda: b2.addmm(b1.addmm(x, w1).relu_(), w2).softmax(-1))


def guessing(who, tries=500_000, block=50):
    """The same draws on both sides. NumPy takes them in blocks whose errors stay in the cache."""
    x, y = fn.rectangles(1000)

    def own(tries):
        found = fn.randomised_train(fn.make_neuron, START, x, y, threshold=0, max_tries=tries + 1)
        return found.weights

    def plain(tries):
        rng, columns, errors = np.random.default_rng(0), x.T.copy(), np.empty((block, len(x)))
        least, best = np.inf, None
        for draws in rng.random((tries // block, block, len(START))):
            np.subtract(np.matmul(draws, columns, out=errors), y, out=errors)
            sums = np.vecdot(errors, errors)
            if sums[i := sums.argmin()] < least:
                least, best = sums[i], draws[i]
        return best

    if who == "funcnet":
        return Entry(partial(own, tries), tries, shortened=own)
    return Entry(partial(plain, tries // 5), tries // 5)


def descending(who):
    x, y = fn.rectangles(1000)

    def plain():
        v, shifts = np.array(START), 1e-4 * np.vstack([np.zeros(4), np.eye(4)])
        columns = x.T.copy()
        for _ in range(1000):
            errors = (v + shifts) @ columns - y  # the point and its four neighbours as one block
            losses = np.vecdot(errors, errors) / len(y)
            if np.linalg.norm(grad := (losses[1:] - losses[0]) / 1e-4) <= 1e-6:
                break
            v = v - 0.1 * grad
        return v

    def own():
        return fn.gradient_train(fn.make_neuron, START, x, y, dx=1e-4).weights

    return Entry(from_cold(own) if who == "funcnet" else plain)


def secants(who, steps=300, dx=1e-5):
    """NumPy takes the point's 102 neighbours in blocks."""
    (x, y), start = fn.spiral(300), fn.random_weights([2, 8, 3])

    def plain():
        v, shifts = fn.flatten(start)[0], dx * np.stack([np.eye(51), -np.eye(51)])
        columns, hot = np.vstack([x.T, np.ones(len(x))]), np.eye(3)[y].T.ravel()

        def losses(u):
            first, second = u[:, :24].reshape(-1, 3, 8).mT, u[:, 24:].reshape(-1, 9, 3).mT
            z = second[..., :8] @ np.tanh(first @ columns) + second[..., 8:]
            return np.log(np.exp(z).sum(axis=1)).mean(axis=1) - z.reshape(len(u), -1) @ hot / len(y)

        for _ in range(steps):
            high, low = map(losses, v + shifts)
            v = v - 0.1 * (high - low) / (2 * dx)
        return v

    def own():
        net, options = fn.network(fn.tanh, fn.softmax), {"dx": dx, "max_steps": steps}
        return fn.gradient_train(net, start, x, y, loss=fn.cross_entropy, **options).weights

    return Entry(from_cold(own) if who == "funcnet" else plain)


def short_fit(who):
    w = workloads.SHORT
    return with_funcnet.enter(w) if who == "funcnet" else enter_peer(who, w)


ROWS = [
    call(
        "cold",
        "a new process, to a spiral trained for 1,000 steps",
        process,
        {"JAX": 2, "scikit-learn": 2},
        learnt,
        {who: SPIRAL + code for who, code in COLD.items()},
    ),
    call("import", "a new process that imports it", process, {"NumPy": 0.67}, close(1e-9), IMPORTS),
    *[
        call(f"{name}{n}", f"{title}, Rosenbrock in {n:,}", slope, peers, close(1e-9), n, native)
        for name, title, peers, native in [
            ("compiled", "a compiled gradient", {"JAX": 2}, True),
            ("gradient", "a plain gradient", {"autograd": 2, "PyTorch": 1}, False),
        ]
        for n in (10, 1000)
    ],
    call("predict1", "`predict`, one Fashion row", predict, {"scikit-learn": 5}, close(1e-4), 1),
    call(
        "predict10000",
        "`predict`, 10,000 rows",
        predict,
        dict.fromkeys(["JAX", "PyTorch", "scikit-learn"], 1),
        close(1e-4),
        10_000,
    ),
    call(
        "short", "a step of `fit`, 100 epochs of 32 rows", short_fit, {"scikit-learn": 10}, learnt
    ),
    call("randomised_train", "a draw, on 1,000 rectangles", guessing, {"NumPy": 4}, close(1e-9)),
    call(
        "gradient_train",
        "1,000 rectangles, with compiling",
        descending,
        {"NumPy": None},
        close(1e-3),
    ),
    call("secants", "`gradient_train` of 2-8-3, with compiling", secants, {"NumPy": 8}, near(1e-3)),
]
