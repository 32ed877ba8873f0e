"""Whether two closures are one in all but identity, as those made by two runs of a `def` are."""

from functools import partial
from types import FunctionType, MethodType
from typing import Any

from funcnet.symbolic.closures import NamedClosure

_VALUES = (bool, int, float, str, bytes)


def same_function(a: Any, b: Any, depth: int = 8) -> bool:
    """The same code, closed over the same objects or over equal plain numbers and text."""
    if a is b or type(a) is not type(b) or not depth:
        return a is b
    if type(a) in _VALUES:
        return repr(a) == repr(b)
    mine, theirs = _parts(a), _parts(b)
    if mine is None or theirs is None or len(mine) != len(theirs):
        return False
    return all(same_function(x, y, depth - 1) for x, y in zip(mine, theirs, strict=True))


def _parts(x: Any) -> tuple[Any, ...] | None:
    if type(x) is FunctionType:
        try:
            cells = [cell.cell_contents for cell in x.__closure__ or ()]
        except ValueError:  # one is still empty
            return None
        return x.__code__, x.__globals__, x.__defaults__, *(x.__kwdefaults__ or {}).values(), *cells
    if type(x) is NamedClosure:
        return x.maker, x.arguments, *x.options, *x.options.values()
    if type(x) is partial:
        return x.func, x.args, *x.keywords, *x.keywords.values()
    if type(x) is MethodType:
        return x.__func__, x.__self__
    return x if type(x) is tuple else None
