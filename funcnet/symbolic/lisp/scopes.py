"""This keeps track of what each name in a Lisp text means, and checks the syntax of bindings.

Each local name gets a number of its own when it is analyzed. An environment maps those numbers to
values. Variables from `defparameter` and `defvar` are special: `let` rebinds them for all callees.
"""

import keyword
import math
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from difflib import get_close_matches
from inspect import Parameter, Signature
from itertools import count
from types import MappingProxyType
from typing import Any, TypeAlias, TypeVar

from funcnet.symbolic.lisp.library import LIBRARY, check_arguments
from funcnet.symbolic.lisp.printer import CONSTANTS, Form, is_text, string_of
from funcnet.symbolic.lisp.reader import FormError, List, Symbol
from funcnet.symbolic.lisp.values import Keyword, Value, finished, shown

Environment: TypeAlias = dict[int, Value]
Code: TypeAlias = Callable[[Environment], Value]
Run = TypeVar("Run", bound=Callable[..., Value])

_CONSTANTS = {**CONSTANTS, "pi": math.pi}
_SHAPES = {
    "lambda": "(lambda (parameters...) body...)",
    "defun": "(defun name (parameters...) body...)",
    "if": "(if test then else)",
    "cond": "(cond (test body...)...)",
    "quote": "(quote form)",
    "function": "(function name)",
    **{x: f"({x} test body...)" for x in ("when", "unless")},
    **{x: f"({x} ((name value)...) body...)" for x in ("let", "let*")},
    **{x: f"({x} ((name (parameters...) body...)...) body...)" for x in ("flet", "labels")},
    **{x: f"({x} name value)" for x in ("defparameter", "defvar")},
}
_REFUSED = {
    "setf setq psetf psetq incf decf push pop rotatef nconc nreverse sort": (
        "which assigns. Bind a new name with let, or pass the new value to a function"
    ),
    "loop do do* dolist dotimes tagbody go block return return-from": (
        "which is for loops. Write mapcar, reduce, or a recursion with labels"
    ),
    "defmacro macrolet symbol-macrolet": "which defines a macro. Write a function",
    "format print princ prin1 pprint terpri write read read-line open load with-open-file": (
        "which is input or output. Return the value"
    ),
    "random": "which is not pure. Pass the random numbers as arguments",
    "cadr cddr caar cdar caddr second third": "which it lacks. Write nth, first or rest",
    "primitive": "which stands for a Python function",
    "captured": "which is only an array's shape. Pass the quote's .form or its str",
}
_REASONS = {name: reason for names, reason in _REFUSED.items() for name in names.split()}

# The bindings that `let` has given to special variables, by their cells' ids.
_dynamic: ContextVar[Mapping[int, Value]] = ContextVar("dynamic", default=MappingProxyType({}))


def _came(form: Form) -> str:
    return "a list" if isinstance(form, list) else shown(form)


def misuse(form: Form) -> FormError:
    """Return the error for a list that is neither a special form nor a call."""
    name, *arguments = form
    if not isinstance(name, str):
        return FormError(
            f"Expected an operator first, but got {_came(name)}. For data, write '(...)"
        )
    if name == "lambda" and arguments and isinstance(arguments[0], str):
        return FormError(
            f"Expected a list of parameters, such as (x) or ('x',), not {arguments[0]}"
        )
    if name in _SHAPES:
        return FormError(f"Expected {_SHAPES[name]}")
    which = f" {arguments[0]}" if name == "primitive" and arguments else ""
    if name in _REASONS:
        return FormError(f"Expected pure Lisp, but got {name}{which}, {_REASONS[name]}")
    near = get_close_matches(name[:60], [*LIBRARY, *_SHAPES], 1, cutoff=0.8)
    near = ["expt"] if name in ("**", "^", "pow") else near
    such = "".join(f", such as {x}" for x in near)
    return FormError(f"Expected an operator that funcnet knows{such}, but got {_came(name)}")


def datum(form: Form) -> Value:
    """Return the value of a constant, or of a quoted form."""
    if isinstance(form, list):
        return tuple(map(datum, form))
    if not isinstance(form, str):
        return form
    if form in _CONSTANTS:
        return _CONSTANTS[form]
    if is_text(form) or form[:1] == ":":
        return string_of(form) if is_text(form) else Keyword(form)
    raise FormError(f"Expected a constant or a name that is bound, but got {_came(form)}").at(form)


def _name(form: Form) -> Symbol:
    if not isinstance(form, Symbol) or form[:1] in ':"&' or form in _CONSTANTS:
        raise FormError(f"Expected a name to bind, but got {_came(form)}").at(form)
    return form


