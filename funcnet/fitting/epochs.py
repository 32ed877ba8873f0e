"""This runs the step for many epochs in each native call, and makes states of its snapshots."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np

from funcnet.fitting.quoting import QuotedStep, carried_by
from funcnet.learn.convergence import divergence, is_bounded
from funcnet.learn.state import State, changed
from funcnet.native.compiled import is_worth_compiling, work_of
from funcnet.native.run.machine import Field, Options, Snapshots
from funcnet.native.run.runtime import runtime
from funcnet.native.run.steps import Advance, native_steps, numpy_steps
from funcnet.symbolic.expression.evaluate import as_result
from funcnet.symbolic.expression.nodes import INT, Array, Nodes, walk
from funcnet.symbolic.trees import Structure, Tree, assemble_tree, leaves, structure_of

_SHUFFLED_TOGETHER = 1 << 15  # rows: short epochs are shuffled many at a time

_LONGEST_CALL = 0.05  # seconds, so that Ctrl-C and the progress bar get their turn
_MOST_BYTES = 1 << 21  # of row numbers, or of snapshots, in one call
_FIRST_STEPS, _FIRST_WORK = 256, 1 << 25  # at most, in the first call; work is in multiply-adds
_USUAL_RUN = 1_000_000  # operations: people give a small step many turns, and a large one few
_ARRAYS = ("weights", "memory")


class Verdict(NamedTuple):
    """How one epoch did, and the best up to it."""

    validation_loss: float | None = None
    best_weights: Tree = None
    best_loss: float | None = None
    best_epoch: int = 0
    score: float = math.nan
    out_of_patience: bool = False

    def shown(self) -> dict[str, Any]:
        """Return the fields that a `State` shows."""
        return {
            "validation_loss": self.validation_loss,
            "best_weights": self.best_weights,
            "best_loss": self.best_loss,
            "best_epoch": self.best_epoch,
        }


class _Layout(NamedTuple):
    """Where a nest of arrays lies in a snapshot."""

    structure: Structure
    places: Sequence[Field]

    def unpacked(self, snapshot: Array | bytes) -> Any:
        return assemble_tree(self.structure, [_frozen(x.within(snapshot)) for x in self.places])


def _frozen(array: Array) -> Any:
    copy: Any = as_result(array)
    if array.ndim:
        copy.setflags(write=False)
    return copy


@dataclass(frozen=True, init=False, eq=False, repr=False)
class _LazyState(State):
    """A state that unpacks its arrays when they are first read, which costs a small epoch.

    Until then it has no `weights` or `memory`, but a closure for both, under `_unpack`.
    """

    def _as_stored(self) -> dict[str, Any]:
        return super().__dict__

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        own = self._as_stored()
        if unpack := own.get("_unpack"):
            own.update(unpack())
            own.pop("_unpack", None)
        return own

    def __getattr__(self, name: str) -> Any:
        return vars(self)[name] if name in _ARRAYS else object.__getattribute__(self, name)


def _arrays(layouts: dict[str, _Layout], snapshot: Array | bytes) -> dict[str, Any]:
    return {name: layout.unpacked(snapshot) for name, layout in layouts.items()}


class Epochs(NamedTuple):
    """Some epochs in a row, with a snapshot after each, or only after the last.

    The epochs that follow write over the snapshots.
    """

    start: State  # of the whole run
    last: int
    losses: Array
    carried: Snapshots  # the weights, the optimizer's memory, and the count of steps
    verdicts: Sequence[Verdict] = ()
    validation_losses: Sequence[float] = ()

    def _layouts(self) -> dict[str, _Layout]:
        start, fields, count = self.start, self.carried.fields, len(leaves(self.start.weights))
        return {
            "weights": _Layout(structure_of(start.weights), fields[:count]),
            "memory": _Layout(structure_of(start.memory), fields[count:-1]),
        }

    def weights(self) -> list[Array]:
        """A stack for each array of weights."""
        return list(map(self.carried.stack, range(len(leaves(self.start.weights)))))

    def weights_after(self) -> Callable[[int], Tree]:
        """Return a closure from an epoch's number to its weights."""
        layout, rows, end = self._layouts()["weights"], self.carried.rows, self.last + 1
        return lambda epoch: layout.unpacked(rows[epoch - end])

    def up_to(self, epoch: int) -> "Epochs":
        kept = slice(len(self.losses) - (self.last - epoch))
        return Epochs(self.start, epoch, self.losses[kept], self.carried.part(kept))

    def states(self) -> Iterator[State]:
        """Yield a state for each epoch. Each must have its snapshot."""
        layouts = self._layouts()
        common = {k: x for k, x in vars(self.start).items() if k not in _ARRAYS} | Verdict().shown()
        epochs = range(self.last + 1 - len(self.losses), self.last + 1)
        steps, verdicts = self.carried.stack(-1).tolist(), self.verdicts or repeat(None)
        for epoch, step, loss, verdict, row in zip(
            epochs, steps, self.losses.tolist(), verdicts, self.carried.rows, strict=False
        ):
            state, unpack = object.__new__(_LazyState), partial(_arrays, layouts, row.tobytes())
            own = state._as_stored()
            own.update(common, _unpack=unpack, epoch=epoch, step=step, loss=loss)
            if verdict:
                own.update(verdict.shown())
            yield state

    def last_state(self) -> State:
        row, verdict = self.carried.rows[-1], self.verdicts[-1] if self.verdicts else Verdict()
        return changed(
            self.start,
            epoch=self.last,
            step=int(self.carried.fields[-1].within(row)),
            loss=float(self.losses[-1]),
            **_arrays(self._layouts(), row),
            **verdict.shown(),
        )


