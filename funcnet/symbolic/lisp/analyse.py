"""A form as closures: checked once, and then run in a trace to build its expression."""

from collections import ChainMap
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import cache
from inspect import Signature, signature
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np

from funcnet.symbolic.expression.nodes import Node
from funcnet.symbolic.lisp.meanings import Value
from funcnet.symbolic.lisp.printer import CONSTANTS, Form, folded, is_text, string_of
from funcnet.symbolic.lisp.reader import DEEPEST, MOST_PARTS, Path, too_much
from funcnet.symbolic.lisp.table import OPERATORS
from funcnet.symbolic.tracing.trace import MAX_BYTES, lift

_LOOPS = ("fold", "scan", "until")


class FormError(ValueError):
    """What is wrong with a form, and where.

    >>> import funcnet as fn
    >>> fn.unquote("(lambda (x) y)")
    Traceback (most recent call last):
    funcnet.symbolic.lisp.analyse.FormError: ...
    """


class Frame(NamedTuple):
    """One run of a form: the value of each name, by its number, and a count of operations."""

    values: dict[int, Value]
    steps: "count[int]"


Names: TypeAlias = ChainMap[str, int]
Code: TypeAlias = Callable[[Frame], Value]


def analysed(form: Form, locate: Callable[[Path], str]) -> Callable[..., Value]:
    """The function of values that `(lambda ...)` stands for."""
    analyser = _Analyser(locate, count(), count())
    analyser.check_size(form, ())
    code = analyser.function(form, ChainMap(), ())
    return lambda *values: code(Frame({}, count()))(*values)


def _head(form: Form) -> str | None:
    is_call = isinstance(form, tuple) and form and isinstance(form[0], str)
    return folded(form[0]) if is_call else None


def _is_keyword(form: Form) -> bool:
    return isinstance(form, str) and form.startswith(":") and folded(form) not in CONSTANTS


@cache
def _signature(name: str) -> Signature:
    return signature(OPERATORS[name])


def _shown(form: Form) -> str:
    return "a list" if isinstance(form, tuple) else repr(form)[:60]


