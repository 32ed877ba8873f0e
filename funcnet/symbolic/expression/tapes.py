"""This prepares loops to be differentiated backward, so that their tapes stay short and narrow.

before: each turn reads (take a i) and writes to a, so the gradient would tape all of a
after:  the loop has a state that holds (take a i), and that is taped in its place

before: an until of 10,000 steps, whose tape would have room for them all
after:  an until of 100 stretches, each an until of 100 steps that is run again on the way back
"""

import math
from collections.abc import Mapping
from functools import lru_cache

from funcnet.symbolic.expression.coalesce import coalesce
from funcnet.symbolic.expression.loop import (
    Carried,
    Loop,
    last,
    loop_of,
    make_loop,
    stopping,
    tape,
    with_tapes,
)
from funcnet.symbolic.expression.nodes import Node, Nodes, older_than, transform, walk
from funcnet.symbolic.expression.views import VIEWS, full
from funcnet.symbolic.expression.writes import is_small_part, is_written

READS = frozenset({"take", "slice", "last", "tape"})
_LONGEST = 1024  # steps of an until that is taped whole


@lru_cache(maxsize=64)
def for_backward(outputs: Nodes, since: int) -> Nodes:
    """Prepare the loops that depend on a variable from `since` on."""
    is_old = older_than(since)
    if all(node.op != "loop" for node in walk(outputs, is_old)):
        return outputs
    return _recorded(_split(coalesce(outputs, is_old), since), {}, since)[0]


def _split(outputs: Nodes, since: int = 0) -> Nodes:
    is_old = older_than(since)
    wanted = set(walk(outputs, lambda node: is_old(node) or node.op == "stop_gradient"))

    def rule(old: Node, node: Node) -> Node:
        if node.op != "loop" or old not in wanted:
            return node
        loop = loop_of(node).with_updates(_split(loop_of(node).updates))
        is_long = loop.stops and loop.turns > _LONGEST and not any(x.taped for x in loop.states)
        return make_loop(_in_stretches(loop) if is_long else loop)

    return transform(outputs, rule, is_old)


def _in_stretches(loop: Loop) -> Loop:
    """Split an until, so that its two tapes get equal room. The inner one holds no tables."""
    sizes = [(x.variable.size, is_written(x)) for x in loop.states]
    ratio = sum(n for n, _ in sizes) // sum(n for n, is_table in sizes if not is_table)
    (*_, count, done), length = loop.states, min(math.isqrt(loop.turns * ratio), loop.turns)
    states = tuple(x._replace(start=x.variable) for x in loop.states)
    inner = Loop(length, states, {}, {x: x for x in loop.fixed})
    is_over = done.update | (count.update >= loop.turns)
    stretch = make_loop(stopping(inner, done.variable, is_over, loop.fresh()))
    outer = loop.with_updates(last(stretch, i) for i in range(len(states)))
    is_over = outer.updates[-1] | (outer.updates[-2] >= loop.turns)
    return stopping(
        outer._replace(turns=-(-loop.turns // length)), done.start, is_over, loop.fresh()
    )


def _recorded(outputs: Nodes, tables: Mapping[Node, Node], since: int = 0) -> tuple[Nodes, Nodes]:
    """Make each loop keep what it reads from arrays that are written. Also return such reads here.

    `tables` has the variables that are such arrays. Each node that holds much of one is added.
    """
    source, reads = dict(tables), list[Node]()

    def rule(old: Node, node: Node) -> Node:
        found = [source[x] for x in old.args if x in source]
        table = max(found, key=lambda x: x.size, default=None)
        if node.op == "loop":
            node = _recording(node, [x in source for x in old.args])
        if table and node.op == "loop":
            kept = (
                x
                for i in range(len(node.params[0].updates))
                for x in (last(node, i), tape(node, i))
            )
            reads.extend(x for x in kept if is_small_part(x.size, table))
        if table and node.op in READS and is_small_part(node.size, table):
            reads.append(node)
        elif table and node.op in (*VIEWS, *READS, "put", "loop"):
            source[old] = table
        return node

    return transform(outputs, rule, older_than(since)), tuple(dict.fromkeys(reads))


def _recording(node: Node, are_tables: list[bool]) -> Node:
    loop = loop_of(node)
    tables = {x.variable: x.variable for x in loop.states if is_written(x)}
    tables |= {
        x: x
        for x, is_table in zip(loop.variables, are_tables, strict=True)
        if is_table and x in loop.fixed
    }
    (updates, reads), fresh = _recorded(loop.updates, tables), loop.fresh()
    more = tuple(Carried(fresh(x), full(0, x.shape, x.dtype), x) for x in reads)
    longer = loop._replace(states=loop.with_updates(updates).states + more)
    if more and loop.stops:
        longer = stopping(longer, loop.states[-1].start, updates[-1], fresh)
    return with_tapes(make_loop(longer))