@dataclass(frozen=True)
class Globals:
    """What a text defines. A cell is a list that is empty until its definition has run."""

    functions: dict[str, list[Value]]
    variables: dict[str, list[Value]]
    specials: set[str] = field(default_factory=set)  # those whose definitions have been analyzed
    slots: Iterator[int] = field(default_factory=count)


def scope_of(forms: Sequence[Form]) -> "Scope":
    """Return the top-level scope. A function may use what is defined further on in the text."""
    found, waiting = Globals({}, {}), list(forms)
    for form in waiting:
        match form:
            case ["defun", Symbol() as name, *_]:
                found.functions[name] = []
            case ["defparameter" | "defvar", Symbol() as name, *_]:
                found.variables[name] = []
            case ["progn" | "let" | "let*" | "flet" | "labels", *inner]:
                waiting += inner
    return Scope(found, ChainMap(), ChainMap())


def _cell_reader(cell: list[Value], name: Form) -> Code:
    def read(env: Environment) -> Value:
        if id(cell) in (bound := _dynamic.get()):
            return bound[id(cell)]
        if not cell:
            raise FormError(f"Expected {name} to have been defined by now").at(name)
        return cell[0]

    return read


@dataclass(frozen=True)
class Scope:
    """The names that a form can see. Variables and functions have names apart, as in Lisp."""

    globals: Globals
    variables: ChainMap[str, int]
    functions: ChainMap[str, int]
    in_function: bool = False
    used: set[int] = field(default_factory=set)  # the slots that its function reads
    rebound: list[str] = field(default_factory=list)  # the special variables that it binds
    known: dict[str, Code] = field(default_factory=dict)  # the local variables looked up so far

    def inner(self, *, in_function: bool = False) -> "Scope":
        names = self.variables.new_child(), self.functions.new_child()
        used = set() if in_function else self.used
        return Scope(self.globals, *names, self.in_function or in_function, used)

    def free_in(self, function: "Scope", first: int) -> set[int]:
        """Return the slots before its `first` that an inner function reads. This one must too."""
        self.used.update(free := {slot for slot in function.used if slot < first})
        return free

    def top_level(self) -> "Scope":
        return Scope(self.globals, ChainMap(), ChainMap())

    def is_variable(self, name: str) -> bool:
        return name in self.known or name in self.variables or name in self.globals.variables

    def is_function(self, name: str) -> bool:
        return name in self.globals.functions or name in LIBRARY

    def variable(self, name: str) -> Code:
        if name not in self.known:
            if (slot := self.variables.get(name)) is None:
                return _cell_reader(self.globals.variables[name], name)
            self.known[name] = self._reader(slot)
        return self.known[name]

    def _reader(self, slot: int) -> Code:
        self.used.add(slot)
        return lambda env: env[slot]

    def function(self, name: Symbol) -> Code:
        if (slot := self.functions.get(name)) is not None:
            return self._reader(slot)
        if name in self.globals.functions:
            return _cell_reader(self.globals.functions[name], name)
        if (known := LIBRARY.get(name)) is None:
            raise misuse([name]).at(name)
        return lambda env: known

    def calls(self, form: Form) -> bool:
        """Return whether `form` may call a function of the text's own, and so may never end."""
        if not isinstance(form, list) or not form or form[0] == "quote":
            return False
        is_own = isinstance(name := form[0], str) and self._is_own(name)
        is_known = isinstance(name, str) and (name in LIBRARY or name in ("and", "or"))
        calls_another = is_known and name in ("funcall", "apply", "mapcar", "reduce")
        return is_own or not is_known or calls_another or any(map(self.calls, form[1:]))

    def _is_own(self, name: str) -> bool:
        return name in self.functions or name in self.globals.functions

    def check_call(self, form: Form) -> None:
        name, *arguments = form
        if name in _SHAPES or not (self._is_own(name) or name in LIBRARY):
            raise misuse(form)
        if not self._is_own(name):
            given = [datum(x) if isinstance(x, str) and x[:1] == ":" else 0 for x in arguments]
            check_arguments(name, LIBRARY[name].signature, given)

    def bind(self, name: Form) -> Callable[[Environment, Value], Any]:
        """Add a variable to this scope, and return the function that gives it its value."""
        if _name(name) in self.globals.specials:
            self.rebound.append(name)
            key = id(self.globals.variables[name])
            return lambda env, value: _dynamic.set({**_dynamic.get(), key: value})
        self.variables[name] = slot = next(self.globals.slots)
        self.known.pop(name, None)
        return lambda env, value: env.__setitem__(slot, value)

    def bind_function(self, name: Form) -> int:
        self.functions[_name(name)] = slot = next(self.globals.slots)
        return slot

    def restoring_specials(self, run: Run) -> Run | Callable[..., Value]:
        """Return `run`, so that the special variables which it binds get their values back."""

        def restoring(*args: Any) -> Value:
            token = _dynamic.set(_dynamic.get())
            try:
                return finished(run(*args))
            finally:
                _dynamic.reset(token)

        return restoring if self.rebound else run

    def define_function(self, name: Symbol, make: Any) -> Code:
        return self._define(self.globals.functions, name, make, again=True)

    def define_variable(self, name: Symbol, code: Any, *, again: bool) -> Code:
        self.globals.specials.add(name)
        return self._define(self.globals.variables, name, code, again=again)

    def _define(
        self, cells: Mapping[str, list[Value]], name: Symbol, code: Any, again: bool
    ) -> Code:
        if self.in_function or _name(name) not in cells:
            raise FormError("Expected a definition at the top level. Here, write let or labels")

        def run(env: Environment) -> Value:
            if code and (again or not cells[name]):
                cells[name][:] = [finished(code(env))]
            return cells[name][0] if cells[name] else False

        return run

    @staticmethod
    def binding(form: Form) -> tuple[Form, Form]:
        """Return the name and the value's form. Without a value, a name is bound to `nil`."""
        match form:
            case [name, value]:
                return name, value
            case [name] | (Symbol() as name):
                return name, False
        raise FormError("Expected a binding: (name value)").at(form)

    @staticmethod
    def definition(form: Form) -> tuple[Form, List, Sequence[Form]]:
        match form:
            case [name, List() as parameters, *body]:
                return name, parameters, body
        raise FormError("Expected a function: (name (parameters...) body...)").at(form)

    @staticmethod
    def undeclared(body: Sequence[Form]) -> Iterator[Form]:
        """Return the body without its declarations, which are only hints to a compiler."""
        for form in body:
            match form:
                case ["declare", *hints]:
                    if any(isinstance(x, list) and x[:1] == ["special"] for x in hints):
                        raise FormError("Expected defvar in place of (special ...)").at(form)
                case _:
                    yield form


