"""What a row of the benchmark is, and when two contenders' results agree."""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

ONE_KERNEL = "JAX, one kernel"
UNROLLING = "rolled", "unroll 4"  # at 16, XLA compiles far longer and runs no faster


def flat(result):
    """Every number in a nest, as one vector in their own precision."""
    if isinstance(result, dict):
        return flat([result[key] for key in sorted(result)])
    if isinstance(result, list | tuple):
        return np.concatenate([flat(part) for part in result])
    return np.ravel(np.asarray(result))


class Entry(NamedTuple):
    """A contender, ready to be timed."""

    run: Callable
    count: int = 1  # the steps, turns or draws in one run
    answer: Callable = flat  # the first run's result -> numbers, in the precision of the work
    prepare: Callable | None = None  # compiles or warms up, so that the first run is a usual one
    shortened: Callable | None = None  # a peer's smaller count -> the result of just so many
    close: Callable | None = None


class Contender(NamedTuple):
    enter: Callable  # (), or (option) if it has any, -> Entry
    options: tuple = ()
    cores: tuple = ("all", "one")  # each is tried, with malloc tuned and not; () for no tuning
    process: str = "NumPy"  # contenders that name the same process share it, row after row


class Row(NamedTuple):
    name: str
    title: str
    contenders: dict  # "funcnet" and its peers, by name
    targets: dict  # a peer -> the least ratio of its time to funcnet's, or None
    agrees: Callable  # (funcnet's answer, a peer's) -> bool
    peak_seconds: Callable | None = None  # the processor's peak -> the least that a step takes
    first_result: bool = False  # whether the first result is due no later than JAX's


def contender(who, enter, options=()):
    """funcnet runs as users get it. A peer is tuned, and a large library has its own process."""
    if who == "funcnet":
        return Contender(enter, cores=(), process=who)
    return Contender(enter, options, process=who if who in ("JAX", "PyTorch") else "NumPy")


def looping_jax(enter, options=UNROLLING):
    """JAX as it comes, and told to make one kernel of any loop that it can, which uses one core."""
    whole = Contender(enter, options, cores=("one",), process=ONE_KERNEL)
    return {"JAX": contender("JAX", enter, options), ONE_KERNEL: whole}


def call(name, title, f, targets, agrees, *args):
    """A row in which `f(who, *args)` enters each contender."""
    entered = {who: contender(who, partial(f, who, *args)) for who in ("funcnet", *targets)}
    return Row(name, title, entered, targets, agrees)


def against_itself(name, title, own, peer, other, target, agrees):
    """A row whose peer is another way to use funcnet. Neither side is tuned."""
    entered = {"funcnet": contender("funcnet", own), peer: contender("funcnet", other)}
    return Row(name, title, entered, {peer: target}, agrees)


def from_cold(f):
    """`f`, with nothing left over from earlier calls, so that it compiles every time."""

    def run():
        for name, module in list(sys.modules.items()):
            for value in vars(module).values() if name.startswith("funcnet.") else ():
                if hasattr(type(value), "cache_clear"):
                    value.cache_clear()
        return f()

    return run


def close(tolerance):
    """Number by number."""
    return lambda own, peer: np.allclose(own, peer, tolerance, tolerance * 1e-4 * abs(peer).max())


def near(tolerance):
    """As vectors, for changes of weights: rounding moves a few of those far in a long run."""
    return lambda own, peer: np.linalg.norm(own - peer) < tolerance * np.linalg.norm(peer)


def fell_as_far(own, peer):
    """Of losses before and after training, where the two sides descend different objectives."""
    return peer[1] < peer[0] and own[0] - own[1] >= 0.75 * (peer[0] - peer[1])


def learnt(own, peer):
    """Of losses before and after as many steps, where the shuffles differ."""
    return fell_as_far(own, peer) and own[1] <= 1.25 * peer[1] + 0.01


def scored(own, peer):
    """Of accuracy or R², where each side follows its own recipe."""
    return own.mean() >= peer.mean() - 0.05
