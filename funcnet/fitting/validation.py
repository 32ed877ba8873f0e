"""The loss on held-out rows. The model may see them in parts, but the loss sees all at once."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any, TypeAlias

import numpy as np

from funcnet.checks.ids import simplified
from funcnet.fitting.quoting import blank
from funcnet.learn.objective import loss_of
from funcnet.native.choice import work_of
from funcnet.native.compiled import fastest
from funcnet.nets.losses import Loss
from funcnet.symbolic.expression.nodes import Array, DType, Node, Nodes, walk, with_args
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.quote import Expression, record
from funcnet.symbolic.tracing.trace import current, lift
from funcnet.symbolic.tracing.tracer import Tracer
from funcnet.symbolic.trees import Tree, assemble_tree

_PART = 1 << 20  # numbers in the model's widest array, over the rows of one part
_BRIEF, _TOGETHER = 1 << 19, 16  # for so few multiply-adds, so many epochs share a call

# From a stack for each array of weights: each epoch's loss, and its predictions if they are wanted.
Validator: TypeAlias = Callable[[list[Array]], Iterator[tuple[float, Array | None]]]


def validator(
    prediction: Expression, loss: Loss, tables: Sequence[Array], *, predictions: bool = False
) -> Validator:
    """`prediction` is the quoted `(weights, example)`, and `tables` are as in training."""
    *weights, row = prediction.variables
    dtype = weights[0].dtype
    inputs, others = tables[0], [np.asarray(table, dtype) for table in tables[1:]]
    width = max(node.size for node in [row, *walk(prediction.outputs)] if node.newest == row.newest)
    parts = math.ceil(len(inputs) / max(1, _PART // width))
    cut = (row,) if parts == 1 else _before_the_head(prediction)
    brief = parts == 1 and work_of(prediction.outputs) * len(inputs) < _BRIEF
    together = _TOGETHER if brief and not predictions else 1

    def measure(stacks: list[Array], columns: list[Array], others: list[Array]) -> Any:
        def one_epoch(*arrays: Array) -> dict[str, Any]:
            def head(*values: Array) -> Tree:
                known = dict(zip((*weights, *cut), (*arrays, *values), strict=True))
                outputs = _replayed(prediction, prediction.outputs, known)
                return assemble_tree(prediction.result, outputs)

            predicted = all_rows(head, *columns)
            found = {"loss": loss_of(loss, predicted, *others)}
            return found | {"predicted": predicted} if predictions else found

        return all_rows(one_epoch, *stacks)

    examples = _blanks(weights, together), _blanks(cut, len(inputs))
    measured = _closure(measure, (*examples, [blank(x.shape, dtype) for x in others]), dtype)
    body = _in_parts(prediction, cut, inputs, parts)

    def validate(stacks: list[Array]) -> Iterator[tuple[float, Array | None]]:
        for at in range(0, len(stacks[0]), together):
            group = [_padded(stack[at : at + together], together) for stack in stacks]
            found = measured(group, body(group), others)
            losses = found["loss"][: len(stacks[0]) - at].tolist()
            yield from zip(losses, found.get("predicted", repeat(None)), strict=False)

    return validate


def _before_the_head(prediction: Expression) -> Nodes:
    """Where to cut a model, so that its last, narrow operations are simplified with the loss.

    The log of a softmax then stays finite, as it does in training.
    """
    outputs, newest = prediction.outputs, prediction.variables[-1].newest
    size = max(output.size for output in outputs)

    def is_cut(node: Node) -> bool:
        narrows = any(x.newest == newest and x.size > size for x in node.args)
        return node.newest == newest and (narrows or node.op in ("contract", "variable"))

    reached = [*outputs, *(arg for node in walk(outputs, is_cut) for arg in node.args)]
    cut = tuple(dict.fromkeys(filter(is_cut, reached)))
    return cut if 0 < len(cut) <= 4 * len(outputs) else outputs


def _in_parts(
    prediction: Expression, cut: Nodes, inputs: Array, parts: int
) -> Callable[[list[Array]], list[Array]]:
    """A closure from one epoch's weights to the values of `cut` for all the rows."""
    *weights, row = prediction.variables
    if parts == 1:
        whole = [np.asarray(inputs, row.dtype)]
        return lambda stacks: whole
    size = math.ceil(len(inputs) / parts)

    def body(arrays: list[Array], rows: Array) -> Any:
        def one_row(x: Array) -> dict[int, Array]:
            known = dict(zip(prediction.variables, (*arrays, x), strict=True))
            return dict(enumerate(_replayed(prediction, cut, known)))

        return all_rows(one_row, rows)

    examples = [blank(x.shape, x.dtype) for x in weights], *_blanks([row], size)
    of_part = _closure(body, examples, weights[0].dtype)
    columns = [np.empty((len(inputs), *node.shape), node.dtype) for node in cut]

    def filled(stacks: list[Array]) -> list[Array]:
        arrays = [stack[0] for stack in stacks]
        for start in range(0, len(inputs), size):
            start = min(start, len(inputs) - size)  # the last part overlaps, to be as long
            part = np.asarray(inputs[start : start + size], row.dtype)
            for i, values in of_part(arrays, part).items():
                columns[i][start : start + size] = values
        return columns

    return filled


def _replayed(f: Expression, outputs: Nodes, known: Mapping[Node, Array]) -> list[Any]:
    """Some nodes of `f` in the running trace, given tracers for those that they come from."""
    new = {node: lift(value) for node, value in known.items()}
    for node in walk(outputs, known.__contains__):
        if node in f.captured:
            new[node] = current().capture(f.captured[node], node.dtype)
        else:
            new[node] = with_args(node, tuple(new[arg] for arg in node.args))
    return [Tracer(new[node]) for node in outputs]


def _closure(f: Callable[..., Any], examples: tuple[Any, ...], dtype: DType) -> Callable[..., Any]:
    """A run may go on for any number of epochs, and must give the same bits however it is cut."""
    return fastest(simplified(record(f, examples, dtype, blind=True)), math.inf)


def _blanks(nodes: Sequence[Node], rows: int) -> list[Array]:
    return [blank((rows, *node.shape), node.dtype) for node in nodes]


def _padded(stack: Array, length: int) -> Array:
    return stack if len(stack) == length else np.resize(stack, (length, *stack.shape[1:]))
