"""The workloads with loops, and their funcnet side, which needs no peer.

w = workloads()["gru"]
run = fn.compiled(program(w), *w.arguments())  # then: run(*w.arguments())
"""

import random
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

import funcnet as fn
from tests.benchmarks import loop_models as models

FUNCNET = models.Library(np, fn)
BATCH, RATE = 32, 0.001


class Loop(NamedTuple):
    name: str
    title: str
    f: Callable  # (lib, weights, *data) -> a loss, or trained weights
    arguments: Callable  # () -> (weights, *data)
    count: int  # turns, or steps of training, in one call
    target: float
    trains: bool = False
    module: str | None = None  # its name in torch.nn


def program(w):
    """What funcnet compiles: a value and gradient, or a whole run of training."""
    f = partial(w.f, FUNCNET)
    return f if w.trains else fn.value_and_gradient(f)


def seeded(draw):
    return lambda: draw(np.random.default_rng(0))


def garch(name, turns, target):
    def draw(rng):
        return {"ground": 0.1, "shock": 0.1, "memory": 0.8}, rng.normal(size=turns)

    title = f"GARCH(1,1), {turns:,} turns"
    return Loop(name, title, models.garch, seeded(draw), turns, target)


def lotka_volterra(name, turns, target):
    def draw(rng):
        return np.array([1.5, 1.0, 3.0, 1.0]), *rng.uniform(1, 3, (2, turns))

    title = f"Lotka-Volterra by RK4, {turns:,} turns"
    return Loop(name, title, models.lotka_volterra, seeded(draw), turns, target)


def hidden_markov(name, turns, target, states):
    def draw(rng):
        w = {"moves": rng.normal(size=(states, states)), "means": np.linspace(-2, 2, states)}
        return w, rng.normal(size=turns)

    title = f"hidden Markov model of {states} states, {turns:,} turns"
    return Loop(name, title, models.hidden_markov, seeded(draw), turns, target)


def kalman(name, turns, target, states, readings):
    def draw(rng):
        move = 0.9 * np.linalg.qr(rng.normal(size=(states, states)))[0]
        w = {"move": move, "see": rng.normal(size=(readings, states))}
        w |= {"drift": np.full(states, -2.0), "blur": np.full(readings, -1.0)}
        return w, rng.normal(size=(turns, readings))

    title = f"Kalman filter of {states} states and {readings} readings, {turns:,} turns"
    return Loop(name, title, models.kalman, seeded(draw), turns, target)


def reservoir(name, turns, target, units):
    def draw(rng):
        w = {"inner": rng.normal(0, 0.8 / units**0.5, (units, units))}
        w |= {"input": rng.normal(size=units), "output": rng.normal(size=units)}
        return w, rng.normal(size=turns)

    title = f"leaky network of {units} units, {turns:,} turns"
    return Loop(name, title, models.reservoir, seeded(draw), turns, target)


def gaussian_process(points):
    def draw(rng):
        x = rng.uniform(0, 10, points)
        w = {"height": 0.0, "width": 0.5, "noise": -3.0}
        return w, x, np.sin(x) + rng.normal(0, 0.2, points)

    title = f"Gaussian process of {points:,} points"
    return Loop(f"gp{points}", title, models.gaussian_process, seeded(draw), 1, 1.2)


def normal(rng, shape, spread=1.0):
    return rng.normal(0, spread, shape).astype(np.float32)


def perceptron_weights(rng, inputs, units, outputs, *networks):
    shapes = {"in": (inputs, units), "in_bias": (units,)}
    shapes |= {"out": (units, outputs), "out_bias": (outputs,)}
    return {key: normal(rng, (*networks, *shape), 0.3) for key, shape in shapes.items()}


def trained(model):
    return lambda lib, weights, xs, ys: models.train(lib, model, weights, RATE, xs, ys)


def recurrent(name, turns, target, module, inputs, units, steps):
    model, gates = {"GRU": (models.gru, 3 * units), "LSTM": (models.lstm, 4 * units)}[module]

    def draw(rng):
        shapes = {"x": (inputs, gates), "h": (units, gates), "out": (units, 1)}
        shapes |= {"x_bias": gates, "h_bias": gates}
        xs = normal(rng, (steps, BATCH, turns, inputs))
        w = {key: normal(rng, shape, units**-0.5 / 2) for key, shape in shapes.items()}
        return w, xs, np.sin(xs[:, :, -3:, :1].sum(axis=2))

    title = f"{module} of {inputs} inputs and {units} units, {turns} turns"
    return Loop(name, title, trained(model), seeded(draw), steps, target, True, module)


def neural_ode(name, turns, target, size, units, steps):
    def draw(rng):
        xs = normal(rng, (steps, BATCH, size))
        return perceptron_weights(rng, size, units, size), xs, np.sin(xs[..., ::-1])

    title = f"neural ODE {size}-{units}-{size}, {turns} turns of RK4"
    f = trained(partial(models.neural_ode, turns))
    return Loop(name, title, f, seeded(draw), steps, target, True)


def networks(name, count, target, inputs, units, steps):
    def draw(rng):
        xs, rates = normal(rng, (steps, BATCH, inputs)), np.geomspace(1e-4, 3e-3, count)
        w = perceptron_weights(rng, inputs, units, 1, count)
        return w, rates.astype(np.float32), xs, np.sin(xs.sum(axis=-1, keepdims=True))

    def f(lib, *args):
        return models.train_each(lib, models.perceptron, *args)

    title = f"{count} networks of {inputs}-{units}-1 at once, for each network"
    return Loop(name, title, f, seeded(draw), steps * count, target, True)


def groups(seed=0, small=False):
    def few(turns):
        return min(turns, 3) if small else turns

    def turns(least, most):
        return few(rng.randint(least, most))

    rng = random.Random(seed)
    pick = rng.choice
    cell = pick(["GRU", "LSTM"]), pick([3, 13]), pick([13, 20, 64, 100]), few(16)
    return {
        "loops": [
            garch("garch", few(5000), 2),
            garch("garch-long", few(1_000_000), 2),
            lotka_volterra("lotka-volterra", few(2000), 2),
            hidden_markov("hmm", few(2000), 2, 8),
            kalman("kalman", few(1000), 2, 4, 2),
        ],
        "loop-training": [
            recurrent("gru", few(100), 3, "GRU", 8, 48, few(16)),
            recurrent("lstm", few(100), 2, "LSTM", 8, 48, few(16)),
            neural_ode("neural-ode", few(50), 8, 2, 32, few(64)),
            networks("networks-8", 256, 2, 4, 8, few(400)),
            networks("networks-32", 256, 2, 4, 32, few(200)),
        ],
        "drawn-loops": [
            hidden_markov("drawn-hmm", turns(300, 5000), 2, pick([3, 5, 13, 20])),
            kalman("drawn-kalman", turns(300, 2000), 2, pick([2, 3, 6]), pick([1, 3])),
            reservoir("drawn-reservoir", turns(300, 5000), 2, pick([5, 13, 50])),
            recurrent("drawn-cell", turns(10, 60), 2, *cell),
            neural_ode("drawn-ode", turns(10, 40), 2, pick([3, 5]), pick([13, 20, 50]), few(64)),
            networks("drawn-networks", pick([50, 100]), 2, pick([2, 7]), pick([5, 20]), few(400)),
        ],
        "gaussian": [gaussian_process(points) for points in (100, 300, 1000)],
    }


def workloads(seed=0, small=False):
    return {w.name: w for members in groups(seed, small).values() for w in members}
