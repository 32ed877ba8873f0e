"""This builds what an assignment leaves: an array with some of its regions replaced."""

from collections.abc import Sequence
from typing import NamedTuple

from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.lookup import arange, put
from funcnet.symbolic.expression.nodes import BOOL, Node, literal
from funcnet.symbolic.expression.views import (
    Region,
    assemble,
    concatenate,
    cut,
    full,
    reshape,
    unbroadcast,
    whole,
)
from funcnet.symbolic.expression.writes import is_small_part


class Cells(NamedTuple):
    """Entries, rows or columns that have been assigned, by their positions along `axes`.

    They wait here until the whole array is needed, so that n of them make one array and not n.
    """

    axes: tuple[int, ...]
    pieces: dict[tuple[int, ...], Node]  # each keeps those axes, at length 1

    def laid_over(self, x: Node, is_state: bool) -> Node:
        def region(place: tuple[int, ...]) -> Region:
            at = dict(zip(self.axes, place, strict=True))
            return tuple(
                range(at[axis], at[axis] + 1) if axis in at else range(n)
                for axis, n in enumerate(x.shape)
            )

        return overlaid(x, list(map(region, self.pieces)), list(self.pieces.values()), is_state)


def overlaid(
    x: Node, regions: Sequence[Region], pieces: Sequence[Node], is_state: bool = False
) -> Node:
    """`x`, with each piece in place of its region. The regions don't overlap.

    A loop's state can be written in place, if the pieces are a small part of it.
    """
    covered = sum(piece.size for piece in pieces)
    if not covered:
        return x
    if is_state and is_small_part(covered, x):
        places = [cut(arange(x.shape), region) for region in regions]
        at, new = (concatenate([reshape(y, (y.size,)) for y in ys], 0) for ys in (places, pieces))
        return reshape(put(reshape(x, (x.size,)), at, new, distinct=True), x.shape)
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
