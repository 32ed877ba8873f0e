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

import toolz

import funcnet as fn
from funcnet.present.terminal import WIDTH

Function = Callable[..., Any]

# A function from one of these is shown, and one from elsewhere is imported.
SHOWN = "funcnet.demos", "funcnet.learn", "__main__"


@dataclass(frozen=True)
class Talk:
    pause: bool = False
    seed: int = 0
    out: Path | None = None
    data: Path | None = None
    met: set[str] = field(default_factory=set)  # constants and imports shown

    def show(self, words: str, *functions: Function) -> None:
        """Say `words`, and show the functions after the new lines they need."""
        if self.pause:
            print("\n[Enter]", end="", file=sys.stderr, flush=True)
            sys.stdin.readline()
        print(f"\n{'-' * WIDTH}")
        say(words)
        used = dict.fromkeys(x for f in functions for x in preamble_of(f))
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


def preamble_of(f: Function) -> list[str]:
    """Return a line for each constant and each import that `f` needs.

    NumPy, toolz and funcnet's public names are taken for granted.
    """
    known = inspect.unwrap(f).__globals__
    nodes = ast.walk(ast.parse(source_of(f)))
    names = {x.id for x in nodes if isinstance(x, ast.Name) and x.id in known}
    lines = []
    for name in sorted(names - {"np", "fn", *dir(toolz), *fn.__all__}):
        value = known[name]
        if name.isupper():
            lines.append(f"{name} = {value!r}")
        elif inspect.ismodule(value):
            lines.insert(0, f"import {name}")
        elif not value.__module__.startswith(SHOWN):
            lines.insert(0, f"from {value.__module__} import {name}")
    return lines


def source_of(f: Function) -> str:
    """Return a function's lines, without guard, docstring and annotations."""
    source = textwrap.dedent(inspect.getsource(f))
    lines = source[source.index("def ") :].splitlines()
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
    text = re.sub(r"  # type: .*", "", "\n".join(lines))
    return re.sub(r"(?m)^( +\w+): \w+ = ", r"\1 = ", text)
