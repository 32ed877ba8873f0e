"""Where the chain rule meets 0 times infinity, and 0 would be a guess.

In `x * sqrt(x)`, and in a discarded branch, the 0 comes from outside the root, and wins. In
`cos(sqrt(x))` it comes from the root itself, the limit can be anything, and the answer is NaN.
The same goes for a logarithm, and for the eigenvectors of tied eigenvalues.
"""

import math
from collections.abc import Callable, Set
from functools import partial
from typing import TypeAlias

from funcnet.symbolic.expression.elementwise import ELEMENTWISE, times, where
from funcnet.symbolic.expression.loop import with_body
from funcnet.symbolic.expression.nodes import (
    Node,
    Nodes,
    apply,
    cast,
    literal,
    older_than,
    rewrite,
    walk,
    with_args,
)
from funcnet.symbolic.expression.views import VIEWS, broadcast, full, unbroadcast

_ROOTS = frozenset({"sqrt", "arcsin", "arccos", "arccosh", "hypot"})
_SUMS = VIEWS | {"add", "sum", "cumsum", "assemble", "cast"}

NanMask: TypeAlias = Callable[[Node], Node | None]


def mask_slopes(outputs: Nodes, since: int) -> Nodes:
    """Mend the chain rule's products in slopes. A distance needs none: its slope at 0 is 0."""
    past_root = partial(_past_root, _nan_mask(_ROOTS), distances=False)
    past_log, past_tie = (
        partial(_past_log, _nan_mask({"log"})),
        partial(_past_tie, _nan_mask({"eigh"})),
    )
    return _at_each_product(outputs, since, past_root, past_log, past_tie)


def mask_curvature(outputs: Nodes, since: int) -> Nodes:
    """Mend those at distances too, in slopes that are about to be differentiated again."""
    past_root = partial(_past_root, _nan_mask(_ROOTS), distances=True)
    past_corner = partial(_past_corner, _nan_mask(_ROOTS | {"absolute"}))
    return _at_each_product(outputs, since, past_root, past_corner)


def _at_each_product(outputs: Nodes, since: int, *menders: Callable[[Node], Node | None]) -> Nodes:
    def rule(node: Node) -> Node:
        if node.op == "loop":
            return with_body(node, lambda updates: _at_each_product(updates, 0, *menders))
        mended = (mend(node) for mend in menders if node.op == "times")
        return next(filter(None, mended), node)

    ops = {node.op for node in walk(outputs, older_than(since))}
    if "loop" not in ops and (
        "times" not in ops or ops.isdisjoint(_ROOTS | {"power", "log", "absolute", "eigh"})
    ):
        return outputs
    return rewrite(outputs, rule, older_than(since))


def _past_root(nan_mask: NanMask, product: Node, *, distances: bool) -> Node | None:
    x = _radicand(product.args[1])
    if x is None or _is_offset(x) or is_squared(x) != distances:
        return None
    return _unless_steep(nan_mask, product, x)


def _past_log(nan_mask: NanMask, product: Node) -> Node | None:
    slope = product.args[1]
    is_reciprocal = slope.op == "divide" and slope.args[0] is literal(1, slope.dtype)
    return (
        _unless_steep(nan_mask, product, slope.args[1])
        if is_reciprocal and not _is_offset(slope.args[1]) and slope.args[1].op != "hypot"
        else None
    )


def _unless_steep(nan_mask: NanMask, product: Node, x: Node) -> Node | None:
    """The root of an infinite `x` stays infinite however `x` moves, so there the 0 is right."""
    g, slope = product.args
    if (mask := nan_mask(g)) is None:
        return None
    is_steep = apply("equal", apply("absolute", slope), math.inf)
    return product * _nan_where(mask & is_steep & (apply("absolute", x) < math.inf), 1, g)


def _past_tie(nan_mask: NanMask, product: Node) -> Node | None:
    """The pullback of `eigh` divides by the gaps between eigenvalues, and has NaN for a tie."""
    g, slope = product.args
    if slope.op != "where" or slope.args[1] is not literal(math.nan, slope.dtype):
        return None
    mask = nan_mask(g)
    return mask and product * _nan_where(mask & slope.args[0], 1, g)