@dataclass(frozen=True)
class Parameters:
    """A function's parameters: the required ones, then `&optional` ones, then `&key` ones."""

    variables: list[tuple[Form, Form]]  # each name, and its default's form
    required: int
    positional: int
    signature: Signature  # by which Python calls it

    def match(self, arguments: list[Value]) -> list[Value]:
        """Return the value of each parameter, or `...` for one that wasn't given."""
        if len(arguments) == self.positional == len(self.variables):
            return arguments
        given, named = arguments[: self.positional], arguments[self.positional :]
        keys = [f":{name}" for name, _ in self.variables[self.positional :]]
        is_known = all(type(x) is Keyword and x in keys for x in named[::2])
        if len(given) < self.required or len(named) % 2 or not is_known:
            most = f" to {self.positional}" * (self.positional > self.required)
            more = f", and then any of {' '.join(keys)}" * bool(keys)
            came = " ".join(map(shown, arguments[:8])) or "none"
            noun = "argument" if self.positional == 1 else "arguments"
            raise FormError(f"Expected {self.required}{most} {noun}{more}, but got {came}")
        values = dict(reversed(list(zip(named[::2], named[1::2], strict=True))))
        absent = [...] * (self.positional - len(given))
        return [*given, *absent, *(values.get(key, ...) for key in keys)]


def parameters_of(names: List) -> Parameters:
    groups: dict[str, list[tuple[Form, Form]]] = {"": []}
    for form in names:
        if isinstance(form, str) and form in ("&optional", "&key"):
            if form in groups or "&key" in groups:
                raise FormError("Expected &optional at most once, and then &key").at(form)
            groups[form] = []
        else:
            *_, group = groups
            groups[group].append(Scope.binding(form) if group else (form, False))
    required, optional, keys = (groups.get(x, []) for x in ("", "&optional", "&key"))
    variables = [*required, *optional, *keys]
    if len({_name(name) for name, _ in variables}) < len(variables):
        raise FormError("Expected parameters that differ by more than case").at(names)
    counts = len(required), len(required) + len(optional)
    return Parameters(variables, *counts, _signature([name for name, _ in variables], *counts))


def _signature(symbols: list[str], required: int, positional: int) -> Signature:
    """A keyword parameter's annotation is its Lisp keyword."""
    found: dict[str, Parameter] = {}
    for i, symbol in enumerate(symbols):
        name = symbol.replace("-", "_")
        name = name if name.isidentifier() else f"x{i + 1}"
        while name in found or keyword.iskeyword(name):
            name += "_"
        default = Parameter.empty if i < required else ...
        found[name] = Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default)
        if i >= positional:
            found[name] = found[name].replace(kind=Parameter.KEYWORD_ONLY, annotation=f":{symbol}")
    return Signature(list(found.values()))
