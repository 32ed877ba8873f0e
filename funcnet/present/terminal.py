"""This draws arrays, a classifier's regions and digits as plain ASCII that fits 80 columns."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression.nodes import Array

# Okabe and Ito's palette, whose colours stay apart under the common kinds of colour blindness.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#555555")


class Window(NamedTuple):
    """The part of the plane that is drawn, by its lowest and highest corners."""

    low: Array
    high: Array

    def grid(self, columns: int, rows: int) -> Array:
        """The centres of its cells, as rows of points, from the top left."""
        across, down = ((np.arange(n) + 0.5) / n for n in (columns, rows))
        shares = np.stack(np.meshgrid(across, 1 - down), axis=-1).reshape(-1, 2)
        return np.asarray(self.low + shares * (self.high - self.low))

    def shares(self, points: Array) -> Array:
        """How far across and how far down each point lies, from 0 to 1."""
        across, up = ((points - self.low) / (self.high - self.low)).T
        return np.column_stack([across, 1 - up])


def window_round(points: Array) -> Window:
    if points.shape[1:] != (2,):
        raise ValueError(
            f"Expected rows of two inputs, one for each axis, but got shape {points.shape}."
        )
    low, high = points.min(axis=0).astype(float), points.max(axis=0).astype(float)
    margin = np.where(high > low, 0.08 * (high - low), 1)
    return Window(low - margin, high + margin)


def classes_of(rows: Array) -> Array:
    """From labels, from probabilities of yes, or from a column for each class."""
    rows = np.asarray(rows).reshape(len(rows), -1)
    found = rows.argmax(axis=1) if rows.shape[1] > 1 else np.floor(rows[:, 0] + 0.5)
    return np.asarray(found, int)


def regions(predict: Callable[[Array], Array], window: Window, columns: int, rows: int) -> Array:
    return classes_of(predict(window.grid(columns, rows))).reshape(rows, columns)


WIDTH = 80
_INK, _GROUND, _POINTS = " .:-=+*#%@", " .:-=+", "ABCDEF"


def table(name: str, array: Array) -> str:
    """To four places, under its name and shape."""
    rows = ["".join(f" {x:z7.4f}" for x in row) for row in array]
    return "\n".join([f"{name} ({len(array)} x {len(array[0])})", *rows])


def side_by_side(*blocks: str) -> str:
    """Blocks of lines next to each other, or beneath each other if they don't fit."""
    columns = [block.splitlines() for block in blocks]
    widths = [max(map(len, lines)) + 4 for lines in columns]
    if sum(widths) - 4 > WIDTH:
        return "\n\n".join(blocks)
    rows = zip_longest(*columns, fillvalue="")
    return "\n".join("".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def in_columns(lines: Sequence[str]) -> str:
    """Down the left, then down the right."""
    half = (len(lines) + 1) // 2
    return side_by_side("\n".join(lines[:half]), "\n".join(lines[half:]))


def region_map(predict: Callable[[Array], Array], points: Array, labels: Array) -> str:
    """A letter for each point, on a ground that shows the class predicted there."""
    window, size = window_round(points), (64, 23)
    cells = np.array(list(_GROUND))[regions(predict, window, *size) % len(_GROUND)]
    across, down = (window.shares(points) * size).astype(int).T
    cells[down, across] = np.array(list(_POINTS))[labels % len(_POINTS)]
    edge = f"+{'-' * size[0]}+"
    return "\n".join([edge, *(f"|{''.join(row)}|" for row in cells), edge])


def picture(greys: Array, caption: Sequence[str]) -> str:
    """Rows of greys from 0, blank, to 1, full. A pixel is two characters wide, to look square."""
    levels = np.round(np.clip(greys, 0, 1) * (len(_INK) - 1)).astype(int)
    return "\n".join([*("".join(2 * _INK[level] for level in row) for row in levels), *caption])
