"""From snapshots of what a step carries, to the states that users see."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

from funcnet.learn.state import State, changed, plain_state
from funcnet.native.snapshots import Field, Snapshots
from funcnet.symbolic.expression.evaluate import as_result
from funcnet.symbolic.expression.nodes import Array
from funcnet.symbolic.trees import Structure, Tree, assemble_tree, leaves, structure_of


class Verdict(NamedTuple):
    """How one epoch did, and the best up to it."""

    validation_loss: float | None = None
    best_weights: Tree = None
    best_loss: float | None = None
    best_epoch: int = 0
    score: float = math.nan
    out_of_patience: bool = False

    def shown(self) -> dict[str, Any]:
        """What a state says of it."""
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


class _Packed(State):
    """A state that makes its arrays when they are read. That takes longer than a small epoch."""

    _snapshot: bytes
    _layouts: tuple[_Layout, _Layout]

    @cached_property
    def weights(self) -> Any:
        return self._layouts[0].unpacked(self._snapshot)

    @cached_property
    def memory(self) -> Any:
        return self._layouts[1].unpacked(self._snapshot)

    def __reduce__(self) -> tuple[Any, ...]:
        return State, tuple(vars(plain_state(self)).values())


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

    def _weights(self) -> _Layout:
        weights = self.start.weights
        return _Layout(structure_of(weights), self.carried.fields[: len(leaves(weights))])

    def _layouts(self) -> tuple[_Layout, _Layout]:
        weights = self._weights()
        memory = self.carried.fields[len(weights.places) : -1]
        return weights, _Layout(structure_of(self.start.memory), memory)

    def weights(self) -> list[Array]:
        """A stack for each array of weights."""
        return list(map(self.carried.stack, range(len(leaves(self.start.weights)))))

    def weights_after(self) -> Callable[[int], Tree]:
        """From an epoch's number to its weights."""
        unpacked, rows, end = self._weights().unpacked, self.carried.rows, self.last + 1
        return lambda epoch: unpacked(rows[epoch - end])

    def up_to(self, epoch: int) -> "Epochs":
        kept = slice(len(self.losses) - (self.last - epoch))
        return Epochs(self.start, epoch, self.losses[kept], self.carried.part(kept))

    def states(self) -> Iterator[State]:
        """One for each epoch, each of which must have its snapshot."""
        common = {**vars(self.start), **Verdict().shown(), "_layouts": self._layouts()}
        del common["weights"], common["memory"]
        epochs = range(self.last + 1 - len(self.losses), self.last + 1)
        steps, verdicts = self.carried.stack(-1).tolist(), self.verdicts or repeat(None)
        for epoch, step, loss, verdict, row in zip(
            epochs, steps, self.losses.tolist(), verdicts, self.carried.rows, strict=False
        ):
            own = vars(state := object.__new__(_Packed))
            own.update(common, epoch=epoch, step=step, loss=loss, _snapshot=row.tobytes())
            if verdict:
                own.update(verdict.shown())
            yield state

    def last_state(self) -> State:
        row, verdict = self.carried.rows[-1], self.verdicts[-1] if self.verdicts else Verdict()
        weights, memory = (layout.unpacked(row) for layout in self._layouts())
        return changed(
            self.start,
            weights=weights,
            memory=memory,
            epoch=self.last,
            step=int(self.carried.fields[-1].within(row)),
            loss=float(self.losses[-1]),
            **verdict.shown(),
        )
