"""The workloads through funcnet's public `fit`, written as a user would write them."""

from functools import partial, reduce

import numpy as np
from toolz import compose_left

import funcnet as fn
from tests.benchmarks.workloads import own_activation, own_loss, own_update


def model_of(w):
    hidden = getattr(fn, w.activation, partial(own_activation, np))
    last = fn.softmax if w.loss == "cross_entropy" else fn.identity

    def recurrent(p):
        cell, readout = fn.make_layer(p[0], fn.tanh), fn.make_layer(p[1], last)
        start = np.zeros(w.sizes[1])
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


def trainer(w, weights, x, y, variant):
    model, options = model_of(w), options_of(w)
    return lambda: fn.fit(model, weights, x, y, epochs=w.epochs, **options).weights


def final_loss(w, weights, x, y):
    """Every contender's weights are judged by this one function."""
    return float(fn.objective(model_of(w), x[:2000], y[:2000], options_of(w)["loss"])(weights))
