"""What `fit` loses to each of its options and to other processes, and `make_step` beside it."""

import io
from contextlib import redirect_stderr
from functools import cache, partial

import numpy as np
from toolz import compose_left, nth

import funcnet as fn
from tests.benchmarks import processes, with_funcnet
from tests.benchmarks.rows import Entry, against_itself, close, fell_as_far, learnt
from tests.benchmarks.workloads import NAMED, data_of, weights_of

EXTRAS = {  # what each adds, and how its losses must compare with those of plain `fit`
    "validation": ("with validation", close(1e-3)),
    "stream": ("through `training`", close(1e-3)),
    "progress": ("with a progress bar", close(1e-3)),
    "weights": ("with sample weights", fell_as_far),
    "late": ("after 200 epochs", learnt),
    "penalty": ("with a penalty", fell_as_far),
    "clip": ("with clipping", fell_as_far),
    "schedule": ("with a schedule and weight decay", fell_as_far),
    "dropout": ("with dropout", fell_as_far),
}


def extra(which, w):
    """`fit` with one thing more."""
    (x, y), options = data_of(w), with_funcnet.options_of(w)
    model, start = with_funcnet.model_of(w), weights_of(w)
    if which == "dropout":
        hidden = compose_left(getattr(fn, w.activation), fn.dropout(0.1))
        model = fn.network(*[hidden] * (len(w.sizes) - 2), fn.softmax)
    if which == "late":
        start = fn.fit(model, start, x, y, epochs=200, **options).state
    options |= {
        "validation": {"validation": (x[::10], y[::10])},
        "weights": {"sample_weight": np.linspace(1, 2, len(x))},
        "progress": {"progress": True},
        "penalty": {"penalty": lambda matrices: 1e-5 * sum(np.sum(m * m) for m in matrices)},
        "clip": {"clip": 1.0},
        "schedule": {"optimizer": fn.adam(lambda step: 0.001 * 0.9999**step, weight_decay=0.01)},
    }.get(which, {})

    def run():
        if which == "stream":
            return nth(w.epochs - 1, fn.training(model, start, x, y, **options)).weights
        with redirect_stderr(io.StringIO()):
            return fn.fit(model, start, x, y, epochs=w.epochs, **options).weights

    return Entry(run, w.steps, with_funcnet.judge(w, x, y))


def folded(w):
    """As many steps as `fit` takes. Each epoch folds over the batches of one shuffle."""
    (x, y), model, options = data_of(w), with_funcnet.model_of(w), with_funcnet.options_of(w)
    order = np.resize(np.random.default_rng(0).permutation(w.rows), (w.steps // w.epochs, w.batch))

    def loss(weights, x, y):
        return options["loss"](fn.mapcar(model(weights), x), y)

    def train(weights, xs, ys):
        step, start = fn.make_step(loss, weights, options["optimizer"])
        return fn.fold(
            lambda state, _: fn.fold(step, state, xs, ys), start, range(w.epochs)
        ).weights

    args = weights_of(w), x[order], y[order]
    prepare = cache(lambda: fn.compiled(train, *args))
    return Entry(lambda: prepare()(*args), w.steps, with_funcnet.judge(w, x, y), prepare)


def crowded(w, **variables):
    """Four processes train at once."""
    workers = [processes.start(processes.Setting("funcnet"), **variables) for _ in range(4)]

    def ask(*request):
        for worker in workers:
            processes.send(worker, *request)
        return [processes.receive(worker) for worker in workers]

    def answer(_):
        replies = ask("answer", "funcnet", None, w.steps)
        return np.ravel([np.array(reply["numbers"], reply["dtype"]) for reply in replies])

    return Entry(
        partial(ask, "once", "funcnet", None),
        w.steps,
        answer,
        prepare=partial(ask, "enter", w.name, "funcnet", None),
        close=lambda: [processes.stop(worker) for worker in workers],
    )


def beside_fit(name, title, enter, w, target, agrees):
    own, plain = partial(enter, w), partial(with_funcnet.enter, w)
    title = f"a step of {w.name}, {title}"
    return against_itself(f"{name}-{w.name}", title, own, "plain `fit`", plain, target, agrees)


OPTIONS = [
    beside_fit(which, title, partial(extra, which), NAMED[name], 0.8, agrees)
    for which, (title, agrees) in EXTRAS.items()
    for name in ("spiral", "digits")
]
FOLDS = [
    beside_fit("fold", "as a `fold` of `make_step`", folded, NAMED[name], 0.9, learnt)
    for name in ("spiral", "digits", "table")
]
CROWDED = [
    against_itself(
        f"crowded-{name}",
        f"a step of {name}, in each of four processes at once",
        partial(crowded, NAMED[name]),
        "one thread each",
        partial(crowded, NAMED[name], OMP_NUM_THREADS="1"),
        0.8,
        close(0.1),
    )
    for name in ("table", "fashion", "wide")
]
