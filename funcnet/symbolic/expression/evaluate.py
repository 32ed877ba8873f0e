"""This computes an expression's value with NumPy. Native code is tested against it."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

import numpy as np

from funcnet.symbolic.expression.in_place import with_claims, with_flat_states
from funcnet.symbolic.expression.lookup import put_into
from funcnet.symbolic.expression.loop import LOOP_OPS, check_tapes, everywhere, last, loop_of, tape
from funcnet.symbolic.expression.nodes import DOUBLE, Array, Node, Nodes, variable, walk, with_args
from funcnet.symbolic.expression.primitives import PRIMITIVES
from funcnet.symbolic.expression.special import scalar_formula
from funcnet.symbolic.expression.views import buffer_of
from funcnet.symbolic.expression.writes import SMALL, WRITES

Function = Callable[..., Array]

_FOLDED = ("arange", "broadcast", "cast", "equal", "reshape", "slice", "transpose")


def evaluate(outputs: Nodes, known: Mapping[Node, Array]) -> list[Array]:
    """The values of `outputs`, given those of their variables. They may be views of those."""
    return _program(outputs, function_of)(known)


@lru_cache(maxsize=64)
def _program(
    outputs: Nodes, function_of: Callable[[Node], Function]
) -> Callable[[Mapping[Node, Array]], list[Array]]:
    order = walk(outputs)
    last_user = {arg: node for node in order for arg in node.args} | dict.fromkeys(outputs)
    fixed = _fixed_values(order)
    steps = [
        (node, function_of(node), node.args, _dying(node, last_user))
        for node in order
        if node.op not in ("variable", "captured") and node not in fixed
    ]

    @np.errstate(all="ignore")
    def run(known: Mapping[Node, Array]) -> list[Array]:
        values = {**known, **fixed}
        for node, function, args, finished in steps:
            if len(args) == 2:  # the usual case, which is twice as quick without `map`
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
            values[node] = function_of(node)(*map(values.get, node.args))
    return values


def function_of(node: Node) -> Function:
    """Return the NumPy function that computes a node from the values of its arguments."""
    if node.op in LOOP_OPS:
        return _loop_value(node) if node.op == "loop" else _result_value(node)
    if node.op not in PRIMITIVES:
        raise ValueError(
            f"Expected an operation that funcnet knows, but got {node.op!r}. "
            "If a later version made this expression, upgrade funcnet."
        )
    return (PRIMITIVES[node.op].value or _special_value)(node)


def _dying(node: Node, last_user: Mapping[Node, Node | None]) -> Nodes:
    """Return the arrays that can be freed once `node` has been computed."""
    return tuple({x for x in node.args if last_user[x] is node and x.size > 1})


def as_result(value: Array) -> Array | float:
    """A value as users get it: an array of their own, or a plain number."""
    if value.ndim:
        return value.copy()
    return float(value) if value.dtype == DOUBLE else value[()]


def _loop_value(node: Node) -> Function:
    """Return the function of a loop. One that writes parts of large arrays does so in place."""
    inside = everywhere(node.params[0].updates)
    if all(x.op not in ("put", "scatter") or x.size <= SMALL for x, _ in inside):
        return _turns(node, function_of)
    given = tuple(variable(i, x.shape, x.dtype) for i, x in enumerate(node.args))
    alone = with_args(node, given)
    results = [last(alone, i) for i, _ in enumerate(node.params[0].taped)]
    results += [tape(alone, i) for i, is_taped in enumerate(node.params[0].taped) if is_taped]
    run = _program(with_claims(with_flat_states(tuple(results))), _in_place)

    def value(*args: Array) -> Array:
        found = run(dict(zip(given, args, strict=True)))
        return np.array({(x.op, *x.params): y for x, y in zip(results, found, strict=True)})

    return value


def _in_place(node: Node) -> Function:
    """Return the function of a node, where each write has claimed its array."""
    if node.op == "loop":
        return _turns(node, _in_place)
    return _IN_PLACE.get(node.op) or function_of(node)


def _put_add(table: Array, positions: Array, rows: Array) -> Array:
    np.add.at(table, positions, rows)
    return table


_IN_PLACE: dict[str, Function] = {
    "claim": lambda x, *readers: x,
    "copy": np.ndarray.copy,
    "put": put_into,
    "put_add": _put_add,
    "stop_gradient": np.copy,  # or it would show what is later written over its argument
}


def _turns(node: Node, function_of: Callable[[Node], Function]) -> Function:
    """Return a function that takes a loop's turns, and gives a dict of last states and tapes."""
    check_tapes(loop := loop_of(node))
    variables, one_turn = loop.variables, _program(loop.updates, function_of)
    states = variables[: len(loop.states)]
    # Where arrays are written over, a state that may lie in one of them is copied.
    own = [x for x in loop.states if x.start.op != "claim" and function_of is _in_place]
    borrowed = [x.variable for x in own if buffer_of(x.update).op in ("variable", "last", *WRITES)]

    def run(*args: Array) -> Array:
        known = dict(zip(variables, args, strict=True))
        known |= {x.variable: known[x.variable].copy() for x in own}
        tables = {x: known[x] for x in loop.rows}
        taped = (state.variable for state in loop.states if state.taped)
        tapes = {x: np.zeros((loop.turns + 1, *x.shape), x.dtype) for x in taped}
        for turn in range(loop.turns + 1):
            for x, kept in tapes.items():
                kept[turn] = known[x]
            if turn == loop.turns or (loop.stops and known[states[-1]]):
                break
            known.update({x: table[turn] for x, table in tables.items()})
            known.update(zip(states, one_turn(known), strict=True))
            for x in borrowed:
                known[x] = known[x].copy()
        ends = {("last", x.newest): known[x] for x in states}
        return np.array(ends | {("tape", x.newest): kept for x, kept in tapes.items()})

    return run


def _result_value(node: Node) -> Function:
    return lambda results: results.item()[node.op, node.params[0]]


def _special_value(node: Node) -> Callable[[Array], Array]:
    x, formula = scalar_formula(node)
    return lambda value: evaluate((formula,), {x: value})[0]
