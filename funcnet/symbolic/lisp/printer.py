"""A form as Common Lisp text, laid out for a slide."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.lisp.atoms import Form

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
