"""The evaluator: an expression's value by NumPy. Native code is held against it."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

import numpy as np

from funcnet.symbolic.expression import primitives  # whose rules for loops come back here
from funcnet.symbolic.expression.nodes import DOUBLE, Array, Node, Nodes, walk

_FOLDED = ("arange", "broadcast", "cast", "equal", "reshape", "slice", "transpose")


def evaluate(outputs: Nodes, known: Mapping[Node, Array]) -> list[Array]:
    """The values of `outputs`, given those of their variables. They may be views of those."""
    return _program(outputs)(known)


@lru_cache(maxsize=64)
def _program(outputs: Nodes) -> Callable[[Mapping[Node, Array]], list[Array]]:
    order = walk(outputs)
    last_user = {arg: node for node in order for arg in node.args} | dict.fromkeys(outputs)
    fixed = _fixed_values(order)
    steps = [
        (node, _function_of(node), node.args, _dying(node, last_user))
        for node in order
        if node.op not in ("variable", "captured") and node not in fixed
    ]

    @np.errstate(all="ignore")
    def run(known: Mapping[Node, Array]) -> list[Array]:
        values = {**known, **fixed}
        for node, function, args, finished in steps:
            if len(args) == 2:  # the usual case, spelt out because that is twice as quick
                values[node] = function(values[args[0]], values[args[1]])
            else:
                values[node] = function(*map(values.get, args))
            for arg in finished:
                del values[arg]
        return [values[node] for node in outputs]

    return run


@np.errstate(all="ignore")
def _fixed_values(order: Iterable[Node]) -> dict[Node, Array]:
    """Literals, and the small arrays that follow from them alone, such as a Jacobian's seeds."""
    values: dict[Node, Array] = {}
    for node in order:
        if node.op == "literal":
            values[node] = np.array(node.params[0], node.dtype)
        elif node.op in _FOLDED and node.size <= 256 and all(x in values for x in node.args):
            values[node] = _function_of(node)(*map(values.get, node.args))
    return values


def _function_of(node: Node) -> Callable[..., Array]:
    if node.op not in primitives.PRIMITIVES:
        raise ValueError(
            f"Expected an operation that funcnet knows, but got {node.op!r}. "
            "If a later version made this expression, upgrade funcnet."
        )
    return primitives.PRIMITIVES[node.op].value(node)


def _dying(node: Node, last_user: Mapping[Node, Node | None]) -> Nodes:
    return tuple({x for x in node.args if last_user[x] is node and x.size > 1})


def as_result(value: Array) -> Array | float:
    """A value as users get it: an array of their own, or a plain number."""
    if value.ndim:
        return value.copy()
    return float(value) if value.dtype == DOUBLE else value[()]
