"""How much of the machine a container may use."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def quota(root: str = "/") -> float:
    """The processors' worth of time that Linux's control groups give this process."""
    least = math.inf
    for folder in _control_groups(Path(root)):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # no such file, or "max"
                allowed, period = map(
                    int, " ".join((folder / x).read_text() for x in names).split()
                )
                least = min(least, allowed / period) if allowed > 0 else least
    return least


def _control_groups(root: Path) -> Iterator[Path]:
    """The process's groups and those above them, in either version of the file system."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (
                    root / "sys/fs/cgroup" / controllers / x for x in (group, *group.parents)
                )
