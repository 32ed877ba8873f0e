"""A pickle names only public things and the one function that restores all else."""

import io
import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn
from funcnet import estimators

X, Y = fn.spiral(30)
NET, W = fn.network(fn.tanh, fn.softmax), fn.random_weights([2, 4, 3])


def cube_root_pullback(g, y, x):
    return (g / (3 * y * y),)


def looping(x):
    return fn.fold(lambda s, _: np.sin(s), fn.primitive(math.cbrt, cube_root_pullback)(x), range(3))


def trained(optimizer):
    return fn.fit(fn.make_neuron, [0, 0], X, Y, optimizer=optimizer, epochs=2).weights


STORED = {
    "network": (lambda: NET, lambda f: f(W)(X)),
    "closure": (lambda: NET(W), lambda f: f(X)),
    "dropout": (lambda: fn.dropout(0.5), lambda f: f(X)),
    "windows": (lambda: fn.windows(2, padding=1), lambda f: f(X[..., None])),
    "max_pool": (lambda: fn.max_pool(2), lambda f: f(X[..., None])),
    "make_scaler": (lambda: fn.make_scaler(X), lambda f: f(X)),
    "adam": (lambda: fn.adam(0.1, beta1=0.5), trained),
    "sgd": (lambda: fn.sgd(momentum=0.5), trained),
    "hessian": (lambda: fn.hessian(np.sin), lambda f: f(1.0)),
    "objective": (lambda: fn.objective(fn.make_neuron, X, Y), lambda f: f([1, 2])),
    "make_step": (lambda: fn.make_step(np.square, 1.0), lambda pair: pair[0](pair[1]).weights),
    "flatten": (lambda: fn.flatten([1, 2])[1], lambda f: f(X[0])),
    "compiled": (lambda: fn.compiled(fn.gradient(looping), 1.0), lambda f: f(8)),
    "unquote": (lambda: fn.unquote("(lambda (x) (* x x))"), lambda f: f(3)),
    "fit": (lambda: fn.fit(fn.make_neuron, [0, 0], X, Y, epochs=1), lambda fit: fit.predict(X)),
    "curve": (lambda: fn.least_squares(fn.make_neuron, [0, 0], X, Y), lambda fit: fit.band(X)),
    "backprop_step": (lambda: fn.backprop_step(W, X, Y), lambda step: step.gradients[0]),
    "check_gradient": (lambda: fn.check_gradient(np.sin, 0.0, 2.0), lambda check: check.gap),
    "estimator": (
        lambda: estimators.NetClassifier(activation=fn.gelu, tol=9).fit(X, Y),
        lambda net: net.predict_proba(X),
    ),
}


class PublicOnly(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("funcnet"):
            is_public = name in (*fn.__all__, *estimators.__all__)
            assert is_public or (module, name) == ("funcnet", "_restore")
        return super().find_class(module, name)


@pytest.mark.parametrize(("make", "use"), STORED.values(), ids=STORED)
def test_it_opens_by_public_names_alone(make, use):
    value = make()
    assert_allclose(use(PublicOnly(io.BytesIO(pickle.dumps(value))).load()), use(value))


def test_a_later_format_is_refused():
    restore, (version, *call) = NET.__reduce__()
    with pytest.raises(ValueError, match="Upgrade funcnet"):
        restore(version + 1, *call)


def test_the_names_that_cloudpickle_wrote_down_are_still_found():
    def found(module, name):
        return pickle.loads(f"cfuncnet.{module}\n{name}\n.".encode())

    with pytest.raises(ValueError, match="one matrix for each"):
        found("nets.shapes", "check_layers")(W, [abs])
    assert found("nets.dropout", "dropout") is fn.dropout
    assert found("symbolic.tracing.draws", "uniform")((2,)) is None
    assert found("checks.parts", "are_rows")(X, (2,))
