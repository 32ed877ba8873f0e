"""Tracing the costly things once, such as a step: they are kept by what their ingredients compute.

A user's function is traced afresh each time, since what it captured may have changed. Only the
nodes that it gives, and the numbers in its arrays, say that it is the same.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from types import FunctionType
from typing import Any, TypeVar

from funcnet.learn import optimizers
from funcnet.learn.objective import is_built_in
from funcnet.nets.losses import Loss
from funcnet.symbolic.expression.nodes import DType
from funcnet.symbolic.quote import Expression, record
from funcnet.symbolic.trees import leaves, structure_of

T = TypeVar("T")

_MOST_BYTES = 1 << 20  # of captured arrays, in one key
UNKNOWN = object()  # the key of what can't be told to be the same


def reused(make: Callable[[], T], *keys: Hashable) -> T:
    """`make()`, or what it gave for the same keys."""
    if any(key is UNKNOWN for key in keys):
        return make()
    kept: list[T] = _place(keys)
    if not kept:
        kept.append(make())
    return kept[0]


@lru_cache(maxsize=32)
def _place(keys: tuple[Hashable, ...]) -> list[Any]:
    return []


def kinds_of(arrays: Any) -> Hashable:
    return structure_of(arrays), *[(leaf.shape, leaf.dtype) for leaf in leaves(arrays)]


def expression_key(f: Expression) -> Hashable:
    if sum(array.nbytes for array in f.captured.values()) > _MOST_BYTES:
        return UNKNOWN
    arrays = tuple(array.tobytes() for array in f.captured.values())
    return f.arguments, f.variables, f.result, f.outputs, arrays


def function_key(f: Callable[..., Any], examples: tuple[Any, ...], dtype: DType) -> Hashable:
    """What `f` computes from such arguments. Outside a step, its random numbers don't show."""
    try:
        quoted = record(f, examples, dtype, blind=True)
    except Exception:  # it will fail where it is used too, and be explained there
        return UNKNOWN
    return UNKNOWN if quoted.draws else expression_key(quoted)


def loss_key(loss: Loss, examples: Callable[[], tuple[Any, Any]], dtype: DType) -> Hashable:
    return loss if is_built_in(loss) else function_key(loss, examples(), dtype)


def options_key(f: Any) -> Hashable:
    """The code and the options of one of our optimizers' closures, if those are plain numbers."""
    if type(f) is float:
        return repr(f)
    if type(f) is not FunctionType or f.__globals__ is not vars(optimizers):
        return UNKNOWN
    options = [options_key(cell.cell_contents) for cell in f.__closure__ or ()]
    return UNKNOWN if UNKNOWN in options else (f.__code__, *options)
