"""Whatever `export` is given, as a `Program`."""

import inspect
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from funcnet.export.program import Program
from funcnet.learn.results import Fit, is_predictor, quoted_predictor
from funcnet.native.compiled import Native
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Tree


def program_of(f: Any, example_args: tuple[Tree, ...]) -> Program:
    f = f.predict if isinstance(f, Fit) else f
    if is_predictor(f) or _is_estimator(f):
        if example_args:
            raise TypeError(
                "Expected no example arguments for a Fit or an estimator, which knows its "
                f"inputs, but got {len(example_args)}. Leave them out."
            )
        return _of_predictor(f) if is_predictor(f) else _of_estimator(f)
    if not callable(f):
        raise TypeError(
            "Expected a closure, a Fit, a NetClassifier or a NetRegressor, but got a "
            f"{type(f).__name__}. Of a pipeline or a search, export the network inside it."
        )
    f = f.expression if isinstance(f, Native) else f
    if isinstance(f, Expression) and not example_args:
        return Program(f)
    if not example_args and _needs_arguments(f):
        raise TypeError(
            "Expected an example of each of the closure's arguments, but got none. "
            "Give them after the path: export(f, path, example)."
        )
    return Program(quote(f, *example_args))


def _needs_arguments(f: Any) -> bool:
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # a built-in function
        return True
    return any(each.default is each.empty for each in parameters)


def _of_predictor(predict: Any) -> Program:
    model, columns, _ = quoted_predictor(predict)
    if model is None:
        raise TraceError(
            "Expected a Fit whose model can be quoted, but this one ran as plain Python. "
            "To see what stands in the way, call quote(model(weights), example)."
        )
    model = replace(model, names=("x",))
    if isinstance(columns, Mapping):
        return Program(model, True, {k: found for k, x in columns.items() if (found := _labels(x))})
    return Program(model, True, _labels(columns))


def _is_estimator(f: Any) -> bool:
    """Asking must not import scikit-learn, which is optional."""
    base = sys.modules.get("funcnet.estimators.base")
    return base is not None and isinstance(f, base.NetEstimator)


def _of_estimator(net: Any) -> Program:
    """The scaling comes along, for it is folded into `coefs_` and `intercepts_`."""
    from sklearn.utils.validation import check_is_fitted

    from funcnet.estimators.recipes import model_of

    check_is_fitted(net, "coefs_")
    matrices = [np.vstack(pair) for pair in zip(net.coefs_, net.intercepts_, strict=True)]
    network = model_of(net.activation, net.out_activation_)(matrices)
    classes = _labels(getattr(net, "classes_", None))

    def predict(x: Array) -> Any:
        y = network(x)
        if len(y) > 1:
            return y
        if classes is None:
            return y[0]
        return np.concatenate([1 - y, y]) if len(classes) > 1 else np.ones_like(y)

    columns = _labels(getattr(net, "feature_names_in_", None))
    return Program(quote(predict, np.zeros(net.n_features_in_)), True, columns, classes)


def _labels(values: Iterable[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(map(_label, values)) or None


def _label(value: Any) -> Any:
    """What every language can write: a string, a finite number or a truth value."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    is_plain = type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))
    return value if is_plain else str(value)
