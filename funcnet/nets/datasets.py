"""These are two small problems to learn from."""

import numpy as np

from funcnet.checks.guards import whole_number
from funcnet.symbolic.expression.nodes import Array


def rectangles(n: int, *, seed: int = 0) -> tuple[Array, Array]:
    """`n` rows of four greys from 0 to 1, and the average of each row. `seed` picks the greys.

    >>> greys, averages = rectangles(1000)
    >>> greys.shape, averages.shape
    ((1000, 4), (1000,))
    """
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    greys = rng.random((whole_number("n", n), 4))
    return greys, greys.mean(axis=1)


def spiral(n: int, *, arms: int = 3, seed: int = 0) -> tuple[Array, Array]:
    """`n` points in the plane, and the arm of a spiral that each one lies on.

    The spiral has so many `arms`, labelled from 0. `seed` picks the noise in each point's angle.

    >>> points, labels = spiral(6)
    >>> points.shape, labels
    ((6, 2), array([0, 0, 1, 1, 2, 2]))
    """
    rng = np.random.default_rng(whole_number("seed", seed, least=0))
    n, arms = whole_number("n", n), whole_number("arms", arms)
    arm = np.arange(n) * arms // n
    t = np.concatenate([np.linspace(0, 1, count) for count in np.bincount(arm)])
    radius = 0.1 + 0.9 * t
    angle = 2 * np.pi * arm / arms + 5.5 * t + rng.normal(0, 0.1, n)
    return np.column_stack([radius * np.cos(angle), radius * np.sin(angle)]), arm
