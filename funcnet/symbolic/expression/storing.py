"""Expressions as the flat lists that are pickled, and the migration of older ones."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from funcnet.symbolic.expression.elementwise import bitwise_xor
from funcnet.symbolic.expression.nodes import Node, Nodes, apply, make, walk


def to_rows(roots: Sequence[Node]) -> tuple[list[Any], list[int]]:
    """Nodes as a flat list, and the roots' places in it. Deep nesting would overflow pickle."""
    place = {node: i for i, node in enumerate(walk(roots))}
    rows = [(x.op, [place[arg] for arg in x.args], x.params, x.shape, x.dtype.str) for x in place]
    return rows, [place[root] for root in roots]


def from_rows(rows: list[Any], places: Iterable[int]) -> Nodes:
    nodes: list[Node] = []
    for op, args, params, shape, dtype in rows:
        params = tuple(x if x == x else math.nan for x in params)  # the one that equals itself
        node = make(op, tuple(nodes[i] for i in args), params, shape, np.dtype(dtype))
        nodes.append(noise(*node.args) if op == "noise" else node)
    return tuple(nodes[i] for i in places)


def noise(bits: Node, key: Node) -> Node:
    """The 24-bit hash in a training step that 0.2.0 pickled or printed."""

    def low(x: Node) -> Node:
        return apply("bitwise_and", x, 2**32 - 1)

    for half in (key, apply("floor_divide", key, 2**32)):
        bits = bits + half
        for mixer in (0x9E3779B9, 0xB504F333):
            bits = bitwise_xor(low(bits), apply("floor_divide", low(bits), 2**15)) * mixer
    return apply("floor_divide", low(bits), 2**8)
