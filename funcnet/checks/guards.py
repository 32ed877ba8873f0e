"""This defines the guard round a formula of the core, and the checks on options that it uses.

A guard checks the arguments and converts them. It never changes the answer, and `inspect.unwrap`
gives the bare formula.
"""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial, wraps
from importlib import import_module
from numbers import Integral, Real
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np

from funcnet.symbolic.errors import shorten_traceback
from funcnet.symbolic.tracing.tracer import is_traced

Function: TypeAlias = Callable[[Any], Any]
Formula = TypeVar("Formula", bound=Callable[..., Any])
Check: TypeAlias = Callable[[str, Any], Any]  # (name, value) -> the value, converted

_EXTRAS = {"matplotlib": "plot", "cloudpickle": "sklearn"}  # the others have their packages' names


def guard(*joint: Callable[..., Any], **each: Check) -> Callable[[Formula], Formula]:
    """A decorator that passes arguments through checks on their way to the formula.

    `each` has a check for an argument of that name. A `joint` check takes several, by the names of
    its own parameters, and returns them converted, or else None.
    """
    together = [(check, list(inspect.signature(check).parameters)) for check in joint]

    def decorate(formula: Formula) -> Formula:
        known = inspect.signature(formula).parameters
        leading = [name for name, x in known.items() if x.kind == x.POSITIONAL_OR_KEYWORD]
        defaults = {name: x.default for name, x in known.items() if x.default is not x.empty}

        @wraps(formula)
        def guarded(*args: Any, **options: Any) -> Any:
            named = dict(zip(leading, args, strict=False), **options)
            given = defaults | named
            try:
                if len(named) < len(args) + len(options) or given.keys() != known.keys():
                    return formula(*args, **options)  # for Python's own error
                for name, convert in each.items():
                    given[name] = convert(name, given[name])
                for check, names in together:
                    given.update(zip(names, check(*map(given.get, names)) or (), strict=False))
                result = formula(*[given.pop(name) for name in leading], **given)
            except Exception as error:
                shorten_traceback(error)
                raise
            return result[()] if type(result) is np.ndarray and not result.ndim else result

        return cast(Formula, guarded)

    return decorate


def whole_number(name: str, value: Any, *, least: int = 1) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least:
        raise ValueError(f"Expected {name} to be a whole number, {least} or more, not {value!r}.")
    return int(value)


def real_number(
    name: str, value: Any, *, least: float = 0, below: float = math.inf, strict: bool = False
) -> float:
    """A finite number from `least` (but not that, if `strict`) up to `below`."""
    if is_traced(value):
        return cast(float, value)
    is_real = isinstance(value, (float, Real)) and not isinstance(value, bool)
    number = float(value) if is_real else math.nan
    if not (least <= number < below and math.isfinite(number)) or (strict and number == least):
        low = f" above {least:g}" if strict else f" from {least:g}" * (least > -math.inf)
        high = f" and below {below:g}" * (below < math.inf)
        raise ValueError(f"Expected {name} to be a finite number{low}{high}, not {value!r}.")
    return number


def function(name: str, value: Any, example: str = "lambda x: x * x") -> Any:
    if not callable(value):
        raise TypeError(f"Expected {name} to be a function, such as {example}, not {value!r}.")
    return value


def or_none(check: Check) -> Check:
    return lambda name, value: value if value is None else check(name, value)


natural, positive = partial(whole_number, least=0), partial(real_number, strict=True)


def guard_keywords(advice: Mapping[str, str]) -> Callable[[Formula], Formula]:
    """A decorator that answers an unknown keyword with the right call.

    `advice` has what to write for each usual slip, with `{}` for the value that was given.
    """

    def decorate(f: Formula) -> Formula:
        known = inspect.signature(f).parameters

        @wraps(f)
        def checked(*args: Any, **options: Any) -> Any:
            for name in (name for name in options if name not in known):
                value = options[name] if isinstance(options[name], (int, float)) else "..."
                right = (
                    f"Write {advice[name].format(value)}."
                    if name in advice
                    else f"It takes {', '.join(known)}."
                )
                raise TypeError(f"{f.__name__} has no option {name}. {right}")
            return f(*args, **options)

        return cast(Formula, checked)

    return decorate


def import_extra(module: str, user: str) -> Any:
    """Import an optional package, or say how to install it. `user` is what needs it."""
    top = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        package = "scikit-learn" if top == "sklearn" else top
        raise ModuleNotFoundError(
            f"{user} needs {package}, which is not installed. Run: pip install {package} "
            f'(or, in funcnet\'s folder: pip install ".[{_EXTRAS.get(top, top)}]")',
            name=top,
        ) from error
