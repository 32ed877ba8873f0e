"""A training run: what `fit`, `training` and the estimators all go through.

trainer = Trainer(Recipe(model, loss, optimizer))
run = trainer.run(state, x, y, batch_size=200, shuffle=False, stopping=Stopping(...))
for state, verdict in run.epochs(100): ...
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from funcnet.checks.convergence import ENDED_BADLY, divergence, is_bounded
from funcnet.checks.data import Examples, examples
from funcnet.checks.losses import check_values
from funcnet.checks.options import whole_number
from funcnet.fitting.arguments import check_options, held_out_rows, tables_of
from funcnet.fitting.epochs import Epochs, Loop, Verdict, epochs_of
from funcnet.fitting.quoting import QuotedStep, blank, carried_by, quoted_step
from funcnet.fitting.stopping import Stopping, judged
from funcnet.fitting.validation import Validator, validator
from funcnet.learn.objective import one_prediction
from funcnet.learn.state import State, starting_state, trained_on
from funcnet.learn.step import Recipe
from funcnet.symbolic.numbers import as_floats, precision_of
from funcnet.symbolic.quote import Expression, quote, simplified_value
from funcnet.symbolic.trees import Tree, leaves

_NEVER = Stopping()


class Run(NamedTuple):
    recipe: Recipe
    loop: Loop
    data: Examples
    held_out: Examples | None
    prediction: Expression  # the model, as `(weights, example) -> prediction`
    validate: Validator | None
    stopping: Stopping

    def blocks(self, epochs: int | None, *, every_state: bool) -> Iterator[Epochs]:
        if not (self.validate or self.stopping.score):
            return epochs_of(self.loop, epochs, every_state=every_state)
        blocks = epochs_of(self.loop, epochs, every_state=True)
        return judged(self.loop.start, blocks, self.validate, self.stopping)

    def epochs(self, limit: int) -> Iterator[tuple[State, Verdict]]:
        """Each epoch's state and verdict, up to `limit` or until patience runs out."""
        for block in self.blocks(limit, every_state=True):
            verdicts = block.verdicts or [Verdict()] * len(block.losses)
            for state, verdict in zip(block.states(), verdicts, strict=True):
                yield state, verdict
        self.check_ending(state)

    def check_values(self) -> None:
        """Show the loss all the targets, as plain numbers."""
        predict = partial(self.prediction, self.loop.start.weights)
        for rows in filter(None, (self.data, self.held_out)):
            check_values(self.recipe.loss, predict, rows.inputs, rows.targets)

    def check_ending(self, state: State) -> None:
        """No loss has yet seen the last step. If the weights have grown much, one does now."""
        loss = state.loss
        if _largest(state.weights) > 100 * max(_largest(self.loop.start.weights), 1):
            batch = (table[: self.loop.batch_size] for table in self.loop.tables)
            loss = simplified_value(self.recipe.batch_loss, state.weights, *batch)
        if not (is_bounded(loss, state.first_loss, ENDED_BADLY) and math.isfinite(loss)):
            raise divergence(f"epoch {state.epoch}", state.first_loss, loss)


@dataclass(frozen=True, eq=False)
class Trainer:
    """A recipe, which is traced once for each shape of weights and batch.

    Keep one between runs only if nothing that its functions captured can change.
    """

    recipe: Recipe
    quotes: dict[Any, tuple[Expression, QuotedStep]] = field(default_factory=dict, repr=False)

    def run(
        self,
        weights: Any,
        inputs: Any,
        targets: Any,
        *,
        batch_size: int | None,
        seed: int = 0,
        shuffle: bool = True,
        sample_weight: Any = None,
        validation: tuple[Any, Any] | None = None,
        validation_weight: Any = None,
        stopping: Stopping = _NEVER,
    ) -> Run:
        """Check the arguments, which are those of `fit`, and get ready to train."""
        recipe = self.recipe
        check_options(recipe, stopping, validation)
        start = starting_state(weights, recipe.optimizer, whole_number("seed", seed, least=0))
        dtype = precision_of(start.weights)
        data = examples(inputs, targets, dtype, known=start.columns)
        held_out = None if validation is None else held_out_rows(validation, data, dtype)
        tables, rows = tables_of(data, sample_weight), len(data.inputs)
        size = rows if batch_size is None else min(rows, whole_number("batch_size", batch_size))
        prediction, step = self._quoted(start, tables, size)
        validate = None
        if held_out:
            others = tables_of(held_out, validation_weight)
            validate = validator(prediction, recipe.loss, others, predictions=bool(stopping.score))
        loop = Loop(step, trained_on(start, data), tables, size, shuffle)
        return Run(recipe, loop, data, held_out, prediction, validate, stopping)

    def _quoted(self, start: State, tables: list[Any], size: int) -> tuple[Expression, QuotedStep]:
        dtype = precision_of(start.weights)
        batch = [blank((size, *table.shape[1:]), dtype) for table in tables]
        kinds = dtype, *map(np.shape, leaves((carried_by(start), batch)))
        if kinds not in self.quotes:
            step = quoted_step(self.recipe, start, batch)
            model = one_prediction(self.recipe.model)
            self.quotes[kinds] = quote(model, start.weights, as_floats(tables[0][0])), step
        return self.quotes[kinds]


def _largest(weights: Tree) -> float:
    return float(max(np.max(np.abs(leaf), initial=0) for leaf in leaves(weights)))
