"""The guards round activations, and round the closures that work on images."""

from collections.abc import Callable
from typing import Any, Protocol

from numpy.typing import ArrayLike

from funcnet.checks.guards import Formula, Function, guarding
from funcnet.checks.options import whole_number
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats


class GuardedActivation(Protocol):
    def __call__(self, z: ArrayLike) -> Array: ...


def guard_activation(formula: Callable[[Array], Array]) -> GuardedActivation:
    """Takes any numbers as floats, and gives a number for a number."""

    def guarded(z: ArrayLike) -> Any:
        result = formula(as_floats(z))
        return result if result.ndim else result[()]

    guarding(formula)(guarded)
    return guarded


def guard_softmax(formula: Callable[[Array], Array]) -> GuardedActivation:
    def guarded(z: ArrayLike) -> Array:
        z = as_floats(z)
        if not z.ndim:
            raise ValueError(
                "softmax needs several scores, but got one number. Use sigmoid for one."
            )
        return formula(z)

    guarding(formula)(guarded)
    return guarded


def guard_windows(formula: Formula) -> Formula:
    @guarding(formula)
    def guarded(size: int, *, stride: int, padding: int) -> Function:
        size = whole_number("size", size)
        stride = whole_number("stride", stride)
        padding = whole_number("padding", padding, least=0)
        return _on_images(formula(size, stride=stride, padding=padding), size - 2 * padding)

    return guarded


def guard_pool(formula: Formula) -> Formula:
    @guarding(formula)
    def guarded(size: int) -> Function:
        size = whole_number("size", size)
        return _on_images(formula(size), size)

    return guarded


def _on_images(f: Callable[[Array], Array], least: int) -> Function:
    """`f` takes one image, at least so high and wide. The result also takes rows of them."""

    def closure(image: ArrayLike) -> Any:
        image = as_floats(image)
        if image.ndim < 3 or min(image.shape[-3:-1]) < least:
            raise ValueError(
                f"Expected an image of (height, width, channels), at least {max(least, 1)} high "
                f"and wide, but got shape {image.shape}. For a grey image, write image[..., None]."
            )
        return f(image) if image.ndim == 3 else mapcar(closure, image)

    return closure
