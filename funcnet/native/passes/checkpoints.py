"""Checkpointing stores a turn's expensive values, so that the backward loop need not redo them.

before: forward tapes h;               backward computes (tanh (@ h w)) again
after:  forward tapes h and the tanh;  backward reads it
"""

from collections import defaultdict
from collections.abc import Iterable

from funcnet.symbolic.expression.loop import Loop, entries, loop_of, make_loop, tape, with_taped
from funcnet.symbolic.expression.nodes import Node, Nodes, replaced, transform, walk, with_args
from funcnet.symbolic.expression.reductions import flip
from funcnet.symbolic.expression.views import VIEWS

_FREE_BYTES, _MOST_BYTES = 1 << 20, 1 << 26
_MOST_GROWTH = 100  # times what the loop reads and tapes already

_CHEAP = VIEWS | {"add", "subtract", "multiply", "times", "negative", "divide", "where", "cast"}
_CHEAP |= {"assemble", "sum", "less", "less_equal", "equal", "not_equal", "not", "position"}


def checkpoint_loops(outputs: Nodes) -> Nodes:
    """Make forward loops tape the expensive nodes that their backward loops would recompute."""
    recomputed = {x: found for x in walk(outputs) if x.op == "loop" and (found := _recomputed(x))}
    wanted = defaultdict[Node, dict[Node, None]](dict)
    for forward, pairs in recomputed.values():
        wanted[forward] |= dict.fromkeys(pairs.values())
    stacks: dict[Node, dict[Node, Node]] = {}

    def rule(old: Node, node: Node) -> Node:
        if old in wanted:
            node, stacks[old] = with_taped(loop_of(node), wanted[old])
        elif old in recomputed:
            loop, (forward, pairs) = loop_of(node), recomputed[old]
            rows = dict(zip(pairs, map(loop.fresh(), pairs), strict=True))
            tables = {rows[x]: flip(stacks[forward][original], 0) for x, original in pairs.items()}
            loop = loop.with_updates(replaced(loop.updates, rows))
            return make_loop(loop._replace(rows={**loop.rows, **tables}))
        return node

    return transform(outputs, rule)


def is_affordable(loop: Loop, values: Iterable[Node]) -> bool:
    """Whether these nodes of the body may be taped. A loop that has only its state stays small."""

    def size(nodes: Iterable[Node]) -> int:
        return loop.turns * sum(x.size * x.dtype.itemsize for x in nodes)

    held = size([*loop.rows, *(state.variable for state in loop.states if state.taped)])
    return size(values) <= min(_FREE_BYTES + _MOST_GROWTH * held, _MOST_BYTES)


def _recomputed(node: Node) -> tuple[Node, dict[Node, Node]] | None:
    """Return the forward loop of a backward one, and the expensive nodes that both compute."""
    loop = loop_of(node)
    tapes = (table.args[0] for table in loop.rows.values() if table.op == "slice")
    source = next((x.args[0] for x in tapes if x.op == "tape"), None)
    if source is None or (forward := loop_of(source)).stops or forward.turns != loop.turns:
        return None
    tables = {entries(tape(source, i), slice(-1)): x.variable for i, x in enumerate(forward.states)}
    tables |= {table: x for x, table in forward.rows.items()}
    fixed = {arg: x for x, arg in forward.fixed.items()}
    same = {x: tables[flip(t, 0)] for x, t in loop.rows.items() if flip(t, 0) in tables}
    same |= {x: fixed[arg] for x, arg in loop.fixed.items() if arg in fixed}
    computed = set(walk(forward.updates))
    for x in (x for x in walk(loop.updates) if x.op != "variable"):
        if all(arg in same for arg in x.args):
            original = with_args(x, tuple(same[arg] for arg in x.args))
            same |= {x: original} if original in computed or not x.args else {}
    expensive = {x for x in same if x.args and _is_expensive(x, loop)}
    read = walk(loop.updates, expensive.__contains__)
    pairs = {x: same[x] for user in read for x in user.args if x in expensive}
    return (source, pairs) if pairs and is_affordable(loop, pairs) else None


def _is_expensive(x: Node, loop: Loop) -> bool:
    """Return whether storing this node costs less than recomputing it in the backward loop."""
    if x.op == "take":  # a row is cheap, unless a whole changing table must be taped for it
        return x.args[0] not in loop.fixed and x.args[0].size > 16 * x.size
    return x.op not in _CHEAP and x.op not in ("loop", "last", "tape")
