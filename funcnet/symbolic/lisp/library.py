"""These are the functions that a Lisp text can call, and those among them that work on lists."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce, wraps
from inspect import Signature, signature
from typing import Any

from funcnet.symbolic.errors import TraceError, refusals
from funcnet.symbolic.gradient import gradient
from funcnet.symbolic.lisp.numbers import ARITHMETIC, FAULTS, is_truth, on_arrays
from funcnet.symbolic.lisp.printer import Form
from funcnet.symbolic.lisp.reader import MOST_PARTS, FormError, too_much
from funcnet.symbolic.lisp.table import OPERATORS
from funcnet.symbolic.lisp.values import (
    Keyword,
    Procedure,
    TailCall,
    Value,
    are_truths,
    as_floats_if_ratios,
    called,
    check_parts,
    choose,
    finished,
    from_python,
    is_array,
    is_nil,
    is_true,
    is_undecided,
    items,
    layout_of,
    shown,
)
from funcnet.symbolic.loops import aref
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.tracing.trace import Traced, active
from funcnet.symbolic.tracing.tracer import Tracer


def check_arguments(name: str, known: Signature, arguments: list[Value]) -> Any:
    """Return the positional arguments, and those that follow keywords."""
    first = next((i for i, x in enumerate(arguments) if type(x) is Keyword), len(arguments))
    if first == len(arguments) or all(x.kind != x.KEYWORD_ONLY for x in known.parameters.values()):
        given, options = arguments, {}
    else:
        given, named = arguments[:first], arguments[first:]
        if len(named) % 2 or any(type(x) is not Keyword for x in named[::2]):
            raise FormError(f"Expected other arguments for {name}: a value after each keyword")
        options = {k[1:].replace("-", "_"): x for k, x in zip(named[::2], named[1::2], strict=True)}
    try:
        known.bind(*given, **options)
    except TypeError as error:
        raise FormError(f"Expected other arguments for {name}: {error}") from None
    return given, options


def _procedure(name: str, f: Callable[..., Value]) -> Procedure:
    known, counts = signature(f), set[int]()

    def enter(arguments: list[Value]) -> Value:
        if Keyword not in map(type, arguments):
            if len(arguments) in counts:  # binding a signature takes longer than most functions do
                return f(*arguments)
            check_arguments(name, known, arguments)
            counts.add(min(len(arguments), 9))
        given, options = check_arguments(name, known, arguments)
        return f(*given, **options)

    return Procedure(enter, known)


def _not(x: Value) -> Value:
    return on_arrays("not", x) if are_truths(x) else is_nil(x)


def connective(
    name: str, forms: Sequence[Form], operands: Sequence[Any], calls: Callable[[Form], bool]
) -> Callable[[Any], Value]:
    """Return the code for `and` or `or`. They stop early, but arrays of truths go elementwise.

    A later operand that is only a formula is looked at even after the answer is known, since it
    may be such an array. One that `calls` a function might never end.
    """
    formulas_from = max((i + 1 for i, form in enumerate(forms) if calls(form)), default=0)

    def run(env: Any, start: int = 0) -> Value:
        for i in range(start, len(operands) - 1):
            value, rest = finished(operands[i](env)), partial(run, env, i + 1)
            if are_truths(value) and value.ndim:
                return on_arrays(name, value, finished(rest()))
            is_open = is_undecided(value)
            if not is_open and is_true(value) == (name == "and"):
                continue
            later = operands[i + 1 :] if is_truth(value) and i + 1 >= formulas_from else []
            if arrays := [x for code in later for x in _array_from(partial(code, env))]:
                return on_arrays(name, value, *([finished(rest())] if is_open else arrays))
            if not is_open:
                return value
            branches = (rest, lambda: False) if name == "and" else (lambda: True, rest)
            return choose(value, *branches)
        return operands[-1](env) if operands else name == "and"

    return run


def _array_from(operand: Callable[[], Value]) -> list[Value]:
    """Return `[operand()]` if that is an array of truth values. Otherwise it leaves no mark."""
    trace, token = active.get(), refusals.set([])
    checks = len(trace.checks) if trace else 0
    try:
        with suppress(*FAULTS):
            if are_truths(value := finished(operand())) and value.ndim:
                return [value]
    finally:
        refusals.reset(token)
    if trace:
        del trace.checks[checks:]
    return []


def _listed(parts: Sequence[Value]) -> Value:
    if len(parts) > MOST_PARTS:
        raise too_much(deep=False)
    return tuple(parts)


def _nth(n: Value, xs: Value) -> Value:
    if isinstance(n, Traced):
        return aref(as_floats_if_ratios(xs), n)
    if type(n) not in (int, float) or n < 0 or n % 1:
        raise FormError(f"Expected a position of 0 or more, but got {shown(n)}")
    if n >= _length(xs):
        return False
    return from_python(xs[int(n)]) if is_array(xs) else xs[int(n)]


def _elt(xs: Value, n: Value) -> Value:
    if type(n) is int and n >= _length(xs):
        raise FormError(f"Expected a position below {_length(xs)}, but got {n}")
    return _nth(n, xs)


def _length(xs: Value) -> int:
    return len(xs if is_array(xs) else items(xs))


def _rest(xs: Value) -> Value:
    return (xs if is_array(xs) else items(xs))[1:] if _length(xs) > 1 else ()


def _mapcar(f: Value, first: Value, *others: Value) -> Value:
    """It stops at the shortest list. On arrays in a trace, it is one array computation."""
    count = min(map(_length, lists := (first, *others)))
    if count > 1 and active.get() and all(map(is_array, lists)):
        tables = [x[:count] for x in lists]
        if (stacked := _on_all_rows(f, tables)) is not None:
            return stacked
    return tuple([called(f, *row) for row in zip(*map(items, lists), strict=False)])


def _on_all_rows(f: Value, tables: list[Value]) -> Value:
    """Return the stacked results; or None, unless each is traced floats of one shape."""
    first = called(f, *(_nth(0, table) for table in tables))
    if not (isinstance(first, Tracer) and first.dtype.kind == "f"):
        return None

    def row_function(*row: Value) -> Value:
        if layout_of(result := called(f, *row)) != layout_of(first):
            raise TraceError("The rows give results of different kinds.")
        return as_floats_if_ratios(result)

    token = refusals.set([])  # a refusal that the plain loop makes good doesn't count
    try:
        return all_rows(row_function, *tables)
    except (TraceError, FormError):
        return None
    finally:
        refusals.reset(token)


def _reduce(f: Value, xs: Value, *, initial_value: Value = ...) -> Value:
    start = () if initial_value is ... else (initial_value,)
    if f is LIBRARY["+"] and is_array(xs) and isinstance(xs, Traced):
        xs = (on_arrays("sum", xs, axis=0),)
    parts = (*start, *items(xs))
    return reduce(partial(called, f), parts) if parts else called(f)


def _apply(f: Value, first: Value, *others: Value) -> TailCall:
    *leading, last = first, *others
    return TailCall(f, [*leading, *items(last)])


def _gradient(f: Value) -> Procedure:
    slopes = gradient(lambda *arguments: as_floats_if_ratios(called(f, *arguments)))

    def enter(arguments: list[Value]) -> Value:
        try:
            return from_python(slopes(*as_floats_if_ratios(tuple(arguments))))
        except (FormError, TraceError):
            raise
        except (ValueError, TypeError) as error:
            raise FormError(str(error)) from None

    return Procedure(enter, f.signature if type(f) is Procedure else signature(slopes))


def _structural(name: str) -> Callable[..., Value]:
    """Return an operator on dicts or texts, which needs no trace."""

    @wraps(OPERATORS[name])
    def checked(*arguments: Value) -> Value:
        try:
            check_parts(arguments)
            return OPERATORS[name](*arguments)
        except FAULTS as error:
            raise FormError(f"{name} can't take these arguments. {error}") from None

    return checked


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    **{name: wraps(f)(partial(on_arrays, name)) for name, f in OPERATORS.items()},
    **ARITHMETIC,
    **{name: _structural(name) for name in ("dict", "entry", "text")},
    "not": _not,
    "null": lambda x: is_nil(x) if is_array(x) else _not(x),
    "list": lambda *parts: parts,
    "cons": lambda x, xs: _listed((x, *items(xs))),
    "append": lambda *lists: reduce(lambda a, b: _listed((*a, *items(b))), lists, ()),
    "reverse": lambda xs: (xs if is_array(xs) else items(xs))[::-1],
    "copy-list": lambda xs: xs if is_array(xs) else items(xs),
    **dict.fromkeys(("first", "car"), lambda xs: _nth(0, xs)),
    **dict.fromkeys(("rest", "cdr"), _rest),
    "nth": _nth,
    "elt": _elt,
    "length": _length,
    "mapcar": _mapcar,
    "reduce": _reduce,
    "funcall": lambda f, *arguments: TailCall(f, list(arguments)),
    "apply": _apply,
    "gradient": _gradient,
}
LIBRARY = {name: _procedure(name, f) for name, f in _FUNCTIONS.items() if name not in ("and", "or")}
