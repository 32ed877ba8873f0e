"""A model's predictions for a few rows, which the checks before training look at.

They keep clear of BLAS. After a large product its threads spin for a tenth of a second, on the
cores that training is about to need.
"""

import math
from functools import lru_cache, partial

import numpy as np

from funcnet.checks.ids import example_in, weights_in
from funcnet.checks.parts import Rows, count_of
from funcnet.native.rows import batched
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, rewrite
from funcnet.symbolic.expression.reductions import contractor, label_sizes
from funcnet.symbolic.expression.routines import StandIn, call
from funcnet.symbolic.quote import Expression
from funcnet.symbolic.trees import Tree, assemble_tree, leaves

_LARGE = 1 << 18  # multiply-adds, above which BLAS may use threads


def predicted(f: Expression, weights: Tree, rows: Rows) -> Tree:
    outputs, stacks = batched(f.outputs, example_in(f), count_of(rows))
    given = zip((*weights_in(f), *stacks), leaves((weights, rows)), strict=True)
    known = {x: np.asarray(value, x.dtype) for x, value in given}
    return assemble_tree(f.result, evaluate(_without_blas(outputs), f.captured | known))


@lru_cache(maxsize=64)
def _without_blas(outputs: Nodes) -> Nodes:
    def plain(node: Node) -> Node:
        if node.op != "contract" or math.prod(label_sizes(node).values()) <= _LARGE:
            return node
        return call(StandIn(_by_einsum, (node,)), node.args, node.shape, node.dtype)

    return rewrite(outputs, plain)


def _by_einsum(contraction: Node, a: Array, b: Array) -> Array:
    return contractor(contraction, partial(np.einsum, "sij,sjk->sik"))(a, b)
