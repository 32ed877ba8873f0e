"""This defines the errors that tracing raises, and shortens the tracebacks that users see.

A mistake shows the user's lines and the message, without funcnet's frames between them. A fault of
funcnet's own keeps every frame, and so does any error under `python -X dev`.
"""

import linecache
import re
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import wraps
from itertools import groupby, takewhile
from types import FrameType, TracebackType
from typing import Any, ParamSpec, TypeVar, cast

_OWN = ("symbolic", "native", "data", "checks", "nets", "learn", "fitting", "curves")
_LIBRARIES = (*(f"funcnet.{folder}" for folder in _OWN), "numpy", "toolz", "contextlib")
UNTRACEABLE = ("scipy", "pandas", "polars", "sklearn", "statsmodels", "xarray", "torch", "jax")

RULE_ADVICE = (
    "Write it with the operations that it covers, give it a derivative with primitive, or use "
    "approx_gradient or gradient_train, which take any function."
)
STACK_ADVICE = "Build arrays of traced numbers with np.stack([...]) or np.concatenate([...])."

# Functions of SciPy's that can't be traced, and what can.
_INSTEAD = {
    "scipy.special.logsumexp": "fn.logsumexp(x)",
    "scipy.special.softmax": "fn.softmax(x)",
    "scipy.special.log_softmax": "np.log(fn.softmax(x))",
    "scipy.stats.norm.cdf": "scipy.special.ndtr((x - loc) / scale)",
    "scipy.stats.norm.sf": "scipy.special.ndtr((loc - x) / scale)",
    "scipy.stats.norm.logcdf": "scipy.special.log_ndtr((x - loc) / scale)",
    "scipy.stats.norm.ppf": "loc + scale * np.sqrt(2) * scipy.special.erfinv(2 * q - 1)",
    "scipy.stats.norm.pdf": "np.exp(-((x - loc) / scale) ** 2 / 2) / (scale * (2 * np.pi) ** 0.5)",
    "scipy.stats.norm.logpdf": "-((x - loc) / scale) ** 2 / 2 - np.log(scale * (2 * np.pi) ** 0.5)",
}

# The refusals in the call that is being traced. One that the function catches must still count.
refusals: ContextVar[list[Exception] | None] = ContextVar("refusals", default=None)

_PASSED_THROUGH = ("numpy", "toolz", "contextlib", *UNTRACEABLE)

P = ParamSpec("P")


class TraceError(TypeError):
    """A function does something that funcnet can't turn into an expression.

    >>> import math, funcnet as fn
    >>> fn.gradient(lambda x: math.exp(x))(0.0)
    Traceback (most recent call last):
    funcnet.symbolic.errors.TraceError: A traced value can't become a plain number...
    """


class CheckError(ValueError):
    """Labels or probabilities are out of range. Trainers look for this in all the data first.

    >>> import funcnet as fn
    >>> fn.cross_entropy([[0.5, 0.5]], [2])
    Traceback (most recent call last):
    funcnet.symbolic.errors.CheckError: With 2 classes, labels run from 0 to 1, but one is 2...
    """


def is_users(frame: FrameType) -> bool:
    return not f"{frame.f_globals.get('__name__')}.".startswith(tuple(f"{x}." for x in _LIBRARIES))


