"""Whatever `export` is given, as a `Exportable`."""

import inspect
import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from funcnet.checks.rounding import whole_numbers
from funcnet.export.program import Exportable
from funcnet.learn.results import Fit, Predictor
from funcnet.native.compiled import Native
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.exact import exact_on
from funcnet.symbolic.expression.nodes import Array, walk
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Path, Tree, leaves


def exportable(f: Any, example_args: tuple[Tree, ...]) -> Exportable:
    f = f.predict if isinstance(f, Fit) else f
    if isinstance(f, Predictor) or _is_estimator(f):
        if example_args:
            raise TypeError(
                "Expected no example arguments for a Fit or an estimator, which knows its "
                f"inputs, but got {len(example_args)}. Leave them out."
            )
        return _of_predictor(f) if isinstance(f, Predictor) else _of_estimator(f)
    if not callable(f):
        raise TypeError(
            "Expected a closure, a Fit, a NetClassifier or a NetRegressor, but got a "
            f"{type(f).__name__}. Of a pipeline or a search, export the network inside it."
        )
    f = f.expression if isinstance(f, Native) else f
    if isinstance(f, Expression) and not example_args:
        return Exportable(_checking_ids(f))
    if not example_args and _needs_arguments(f):
        raise TypeError(
            "Expected an example of each of the closure's arguments, but got none. "
            "Give them after the path: export(f, path, example)."
        )
    return Exportable(_checking_ids(quote(f, *example_args), example_args))


def _needs_arguments(f: Any) -> bool:
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # a built-in function
        return True
    return any(each.default is each.empty for each in parameters)


def _of_predictor(predict: Predictor) -> Exportable:
    if not isinstance(model := predict.model, Expression):
        raise TraceError(
            "Expected a Fit whose model can be quoted, but this one ran as plain Python. "
            "To see what stands in the way, call quote(model(weights), example)."
        )
    return Exportable(_checking_ids(replace(model, names=("x",))), True, _frames(predict.columns))


def _frames(columns: Any, keys: Path = ()) -> dict[Path, tuple[Any, ...]]:
    if isinstance(columns, Mapping):
        inner = (_frames(part, (*keys, key)) for key, part in columns.items())
        return {path: names for frames in inner for path, names in frames.items()}
    return {keys: names} if (names := _labels(columns)) else {}


def _checking_ids(f: Expression, examples: tuple[Tree, ...] = ()) -> Expression:
    """A file takes whole numbers as floats, so it must refuse those that floats have rounded.

    Without examples, an argument is taken for whole if it leads to a remainder or an integer.
    """
    if examples:
        pairs = zip(f.variables, leaves(examples), strict=True)
        whole = {x for x, example in pairs if np.asarray(example).dtype.kind in "iu"}
    else:
        whole = set(walk(whole_numbers(f.outputs, f.variables)))
    floats = tuple(x for x in f.variables if x in whole and x.dtype.kind == "f")
    return replace(f, outputs=exact_on(f.outputs, floats))


def _is_estimator(f: Any) -> bool:
    """Asking must not import scikit-learn, which is optional."""
    base = sys.modules.get("funcnet.estimators.base")
    return base is not None and isinstance(f, base.NetEstimator)


def _of_estimator(net: Any) -> Exportable:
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

    columns = _frames(getattr(net, "feature_names_in_", None))
    return Exportable(quote(predict, np.zeros(net.n_features_in_)), True, columns, classes)


def _labels(values: Iterable[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(map(_label, values)) or None


def _label(value: Any) -> Any:
    """What every language can write: a string, a finite number or a truth value."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    is_plain = type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))
    return value if is_plain else str(value)
