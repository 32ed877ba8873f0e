"""These are the simplifier's rules. Each keeps shapes, NaN and infinity.

The stable forms are the exception that users want: they give the right number where the
formula as written overflows.
"""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from funcnet.symbolic.expression.elementwise import ELEMENTWISE, where
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import (
    BOOL,
    Node,
    Nodes,
    apply,
    cast,
    joint_shape,
    literal,
    make,
    older_than,
    transform,
    walk,
    with_args,
)
from funcnet.symbolic.expression.reductions import over, part_of_contraction
from funcnet.symbolic.expression.singular import is_squared
from funcnet.symbolic.expression.views import (
    VIEWS,
    Region,
    assemble,
    broadcast,
    cut,
    is_tiled,
    is_uniform,
    unbroadcast,
    whole,
)

# A pattern, and what replaces it. Names match anything, but `n` only a finite number that isn't 0.
ALGEBRA: list[tuple[Any, Any]] = [
    (("add", "x", ("negative", "y")), ("subtract", "x", "y")),
    (("add", ("negative", "x"), "y"), ("subtract", "y", "x")),
    (("subtract", "x", ("negative", "y")), ("add", "x", "y")),
    (("negative", ("negative", "x")), "x"),
    (("multiply", "x", "n"), ("multiply", "n", "x")),
    (("multiply", 1, "x"), "x"),
    (("multiply", -1, "x"), ("negative", "x")),
    (("multiply", "n", ("negative", "x")), ("multiply", ("negative", "n"), "x")),
    (("divide", "x", 1), "x"),
    (("power", "x", 0), 1),
    (("power", "x", 1), "x"),
    (("absolute", ("negative", "x")), ("absolute", "x")),
    (("where", ("not", "c"), "x", "y"), ("where", "c", "y", "x")),
    # `times` is the chain rule's product, in which 0 absorbs NaN and infinity.
    (("times", 0, "x"), 0),
    (("times", "x", 0), 0),
    (("times", "n", "x"), ("multiply", "n", "x")),
    (("times", "x", "n"), ("multiply", "n", "x")),
    (("times", ("negative", "x"), "y"), ("negative", ("times", "x", "y"))),
    (("times", "x", ("negative", "y")), ("negative", ("times", "x", "y"))),
    (("times", "x", ("cast", "truth")), ("where", "truth", "x", 0)),
    (("times", ("cast", "truth"), "x"), ("where", "truth", "x", 0)),
    # Stable forms.
    (("divide", 1, ("add", 1, ("exp", "x"))), ("sigmoid", ("negative", "x"))),
    (("divide", 1, ("add", ("exp", "x"), 1)), ("sigmoid", ("negative", "x"))),
    (("divide", ("exp", "x"), ("add", 1, ("exp", "x"))), ("sigmoid", "x")),
    (("divide", ("exp", "x"), ("add", ("exp", "x"), 1)), ("sigmoid", "x")),
    (("log", ("add", 1, ("exp", "x"))), ("logaddexp", 0, "x")),
    (("log", ("add", ("exp", "x"), 1)), ("logaddexp", 0, "x")),
    (("log1p", ("exp", "x")), ("logaddexp", 0, "x")),
]

# These may change the sign of a zero, so they are kept from what divides or gives an angle.
UNSIGNED_ALGEBRA: list[tuple[Any, Any]] = [
    (("add", "x", 0), "x"),
    (("add", 0, "x"), "x"),
    (("subtract", "x", 0), "x"),
    (("negative", ("subtract", "x", "y")), ("subtract", "y", "x")),
    (("where", ("less_equal", "x", 0), 0, "x"), ("relu", "x")),
]

POINTWISE = frozenset({*ELEMENTWISE, "cast"})


def fold_literals(node: Node) -> Node | None:
    if all(arg.op == "literal" for arg in node.args):
        return literal(evaluate((node,), {})[0], node.dtype)
    return None


def broadcast_last(node: Node) -> Node | None:
    """Compute on the small arrays, and repeat the result."""
    args = tuple(map(unbroadcast, node.args))
    if args == node.args:
        return None
    shape: tuple[int, ...] = ()
    for arg in args:
        shape = joint_shape(shape, arg.shape)
    return broadcast(make(node.op, args, node.params, shape, node.dtype), node.shape)


def cast_once(node: Node) -> Node | None:
    """0 and 1 are the same in every type."""
    (x,) = node.args
    return cast(x.args[0], node.dtype) if x.op == "cast" and x.args[0].dtype == BOOL else None


def square_of_size(node: Node) -> Node | None:
    """The square of a root or of `abs` has no corner at 0, and so has second derivatives there."""
    size, other = node.args
    if node.op == "multiply":
        return _square(size) if size is other else None
    if other.op != "literal" or other.params[0] <= 0 or other.params[0] % 2:
        return None
    square = _square(size)
    return square and square ** (other.params[0] / 2)


