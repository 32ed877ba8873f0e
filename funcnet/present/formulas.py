"""The formulas of a backpropagation step, and which cells each cell is computed from.

A source is `(array, rows, columns)`. Each of the last two is "i" or "j" for the result's own row
or column, "all", or "weights" for all but the bias row.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcnet.nets.activations import Activation, identity, relu, sigmoid, softmax, tanh
from funcnet.nets.losses import Loss, cross_entropy
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import walk
from funcnet.symbolic.quote import quote

Source = tuple[str, str, str]

# How the textbook writes these slopes. The numbers always come from the derivative rules.
_SLOPES = [(tanh, "(1 - {H} * {H})"), (np.tanh, "(1 - {H} * {H})"), (sigmoid, "{H} * (1 - {H})")]
_SLOPES += [(relu, "({H} > 0)"), (identity, "1")]


class Formula(NamedTuple):
    result: str
    text: str
    meaning: str
    sources: list[Source]


def output_names(depth: int) -> list[str]:
    """What each layer is given, and lastly what the network gives."""
    return ["X", *(["H"] if depth == 2 else (f"H{k}" for k in range(1, depth))), "P"]


def name_of(f: Any, otherwise: str) -> str:
    name = getattr(f, "__name__", "<lambda>")
    return otherwise if name == "<lambda>" else str(name)[:60]


def _acts_on_each(activation: Activation, width: int) -> bool:
    """Whether each output depends on its own score alone."""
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
        "Backward": list(_backward(activations, spans, loss)),
        "Step": [_step(k, rate) for k in layers],
        "Check": [_check(k) for k in layers],
    }


def _forward(activations: Sequence[Activation], spans: list[str], loss: Loss) -> Iterator[Formula]:
    names = output_names(len(activations))
    for k, (f, span) in enumerate(zip(activations, spans, strict=True), 1):
        A, W, Z = f"ones({names[k - 1]})", f"W{k}", f"Z{k}"
        meaning = "Scores: each row times each neuron's weights. The 1s pick up the bias."
        yield Formula(Z, f"{A} @ {W}", meaning, [(A, "i", "all"), (W, "all", "j")])
        meaning = "The network's predictions." if names[k] == "P" else f"What layer {k} passes on."
        yield Formula(names[k], f"{name_of(f, f'f{k}')}({Z})", meaning, [(Z, "i", span)])
    meaning = "How far the predictions are from the targets, as one number."
    both = [("P", "all", "all"), ("Y", "all", "all")]
    yield Formula("loss", f"{name_of(loss, 'loss')}(P, Y)", meaning, both)


def _backward(activations: Sequence[Activation], spans: list[str], loss: Loss) -> Iterator[Formula]:
    depth, names = len(activations), output_names(len(activations))
    for k in range(depth, 0, -1):
        A, D = f"ones({names[k - 1]})", f"D{k}"
        if k < depth:
            yield _passed_back(k, activations[k - 1], names[k], spans[k - 1])
        else:
            meaning = "Blame: how fast the loss grows with each score of the last layer."
            usual = activations[-1] is softmax and loss is cross_entropy
            text, span = ("(P - Y) / rows", "j") if usual else (f"d loss / d Z{k}", "all")
            sources = [("P" if usual else f"Z{k}", "i", span), ("Y", "i", span)]
            yield Formula(D, text, meaning, sources)
        meaning = (
            "The gradient: each weight's input times its neuron's blame, summed over the rows."
        )
        yield Formula(f"G{k}", f"{A}.T @ {D}", meaning, [(A, "all", "i"), (D, "all", "j")])


def _passed_back(k: int, f: Activation, H: str, span: str) -> Formula:
    D, W, Z, name = f"D{k + 1}", f"W{k + 1}", f"Z{k}", name_of(f, f"f{k}")
    known = next((slope.format(H=H) for other, slope in _SLOPES if other is f), None)
    slope = f"* {known or f'slope({name})({Z})'}" if span == "j" else f"@ jacobian({name})({Z})"
    rows = "j" if span == "j" else "weights"
    sources = [(D, "i", "all"), (W, rows, "all"), (H if known else Z, "i", span)]
    meaning = "Blame goes back along the weights, and through the activation's slope."
    return Formula(f"D{k}", f"({D} @ {W}[:-1].T) {slope}", meaning, sources[: 3 - (f is identity)])


def _step(k: int, rate: float) -> Formula:
    meaning = "New weights: each moves a little against its gradient."
    sources = [(f"W{k}", "i", "j"), (f"G{k}", "i", "j")]
    return Formula(f"V{k}", f"W{k} - {rate:g} * G{k}", meaning, sources)


def _check(k: int) -> Formula:
    meaning = f"Finite differences: nudge one weight both ways, and watch the loss. Compare G{k}."
    text = f"(loss(W{k} + dx) - loss(W{k} - dx)) / (2 * dx)"
    return Formula(f"N{k}", text, meaning, [(f"G{k}", "", ""), (f"W{k}", "i", "j")])
