"""This defines `export`, which imports what it needs only when it is called."""

import os
from importlib import import_module
from typing import Any

from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.trees import Tree

# For each suffix, the module whose `source` gives a program's text or bytes.
_LANGUAGES = {".py": "python", ".onnx": "onnx_model", ".lisp": "lisp"}


@with_short_traceback
def export(f: Any, path: str | os.PathLike[str], *example_args: Tree) -> None:
    """Write `f`, a closure, a `Fit` or an estimator, as a file that needs no funcnet.

    The suffix of `path` picks the language: `.py`, `.onnx` or `.lisp`. A closure needs
    `example_args`, and its file takes arguments shaped like them. A `Fit`, an estimator, a quote
    and a compiled closure need none. If anything goes wrong, an old file at `path` stays whole.

    >>> export(lambda x, k: k * x + 1, "line.py", 0.0, 0.0)
    >>> from runpy import run_path
    >>> print(run_path("line.py")["predict"](3, k=2))
    7.0
    """
    from funcnet.export.exportable import exportable
    from funcnet.storage import replacing

    if (suffix := os.path.splitext(path)[1].lower()) not in _LANGUAGES:
        raise ValueError(
            f"Expected a path that ends in one of {', '.join(_LANGUAGES)}, but got "
            f"{os.fspath(path)!r}. To keep weights for funcnet itself, use save."
        )
    language = import_module(f"funcnet.export.{_LANGUAGES[suffix]}")
    source = language.source(exportable(f, example_args))
    with replacing(path) as file:
        file.write(source.encode() if isinstance(source, str) else source)
