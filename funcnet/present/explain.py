"""`explain` writes a run of backpropagation as one HTML file, to watch and to look inside."""

import html
import json
import math
import os
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from funcnet.checks.guards import whole_number
from funcnet.checks.networks import check_layers
from funcnet.data.tables import examples
from funcnet.nets.activations import Activation, softmax, tanh
from funcnet.nets.losses import Loss, cross_entropy
from funcnet.pickles import stored_by_fields
from funcnet.present.formulas import formulas
from funcnet.present.frames import recorded
from funcnet.present.sheets import Setup
from funcnet.storage import replacing
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.nodes import Array

MOST_STEPS, MOST_LAYERS, LONGEST_TITLE = 2000, 100, 500
_TITLE = "Backpropagation, step by step"
_SCRIPTS = "elements.js", "numbers.js", "cells.js", "charts.js", "network.js", "page.js"


@stored_by_fields
@dataclass(frozen=True, repr=False)
class Page:
    html: str

    def save(self, path: str | os.PathLike[str]) -> None:
        with replacing(path) as file:
            file.write(self.html.encode())

    def __repr__(self) -> str:
        return "<a page: call .save(path), or show it in a notebook>"

    def _repr_html_(self) -> str:
        look = 'sandbox="allow-scripts" style="width:100%;height:720px;border:0"'
        return f'<iframe {look} title="funcnet" srcdoc="{html.escape(self.html)}"></iframe>'


@with_short_traceback
@np.errstate(all="ignore")
def explain(
    weights: Sequence[Array],
    inputs: Any,
    targets: Any,
    *,
    title: str | None = _TITLE,
    steps: int = 50,
    activations: Sequence[Activation] = (tanh, softmax),
    loss: Loss = cross_entropy,
    learning_rate: float = 0.5,
) -> Page:
    """Return a page that shows every array in each of `steps` calls of `backprop_step`.

    `weights` has a matrix for each layer, as from `random_weights`, and `activations` has a
    function for each. `inputs` and `targets` have a row for each example. Every step lowers `loss`
    on all the rows, by moving each weight `learning_rate` times its slope. `title` heads the page.
    A notebook shows the page, and `save(path)` writes it as one file. With two inputs, it opens
    on a picture of the network. A long or large run shows only some of its steps.

    >>> import funcnet as fn
    >>> page = explain(fn.random_weights([2, 4, 3]), *fn.spiral(6), steps=3)
    >>> page.save("backprop.html")
    >>> "Largest gap" in page.html
    True
    """
    _check_weights(weights)
    check_layers(weights, activations)
    steps = whole_number("steps", steps)
    _check_at_most(MOST_STEPS, "steps", steps)
    _check_at_most(MOST_LAYERS, "layers", len(activations))
    _check_at_most(LONGEST_TITLE, "letters", len(str(title)))
    data = examples(inputs, targets)
    problem = Setup(data.inputs, data.targets, activations, loss, learning_rate)
    first = problem.step_from(weights)
    if not math.isfinite(first.loss):
        raise ValueError(
            f"Expected a finite loss at the start, but got {first.loss}. Check the weights."
        )
    run = recorded(problem, [np.asarray(matrix, float) for matrix in weights], first, steps)
    widths = [z.shape[1] for z in first.scores]
    return _page(title, run | {"sections": formulas(activations, widths, loss, learning_rate)})


def _check_weights(weights: Any) -> None:
    if hasattr(weights, "weights"):
        raise TypeError(
            f"Expected weights, but got a {type(weights).__name__}. Pass its weights, with what "
            "they were trained with: explain(result.weights, x, y, activations=..., loss=...)."
        )
    if isinstance(weights, dict) or not np.iterable(weights):
        raise TypeError(
            f"Expected weights as a matrix for each layer, but got {reprlib.repr(weights)}. "
            "Call it like this: explain(fn.random_weights([2, 4, 3]), x, y)."
        )


def _check_at_most(most: int, name: str, count: int) -> None:
    if count > most:
        raise ValueError(
            f"Expected at most {most:,} {name} for a page, but got {count:,}. Use fewer."
        )


def _page(title: str | None, data: dict[str, Any]) -> Page:
    def read(name: str) -> str:
        return (Path(__file__).with_name("page") / name).read_text(encoding="utf-8")

    parts = {
        "title": html.escape(_TITLE if title is None else str(title)),
        "style": read("page.css"),
        "script": "".join(map(read, _SCRIPTS)),
        "data": json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    }
    return Page(Template(read("page.html")).substitute(parts))
