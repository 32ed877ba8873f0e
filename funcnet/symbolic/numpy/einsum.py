"""These macros turn each of NumPy's products into contractions of two arrays."""

import math
import operator
import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import partial
from functools import reduce as fold
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from funcnet.symbolic.expression.nodes import (
    BOOL,
    DOUBLE,
    INT,
    Node,
    Shape,
    apply,
    cast,
    joint_shape,
)
from funcnet.symbolic.expression.reductions import contract, reduce
from funcnet.symbolic.expression.views import broadcast, concatenate, cut, reshape, transpose
from funcnet.symbolic.numpy.reducing import entry_along
from funcnet.symbolic.tracing.trace import promote
from funcnet.symbolic.tracing.whole import exactly

Term = tuple[Node, list[int]]


def product(operands: Sequence[Any], labels: Sequence[Sequence[int]], out: Sequence[int]) -> Node:
    """Multiply labelled arrays, and add up over the labels that are not in `out`."""
    nodes = promote(*operands)
    exact = [cast(node, DOUBLE) if node.dtype == BOOL else node for node in nodes]
    terms = [_without_repeats(x, list(own)) for x, own in zip(exact, labels, strict=True)]
    sizes: dict[int, Shape] = {}
    for x, own in terms:
        for label, n in zip(own, x.shape, strict=True):
            sizes[label] = joint_shape(sizes.get(label, ()), (n,))
    while len(terms) > 1:
        later = dict.fromkeys([*out, *(label for _, own in terms[2:] for label in own)])
        summed = [k for k in dict.fromkeys(terms[0][1] + terms[1][1]) if k not in later]
        (a, left), (b, right) = (_stretched(term, summed, sizes) for term in terms[:2])
        made = [label for label in later if label in left or label in right]
        terms[:2] = [(exactly(partial(_contract, left, right, made), a, b), made)]
    x, own = _only(terms[0], set(out))
    return cast(transpose(x, [own.index(label) for label in out]), nodes[0].dtype)


def _contract(left: list[int], right: list[int], out: list[int], a: Node, b: Node) -> Node:
    return (_whole_contract if a.dtype == INT else contract)(a, left, b, right, out)


