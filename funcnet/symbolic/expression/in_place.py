"""These passes make a write to a large array cost what is written, by making it in place.

    before: (+ a (scatter v i))           after: (put-add a i v)
    before: (put a i v)                   after: (put (claim a readers...) i v)

A `claim` is the buffer of `a`, handed over once all that reads `a` has run. Where something must
still read `a` after the write, a copy is claimed instead.
"""

from collections.abc import Callable
from functools import partial, reduce
from graphlib import TopologicalSorter

import numpy as np

from funcnet.symbolic.expression.lookup import arange, scatter, take
from funcnet.symbolic.expression.loop import Carried, last, loop_of, make_loop, with_body
from funcnet.symbolic.expression.nodes import (
    INT,
    Node,
    Nodes,
    make,
    rewrite,
    transform,
    walk,
    with_args,
)
from funcnet.symbolic.expression.reductions import sum_type
from funcnet.symbolic.expression.views import DENSE, VIEWS, buffer_of, cut, reshape, transpose
from funcnet.symbolic.expression.writes import WRITES, history, is_small_part, is_written, unshaped

Operand = tuple[Node, int]  # a node, and the place of one of its arguments


def add_scatter(x: Node, few: Node) -> Node:
    return x + reshape(few, x.shape)


def _add_in_place(x: Node, few: Node) -> Node:
    values, positions = few.args
    rows = reshape(values, (positions.size, *few.shape[1:]))
    args = reshape(x, few.shape), reshape(positions, (positions.size,)), rows
    return reshape(make("put_add", args, (), few.shape, few.dtype), x.shape)


def with_sparse_sums(outputs: Nodes, add: Callable[[Node, Node], Node] = add_scatter) -> Nodes:
    """Where an array that is 0 but for a few numbers is added, `add` a scatter for each part."""
    sparse: dict[Node, list[Node]] = {}

    def rule(node: Node) -> Node:
        if parts := _scatters(node, sparse):
            sparse[node] = parts
        elif node.op == "add" and node.args[0].shape == node.args[1].shape:
            dense, other = sorted(node.args, key=sparse.__contains__)
            return reduce(add, sparse[other], dense) if other in sparse else node
        return node

    return rewrite(outputs, rule)


def _scatters(x: Node, sparse: dict[Node, list[Node]]) -> list[Node]:
    """Return small scatters that add up to `x` when they are reshaped; or none."""
    known = [sparse.get(arg, []) for arg in x.args]

    def moved(parts: list[Node], places: Node) -> list[Node]:
        return [
            scatter(y.args[0], take(reshape(places, y.shape), y.args[1]), x.size) for y in parts
        ]

    match x.op:
        case "scatter" if is_small_part(x.args[0].size, x) and sum_type(x) == x.dtype:
            return [x] if x.args[0].size else []
        case "reshape" | "add" if all(known) and all(y.size == x.size for y in x.args):
            return [y for parts in known for y in parts]
        case "transpose" if known[0]:
            return moved(known[0], transpose(arange(x.shape), np.argsort(x.params).tolist()))
        case "assemble" if is_small_part(sum(y.size for y in x.args if y not in sparse), x):
            places = (cut(arange(x.shape), region) for region in x.params)
            each = zip(x.args, known, places, strict=True)
            return [
                z
                for y, parts, at in each
                if y.size
                for z in moved(parts, at) or [scatter(y, at, x.size)]
            ]
    return []


def with_flat_states(outputs: Nodes) -> Nodes:
    """Keep each state that is written in place as one vector, of which any reshape is a view."""

    def rule(node: Node) -> Node:
        if node.op == "last":  # its state may have taken another shape
            return reshape(last(node.args[0], node.params[0]), node.shape)
        if node.op != "loop":
            return reshape(node.args[0], node.shape) if node.op == "reshape" else node
        loop = loop_of(node)
        loop = loop.with_updates(with_sparse_sums(with_flat_states(loop.updates), _add_in_place))
        fresh, written = loop.fresh(), [x.variable for x in loop.states if _is_in_place(x)]
        flat = {x: fresh(_flat(x)) for x in written}
        if flat:
            loop = loop.replacing({x: reshape(vector, x.shape) for x, vector in flat.items()})
            loop = loop.with_updates(_read_by_position(loop.updates, set(flat.values())))
        states = (
            Carried(flat[x.variable], _flat(x.start), _flat(x.update)) if x.variable in flat else x
            for x in loop.states
        )
        return make_loop(loop._replace(states=tuple(states)))

    return rewrite(outputs, rule)


