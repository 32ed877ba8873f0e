"""Estimators, curves, storage and a cluster."""

import os
import warnings
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import funcnet as fn
from tests.benchmarks.timing import call, from_cold, repeated
from tests.data import table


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


CALLS = {
    **{
        f"{row}-{name}": call(title, estimator, {"sklearn": target}, args=[name, folds])
        for row, title, folds, target in [
            ("estimator", "fit with defaults, once compiled", 0, 10),
            ("folds", "five folds, compiling included", 5, 3),
        ]
        for name in ("digits", "penguins", "wine")
    },
    "partial_fit": call("200 digits", streaming, {"sklearn": None}),
    **{
        f"curve{n}": call(f"least_squares, a peak in {n} rows", curve, {"scipy": None}, args=[n])
        for n in (100, 100_000)
    },
    "storage": call("save and load the wide net", storing, {"numpy": None}),
    "cluster": call("one fit of a search, on a worker for each core", searching, {"serial": None}),
}
