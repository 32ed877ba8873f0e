"""This makes the atoms of forms, and prints a form as Common Lisp, laid out for a slide."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, SINGLE, Array, DType

Form: TypeAlias = Any  # users take forms apart by position, which no narrower type would allow

NUMBERS = {"nan": math.nan, "inf": math.inf, "-inf": -math.inf}
CONSTANTS = {"t": True, "nil": False, ":none": None, **NUMBERS}


class Constant(np.ndarray[Any, Any]):
    """A read-only array in a form. It compares and hashes as a whole, as the tuples round it do."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, np.ndarray) and _contents(self) == _contents(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(_contents(self))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __repr__(self) -> str:
        return repr(np.asarray(self))

    def __str__(self) -> str:
        return str(np.asarray(self))


def _contents(array: Array) -> tuple[Any, ...]:
    return array.shape, array.dtype, array.tobytes()


def number(value: Any, dtype: DType, *, adapts: bool = False) -> Form:
    """A number that says its type, unless it `adapts` to an operand beside it."""
    if dtype.kind != "f":
        return ("t" if value else "nil") if dtype == BOOL else int(value)
    digits = float(str(dtype.type(value)))  # the fewest that give this float32
    if not adapts and dtype == SINGLE:
        return "float32", number(value, dtype, adapts=True)
    if adapts and abs(digits) < 1e7 and str(digits) == f"{int(digits)}.0":
        return int(digits)
    return digits if digits == digits else math.nan  # the one NaN that equals itself in a tuple


def filled(value: Any, shape: Iterable[int], dtype: DType) -> Form:
    name = {"0.0": "zeros", "1.0": "ones"}.get(str(value))
    if not name:
        return "broadcast", number(value, dtype), quoted(shape)
    return (name, quoted(shape)) if dtype == DOUBLE else (dtype.name, (name, quoted(shape)))


def data(array: Array) -> Form:
    """A captured array. Its type is said where the digits wouldn't tell a Lisp."""
    if not array.ndim:
        return number(array, array.dtype)
    if not array.size:
        return filled(0.0, array.shape, array.dtype)
    constant = array.view(Constant)
    constant.flags.writeable = False
    plain = array.dtype != SINGLE and np.isfinite(array).all()
    return constant if plain else (array.dtype.name, constant)


def quoted(items: Iterable[Form]) -> Form:
    return "quote", tuple(items)


def text(string: str, *, ascii_only: bool = False) -> Form:
    """A Lisp string. What can't be shown in one is given by its code: `(text "a" 10 "b")`."""
    parts: list[Form] = []
    runs = groupby(string, lambda c: c.isprintable() and (c.isascii() or not ascii_only))
    for shown, run in ((shown, "".join(run)) for shown, run in runs):
        parts += ['"' + re.sub(r'(["\\])', r"\\\1", run) + '"'] if shown else map(ord, run)
    if len(parts) == 1 and isinstance(parts[0], str):
        return parts[0]
    return ("text", *parts) if parts else '""'


def is_text(form: Form) -> bool:
    return isinstance(form, str) and len(form) > 1 and form[0] == form[-1] == '"'


def string_of(token: str) -> str:
    return re.sub(r"\\(.)", r"\1", token[1:-1], flags=re.DOTALL)


