"""This lists the parameters that both estimators take, and checks their ranges."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from funcnet.checks.guards import real_number, whole_number
from funcnet.nets.activations import identity, relu, sigmoid, tanh
from funcnet.symbolic.expression.nodes import Array

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": identity,
    "logistic": sigmoid,
    "tanh": tanh,
    "relu": relu,
}


@dataclass(kw_only=True, eq=False, repr=False)
class Parameters:
    """Parameters. Those that scikit-learn's MLP has keep its meaning and default.

    `hidden_layer_sizes`: the number of neurons in each hidden layer.
    `activation`: "relu", "tanh", "logistic", "identity", or a closure.
    `solver`: "adam" or "sgd", on batches; or "lbfgs", on all the rows at once.
    `alpha`: the strength of the penalty on squared weights.
    `batch_size`: the rows in each step. "auto" is at most 200.
    `learning_rate_init`: the rate at the start.
    `learning_rate`: for "sgd", the schedule: "constant", "invscaling" or "adaptive".
    `power_t`: the power by which "invscaling" falls.
    `momentum`, `nesterovs_momentum`: for "sgd", how much of it, and whether it looks ahead.
    `beta_1`, `beta_2`, `epsilon`: for "adam", its two rates of decay, and what keeps it from 0.
    `max_iter`, `max_fun`: the most epochs; for "lbfgs", the most iterations and calls of the loss.
    `tol`, `n_iter_no_change`: stop when so many epochs have gained no more than `tol`.
    `early_stopping`, `validation_fraction`: whether to judge that on held-out rows, and how many.
    `shuffle`, `random_state`: whether to shuffle each epoch, and the seed of all that is random.
    `warm_start`: whether `fit` goes on from the weights that it has.
    `verbose`: whether to print the loss after each epoch.
    `dropout`: the rate after each hidden layer.
    `standardize`: whether to train on standardised inputs and regression targets.
    """

    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: Any = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    standardize: bool = True


def hidden_sizes(given: Any) -> list[int]:
    return [whole_number("hidden_layer_sizes", n) for n in np.atleast_1d(given).tolist()]


def check_parameters(p: Any, losses: tuple[str, ...]) -> None:
    choices: dict[str, list[Any]] = {
        "solver": ["adam", "sgd", "lbfgs"],
        "learning_rate": ["constant", "invscaling", "adaptive"],
        **{name: [True, False] for name in ("shuffle", "warm_start", "early_stopping")},
        **{name: [True, False] for name in ("nesterovs_momentum", "standardize")},
        **({} if callable(p.activation) else {"activation": list(ACTIVATIONS)}),
        **({} if callable(p.loss) else {"loss": list(losses)}),
    }
    for name, allowed in choices.items():
        if getattr(p, name) not in allowed:
            closure = ", or a function" * (name in ("activation", "loss"))
            raise ValueError(f"Expected {name} among {allowed}{closure}, not {getattr(p, name)!r}.")
    for name in ("alpha", "power_t", "tol", "learning_rate_init", "epsilon"):
        real_number(name, getattr(p, name), strict=name in ("learning_rate_init", "epsilon"))
    for name in ("validation_fraction", "beta_1", "beta_2", "dropout"):
        real_number(name, getattr(p, name), below=1)
    real_number("momentum", p.momentum, below=math.nextafter(1, 2))
    special = {"batch_size": "auto", "n_iter_no_change": math.inf, "max_iter": ..., "max_fun": ...}
    for name in (name for name, other in special.items() if getattr(p, name) != other):
        whole_number(name, getattr(p, name))
    if p.dropout and p.solver == "lbfgs":
        raise ValueError('lbfgs needs a loss that holds still. For dropout, use solver="adam".')
