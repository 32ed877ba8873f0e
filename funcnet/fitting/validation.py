"""This runs the model outside training, on held-out rows or a sample, and stops a run early."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import count, repeat
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from funcnet.data.ids import example_in, weights_in
from funcnet.data.parts import Rows, Tables, count_of, typed, types_of
from funcnet.fitting.epochs import Epochs, Verdict, power_of_two
from funcnet.fitting.quoting import blank_batch, key_of_loss
from funcnet.learn.objective import loss_of
from funcnet.learn.state import State
from funcnet.native.compiled import fastest, work_of
from funcnet.native.run.rows import width_of
from funcnet.nets.losses import Loss
from funcnet.symbolic.expression.batch import batched
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import Array, DType, Node, Nodes, rewrite, transform, walk
from funcnet.symbolic.expression.primitives import StandIn, call
from funcnet.symbolic.expression.reductions import contractor, label_sizes
from funcnet.symbolic.loops import scan
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.quote import Expression, kinds_of, record, reused, simplified
from funcnet.symbolic.tracing.trace import blank, current, lift
from funcnet.symbolic.tracing.tracer import Tracer
from funcnet.symbolic.trees import Tree, assemble_tree, leaves

_LARGE = 1 << 18  # multiply-adds, above which BLAS may use threads

_PART = 1 << 20  # numbers in the model's widest array, over the rows of one part
_NEVER_HEADS = ("contract", "variable", "last", "tape")
_BRIEF = 1 << 19  # multiply-adds, below which several epochs share a call
_CALL, _TOGETHER = 1 << 24, 128  # the most multiply-adds, and the most epochs, in such a call


def predicted(f: Expression, weights: Tree, rows: Rows) -> Tree:
    outputs, stacks = batched(f.outputs, example_in(f), count_of(rows))
    given = zip((*weights_in(f), *stacks), leaves((weights, rows)), strict=True)
    known = {x: np.asarray(value, x.dtype) for x, value in given}
    return assemble_tree(f.result, evaluate(_without_blas(outputs), f.captured | known))


@lru_cache(maxsize=64)
def _without_blas(outputs: Nodes) -> Nodes:
    def plain(node: Node) -> Node:
        if node.op != "contract" or math.prod(label_sizes(node).values()) <= _LARGE:
            return node
        return call(StandIn(_by_einsum, (node,)), node.args, node.shape, node.dtype)

    return rewrite(outputs, plain)


def _by_einsum(contraction: Node, a: Array, b: Array) -> Array:
    return contractor(contraction, partial(np.einsum, "sij,sjk->sik"))(a, b)


# From a stack for each array of weights: each epoch's loss, and its predictions if they are wanted.
Validator: TypeAlias = Callable[[list[Array]], Iterator[tuple[float, Array | None]]]


def validator(
    prediction: Expression, loss: Loss, tables: Tables, *, predictions: bool = False
) -> Validator:
    """Return the validator for these rows. `prediction` is the quoted `(weights, example)`."""
    weights, example = weights_in(prediction), example_in(prediction)
    count = count_of(tables.inputs)
    dtype, batch = weights[0].dtype, blank_batch(prediction, tables, count)
    others = [typed(rows, types_of(rows, dtype)) for rows in tables[1:]]
    parts = math.ceil(count / max(1, _PART // width_of(prediction.outputs, example).held))
    cut = example if parts == 1 else _before_the_head(prediction)
    work = work_of(prediction.outputs) * count
    is_brief = parts == 1 and work < _BRIEF and not predictions
    together = power_of_two(min(_TOGETHER, _CALL // max(work, 1))) if is_brief else 1

    def measure(stacks: list[Array], columns: list[Array], others: list[Any]) -> Any:
        def one_epoch(*arrays: Array) -> dict[str, Any]:
            def head(*values: Array) -> Tree:
                known = dict(zip((*weights, *cut), (*arrays, *values), strict=True))
                outputs = _replayed(prediction, prediction.outputs, known)
                return assemble_tree(prediction.result, outputs)

            predicted = all_rows(head, *columns)
            found = {"loss": loss_of(loss, predicted, *others)}
            return found | {"predicted": predicted} if predictions else found

        if together == 1:
            return all_rows(one_epoch, *stacks)
        return scan(lambda _, *arrays: one_epoch(*arrays), {"loss": dtype.type(0)}, *stacks)

    examples = _blanks(weights, together), _blanks(cut, count), list(batch[1:])
    keys = prediction.key(), key_of_loss(loss, prediction, batch), predictions
    measured = _closure(measure, examples, dtype, *keys, cut)
    body = _in_parts(prediction, cut, leaves(tables.inputs), parts)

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
    outputs, first = prediction.outputs, example_in(prediction)[0].newest
    size = max(output.size for output in outputs)

    def is_cut(node: Node) -> bool:
        narrows = any(x.newest >= first and x.size > size for x in node.args)
        return node.newest >= first and (narrows or node.op in _NEVER_HEADS)

    reached = [*outputs, *(arg for node in walk(outputs, is_cut) for arg in node.args)]
    cut = tuple(dict.fromkeys(filter(is_cut, reached)))
    return cut if 0 < len(cut) <= 4 * len(outputs) else outputs


def _in_parts(
    prediction: Expression, cut: Nodes, inputs: list[Array], parts: int
) -> Callable[[list[Array]], list[Array]]:
    """A closure from one epoch's weights to the values of `cut` for all the rows."""
    weights, example, count = weights_in(prediction), example_in(prediction), len(inputs[0])

    def rows_at(chosen: slice) -> list[Array]:
        return [np.asarray(rows[chosen], x.dtype) for rows, x in zip(inputs, example, strict=True)]

    if parts == 1:
        whole = rows_at(slice(None))
        return lambda stacks: whole
    size = math.ceil(count / parts)

    def body(arrays: list[Array], rows: list[Array]) -> Any:
        def one_row(*x: Array) -> dict[int, Array]:
            known = dict(zip(prediction.variables, (*arrays, *x), strict=True))
            return dict(enumerate(_replayed(prediction, cut, known)))

        return all_rows(one_row, *rows)

    examples = [blank(x.shape, x.dtype) for x in weights], _blanks(example, size)
    of_part = _closure(body, examples, weights[0].dtype, prediction.key(), cut)
    columns = [np.empty((count, *node.shape), node.dtype) for node in cut]

    def filled(stacks: list[Array]) -> list[Array]:
        arrays = [stack[0] for stack in stacks]
        for start in range(0, count, size):
            start = min(start, count - size)  # the last part overlaps, to be as long
            for i, values in of_part(arrays, rows_at(slice(start, start + size))).items():
                columns[i][start : start + size] = values
        return columns

    return filled


