"""Handing predictions and targets to a loss, which must never broadcast rows against rows."""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from funcnet.checks.models import DICT_ADVICE
from funcnet.checks.options import function
from funcnet.checks.targets import as_vector
from funcnet.symbolic.errors import CheckError, TraceError
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, walk
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.quote import quoted
from funcnet.symbolic.tracing.calls import Scope, call, tracers
from funcnet.symbolic.tracing.trace import Trace
from funcnet.symbolic.trees import Tree, leaves, map_leaves, structure_of

Loss: TypeAlias = Callable[[Array, Array], Any]

_AT_A_TIME = 1 << 16  # numbers
_SAMPLED, _PROBED = 8, 256  # rows


def paired(loss: Loss, predicted: Any, expected: Array, *, trusted: bool = False) -> Array:
    """The loss of all the rows, with a single column as a vector. A `trusted` one is our own."""
    predicted, expected = _as_columns(predicted), as_vector(expected)
    if trusted and isinstance(predicted, dict):
        raise TypeError(
            f"Expected one array for {loss.__name__}, but the closure returns a dict of "
            f"{list(predicted)}. Pass a loss of your own, which reads them by name."
        )
    if not trusted:
        function("loss", loss, "mean_squared_error")
        _check_rows_stay_apart(loss, predicted, expected)
    value = loss(predicted, expected)
    if value is None or np.size(value) != 1:
        raise ValueError(
            f"Expected the loss to give one number, but it gave shape {np.shape(value)}. "
            "Return np.mean of the rows' losses."
        )
    number: Array = np.reshape(value, ()) if np.ndim(value) else value
    return number


def _as_columns(predicted: Any) -> Any:
    if isinstance(predicted, dict):
        return {name: _as_columns(rows) for name, rows in predicted.items()}
    return as_vector(as_floats(predicted))


def _check_rows_stay_apart(loss: Loss, predicted: Any, expected: Array) -> None:
    """Trace the loss on a number of rows that no other axis has, and see where that number goes."""
    arrays = [*leaves(predicted), expected]
    others = {1, *(n for x in arrays for n in x.shape[1:])}
    rows, dtype = next(n for n in count(len(expected)) if n not in others), arrays[0].dtype
    shapes = map_leaves(np.shape, predicted)
    message = (
        f"The loss broadcasts predictions of shape {shapes} against targets of shape "
        f"{expected.shape}, so that it compares different rows. A single column arrives as a "
        "vector. Give the model's outputs and the targets the same shape."
    )
    with Scope(dtype, Trace(dtype)) as scope:
        blanks = (np.zeros((rows, *x.shape[1:]), dtype) for x in arrays)
        variables = tuple(scope.variable(blank, example=True) for blank in blanks)
        arguments: Any = tracers(structure_of((predicted, expected)), variables)
        try:
            outputs = call(loss, *arguments).outputs
        except (TraceError, CheckError):
            return
        except ValueError as error:
            if "unpack" in str(error) and len(arrays) == 2 and len(others) > 1:
                raise _rows_for_outputs(shapes) from None
            if "broadcast" in str(error) and shapes != expected.shape:
                raise ValueError(message) from None
            return
    if len(expected) > 1 and _picks_rows(outputs, variables[0]):
        raise _rows_for_outputs(shapes)
    if any(_crosses_rows(outputs, (x, variables[-1])) for x in variables[:-1]):
        raise ValueError(message)


def _rows_for_outputs(shape: Tree) -> Exception:
    return ValueError(
        f"The loss takes single rows of the predictions, which have shape {shape}: out[0] is the "
        f"first example, not the model's first output. {DICT_ADVICE} Or write out[:, 0]."
    )


@lru_cache(maxsize=64)
def _picks_rows(outputs: Nodes, predicted: Node) -> bool:
    """Whether only some rows of the predictions are read, one at a time."""
    users = [node for node in walk(outputs) if predicted in node.args]
    picked = {node.params[0] for node in users if node.op == "slice"}
    singly = all(node.op == "slice" and node.shape[0] == 1 for node in users)
    return singly and 0 < len(picked) < predicted.shape[0]


@lru_cache(maxsize=64)
def _crosses_rows(outputs: Nodes, variables: Nodes) -> bool:
    """Whether predictions alone meet targets alone, and each is repeated to fit the other."""
    sides = {(x.newest, x.newest) for x in variables}

    def crosses(node: Node) -> bool:
        repeated = {(x.oldest, x.newest) for x in node.args if x.size < node.size}
        return node.op in ELEMENTWISE and sides <= repeated

    return any(map(crosses, walk(outputs)))


def check_values(loss: Loss, predict: Callable[[Array], Any], inputs: Array, y: Array) -> None:
    """A loss's checks vanish from compiled code. Here they see every target, and a few outputs."""
    sample = _sampled(predict, inputs)
    arrays = leaves(sample)
    step = max(2, _AT_A_TIME // sum(x[0].size for x in arrays))
    for start in range(0, len(y), step):
        part = as_floats(y[start : start + step], arrays[0].dtype)
        try:
            with np.errstate(all="ignore"):
                loss(_as_columns(_repeated(sample, len(part))), as_vector(part))
        except CheckError:
            raise
        except (ValueError, IndexError, TypeError):
            return  # a loss that works only when traced, or on a batch; it has run as such already


def check_mean_over_rows(
    losses: Callable[[Any, Array], Any], predict: Callable[[Array], Any], inputs: Array, y: Array
) -> None:
    """Rows can be weighted only if the loss is the mean of what each row loses alone.

    `losses` gives both numbers. Starting weights may predict one value for every row, and so hide
    the difference, so arbitrary predictions are tried too.
    """
    totals = y.reshape(len(y), -1).sum(axis=1)
    rows = [totals.argmin(), totals.argmax(), *range(0, len(y), -(-len(y) // _PROBED))]
    own = map_leaves(np.float64, _repeated(_sampled(predict, inputs), len(rows)))
    arbitrary = map_leaves(lambda x: np.random.default_rng(0).uniform(0.05, 0.95, x.shape), own)
    expected = y[rows].astype(float)
    both = quoted(losses, (own, expected), blind=True)
    for whole, mean in np.array([both(each, expected) for each in (own, arbitrary)]).tolist():
        if abs(whole - mean) > 1e-9 * (abs(whole) + abs(mean)) + 1e-14:
            raise ValueError(
                f"Expected a loss that is a mean over rows, for sample_weight to weigh, but on "
                f"{len(rows)} rows this one is {whole:.6g}, and their own losses average "
                f"{mean:.6g}. Train on the mean itself, such as mean_squared_error for its root; "
                "or put the weights in a column of the targets, and use them in the loss."
            )


def _sampled(predict: Callable[[Array], Any], inputs: Array) -> Tree:
    """Predictions for a few rows, with no 0 in them, lest they be taken for one-hot rows."""
    predictions = map(predict, as_floats(inputs[:: -(-len(inputs) // _SAMPLED)]))
    sample = map_leaves(lambda *rows: as_floats(np.stack(rows)), *predictions)
    return map_leaves(lambda x: np.where(x == 0, 1e-30, x), sample)


def _repeated(sample: Tree, rows: int) -> Tree:
    return map_leaves(lambda x: np.resize(x, (rows, *x.shape[1:])), sample)