class _Analyser(NamedTuple):
    locate: Callable[[Path], str]
    slots: "count[int]"
    parts: "count[int]"

    def error(self, message: str, path: Path) -> FormError:
        return FormError(f"{message.rstrip('.')} (at {self.locate(path)}).")

    def check_size(self, form: Form, path: Path) -> None:
        if len(path) > DEEPEST or next(self.parts) > MOST_PARTS:
            raise self.error(too_much(deep=len(path) > DEEPEST), path)
        for i, part in enumerate(form if isinstance(form, tuple) else ()):
            if isinstance(part, tuple) or next(self.parts) > MOST_PARTS:
                self.check_size(part, (*path, i))

    def check_tree(self, parts: Iterable[Value], frame: Frame, path: Path, depth: int) -> None:
        """By way of `let*`, a short form can nest or double a list without end."""
        for part in parts:
            if depth > DEEPEST or next(frame.steps) > MOST_PARTS:
                raise self.error(too_much(deep=depth > DEEPEST), path)
            if isinstance(part, (tuple, list, dict)) or (isinstance(part, str) and part[1:]):
                self.check_tree(
                    part.values() if isinstance(part, dict) else part, frame, path, depth + 1
                )

    def code(self, form: Form, names: Names, path: Path) -> Code:
        if isinstance(form, np.ndarray):
            return self.array(form, path)
        if isinstance(form, str) and (symbol := folded(form)) in names:
            slot = names[symbol]
            return lambda frame: frame.values[slot]
        if not isinstance(form, tuple):
            value = self.datum(form, path)
        elif _head(form) == "quote" and len(form) == 2:
            value = self.datum(form[1], (*path, 1))
        else:
            return (self.let if _head(form) == "let*" else self.call)(form, names, path)
        return lambda frame: value

    def array(self, form: Form, path: Path) -> Code:
        array = np.array(form)
        if array.dtype.kind not in "biuf" or np.ma.is_masked(form):
            raise self.error(f"Expected an array of real numbers, but got {_shown(form)}", path)
        array.flags.writeable = False
        return lambda frame: lift(array)

    def datum(self, form: Form, path: Path) -> Value:
        form = form.item() if isinstance(form, (np.number, np.bool_)) else form
        if isinstance(form, tuple):
            return tuple(self.datum(part, (*path, i)) for i, part in enumerate(form))
        if isinstance(form, (int, float)):
            return form
        if is_text(form):
            return string_of(form)
        if not isinstance(form, str):
            wanted = "Expected a tuple, a string, a number or an array"
            raise self.error(f"{wanted}, but got a {type(form).__name__}", path)
        if folded(form) not in CONSTANTS:
            raise self.error(f"Expected a parameter or a name from let*, not {_shown(form)}", path)
        return CONSTANTS[folded(form)]

    def bind(self, name: Form, names: Names, path: Path) -> int:
        if not isinstance(name, str) or name[:1] in ':"&' or folded(name) in CONSTANTS:
            raise self.error(f"Expected a name to bind, but got {_shown(name)}", path)
        names[folded(name)] = slot = next(self.slots)
        return slot

    def function(self, form: Form, names: Names, path: Path) -> Code:
        if _head(form) != "lambda" or len(form) != 3 or not isinstance(form[1], tuple):
            raise self.error("Expected a function: (lambda (parameters...) body)", path)
        names = names.new_child()
        slots = [self.bind(name, names, (*path, 1, i)) for i, name in enumerate(form[1])]
        if len(names.maps[0]) < len(slots):
            raise self.error("Expected parameters that differ by more than case", (*path, 1))
        body = self.code(form[2], names, (*path, 2))

        def closure(frame: Frame) -> Value:
            def run(*values: Value) -> Value:
                if len(values) != len(slots):
                    raise self.error(f"Expected {len(values)} parameters, not {len(slots)}", path)
                frame.values.update(zip(slots, values, strict=True))
                return body(frame)

            return run

        return closure

    def let(self, form: Form, names: Names, path: Path) -> Code:
        if len(form) != 3 or not isinstance(form[1], tuple):
            raise self.error("Expected (let* ((name value)...) body)", path)
        names, steps = names.new_child(), []
        for i, binding in enumerate(form[1]):
            if not isinstance(binding, tuple) or len(binding) != 2:
                raise self.error("Expected a binding: (name value)", (*path, 1, i))
            value = self.code(binding[1], names, (*path, 1, i, 1))
            steps.append((self.bind(binding[0], names, (*path, 1, i, 0)), value))
        body = self.code(form[2], names, (*path, 2))

        def run(frame: Frame) -> Value:
            for slot, code in steps:
                frame.values[slot] = code(frame)
            return body(frame)

        return run

    def call(self, form: Form, names: Names, path: Path) -> Code:
        name = self.operator(form, path)
        args: list[Code] = []
        options, parts = {}, iter(list(enumerate(form))[1:])
        for i, part in parts:
            if _is_keyword(part) and i + 1 < len(form):
                options[folded(part)[1:]] = self.code(next(parts)[1], names, (*path, i + 1))
            else:
                analyse = self.function if name in _LOOPS and not args else self.code
                args.append(analyse(part, names, (*path, i)))
        try:
            _signature(name).bind(*args, **options)
        except TypeError as error:
            raise self.error(f"Expected other arguments for {name}: {error}", path) from None

        def run(frame: Frame) -> Value:
            if next(frame.steps) > MOST_PARTS:  # a loop is built again if its states widen
                raise self.error(too_much(deep=False), path)
            values = [code(frame) for code in args]
            if name in ("list", "dict", "text"):
                self.check_tree(values, frame, path, 1)
            return self.applied(name, values, {k: f(frame) for k, f in options.items()}, path)

        return run

    def operator(self, form: Form, path: Path) -> str:
        name = _head(form)
        if name in OPERATORS:
            return name
        if name == "primitive" and len(form) > 1:
            came = f"the primitive {_shown(form[1])}, which is Python"
            raise self.error(f"Expected funcnet's own operators, but got {came}", path)
        if name == "captured":
            advice = "Pass the quote's .form or its str, which hold every number"
            raise self.error(f"Expected an array, but got only its shape. {advice}", path)
        near = "".join(f", such as {x}" for x in get_close_matches((name or "")[:60], OPERATORS, 1))
        came = _shown(form[0]) if form else "()"
        raise self.error(f"Expected an operator that funcnet knows{near}, but got {came}", path)

    def applied(self, name: str, args: list[Value], options: dict[str, Value], path: Path) -> Value:
        try:
            value = OPERATORS[name](*args, **options)
        except FormError:
            raise
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise self.error(f"{name} can't take these arguments. {error}", path) from None
        if isinstance(value, Node) and value.size * value.dtype.itemsize > MAX_BYTES:
            limit = f"Expected arrays of at most {MAX_BYTES >> 30} GiB"
            raise self.error(f"{limit}, but {name} gives the shape {value.shape}", path)
        return value
