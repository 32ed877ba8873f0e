"""Random numbers. `uniform` and `normal` take a key; `dropout` and `noise` use the trainer's."""

from functools import partial
from typing import Any

import numpy as np

from funcnet.checks.guards import guard, real_number
from funcnet.checks.networks import as_key, as_shape
from funcnet.nets.activations import Activation, Floats
from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.expression.nodes import DOUBLE, Array
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.tracing.draws import next_key, normal_from, random_bits, uniform_from
from funcnet.symbolic.tracing.trace import current


def uniform(key: Any, shape: int | tuple[int, ...] = ()) -> Floats:
    """Random numbers from 0 to below 1, as a pure function of `key`.

    `key` is a whole number or a tuple of them, such as `(seed, turn)`. The same key always gives
    the same numbers, and any other key gives unrelated ones. `shape` is that of the result.

    >>> print(uniform((0, 1)) == uniform((0, 1)), uniform((0, 1)) == uniform((0, 2)))
    True False
    """
    return uniform_from(as_key(key), as_shape(shape), DOUBLE)


def normal(key: Any, shape: int | tuple[int, ...] = ()) -> Floats:
    """Random numbers with mean 0 and standard deviation 1, as a pure function of `key`.

    `key` and `shape` mean what they do in `uniform`.

    >>> print(normal(0, 100_000).std().round(1))
    1.0
    """
    return normal_from(as_key(key), as_shape(shape), DOUBLE)


@guard(rate=partial(real_number, below=1))
@closure_maker()
def dropout(rate: float) -> Activation:
    """A closure that changes nothing, except under `fit`, `training` and `make_step`.

    There, each number becomes 0 with probability `rate`, and the others grow to make up for it.

    >>> dropout(0.5)([1, 2, 3])
    [1, 2, 3]
    """

    def drop(values: Array) -> Floats:
        if not rate or (key := next_key()) is None:
            return values
        is_dropped = random_bits(key, np.shape(values), 53) < int(rate * 2**53)
        return as_floats(values) * np.where(is_dropped, 0.0, 1 / (1 - rate))

    return drop


def noise(shape: int | tuple[int, ...] = ()) -> Array:
    """Standard normal numbers under `fit`, `training` and `make_step`, and zeros elsewhere.

    They come from the trainer's seed, and are new for each row, each use and each step.

    `shape` is that of the result. Without it, the result is one number.

    >>> noise(3)
    array([0., 0., 0.])
    """
    shape, key = as_shape(shape), next_key()
    return np.zeros(shape) if key is None else normal_from(key, shape, current().precision)
