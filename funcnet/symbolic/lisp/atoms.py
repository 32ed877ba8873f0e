"""What forms are made of.

A form is a tuple of forms, a number, an array, or a string. A string is one token as it is
printed: the symbol `x`, the keyword `:axis`, or the text `"key"` with its quotation marks.
"""

import math
import re
import unicodedata
from collections.abc import Iterable
from itertools import groupby
from typing import Any, TypeAlias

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
    return unicodedata.normalize("NFKC", symbol).upper().lower()
