"""An expression made ready for an array language: over any number of rows, with plain layers."""

from collections.abc import Callable
from dataclasses import replace

from funcnet.export.program import Exportable
from funcnet.symbolic.expression.batch import batch
from funcnet.symbolic.expression.loop import entries, entry, with_body
from funcnet.symbolic.expression.nodes import Node, Nodes, literal, variable, walk, with_args
from funcnet.symbolic.expression.reductions import contract
from funcnet.symbolic.expression.views import along, unbroadcast
from funcnet.symbolic.quote import Expression

# Shapes are fixed, so this prime stands for the number of rows. It is longer than any real axis:
# a length that it divides is that many times the rows.
ROWS = 2**31 - 1

Rule = Callable[[Node], Node | None]


def per_row(length: int) -> int:
    """How much each row adds to `length`, which is 0 if the length is fixed."""
    return 0 if length % ROWS else length // ROWS


def over_rows(program: Exportable) -> Expression:
    """The program's expression, with a leading axis of `ROWS` if it takes rows."""
    f = program.expression
    if not program.takes_rows:
        return f
    stacks = {x: variable(x.newest, (ROWS, *x.shape), x.dtype) for x in f.variables}
    return replace(f, variables=tuple(stacks.values()), outputs=batch(f.outputs, stacks))


def rewritten(outputs: Nodes, *rules: Rule) -> Nodes:
    """Apply the rules from the leaves up, in the bodies of loops too, until none fits."""
    done: dict[Node, Node] = {}

    def settle(root: Node) -> Node:
        for node in walk([root], done.__contains__):
            new = with_args(node, tuple([done[arg] for arg in node.args]))
            if new.op == "loop":
                new = with_body(new, lambda updates: rewritten(updates, *rules))
            better = next(filter(None, (rule(new) for rule in rules)), new)
            done[node] = new if better is new else settle(better)
            done.setdefault(done[node], done[node])
        return done[root]

    return tuple(map(settle, outputs))


def is_product(node: Node) -> bool:
    """Whether `node` is an array times a matrix or a vector, as `@` has it."""
    if node.op != "contract":
        return False
    left, right, out = node.params
    return len(right) in (1, 2) and left[-1:] == right[:1] and out == left[:-1] + right[1:]


def joining_axis(node: Node) -> int | None:
    """The axis along which an `assemble` only concatenates its pieces, if there is one."""
    for axis, n in enumerate(node.shape):
        regions, end = [], 0
        for piece in node.args:
            regions.append(along(node.shape, axis, range(end, end := end + piece.shape[axis])))
        if end == n and tuple(regions) == node.params:
            return axis
    return None


def with_bias(node: Node) -> Node | None:
    """A layer, `with_ones(x) @ w`, is `x @ w[:-1] + w[-1]`, which copies no inputs."""
    if not is_product(node):
        return None
    (joined, w), (left, right, out) = node.args, node.params
    if joined.op != "assemble" or len(joined.args) != 2:
        return None
    (x, ones), places = joined.args, range(joined.shape[-1])
    regions = tuple(along(joined.shape, joined.ndim - 1, at) for at in (places[:-1], places[-1:]))
    if joined.params != regions or unbroadcast(ones) is not literal(1, x.dtype):
        return None
    return contract(x, left, entries(w, slice(-1)), right, out) + entry(w, -1)


def namer(*reserved: str) -> Callable[[str], str]:
    """A closure that gives each name once. When asked again, it adds a number."""
    taken, counts = set(reserved), dict[str, int]()

    def fresh(stem: str) -> str:
        name = stem
        while name in taken:
            counts[stem] = counts.get(stem, 0) + 1
            name = f"{stem}{counts[stem]}"
        taken.add(name)
        return name

    return fresh
