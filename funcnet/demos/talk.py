"""The steps of a talk: a sentence, the source that will run, and its result."""

import ast
import inspect
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from funcnet.checks.extras import optional
from funcnet.present.terminal import WIDTH

Function = Callable[..., Any]


@dataclass(frozen=True)
class Talk:
    pause: bool = False
    seed: int = 0
    out: Path | None = None
    data: Path | None = None

    def step(
        self, words: str, f: Function, *args: Any, using: Sequence[Any] = ()
    ) -> Any:
        """Say `words`, show `f` and what it is `using`, and call it."""
        if self.pause:
            print("\n[Enter]", end="", file=sys.stderr, flush=True)
            sys.stdin.readline()
        print(f"\n{'-' * WIDTH}")
        say(words)
        for shown in (*using, f):
            print(f"\n{textwrap.indent(source_of(shown), '    ')}")
        print(flush=True)
        result = f(*args)
        sys.stdout.flush()
        return result

    def plot(self, name: str, draw: Function, *args: Any) -> None:
        if self.out:
            figures = optional("matplotlib.figure", "--out")
            figure = figures.Figure(layout="constrained", dpi=150)
            draw(*args, ax=figure.subplots())
            figure.savefig(self.out / name)
            say(f"Wrote {name}")

    def page(self, name: str, make: Function) -> None:
        if self.out:
            make().save(self.out / name)
            say(f"Wrote {name}")


def say(words: str) -> None:
    print(textwrap.fill(" ".join(words.split()), WIDTH))


def source_of(f: Function) -> str:
    """A function's own lines, without its docstring and type annotations."""
    lines = textwrap.dedent(inspect.getsource(f)).splitlines()
    nodes = ast.walk(ast.parse("\n".join(lines)))
    found = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    for node in sorted(found, key=lambda node: -node.lineno):
        for part in ast.walk(node.args):
            if isinstance(part, ast.arg):
                part.annotation = None
        margin = " " * node.col_offset
        header = f"{margin}def {node.name}({ast.unparse(node.args)}):"
        wrapped = textwrap.wrap(header, 72, subsequent_indent=margin + " " * 8)
        body = node.body[ast.get_docstring(node) is not None]
        lines[node.lineno - 1 : body.lineno - 1] = wrapped
    return "\n".join(lines)
