"""A mistake shows the user's lines and the message, without funcnet's frames between them.

A fault of funcnet's own keeps every frame, and so does any error under `python -X dev`.
"""

import dis
import re
import sys
from collections.abc import Callable
from functools import wraps
from itertools import groupby
from types import FrameType, TracebackType
from typing import Any, TypeVar, cast

from funcnet.symbolic.errors import UNTRACEABLE, refusals

Function = TypeVar("Function", bound=Callable[..., Any])

_LIBRARIES = ("numpy", "toolz", "contextlib", *UNTRACEABLE)


def with_short_traceback(f: Function) -> Function:
    """`f`, for users to call. Where one more call would count, write this `try` in place."""

    @wraps(f)
    def entered(*args: Any, **options: Any) -> Any:
        try:
            return f(*args, **options)
        except Exception as error:
            shorten_traceback(error)
            raise  # which, being bare, doesn't put this frame back

    return cast(Function, entered)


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
    """Whether a line of funcnet failed, and did not mean to."""
    if isinstance(error, TypeError) and re.search(r"\(\) (missing|takes|got) ", str(error)):
        return False  # wrong arguments, which Python reports in the frame that hands them on
    last = _entries(error)[-1]
    operation = dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]
    is_meant = operation == "RAISE_VARARGS" and not isinstance(error, AssertionError)
    return _is_own(last.tb_frame) and not is_meant


def _users(entries: list[TracebackType]) -> list[TracebackType]:
    """Without funcnet's frames, and those of the libraries that lead into them or out of them."""
    runs = [list(run) for _, run in groupby(entries, lambda x: _is_library(x.tb_frame))]
    return [x for run in runs if not any(_is_own(x.tb_frame) for x in run) for x in run]


def _is_library(frame: FrameType) -> bool:
    return _is_own(frame) or _module(frame)[0] in _LIBRARIES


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
