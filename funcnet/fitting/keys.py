"""Keys that say what a loss, a penalty or an optimizer computes, so that a step is traced once."""

from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any

from funcnet.learn import optimizers
from funcnet.learn.objective import is_built_in
from funcnet.nets.losses import Loss
from funcnet.symbolic.expression.nodes import DType
from funcnet.symbolic.quote import record
from funcnet.symbolic.reuse import UNKNOWN


def function_key(f: Callable[..., Any], examples: tuple[Any, ...], dtype: DType) -> Hashable:
    """What `f` computes from such arguments. Outside a step, its random numbers don't show."""
    try:
        quoted = record(f, examples, dtype, blind=True)
    except Exception:  # it will fail where it is used too, and be explained there
        return UNKNOWN
    return UNKNOWN if quoted.draws else quoted.key()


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
