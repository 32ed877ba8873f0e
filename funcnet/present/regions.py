"""Which class a classifier of two inputs gives to each part of the plane."""

from collections.abc import Callable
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