def _replayed(f: Expression, outputs: Nodes, known: Mapping[Node, Array]) -> list[Any]:
    """Return tracers for some nodes of `f`, given tracers for those that they come from."""

    def recaptured(old: Node, node: Node) -> Node:
        return current().capture(f.captured[old], old.dtype) if old in f.captured else node

    given = {node: lift(value) for node, value in known.items()}
    return list(map(Tracer, transform(outputs, recaptured, known.__contains__, given)))


def _closure(
    f: Callable[..., Any], examples: tuple[Any, ...], dtype: DType, *keys: Hashable
) -> Callable[..., Any]:
    """Trace `f` and compile it at once, so that a run gives the same bits however it is cut."""
    quoted = reused(
        lambda: simplified(record(f, examples, dtype, abstract=True)), *keys, kinds_of(examples)
    )
    return fastest(quoted, math.inf)


def _blanks(nodes: Sequence[Node], rows: int) -> list[Array]:
    return [blank((rows, *node.shape), node.dtype) for node in nodes]


def _padded(stack: Array, length: int) -> Array:
    return stack if len(stack) == length else stack[np.arange(length) % len(stack)]


class Stopping(NamedTuple):
    """Stop once `patience` epochs in a row have beaten the best by no more than `tol`.

    `score(training loss, predictions for the validation rows or None)` is higher for a better
    epoch. Without it, the score is minus the validation loss.

    A `State` holds the best so far, with minus its score as `best_loss`, and counts patience from
    `best_epoch`. To forget the best, go on from a state whose `best_weights` are None.
    """

    patience: int | None = None
    tol: float = 0.0
    score: Callable[[float, Any], float] | None = None


def judged(
    start: State,
    blocks: Iterable[Epochs],
    validate: Validator | None,
    stopping: Stopping,
    *,
    every_state: bool,
) -> Iterator[Epochs]:
    """The epochs until patience runs out, with a verdict on each, or on the last of each block.

    With a score, each has a verdict, but only those have the best weights.
    """
    best, least = start.best_weights, _least_loss(start, validate, stopping)
    best_epoch = last_gain = start.epoch if best is None else start.best_epoch
    patience, tol, score = stopping.patience or math.inf, stopping.tol, stopping.score
    for block in blocks:
        verdicts, held_out = list[Verdict](), list[float]()
        first = block.last - len(block.losses) + 1
        weights_after = block.weights_after()
        measured = validate(block.weights()) if validate else repeat((math.nan, None))
        for epoch, training_loss, (validation_loss, predicted) in zip(
            count(first), block.losses.tolist(), measured
        ):
            held_out.append(validation_loss)
            loss = -score(training_loss, predicted) if score else validation_loss
            if loss < least or math.isnan(least):
                last_gain = last_gain if loss >= least - tol else epoch
                best, least, best_epoch = None, loss, epoch
            over = epoch - last_gain >= patience
            is_shown = every_state or over or epoch == block.last
            if is_shown and best is None:
                best = weights_after(best_epoch)
            if is_shown or score:
                reported = validation_loss if validate else None
                verdicts.append(Verdict(reported, best, least, best_epoch, -loss, over))
            if over:
                yield block.up_to(epoch)._replace(verdicts=verdicts, validation_losses=held_out)
                return
        yield block._replace(verdicts=verdicts, validation_losses=held_out)


def _least_loss(start: State, validate: Validator | None, stopping: Stopping) -> float:
    """Return the best loss so far. A validation loss is taken afresh, as the rows may be new."""
    if start.best_weights is None or start.best_loss is None:
        return math.nan  # which any loss replaces
    if stopping.score or not validate:
        return start.best_loss
    ((loss, _),) = validate([np.asarray(leaf)[None] for leaf in leaves(start.best_weights)])
    return loss
