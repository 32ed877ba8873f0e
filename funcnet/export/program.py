"""What every language is given: one example's expression, and what is known about it."""

from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from funcnet.symbolic.expression.checks import FAILURES
from funcnet.symbolic.expression.loop import everywhere
from funcnet.symbolic.expression.nodes import Node, Nodes
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.trees import Path


@dataclass(frozen=True)
class Exportable:
    """`expression` is for one example. Its weights are in `captured`, and it draws nothing.

    `takes_rows`: it is a `Fit` or an estimator, so a file may take many examples at once.
    `columns`: the names of each frame's columns, in order, under the keys that lead to the frame.
    `classes`: what each of a classifier's probabilities stands for.

    Names and classes are plain strings, numbers and truth values. They are users' text.
    """

    expression: Expression
    takes_rows: bool = False
    columns: dict[Path, tuple[Any, ...]] = field(default_factory=dict)
    classes: tuple[Any, ...] | None = None

    def facts(self) -> dict[str, tuple[Any, ...]]:
        """The lists that the file records, by name."""
        columns = tuple(
            ".".join(map(str, (*keys, name))) if keys else name
            for keys, names in self.columns.items()
            for name in names
        )
        lists = {"columns": columns, "classes": self.classes}
        return {name: values for name, values in lists.items() if values}


def check_known(outputs: Nodes, table: Container[str], language: str) -> None:
    """Refuse an operation that the language's table lacks, in the body of a loop too."""
    for node, _ in everywhere(outputs):
        if node.op not in table and node.op not in ("variable", "captured"):
            raise _inexpressible(node, language)


def reason_for(check: Node) -> str:
    """What a file says when a `require` fails."""
    (why,) = check.params
    return FAILURES[why][1] if why in FAILURES else f"Expected a loop to be done within {why} steps"


def _inexpressible(node: Node, language: str) -> ValueError:
    name = f"the primitive {node.params[0]!r}" if node.op == "call" else repr(node.op)
    return ValueError(
        f"Expected operations that {language} can express, but the function uses {name}. "
        "Write that part with other NumPy functions, or keep it outside what is exported."
    )