def _square(size: Node) -> Node | None:
    match size.op, size.args:
        case ("absolute", (x,)):
            return x * x
        case ("hypot", (a, b)):
            return where(apply("equal", size, math.inf), size, a * a + b * b)
        case ("sqrt", (x,)):
            return x if is_squared(x) else where(x < 0, size, x)
        case ("reshape", (x,)) if square := _square(x):
            return with_args(size, (square,))
    return None


def view_of_uniform(node: Node) -> Node | None:
    return broadcast(unbroadcast(node.args[0]), node.shape) if is_uniform(node.args[0]) else None


def reassembled(node: Node) -> Node | None:
    """Slices of one array, put back where they were."""
    pairs = list(zip(node.args, node.params, strict=True))
    if any(piece.op != "slice" or piece.params != region for piece, region in pairs):
        return None
    source = node.args[0].args[0]
    same = source.shape == node.shape and all(piece.args[0] is source for piece in node.args)
    return source if same and is_tiled(node) else None


def _reduction_of(x: Node, op: str, operand: Node) -> Node | None:
    """The reduction `op` of `x`, if that is what `operand` is when it broadcasts against `x`."""
    found = operand.args[0] if operand.op == "reshape" else operand
    aligned = (1,) * (x.ndim - operand.ndim) + operand.shape
    return found if (found.op, found.args, found.shape) == (op, (x,), aligned) else None


def recognise_softmax(node: Node) -> Node | None:
    """`exp(x) / sum(exp(x))`, whether or not the greatest `x` is taken off first."""
    powers, divisor = node.args
    total = _reduction_of(powers, "sum", divisor) if powers.op == "exp" else None
    if total is None:
        return None
    (x,) = powers.args
    peak = _reduction_of(x.args[0], "max", x.args[1]) if x.op == "subtract" else None
    shifted = peak is not None and set(total.params) <= set(peak.params)
    return over("softmax", x.args[0] if shifted else x, total.params)


def _beneath_views(x: Node, change: Callable[[Node], Node | None], depth: int = 8) -> Node | None:
    """Apply an elementwise `change` to the arrays that `x` only rearranges."""
    if depth and (x.op in VIEWS or x.op == "take" or (x.op == "assemble" and is_tiled(x))):
        count = 1 if x.op == "take" else len(x.args)
        changed = [new for arg in x.args[:count] if (new := _beneath_views(arg, change, depth - 1))]
        return with_args(x, (*changed, *x.args[count:])) if len(changed) == count else None
    return change(x)


def _log_of(p: Node) -> Node | None:
    if p.op == "softmax":
        return over("log_softmax", p.args[0], p.params)
    return -apply("logaddexp", 0, -p.args[0]) if p.op == "sigmoid" else None


def _log_of_rest(p: Node) -> Node | None:
    return -apply("logaddexp", 0, p.args[0]) if p.op == "sigmoid" else None


def log_of_probability(node: Node) -> Node | None:
    """`log(p)` and `log(1 - p)`, from the scores that `p` was squashed from."""
    (x,) = node.args
    if node.op == "log1p":
        return _beneath_views(x.args[0], _log_of_rest) if x.op == "negative" else None
    if x.op == "subtract" and x.args[0] is literal(1, x.dtype):
        return _beneath_views(x.args[1], _log_of_rest)
    return _beneath_views(x, _log_of)


# The operations that a rule looks at, and the rule: a new node, or None.
STRUCTURE: list[tuple[frozenset[str] | set[str], Callable[[Node], Node | None]]] = [
    (POINTWISE, fold_literals),
    (POINTWISE, broadcast_last),
    ({"cast"}, cast_once),
    ({"multiply", "power"}, square_of_size),
    (VIEWS, view_of_uniform),
    ({"assemble"}, reassembled),
    ({"divide"}, recognise_softmax),
    ({"log", "log1p"}, log_of_probability),
]


_MANY = 4096  # numbers; a smaller array stays as it was written


def discarding_early(outputs: Nodes, since: int) -> Nodes:
    order = walk(outputs, older_than(since))
    if all(node.op not in ("slice", "max") or node.args[0].size < _MANY for node in order):
        return outputs
    uses, alone = Counter([*(arg for node in order for arg in node.args), *outputs]), set[Node]()

    def rule(old: Node, node: Node) -> Node:
        if node.op == "slice" and node.args[0].size >= _MANY:
            node = _part(node.args[0], node.params, alone)
        elif node.op == "max" and node.args[0].size >= _MANY:
            node = _relu_last(node, alone)
        if uses[old] == 1:
            alone.add(node)
        return node

    return transform(outputs, rule, older_than(since))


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
