"""Arrays, regions and digits as plain ASCII that fits 80 columns."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np

from funcnet.present.regions import regions, window_round
from funcnet.symbolic.expression.nodes import Array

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
