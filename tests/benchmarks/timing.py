"""A row of calls. Each contender gives a function to time, and how many calls it makes."""

import sys
from functools import partial
from typing import NamedTuple


class Call(NamedTuple):
    title: str
    contenders: dict
    targets: dict  # a peer -> the least ratio of its time to funcnet's, if there is a target


def repeated(f, count):
    def run():
        for _ in range(count):
            f()

    return run, count


def from_cold(f):
    """`f`, with nothing left over from earlier calls, so that it compiles every time."""

    def run():
        for name, module in list(sys.modules.items()):
            for value in vars(module).values() if name.startswith("funcnet.") else ():
                if hasattr(value, "cache_clear"):
                    value.cache_clear()
        f()

    return run


def call(title, f, targets, own="funcnet", args=()):
    """`f(who, *args)` makes each contender."""
    peers = {who: partial(f, who, *args) for who in targets}
    return Call(title, {"funcnet": partial(f, own, *args), **peers}, targets)
