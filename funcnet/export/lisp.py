"""A program as Common Lisp: its printed form, beneath the array functions that it calls."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from hashlib import sha256
from importlib.resources import files
from textwrap import fill

from funcnet.export.exportable import Exportable, check_known, rewritten
from funcnet.symbolic.expression.nodes import Node
from funcnet.symbolic.expression.special import SPECIAL, approximated
from funcnet.symbolic.expression.views import full
from funcnet.symbolic.lisp import printer
from funcnet.symbolic.lisp.printer import Form, printed
from funcnet.symbolic.lisp.table import NOTATIONS
from funcnet.symbolic.trees import Structure

_TOKEN = re.compile(r"""#\\.|"(?:[^"\\]|\\.)*"|[^\s()"'`,#]+""")
_KINDS = {"f": (), "i": (":int",), "b": (":bool",)}

_MOST_COMPILED = 1000  # symbols in a form; at some thousands, SBCL's compiler runs out of memory
_INTERPRETED = """\
;; This is too long for SBCL to compile in good time. The operators that it calls are compiled.
(let (#+sbcl (sb-ext:*evaluator-mode* :interpret)) (eval '
{}))"""

_FILE = """\
;;; Written by funcnet.export. Load it, and call (predict ...) on numbers, arrays or lists.
;;; Its operators work on whole arrays, so it keeps them in a package of its own.

(defpackage #:{package}
  (:use #:common-lisp)
  {shadowed})

(in-package #:{package})

{definitions}

;;; The model.

{model}

(setf (fdefinition 'cl-user::predict) #'predict)
"""


def source(program: Exportable) -> str:
    """The text of a file that defines `predict`. It is ASCII, so any Lisp reads it alike."""
    check_known(program.expression.outputs, NOTATIONS.keys() - {"call"}, "Common Lisp")
    forms = [_predict(program)]
    for name in ("columns", "classes"):
        values = program.facts().get(name, ())
        forms.append(("defparameter", f"cl-user::*{name}*", ("list", *map(printer.key, values))))
    forms = list(map(_portable, forms))
    symbols = {x for form in forms for x in _symbols(form)}
    needed = _needed({*symbols, *(f"%{x}" for x in symbols)})
    own = sorted(name[1:] for name in needed if name.startswith("%"))
    model = "\n\n".join(map(_top_level, forms))
    return _FILE.format(
        package="funcnet-" + sha256(model.encode()).hexdigest()[:12],
        shadowed=_wrapped(["(:shadow", *(f"#:{name}" for name in own)]) + ")",
        definitions="\n\n".join(_shadowing(text, own) for text in needed.values()),
        model=model,
    )


def _top_level(form: Form) -> str:
    text = printed(form, doubles=True)
    return _INTERPRETED.format(text) if len(list(_symbols(form))) > _MOST_COMPILED else text


def _predict(program: Exportable) -> Form:
    f = program.expression
    names = tuple(name if name.isascii() else "x" for name in f.names)
    outputs = rewritten(f.outputs, _simpler)
    _, parameters, body = replace(f, names=names, outputs=outputs).form
    variables = iter(f.variables)
    pairs = zip(parameters, f.arguments.children, strict=True)
    checks = [("setf", name, _checked(name, structure, variables)) for name, structure in pairs]
    return "defun", "predict", parameters, ("without-traps", *checks, body)


def _simpler(node: Node) -> Node | None:
    """The prelude has no special functions, and can't tell the type of an empty array."""
    if node.op in SPECIAL:
        return approximated(node)
    is_total = node.op in ("sum", "contract", "scatter", "assemble")
    terms = node.args if node.op == "assemble" else node.args[:1]
    return full(0, node.shape, node.dtype) if is_total and not any(x.size for x in terms) else None


def _checked(form: Form, structure: Structure, variables: Iterator[Node]) -> Form:
    """An argument as a tree of arrays, of the quoted shapes."""
    if structure is None:
        node = next(variables)
        return "checked", form, printer.quoted(node.shape), *_KINDS[node.dtype.kind]
    pairs = zip(map(printer.key, structure.keys), structure.children, strict=True)
    if structure.kind is dict:
        entries = ((key, _checked(("entry", form, key), x, variables)) for key, x in pairs)
        return "dict", *(part for entry in entries for part in entry)
    items = (_checked(("elt", "items", i), x, variables) for i, x in pairs)
    whole = ("items", ("of-length", form, len(structure.keys)))
    return ("let*", (whole,), ("list", *items)) if structure.keys else form


def _portable(form: Form) -> Form:
    """The same form in ASCII, with nothing for a compiler to warn of."""
    if printer.is_text(form):
        return printer.text(printer.string_of(form), ascii_only=True)
    if not isinstance(form, tuple):
        return form
    match form:
        case ("object", shown):
            raise TypeError(
                "Expected dict keys that are strings, numbers or tuples of them, but one is "
                f"{printed(shown)}. Use plain keys in what is exported."
            )
        case ("lambda", names, body):
            return "lambda", names, ("declare", ("ignorable", *names)), _portable(body)
    return tuple(map(_portable, form))


def _symbols(form: Form) -> Iterator[str]:
    if isinstance(form, tuple):
        for part in form:
            yield from _symbols(part)
    elif isinstance(form, (str, float)):
        yield str(form)  # nan and inf are names too


@cache
def _prelude() -> dict[str, str]:
    """Each definition, by its name. An operator's starts with %."""
    folder = files("funcnet.export") / "prelude"
    parts = ("numbers", "arrays", "matrices", "control")
    text = "\n".join((folder / f"{part}.lisp").read_text(encoding="ascii") for part in parts)
    return {block.split()[1]: block.strip() for block in text.split("\n\n") if block[0] == "("}


def _needed(names: set[str]) -> dict[str, str]:
    """The definitions of these names, each after those that it uses."""
    prelude, seen, found = _prelude(), set[str](), dict[str, str]()

    def visit(name: str) -> None:
        if name in prelude and name not in seen:
            seen.add(name)
            for used in _TOKEN.findall(prelude[name]):
                visit(used)
            found[name] = prelude[name]

    for name in filter(names.__contains__, prelude):
        visit(name)
    return found


def _shadowing(definition: str, own: list[str]) -> str:
    """Operators take their plain names, and Lisp's own functions of those names get a prefix."""

    def renamed(found: re.Match[str]) -> str:
        return f"cl:{found[0]}" if found[0] in own else found[0].removeprefix("%")

    return _TOKEN.sub(renamed, definition)


def _wrapped(words: list[str]) -> str:
    return fill(" ".join(words), 76, subsequent_indent=" " * 11, break_on_hyphens=False)
