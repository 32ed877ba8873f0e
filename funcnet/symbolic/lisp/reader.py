"""Text as a form, with the place of each of its parts."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from funcnet.symbolic.lisp.printer import CONSTANTS, Form, is_text

MOST_CHARACTERS = 50_000_000
MOST_PARTS = 2_000_000  # of a form, in which an array counts as one
DEEPEST = 200

Path: TypeAlias = tuple[int, ...]  # the indices that lead to a part of a form

_TOKEN = re.compile(
    r""";[^\n]*|"(?:[^"\\]++|\\.)*+"|(?:\#(?:\d{1,2}[aA])?)?\(|[^\s()"';`,|\\#]+|\S""", re.DOTALL
)
_WHOLE = re.compile(r"[-+]?[0-9]+\.?")
_REAL = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*+|\.[0-9]+)(?:[edfEDF][-+]?[0-9]+)?")
_MARKERS = str.maketrans("dfDF", "eeee")


class _Open(NamedTuple):
    """A bracket that isn't closed yet, or a quote mark that waits for its list."""

    token: str
    offset: int
    parts: list[Form]
    offsets: list[int]
    in_array: bool


def read(code: str) -> tuple[Form, Callable[[Path], str]]:
    """The one form in `code`, and a closure that gives the line and column of a part of it."""
    if len(code) > MOST_CHARACTERS:
        raise ValueError(
            f"Expected at most {MOST_CHARACTERS:,} characters, but the text goes on at "
            f"{_place(code, MOST_CHARACTERS)}. Pass the quote's .form, whose arrays need no text."
        )
    offsets: dict[int, list[int]] = {}
    top = _parse(code, offsets)
    if len(top.parts) != 1:
        where = _place(code, top.offsets[1] if top.parts else 0)
        came = "another starts" if top.parts else "there is none"
        raise ValueError(f"Expected one form, (lambda (x) ...), but {came} at {where}.")

    def locate(path: Path) -> str:
        form, offset = top.parts[0], top.offsets[0]
        for i in path:
            form, offset = form[i], offsets[id(form)][i]
        return _place(code, offset)

    return top.parts[0], locate


def _place(code: str, offset: int) -> str:
    line, start = code.count("\n", 0, offset) + 1, code.rfind("\n", 0, offset)
    return f"line {line}, column {offset - start}"


def _parse(code: str, offsets: dict[int, list[int]]) -> _Open:
    stack, count, offset = [_Open("", 0, [], [], False)], 0, 0
    try:
        for found in _TOKEN.finditer(code):
            token, offset, inner = found[0], found.start(), stack[-1]
            count += not inner.in_array and token != ")"
            if count > MOST_PARTS or len(stack) > DEEPEST:
                raise ValueError(too_much(deep=count <= MOST_PARTS))
            if token[0] == ";":
                continue
            if token[-1] == "(" or token == "'":
                start = ["quote"] * (token == "'")
                in_array = inner.in_array or token[0] == "#"
                stack.append(_Open(token, offset, start, [offset] * len(start), in_array))
            elif token != ")":
                _add(stack, _atom(token), offset, offsets)
            elif inner.token in ("", "'"):
                raise ValueError("Expected balanced brackets, but this ) closes nothing")
            else:
                offset = inner.offset
                _add(stack, _closed(stack.pop(), offsets), offset, offsets)
        if len(stack) > 1:
            offset = stack[-1].offset
            raise ValueError(f"Expected balanced brackets, but this {stack[-1].token} never ends")
    except ValueError as error:
        raise ValueError(f"{error} (at {_place(code, offset)}).") from None
    return stack[0]


def too_much(*, deep: bool) -> str:
    if deep:
        return f"Expected a form at most {DEEPEST} deep. Name its inner parts with let*"
    return f"Expected a form of at most {MOST_PARTS:,} parts. Write what repeats as a fold"


def _add(stack: list[_Open], form: Form, offset: int, offsets: dict[int, list[int]]) -> None:
    while True:
        stack[-1].parts.append(form)
        if not stack[-1].in_array:
            stack[-1].offsets.append(offset)
        if stack[-1].token != "'":
            return
        offset = stack[-1].offset
        form = _closed(stack.pop(), offsets)


def _closed(group: _Open, offsets: dict[int, list[int]]) -> Form:
    if group.token[0] == "#":
        return _array(group.parts, int(group.token[1:-2] or 1))
    form = tuple(group.parts)
    if not group.in_array:
        offsets[id(form)] = group.offsets
    return form


def _array(rows: list[Form], ndim: int) -> Form:
    def values(x: Form) -> Any:
        if isinstance(x, str):
            return CONSTANTS.get(x.lower())
        return [*map(values, x)] if isinstance(x, (list, tuple)) else x

    try:
        array = np.array(values(rows))
    except ValueError:
        array = np.array(None)
    if array.ndim != ndim or array.dtype.kind not in "bif":
        raise ValueError(f"Expected an array of numbers in {ndim} dimensions, with equal rows")
    return array


def _atom(token: str) -> Form:
    if token in '"`,|\\#':
        came = "a text that never ends" if token == '"' else token
        raise ValueError(f"Expected a number, a name, a text or a bracket, but got {came}")
    if is_text(token) or not _REAL.fullmatch(token):
        return token
    if _WHOLE.fullmatch(token) and len(token) < 300:
        return int(token.rstrip("."))
    return float(token.translate(_MARKERS))
