"""`convolve` and `correlate`. No padding is ever multiplied, so NaN and infinity don't spread."""

import math
from typing import Any

from funcnet.symbolic.expression.nodes import INT, Node, cast
from funcnet.symbolic.expression.reductions import flip, reduce
from funcnet.symbolic.expression.views import along, assemble, broadcast, concatenate, reshape
from funcnet.symbolic.tracing.einsum import matmul
from funcnet.symbolic.tracing.reducing import FEW, entry_along, part_along
from funcnet.symbolic.tracing.trace import promote
from funcnet.symbolic.tracing.whole import exactly

_SIDE = 64  # a long kernel is taken in squares of this many taps a side, which bounds the memory


def convolve(a: Any, v: Any, mode: str = "full") -> Node:
    x, kernel = _signals(a, v)
    return _in_mode(x, kernel, mode, late=False)


def correlate(a: Any, v: Any, mode: str = "valid") -> Node:
    x, kernel = _signals(a, v)
    return _in_mode(x, flip(kernel, 0), mode, late=x.size < kernel.size)


def _signals(a: Any, v: Any) -> list[Node]:
    pair = promote(a, v)
    if any(x.ndim > 1 or not x.size for x in pair):
        shapes = [x.shape for x in pair]
        raise ValueError(f"Expected two arrays of one axis, not empty, but got shapes {shapes}.")
    return [reshape(x, (x.size,)) for x in pair]


def _in_mode(a: Node, b: Node, mode: str, *, late: bool) -> Node:
    """An even kernel has no middle. For "same", it takes the earlier tap unless it is `late`."""
    kernel, x = sorted(promote(a, b, least=INT), key=lambda each: each.size)
    n, m = x.size, kernel.size
    middle = (m - 1 + late) // 2
    spans = {"full": range(n + m - 1), "same": range(middle, middle + n), "valid": range(m - 1, n)}
    if mode not in spans:
        raise ValueError(f'Expected mode "full", "same" or "valid", but got {mode!r}.')
    return cast(exactly(lambda x, taps: _part(x, taps, spans[mode]), x, kernel), a.dtype)


def _part(x: Node, kernel: Node, span: range) -> Node:
    """The entries of the full convolution that lie in `span`, as a sum over runs of taps."""
    terms, start = [], 0
    while (left := kernel.size - start) > 0:
        side = 1 if left <= FEW else min(math.isqrt(left), _SIDE)
        stop = start + side * side
        first = max(min(span.start - stop + 1, x.size - side), 0)
        met = part_along(x, 0, slice(first, max(span.stop - start, first + side)))
        taps = part_along(kernel, 0, slice(start, stop))
        full = met * entry_along(taps, 0, 0) if side == 1 else _by_square(met, taps, side)
        offset = start + first - span.start
        if at := range(max(offset, 0), min(offset + full.size, len(span))):
            piece = part_along(full, 0, slice(at.start - offset, at.stop - offset))
            terms.append(assemble((len(span),), [(at,)], [piece]))
        start = stop
    return sum(terms[1:], terms[0])


def _by_square(x: Node, taps: Node, side: int) -> Node:
    """The full convolution, by one matrix product of `side` short kernels with windows of `x`."""
    kernels, n = reshape(taps, (side, side)), x.size
    repeated = reshape(broadcast(x, (side + 1, n)), ((side + 1) * n,))
    shifted = reshape(part_along(repeated, 0, slice(side * (n + 1))), (side, n + 1))
    inside = matmul(flip(kernels, 1), part_along(shifted, 1, slice(n - side + 1)))

    def edge(end: slice) -> Node:
        products = reshape(kernels, (side, side, 1)) * part_along(x, 0, end)
        return part_along(_staggered_sum(products, 1), 1, end)

    rows = concatenate([edge(slice(side - 1)), inside, edge(slice(1 - side, None))], 1)
    return _staggered_sum(rows, side)


def _staggered_sum(x: Node, hop: int) -> Node:
    """Add up the rows of the last two axes, each `hop` places later than the one before."""
    *stack, rows, n = x.shape
    width, axis = n + (rows - 1) * hop, len(stack)
    padded = assemble((*stack, rows, width + hop), [along(x.shape, axis + 1, range(n))], [x])
    flat = part_along(reshape(padded, (*stack, rows * (width + hop))), axis, slice(rows * width))
    return reshape(reduce("sum", reshape(flat, (*stack, rows, width)), [axis]), (*stack, width))
