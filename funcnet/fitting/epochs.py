"""Running the quoted step: many epochs to a native call, twenty calls to a second."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.convergence import divergence, is_bounded
from funcnet.fitting.batches import batches, steps_per_epoch
from funcnet.fitting.quoting import QuotedStep, carried_by
from funcnet.learn.state import State, changed
from funcnet.native.choice import is_worth_compiling, work_of
from funcnet.native.machine import Options
from funcnet.native.scan import Advance, evaluated_scan, native_scan
from funcnet.symbolic.expression.nodes import Array, Nodes, walk
from funcnet.symbolic.trees import Tree, leaves, structure_of, unstack

_LONGEST_CALL = 0.05  # seconds, so that Ctrl-C and the progress bar get their turn
_MOST_BYTES = 1 << 21  # of row numbers, or of snapshots, in one call
_FIRST_STEPS, _FIRST_WORK = 256, 1 << 25  # at most, in the first call; work is in multiply-adds
_USUAL_RUN = 1_000_000  # operations: people give a small step many turns, and a large one few


class Loop(NamedTuple):
    step: QuotedStep
    start: State
    tables: list[Array]  # inputs, targets and perhaps sample weights
    batch_size: int
    shuffle: bool

    def steps_per_epoch(self) -> int:
        return steps_per_epoch(len(self.tables[0]), self.batch_size)


class Verdict(NamedTuple):
    """How one epoch did, and the best up to it."""

    validation_loss: float | None = None
    best_weights: Tree = None
    best_loss: float | None = None
    best_epoch: int = 0
    score: float = math.nan
    out_of_patience: bool = False


class Epochs(NamedTuple):
    """Some epochs in a row. The tapes hold what was carried after each, or only after the last.

    The epochs that follow write over the tapes.
    """

    start: State  # of the whole run
    last: int
    losses: Array
    tapes: list[Array]
    verdicts: Sequence[Verdict] = ()
    validation_losses: Sequence[float] = ()

    def weights(self) -> list[Array]:
        return self.tapes[: len(leaves(self.start.weights))]

    def weights_after(self, many: bool) -> Callable[[int], Tree]:
        """From an epoch's number to its weights. If `many` will be wanted, all are made at once."""
        structure, stacks, end = structure_of(self.start.weights), self.weights(), self.last + 1
        if many:
            trees = list(unstack(structure, stacks))
            return lambda epoch: trees[epoch - end]
        return lambda epoch: next(unstack(structure, [x[epoch - end][None] for x in stacks]))

    def up_to(self, epoch: int) -> "Epochs":
        kept = len(self.losses) - (self.last - epoch)
        return Epochs(self.start, epoch, self.losses[:kept], [tape[:kept] for tape in self.tapes])

    def states(self) -> Iterator[State]:
        start, taped = self.start, len(self.tapes[0])
        carried: Iterator[Any] = unstack(structure_of(carried_by(start)), self.tapes)
        verdicts = self.verdicts[-taped:] if self.verdicts else [Verdict()] * taped
        rows = zip(carried, self.losses[-taped:].tolist(), verdicts, strict=True)
        for epoch, ((weights, memory, steps), loss, verdict) in enumerate(rows, self.last - taped):
            yield changed(
                start,
                weights=weights,
                memory=memory,
                epoch=epoch + 1,
                step=int(steps),
                loss=loss,
                validation_loss=verdict.validation_loss,
                best_weights=verdict.best_weights,
                best_loss=verdict.best_loss,
                best_epoch=verdict.best_epoch,
            )

    def last_state(self) -> State:
        return next(self._replace(tapes=[tape[-1:] for tape in self.tapes]).states())


