"""The migration of pickles from 0.1.0 and 0.2.0, which name the modules of those releases.

A public name is found wherever it is today. `_MOVED` has the others, which include those that
cloudpickle wrote down when it stored one of funcnet's closures as code.
"""

import sys
from functools import partial
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_GONE = """
    checks.convergence checks.gradients checks.ids checks.models checks.objective checks.parts
    checks.steps datasets estimators.scaling fitting.band fitting.curves fitting.residuals
    fitting.scaling learn.curves learn.fit learn.outcomes nets.dropout nets.labels nets.shapes
    symbolic.lisp.analyse symbolic.special symbolic.tracebacks symbolic.tracer
"""
_MOVED = {
    "checks.networks": "check_layers",
    "curves.fit": "Band CurveFit",
    "curves.residuals": "Bounds",
    "data.ids": "row_types unquoted_types",
    "data.models": "as_prediction closure_of same_kind",
    "data.parts": "are_rows as_numbers at each_part matched typed types_of",
    "data.scaling": "Moments Scale",
    "learn.check": "GradientCheck",
    "learn.objective": "_tracing_in _unrounded",
    "learn.optimizers": "squarable",
    "released": "_on_rows _predict uniform",
    "symbolic.errors": "shorten_traceback",
    "symbolic.tracing.tracer": "is_traced",
}
_RENAMED = {
    "_restore": "symbolic.quote:restored_expression",
    "_restored": "symbolic.expression.loop:restored_body",
    "_step": "learn.stepping:training_step",
}


def migrate(module: str) -> None:
    """Let `module` answer for the names that it had in those releases."""
    vars(sys.modules.setdefault(module, ModuleType(module)))["__getattr__"] = _found


def migrate_gone_modules() -> None:
    for name in _GONE.split():
        migrate(f"funcnet.{name}")


def _found(name: str) -> Any:
    homes = {x: f"{module}:{x}" for module, names in _MOVED.items() for x in names.split()}
    if home := (homes | _RENAMED).get(name):
        return resolve_name(f"funcnet.{home}")
    if name not in sys.modules["funcnet"].__all__:
        raise AttributeError(f"No release of funcnet stored {name!r} under this module.")
    return resolve_name(f"funcnet:{name}")


def migrated_predict(predict: Any) -> Any:
    """Return the `Predictor` for what was a partial application of `_predict`."""
    if getattr(predict, "func", None) is not _predict:
        return predict
    shape, columns, one, many = predict.args
    model = many.args[0] if getattr(many, "func", None) is _on_rows else one
    return resolve_name("funcnet.learn.results:Predictor")(model, shape, columns)


def _predict(*args: Any, exact: Any = None) -> Any:
    return migrated_predict(partial(_predict, *args[:-1]))(args[-1])


def _on_rows(model: Any, work: int, rows: Any) -> Any:
    return model(rows)


def uniform(shape: tuple[int, ...]) -> Any:
    """Return the random numbers for a stored `dropout`, or None outside training."""
    draws = resolve_name("funcnet.symbolic.tracing.draws")
    key = draws.next_key()
    return key if key is None else draws.uniform_from(key, shape, draws.current().precision)
