"""Running the quoted step: many epochs to a native call, twenty calls to a second."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from funcnet.checks.convergence import divergence, is_bounded
from funcnet.fitting.batches import batches, steps_per_epoch
from funcnet.learn.state import Epochs, State, carried_by
from funcnet.learn.step import Recipe, quoted_step
from funcnet.native.machine import Options
from funcnet.native.scan import Advance, Scan, evaluated_scan, native_scan
from funcnet.symbolic.expression.nodes import INT, Array, cast, walk
from funcnet.symbolic.trees import leaves

_LONGEST_CALL = 0.05  # seconds, so that Ctrl-C and the progress bar get their turn
_MOST_BYTES = 1 << 21  # of row numbers, or of snapshots, in one call
# A step this large takes seconds to compile: as long as so many steps take on the evaluator.
_LARGE_STEP, _EVALUATED_STEPS = 3000, 100


class Run(NamedTuple):
    recipe: Recipe
    start: State
    tables: list[Array]  # inputs, targets and perhaps sample weights
    size: int  # of a batch
    scan: Scan


def prepared(recipe: Recipe, start: State, tables: list[Array], size: int) -> Run:
    step = quoted_step(recipe, start, tables, size)
    *carried, key = step.variables[: -len(tables)]
    rows = dict(zip(step.variables[-len(tables) :], tables, strict=True))
    values = step.captured | dict(zip(carried, leaves(carried_by(start)), strict=True))
    values[key] = np.random.SeedSequence(start.seed).generate_state(1, np.uint64).view(INT)[0]
    if size == len(tables[0]):
        values, rows = values | {x: table.astype(x.dtype) for x, table in rows.items()}, {}
    updates = tuple(
        (x, cast(new, x.dtype)) for x, new in zip(carried, step.outputs[1:], strict=True)
    )
    return Run(recipe, start, tables, size, Scan(step.outputs[:1], updates, rows, values))


def epochs_of(run: Run, epochs: int | None, *, every_state: bool) -> Iterator[Epochs]:
    """A step's number alone says whether the evaluator takes it, so resuming changes no bit."""
    per_epoch = steps_per_epoch(len(run.tables[0]), run.size)
    early = max(0, _EVALUATED_STEPS - run.start.step) // per_epoch
    if early and len(walk(new for _, new in run.scan.updates)) > _LARGE_STEP:
        early = min(early, epochs or early)
        for block in _running(run, evaluated_scan(run.scan), early, every_state):
            yield block
        if early == epochs:
            return
        state, olds = block.last_state(), [old for old, _ in run.scan.updates]
        values = {**run.scan.values, **dict(zip(olds, leaves(carried_by(state)), strict=True))}
        run = run._replace(start=state, scan=run.scan._replace(values=values))
        epochs = epochs and epochs - early
    advance = native_scan(run.scan, Options(), flush_denormals=True)
    yield from _running(run, advance, epochs, every_state)


def _running(run: Run, advance: Advance, epochs: int | None, every_state: bool) -> Iterator[Epochs]:
    start, rows = run.start, len(run.tables[0])
    per_epoch = steps_per_epoch(rows, run.size)
    total = per_epoch * epochs if epochs else math.inf
    period = per_epoch if every_state else int(total)
    snapshot = sum(np.asarray(leaf).nbytes + 64 for leaf in leaves(carried_by(start)))
    most = _MOST_BYTES // (8 + 8 * run.size * (run.size < rows))
    most = max(1, min(most, period * max(1, _MOST_BYTES // snapshot)))
    seed = start.seed if run.recipe.shuffle else None
    following, pace = batches(rows, run.size, seed, start.epoch), _pacer(every_state)
    pending, done, steps = np.zeros(0), 0, 1
    while done < total:
        steps = int(min(pace(steps), most, total - done))
        (losses,), carried = advance(following(steps), period, period - done % period)
        if math.isnan(start.first_loss):
            start = replace(start, first_loss=float(losses[0]))
        bad = np.flatnonzero(~is_bounded(losses, start.first_loss) | (losses == np.inf))
        good, finished = int(bad[0]) if len(bad) else steps, done // per_epoch
        pending = np.concatenate([pending, losses[:good]])
        whole = len(pending) // per_epoch * per_epoch
        means, pending = pending[:whole].reshape(-1, per_epoch).mean(axis=1), pending[whole:]
        kept = (done + good) // period - done // period
        if whole:
            yield _block(start, finished, means, [tape[:kept] for tape in carried])
        if good < steps:
            epoch = start.epoch + (done + good) // per_epoch + 1
            raise divergence(f"epoch {epoch}", start.first_loss, losses[good])
        done += steps


def _pacer(speculative: bool) -> Callable[[int], int]:
    """How many steps to take next, given the last number. A stream may be dropped at any epoch,
    so its calls grow only with the time spent on it so far."""
    began, calls = time.perf_counter(), count()
    last = began

    def pace(steps: int) -> int:
        nonlocal last
        before, last = last, time.perf_counter()
        aim = min(_LONGEST_CALL, 0.002 + (last - began) / 8) if speculative else _LONGEST_CALL
        return max(1, int(steps * min(32, aim / (last - before + 1e-9)))) if next(calls) else 1

    return pace


def _block(start: State, done: int, losses: Array, tapes: list[Array]) -> Epochs:
    block = Epochs(start, start.epoch + done + len(losses), losses, tapes)
    if not all(np.isfinite(tape[-1:]).all() for tape in block.weights()):
        raise divergence(f"epoch {block.last}", start.first_loss, math.nan)
    return block
