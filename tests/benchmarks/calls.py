"""The other interfaces. A contender gives a function to time, and how many calls it makes."""

import os
import subprocess
import sys
import warnings
from functools import partial
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from toolz import compose_left

import funcnet as fn
from tests.benchmarks import with_funcnet, workloads
from tests.data import fashion, table

START = [0.98, -0.08, 0.27, 0.01]
KEEPING = {  # options that keep training in check
    "penalty": {"penalty": lambda matrices: 1e-5 * sum(np.sum(w * w) for w in matrices)},
    "clip": {"clip": 1.0},
    "schedule": {"optimizer": fn.adam(lambda step: 0.001 * 0.9999**step, weight_decay=0.01)},
    "dropout": {},
}


class Call(NamedTuple):
    title: str
    contenders: dict
    targets: dict  # a peer -> the least ratio of its time to funcnet's, if there is a target


def repeated(f, count):
    def run():
        for _ in range(count):
            f()

    return run, count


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


def from_cold(f):
    """`f`, with nothing left over from earlier calls, so that it compiles every time."""

    def run():
        for name, module in list(sys.modules.items()):
            for value in vars(module).values() if name.startswith("funcnet.") else ():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()
        f()

    return run


def extras(which, name):
    """`fit` with one thing more, against `fit` without."""
    w = next(w for w in workloads.FIXED if w.name == name)
    (x, y), options = workloads.data_of(w), with_funcnet.options_of(w)
    args = with_funcnet.model_of(w), workloads.weights_of(w), x, y
    if which == "stream":
        return lambda: next(
            s for s in fn.training(*args, **options) if s.epoch == w.epochs
        ), w.steps
    if which == "dropout":
        hidden = compose_left(getattr(fn, w.activation), fn.dropout(0.1))
        args = fn.network(*[hidden] * (len(w.sizes) - 2), fn.softmax), *args[1:]
    if which == "late":
        args = args[0], fn.fit(*args, epochs=200, **options).state, x, y
    options |= {
        "validation": {"validation": (x[::10], y[::10])},
        "weights": {"sample_weight": np.linspace(1, 2, len(x))},
        "progress": {"progress": True},
        **KEEPING,
    }.get(which, {})
    sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    return partial(fn.fit, *args, epochs=w.epochs, **options), w.steps


def estimator(who, name, folds):
    from sklearn.model_selection import KFold, cross_val_score
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from funcnet.estimators import NetClassifier, NetRegressor

    warnings.simplefilter("ignore")
    own, peer = (NetRegressor, MLPRegressor) if name == "wine" else (NetClassifier, MLPClassifier)
    scaled, data = make_pipeline(StandardScaler(), peer(random_state=0)), table(name)
    chosen = own(random_state=0) if who == "funcnet" else scaled
    if not folds:
        return repeated(partial(chosen.fit, *data), 3)
    cv = KFold(folds, shuffle=True, random_state=0)
    return from_cold(partial(cross_val_score, chosen, *data, cv=cv)), 1


def streaming(who):
    from sklearn.neural_network import MLPClassifier

    from funcnet.estimators import NetClassifier

    (x, y), chosen = table("digits"), NetClassifier() if who == "funcnet" else MLPClassifier()
    return repeated(partial(chosen.partial_fit, x[:200] / 16, y[:200], classes=range(10)), 200)


def curve(who, rows):
    from scipy.optimize import curve_fit

    def peak(t, height, middle, width, ground):
        return ground + height * np.exp(-(((t - middle) / width) ** 2))

    t, start = np.linspace(0, 10, rows), [1, 4, 1, 0]
    y = peak(t, 5, 5, 2, 1) + np.random.default_rng(0).normal(0, 0.1, rows)
    if who == "scipy":
        tight = {"method": "trf", "x_scale": "jac", "ftol": 1e-15, "xtol": 1e-15, "gtol": None}
        return repeated(partial(curve_fit, peak, t, y, start, **tight), 3)
    return repeated(partial(fn.least_squares, lambda w: lambda t: peak(t, *w), start, t, y), 3)


def storing(who):
    weights, folder = fn.random_weights([784, 512, 512, 10]), TemporaryDirectory()

    def there_and_back():
        path = os.path.join(folder.name, "weights.npz")
        if who == "funcnet":
            return fn.save(path, weights) or fn.load(path)
        with open(path, "wb") as file:
            np.savez(file, *weights)
            file.flush()
            os.fsync(file.fileno())
        return dict(np.load(path))

    return repeated(there_and_back, 10)


def searching(who):
    from dask.distributed import Client

    x, y = fn.spiral(300)
    net, start = fn.network(fn.tanh, fn.softmax), fn.random_weights([2, 16, 3])

    def final_loss(rate):
        options = {"loss": fn.cross_entropy, "optimizer": fn.adam(rate), "epochs": 2000}
        return fn.fit(net, start, x, y, **options).losses[-1]

    warnings.simplefilter("ignore")
    cluster = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    mapper = Client(**cluster).get_executor().map if who == "funcnet" else map
    options = {"threshold": 0, "max_tries": 64, "map": mapper}
    return partial(fn.random_search, final_loss, lambda rng: rng.random() / 50, **options), 64


def _each(f, *peers, own="funcnet", args=()):
    return {"funcnet": partial(f, own, *args), **{who: partial(f, who, *args) for who in peers}}


def _call(title, f, targets, **options):
    return Call(title, _each(f, *targets, **options), targets)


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
        f"compiled{n}": _call(
            f"a compiled gradient, Rosenbrock in {n}", slope, {"jax": 2}, own="compiled", args=[n]
        )
        for n in (10, 1000)
    },
    **{
        f"gradient{n}": _call(
            f"a plain gradient, Rosenbrock in {n}", slope, {"autograd": 2, "torch": 1}, args=[n]
        )
        for n in (10, 1000)
    },
    "predict1": _call("one row of the fashion net", predict, {"sklearn": 5}, args=[1]),
    "predict10000": _call(
        "10,000 rows", predict, {"sklearn": 1, "jax": 1, "torch": 1}, args=[10_000]
    ),
    "randomised_train": _call("one draw, on 1,000 rectangles", guessing, {"numpy": 20}),
    "gradient_train": _call("1,000 rectangles, compiling included", descending, {"numpy": 1}),
    **{
        f"{which}-{name}": _call(
            f"a step of {name}", extras, {"plain": 0.8}, own=which, args=[name]
        )
        for which in ("validation", "weights", "progress", "stream", "late", *KEEPING)
        for name in ("spiral", "digits")
    },
    **{
        f"{row}-{name}": _call(title, estimator, {"sklearn": target}, args=[name, folds])
        for row, title, folds, target in [
            ("estimator", "fit with defaults, once compiled", 0, 10),
            ("folds", "five folds, compiling included", 5, 3),
        ]
        for name in ("digits", "penguins", "wine")
    },
    "partial_fit": _call("200 digits", streaming, {"sklearn": None}),
    **{
        f"curve{n}": _call(f"least_squares, a peak in {n} rows", curve, {"scipy": None}, args=[n])
        for n in (100, 100_000)
    },
    "storage": _call("save and load the wide net", storing, {"numpy": None}),
    "cluster": _call("one fit of a search, on a worker for each core", searching, {"serial": None}),
}
