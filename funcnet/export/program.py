"""What every language is given: one example's expression, and what is known about it."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from funcnet.symbolic.expression.loop import everywhere
from funcnet.symbolic.expression.nodes import Node, Nodes
from funcnet.symbolic.quote import Expression


@dataclass(frozen=True)
class Program:
    """`expression` is for one example. Its weights are in `captured`, and it draws nothing.

    `takes_rows`: it is a `Fit` or an estimator, so a file may take many examples at once.
    `columns`: the names along an example's axis, in order, if it was trained on a frame.
    For a dict of inputs, it is a dict of those that were frames.
    `classes`: what each of a classifier's probabilities stands for.

    Names and classes are plain strings, numbers and truth values. They are users' text.
    """

    expression: Expression
    takes_rows: bool = False
    columns: tuple[Any, ...] | dict[Any, tuple[Any, ...]] | None = None
    classes: tuple[Any, ...] | None = None

    def facts(self) -> dict[str, tuple[Any, ...]]:
        """The lists that the file records, by name."""
        columns = self.columns
        if isinstance(columns, dict):
            columns = tuple(f"{key}.{name}" for key, names in columns.items() for name in names)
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
    return why if isinstance(why, str) else f"Expected a loop to be done within {why} steps"


def _inexpressible(node: Node, language: str) -> ValueError:
    name = f"the primitive {node.params[0]!r}" if node.op == "call" else repr(node.op)
    return ValueError(
        f"Expected operations that {language} can express, but the function uses {name}. "
        "Write that part with other NumPy functions, or keep it outside what is exported."
    )
