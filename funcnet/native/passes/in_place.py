"""This pass makes a loop write only the rows of a large state that a turn changes.

    before: a = (where (= (arange n) i) v a)
    after:  a = (rows-set v i a)

Each row that is read or written is worked out from the state as the turn found it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.loop import Carried, Loop, last, loop_of, make_loop
from funcnet.symbolic.expression.nodes import (
    Array,
    Node,
    Nodes,
    Shape,
    apply,
    literal,
    make,
    rewrite,
    walk,
    with_args,
)
from funcnet.symbolic.expression.reductions import reduce
from funcnet.symbolic.expression.views import broadcast, concatenate, reshape, unbroadcast

_MANY_ROWS, _MOST_TESTS = 128, 8
_MOST_STEPS = 64  # that update one state in a turn. Each row that is read goes through them all.


class _Updated(NamedTuple):
    """An array that is the state, or else all zeros, but for the rows at some positions."""

    copies: Array  # 1 for the state, 0 for zeros; with an axis for each `if` on which that depends
    positions: Nodes = ()


_ZEROS = _Updated(np.array(0))


def update_rows_in_place(outputs: Nodes) -> Nodes:
    def rule(node: Node) -> Node:
        if node.op == "last":  # its state may have taken another shape
            return reshape(last(node.args[0], node.params[0]), node.shape)
        if node.op != "loop":
            return node
        loop = given = loop_of(node)
        for i, state in enumerate(given.states):
            if state.variable.size >= _MANY_ROWS and not state.taped:
                loop = _in_place(loop, i)
        return node if loop is given else make_loop(loop)

    return rewrite(outputs, rule)


def _in_place(loop: Loop, i: int) -> Loop:
    """Make state `i` a table that `rows_set` updates, if a turn changes only a few of its rows."""
    old, start, update, _ = loop.states[i]
    tables = (x.shape for x in walk([update]) if x.size == old.size and _position_in(x, loop))
    if (table := next(tables, (0,)))[0] < _MANY_ROWS:
        return loop
    updated = _updated(loop, old, table)
    copies, positions = updated.get(update, _ZEROS)
    if not (copies.all() and positions) or len(updated) > _MOST_STEPS:
        return loop
    state = loop.fresh()(reshape(old, table))
    new = {old: reshape(state, old.shape)}
    row_of = _row_reader(loop, state, updated, new)

    def within(at: Node) -> Node:
        return apply("minimum", apply("maximum", reshape(new[at], (1,)), 0), table[0] - 1)

    for node in walk(loop.updates, new.__contains__):
        new[node] = with_args(node, tuple([new[arg] for arg in node.args]))
        if node.args and (x := node.args[0]) in updated and x.shape == table:
            is_one_row = not updated[x].copies.any() and len(updated[x].positions) == 1
            if node.op == "take" and node.args[1].size == 1:
                new[node] = reshape(row_of(x, reshape(new[node.args[1]], (1,))), node.shape)
            elif node.op == "sum" and 0 in node.params and is_one_row:
                new[node] = reduce("sum", row_of(x, within(*updated[x].positions)), node.params)
    places = list(map(within, positions))
    rows = concatenate([row_of(update, at) for at in places], 0)
    written = make("rows_set", (rows, concatenate(places, 0), state), (), table, state.dtype)
    states = list(loop.with_updates(new[x] for x in loop.updates).states)
    states[i] = Carried(state, reshape(start, table), written)
    return loop._replace(states=tuple(states))


def _position_in(node: Node, loop: Loop) -> Node | None:
    """Return the row that a `scatter` or a `where` writes, if it writes only one."""
    if node.op == "scatter":
        at = node.args[1]
    elif node.op == "where" and node.ndim and node.args[0].op == "equal":
        rows, at = node.args[0].args
        column = node.shape[0], *(1,) * (node.ndim - 1)
        if rows.shape != column or loop.fixed.get(rows, rows).op != "arange":
            return None
    else:
        return None
    return at if at.size == 1 else None


def _updated(loop: Loop, state: Node, table: Shape) -> dict[Node, _Updated]:
    """Find the nodes of the body that are the state, or zeros, but for a few rows."""
    found, tests = {state: _Updated(np.array(1))}, dict[Node, int]()

    def of(x: Node) -> _Updated | None:
        return _ZEROS if unbroadcast(x) is literal(0, x.dtype) else found.get(x)

    def operands(node: Node) -> Sequence[_Updated | None]:
        if node.shape == table and (at := _position_in(node, loop)):
            rest = _ZEROS if node.op == "scatter" else of(node.args[2])
            return rest, _ZEROS._replace(positions=(at,))
        if node.op in ("add", "subtract") or _is_choice(node):
            return list(map(of, node.args[-2:]))
        return found.get(node.args[0]) if node.op == "reshape" else None, _ZEROS

    for node in (node for node in walk(loop.updates) if node.size == state.size):
        a, b = operands(node)
        if not (a and b) or len(tests) > _MOST_TESTS:
            continue
        if _is_choice(node):
            axis = tests.setdefault(node.args[0], len(tests))
            copies = np.where(np.arange(2).reshape(2, *(1,) * axis), a.copies, b.copies)
        else:
            copies = a.copies + (2 if node.op == "subtract" else 1) * b.copies
        if (copies <= 1).all():
            found[node] = _Updated(copies, tuple(dict.fromkeys(a.positions + b.positions)))
    return found


def _is_choice(node: Node) -> bool:
    """Return whether a `where` chooses between whole arrays, as for the paths of an `if`."""
    return node.op == "where" and node.args[0].size == 1


def _row_reader(
    loop: Loop, state: Node, updated: dict[Node, _Updated], new: dict[Node, Node]
) -> Callable[[Node, Node], Node]:
    """A closure from an operand of an update, and a position, to that row. It reads `new` nodes."""
    row = 1, *state.shape[1:]

    @cache
    def row_of(x: Node, at: Node) -> Node:
        if x not in updated and x.size < state.size and (x.ndim < state.ndim or x.shape[0] == 1):
            return broadcast(new[x], row)
        if x not in updated or not x.args:
            whole = new[x] if x.size == state.size else broadcast(new[x], state.shape)
            return take(reshape(whole, state.shape), at)
        if x.op == "reshape":
            return row_of(x.args[0], at)
        if x.shape == state.shape and (own := _position_in(x, loop)):
            here = reshape(apply("equal", at, reshape(new[own], (1,))), ())
            if x.op == "scatter":
                return where(here, reshape(new[x.args[0]], row), 0)
            return where(here, *(row_of(arg, at) for arg in x.args[1:]))
        tests = [reshape(new[x.args[0]], ())] if x.op == "where" else []
        return apply(x.op, *tests, *(row_of(unbroadcast(arg), at) for arg in x.args[-2:]))

    return row_of
