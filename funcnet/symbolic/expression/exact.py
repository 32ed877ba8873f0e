"""Whole numbers that are computed as floats are checked where rounding would change the answer."""

import math
from functools import lru_cache

import numpy as np

from funcnet.symbolic.expression.checks import only_if
from funcnet.symbolic.expression.loop import loop_of, make_loop
from funcnet.symbolic.expression.nodes import COMPARISONS, Node, Nodes, apply, walk, with_args
from funcnet.symbolic.expression.views import VIEWS

_KEEP_WHOLE = VIEWS | {"add", "subtract", "multiply", "negative", "power", "absolute", "contract"}
_KEEP_WHOLE |= {"sum", "cumsum", "max", "min", "maximum", "minimum", "assemble", "take", "where"}
_KEEP_WHOLE |= {"fmod", "cast", "rint", "floor"}


def is_exact(x: Node) -> Node:
    """Where a float is small enough for its type to hold every whole number, or isn't finite."""
    size = apply("absolute", x)
    return apply("not", (size >= 2.0 ** (np.finfo(x.dtype).nmant + 1)) & (size < math.inf))


@lru_cache(maxsize=64)
def exact_on(outputs: Nodes, variables: Nodes) -> Nodes:
    """`outputs`, refusing to divide or compare what comes of these whole numbers, if rounded."""
    return _checked(outputs, set(variables))[0]


def _checked(outputs: Nodes, given: set[Node]) -> tuple[Nodes, set[Node]]:
    """The checked outputs, and which of the old nodes are whole floats that come of `given`."""
    whole, new, states = set(given), dict[Node, Node](), dict[Node, set[int]]()
    for node in walk(outputs):
        args = tuple([new[x] for x in node.args])
        if node.op == "loop":
            new[node], states[node] = _checked_loop(node, args, whole)
            continue
        if node.op in ("last", "tape") and node.params[0] in states[node.args[0]]:
            whole.add(node)
        elif not whole.isdisjoint(node.args) and all(x in whole or _is_whole(x) for x in node.args):
            if node.op == "fmod" or node.op in COMPARISONS or node.dtype.kind == "i":
                args = tuple(_if_exact(new[x]) if x in whole else new[x] for x in node.args)
            if node.op in _KEEP_WHOLE and node.dtype.kind == "f":
                whole.add(node)
        new[node] = with_args(node, args)
    return tuple(new[x] for x in outputs), whole


def _if_exact(x: Node) -> Node:
    return only_if(is_exact(x), "rounded", x)


def _is_whole(x: Node) -> bool:
    source = x.args[0] if x.op == "cast" else x
    return source.dtype.kind != "f" or (x.op == "literal" and x.params[0] % 1 == 0)


def _checked_loop(node: Node, args: Nodes, whole: set[Node]) -> tuple[Node, set[int]]:
    """A state is whole if it starts so, and stays so for as long as the others do."""
    loop = loop_of(node)
    if whole.isdisjoint(node.args):
        return with_args(node, args), set()
    given = {x for x, outer in {**loop.rows, **loop.fixed}.items() if outer in whole}
    floats = (x for x in loop.states if x.start.dtype.kind == "f")
    states = [x for x in floats if x.start in whole or _is_whole(x.start)]
    while True:
        updates, found = _checked(loop.updates, given | {x.variable for x in states})
        if (staying := [x for x in states if x.update in found]) == states:
            checked = make_loop(loop_of(with_args(node, args)).with_updates(updates))
            return checked, {x.variable.newest for x in states}
        states = staying
