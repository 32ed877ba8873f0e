"""This checks an estimator's tables, scales its targets, and folds scales into its weights."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_regressor
from sklearn.utils.validation import validate_data

from funcnet.data.scaling import Scale, moments_of
from funcnet.data.tables import check_no_times
from funcnet.symbolic.expression.nodes import DOUBLE, SINGLE, Array

_MOST_CELLS = 1 << 30  # of a sparse matrix, which is made dense

_MOST_SHRUNK = 30  # times. With a unit smaller still, a far target's loss would seem to diverge.


def checked_examples(e: Any, X: Any, y: Any, fresh: bool) -> tuple[Array, Array]:
    """Dense rows of floats, and their targets. If `fresh`, the estimator notes their columns."""
    if not fresh and _is_clean(e, X) and _is_finite(y, "biuf") and y.shape == X.shape[:1]:
        return X, y
    check_unmasked(X=X, y=y)
    check_no_times("X", X)
    if is_regressor(e):
        check_no_times("y", y)
    options = {"multi_output": True, "y_numeric": is_regressor(e), "reset": fresh}
    x, y = validate_data(e, X, y, accept_sparse="csr", dtype=(DOUBLE, SINGLE), **options)
    return _dense(x), _dense(y)


def checked_inputs(e: Any, X: Any) -> Array:
    if _is_clean(e, X):
        return np.asarray(X)
    check_unmasked(X=X)
    check_no_times("X", X)
    return _dense(validate_data(e, X, accept_sparse="csr", reset=False))


def _is_clean(e: Any, X: Any) -> bool:
    """Whether scikit-learn's checks would pass `X` as it is. They take longer than a step does."""
    fits = _is_finite(X, "f") and X.dtype in (DOUBLE, SINGLE) and X.shape[1:] == (e.n_features_in_,)
    return fits and not hasattr(e, "feature_names_in_")


def _is_finite(x: Any, kinds: str) -> bool:
    is_plain = type(x) is np.ndarray and x.dtype.kind in kinds and x.size
    return bool(is_plain and np.isfinite(x).all())


def check_unmasked(**tables: Any) -> None:
    """Refuse masked cells, since scikit-learn would use the values beneath the mask."""
    for name, table in tables.items():
        if any(map(np.ma.is_masked, _arrays_in(table))):
            raise ValueError(
                f"Expected a value in every cell of {name}, but some are masked. Drop those rows, "
                "or pass .filled(np.nan) through an imputer, such as SimpleImputer."
            )


def _arrays_in(table: Any) -> list[Any]:
    parts = table if isinstance(table, (list, tuple)) else [table]
    return [part for part in parts if isinstance(part, np.ma.MaskedArray)]


def _dense(rows: Any) -> Array:
    if issparse(rows) and rows.shape[0] * rows.shape[1] > _MOST_CELLS:
        raise ValueError(
            f"Expected a sparse matrix of at most {_MOST_CELLS:,} cells, since it is made dense, "
            f"but got shape {rows.shape}. Reduce it with TruncatedSVD, or pass it in parts."
        )
    return np.asarray(rows.toarray() if issparse(rows) else rows)


class CheckedScore:
    """A mixin that checks the targets of `score`, which go straight to a metric."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """A classifier's accuracy on these rows, or a regressor's R²."""
        check_unmasked(y=y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]


def unscaled(columns: int) -> Scale:
    return Scale(np.zeros(columns), np.ones(columns))


def winsorized(y: Array, weights: Array | None) -> Array:
    """The targets to take a scale from: far ones are clipped, and the rest shrunk to match.

    A unit set by a few far targets would make every step too coarse for the others, and every
    gain on them smaller than `tol`. Far targets also shake the steps, which calls for finer ones.
    """
    low, high = np.quantile(y, [0.05, 0.95], axis=0, weights=weights, method="inverted_cdf")
    reach = np.where(high > low, high - low, np.inf)
    clipped: Array = np.clip(y, low - reach, high + reach)
    if (clipped == y).all():
        return y
    bulk, whole = moments_of(clipped, weights), moments_of(y, weights)
    share = np.divide(bulk.variance, whole.variance, np.ones(len(low)), where=bulk.variance > 0)
    factor = np.maximum(share**0.25, 1 / (_MOST_SHRUNK * share**0.5))
    shrunk: Array = bulk.mean + (clipped - bulk.mean) * factor
    return shrunk


def folded(matrices: list[Array], inputs: Scale, outputs: Scale) -> list[Array]:
    """Matrices for raw inputs and outputs, from those for standard ones."""
    matrices = [np.array(matrix, float) for matrix in matrices]
    first, last = matrices[0], matrices[-1]
    first[:-1] /= inputs.unit[:, None]
    first[-1] -= inputs.shift @ first[:-1]
    last *= outputs.unit
    last[-1] += outputs.shift
    return matrices


def unfolded(matrices: list[Array], inputs: Scale, outputs: Scale, unused: Array) -> list[Array]:
    """The inverse of `folded`. Constant columns get their weights from `unused`."""
    matrices = [np.array(matrix, float) for matrix in matrices]
    first, last, live = matrices[0], matrices[-1], np.isfinite(inputs.unit)
    last[-1] -= outputs.shift
    last /= outputs.unit
    first[-1] += inputs.shift @ first[:-1]
    first[:-1] *= np.where(live, inputs.unit, 0)[:, None]
    first[:-1][~live] = unused[:-1][~live]
    return matrices
