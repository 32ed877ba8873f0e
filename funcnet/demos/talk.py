"""The steps of a talk: a sentence, the source that will run, and its result."""

import ast
import inspect
import re
import sys
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from funcnet.present.terminal import WIDTH

Function = Callable[..., Any]


@dataclass(frozen=True)
class Talk:
    pause: bool = False
    seed: int = 0
    out: Path | None = None
    data: Path | None = None
    met: set[str] = field(default_factory=set)  # the constants shown so far

    def show(self, words: str, *functions: Function) -> None:
        """Say `words`, and show the functions after their new constants."""
        if self.pause:
            print("\n[Enter]", end="", file=sys.stderr, flush=True)
            sys.stdin.readline()
        print(f"\n{'-' * WIDTH}")
        say(words)
        used = dict.fromkeys(x for f in functions for x in constants_of(f))
        new = "\n".join(line for line in used if line not in self.met)
        self.met.update(used)
        for listing in filter(None, (new, *map(source_of, functions))):
            print(f"\n{textwrap.indent(listing, '    ')}", flush=True)

    def step(
        self, words: str, f: Function, *args: Any, using: Sequence[Any] = ()
    ) -> Any:
        """Say `words`, show `f` and what it is `using`, and call it."""
        self.show(words, *using, f)
        print(flush=True)
        result = f(*args)
        sys.stdout.flush()
        return result

    def plot(self, name: str, draw: Function, *args: Any) -> None:
        if not self.out:
            return
        if not find_spec("matplotlib"):
            return say(f"{name} needs matplotlib: pip install matplotlib")
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained", dpi=150)
        draw(*args, ax=figure.subplots())
        figure.savefig(self.out / name)
        say(f"Wrote {name}")

    def page(self, name: str, make: Function) -> None:
        if self.out:
            make().save(self.out / name)
            say(f"Wrote {name}")


def say(words: str) -> None:
    print(textwrap.fill(" ".join(words.split()), WIDTH))


def constants_of(f: Function) -> list[str]:
    """A line for each constant in capitals that `f` reads from its module."""
    known = inspect.unwrap(f).__globals__
    names = re.findall(r"\b[A-Z][A-Z_]+\b", source_of(f))
    return [f"{name} = {known[name]!r}" for name in names if name in known]


def source_of(f: Function) -> str:
    """A function's own lines, without its guard, docstring and annotations."""
    source = textwrap.dedent(inspect.getsource(f))
    lines = [line for line in source.splitlines() if not line.startswith("@")]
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
    return re.sub(r"(?m)^( +\w+): \w+ = ", r"\1 = ", "\n".join(lines))
