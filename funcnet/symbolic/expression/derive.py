"""Two transformations of expressions: the gradient, and the same computation over many rows."""

import operator
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce

from funcnet.symbolic.expression import primitives  # whose rules for loops come back here
from funcnet.symbolic.expression.nodes import Node, Nodes, make, older_than, walk
from funcnet.symbolic.expression.views import assemble, broadcast, full


def pull_back(seeds: Sequence[tuple[Node, Node]], variables: Nodes) -> Nodes:
    """The gradient of the sum of each `output * seed`: the chain rule, from the end back."""
    order = walk(
        [output for output, _ in seeds], older_than(min((x.newest for x in variables), default=0))
    )
    active = set(variables)
    for node in order:
        if node.dtype.kind == "f" and not active.isdisjoint(node.args):
            active.add(node)

    parts: defaultdict[Node, list[Node]] = defaultdict(list)
    for output, seed in seeds:
        parts[output].append(seed)
    for node in reversed(order):
        if node.args and node in active and node in parts:
            gradient = _total(parts.pop(node))
            for i, arg in enumerate(node.args):
                if arg in active and (
                    part := primitives.PRIMITIVES[node.op].pullback(node, gradient, i)
                ):
                    parts[arg].append(part)
    return tuple(_total(parts[x]) if parts[x] else full(0, x.shape, x.dtype) for x in variables)


def is_flat(node: Node) -> bool:
    """Whether no slope passes through it."""
    return node.dtype.kind != "f" or node.op in ("sign", "floor", "rint", "stop_gradient")


def _total(parts: list[Node]) -> Node:
    """Gradients of slices go into one array, so n slices cost n additions and not n squared."""
    if parts[0].op == "gradients":  # of a loop's results
        results = tuple(part.params[0] for part in parts)
        return make("gradients", tuple(part.args[0] for part in parts), results, (), parts[0].dtype)
    placed = [part for part in parts if part.op == "assemble"]
    if len(placed) > 1:
        regions = [region for part in placed for region in part.params]
        merged = assemble(placed[0].shape, regions, [x for part in placed for x in part.args])
        parts = [merged, *(part for part in parts if part.op != "assemble")]
    return reduce(operator.add, parts)


def batch(outputs: Nodes, rows: Mapping[Node, Node]) -> Nodes:
    """`outputs` for every row at once. `rows` gives, for a variable, the stack of its values."""
    new = dict(rows)
    for node in walk(outputs, older_than(min(x.newest for x in rows))):
        if any(arg in new for arg in node.args):
            new[node] = primitives.PRIMITIVES[node.op].batch(
                node, *(new.get(arg, arg) for arg in node.args)
            )
    count = next(iter(rows.values())).shape[0]
    return tuple(broadcast(new.get(node, node), (count, *node.shape)) for node in outputs)