def steps_per_epoch(rows: int, size: int) -> int:
    return -(-rows // size)


def batches(rows: int, size: int, seed: int | None, epoch: int) -> Callable[[int], Array]:
    """A closure that gives the row numbers for each of the next so many steps, from `epoch` on.

    An epoch's order depends only on the seed and the epoch's number; with no seed, it is the rows'
    own. Its last batch is topped up from its first, so that one compiled step serves every batch.
    Each call writes over the last one's result, since fresh memory costs more than the shuffle.
    """
    blocks = _shuffled(rows, size, seed, epoch)
    waiting = room = np.zeros((0, size), INT)

    def following(steps: int) -> Array:
        nonlocal waiting, room
        room, have = room if steps <= len(room) else np.empty((steps, size), INT), 0
        while have < steps:
            waiting = waiting if len(waiting) else next(blocks)
            part, waiting = waiting[: steps - have], waiting[steps - have :]
            room[have : (have := have + len(part))] = part
        return room[:steps]

    return following if size < rows else lambda steps: np.zeros((steps, 0), int)


def _shuffled(rows: int, size: int, seed: int | None, epoch: int) -> Iterator[Array]:
    together, length = 1 + _SHUFFLED_TOGETHER // (rows + 100), steps_per_epoch(rows, size) * size
    for block in count(epoch // together):
        if seed is None:
            orders = np.tile(np.arange(length), (together, 1))
        else:
            state = np.random.SFC64([seed, block]).state["state"]["state"]
            orders = np.empty((together, length), INT)
            runtime().shuffle(state.ctypes.data, orders.ctypes.data, rows, length, together)
        orders[:, rows:] = orders[:, : length - rows]
        yield orders[max(0, epoch - block * together) :].reshape(-1, size)


class TrainingLoop(NamedTuple):
    step: QuotedStep
    start: State
    tables: list[Array]  # inputs, targets and perhaps sample weights
    batch_size: int
    shuffle: bool

    def steps_per_epoch(self) -> int:
        return steps_per_epoch(len(self.tables[0]), self.batch_size)


def epochs_of(loop: TrainingLoop, epochs: int | None, *, every_state: bool) -> Iterator[Epochs]:
    """Train, and yield blocks of epochs: first by the evaluator, and then natively.

    A step's number alone says whether the evaluator takes it, so resuming changes no bit.
    """
    remaining = epochs or math.inf
    due = evaluated_steps(loop.step.outputs()) - loop.start.step
    if (early := min(remaining, due // loop.steps_per_epoch())) > 0:
        advance = numpy_steps(loop.step.step_loop(loop.start, loop.tables))
        for block in _blocks(loop, advance, early, every_state):
            yield block
        loop = loop._replace(start=block.last_state())
        remaining -= early
    if remaining:
        steps = loop.step.step_loop(loop.start, loop.tables)
        with native_steps(steps, Options(), flush_denormals=True) as advance:
            yield from _blocks(loop, advance, remaining, every_state)


def evaluated_steps(step: Nodes) -> int:
    """Return how many steps the evaluator takes before the step is compiled.

    0 if compiling pays in a usual run. Otherwise, about as many as cost what compiling does.
    """
    evaluated, steps = 0, 1 + _USUAL_RUN // _operations(step)
    while not is_worth_compiling(step, steps):
        if not is_worth_compiling(step, math.inf):
            return 1 << 62
        evaluated, steps = steps, 2 * steps
    return evaluated


@lru_cache(maxsize=64)
def _operations(step: Nodes) -> int:
    return len(walk(step))


def _blocks(
    loop: TrainingLoop, advance: Advance, epochs: float, every_state: bool
) -> Iterator[Epochs]:
    """The epochs that each call finishes, up to the step that diverges."""
    start, per_epoch = loop.start, loop.steps_per_epoch()
    period = per_epoch if every_state else int(per_epoch * epochs)
    pending = np.zeros(0)  # the losses of the epoch that is under way
    for done, losses, carried in _calls(loop, advance, per_epoch * epochs, period):
        if math.isnan(start.first_loss):
            start = changed(start, first_loss=float(losses[0]))
        good = _steps_before_divergence(losses, start.first_loss)
        last = start.epoch + (done + good) // per_epoch
        pending = np.concatenate([pending, losses[:good]])
        if whole := len(pending) // per_epoch * per_epoch:
            means = pending[:whole].reshape(-1, per_epoch).mean(axis=1)
            taped = (done + good) // period - done // period
            yield _finite(Epochs(start, last, means, carried.part(slice(taped))))
            pending = pending[whole:]
        if good < len(losses):
            raise divergence(f"epoch {last + 1}", start.first_loss, losses[good])


def _calls(
    loop: TrainingLoop, advance: Advance, total: float, period: int
) -> Iterator[tuple[int, Array, Snapshots]]:
    """For each call: the steps before it, its steps' losses, and what each period ended with."""
    seed = loop.start.seed if loop.shuffle else None
    following = batches(len(loop.tables[0]), loop.batch_size, seed, loop.start.epoch)
    most, pace = _most_steps(loop, period), _pacer(speculative=period < total)
    # A stream's first state is wanted at once.
    done, steps = 0, 1 if total == math.inf else _first_steps(loop.step.outputs())
    while done < total:
        steps = int(min(pace(steps), most, total - done))
        outputs, carried = advance(following(steps), period, period - done % period)
        yield done, outputs.stack(0), carried
        done += steps


def _first_steps(step: Nodes) -> int:
    """Return how many steps are surely brief, before any has been timed."""
    return min(_FIRST_STEPS, 1 + _FIRST_WORK // (work_of(step) + 1000 * _operations(step)))


def _most_steps(loop: TrainingLoop, period: int) -> int:
    """Return how many steps keep one call's row numbers and snapshots within `_MOST_BYTES`."""
    gathered = loop.batch_size if loop.batch_size < len(loop.tables[0]) else 0
    snapshot = sum(np.asarray(leaf).nbytes + 64 for leaf in leaves(carried_by(loop.start)))
    periods = power_of_two(_MOST_BYTES // snapshot)  # as are the groups in which they are validated
    return max(1, min(_MOST_BYTES // (8 + 8 * gathered), period * periods))


def power_of_two(most: int) -> int:
    return 1 << max(0, most.bit_length() - 1)


def _pacer(*, speculative: bool) -> Callable[[int], int]:
    """Return a closure from the last call's number of steps to the next call's.

    A `speculative` stream may be dropped at any epoch, so its calls grow only with the time spent
    on it so far.
    """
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
    good: Array = is_bounded(losses, first_loss) & (losses != np.inf)
    return len(losses) if good.all() else int(good.argmin())


def _finite(block: Epochs) -> Epochs:
    if not all(np.isfinite(stack[-1:]).all() for stack in block.weights()):
        raise divergence(f"epoch {block.last}", block.start.first_loss, math.nan)
    return block
