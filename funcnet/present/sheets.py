"""A step's arrays as the page's tables: which cells show, their text and their colours."""

from typing import Any, NamedTuple

import numpy as np

from funcnet import Step
from funcnet.nets.neurons import with_ones
from funcnet.present.digits import number
from funcnet.present.formulas import output_names
from funcnet.present.problem import Weights
from funcnet.symbolic.expression.nodes import Array

_HEATS = "abcdefghi"  # from the most negative number of an array, through 0, to the most positive


class Part(NamedTuple):
    """The rows and columns that are shown, of an array of `shape`."""

    shape: tuple[int, ...]
    rows: list[int]
    columns: list[int]

    def cells(self) -> tuple[Array, ...]:
        return np.ix_(self.rows, self.columns)


def named_arrays(step: Step, weights: Weights, expected: Array) -> dict[str, Array]:
    names = output_names(len(weights))
    arrays = {"Y": expected, "loss": np.array([[step.loss]])}
    arrays |= {f"ones({name})": with_ones(x) for name, x in zip(names, step.inputs, strict=False)}
    arrays |= dict(zip(names[1:], step.outputs, strict=True))
    layered = weights, step.scores, step.deltas, step.gradients, step.new_weights
    for letter, parts in zip("WZDGV", layered, strict=True):
        arrays |= {f"{letter}{k}": part for k, part in enumerate(parts, 1)}
    return arrays


def part_of(name: str, shape: tuple[int, ...], side: int) -> Part:
    """The first `side` rows and columns, and always the bias row and the column of 1s."""

    def first(count: int, and_last: bool) -> list[int]:
        return [*range(min(side, count - and_last)), *[count - 1] * and_last]

    return Part(shape, first(shape[0], name[0] in "WGVN"), first(shape[1], name.startswith("ones")))


def layout(part: Part) -> dict[str, Any]:
    """What stays the same in a table at every step."""
    shown = {"row": (part.rows, "the bias"), "column": (part.columns, "the 1s")}
    cuts = []
    for (axis, (positions, last)), count in zip(shown.items(), part.shape, strict=True):
        if len(positions) < count:
            first = len(positions) - (has_last := positions[-1] == count - 1)
            words = f"first {first} {axis}s" if first > 1 else f"first {axis}"
            cuts.append(words + f" and {last}" * has_last)
    size = "{} \N{MULTIPLICATION SIGN} {}".format(*part.shape)
    return part._asdict() | {"caption": ", ".join([size, *cuts])}


def sheet(cells: Array, digits: int) -> tuple[str, str]:
    """The numbers, with spaces between them, and a letter for each one's colour."""
    finite = np.nan_to_num(cells, posinf=0, neginf=0)
    levels = np.round(4 + 4 * (finite / (abs(finite).max() or 1))).astype(int)
    numbers = " ".join(number(x, digits) for x in cells.flat)
    return numbers, "".join(_HEATS[level] for level in levels.flat)