def _whole_contract(
    a: Node, left: Sequence[int], b: Node, right: Sequence[int], out: Sequence[int]
) -> Node:
    """Contract whole numbers exactly, by long multiplication on digits that float64 can sum."""
    terms = math.prod(n for label, n in zip(left, a.shape, strict=True) if label not in out)
    bits = (53 - terms.bit_length()) // 2
    base, count = 1 << bits, -(-64 // bits)

    def digits(x: Node) -> list[Node]:
        shifted = [x]
        for _ in range(count):
            shifted.append(apply("floor_divide", shifted[-1], base))
        return [cast(low - high * base, DOUBLE) for low, high in pairwise(shifted)]

    first, second = digits(a), digits(b)

    def column(place: int) -> Node:
        parts = (contract(first[i], left, second[place - i], right, out) for i in range(place + 1))
        return fold(operator.add, (cast(part, INT) for part in parts))

    return fold(lambda total, low: total * base + low, map(column, reversed(range(count))))


def _stretched(term: Term, summed: list[int], sizes: dict[int, Shape]) -> Term:
    """Broadcast to every summed label. Adding up first would turn inf - inf into inf."""
    x, own = term
    missing = [label for label in summed if label not in own]
    return broadcast(x, tuple(sizes[label][0] for label in missing + own)), missing + own


def _sized(term: Term) -> list[tuple[int, int]]:
    return list(zip(term[1], term[0].shape, strict=True))


def _only(term: Term, wanted: set[int]) -> Term:
    """Add up over the other labels."""
    x, labels = term
    others = [axis for axis, label in enumerate(labels) if label not in wanted]
    total = exactly(lambda terms: reduce("sum", terms, others), x)
    remaining = [(label, n) for label, n in _sized(term) if label in wanted]
    return reshape(total, tuple(n for _, n in remaining)), [label for label, _ in remaining]


def _without_repeats(x: Node, labels: list[int]) -> Term:
    """Take the diagonal for each label that occurs twice: every n + 1st entry of its two axes."""
    for label in [label for label, count in Counter(labels).items() for _ in range(count - 1)]:
        pair = [axis for axis, own in enumerate(labels) if own == label][:2]
        rest = [axis for axis in range(x.ndim) if axis not in pair]
        n, other = (x.shape[axis] for axis in pair)
        if n != other:
            raise ValueError(f"A repeated einsum letter needs equal axes, not {n} and {other}.")
        flat = reshape(transpose(x, pair + rest), (n * n, *(x.shape[axis] for axis in rest)))
        x = cut(flat, (range(0, n * n, n + 1), *map(range, flat.shape[1:])))
        labels = [label, *(labels[axis] for axis in rest)]
    return x, labels


def einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Node:
    if not isinstance(subscripts, str):
        arrays, lists = (subscripts, *operands[1::2]), operands[::2]
        formula = ",".join(map(_letters, lists))
        if len(arrays) > len(lists):
            return einsum(f"{formula}->{_letters(arrays[-1])}", *arrays[:-1])
        return einsum(formula, *arrays)
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    nodes, parts = promote(*operands), given.split(",")
    labels = [_labels(part, x.ndim) for part, x in zip(parts, nodes, strict=False)]
    counts = Counter(label for own in labels for label in own)
    dots = sorted(label for label in counts if label < 0)
    out = dots + sorted(label for label, count in counts.items() if label > 0 and count == 1)
    if arrow:
        out = _labels(wanted, len(wanted.replace("...", "")) + len(dots))
    if len(parts) != len(nodes) or len(set(out)) < len(out) or not set(out) <= set(counts):
        raise ValueError(f"The subscripts {subscripts!r} don't fit {len(nodes)} array(s).")
    return product(nodes, labels, out)


def _letters(labels: Sequence[Any]) -> str:
    letters = string.ascii_uppercase + string.ascii_lowercase
    if not all(label is ... or 0 <= label < len(letters) for label in labels):
        raise ValueError(f"Expected einsum labels from 0 to 51, or `...`, but got {labels}.")
    return "".join("..." if label is ... else letters[label] for label in labels)


def _labels(text: str, ndim: int) -> list[int]:
    """Letters by their codes, and the axes of `...` as ..., -2, -1."""
    before, dots, after = text.partition("...")
    spare = ndim - len(before + after)
    if not re.fullmatch("[a-zA-Z]*", before + after) or spare < 0 or (spare and not dots):
        raise ValueError(f"Expected one einsum letter for each of {ndim} axes, but got {text!r}.")
    return [*map(ord, before), *range(-spare, 0), *map(ord, after)]


def _check_inner(a: Node, b: Node) -> None:
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(
            f"Can't multiply shapes {a.shape} and {b.shape}: the last axis of the first must "
            "match the rows of the second. Check the sizes of the weights and the inputs."
        )


def matmul(first: Any, second: Any) -> Node:
    a, b = promote(first, second)
    _check_inner(a, b)
    rows, columns = [1] * (a.ndim > 1), [3] * (b.ndim > 1)
    left, right = [*range(2 - a.ndim, 0), *rows, 2], [*range(2 - b.ndim, 0), 2, *columns]
    return product((a, b), (left, right), [*range(2 - max(a.ndim, b.ndim), 0), *rows, *columns])


def _times(a: Node, b: Node) -> Node:
    return a & b if a.dtype == BOOL else exactly(operator.mul, a, b)


def dot(a: Any, b: Any) -> Node:
    a, b = promote(a, b)
    if not (a.ndim and b.ndim):
        return _times(a, b)
    _check_inner(a, b)
    left, right = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    right[max(b.ndim - 2, 0)] = left[-1]
    return product((a, b), (left, right), [k for k in left + right if k != left[-1]])


def outer(a: Any, b: Any) -> Node:
    return product([reshape(x, (x.size,)) for x in promote(a, b)], ([0], [1]), [0, 1])


def tensordot(a: Any, b: Any, axes: Any = 2) -> Node:
    a, b = promote(a, b)
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    own, other = (normalize_axis_tuple(k, x.ndim) for k, x in zip(pair, (a, b), strict=True))
    if [a.shape[i] for i in own] != [b.shape[i] for i in other]:
        raise ValueError(f"Can't pair axes {own} of {a.shape} with axes {other} of {b.shape}.")
    paired = dict(zip(other, own, strict=True))
    left, right = list(range(a.ndim)), [paired.get(i, a.ndim + i) for i in range(b.ndim)]
    return product((a, b), (left, right), [k for k in left + right if k not in own])


def inner(a: Any, b: Any) -> Node:
    a, b = promote(a, b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else dot(a, b)


def vdot(a: Any, b: Any) -> Node:
    return dot(*(reshape(x, (x.size,)) for x in promote(a, b)))


def kron(a: Any, b: Any) -> Node:
    a, b = promote(a, b)
    left, right = ((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))
    a = reshape(a, tuple(k for n in left for k in (n, 1)))
    b = reshape(b, tuple(k for n in right for k in (1, n)))
    blocks = _times(a, b)
    return reshape(blocks, tuple(map(operator.mul, left, right)))


def cross(
    a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Node:
    def components(x: Node, own: int) -> list[Node]:
        own = normalize_axis_index(own if axis is None else axis, x.ndim)
        if x.shape[own] != 3:
            raise ValueError(
                f"Expected vectors of 3 numbers for cross, but got {x.shape[own]}. "
                "In the plane, write a[0] * b[1] - a[1] * b[0]."
            )
        return [entry_along(x, own, i) for i in range(3)]

    u, v = map(components, promote(a, b, least=INT), (axisa, axisb))
    pairs = ((u[i - 2], v[i - 1], u[i - 1], v[i - 2]) for i in range(3))
    parts = [exactly(lambda p, q, r, s: p * q - r * s, *each) for each in pairs]
    at = normalize_axis_index(axisc if axis is None else axis, parts[0].ndim + 1)
    return concatenate([reshape(x, (*x.shape[:at], 1, *x.shape[at:])) for x in parts], at)
