"""Images of shape (height, width, channels). A convolution is a layer applied to `windows`."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcnet.checks.guards import guard, natural, whole_number
from funcnet.checks.networks import on_images
from funcnet.nets.neurons import Closure
from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.numbers import as_floats


@guard(size=whole_number, stride=whole_number, padding=natural)
@closure_maker(on_images)
def windows(size: int, *, stride: int = 1, padding: int = 0) -> Closure:
    """A closure that gives, for each place, the `size` by `size` patch there as one flat row.

    The places are `stride` apart. First, `padding` zeros are put on each side of the image.

    >>> windows(2)(np.arange(6).reshape(2, 3, 1))
    array([[[0., 1., 3., 4.],
            [1., 2., 4., 5.]]])
    """

    def patches(image: Array) -> Array:
        image = np.pad(image, [(padding, padding), (padding, padding), (0, 0)])
        height, width = (n - size + 1 for n in image.shape[:2])
        corners = np.ndindex(size, size)
        shifted = [image[i : i + height : stride, j : j + width : stride] for i, j in corners]
        return np.concatenate(shifted, axis=-1)

    return patches


@guard(size=whole_number)
@closure_maker(on_images)
def max_pool(size: int) -> Closure:
    """A closure that keeps the greatest of each `size` by `size` block. Ragged edges are dropped.

    >>> max_pool(2)(np.arange(8).reshape(2, 4, 1))[..., 0]
    array([[5., 7.]])
    """

    def pool(image: Array) -> Any:
        height, width = (n // size for n in np.shape(image)[:2])
        whole = as_floats(image)[: height * size, : width * size]
        return whole.reshape(height, size, width, size, -1).max(axis=(1, 3))

    return pool
