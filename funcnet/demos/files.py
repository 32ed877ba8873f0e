"""Reading the backprop demo's three files of numbers."""

import math
from pathlib import Path
from typing import Any

import numpy as np

SHIPPED = Path(__file__).with_name("data")
MOST_BYTES = 1 << 20
ARMS = 3


def read_problem(folder: Path) -> tuple[Any, Any, tuple[Any, Any]]:
    """The points, their arms numbered from 0, and the two matrices."""
    batch = read_rows(folder / "batch.txt", 3, "x, y and an arm")
    if odd := set(batch[:, 2].tolist()) - set(range(1, ARMS + 1)):
        raise ValueError(
            f"{folder / 'batch.txt'}: expected arms 1, 2 and 3 in the last "
            f"column, but one is {min(odd):g}."
        )
    w1 = read_rows(folder / "w1.txt", 4, "a weight for each neuron", rows=3)
    w2 = read_rows(folder / "w2.txt", ARMS, "a weight for each arm", rows=5)
    return batch[:, :2], batch[:, 2].astype(int) - 1, (w1, w2)


def read_rows(path: Path, columns: int, meaning: str, rows: int = 0) -> Any:
    found = []
    for number, line in enumerate(_text(path).splitlines(), 1):
        try:
            found.append([float(word) for word in line.split()])
        except ValueError:
            found.append([math.nan])
        if (
            len(found[-1]) not in (0, columns)
            or not np.isfinite(found[-1]).all()
        ):
            raise ValueError(
                f"{path}, line {number}: expected {columns} numbers "
                f"({meaning}) with spaces between them, and points for "
                f"decimals, but got {line[:60]!r}."
            )
    found = [row for row in found if row]
    if not found or (rows and len(found) != rows):
        wanted = f"{rows} rows, the last for the bias" if rows else "some rows"
        raise ValueError(f"{path}: expected {wanted}, but got {len(found)}.")
    return np.array(found)


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"{path}: expected at most 1 MB. Use fewer rows.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path}: expected text. Save it as UTF-8.") from None
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None
