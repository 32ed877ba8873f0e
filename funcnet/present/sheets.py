"""This turns the arrays of a step into the page's tables: their cells, text and colours."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet import Step, backprop_step, mapcar, network
from funcnet.checks.losses import paired
from funcnet.nets.activations import Activation
from funcnet.nets.losses import Loss, cross_entropy, one_hot
from funcnet.nets.neurons import with_ones
from funcnet.present.formulas import output_names
from funcnet.symbolic.expression.nodes import Array

Weights = Sequence[Array]


class Setup(NamedTuple):
    inputs: Array
    targets: Array
    activations: Sequence[Activation]
    loss: Loss
    rate: float

    def step_from(self, weights: Weights) -> Step:
        x, y, activations, loss, rate = self
        return backprop_step(weights, x, y, activations=activations, loss=loss, learning_rate=rate)

    def predict(self, weights: Weights, rows: Array) -> Array:
        return np.asarray(network(*self.activations)(weights)(rows))

    def expected(self, step: Step) -> Array:
        """The targets as a matrix, in which a label is a one-hot row."""
        if self.loss is cross_entropy and self.targets.shape != step.outputs[-1].shape:
            return one_hot(self.targets.ravel(), step.outputs[-1].shape[-1])
        return self.targets.reshape(len(self.targets), -1)


def rounding_in(step: Step, weights: Weights) -> float:
    """How far rounding alone may move the loss: its own, and each score's times its blame."""
    layers = zip(step.inputs, weights, step.deltas, strict=True)
    unit = 8 * np.finfo(step.scores[0].dtype).eps
    of_scores = sum(np.sum(abs(with_ones(A)) @ abs(unit * W) * abs(D)) for A, W, D in layers)
    return float(unit * abs(step.loss) + of_scores)


def has_blown_up(step: Step) -> bool:
    return not (
        math.isfinite(step.new_loss) and all(np.isfinite(w).all() for w in step.new_weights)
    )


def has_risen(step: Step, weights: Weights) -> bool:
    rise = step.new_loss - step.loss
    return has_blown_up(step) or (rise > 0 and rise > rounding_in(step, weights))


FOUR_PLACES = 0  # in place of a count of significant digits: as a textbook prints its tables
_MOST_DIGITS = 16
_ROWS = 9  # that are tried


def number(x: float, digits: int) -> str:
    if digits == FOUR_PLACES and (x == 0 or 5e-5 <= abs(x) < 1000):
        return f"{x:z.4f}"
    return f"{x:z.{digits or 4}g}".replace("e-0", "e-").replace("e+0", "e+")


def told_apart(a: float, b: float, digits: int) -> tuple[str, str]:
    """Two numbers, with more digits if they would look alike."""
    counts = digits, *range(max(digits, 4), _MOST_DIGITS + 2)
    texts = [(number(a, n), number(b, n)) for n in counts]
    return next(((one, other) for one, other in texts if one != other), texts[0])


def enough_digits(problem: Setup, step: Step, weights: Weights, least: int) -> int:
    """The fewest digits, from `least` up, with which the arrays as shown give their results."""
    results = partial(_results, problem, step, weights)
    exact = list(results(np.asarray))

    def suffices(digits: int) -> bool:
        try:
            redone = list(results(partial(_rounded, digits=digits)))
        except ValueError:  # rounded probabilities may no longer add up to 1
            return False
        return not any(
            np.any(abs(near - right) > (3e-4 if digits == FOUR_PLACES else 2e-4 * size))
            for (near, _), (right, size) in zip(redone, exact, strict=True)
        )

    if least == FOUR_PLACES and _is_of_ordinary_size(step) and suffices(FOUR_PLACES):
        return FOUR_PLACES
    return next(filter(suffices, range(max(least, 5), _MOST_DIGITS)), _MOST_DIGITS)


def _is_of_ordinary_size(step: Step) -> bool:
    sizes = map(_size, (*step.inputs, *step.scores, *step.deltas))
    return all(size == 0 or 0.005 <= size < 100 for size in sizes)


def _results(
    problem: Setup, step: Step, weights: Weights, shown: Callable[[Array], Array]
) -> Iterator[tuple[Array, float]]:
    """What the formulas give from `shown` arrays, and the size by which to judge each result."""
    for k, activation in enumerate(problem.activations):
        A, Z, D = (shown(part[k][:_ROWS]) for part in (step.inputs, step.scores, step.deltas))
        A, W, G = with_ones(A), shown(weights[k]), shown(step.gradients[k])
        H = np.asarray(mapcar(activation, Z))
        for result in A @ W, H, D @ W.T, W - problem.rate * G:
            yield result, _size(result)
        # A gradient's terms cancel ever more as training ends: no count of digits would keep up.
        yield A.T @ D, max(_size(A.T @ D), 1e-3 * _size(abs(A.T) @ abs(D)))
    P, Y = shown(step.outputs[-1]), shown(problem.expected(step))
    targets = shown(problem.targets.astype(float))
    yield paired(problem.loss, P, targets, trusted=True), abs(step.loss)  # the step checked it
    if P.shape == Y.shape:
        yield P - Y, _size(P - Y)


def _size(array: Array) -> float:
    return float(abs(array).max())


def _rounded(array: Array, digits: int) -> Array:
    """The values that `number` shows."""
    x = np.asarray(array, float)
    unit = 10 ** (np.floor(np.log10(np.fmax(abs(x), 1e-290))) - (digits or 4) + 1)
    if digits == FOUR_PLACES:
        unit = np.where((abs(x) >= 5e-5) & (abs(x) < 1000), 1e-4, unit)
    return np.asarray(np.round(x / unit) * unit)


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
