"""Why a function can't be quoted, and which line of it is the cause."""

import linecache
import sys
import traceback
from collections.abc import Iterable
from contextvars import ContextVar
from types import FrameType

_OWN = ("symbolic", "native", "checks", "nets", "learn", "fitting")
_LIBRARIES = (*(f"funcnet.{folder}" for folder in _OWN), "numpy", "toolz", "contextlib")

RULE_ADVICE = (
    "Write it with the operations that it covers, or use approx_gradient or gradient_train, "
    "which take any function."
)
STACK_ADVICE = "Build arrays of traced numbers with np.stack([...]) or np.concatenate([...])."

# The refusals in the call that is being traced. One that the function catches must still count.
refusals: ContextVar[list[Exception] | None] = ContextVar("refusals", default=None)


class TraceError(TypeError):
    """A function does something that funcnet can't turn into an expression.

    >>> import math, funcnet as fn
    >>> fn.gradient(lambda x: math.exp(x))(0.0)
    Traceback (most recent call last):
    funcnet.symbolic.errors.TraceError: A traced value can't become a plain number...
    """


class CheckError(ValueError):
    """Labels or probabilities are out of range. Trainers look for this in all the data first."""


def is_users(frame: FrameType) -> bool:
    return not f"{frame.f_globals.get('__name__')}.".startswith(tuple(f"{x}." for x in _LIBRARIES))


def refusal(message: str, frames: Iterable[tuple[FrameType, int]] | None = None) -> TraceError:
    """The error for `message`, naming the innermost line that the user wrote."""
    for frame, number in frames or traceback.walk_stack(sys._getframe()):
        if is_users(frame):
            name = frame.f_code.co_filename
            source = linecache.getline(name, number, frame.f_globals).strip()
            message = f'{message}\n  File "{name}", line {number}\n    {source}'.rstrip()
            break
    error = TraceError(message)
    if (raised := refusals.get()) is not None:
        raised.append(error)
    return error


def no_rule(name: str) -> TraceError:
    return refusal(f"funcnet has no rule for {name}. {RULE_ADVICE}")


def explained(error: Exception) -> Exception:
    """The `TraceError` behind an error that NumPy raised over a traced value, if there is one."""
    if isinstance(error.__cause__, TraceError):
        return error.__cause__
    frames = list(traceback.walk_tb(error.__traceback__))[::-1]
    if isinstance(error, TraceError) and isinstance(error, AttributeError):
        return refusal(str(error), frames)
    if isinstance(error, IndexError) and ("as indices" in str(error) or "valid ind" in str(error)):
        return refusal(
            "NumPy can't index a plain array by a traced value. Make the array a weight, or "
            "write one_hot(ids, len(table)) @ table; for a mask, write np.where.",
            frames,
        )
    if isinstance(error, (TypeError, AttributeError)) and any(
        sign in str(error) for sign in ("loop of ufunc", "input types", "dtype('O')", "'Tracer'")
    ):
        return refusal(f"This fails on traced values: {error}. {STACK_ADVICE}", frames)
    return error
