"""The guard round `backprop_step`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcnet.checks.data import checked_weights, columns_known_to, examples, weights_of
from funcnet.checks.guards import Formula, Function, guarding
from funcnet.checks.options import real_number
from funcnet.checks.parts import in_known_order
from funcnet.checks.shapes import check_last_layer
from funcnet.symbolic.tracebacks import with_short_traceback
from funcnet.symbolic.trees import leaves


def guard_backprop(formula: Formula) -> Formula:
    """Gives the formula matrices and rows of one type of float."""

    @with_short_traceback
    @guarding(formula)
    def guarded(
        weights: Any,
        inputs: Any,
        targets: Any,
        *,
        activations: Sequence[Function],
        learning_rate: float,
        **others: Any,
    ) -> Any:
        real_number("learning_rate", learning_rate)
        given = tuple(map(np.asarray, weights_of(weights)))
        matrices = tuple(leaves(checked_weights(given)))
        check_last_layer(matrices, activations)
        inputs, targets = in_known_order(inputs, targets, columns_known_to(weights))
        x, y = (rows.astype(matrices[0].dtype) for rows in examples(inputs, targets)[:2])
        options = {"activations": activations, "learning_rate": learning_rate, **others}
        return formula(matrices, x[:, None] if x.ndim == 1 else x, y, **options)

    return guarded
