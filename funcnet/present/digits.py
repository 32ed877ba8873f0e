"""Numbers as text, with enough digits for a reader to redo the page's arithmetic."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from funcnet import Step, mapcar
from funcnet.checks.losses import paired
from funcnet.nets.neurons import with_ones
from funcnet.present.problem import Setup, Weights
from funcnet.symbolic.expression.nodes import Array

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
