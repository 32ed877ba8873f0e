"""Neural networks as closures: quoted, differentiated, checked, and trained as native code."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

from funcnet.data.scaling import make_scaler
from funcnet.export.writing import export  # now, or the package of that name would take its place
from funcnet.learn.backprop import Step, backprop_step
from funcnet.learn.check import check_gradient
from funcnet.learn.convergence import ConvergenceWarning, DivergenceError
from funcnet.learn.descent import descent, gradient_descent, update_parameters, vector_length
from funcnet.learn.objective import objective
from funcnet.learn.optimizers import Optimizer, adam, sgd
from funcnet.learn.search import random_search
from funcnet.learn.slopes import approx_derivative, approx_gradient, secant_slope
from funcnet.learn.solvers import find_root, levenberg_marquardt
from funcnet.learn.state import State
from funcnet.learn.step import make_step
from funcnet.nets.activations import (
    gelu,
    identity,
    leaky_relu,
    relu,
    sigmoid,
    softmax,
    softplus,
    tanh,
)
from funcnet.nets.datasets import rectangles, spiral
from funcnet.nets.images import max_pool, windows
from funcnet.nets.losses import (
    accuracy,
    binary_cross_entropy,
    cross_entropy,
    huber,
    mean_absolute_error,
    mean_squared_error,
    one_hot,
)
from funcnet.nets.neurons import make_layer, make_neuron, network, random_weights
from funcnet.nets.random import dropout, noise, normal, uniform
from funcnet.pickles import restore as _restore  # noqa: F401
from funcnet.released import migrate_gone_modules as _migrate_gone_modules
from funcnet.symbolic.errors import CheckError, TraceError
from funcnet.symbolic.gradient import (
    gradient,
    hessian,
    jacobian,
    logsumexp,
    stop_gradient,
    value_and_gradient,
)
from funcnet.symbolic.loops import aref, fold, scan, until
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import flatten, tree_map
from funcnet.symbolic.primitive import primitive
from funcnet.symbolic.quote import quote
from funcnet.symbolic.tracing.trace import RunawayError

_migrate_gone_modules()

# These bring much code, such as the compiler, so they are imported when first used.
_LATER = {
    "Fit": "funcnet.learn.results",
    "FormError": "funcnet.symbolic.lisp.reader",
    "compiled": "funcnet.native.compiled",
    "explain": "funcnet.present.explain",
    "fit": "funcnet.fitting.fit",
    "gradient_train": "funcnet.learn.trainers",
    "least_squares": "funcnet.curves.fit",
    "load": "funcnet.storage",
    "plot_curve": "funcnet.present.plots",
    "plot_losses": "funcnet.present.plots",
    "plot_regions": "funcnet.present.plots",
    "randomised_train": "funcnet.learn.trainers",
    "save": "funcnet.storage",
    "training": "funcnet.fitting.fit",
    "unquote": "funcnet.symbolic.unquote",
}

if _TYPE_CHECKING:
    from funcnet.curves.fit import least_squares
    from funcnet.fitting.fit import fit, training
    from funcnet.learn.results import Fit
    from funcnet.learn.trainers import gradient_train, randomised_train
    from funcnet.native.compiled import compiled
    from funcnet.present.explain import explain
    from funcnet.present.plots import plot_curve, plot_losses, plot_regions
    from funcnet.storage import load, save
    from funcnet.symbolic.lisp.reader import FormError
    from funcnet.symbolic.unquote import unquote
else:

    def __getattr__(name: str) -> object:
        if name not in _LATER:
            raise AttributeError(f"module 'funcnet' has no attribute {name!r}")
        return globals().setdefault(name, getattr(_import_module(_LATER[name]), name))

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "CheckError",
    "ConvergenceWarning",
    "DivergenceError",
    "Fit",
    "FormError",
    "Optimizer",
    "RunawayError",
    "State",
    "Step",
    "TraceError",
    "accuracy",
    "adam",
    "approx_derivative",
    "approx_gradient",
    "aref",
    "backprop_step",
    "binary_cross_entropy",
    "check_gradient",
    "compiled",
    "cross_entropy",
    "descent",
    "dropout",
    "explain",
    "export",
    "find_root",
    "fit",
    "flatten",
    "fold",
    "gelu",
    "gradient",
    "gradient_descent",
    "gradient_train",
    "hessian",
    "huber",
    "identity",
    "jacobian",
    "leaky_relu",
    "least_squares",
    "levenberg_marquardt",
    "load",
    "logsumexp",
    "make_layer",
    "make_neuron",
    "make_scaler",
    "make_step",
    "mapcar",
    "max_pool",
    "mean_absolute_error",
    "mean_squared_error",
    "network",
    "noise",
    "normal",
    "objective",
    "one_hot",
    "plot_curve",
    "plot_losses",
    "plot_regions",
    "primitive",
    "quote",
    "random_search",
    "random_weights",
    "randomised_train",
    "rectangles",
    "relu",
    "save",
    "scan",
    "secant_slope",
    "sgd",
    "sigmoid",
    "softmax",
    "softplus",
    "spiral",
    "stop_gradient",
    "tanh",
    "training",
    "tree_map",
    "uniform",
    "unquote",
    "until",
    "update_parameters",
    "value_and_gradient",
    "vector_length",
    "windows",
]
