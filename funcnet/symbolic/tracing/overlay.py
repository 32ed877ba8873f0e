"""This builds what an assignment leaves: an array with some of its regions replaced."""

from collections.abc import Sequence
from typing import NamedTuple

from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.nodes import BOOL, Node, literal
from funcnet.symbolic.expression.views import Region, assemble, cut, full, unbroadcast, whole


class Cells(NamedTuple):
    """Entries, rows or columns that have been assigned, by their positions along `axes`.

    They wait here until the whole array is needed, so that n of them make one array and not n.
    """

    axes: tuple[int, ...]
    pieces: dict[tuple[int, ...], Node]  # each keeps those axes, at length 1

    def laid_over(self, x: Node) -> Node:
        def region(place: tuple[int, ...]) -> Region:
            at = dict(zip(self.axes, place, strict=True))
            return tuple(
                range(at[axis], at[axis] + 1) if axis in at else range(n)
                for axis, n in enumerate(x.shape)
            )

        return overlaid(x, list(map(region, self.pieces)), list(self.pieces.values()))


def overlaid(x: Node, regions: Sequence[Region], pieces: Sequence[Node]) -> Node:
    """`x`, with each piece in place of its region. The regions don't overlap."""
    covered = sum(piece.size for piece in pieces)
    if not covered:
        return x
    if covered == x.size or unbroadcast(x) is literal(0, x.dtype):
        return assemble(x.shape, regions, pieces)
    if len(regions) == 1 and all(abs(r.step) == 1 or len(r) == 1 for r in regions[0]):
        rest = _around(regions[0], whole(x.shape))
        return assemble(x.shape, [*regions, *rest], [*pieces, *(cut(x, at) for at in rest)])
    written = assemble(x.shape, regions, [full(True, piece.shape, BOOL) for piece in pieces])
    return where(written, assemble(x.shape, regions, pieces), x)


def _around(box: Region, everything: Region) -> list[Region]:
    """The regions that, with `box`, cover everything once."""
    rising = [range(min(r[0], r[-1]), max(r[0], r[-1]) + 1) for r in box]
    return [
        (*rising[:axis], side, *everything[axis + 1 :])
        for axis, inside in enumerate(rising)
        for side in (everything[axis][: inside.start], everything[axis][inside.stop :])
        if side
    ]
