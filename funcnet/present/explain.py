"""`explain`: backpropagation under a microscope, as one HTML file."""

import html
import json
import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from funcnet.checks.data import examples
from funcnet.checks.options import whole_number
from funcnet.learn.backprop import Step, backprop_step
from funcnet.learn.objective import objective
from funcnet.native.compiled import fastest
from funcnet.nets.activations import Activation, softmax, tanh
from funcnet.nets.labels import as_one_hot
from funcnet.nets.losses import Loss, cross_entropy
from funcnet.nets.neurons import Model, network
from funcnet.present.formulas import formulas
from funcnet.present.frames import checked, curve, number, sheets
from funcnet.present.regions import COLOURS, classes_of, regions, window_round
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.quote import quote

MOST_STEPS, MOST_LAYERS, LONGEST_TITLE = 2000, 100, 500
_SIDE = 9  # rows and columns of an array that are shown
_GRID, _MOST_POINTS = 60, 600  # of the regions' picture
_BYTES = 1_200_000  # for all the frames, which leaves room for later ones' longer numbers
_WORK = 5e10  # multiply-adds for all the finite differences: a few seconds
_CALL = 1e6  # what calling Python for one layer costs, in multiply-adds


@dataclass(frozen=True, repr=False)
class Page:
    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        Path(path).write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return "<a page: call .save(path), or show it in a notebook>"

    def _repr_html_(self) -> str:
        look = 'sandbox="allow-scripts" style="width:100%;height:720px;border:0"'
        return f'<iframe {look} title="funcnet" srcdoc="{html.escape(self.html)}"></iframe>'


@np.errstate(all="ignore")
def explain(
    weights: Sequence[Array],
    inputs: Any,
    targets: Any,
    *,
    title: str = "Backpropagation, step by step",
    steps: int = 50,
    activations: Sequence[Activation] = (tanh, softmax),
    loss: Loss = cross_entropy,
    learning_rate: float = 0.5,
) -> Page:
    """A page that shows every array in each of `steps` calls of `backprop_step`.

    >>> import funcnet as fn
    >>> page = explain(fn.random_weights([2, 4, 3]), *fn.spiral(6), steps=3)
    >>> page.save("backprop.html")
    >>> "Largest gap" in page.html
    True
    """
    steps, (x, y, _) = _checked(steps, len(activations), title), examples(inputs, targets)
    rule = partial(backprop_step, activations=activations, loss=loss, learning_rate=learning_rate)
    step, weights = rule(weights, x, y), [np.asarray(matrix, float) for matrix in weights]
    x, last = step.inputs[0], step.outputs[-1]
    expected = as_one_hot(last, y)[1] if loss is cross_entropy else y.reshape(len(y), -1)
    frame, affordable = _framer(network(*activations), weights, x, y, expected, loss, steps)
    frames, losses = [frame(1, weights, step)], [step.loss, step.new_loss]
    count = int(max(2, min(steps, affordable, _BYTES / len(json.dumps(frames[0])))))
    shown = set(np.linspace(1, steps, count).round().tolist())
    while len(losses) <= steps and not _has_blown_up(step):
        weights, step = list(step.new_weights), rule(step.new_weights, x, y)
        losses.append(step.new_loss)
        if len(losses) - 1 in shown or _has_blown_up(step):
            frames.append(frame(len(losses) - 1, weights, step))
    widths = [z.shape[1] for z in step.scores]
    data = {"sections": formulas(activations, widths, loss, learning_rate), "frames": frames}
    return _page(title, data | {"curve": curve(losses), "plane": _plane(x, expected)})


def _checked(steps: int, depth: int, title: str) -> int:
    sizes = {"steps": whole_number("steps", steps), "layers": depth, "letters": len(str(title))}
    for (name, n), most in zip(
        sizes.items(), (MOST_STEPS, MOST_LAYERS, LONGEST_TITLE), strict=True
    ):
        if n > most:
            raise ValueError(
                f"Expected at most {most:,} {name} for a page, but got {n:,}. Use fewer."
            )
    return sizes["steps"]


def _has_blown_up(step: Step) -> bool:
    return not (
        math.isfinite(step.new_loss) and all(np.isfinite(w).all() for w in step.new_weights)
    )


def _framer(
    model: Model, weights: list[Array], x: Array, y: Array, expected: Array, loss: Loss, steps: int
) -> tuple[Callable[[int, list[Array], Step], dict[str, Any]], float]:
    """A closure that makes one step's frame, and for how many frames there is time."""
    error, depth = objective(model, x, y, loss), len(weights)
    if not math.isfinite(first := error(weights)):
        raise ValueError(
            f"Expected a finite loss at the start, but got {first}. Check the weights."
        )
    side = min(_SIDE, int(math.sqrt(_BYTES / 200 / depth)))
    each = 8 * (len(x) * sum(w.size for w in weights) + depth * _CALL / 2)  # to check one weight
    narrow = max(1, min(side, int(math.sqrt(_WORK / 2 / each / depth))))

    to_check = sum(w[:narrow, :narrow].size for w in weights)
    with suppress(TraceError):
        error = fastest(quote(error, weights), 8 * to_check * steps)

    def frame(count: int, weights: list[Array], step: Step) -> dict[str, Any]:
        differences, verdict = checked(error, step, weights, narrow)
        return {
            "step": count,
            "change": f"loss {number(step.loss)} \N{RIGHTWARDS ARROW} {number(step.new_loss)}",
            "warning": _warning(step),
            "sheets": sheets(step, weights, expected, side) | differences,
            "verdict": verdict,
            "regions": _regions(model(weights), x) if _plane(x, expected) else None,
        }

    return frame, _WORK / each / to_check


def _warning(step: Step) -> str:
    if _has_blown_up(step):
        return "This step raised the loss beyond any number, so training ends. Try a smaller rate."
    rose = step.new_loss > step.loss
    return "This step raised the loss: it overshot. Try a smaller learning rate." * rose


def _plane(x: Array, expected: Array) -> dict[str, Any] | None:
    """The points to draw, if there are two inputs and the targets are classes."""
    single = expected.shape[1] == 1 or (expected.sum(axis=1) == 1).all()
    if x.shape[1] != 2 or not single or not np.isin(expected, (0, 1)).all():
        return None
    some = slice(None, None, math.ceil(len(x) / _MOST_POINTS))
    places, classes = window_round(x).shares(x[some]).round(4), classes_of(expected[some])
    return {"places": places.tolist(), "classes": classes.tolist(), "colours": COLOURS}


def _regions(predict: Callable[[Array], Array], x: Array) -> list[str]:
    found = np.clip(regions(predict, window_round(x), _GRID, _GRID), 0, None) % len(COLOURS)
    return ["".join(map(str, row)) for row in found.tolist()]


def _page(title: str, data: dict[str, Any]) -> Page:
    folder = Path(__file__).with_name("page")
    frame, style, script = (
        (folder / f"page.{kind}").read_text(encoding="utf-8") for kind in ("html", "css", "js")
    )
    inert = json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")
    parts = {"title": html.escape(str(title)), "style": style, "script": script, "data": inert}
    return Page(Template(frame).substitute(parts))
