"""Random numbers that act only while training: `dropout`, and `noise`."""

import numpy as np

from funcnet.checks.options import real_number, whole_number
from funcnet.nets.activations import Activation, Floats
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.draws import uniform


def dropout(rate: float) -> Activation:
    """A closure that changes nothing, except under `fit`, `training` and `make_step`.

    There, each number becomes 0 with probability `rate`, and the others grow to make up for it.

    >>> dropout(0.5)([1, 2, 3])
    [1, 2, 3]
    """
    rate = real_number("rate", rate, below=1)

    def drop(values: Array) -> Floats:
        if not rate or (chances := uniform(np.shape(values))) is None:
            return values
        return as_floats(values) * np.where(chances < rate, 0.0, 1 / (1 - rate))

    return drop


def noise(shape: int | tuple[int, ...] = ()) -> Array:
    """Standard normal numbers under `fit`, `training` and `make_step`, and zeros elsewhere.

    They come from the trainer's seed, and are new for each row, each use and each step.

    `shape` is that of the result. Without it, the result is one number.

    >>> noise(3)
    array([0., 0., 0.])
    """
    shape = tuple(whole_number("each length", n, least=0) for n in np.atleast_1d(shape).tolist())
    radius, angle = uniform(shape), uniform(shape)
    if radius is None or angle is None:
        return np.zeros(shape)
    normal: Array = np.sqrt(-2 * np.log(1 - radius)) * np.cos(2 * np.pi * angle)  # Box and Muller's
    return normal
