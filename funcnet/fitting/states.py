"""This turns snapshots of what a step carries into the states that users see."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

from funcnet.learn.state import State, changed
from funcnet.native.run.machine import Field, Snapshots
from funcnet.symbolic.expression.evaluate import as_result
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Structure, Tree, assemble_tree, leaves, structure_of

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
