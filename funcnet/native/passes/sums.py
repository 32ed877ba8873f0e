"""This pass moves a sum out of its loop, and does it afterwards over all the turns at once.

before: in each turn, total = total + outer(a, b)
after:  the loop tapes a and b, and total = A.T @ B
"""

import operator
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import NamedTuple

from funcnet.native.passes.checkpoints import is_affordable
from funcnet.native.plan.forms import native_form
from funcnet.symbolic.expression.batch import batch
from funcnet.symbolic.expression.lookup import scatter
from funcnet.symbolic.expression.loop import Loop, entries, loop_of, outside, tape, with_taped
from funcnet.symbolic.expression.nodes import (
    Node,
    Nodes,
    cast,
    make,
    replaced,
    substitute,
    transform,
    users_of,
    variable,
    walk,
)
from funcnet.symbolic.expression.reductions import contract, sum_to
from funcnet.symbolic.expression.simplify import steady_result
from funcnet.symbolic.expression.views import is_uniform, reshape, unbroadcast
from funcnet.symbolic.expression.writes import unshaped

_FEW = 8  # numbers, which fill too little of a vector to be worth a slow function's instructions
_SLOW = 8  # cycles
_SMALL = 48  # numbers, in a product that costs less than taping its operands


class _Term(NamedTuple):
    node: Node
    negated: bool

    def signed(self, value: Node) -> Node:
        return -value if self.negated else value


def sink_sums(outputs: Nodes) -> Nodes:
    """Move the sums that are quicker done afterwards out of every loop."""
    extras: dict[Node, dict[int, Node]] = {}

    def rule(old: Node, node: Node) -> Node:
        if node.op == "loop":
            node, extras[old] = _without_sums(node)
        elif node.op == "last" and (extra := extras[old.args[0]].get(node.params[0])):
            rest = steady_result(node) or node
            return extra if is_uniform(rest) and not unbroadcast(rest).params[0] else rest + extra
        return node

    return transform(outputs, rule)


def _without_sums(node: Node) -> tuple[Node, dict[int, Node]]:
    """The loop without the terms that are better left out, and what they add to each last state."""
    loop = loop_of(node)
    updates, moved, operands = list(loop.updates), dict[int, list[_Term]](), dict[Node, Nodes]()
    for i, terms in _sums(loop):
        needed = set(walk([*loop.updates[:i], *loop.updates[i + 1 :]]))
        operands |= {x: found for x, _ in terms if (found := _operands(x, needed))}
        if some := [term for term in terms if term.node in operands]:
            dtype = updates[i].dtype
            kept = (cast(x.signed(x.node), dtype) for x in terms if x not in some)
            moved[i], updates[i] = some, reduce(operator.add, kept)
    stacked = dict.fromkeys(x for found in operands.values() for x in found)
    taped = {state.variable: i for i, state in enumerate(loop.states) if state.taped}
    emitted = [x for x in stacked if x.oldest < len(loop.states) and x not in taped]
    if loop.stops or not moved or not is_affordable(loop, emitted):
        return node, {}
    node, stacks = with_taped(loop.with_updates(updates), emitted)
    stacks |= {x: entries(tape(node, i), slice(-1)) for x, i in taped.items()}
    stacks |= {x: _stack(x, loop.rows, loop) for x in stacked if x not in stacks}

    def total(term: _Term) -> Node:
        x = term.node
        return term.signed(_over_turns(x, {each: stacks[each] for each in operands[x]}, loop))

    return node, {
        i: reduce(operator.add, (cast(total(term), updates[i].dtype) for term in terms))
        for i, terms in moved.items()
    }


def _sums(loop: Loop) -> Iterator[tuple[int, list[_Term]]]:
    """The states that nothing reads but their own sums, with the terms of those."""
    users = users_of(walk(loop.updates))

    def uses(x: Node) -> int:
        return len(users.get(x, ())) + loop.updates.count(x)

    for i, state in enumerate(loop.states):
        terms, waiting = list[_Term](), [_Term(state.update, False)]
        while waiting:
            x, negated = term = waiting.pop()
            widens = x.op == "cast" and x.args[0].dtype.kind == "f" and x.dtype.itemsize == 8
            adds = x.op in ("add", "subtract") and x.args[0].shape == x.args[1].shape
            if (widens or adds) and uses(x) == 1:
                waiting += map(_Term, x.args, (negated, negated != (x.op == "subtract")))
            else:
                terms.append(term)
        if not state.taped and uses(state.variable) == 1 and (state.variable, False) in terms:
            yield i, terms


def _operands(term: Node, needed: set[Node]) -> Nodes:
    """Return what must be stacked to add a term up afterwards, or nothing if that gains no time.

    It is for a weight's gradient, whose operands are the smaller thing to write in each turn; and
    for slow functions of a few numbers, which then fill whole vectors.
    """
    if unshaped(term).op == "scatter":
        term = unshaped(term)
    if term.op in ("contract", "scatter"):
        return term.args if term.size > max(_SMALL, *(x.size for x in term.args)) else ()
    own = walk([term], lambda x: x in needed or not x.args or not native_form(x).vector)
    if term.size >= _FEW or all(native_form(x).cycles < _SLOW for x in own):
        return ()
    return tuple(x for x in outside(own, ()) if not is_uniform(x))


def _over_turns(term: Node, stacks: dict[Node, Node], loop: Loop) -> Node:
    if (x := unshaped(term)).op == "scatter":
        return reshape(scatter(stacks[x.args[0]], stacks[x.args[1]], x.shape[0]), term.shape)
    if term.op == "contract":
        (a, b), (left, right, out) = term.args, term.params
        return contract(stacks[a], (-1, *left), stacks[b], (-1, *right), out)
    rows = dict(zip(stacks, map(loop.fresh(), stacks), strict=True))
    (x,) = replaced((term,), rows)
    return sum_to(_stack(x, {rows[each]: stack for each, stack in stacks.items()}, loop), x.shape)


def _stack(x: Node, tables: Mapping[Node, Node], loop: Loop) -> Node:
    """The value in every turn of something that depends only on rows of `tables`, and the fixed."""
    stacks = {row: variable(row.newest, table.shape, row.dtype) for row, table in tables.items()}
    unread = loop.states[0].variable  # which tells `batch` the count, even if there are no tables
    (stack,) = batch((x,), stacks | {unread: make("stack", (), (), (loop.turns,), x.dtype)})
    given = dict(zip(stacks.values(), tables.values(), strict=True))
    return substitute([stack], given | dict(loop.fixed))[0]
