"""Checks for what scikit-learn's own would let through, or would put down to something else."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from funcnet.symbolic.expression.nodes import Array

_MOST_CELLS = 1 << 30  # of a sparse matrix, which is made dense


def check_unmasked(**tables: Any) -> None:
    """scikit-learn drops a mask, and would use the values beneath it."""
    for name, table in tables.items():
        if any(map(np.ma.is_masked, _arrays_in(table))):
            raise ValueError(
                f"Expected a value in every cell of {name}, but some are masked. Drop those rows, "
                "or pass .filled(np.nan) through an imputer, such as SimpleImputer."
            )


def _arrays_in(table: Any) -> list[Any]:
    parts = table if isinstance(table, (list, tuple)) else [table]
    return [part for part in parts if isinstance(part, np.ma.MaskedArray)]


def dense(rows: Any) -> Array:
    if issparse(rows) and rows.shape[0] * rows.shape[1] > _MOST_CELLS:
        raise ValueError(
            f"Expected a sparse matrix of at most {_MOST_CELLS:,} cells, since it is made dense, "
            f"but got shape {rows.shape}. Reduce it with TruncatedSVD, or pass it in parts."
        )
    return np.asarray(rows.toarray() if issparse(rows) else rows)


class CheckedScore:
    """`score` hands its targets straight to a metric, so they are checked first."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """A classifier's accuracy on these rows, or a regressor's R²."""
        check_unmasked(y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]
