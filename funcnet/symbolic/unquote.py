"""`unquote` reads Lisp, and returns its value or the closure that it defines."""

from fractions import Fraction
from itertools import count
from typing import Any

from funcnet.pickles import stored_call
from funcnet.symbolic.closures import NamedClosure
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.lisp.evaluator import analyze
from funcnet.symbolic.lisp.printer import Form
from funcnet.symbolic.lisp.reader import FormError, from_tuples, read, too_much
from funcnet.symbolic.lisp.scopes import scope_of
from funcnet.symbolic.lisp.values import (
    Keyword,
    Procedure,
    Value,
    as_floats_if_ratios,
    called,
    check_parts,
    finished,
    from_python,
)
from funcnet.symbolic.numbers import check_arguments
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.tracing.trace import active
from funcnet.symbolic.trees import leaves, map_leaves


@with_short_traceback
def unquote(code: Form) -> Any:
    """Evaluate a text of pure Common Lisp, and return its last form's value or function.

    `code` may also be a form, such as `quote(f, x).form`. A Lisp function comes back as a closure
    that can be differentiated, compiled and trained. A text can't reach Python, and each fault in
    it is a `FormError` with its line and column.

    >>> unquote("(reduce #'+ (mapcar #'* '(1 2) '(10 100)))")
    210
    >>> import funcnet as fn
    >>> fn.gradient(unquote("(defun cube (x) (* x x x))"))(2.0)
    12.0
    """
    code = code.form if isinstance(code, Expression) else code
    forms = read(code) if isinstance(code, str) else [from_tuples(code)]
    scope = scope_of(forms)
    try:
        for run in [analyze(form, scope) for form in forms]:
            value = finished(run({}))
        return _for_python(value, forms[-1], "unquote", (code,), {})
    except RecursionError:
        raise too_much(deep=True).at(forms[-1]) from None


def _for_python(value: Value, form: Form, maker: str, args: Any, options: Any) -> Any:
    """Return a value as Python gets it. A function prints and pickles as the call that made it."""
    if type(value) is not Procedure:
        try:
            check_parts(value)
        except FormError as error:
            raise error.at(form) from None
        value = as_floats_if_ratios(value) if active.get() else value
        if Procedure not in map(type, leaves(value)):
            return value
        places = count()
        return map_leaves(
            lambda x: _for_python(x, form, "part", (next(places), maker, args, options), {}), value
        )

    def closure(*given: Any, **named: Any) -> Any:
        bound = value.signature.bind(*given, **named)
        bound.apply_defaults()
        check_arguments([x for x in leaves((given, named)) if type(x) is not Fraction])
        keys = {name: x.annotation for name, x in value.signature.parameters.items()}
        pairs = ((_keyword(name, keys.get(name)), x) for name, x in bound.kwargs.items())
        try:
            result = called(
                value, *from_python((*bound.args, *(x for pair in pairs for x in pair)))
            )
        except FormError as error:
            raise error.at(form) from None
        return _for_python(result, form, "funcall", (made, *given), named)

    closure.__signature__ = value.signature  # type: ignore[attr-defined]
    made = NamedClosure(closure, closure, maker, args, options)
    return made


def _keyword(name: str, annotation: Any) -> Keyword:
    is_lisps = isinstance(annotation, str) and annotation.startswith(":")
    return Keyword(annotation if is_lisps else f":{name}")


def restored_part(place: int, maker: str, args: Any, options: Any) -> Any:
    """Return one of the functions in the list that a call gave."""
    restore, call = stored_call(maker, *args, **options)
    return leaves(restore(*call))[place]