def _is_in_place(state: Carried) -> bool:
    return is_written(state) and not state.taped


def _flat(x: Node) -> Node:
    return reshape(x, (x.size,))


def _read_by_position(updates: Nodes, states: set[Node]) -> Nodes:
    """Make each small part that is read from the `states` a `take`, which copies it alone."""
    tables = {x for update in updates if history(update)[-1] in states for x in history(update)}
    places: dict[Node, Node] = {}  # of the numbers of each view, in the table beneath it
    new: dict[Node, Node] = {}

    def rule(old: Node, node: Node) -> Node:
        if old.op == "reshape":
            node = reshape(node.args[0], node.shape)
        if old in tables:
            places[old], new[old] = arange(old.shape), node
        elif old.op in (*VIEWS, "take") and old.args[0] in places:
            table, own = buffer_of(old.args[0]), (places[old.args[0]], *node.args[1:])
            at = make(old.op, own, old.params, old.shape, INT)
            is_direct = old.op == "take" and unshaped(old.args[0]) is table
            if is_small_part(old.size, table) and old.size and not is_direct:
                return take(_flat(new[table]), at)
            places.update({old: at} if old.op != "take" else {})
        return node

    return transform(updates, rule)


def write_order(
    outputs: Nodes, states: frozenset[Node]
) -> tuple[list[Node], dict[Operand, list[Node]], list[Operand]]:
    """Order the nodes so that an array is read before it is written over, wherever that can be.

    Also return the readers that each write waits for, and the writes that need a copy instead.
    """
    order, readers = walk(outputs), dict[Node, list[Node]]()
    for node in (node for node in order if buffer_of(node) is node):
        for arg in node.args:
            readers.setdefault(buffer_of(arg), []).append(node)
    before, results = {node: list(node.args) for node in order}, set(map(buffer_of, outputs))
    writes, claims = [(x, i) for x in order for i in _written_operands(x)], {}
    for node, i in writes:
        x = unshaped(node.args[i])
        is_own = x.op in WRITES or (x.op == "last" and x.params[0] in _written_operands(x.args[0]))
        if (is_own or x in states) and x not in results:
            (others := list(readers[x])).remove(node)
            if not _needs(others, node, before, x):
                claims[node, i] = others
                before[node] += others
    order = list(TopologicalSorter(before).static_order())
    return order, claims, [write for write in writes if write not in claims]


def with_claims(outputs: Nodes, states: frozenset[Node] = frozenset()) -> Nodes:
    """Give each write its buffer. `states` are the variables whose buffers may be written."""
    if all(node.op != "loop" and node.op not in WRITES for node in walk(outputs)):
        return outputs
    (order, claims, _), new = write_order(outputs, states), dict[Node, Node]()
    for node in order:
        args = [new[x] for x in node.args]
        for i in _written_operands(node):
            first = [new[x] for x in claims.get((node, i), ())]
            if (node, i) not in claims:  # waiting for the other operands keeps it inside a loop
                source = _claim(args[i], args[:i] + args[i + 1 :])
                args[i] = make("copy", (source,), (DENSE, (node, i)), source.shape, source.dtype)
            args[i] = _claim(args[i], first)
        new[node] = with_args(node, tuple(args))
        if node.op == "loop":
            own = frozenset(loop_of(node).variables[i] for i in _written_operands(node))
            new[node] = with_body(new[node], partial(with_claims, states=own))
    return tuple(new[x] for x in outputs)


def _written_operands(node: Node) -> list[int]:
    if node.op == "loop":
        return [i for i, state in enumerate(loop_of(node).states) if _is_in_place(state)]
    return [0] if node.op in WRITES else []


def _needs(nodes: list[Node], wanted: Node, before: dict[Node, list[Node]], beneath: Node) -> bool:
    """Whether one of `nodes` must wait for `wanted`, which itself waits for `beneath`."""
    seen, waiting = {beneath}, list(nodes)
    while waiting and wanted not in seen:
        if (x := waiting.pop()) not in seen:
            seen.add(x)
            waiting += before[x]
    return wanted in seen


def _claim(x: Node, first: list[Node]) -> Node:
    return make("claim", (x, *first), (), x.shape, x.dtype)