def warn_user(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the innermost line that the user wrote."""
    frames = enumerate(traceback.walk_stack(sys._getframe()), 1)
    warnings.warn(message, category, next((n for n, (frame, _) in frames if is_users(frame)), 1))


def _is_untraceable(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in UNTRACEABLE


def _public_name(frame: FrameType) -> str | None:
    """Return a frame's name, such as `scipy.stats.norm.logpdf`, or None for a decorator's."""
    name, module = frame.f_code.co_name, frame.f_globals["__name__"].partition("._")[0]
    if "<locals>" in frame.f_code.co_qualname or (name[0] in "_<" and not name.endswith("__")):
        return None
    owner = getattr(frame.f_locals.get("self"), "__dict__", {}).get("name")
    qualified = f"{owner}.{name}" if isinstance(owner, str) else frame.f_code.co_qualname
    return f"{module}.{qualified}"


def refusal(message: str, frames: Iterable[tuple[FrameType, int]] | None = None) -> TraceError:
    """Return a `TraceError` for `message` that names the innermost line that the user wrote."""
    entered = None
    for frame, number in frames or traceback.walk_stack(sys._getframe()):
        if _is_untraceable(frame):
            entered = _public_name(frame) or entered
        elif is_users(frame):
            if entered:
                advice = f"Write {_INSTEAD[entered]}." if entered in _INSTEAD else RULE_ADVICE
                message = f"funcnet has no rule for {entered}. {advice}"
            name, source = frame.f_code.co_filename, _source(frame, number)
            message = f'{message}\n  File "{name}", line {number}\n    {source}'.rstrip()
            break
    error = TraceError(message)
    if (raised := refusals.get()) is not None:
        raised.append(error)
    return error


def no_rule(name: str) -> TraceError:
    return refusal(f"funcnet has no rule for {name}. {RULE_ADVICE}")


def no_out(name: str) -> TraceError:
    return refusal(f"{name} can't write traced values into out=. Leave it out, and use the result.")


def explained(error: Exception, is_traced: Callable[[object], bool]) -> Exception:
    """The `TraceError` behind an error that NumPy raised over a traced value, if there is one."""
    if isinstance(error.__cause__, TraceError):
        return error.__cause__
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    if isinstance(error, TraceError) and isinstance(error, AttributeError):
        return refusal(str(error), frames)
    if isinstance(error, TraceError):
        return error
    inside = takewhile(lambda x: _is_untraceable(x) or not is_users(x), (x for x, _ in frames))
    held = (value for x in inside if _is_untraceable(x) for value in x.f_locals.values())
    if any(map(is_traced, held)):
        return refusal(f"This fails on traced values: {error}. {RULE_ADVICE}", frames)
    if isinstance(error, ValueError) and "read-only" in str(error):
        return refusal(
            f"This writes into a view of a traced array, or a read-only one ({error}). "
            "Write into a copy, from np.array(x), and use that.",
            frames,
        )
    if isinstance(error, IndexError) and ("as indices" in str(error) or "valid ind" in str(error)):
        return refusal(
            "NumPy can't index a plain array by a traced value. Write aref(table, i) for "
            "table[i]; for a mask, write np.where.",
            frames,
        )
    if "unhashable type: 'Tracer'" in str(error):
        return refusal(
            "A traced value can't be looked up in a set or a dict. Write k in (1, 3), with a "
            "tuple; or put the values in an array, and write aref(table, k).",
            frames,
        )
    if isinstance(error, (TypeError, AttributeError)) and any(
        sign in str(error) for sign in ("loop of ufunc", "input types", "dtype('O')", "'Tracer'")
    ):
        return refusal(f"This fails on traced values: {error}. {STACK_ADVICE}", frames)
    return error


Wrapped = TypeVar("Wrapped", bound=Callable[..., Any])


def with_short_traceback(f: Wrapped) -> Wrapped:
    """Wrap `f`, so that its errors show only the user's frames.

    Where one more call would be too slow, write this `try` in place.
    """

    @wraps(f)
    def entered(*args: Any, **options: Any) -> Any:
        try:
            return f(*args, **options)
        except Exception as error:
            shorten_traceback(error)
            raise  # which, being bare, doesn't put this frame back

    return cast(Wrapped, entered)


def shorten_traceback(error: Exception) -> None:
    """Take funcnet's frames out of the traceback of an error that has just been caught."""
    entries = _entries(error)
    if sys.flags.dev_mode or is_fault(error):
        return
    caller, is_tracing = entries[0].tb_frame.f_back, refusals.get() is not None
    if is_tracing or (caller and _is_own(caller)):
        return  # an outer call will do it, once the tracer has read these frames
    error.with_traceback(_linked(_users(entries)))
    if cause := error.__cause__ or error.__context__:
        cause.with_traceback(_linked(_users(_entries(cause))))


def is_fault(error: Exception) -> bool:
    """Return whether `error` is a bug of funcnet's: one of its lines failed, and is no `raise`."""
    if isinstance(error, TypeError) and re.search(r"\(\) (missing|takes|got) ", str(error)):
        return False  # wrong arguments, which Python reports in the frame that hands them on
    last = _entries(error)[-1]
    if isinstance(error, (TraceError, CheckError)) or not _is_own(last.tb_frame):
        return False
    line = _source(last.tb_frame, last.tb_lineno)  # empty, if funcnet is installed without source
    return isinstance(error, AssertionError) or (bool(line) and not line.startswith("raise "))


def _source(frame: FrameType, number: int) -> str:
    return linecache.getline(frame.f_code.co_filename, number, frame.f_globals).strip()


def _users(entries: list[TracebackType]) -> list[TracebackType]:
    """Drop funcnet's frames, and those of the libraries that lead into them or out of them."""
    runs = [list(run) for _, run in groupby(entries, lambda x: _is_library(x.tb_frame))]
    return [x for run in runs if not any(_is_own(x.tb_frame) for x in run) for x in run]


def _is_library(frame: FrameType) -> bool:
    return _is_own(frame) or _module(frame)[0] in _PASSED_THROUGH


def _is_own(frame: FrameType) -> bool:
    return _module(frame)[0] == "funcnet" and "demos" not in _module(frame)


def _module(frame: FrameType) -> list[str]:
    return str(frame.f_globals.get("__name__")).split(".")


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def _linked(entries: list[TracebackType]) -> TracebackType | None:
    first = None
    for entry in reversed(entries):
        first = TracebackType(first, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return first


T = TypeVar("T")


class _Scoped(AbstractContextManager[Any, None]):
    def __init__(self, generator: Any) -> None:
        self.generator = generator

    def __enter__(self) -> Any:
        return next(self.generator)

    def __exit__(self, *_: object) -> None:
        self.generator.close()


def scoped(f: Callable[P, Iterator[T]]) -> Callable[P, AbstractContextManager[T, None]]:
    """Make a context manager of a generator that yields once, and tidies up in a `finally`."""
    return wraps(f)(lambda *args, **options: _Scoped(f(*args, **options)))