def key(value: object) -> Form:
    """A dict's key. One of a type that Lisp lacks is shown, but can't be read back."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        return text(value)
    if value is None or isinstance(value, bool):
        return {None: ":none", True: "t", False: "nil"}[value]
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else value
    return ("list", *map(key, value)) if isinstance(value, tuple) else ("object", text(repr(value)))


def folded(symbol: str) -> str:
    """Lisp reads `W` and `w` as one symbol."""
    if symbol.isascii():
        return symbol.lower()
    return unicodedata.normalize("NFKC", symbol).upper().lower()


WIDTH = 80
_STYLES = {
    "": "column",
    "lambda": "body",
    "let*": "body",
    "defun": "body",
    "without-traps": "block",
}


class Group(NamedTuple):
    """Text in brackets, and its width on one line. `style` says how it breaks if it must."""

    opening: str
    parts: list["Group | str"]
    width: int
    style: str


def printed(form: Form, *, doubles: bool = False, largest: float = np.inf) -> str:
    """With `doubles`, 0.1 is 0.1d0. An array of over `largest` numbers shows only its shape."""

    def atom(x: Form) -> str:
        if isinstance(x, (bool, np.bool_)):
            return "t" if x else "nil"
        if not isinstance(x, (float, np.floating)) or not np.isfinite(x):
            return str(x)
        digits, _, power = str(float(x) if doubles else x).partition("e")
        return f"{digits}d{int(power or 0)}" if power or doubles else digits

    def grouped(x: Form) -> Group | str:
        if isinstance(x, np.ndarray):
            if x.size > largest:
                return grouped(("captured", ("quote", x.shape)))
            return _array("#(" if x.ndim == 1 else f"#{x.ndim}A(", np.asarray(x), atom)
        if not isinstance(x, tuple):
            return atom(x)
        head = x[0] if x and isinstance(x[0], str) else ""
        if head == "quote":
            return _group("'(", [grouped(part) for part in x[1]], "fill")
        parts = _with_keywords([grouped(part) for part in x], 2 if head == "dict" else 0)
        if head == "defun":
            parts[1:3] = [" ".join(map(_flat, parts[1:3]))]
        return _group("(", parts, _STYLES.get(head, "call"))

    return _layout(grouped(form), 0, 0)


def _group(opening: str, parts: list[Group | str], style: str) -> Group:
    width = sum(len(x) if isinstance(x, str) else x.width for x in parts)
    return Group(opening, parts, len(opening) + width + max(len(parts), 1), style)


def _array(opening: str, array: Array, atom: Callable[[Form], str]) -> Group:
    if array.ndim == 1:
        return _group(opening, [*map(atom, array)], "fill")
    return _group(opening, [_array("(", row, atom) for row in array], "fill")


def _with_keywords(parts: list[Group | str], every: int) -> list[Group | str]:
    """A keyword shares a line with its value, and so does a dict's key."""
    joined, rest = parts[:1], iter(parts[1:])
    for part in rest:
        leads = every or (isinstance(part, str) and part[0] == ":" and part != ":none")
        value = next(rest, None) if leads else None
        if value is None:
            joined.append(part)
        else:
            pair = _group("", [part, value], "pair")
            joined.append(pair._replace(width=pair.width - 1))
    return joined


def _flat(x: Group | str) -> str:
    if isinstance(x, str):
        return x
    return x.opening + " ".join(map(_flat, x.parts)) + ")" * bool(x.opening)


def _layout(x: Group | str, column: int, closing: int) -> str:
    """On one line if it fits, with the brackets `closing` after it; or else broken."""
    if isinstance(x, str) or not x.parts or column + x.width + closing <= WIDTH:
        return _flat(x)
    closing += bool(x.opening)
    if x.style == "fill":
        return _filled(x, column + len(x.opening), closing)
    opening, parts = x.opening, x.parts
    if x.style == "block":
        opening, parts = f"{opening}{_flat(parts[0])}\n{' ' * (column + 2)}", parts[1:]
    elif x.style != "column" and len(parts) > 1:
        opening, parts = f"{opening}{_flat(parts[0])} ", parts[1:]
    columns = [column + (2 if x.style == "block" else len(opening))] * len(parts)
    if x.style == "body":
        columns[1:] = [column + 2] * (len(parts) - 1)
    lines = [
        " " * at * bool(i) + _layout(part, at, closing * (i == len(parts) - 1))
        for i, (part, at) in enumerate(zip(parts, columns, strict=True))
    ]
    return opening + "\n".join(lines) + ")" * bool(x.opening)


def _filled(x: Group, column: int, closing: int) -> str:
    """As many parts on each line as fit."""
    pieces, end = [x.opening], column - 1
    for i, part in enumerate(x.parts):
        after = closing * (i == len(x.parts) - 1)
        width = len(part) if isinstance(part, str) else part.width
        if i and end + 1 + width + after > WIDTH:
            pieces.append("\n" + " " * column)
            end = column - 1
        elif i:
            pieces.append(" ")
        pieces.append(_layout(part, end + 1, after))
        end += 1 + width
    return "".join(pieces) + ")"
