"""Before machine code: spell out compound primitives, and take out all that never changes."""

from collections.abc import Mapping
from itertools import count

from funcnet.symbolic.expression.elementwise import ELEMENTWISE, where
from funcnet.symbolic.expression.nodes import (
    DOUBLE,
    SINGLE,
    Node,
    Nodes,
    apply,
    cast,
    make,
    rewrite,
    users_of,
    walk,
    with_args,
)
from funcnet.symbolic.expression.reductions import contract, label_sizes, reduce
from funcnet.symbolic.expression.views import (
    Region,
    cut,
    full,
    is_tiled,
    is_uniform,
    overlaps,
    reshape,
    transpose,
    unbroadcast,
    within,
)

_MOST_PIECES = 64  # or an array that grows in a loop would be written out in full each time
_ACROSS = 16  # columns, above which a vector times a matrix keeps several sums going in a tile
_LONG_SUM = 4096  # float32 numbers; a longer sum is kept in float64, or it would lose digits


def expand(outputs: Nodes) -> Nodes:
    return rewrite(outputs, _expanded)


def _expanded(node: Node) -> Node:
    if not node.size or (node.op in ("sum", "contract", "scatter") and not node.args[0].size):
        return full(0, node.shape, node.dtype)
    match node.op, node.args:
        case ("softmax" | "log_softmax", (x,)):
            x = x - reduce("max", x, node.params)
            total = _expanded(reduce("sum", apply("exp", x), node.params))
            return apply("exp", x) / total if node.op == "softmax" else x - apply("log", total)
        case ("sigmoid", (x,)):
            return 1 / (1 + apply("exp", -x))
        case ("logaddexp", (a, b)):
            gap = where(apply("equal", a, b), 0, apply("absolute", a - b))
            return apply("maximum", a, b) + apply("log1p", apply("exp", -gap))
        case ("power", (x, exponent)) if exponent.op == "literal":
            return _power(x, exponent.params[0]) or node
        case ("sum", (x,)) if node.dtype == SINGLE and x.size > _LONG_SUM * node.size:
            return cast(reduce("sum", cast(x, DOUBLE), node.params), SINGLE)
        case ("contract", (a, b)):
            return _contraction(node, a, b)
        case ("assemble", _):
            return _flattened(node)
    return node


def _power(x: Node, exponent: float) -> Node | None:
    square = x * x
    forms = {1: x, 2: square, 3: square * x, 4: square * square, 0.5: apply("sqrt", x), -1: 1 / x}
    return forms.get(exponent)


def _contraction(node: Node, a: Node, b: Node) -> Node:
    """Drop axes of length 1. What then gains nothing from tiles is a sum of products, and fuses."""
    sizes = label_sizes(node)
    left, right, out = ([k for k in labels if sizes[k] != 1] for labels in node.params)
    a, b = (reshape(x, tuple(sizes[k] for k in own)) for x, own in ((a, left), (b, right)))
    summed = [k for k in left if k not in out]
    order = max(left, right, key=len) if summed else out
    if summed:
        reuses = set(left) - set(right) and set(right) - set(left)
        across = len(order) == 2 and len(left + right) == 3 and order[-1] in out
        if reuses or (across and sizes[order[-1]] > _ACROSS):
            return reshape(contract(a, left, b, right, out), node.shape)

    def aligned(x: Node, own: list[int]) -> Node:
        x = transpose(x, [own.index(k) for k in order if k in own])
        return reshape(x, tuple(sizes[k] if k in own else 1 for k in order))

    total = _expanded(reduce("sum", aligned(a, left) * aligned(b, right), map(order.index, summed)))
    return reshape(transpose(total, [order.index(k) for k in out + summed]), node.shape)


def _flattened(node: Node) -> Node:
    """Pieces of a piece go straight to their final places, and empty ones nowhere."""
    placed: list[tuple[Node, Region]] = []
    for piece, region in zip(node.args, node.params, strict=True):
        if piece.op == "assemble" and len(piece.args) <= _MOST_PIECES and is_tiled(piece):
            placed += zip(piece.args, (within(region, x) for x in piece.params), strict=True)
        elif piece.size:
            placed.append((piece, region))
    if not placed:
        return full(0, node.shape, node.dtype)
    pieces, regions = zip(*placed, strict=True)
    return make(node.op, pieces, regions, node.shape, node.dtype)


def store_once(outputs: Nodes) -> Nodes:
    """An array that is padded with constants is read back from there by its other users."""
    order = walk(outputs)
    users, new = users_of(order), dict[Node, Node]()
    for node in (node for node in order if node not in new):
        new[node] = with_args(node, tuple(new[arg] for arg in node.args))
        padded = next((user for user in users[node] if _only_pads(user, node)), None)
        if padded and len(users[node]) > 1:
            new[padded] = with_args(padded, tuple(new[x] if x is node else x for x in padded.args))
            new[node] = cut(new[padded], padded.params[padded.args.index(node)])
    return tuple(new[node] for node in outputs)


def _only_pads(user: Node, x: Node) -> bool:
    if user.op != "assemble" or len(user.args) > 2 or x.op not in ELEMENTWISE:
        return False
    computed = [piece for piece in user.args if not is_uniform(piece)]
    return computed == [x] and not overlaps(user.shape, user.params)


def hoist(outputs: Nodes, changing: Mapping[Node, Node]) -> tuple[Nodes, Nodes]:
    """Replace the `changing` variables as told, and make all that is fixed a numbered `constant`.

    Also gives the expression behind each constant. Each use of a number other than 0 gets its
    own, so that code depends on structure alone, and serves any learning rate.
    """
    new, sources, numbers = dict(changing), list[Node](), count()
    arrays: dict[Node, Node] = {}

    def fixed(node: Node) -> Node:
        source = unbroadcast(node)
        if source.op == "literal" and source.params[1] in ("0.0", "0", "False"):
            return node
        if source.op == "literal" or source not in arrays:
            sources.append(source)
            arrays[source] = make("constant", (), (next(numbers),), source.shape, source.dtype)
        return arrays[source] if source is node else with_args(node, (arrays[source],))

    for node in walk(outputs):
        if any(arg in new for arg in node.args):
            new[node] = with_args(node, tuple(new.get(arg) or fixed(arg) for arg in node.args))
    return tuple(new.get(node) or fixed(node) for node in outputs), tuple(sources)
