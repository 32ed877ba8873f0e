"""The rows in which `fit` trains a workload."""

from functools import partial

from tests.benchmarks import with_funcnet, with_peers
from tests.benchmarks.rows import UNROLLING, Entry, Row, contender, learnt, looping_jax
from tests.benchmarks.workloads import data_of, weights_of

TRAINERS = {
    "JAX": with_peers.jax_trainer,
    "PyTorch": with_peers.torch_trainer,
    "scikit-learn": with_peers.sklearn_trainer,
}


def enter_peer(who, w, *option):
    """A peer keeps an even pace, so it takes fewer epochs, though never part of one."""
    most = min(40_000, w.steps // 3) if who == "JAX" or w.kind == "images" else 500
    w = w._replace(epochs=max(1, min(w.epochs, most * w.epochs // w.steps)))
    x, y = data_of(w)
    prepare, run = TRAINERS[who](w, weights_of(w), x, y, *option)
    return Entry(run, w.steps, with_funcnet.judge(w, x, y), prepare)


def training_row(w):
    entered = {"funcnet": contender("funcnet", partial(with_funcnet.enter, w))}
    enter_jax = partial(enter_peer, "JAX", w)

    def with_labels(options):
        hot = [f"{option}, one-hot" for option in options if w.loss == "cross_entropy"]
        return *options, *hot

    if w.kind == "images":  # XLA's convolutions are many times slower inside a loop
        entered["JAX"] = contender("JAX", enter_jax, with_labels(["step by step"]))
    else:
        entered |= looping_jax(enter_jax, with_labels(UNROLLING))
    for who, options in [("PyTorch", ("eager", "compiled")), ("scikit-learn", ())]:
        if who == "PyTorch" or with_peers.sklearn_can(w):
            entered[who] = contender(who, partial(enter_peer, who, w), options)
    targets = {who: w.target for who in entered if who != "funcnet"}
    least = (lambda peak: w.flops / peak[w.dtype]) if w.flops else None
    return Row(w.name, str(w), entered, targets, learnt, least)
