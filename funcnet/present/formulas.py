"""This writes the formulas of a backpropagation step, and says which cells each cell comes from.

A source is `(array, rows, columns)`. Each of the last two is "i" or "j" for the result's own row
or column, "all", "none", or "weights" for all but the bias row.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcnet.nets.activations import Activation, identity, relu, sigmoid, softmax, tanh
from funcnet.nets.losses import (
    Loss,
    binary_cross_entropy,
    cross_entropy,
    huber,
    mean_absolute_error,
    mean_squared_error,
)
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import walk
from funcnet.symbolic.quote import quote

Source = tuple[str, str, str]

DX = 1e-5

# How the textbook writes these slopes. The numbers always come from the derivative rules.
_SLOPES: list[tuple[Activation, str]] = [
    (tanh, "(1 - {H} * {H})"),
    (np.tanh, "(1 - {H} * {H})"),
    (sigmoid, "{H} * (1 - {H})"),
    (relu, "({H} > 0)"),
    (identity, "1"),
]
_ERRORS: list[tuple[Loss, str]] = [
    (mean_squared_error, "2 * (P - Y)"),
    (mean_absolute_error, "sign(P - Y)"),
    (huber, "clip(P - Y, -1, 1)"),
]


class Formula(NamedTuple):
    result: str
    text: str
    meaning: str
    sources: list[Source]
    product: str = ""  # the part of the text that is a sum of products of the first two sources


def output_names(depth: int) -> list[str]:
    """Return the names of what each layer is given, and lastly of what the network gives."""
    return ["X", *(["H"] if depth == 2 else (f"H{k}" for k in range(1, depth))), "P"]


def name_of(f: Any, otherwise: str) -> str:
    name = getattr(f, "__name__", "<lambda>")
    return otherwise if name == "<lambda>" else str(name)[:60]


def is_from_scores(last: Activation, loss: Loss) -> bool:
    """Return whether the loss undoes the last activation, and so is computed from the scores."""
    return (last, loss) in ((softmax, cross_entropy), (sigmoid, binary_cross_entropy))


def _acts_on_each(activation: Activation, width: int) -> bool:
    """Return whether each output depends on its own score alone."""
    try:
        nodes = walk(quote(activation, np.ones(width)).outputs)
    except TraceError:
        return False
    return all(node.op in ELEMENTWISE or node.op == "cast" or not node.args for node in nodes)


def formulas(
    activations: Sequence[Activation], widths: Sequence[int], loss: Loss, rate: float
) -> dict[str, list[Formula]]:
    spans = [
        "j" if _acts_on_each(f, n) else "all" for f, n in zip(activations, widths, strict=True)
    ]
    layers = range(1, len(activations) + 1)
    return {
        "Forward": list(_forward(activations, spans, loss)),
        "Backward": list(_backward(activations, spans, loss, widths[-1])),
        "Step": [_step(k, rate) for k in layers],
        "Check": [_check(k) for k in layers],
    }


def _forward(activations: Sequence[Activation], spans: list[str], loss: Loss) -> Iterator[Formula]:
    names = output_names(len(activations))
    for k, (f, span) in enumerate(zip(activations, spans, strict=True), 1):
        A, W, Z = f"ones({names[k - 1]})", f"W{k}", f"Z{k}"
        meaning = "Scores: each row times each neuron's weights. The 1s pick up the bias."
        text = f"{A} @ {W}"
        yield Formula(Z, text, meaning, [(A, "i", "all"), (W, "all", "j")], text)
        meaning = "The network's predictions." if names[k] == "P" else f"What layer {k} passes on."
        yield Formula(names[k], f"{name_of(f, f'f{k}')}({Z})", meaning, [(Z, "i", span)])
    meaning = "How far the predictions are from the targets, as one number."
    both = [("P", "all", "all"), ("Y", "all", "all")]
    yield Formula("loss", f"{name_of(loss, 'loss')}(P, Y)", meaning, both)


def _backward(
    activations: Sequence[Activation], spans: list[str], loss: Loss, width: int
) -> Iterator[Formula]:
    depth, names = len(activations), output_names(len(activations))
    for k in range(depth, 0, -1):
        A, D = f"ones({names[k - 1]})", f"D{k}"
        if k < depth:
            yield _passed_back(k, activations[k - 1], names[k], spans[k - 1])
        else:
            yield _first_blame(k, activations[-1], spans[-1], loss, width)
        meaning = (
            "The gradient: each weight's input times its neuron's blame, summed over the rows."
        )
        text = f"{A}.T @ {D}"
        yield Formula(f"G{k}", text, meaning, [(A, "all", "i"), (D, "all", "j")], text)


def _first_blame(k: int, f: Activation, span: str, loss: Loss, width: int) -> Formula:
    D, Z = f"D{k}", f"Z{k}"
    meaning = "Blame: how fast the loss grows with each score of the last layer."
    count = "rows" if width == 1 or loss is cross_entropy else "(rows * columns)"
    own = [("P", "i", "j"), ("Y", "i", "j")]
    if is_from_scores(f, loss):
        return Formula(D, f"(P - Y) / {count}", meaning, own)
    error = next((text for other, text in _ERRORS if other is loss), None)
    if error and span == "j":
        slope, read = _slope(k, f, "P")
        text = f"{error} / {count}" + f" * {slope}" * (f is not identity)
        return Formula(D, text, meaning, own + [(Z, "i", "j")] * (read == Z))
    # A loss of the user's own may tie each row to every other.
    rows = "i" if error or loss in (cross_entropy, binary_cross_entropy) else "all"
    return Formula(D, f"d loss / d {Z}", meaning, [(Z, rows, "all"), ("Y", rows, "all")])


def _passed_back(k: int, f: Activation, H: str, span: str) -> Formula:
    D, W, (slope, read) = f"D{k + 1}", f"W{k + 1}", _slope(k, f, H)
    through = f"* {slope}" if span == "j" else f"@ jacobian({name_of(f, f'f{k}')})(Z{k})"
    rows = "j" if span == "j" else "weights"
    sources = [(D, "i", "all"), (W, rows, "all")] + [(read, "i", span)] * (f is not identity)
    meaning = "Blame goes back along the weights, and through the activation's slope."
    product = f"{D} @ {W}[:-1].T"
    return Formula(f"D{k}", f"({product}) {through}", meaning, sources, product * (span == "j"))


def _slope(k: int, f: Activation, H: str) -> tuple[str, str]:
    """Return the slope of an activation that acts on each score, and the array that it reads."""
    known = next((slope.format(H=H) for other, slope in _SLOPES if other is f), None)
    return (known, H) if known else (f"slope({name_of(f, f'f{k}')})(Z{k})", f"Z{k}")


def _step(k: int, rate: float) -> Formula:
    meaning = "New weights: each moves a little against its gradient."
    sources = [(f"W{k}", "i", "j"), (f"G{k}", "i", "j")]
    return Formula(f"V{k}", f"W{k} - {rate:g} * G{k}", meaning, sources)


def _check(k: int) -> Formula:
    meaning = (
        f"Finite differences: nudge one weight both ways, and watch the loss. Compare G{k}. "
        f"dx is {DX:.5f}, times the weight's size if that is above 1."
    )
    text = f"(loss(W{k} + dx) - loss(W{k} - dx)) / (2 * dx)"
    return Formula(f"N{k}", text, meaning, [(f"G{k}", "none", "none"), (f"W{k}", "i", "j")])
