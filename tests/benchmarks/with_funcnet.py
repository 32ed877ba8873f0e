"""The workloads through funcnet's public `fit`, written as a user would write them."""

from functools import partial, reduce

import numpy as np
from toolz import compose_left

import funcnet as fn
from tests.benchmarks.rows import Entry
from tests.benchmarks.workloads import data_of, own_activation, own_loss, own_update, weights_of


def model_of(w):
    written = {"own": partial(own_activation, np), "sin": np.sin}
    hidden = written.get(w.activation) or getattr(fn, w.activation)
    last = fn.softmax if w.loss == "cross_entropy" else fn.identity

    def recurrent(p):
        cell, readout = fn.make_layer(p[0], fn.tanh), fn.make_layer(p[1], last)
        start = np.zeros(w.sizes[1], w.dtype)
        return lambda xs: readout(reduce(lambda h, x: cell(np.concatenate([x, h])), xs, start))

    def attention(p):
        def attend(tokens):
            q, k, v = (fn.make_layer(matrix)(p[0][tokens]) for matrix in p[1:4])
            mixed = fn.softmax(q @ k.T / np.sqrt(q.shape[-1])) @ v
            return fn.make_layer(p[4], last)(mixed.mean(axis=0))

        return attend

    def images(p):
        blocks = [(fn.windows(3), fn.make_layer(m, fn.relu), fn.max_pool(2)) for m in p[:2]]
        return compose_left(*blocks[0], *blocks[1], np.ravel, fn.make_layer(p[2], last))

    dense = fn.network(*[hidden] * (len(w.sizes) - 2), last)
    return {"recurrent": recurrent, "attention": attention, "images": images}.get(w.kind, dense)


def options_of(w):
    own = fn.Optimizer(np.zeros_like, lambda x, g, memory, step: own_update(np, x, g, memory))
    optimizer = own if w.optimizer == "own" else getattr(fn, w.optimizer)(w.rate)
    loss = getattr(fn, w.loss, partial(own_loss, np))
    return {"loss": loss, "optimizer": optimizer, "batch_size": w.batch}


def enter(w):
    model, options, weights, (x, y) = model_of(w), options_of(w), weights_of(w), data_of(w)

    def train(steps):
        return fn.fit(model, weights, x, y, epochs=steps * w.epochs // w.steps, **options).weights

    return Entry(partial(train, w.steps), w.steps, judge(w, x, y), shortened=train)


def judge(w, x, y):
    """Every contender's weights are judged by this: the loss at the start, and with them."""

    def losses(weights):
        loss = fn.objective(model_of(w), x[:1000], y[:1000], options_of(w)["loss"])
        return np.array([loss(weights_of(w)), loss(list(weights))], weights[0].dtype)

    return losses
