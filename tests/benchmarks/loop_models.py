"""Models with loops, each written once, as a user would, for any array library `lib`."""

import math
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np


class Library(NamedTuple):
    xp: ModuleType
    ops: object  # has fold, scan, mapcar, make_step, adam and sigmoid, with funcnet's meanings
    cho_solve: Callable | None = None


def rk4(field, dt):
    """A step of the classic Runge-Kutta method, on a tuple of numbers or arrays."""

    def step(u):
        def ahead(slopes, by):
            return field(*[x + by * slope for x, slope in zip(u, slopes, strict=True)])

        k1 = field(*u)
        k2 = ahead(k1, dt / 2)
        k3 = ahead(k2, dt / 2)
        parts = zip(u, k1, k2, k3, ahead(k3, dt), strict=True)
        return tuple(x + dt / 6 * (a + 2 * b + 2 * c + d) for x, a, b, c, d in parts)

    return step


def predation(rates, dt):
    a, b, c, d = (rates[i] for i in range(4))
    return rk4(lambda prey, hunters: (prey * (a - b * hunters), hunters * (d * prey - c)), dt)


# Objectives: (lib, weights, *data) -> a number.
def garch(lib, w, returns):
    ground, shock, memory = w["ground"], w["shock"], w["memory"]

    def turn(state, r):
        variance, total = state
        surprise = lib.xp.log(variance) + r * r / variance
        return ground + shock * r * r + memory * variance, total + surprise

    return lib.ops.fold(turn, (1.0, 0.0), returns)[1] / 2


def lotka_volterra(lib, rates, prey, hunters):
    step = predation(rates, 0.005)

    def turn(state, x, y):
        u = step(state[0])
        return u, state[1] + (u[0] - x) ** 2 + (u[1] - y) ** 2

    return lib.ops.fold(turn, ((1.0, 0.5), 0.0), prey, hunters)[1]


def hidden_markov(lib, w, readings):
    xp, states = lib.xp, len(w["means"])
    moves = xp.exp(w["moves"]) / xp.sum(xp.exp(w["moves"]), axis=1, keepdims=True)
    densities = xp.exp(-((readings[:, None] - w["means"]) ** 2) / 2) / math.sqrt(2 * math.pi)

    def turn(state, density):
        belief, total = state
        joint = (belief @ moves) * density
        return joint / xp.sum(joint), total - xp.log(xp.sum(joint))

    return lib.ops.fold(turn, (np.full(states, 1 / states), 0.0), densities)[1]


def kalman(lib, w, readings):
    xp, move, see = lib.xp, w["move"], w["see"]
    drift, blur = xp.diag(xp.exp(w["drift"])), xp.diag(xp.exp(w["blur"]))

    def turn(state, reading):
        mean, spread, total = state
        mean, spread = move @ mean, move @ spread @ move.T + drift
        gap, seen = reading - see @ mean, see @ spread
        variance = seen @ see.T + blur
        gain = xp.linalg.solve(variance, seen).T
        surprise = xp.linalg.slogdet(variance)[1] + gap @ xp.linalg.solve(variance, gap)
        return mean + gain @ gap, spread - gain @ seen, total + surprise / 2

    return lib.ops.fold(turn, (np.zeros(len(move)), np.eye(len(move)), 0.0), readings)[2]


def reservoir(lib, w, drives):
    """The squared output of a small leaky network, summed along one long sequence."""

    def turn(h, drive):
        return 0.7 * h + 0.3 * lib.xp.tanh(h @ w["inner"] + drive * w["input"])

    return lib.xp.sum((lib.ops.scan(turn, np.zeros(len(w["input"])), drives) @ w["output"]) ** 2)


def gaussian_process(lib, w, x, y):
    """Minus the log of the marginal likelihood, less a constant."""
    xp, distances = lib.xp, (x[:, None] - x) ** 2
    kernel = xp.exp(w["height"] - distances * xp.exp(-w["width"]))
    kernel = kernel + xp.exp(w["noise"]) * xp.eye(len(x))
    if lib.cho_solve:
        root = xp.linalg.cholesky(kernel)
        return y @ lib.cho_solve((root, True), y) / 2 + xp.sum(xp.log(xp.diag(root)))
    return (y @ xp.linalg.solve(kernel, y) + xp.linalg.slogdet(kernel)[1]) / 2


# Models: (lib, weights) -> a closure for one example. The gates are in PyTorch's order.
def gru(lib, w):
    xp, sigmoid, n = lib.xp, lib.ops.sigmoid, len(w["h"])

    def cell(h, driven):
        own = h @ w["h"] + w["h_bias"]
        reset = sigmoid(driven[:n] + own[:n])
        keep = sigmoid(driven[n : 2 * n] + own[n : 2 * n])
        return keep * h + (1 - keep) * xp.tanh(driven[2 * n :] + reset * own[2 * n :])

    start = np.zeros(n, np.float32)
    return lambda xs: lib.ops.fold(cell, start, xs @ w["x"] + w["x_bias"]) @ w["out"]


def lstm(lib, w):
    xp, sigmoid, n = lib.xp, lib.ops.sigmoid, len(w["h"])

    def cell(state, driven):
        h, c = state
        admit, keep, new, show = xp.split(driven + h @ w["h"], 4)
        c = sigmoid(keep) * c + sigmoid(admit) * xp.tanh(new)
        return sigmoid(show) * xp.tanh(c), c

    start, bias = (np.zeros(n, np.float32),) * 2, w["x_bias"] + w["h_bias"]
    return lambda xs: lib.ops.fold(cell, start, xs @ w["x"] + bias)[0] @ w["out"]


def perceptron(lib, w):
    return lambda x: lib.xp.tanh(x @ w["in"] + w["in_bias"]) @ w["out"] + w["out_bias"]


def neural_ode(turns, lib, w):
    field = perceptron(lib, w)
    step = rk4(lambda u: (field(u),), 1 / turns)
    return lambda x: lib.ops.fold(lambda u, _: step(u), (x,), range(turns))[0]


def train(lib, model, weights, rate, xs, ys):
    """Adam on the squared error: a fold over the batches."""

    def loss(w, x, y):
        return lib.xp.mean((lib.ops.mapcar(model(lib, w), x) - y) ** 2)

    step, start = lib.ops.make_step(loss, weights, lib.ops.adam(rate))
    return lib.ops.fold(step, start, xs, ys).weights


def train_each(lib, model, weights, rates, xs, ys):
    """Many networks on the same batches, each with its own weights and learning rate."""
    return lib.ops.mapcar(lambda w, rate: train(lib, model, w, rate, xs, ys), weights, rates)
