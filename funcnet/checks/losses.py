"""This hands predictions and targets to a loss, which must never broadcast rows against rows."""

from collections.abc import Callable
from functools import lru_cache
from itertools import count
from typing import Any, TypeAlias

import numpy as np

from funcnet.checks.guards import function
from funcnet.checks.targets import as_vector
from funcnet.data.models import DICT_ADVICE
from funcnet.data.parts import Rows, at, count_of, each_part, typed, types_of
from funcnet.symbolic.errors import CheckError, TraceError
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import DOUBLE, Array, Node, Nodes, walk
from funcnet.symbolic.numbers import as_floats
from funcnet.symbolic.quote import record, simplified
from funcnet.symbolic.tracing.calls import Scope, call, tracers
from funcnet.symbolic.tracing.rows import map_parts
from funcnet.symbolic.tracing.trace import Trace
from funcnet.symbolic.trees import Tree, leaves, map_leaves, structure_of

Loss: TypeAlias = Callable[[Any, Any], Any]

_AT_A_TIME = 1 << 16  # numbers
_SAMPLED, _PROBED = 8, 256  # rows


def paired(loss: Loss, predicted: Any, expected: Rows, *, trusted: bool = False) -> Array:
    """The loss of all the rows, with a single column as a vector. A `trusted` one is our own."""
    predicted, expected = _as_columns(predicted), each_part(as_vector, expected)
    for source, rows in (("the closure returns", predicted), ("the targets are", expected)):
        if trusted and isinstance(rows, dict):
            raise TypeError(
                f"Expected one array for {loss.__name__}, but {source} a dict of "
                f"{list(rows)}. Pass a loss of your own, which reads them by name."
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


def check_has_targets(targets: Any, has_loss: bool) -> None:
    if targets is None and has_loss:
        raise ValueError(
            "Expected no loss with targets=None, where the closure returns its example's loss. "
            "Leave the loss out, or pass targets for it."
        )


def own_losses(predicted: Any) -> Array:
    """Return each row's loss, which with no targets is what the closure gave for it."""
    if isinstance(predicted, dict) or predicted.size != len(predicted):
        came = (
            f"a dict of {list(predicted)}" if isinstance(predicted, dict) else predicted.shape[1:]
        )
        raise ValueError(
            f"With targets=None, expected the closure to return its example's loss as one number, "
            f"but it returns {came}. Add the terms up, or pass targets."
        )
    return as_floats(predicted).reshape(-1)


def _as_columns(predicted: Any) -> Any:
    return map_parts(lambda rows: as_vector(as_floats(rows)), predicted)


def _check_rows_stay_apart(loss: Loss, predicted: Any, expected: Rows) -> None:
    """Refuse a loss that mixes different rows.

    Trace the loss on a number of rows that no other axis has, and see where that number goes.
    """
    arrays, heads = leaves((predicted, expected)), len(leaves(predicted))
    others = {1, *(n for x in arrays for n in x.shape[1:])}
    rows, dtype = next(n for n in count(len(arrays[0])) if n not in others), arrays[0].dtype
    shapes, wanted = map_leaves(np.shape, predicted), map_leaves(np.shape, expected)
    message = (
        f"The loss broadcasts predictions of shape {shapes} against targets of shape "
        f"{wanted}, so that it compares different rows. A single column arrives as a "
        "vector. Give the model's outputs and the targets the same shape."
    )
    with Scope(dtype, Trace(dtype)) as scope:
        blanks = (np.zeros((rows, *x.shape[1:]), x.dtype) for x in arrays)
        variables = tuple(scope.variable(blank, example=True) for blank in blanks)
        arguments: Any = tracers(structure_of((predicted, expected)), variables)
        try:
            outputs = call(loss, *arguments).outputs
        except (TraceError, CheckError):
            return
        except ValueError as error:
            if "unpack" in str(error) and len(arrays) == 2 and len(others) > 1:
                raise _rows_for_outputs(shapes) from None
            if "broadcast" in str(error) and shapes != wanted:
                raise ValueError(message) from None
            return
    if len(arrays[0]) > 1 and _picks_rows(outputs, variables[0]):
        raise _rows_for_outputs(shapes)
    if _crosses_rows(outputs, variables[heads].newest):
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
def _crosses_rows(outputs: Nodes, first_target: int) -> bool:
    """Whether a prediction alone meets a target alone, and each is repeated to fit the other."""

    def crosses(node: Node) -> bool:
        repeated = (x for x in node.args if x.size < node.size and x.oldest == x.newest)
        return node.op in ELEMENTWISE and len({x.newest < first_target for x in repeated}) == 2

    return any(map(crosses, walk(outputs)))


def check_values(loss: Loss, predict: Callable[[Any], Any], inputs: Rows, y: Rows) -> None:
    """Run the loss on every target and a few outputs, since compiled code drops its checks."""
    sample = _sampled(predict, inputs)
    arrays = leaves(sample)
    if isinstance(y, np.ndarray) and y.ndim == 1 and y.dtype.kind in "biu":
        y = np.unique(y).repeat(2)  # labels are few; a single row might be taken for an example
    step = max(2, _AT_A_TIME // sum(x[0].size for x in arrays))
    for start in range(0, count_of(y), step):
        part = typed(at(y, slice(start, start + step)), types_of(y, arrays[0].dtype))
        try:
            with np.errstate(all="ignore"):
                loss(_as_columns(_repeated(sample, count_of(part))), each_part(as_vector, part))
        except CheckError:
            raise
        except (ValueError, IndexError, TypeError):
            return  # a loss that works only when traced, or on a batch; it has run as such already


def check_mean_over_rows(
    losses: Loss, predict: Callable[[Any], Any], inputs: Rows, y: Rows
) -> None:
    """Refuse a loss that isn't the mean of each row's own, since its rows can't be weighted.

    `losses` gives both numbers. Starting weights may predict one value for every row, and so hide
    the difference, so arbitrary predictions are tried too.
    """
    totals = [part.reshape(len(part), -1).sum(axis=1) for part in leaves(y)]
    rows = [end for total in totals for end in (total.argmin(), total.argmax())]
    rows += range(0, count_of(y), -(-count_of(y) // _PROBED))
    own = map_leaves(np.float64, _repeated(_sampled(predict, inputs), len(rows)))
    arbitrary = map_leaves(lambda x: np.random.default_rng(0).uniform(0.05, 0.95, x.shape), own)
    expected = typed(at(y, rows), types_of(y, DOUBLE))
    both = simplified(record(losses, (own, expected), DOUBLE, abstract=True))
    for whole, mean in np.array([both(each, expected) for each in (own, arbitrary)]).tolist():
        if abs(whole - mean) > 1e-9 * (abs(whole) + abs(mean)) + 1e-14:
            raise ValueError(
                f"Expected a loss that is a mean over rows, for sample_weight to weigh, but on "
                f"{len(rows)} rows this one is {whole:.6g}, and their own losses average "
                f"{mean:.6g}. Train on the mean itself, such as mean_squared_error for its root; "
                "or put the weights in a column of the targets, and use them in the loss."
            )


def _sampled(predict: Callable[[Any], Any], inputs: Rows) -> Tree:
    """`predict` of a few rows, with no 0 in them, lest they be taken for one-hot rows."""
    sample = each_part(
        as_floats, predict(at(inputs, slice(0, None, -(-count_of(inputs) // _SAMPLED))))
    )
    return map_leaves(lambda x: np.where(x == 0, 1e-30, x), sample)


def _repeated(sample: Tree, rows: int) -> Tree:
    return map_leaves(lambda x: np.resize(x, (rows, *x.shape[1:])), sample)
