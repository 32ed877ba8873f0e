"""The simplifier applies rules from the leaves up, and removes the states that nobody reads.

before: (log (/ 1 (+ 1 (exp (- x)))))
after:  (- (logaddexp 0 (- x)))
"""

import math
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

from funcnet.symbolic.expression import views
from funcnet.symbolic.expression.loop import Loop, loop_of, make_loop, with_tapes
from funcnet.symbolic.expression.nodes import (
    BOOL,
    Node,
    Nodes,
    apply,
    literal,
    make,
    older_than,
    rewrite,
    walk,
    with_args,
)
from funcnet.symbolic.expression.rules import ALGEBRA, STRUCTURE, UNSIGNED_ALGEBRA
from funcnet.symbolic.expression.views import broadcast


@lru_cache(maxsize=64)
def pruned(outputs: Nodes, since: int = -1) -> Nodes:
    """Prune the loops that depend on a variable from `since` on. Twins but for tapes become one."""

    def skip(node: Node) -> bool:
        return 0 <= node.newest < since

    outputs = rewrite(outputs, lambda x: with_tapes(x) if x.op == "loop" else x, skip)
    order, needed = walk(outputs, skip), set(outputs)
    readers, kept = defaultdict[Node, list[Node]](list), dict[Node, Loop]()
    for node in (node for node in reversed(order) if node in needed):
        if node.op == "loop":
            loop = kept[node] = _part_for(loop_of(node), readers[node])
            needed.update((x.start for x in loop.states), loop.rows.values(), loop.fixed.values())
        else:
            needed.update(node.args)
        if node.op in ("last", "tape"):
            readers[node.args[0]].append(node)
    new: dict[Node, Node] = {}
    for node in (node for node in order if node in needed):
        new[node] = _rebuilt(node, new, kept)
    return tuple(new.get(node, node) for node in outputs)


def _part_for(loop: Loop, results: list[Node]) -> Loop:
    """The states that these results read, those that their updates read, and so on."""
    count = len(loop.states)
    taped = {node.params[0] for node in results if node.op == "tape"}
    live = {node.params[0] for node in results} | set(range(count - 2 * loop.stops, count))
    while True:
        updates = pruned(tuple(loop.updates[i] for i in sorted(live)))
        read = {node for node in walk(updates) if node.op == "variable"}
        if (more := {x.newest for x in read if x.newest < count}) <= live:
            break
        live |= more
    return loop._replace(
        states=tuple(loop.states[i]._replace(taped=i in taped) for i in sorted(live)),
        rows={x: table for x, table in loop.rows.items() if x in read},
        fixed={x: arg for x, arg in loop.fixed.items() if x in read},
    ).with_updates(updates)


def _rebuilt(node: Node, new: dict[Node, Node], kept: dict[Node, Loop]) -> Node:
    if loop := kept.get(node):
        states = tuple(x._replace(start=new.get(x.start, x.start)) for x in loop.states)
        rows, fixed = (
            {x: new.get(a, a) for x, a in part.items()} for part in (loop.rows, loop.fixed)
        )
        return make_loop(Loop(loop.turns, states, rows, fixed, loop.stops))
    if node.args and (loop := kept.get(node.args[0])):
        place = [state.variable.newest for state in loop.states].index(node.params[0])
        return make(node.op, (new[node.args[0]],), (place,), node.shape, node.dtype)
    return with_args(node, tuple([new.get(arg, arg) for arg in node.args]))


def without_steady_states(loop: Loop) -> Loop:
    """A state that never changes is, to the others, a fixed value."""
    fresh = loop.fresh()
    steady = {x.variable: fresh(x.variable) for x in loop.states if x.update is x.variable}
    fixed = {steady[x.variable]: x.start for x in loop.states if x.variable in steady}
    pairs = zip(loop.states, loop.replacing(steady).updates, strict=True)
    updates = (x.update if x.variable in steady else update for x, update in pairs)
    return loop.with_updates(updates)._replace(fixed={**loop.fixed, **fixed})


def steady_result(node: Node) -> Node | None:
    state = loop_of(node.args[0]).states[node.params[0]]
    return broadcast(state.start, node.shape) if state.update is state.variable else None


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
