"""How surely the data fix a fitted curve: its weights' uncertainty, carried along its slopes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from funcnet.checks.data import finite_rows
from funcnet.checks.extras import optional
from funcnet.fitting.bounds import among
from funcnet.fitting.residuals import Bounds, length, residuals_of
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, ravel
from funcnet.symbolic.trees import Tree


@dataclass(frozen=True, eq=False)
class Band:
    curve: Callable[[Tree, Array], Any]  # of the weights and one input
    weights: Tree
    free: Array  # the places of the weights that were fitted
    bounds: Bounds
    root: Array  # of the covariance, which would lose twice as many digits to correlated weights
    degrees_of_freedom: float

    @np.errstate(all="ignore")
    def __call__(self, inputs: Any) -> tuple[Array, Array]:
        """The low and high edges of the 95% confidence band, at each row of `inputs`."""
        rows = finite_rows("inputs", inputs).astype(float)
        vector, unravel = ravel(self.weights)
        fitted, whole = vector[self.free], among(vector, self.free)

        def outputs(v: Array) -> Array:
            weights = unravel(whole(v))
            return as_floats(mapcar(lambda row: self.curve(weights, row), rows))

        middle = outputs(fitted)
        size = length(middle.ravel()) or 1
        flat = residuals_of(lambda v: outputs(v).reshape(-1), fitted, self.bounds, size)
        spread = np.hypot.reduce(abs(flat.table(fitted)[1:].T @ self.root), axis=1)
        student = optional("scipy.special", "A band").stdtrit(self.degrees_of_freedom, 0.975)
        reach = student * spread.reshape(middle.shape)
        return middle - reach, middle + reach
