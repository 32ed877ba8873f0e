"""The reader turns text, or nested tuples, into lists and symbols that know where they stand."""

import re
from collections.abc import Iterator
from fractions import Fraction
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from funcnet.symbolic.lisp.printer import CONSTANTS, Form, folded, is_text

MOST_CHARACTERS = 50_000_000
MOST_PARTS = 2_000_000  # of a form, in which an array counts as one
DEEPEST = 200

# A text and an offset in it; or, in nested tuples, the place of the parent and an index.
Place: TypeAlias = tuple[Any, int] | None

_TOKEN = re.compile(
    r""";[^\n]*|\#\|.*?\|\#|"(?:[^"\\]++|\\.)*+"|(?:\#(?:\d{1,2}[aA])?)?\(|\#'"""
    r"""|[^\s()"';`,|\\#]+|\S""",
    re.DOTALL,
)
_EXACT = re.compile(r"[-+]?[0-9]+(?:\.|/[0-9]+)?")
_REAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*+|\.[0-9]+)(?:[edflsEDFLS][-+]?[0-9]+)?")
_MARKERS = str.maketrans("dflsDFLS", "e" * 8)
_PREFIXES = {"'": "quote", "#'": "function"}


class Symbol(str):
    """A name, in lower case."""

    __slots__ = ("place",)
    place: Place


class List(list[Form]):
    __slots__ = ("place",)
    place: Place


class FormError(ValueError):
    """What is wrong with a form or its text, and where.

    >>> import funcnet as fn
    >>> fn.unquote("(lambda (x) y)")
    Traceback (most recent call last):
    funcnet.symbolic.lisp.reader.FormError: ... but got 'y' (at line 1, column 13).
    """

    is_placed = False

    def at(self, form: Form) -> "FormError":
        """Return this error with the place of `form`, unless it has an inner one already."""
        if not self.is_placed and hasattr(form, "place"):
            self.args, self.is_placed = (
                (f"{str(self).rstrip('.')} (at {_told(form.place)}).",),
                True,
            )
        return self


def _told(place: Place) -> str:
    if place and isinstance(place[0], str):
        text, offset = place
        line, start = text.count("\n", 0, offset) + 1, text.rfind("\n", 0, offset)
        return f"line {line}, column {offset - start}"
    steps = list[str]()
    while place:
        place, steps = place[0], [f"[{place[1]}]", *steps]
    return "form" + "".join(steps if len(steps) < 20 else [*steps[:12], "...", *steps[-4:]])


def _placed(form: Form, place: Place) -> Form:
    form.place = place
    return form


def too_much(*, deep: bool) -> FormError:
    if deep:
        return FormError(f"Expected a form at most {DEEPEST} deep. Name its inner parts with let*.")
    return FormError(f"Expected at most {MOST_PARTS:,} parts. Write what repeats as a fold.")


def from_tuples(form: Form) -> Form:
    """Return what `read` would give for the text of this form."""
    parts = count(1)

    def converted(x: Form, place: Place, depth: int) -> Form:
        if depth > DEEPEST or next(parts) > MOST_PARTS:
            raise too_much(deep=depth > DEEPEST).at(_placed(List(), place))
        if isinstance(x, tuple):
            inner = [converted(part, (place, i), depth + 1) for i, part in enumerate(x)]
            return _placed(List(inner), place)
        if isinstance(x, str):
            return _placed(Symbol(x if is_text(x) else folded(x)), place)
        if isinstance(x, np.ndarray) and x.dtype.kind in "biuf" and not np.ma.is_masked(x):
            return _frozen(np.array(x))
        if not isinstance(
            x := x.item() if isinstance(x, np.generic) else x, (int, float, Fraction)
        ):
            wanted = "Expected a tuple, a string, a number or an array of numbers"
            raise FormError(f"{wanted}, but got a {type(x).__name__}").at(_placed(List(), place))
        return x

    return converted(form, None, 0)


def read(text: str) -> List:
    """Return the top-level forms of `text`."""
    if len(text) > MOST_CHARACTERS:
        message = f"Expected at most {MOST_CHARACTERS:,} characters. Pass the quote's .form."
        raise FormError(message).at(_placed(List(), (text, MOST_CHARACTERS)))
    stack = [("", _placed(List(), (text, 0)))]  # each open bracket, or mark that awaits a form
    for token, place in _tokens(text, stack):
        try:
            _take(token, place, stack)
        except FormError as error:
            raise error.at(_placed(List(), place)) from None
    opening, forms = stack[-1]
    if opening:
        raise FormError(f"Expected balanced brackets, but this {opening} never ends").at(forms)
    if not forms:
        raise FormError("Expected a form, such as (lambda (x) x), but there is none").at(forms)
    return List(forms)


def _tokens(text: str, stack: list[tuple[str, List]]) -> Iterator[tuple[str, Place]]:
    parts, array_depth = 0, DEEPEST * 2
    for found in _TOKEN.finditer(text):
        token, depth = found[0], len(stack)
        if depth <= array_depth:  # the numbers of an array don't count
            parts += token != ")"
            array_depth = depth if token[0] == "#" and token[-1] == "(" else DEEPEST * 2
        if parts > MOST_PARTS or depth > DEEPEST:
            raise too_much(deep=depth > DEEPEST).at(_placed(List(), (text, found.start())))
        if token[0] != ";" and token[:2] != "#|":
            yield token, (text, found.start())


def _take(token: str, place: Place, stack: list[tuple[str, List]]) -> None:
    if token[-1] == "(" or token in _PREFIXES:
        head = [_placed(Symbol(_PREFIXES[token]), place)] if token in _PREFIXES else []
        stack.append((token, _placed(List(head), place)))
        return
    if token != ")":
        form = _atom(token, place)
    elif stack[-1][0][-1:] != "(":
        raise FormError("Expected balanced brackets, but this ) closes nothing")
    else:
        opening, form = stack.pop()
        form = form if opening == "(" else _array(form, int(opening[1:-2] or 1))
    stack[-1][1].append(form)
    while stack[-1][0] in _PREFIXES:
        form = stack.pop()[1]
        stack[-1][1].append(form)


def _array(rows: List, ndim: int) -> Form:
    def values(x: Form) -> Any:
        if isinstance(x, str):
            return CONSTANTS.get(x)
        return [*map(values, x)] if isinstance(x, list) else float(x) if type(x) is Fraction else x

    try:
        array = np.array(values(rows))
    except (ValueError, OverflowError):
        array = np.array(None)
    if array.ndim != ndim or array.dtype.kind not in "bif":
        message = f"Expected an array of numbers in {ndim} dimensions, with equal rows"
        raise FormError(message).at(rows)
    return _frozen(array)


def _frozen(array: Any) -> Any:
    array.flags.writeable = False
    return array


def _atom(token: str, place: Place) -> Form:
    if token in '"`,|\\#':
        came = "a text that never ends" if token == '"' else token
        raise FormError(f"Expected a number, a name, a text or a bracket, but got {came}")
    if token[0] not in "+-.0123456789" or not (_EXACT.fullmatch(token) or _REAL.fullmatch(token)):
        return _placed(Symbol(token if token[0] == '"' else folded(token)), place)
    if not _EXACT.fullmatch(token):
        return float(token.translate(_MARKERS))
    try:
        ratio = Fraction(token) if "/" in token else int(token.rstrip("."))
    except (ValueError, ZeroDivisionError):
        raise FormError("Expected at most 4,300 digits, and a divisor other than 0") from None
    return ratio.numerator if ratio.denominator == 1 else ratio
