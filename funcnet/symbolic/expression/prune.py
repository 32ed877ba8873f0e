"""Loops without the states and tapes that nobody reads."""

from collections import defaultdict
from functools import lru_cache

from funcnet.symbolic.expression.loop import Loop, loop_of, make_loop, with_tapes
from funcnet.symbolic.expression.nodes import Node, Nodes, make, rewrite, walk, with_args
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