def _past_corner(nan_mask: NanMask, product: Node) -> Node | None:
    """At the corner of `abs` or `hypot`, the slope stays 0 and its own slope becomes NaN."""
    g, slope = product.args
    if slope.op == "sign":
        x = size = slope.args[0]
    elif slope.op == "times" and (by := slope.args[1]).op == "divide" and by.args[1].op == "hypot":
        x, size = slope.args[0], by.args[1]
    else:
        return None
    mask = nan_mask(g)
    return mask and product + times(_nan_where(mask & apply("equal", size, 0), 0, g), x)


def _nan_where(mask: Node, otherwise: float, like: Node) -> Node:
    return where(mask, math.nan, literal(otherwise, like.dtype))


def _radicand(slope: Node) -> Node | None:
    """`x`, if `slope` is like 1 / sqrt(x)."""
    if slope.op in ("times", "multiply") and slope.args[1].op == "power":
        slope = slope.args[1]
    if slope.op == "power":
        exponent = slope.args[1]
        return slope.args[0] if exponent.op != "literal" or -1 < exponent.params[0] < 0 else None
    if slope.op != "divide" or slope.args[0].op != "literal":
        return None
    root = slope.args[1].args[0] if slope.args[1].op == "multiply" else slope.args[1]
    return root.args[0] if root.op == "sqrt" else None


def _is_offset(x: Node) -> bool:
    """Whether `x` is kept from 0, as in `variance + 1e-5`."""
    if x.op not in ("add", "maximum"):
        return False
    pairs = (x.args, x.args[::-1])
    return any(
        a.op == "literal" and a.params[0] > 0 and (x.op == "maximum" or is_squared(b))
        for a, b in pairs
    )


def is_squared(root: Node) -> bool:
    """Whether it is a sum of squares, or is otherwise never negative, so that 0 is its least."""
    waiting, seen = [root], set[Node]()
    while waiting:
        x = waiting.pop()
        if x in seen or x.op in ("absolute", "relu") or _is_square(x):
            continue
        seen.add(x)
        scaled = x.op in ("multiply", "divide") and x.args[x.op == "divide"].op == "literal"
        if x.op in _SUMS or scaled:
            waiting += x.args
        elif not any(_is_size(each) for each in (x.args if x.op == "maximum" else (x,))):
            return False
    return True


def _is_size(x: Node) -> bool:
    return x.op == "literal" and x.params[0] >= 0


def _is_square(x: Node) -> bool:
    if x.op == "power":
        return x.args[1].op == "literal" and x.args[1].params[0] % 2 == 0
    aligned = x.op == "multiply" or (x.op == "contract" and x.params[0] == x.params[1])
    return aligned and x.args[0] is x.args[1]


def _is_root(x: Node, roots: Set[str]) -> bool:
    if x.op == "power" and "sqrt" in roots:
        exponent = unbroadcast(x.args[1])
        return exponent.op != "literal" or exponent.params[0] % 1 != 0
    return x.op in roots and (x.op == "eigh" or not _is_offset(x.args[0]))


def is_steep(x: Node) -> bool:
    """Whether its slope can be infinite, or undefined, where its value is finite."""
    return _is_root(x, _ROOTS | {"eigh"})


def _nan_mask(roots: Set[str]) -> NanMask:
    """A closure for where a gradient is 0, but for no reason apart from one of `roots`."""
    live: dict[Node, Node] = {}  # for what depends on a root: 0 where another factor makes it 0
    seen: set[Node] = set()

    def liveness(x: Node) -> Node:
        return live.get(x) or cast(apply("not_equal", x, 0), x.dtype) if x.dtype.kind == "f" else x

    def nan_mask(g: Node) -> Node | None:
        for x in walk([g], seen.__contains__):
            seen.add(x)
            flat = x.dtype.kind != "f" or (x.op in ELEMENTWISE and not ELEMENTWISE[x.op].slopes)
            if not flat and (_is_root(x, roots) or any(arg in live for arg in x.args)):
                live[x] = _passed_on(x, tuple(map(liveness, x.args)))
        return apply("not_equal", live[g], 0) & apply("equal", g, 0) if g in live else None

    return nan_mask


def _passed_on(x: Node, args: Nodes) -> Node:
    """Zeros pass through sums, products and choices, and nothing cancels. The rest is never 0."""
    if x.op in _SUMS or x.op in ("where", "take", "put", "scatter", "contract"):
        return with_args(x, args)
    if x.op in ("times", "multiply"):
        return apply("minimum", *args)
    if x.op == "subtract":
        return args[0] + args[1]
    if x.op in ("negative", "divide"):
        return broadcast(args[0], x.shape)
    return full(1, x.shape, x.dtype)
