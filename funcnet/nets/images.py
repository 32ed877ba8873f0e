"""Images of shape (height, width, channels). A convolution is a layer applied to `windows`."""

import numpy as np

from funcnet.checks.options import whole_number
from funcnet.nets.activations import Activation
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats


def windows(size: int, *, stride: int = 1, padding: int = 0) -> Activation:
    """A closure that gives, for each place, the `size` by `size` patch there as one flat row.

    >>> windows(2)(np.arange(6).reshape(2, 3, 1))
    array([[[0., 1., 3., 4.],
            [1., 2., 4., 5.]]])
    """
    size, stride = whole_number("size", size), whole_number("stride", stride)
    padding = whole_number("padding", padding, least=0)

    def patches(image: Array) -> Array:
        image = np.pad(image, [(padding, padding), (padding, padding), (0, 0)])
        height, width = (n - size + 1 for n in image.shape[:2])
        corners = np.ndindex(size, size)
        shifted = [image[i : i + height : stride, j : j + width : stride] for i, j in corners]
        return np.concatenate(shifted, axis=-1)

    return _on_images(patches, size - 2 * padding)


def max_pool(size: int) -> Activation:
    """A closure that keeps the greatest of each `size` by `size` block. Ragged edges are dropped.

    >>> max_pool(2)(np.arange(8).reshape(2, 4, 1))[..., 0]
    array([[5., 7.]])
    """
    size = whole_number("size", size)

    def pool(image: Array) -> Array:
        height, width = (n // size for n in image.shape[:2])
        blocks = image[: height * size, : width * size].reshape(height, size, width, size, -1)
        return blocks.max(axis=(1, 3))

    return _on_images(pool, size)


def _on_images(f: Activation, least: int) -> Activation:
    def closure(image: Array) -> Array:
        image = as_floats(image)
        if image.ndim < 3 or min(image.shape[-3:-1]) < least:
            raise ValueError(
                f"Expected an image of (height, width, channels), at least {max(least, 1)} high "
                f"and wide, but got shape {image.shape}. For a grey image, write image[..., None]."
            )
        return f(image) if image.ndim == 3 else mapcar(closure, image)

    return closure
