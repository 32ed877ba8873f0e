"""The simplifier: apply the rules, from the leaves up, until none fits."""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from funcnet.symbolic.expression import views
from funcnet.symbolic.expression.loop import loop_of, make_loop
from funcnet.symbolic.expression.nodes import (
    BOOL,
    Node,
    Nodes,
    apply,
    literal,
    older_than,
    walk,
    with_args,
)
from funcnet.symbolic.expression.prune import pruned, steady_result, without_steady_states
from funcnet.symbolic.expression.rules import ALGEBRA, STRUCTURE, UNSIGNED_ALGEBRA

_SIGNLESS = frozenset({"exp", "log", "cos", "cosh", "absolute", "hypot", "sigmoid", "softmax"})


@lru_cache(maxsize=64)
def simplify(outputs: Nodes, since: int = -1) -> Nodes:
    """Simplify all that depends on a variable numbered `since` or later."""
    skip = older_than(since)
    simple: dict[Node, Node] = {}

    signed = _signed(walk(outputs, skip))

    def settle(root: Node, exactly: bool = False) -> Node:
        for node in walk([root], lambda x: x in simple or (skip(x) and x.newest >= 0)):
            new = _rebuild(node, tuple([simple.get(arg, arg) for arg in node.args]))
            exact = exactly or node in signed
            rules = (_EXACT_RULES if exact else _RULES).get(new.op, ())
            better = next(filter(None, (rule(new) for rule in rules)), new)
            simple[node] = (
                new if better is new else settle(views.broadcast(better, node.shape), exact)
            )
            simple.setdefault(simple[node], simple[node])
        return simple.get(root, root)

    settled = tuple(map(settle, outputs))
    return pruned(settled, since) if any(node.op == "loop" for node in simple) else settled


def _simple_loop(node: Node) -> Node | None:
    loop = without_steady_states(loop_of(node))
    better = make_loop(loop.with_updates(simplify(loop.updates)))
    return None if better is node else better


def _signed(order: list[Node]) -> set[Node]:
    """The nodes in which the sign of a zero matters: it reaches an angle, or an infinity."""
    signed: set[Node] = set()
    for node in reversed(order):
        if node.op == "arctan2" or (node in signed and _passes_sign(node)):
            signed.update(node.args)
        elif node.op == "divide":
            signed.add(node.args[1])
        elif node.op == "power" and (node.args[1].op != "literal" or node.args[1].params[0] < 0):
            signed.add(node.args[0])
    return signed


def _passes_sign(node: Node) -> bool:
    if node.op in ("add", "subtract"):
        return not any(x.op == "literal" and x.params[0] for x in node.args)
    return node.op not in _SIGNLESS and node.dtype.kind == "f"


def _rebuild(node: Node, args: Nodes) -> Node:
    """A view goes through its builder again, which merges it with a view beneath."""
    match node.op:
        case "reshape":
            return views.reshape(args[0], node.shape)
        case "broadcast":
            return views.broadcast(args[0], node.shape)
        case "transpose":
            return views.transpose(args[0], node.params)
        case "slice":
            return views.cut(args[0], node.params)
    return with_args(node, args)


def _matches(pattern: Any, node: Node, found: dict[str, Node]) -> bool:
    if isinstance(pattern, tuple):
        parts = zip(pattern[1:], node.args, strict=True)
        return node.op == pattern[0] and all(_matches(part, arg, found) for part, arg in parts)
    number = node.params[0] if node.op == "literal" else math.nan
    if not isinstance(pattern, str):
        return bool(number == pattern)
    if pattern == "n" and not 0 < abs(number) < math.inf:
        return False
    return (pattern != "truth" or node.dtype == BOOL) and found.setdefault(pattern, node) is node


def _fill(template: Any, found: dict[str, Node], like: Node) -> Node:
    if isinstance(template, tuple):
        return apply(template[0], *(_fill(part, found, like) for part in template[1:]))
    return found[template] if isinstance(template, str) else literal(template, like.dtype)


def _replace(pattern: Any, template: Any, node: Node) -> Node | None:
    found: dict[str, Node] = {}
    return _fill(template, found, node) if _matches(pattern, node, found) else None


def _by_operation(algebra: list[tuple[Any, Any]]) -> dict[str, list[Callable[[Node], Node | None]]]:
    rules = defaultdict(list)
    for ops, rule in [*STRUCTURE, ({"loop"}, _simple_loop), ({"last", "tape"}, steady_result)]:
        for op in ops:
            rules[op].append(rule)
    for pattern, template in algebra:
        rules[pattern[0]].append(partial(_replace, pattern, template))
    return dict(rules)


_EXACT_RULES = _by_operation(ALGEBRA)
_RULES = _by_operation(UNSIGNED_ALGEBRA + ALGEBRA)
