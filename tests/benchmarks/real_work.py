"""Estimators, storage and a cluster."""

import os
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import funcnet as fn
from tests.benchmarks.rows import Entry, against_itself, call, close, from_cold, scored
from tests.data import SHARED, table


def estimator(who, name, folds):
    """The estimators train in float32, and scikit-learn does so only if the data is."""
    from sklearn.model_selection import KFold, cross_val_score
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from funcnet.estimators import NetClassifier, NetRegressor

    own, peer = (NetRegressor, MLPRegressor) if name == "wine" else (NetClassifier, MLPClassifier)
    scaled, (x, y) = make_pipeline(StandardScaler(), peer(random_state=0)), table(name)
    chosen = own(random_state=0) if who == "funcnet" else scaled
    data = x.astype(np.float32), y.astype(np.float32) if name == "wine" else y
    if not folds:
        return Entry(partial(chosen.fit, *data), answer=lambda fit: np.array([fit.score(*data)]))
    cv = KFold(folds, shuffle=True, random_state=0)
    run = from_cold(partial(cross_val_score, chosen, *data, cv=cv, error_score="raise"))
    return Entry(run, prepare=lambda: None)


def streaming(who):
    from sklearn.base import clone
    from sklearn.neural_network import MLPClassifier

    from funcnet.estimators import NetClassifier

    x, y = (rows[:200] for rows in table("digits"))
    x = (x / 16).astype(np.float32)
    chosen = (NetClassifier if who == "funcnet" else MLPClassifier)(random_state=0)

    def answer(_):
        anew = clone(chosen)
        for _ in range(100):
            anew.partial_fit(x, y, classes=range(10))
        return np.array([anew.score(x, y)])

    return Entry(partial(chosen.partial_fit, x, y, classes=range(10)), answer=answer)


def storing(who):
    weights, folder = fn.random_weights([784, 512, 512, 10]), TemporaryDirectory()
    path = os.path.join(folder.name, "weights.npz")

    def there_and_back():
        if who == "funcnet":
            fn.save(path, weights)
            return fn.load(path)
        with open(path, "wb") as file:
            np.savez(file, *weights)
            file.flush()
            os.fsync(file.fileno())
        with np.load(path) as stored:
            return list(stored.values())

    return Entry(there_and_back, close=folder.cleanup)


def searching(on_cluster, tries=16):
    from dask.distributed import Client

    x, y = fn.spiral(300)
    net, start = fn.network(fn.tanh, fn.softmax), fn.random_weights([2, 16, 3])

    def final_loss(rate):
        options = {"loss": fn.cross_entropy, "optimizer": fn.adam(rate), "epochs": 2000}
        return fn.fit(net, start, x, y, **options).losses[-1]

    def search(mapper):
        options = {"threshold": 0, "max_tries": tries, "map": mapper}
        return fn.random_search(final_loss, lambda rng: rng.random() / 50, **options)

    if not on_cluster:
        return Entry(partial(search, map), tries)
    client = Client(host="127.0.0.1", dashboard_address="127.0.0.1:0", threads_per_worker=1)
    return Entry(partial(search, client.get_executor().map), tries, close=client.close)


ESTIMATORS = [
    *[
        call(
            f"{row}-{name}", f"{name}, {title}", estimator, {"scikit-learn": goal}, scored, name, k
        )
        for row, title, k, goal in [
            ("estimator", "`fit` with defaults, once compiled", 0, 10),
            ("folds", "five folds, with compiling", 5, 4),
        ]
        for name in ("digits", "penguins", "wine")[: 3 if SHARED.exists() else 1]
    ],
    call("partial_fit", "`partial_fit` on 200 digits", streaming, {"scikit-learn": 2}, scored),
]
STORAGE = call("storage", "`save` and `load`, the wide net", storing, {"NumPy": None}, close(0))
CLUSTER = against_itself(
    "cluster",
    "one fit of a search, on a Dask worker for each core",
    partial(searching, True),
    "serial",
    partial(searching, False),
    None,
    close(1e-9),
)
