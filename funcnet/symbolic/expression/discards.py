"""Discard early what a slice or a maximum discards anyway. The gradient then never meets it."""

from funcnet.symbolic.expression.nodes import Node, Nodes, apply, make, older_than, walk, with_args
from funcnet.symbolic.expression.reductions import part_of_contraction
from funcnet.symbolic.expression.rules import POINTWISE
from funcnet.symbolic.expression.views import VIEWS, Region, assemble, cut, whole

_MANY = 4096  # numbers; a smaller array stays as it was written


def discarding_early(outputs: Nodes, since: int) -> Nodes:
    order = walk(outputs, older_than(since))
    if all(node.op not in ("slice", "max") or node.args[0].size < _MANY for node in order):
        return outputs
    uses = dict.fromkeys(order, 0)
    for x in (*(arg for node in order for arg in node.args), *outputs):
        uses[x] = uses.get(x, 1) + 1
    new, alone = dict[Node, Node](), set[Node]()
    for node in order:
        made = with_args(node, tuple([new.get(arg, arg) for arg in node.args]))
        if node.op == "slice" and node.args[0].size >= _MANY:
            made = _part(made.args[0], node.params, alone)
        elif node.op == "max" and node.args[0].size >= _MANY:
            made = _relu_last(made, alone)
        new[node] = made
        if uses[node] == 1:
            alone.add(made)
    return tuple(new.get(node, node) for node in outputs)


def _part(x: Node, region: Region, alone: set[Node], depth: int = 8) -> Node:
    """A slice of `x`, as the same operation on slices, if nothing else reads `x`."""
    cuts = [axis for axis, r in enumerate(region) if r != range(x.shape[axis])]
    shape = tuple(map(len, region))

    def part(arg: Node, wanted: Region) -> Node:
        return _part(arg, wanted, alone, depth - 1)

    if x not in alone or not cuts or not depth:
        return cut(x, region)
    if x.op in POINTWISE:
        args = tuple(part(arg, _broadcast_region(arg, region)) for arg in x.args)
        return make(x.op, args, x.params, shape, x.dtype)
    if x.op == "contract":
        return part_of_contraction(x, region, part)
    if x.op == "assemble" and all(at[i] == range(x.shape[i]) for at in x.params for i in cuts):
        pieces = [part(arg, _along(whole(arg.shape), region, cuts)) for arg in x.args]
        return assemble(shape, [_along(at, whole(shape), cuts) for at in x.params], pieces)
    return cut(x, region)


def _broadcast_region(x: Node, region: Region) -> Region:
    pairs = zip(x.shape, region[len(region) - x.ndim :], strict=True)
    return tuple(r if n != 1 else range(min(1, len(r))) for n, r in pairs)


def _along(region: Region, other: Region, axes: list[int]) -> Region:
    return tuple(other[axis] if axis in axes else r for axis, r in enumerate(region))


def _relu_last(node: Node, alone: set[Node]) -> Node:
    """The greatest of some `relu` is the `relu` of the greatest, with the same slopes."""
    chain = [node]
    while (x := chain[-1].args[0]) in alone and x.op in VIEWS:
        chain.append(x)
    if x.op != "relu" or x not in alone:
        return node
    x = x.args[0]
    for step in reversed(chain):
        x = with_args(step, (x,))
    return apply("relu", x)