def epochs_of(loop: Loop, epochs: int | None, *, every_state: bool) -> Iterator[Epochs]:
    """A step's number alone says whether the evaluator takes it, so resuming changes no bit."""
    remaining = epochs or math.inf
    due = evaluated_steps(loop.step.outputs()) - loop.start.step
    if (early := min(remaining, due // loop.steps_per_epoch())) > 0:
        advance = evaluated_scan(loop.step.scan(loop.start, loop.tables))
        for block in _blocks(loop, advance, early, every_state):
            yield block
        loop = loop._replace(start=block.last_state())
        remaining -= early
    if remaining:
        scan = loop.step.scan(loop.start, loop.tables)
        with native_scan(scan, Options(), flush_denormals=True) as advance:
            yield from _blocks(loop, advance, remaining, every_state)


def evaluated_steps(step: Nodes) -> int:
    """0 if compiling pays in a usual run. Otherwise, about as many as cost what compiling does."""
    evaluated, steps = 0, 1 + _USUAL_RUN // _operations(step)
    while not is_worth_compiling(step, steps):
        if not is_worth_compiling(step, math.inf):
            return 1 << 62
        evaluated, steps = steps, 2 * steps
    return evaluated


@lru_cache(maxsize=64)
def _operations(step: Nodes) -> int:
    return len(walk(step))


def _blocks(loop: Loop, advance: Advance, epochs: float, every_state: bool) -> Iterator[Epochs]:
    """The epochs that each call finishes, up to the step that diverges."""
    start, per_epoch = loop.start, loop.steps_per_epoch()
    period = per_epoch if every_state else int(per_epoch * epochs)
    pending = np.zeros(0)  # the losses of the epoch that is under way
    for done, losses, tapes in _calls(loop, advance, per_epoch * epochs, period):
        if math.isnan(start.first_loss):
            start = changed(start, first_loss=float(losses[0]))
        good = _steps_before_divergence(losses, start.first_loss)
        last = start.epoch + (done + good) // per_epoch
        pending = np.concatenate([pending, losses[:good]])
        if whole := len(pending) // per_epoch * per_epoch:
            means = pending[:whole].reshape(-1, per_epoch).mean(axis=1)
            taped = (done + good) // period - done // period
            yield _finite(Epochs(start, last, means, [tape[:taped] for tape in tapes]))
            pending = pending[whole:]
        if good < len(losses):
            raise divergence(f"epoch {last + 1}", start.first_loss, losses[good])


def _calls(
    loop: Loop, advance: Advance, total: float, period: int
) -> Iterator[tuple[int, Array, list[Array]]]:
    """For each call: the steps before it, its steps' losses, and what each period ended with."""
    seed = loop.start.seed if loop.shuffle else None
    following = batches(len(loop.tables[0]), loop.batch_size, seed, loop.start.epoch)
    most, pace = _most_steps(loop, period), _pacer(speculative=period < total)
    # A stream's first state is wanted at once.
    done, steps = 0, 1 if total == math.inf else _first_steps(loop.step.outputs())
    while done < total:
        steps = int(min(pace(steps), most, total - done))
        (losses,), tapes = advance(following(steps), period, period - done % period)
        yield done, losses, tapes
        done += steps


def _first_steps(step: Nodes) -> int:
    """As many as are surely brief, before any has been timed."""
    return min(_FIRST_STEPS, 1 + _FIRST_WORK // (work_of(step) + 1000 * _operations(step)))


def _most_steps(loop: Loop, period: int) -> int:
    """As many as keep one call's row numbers, and its snapshots, within `_MOST_BYTES`."""
    gathered = loop.batch_size if loop.batch_size < len(loop.tables[0]) else 0
    snapshot = sum(np.asarray(leaf).nbytes + 64 for leaf in leaves(carried_by(loop.start)))
    return max(1, min(_MOST_BYTES // (8 + 8 * gathered), period * max(1, _MOST_BYTES // snapshot)))


def _pacer(*, speculative: bool) -> Callable[[int], int]:
    """How many steps to take next, given the last number. A stream may be dropped at any epoch,
    so its calls grow only with the time spent on it so far."""
    began, calls = time.perf_counter(), count()
    last = began

    def pace(steps: int) -> int:
        nonlocal last
        before, last = last, time.perf_counter()
        aim = min(_LONGEST_CALL, 0.002 + (last - began) / 8) if speculative else _LONGEST_CALL
        growth = min(32, aim / (last - before + 1e-9)) if next(calls) else 1
        return max(1, int(steps * growth))

    return pace


def _steps_before_divergence(losses: Array, first_loss: float) -> int:
    bad = np.flatnonzero(~is_bounded(losses, first_loss) | (losses == np.inf))
    return int(bad[0]) if len(bad) else len(losses)


def _finite(block: Epochs) -> Epochs:
    if not all(np.isfinite(tape[-1:]).all() for tape in block.weights()):
        raise divergence(f"epoch {block.last}", block.start.first_loss, math.nan)
    return block
