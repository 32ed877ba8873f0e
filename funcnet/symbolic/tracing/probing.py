"""Finding the shape of a Python function's result, by calling it on likely arguments."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from funcnet.symbolic.expression.evaluate import function_of
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, walk
from funcnet.symbolic.tracing.trace import Trace


def probe(f: Callable[..., Array], args: Nodes, trace: Trace) -> tuple[list[Array], Array]:
    """Values for `args` that `f` accepts, and its result for them.

    Their own values come first. But those may be only examples, as in a loop's body, or belong to
    a path that isn't taken. A failure then counts only if made-up numbers fail too.
    """
    if not any(map(trace.is_example, args)):
        values = list(map(trace.peek, args))
        return values, f(*values)
    errors: list[Exception] = []
    for attempt in _attempts(args, trace):
        try:
            with np.errstate(all="ignore"):
                values = attempt()
                return values, f(*values)
        except Exception as error:
            errors.append(error)
    with suppress(AttributeError):  # a frozen error takes no note
        errors[0].add_note(
            "funcnet was calling a primitive's function on examples, to find the shape of its "
            "result. If it can't take those, give primitive the shape=."
        )
    raise errors[0]


def _attempts(args: Nodes, trace: Trace) -> Iterator[Callable[[], list[Array]]]:
    yield lambda: _likely(args, trace)
    yield lambda: list(map(made_up, args))


def made_up(like: Node) -> Array:
    """Rising numbers between 0 and 1; for square matrices, ones that are positive definite."""
    if like.dtype.kind != "f":
        return np.zeros(like.shape, like.dtype)
    if like.size and like.ndim > 1 and (n := like.shape[-1]) == like.shape[-2]:
        return np.broadcast_to((np.eye(n) + 1 / n) / 4, like.shape).astype(like.dtype)
    return np.linspace(0, 1, like.size + 2, dtype=like.dtype)[1:-1].reshape(like.shape)


def _likely(args: Nodes, trace: Trace) -> list[Array]:
    """What `args` are, with made-up numbers for what the trace doesn't know, or finds dear."""
    values: dict[Node, Array] = {}

    def is_known(node: Node) -> bool:
        return node in trace.values and node not in trace.unknown

    def is_source(node: Node) -> bool:
        return is_known(node) or node.op in ("variable", "last", "tape", "call")

    def value_of(node: Node) -> Array:
        if node in values:
            return values[node]
        return trace.values[node] if is_known(node) else made_up(node)

    for node in walk(args, is_source):
        values[node] = function_of(node)(*map(value_of, node.args))
    return list(map(value_of, args))
