"""Keys that say what a loss, a penalty or an optimizer computes, so that a step is traced once."""

from collections.abc import Callable, Hashable
from typing import Any

from funcnet.learn.objective import is_built_in
from funcnet.nets.losses import Loss
from funcnet.symbolic.expression.nodes import DType
from funcnet.symbolic.quote import record
from funcnet.symbolic.reuse import UNKNOWN


def function_key(f: Callable[..., Any], examples: tuple[Any, ...], dtype: DType) -> Hashable:
    """What `f` computes from such arguments. Outside a step, its random numbers don't show."""
    try:
        quoted = record(f, examples, dtype, abstract=True)
    except Exception:  # it will fail where it is used too, and be explained there
        return UNKNOWN
    return UNKNOWN if quoted.draws else quoted.key()


def loss_key(loss: Loss, examples: Callable[[], tuple[Any, Any]], dtype: DType) -> Hashable:
    return loss if is_built_in(loss) else function_key(loss, examples(), dtype)
