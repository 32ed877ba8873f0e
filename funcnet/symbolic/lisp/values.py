"""These are the values of a running Lisp program, and how functions are applied to them.

Numbers are Python's, or tracers. A list is a tuple, and an array serves as the list of its rows.
Both `False` and an empty list are `nil`.
"""

import reprlib
from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from fractions import Fraction
from inspect import Signature
from itertools import count
from threading import Thread
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from funcnet.symbolic.errors import refusal
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE
from funcnet.symbolic.lisp.reader import DEEPEST, MOST_PARTS, FormError, too_much
from funcnet.symbolic.tracing.calls import call_here
from funcnet.symbolic.tracing.trace import Traced, current, lift
from funcnet.symbolic.trees import leaves, map_leaves, structure_of

Value: TypeAlias = Any
Thunk: TypeAlias = Callable[[], Value]

MOST_TAIL_CALLS = 5_000_000  # in a row
_MOST_STACKS = 50  # each holds about 200 calls
_MOST_CHOICES = 30  # on traced numbers, one within another

_stacks: ContextVar[int] = ContextVar("stacks", default=1)
_choices: ContextVar[int] = ContextVar("choices", default=0)


class Keyword(str):
    """A symbol such as `:axis`, which stands for itself."""


class Procedure:
    """A Lisp function. `enter` takes a list of arguments, and may return a `TailCall`."""

    __slots__ = ("enter", "signature")

    def __init__(self, enter: Callable[[list[Value]], Value], signature: Signature) -> None:
        self.enter, self.signature = enter, signature


class TailCall(NamedTuple):
    """A call that is handed back to `finished` to make, and so takes no stack."""

    function: Value
    arguments: list[Value]
    form: Any = None  # for an error's place


def finished(value: Value) -> Value:
    """Make tail calls until there is a value."""
    calls, form = 0, None
    while type(value) is TailCall:
        f, arguments, form = value.function, value.arguments, value.form or form
        try:
            if (calls := calls + 1) > MOST_TAIL_CALLS:
                raise FormError(f"Expected a recursion to end within {MOST_TAIL_CALLS:,} calls")
            value = f.enter(arguments) if type(f) is Procedure else _call_python(f, arguments)
        except FormError as error:
            raise error.at(form) from None
        except RecursionError:
            value = _on_a_new_stack(TailCall(f, arguments, form))
    return value


def called(f: Value, *arguments: Value) -> Value:
    return finished(TailCall(f, list(arguments)))


def _call_python(f: Value, arguments: list[Value]) -> Value:
    """A text can call only those Python functions that it was given as arguments."""
    if not callable(f):
        raise FormError(f"Expected a function, such as #'+ or a lambda, but got {shown(f)}")
    return from_python(f(*as_floats_if_ratios(tuple(arguments))))


def _on_a_new_stack(call: TailCall) -> Value:
    """Python's stack is short, but each thread has its own. A pure call can be made again."""
    if _stacks.get() >= _MOST_STACKS:
        advice = "Make the recursive call a tail call, with the result so far as an argument"
        raise FormError(f"Expected at most about 10,000 unfinished calls. {advice}").at(call.form)
    context, outcome = copy_context(), list[Any]()

    def run() -> None:
        try:
            _stacks.set(_stacks.get() + 1)
            outcome.extend((finished(call), None))
        except BaseException as error:
            outcome.extend((None, error))

    (thread := Thread(target=context.run, args=(run,), daemon=True)).start()
    thread.join()
    if outcome[1]:
        raise outcome[1].with_traceback(None)
    return outcome[0]


def shown(value: Value) -> str:
    if type(value) is Procedure:
        return "a function"
    if type(value) is Keyword:
        return value
    return "nil" if is_nil(value) else "t" if value is True else reprlib.repr(value)


def is_array(value: Value) -> bool:
    return issubclass(type(value), (np.ndarray, Traced)) and value.ndim > 0


def are_truths(value: Value) -> bool:
    """Return whether it is an array of truth values, or a traced truth value."""
    return issubclass(type(value), (np.ndarray, Traced)) and value.dtype == BOOL


def is_nil(value: Value) -> bool:
    return value is False or ((type(value) is tuple or is_array(value)) and not len(value))


def is_undecided(value: Value) -> bool:
    """Return whether it is a truth value that only the compiled code will know."""
    return are_truths(value) and isinstance(value, Traced) and current().is_example(lift(value))


def is_true(value: Value) -> bool:
    """Everything is true but `nil`, even 0. An undecided value splits the trace into paths."""
    if type(value) is bool:
        return value
    if not are_truths(value):
        return not is_nil(value)
    if value.ndim:
        raise FormError("Expected one truth value, but got an array of them. Write (where ...)")
    return bool(value)


def choose(test: Value, yes: Thunk, no: Thunk) -> Value:
    """Return `yes()` or `no()`. If the test is undecided, both run, and numbers are merged."""
    if type(test) is bool or not is_undecided(test):
        return yes() if is_true(test) else no()
    if (depth := _choices.get()) >= _MOST_CHOICES:
        raise refusal(
            f"Expected at most {_MOST_CHOICES} choices on traced numbers within one another. A "
            "recursion whose end depends on such a number can't be compiled: count its steps."
        )
    results = list[Value]()

    def path() -> Value:
        results.append(as_floats_if_ratios(finished(yes() if is_true(test) else no())))
        first = layout_of(results[0])
        return 0 if not first else results[-1] if layout_of(results[-1]) == first else results[0]

    token = _choices.set(depth + 1)
    try:
        merged = call_here(path)
    finally:
        _choices.reset(token)
    layouts = set(map(layout_of, results))
    return merged if len(layouts) == 1 and None not in layouts else (yes if test else no)()


def layout_of(value: Value) -> Any:
    """Return what two values must share to be merged; or None, if it holds more than numbers."""
    parts = leaves(value)
    if not parts or any(type(x) is Procedure or isinstance(x, str) or callable(x) for x in parts):
        return None
    return structure_of(value), *((np.shape(x), type(x) is bool or are_truths(x)) for x in parts)


def items(value: Value) -> Sequence[Value]:
    """Return the items of a list, or the rows of an array."""
    if type(value) is tuple:
        return value
    if value is False:
        return ()
    if not is_array(value):
        raise FormError(f"Expected a list, but got {shown(value)}")
    return tuple(map(from_python, value))


def from_python(value: Any) -> Value:
    """Return it with tuples for lists, and with Python's numbers for NumPy's."""
    if issubclass(type(value), (tuple, list)):
        return tuple(map(from_python, value))
    if type(value) is dict:
        return {key: from_python(part) for key, part in value.items()}
    is_one = issubclass(type(value), (np.generic, np.ndarray)) and not value.ndim
    return value.item() if is_one and (value.dtype == DOUBLE or value.dtype.kind != "f") else value


def check_parts(value: Value) -> None:
    """By way of `let*`, a short text can nest or double a list without end."""
    parts = count(1)

    def visit(x: Value, depth: int) -> None:
        for part in x.values() if type(x) is dict else x if type(x) is tuple else ():
            if depth > DEEPEST or next(parts) > MOST_PARTS:
                raise too_much(deep=depth > DEEPEST)
            if type(part) in (tuple, dict):
                visit(part, depth + 1)

    visit(value, 1)


def as_floats_if_ratios(value: Value) -> Value:
    """Return it with a float for each ratio, since arrays and tracers have no ratios."""
    check_parts(value)
    return map_leaves(lambda x: float(x) if type(x) is Fraction else x, value)
