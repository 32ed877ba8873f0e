"""How surely the data fix a fitted curve: its weights' uncertainty, carried along its slopes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from funcnet.checks.guards import import_extra
from funcnet.checks.ids import check_ids
from funcnet.checks.parts import Columns, checked_rows, matched
from funcnet.fitting.bounds import among
from funcnet.fitting.errors import in_a_row, rows_for
from funcnet.fitting.residuals import Bounds, length, residuals_of
from funcnet.pickles import stored_by_fields
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.mapcar import mapcar
from funcnet.symbolic.numbers import as_floats, flatten
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.trees import Tree, map_leaves


@stored_by_fields
@dataclass(frozen=True, eq=False)
class Band:
    curve: Callable[[Tree, Tree], Any]  # of the weights and one input
    weights: Tree
    free: Array  # the places of the weights that were fitted
    bounds: Bounds
    root: Array  # of the covariance, which would lose twice as many digits to correlated weights
    degrees_of_freedom: float
    shapes: Any  # of one input
    columns: Columns

    @np.errstate(all="ignore")
    def __call__(self, inputs: Any) -> tuple[Any, Any]:
        """The low and high edges of the 95% confidence band, at each row of `inputs`."""
        rows = checked_rows("inputs", matched("inputs", inputs, self.shapes), known=self.columns)[0]
        if isinstance(self.curve, Expression):
            check_ids(self.curve, rows)
        rows = rows_for(self.curve, rows)
        vector, rebuild = flatten(self.weights)
        fitted, whole = vector[self.free], among(vector, self.free)

        def outputs(v: Array) -> Tree:
            weights = rebuild(whole(v))
            return map_leaves(as_floats, mapcar(lambda row: self.curve(weights, row), rows))

        middle, shaped = flatten(outputs(fitted))
        size = length(middle) or 1
        flat = residuals_of(lambda v: in_a_row(outputs(v)), fitted, self.bounds, size, len(middle))
        spread = np.hypot.reduce(abs(flat.table(fitted)[0][1:].T @ self.root), axis=1)
        student = import_extra("scipy.special", "A band").stdtrit(self.degrees_of_freedom, 0.975)
        return shaped(middle - student * spread), shaped(middle + student * spread)
