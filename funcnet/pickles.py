"""What funcnet's objects pickle as: a call of `restore`, with a name that outlives the layout.

A pickle names only that function and public things. `released.py` opens older pickles.
"""

from collections.abc import Callable, Mapping
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any, TypeVar

FORMAT = 1

Kind = TypeVar("Kind", bound=type)

# Where each stored name that isn't public lives today. The names on the left never change.
_MAKERS = {
    "Band": "funcnet.curves.fit:Band",
    "Bounds": "funcnet.curves.residuals:Bounds",
    "Branch": "funcnet.symbolic.trees:Branch",
    "CurveFit": "funcnet.curves.fit:CurveFit",
    "GradientCheck": "funcnet.learn.check:GradientCheck",
    "Moments": "funcnet.data.scaling:Moments",
    "Native": "funcnet.native.compiled:Native",
    "Page": "funcnet.present.explain:Page",
    "Predictor": "funcnet.learn.results:Predictor",
    "Scale": "funcnet.data.scaling:Scale",
    "StepState": "funcnet.learn.step:StepState",
    "_Held": "funcnet.symbolic.primitive:_Held",
    "body": "funcnet.symbolic.expression.loop:restored_body",
    "compose_left": "toolz:compose_left",
    "expression": "funcnet.symbolic.quote:restored_expression",
    "funcall": "operator:call",
    "one_prediction": "funcnet.data.models:one_prediction",
    "part": "funcnet.symbolic.unquote:restored_part",
    "rebuilder": "funcnet.symbolic.numbers:rebuilder",
    "routine": "funcnet.symbolic.primitive:restored_routine",
    "scaler": "funcnet.data.scaling:scaler",
    "stepper": "funcnet.learn.step:stepper",
}


def restore(version: int, name: str, args: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    if version > FORMAT:
        raise ValueError(
            f"Expected a pickle of format {FORMAT}, but this has format {version}. "
            "Upgrade funcnet to open it."
        )
    return resolve_name(_MAKERS.get(name, f"funcnet:{name}"))(*args, **options)


restore.__module__, restore.__qualname__ = "funcnet", "_restore"


def stored_call(name: str, /, *args: Any, **options: Any) -> tuple[Callable[..., Any], Any]:
    """What `__reduce__` returns for an object that this call makes."""
    return restore, (FORMAT, name, args, options)


def stored_by_fields(kind: Kind) -> Kind:
    """Make a dataclass or a named tuple pickle as its name and its fields."""

    def as_call(record: Any) -> Any:
        names = getattr(kind, "_fields", None) or [each.name for each in fields(record)]
        return stored_call(kind.__name__, **{name: getattr(record, name) for name in names})

    kind.__reduce__ = as_call  # type: ignore[method-assign,assignment]
    return kind
