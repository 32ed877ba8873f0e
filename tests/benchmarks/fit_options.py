"""What `fit` loses to each of its options, and to other processes."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
from toolz import compose_left

import funcnet as fn
from tests.benchmarks import with_funcnet, workloads
from tests.benchmarks.timing import call

KEEPING = {  # options that keep training in check
    "penalty": {"penalty": lambda matrices: 1e-5 * sum(np.sum(w * w) for w in matrices)},
    "clip": {"clip": 1.0},
    "schedule": {"optimizer": fn.adam(lambda step: 0.001 * 0.9999**step, weight_decay=0.01)},
    "dropout": {},
}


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


def crowded(who, name):
    """Four processes train at once, with funcnet's own choice of threads or with one each."""
    limit = {} if who == "funcnet" else {"OMP_NUM_THREADS": "1"}
    command = [sys.executable, "-m", "tests.benchmarks.worker", name, "funcnet", "all cores", "0"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = [subprocess.Popen(command, env=os.environ | limit, **pipes) for _ in range(4)]

    def run():
        for worker in workers:
            print("run", file=worker.stdin, flush=True)
        return [worker.stdout.readline() for worker in workers]

    return run, 1


CALLS = {
    **{
        f"{which}-{name}": call(f"a step of {name}", extras, {"plain": 0.8}, own=which, args=[name])
        for which in ("validation", "weights", "progress", "stream", "late", *KEEPING)
        for name in ("spiral", "digits")
    },
    **{
        f"crowded-{name}": call("four processes at once", crowded, {"1 thread": 0.8}, args=[name])
        for name in ("table", "fashion", "wide")
    },
}
