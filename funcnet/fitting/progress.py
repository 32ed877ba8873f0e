"""A progress bar for long runs, in terminals and notebooks only."""

import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from funcnet.symbolic.scopes import scoped

_LONG = 1.0  # seconds before a bar that nobody asked for appears


@scoped
def progress_bar(epochs: int, wanted: bool | None) -> Iterator[Callable[[int, float], None]]:
    """Gives `advance(epochs, loss)`. The bar is drawn, and tqdm imported, only when it is due."""
    if wanted not in (None, True, False):
        raise ValueError(f"Expected progress to be True, False or None, not {wanted!r}.")
    watched = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
    due = 0.0 if wanted else time.monotonic() + _LONG if watched and wanted is None else None
    bar: Any = None
    done = 0

    def advance(more: int, loss: float) -> None:
        nonlocal bar, done, due
        done += more
        if due is not None and (time.monotonic() >= due or (bar is not None and done == epochs)):
            from tqdm.auto import tqdm

            bar = tqdm(total=epochs, initial=done, unit="epoch") if bar is None else bar
            bar.n, due = done, time.monotonic() + 0.1
            bar.set_postfix(loss=f"{loss:.4g}")

    try:
        yield advance
    finally:
        if bar is not None:
            bar.close()
