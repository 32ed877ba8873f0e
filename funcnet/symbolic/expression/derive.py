"""This differentiates an expression: backward by pullbacks, or forward by their transposes.

before: (sin (* x x))
after:  (let* ((t1 (times (cos (* x x)) x))) (+ t1 t1))
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, reduce

from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.batch import spread
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.loop import (
    LOOP_OPS,
    Carried,
    Loop,
    entries,
    entry,
    last,
    loop_of,
    make_loop,
    stopping,
    tape,
    with_tapes,
)
from funcnet.symbolic.expression.nodes import (
    DOUBLE,
    SINGLE,
    Node,
    Nodes,
    apply,
    cast,
    literal,
    make,
    older_than,
    replaced,
    substitute,
    variable,
    walk,
    with_args,
)
from funcnet.symbolic.expression.primitives import PRIMITIVES
from funcnet.symbolic.expression.reductions import LONG_SUM, flip
from funcnet.symbolic.expression.tapes import READS
from funcnet.symbolic.expression.views import VIEWS, assemble, full, unbroadcast

_SUMS = VIEWS | {"add", "subtract", "negative", "sum", "cumsum", "assemble", "cast", "where"}


def pull_back(seeds: Sequence[tuple[Node, Node]], variables: Nodes) -> Nodes:
    """The gradient of the sum of each `output * seed`: the chain rule, from the end back."""
    order = walk(
        [output for output, _ in seeds], older_than(min((x.newest for x in variables), default=0))
    )
    active = set(variables)
    for node in order:
        if node.dtype.kind == "f" and not active.isdisjoint(node.args):
            active.add(node)

    parts: defaultdict[Node, list[Node]] = defaultdict(list)
    for output, seed in seeds:
        parts[output].append(seed)
    for node in reversed(order):
        if node.args and node in active and node in parts:
            gradient = _total(parts.pop(node))
            for i, arg in enumerate(node.args):
                if arg in active and (part := pullback(node, gradient, i)):
                    parts[arg].append(part)
    return tuple(_total(parts[x]) if parts[x] else full(0, x.shape, x.dtype) for x in variables)


def pullback(node: Node, gradient: Node, i: int) -> Node | None:
    """Return the gradient of argument `i`, given that of the node; or None, if it has none."""
    if node.op in LOOP_OPS:
        return (_loop_pullback if node.op == "loop" else _result_pullback)(node, gradient, i)
    return PRIMITIVES[node.op].pullback(node, gradient, i)


def is_flat(node: Node) -> bool:
    """Whether no slope passes through it."""
    return node.dtype.kind != "f" or node.op in ("sign", "floor", "rint", "stop_gradient")


def _total(parts: list[Node]) -> Node:
    """Add up the parts of a gradient.

    Those of slices go into one array, so n slices cost n additions and not n squared.
    """
    if parts[0].op == "gradients":  # of a loop's results
        results = tuple(part.params[0] for part in parts)
        return make("gradients", tuple(part.args[0] for part in parts), results, (), parts[0].dtype)
    placed = [part for part in parts if part.op == "assemble"]
    if len(placed) > 1:
        regions = [region for part in placed for region in part.params]
        merged = assemble(placed[0].shape, regions, [x for part in placed for x in part.args])
        parts = [merged, *(part for part in parts if part.op != "assemble")]
    return reduce(operator.add, parts)


def _result_pullback(node: Node, gradient: Node, i: int) -> Node:
    """Return the gradient of a loop, which is a record of those of its results."""
    return make("gradients", (gradient,), ((node.op, node.params[0]),), (), DOUBLE)


def _loop_pullback(node: Node, gradients: Node, i: int) -> Node | None:
    return _pulled_back(node, gradients).get(i)


@lru_cache(maxsize=32)
def _pulled_back(node: Node, gradients: Node) -> dict[int, Node]:
    """Return the gradient of each argument of a loop, by one loop back over its tape."""
    loop, given = loop_of(node), dict[tuple[str, int], Node]()
    for result, gradient in zip(gradients.params, gradients.args, strict=True):
        given[result] = given[result] + gradient if result in given else gradient
    fresh, count = loop.fresh(), len(loop.states)
    used = set(walk(loop.updates)) | {loop.variables[i] for _, i in given}
    real = {i: x for i, x in enumerate(loop.variables) if x.dtype.kind == "f" and x in used}
    sums = {i: fresh(_wide(x, loop.turns) if x in loop.fixed else x) for i, x in real.items()}
    tapes = (entries(tape(with_tapes(node), i), slice(-1)) for i in range(count))
    tables = {**dict(zip(loop.variables, tapes, strict=False)), **loop.rows}
    seeds, at_start = {i: sums[i] for i in real if i < count}, {}
    for i in (i for i in seeds if ("tape", i) in given):
        row = fresh(real[i])
        at_start[i], tables[row] = _first_and_rest(given["tape", i])
        seeds[i] += row
    pairs = [(loop.states[i].update, seed) for i, seed in seeds.items()]
    kept = {x.update: i for i, x in enumerate(loop.states) if _is_kept_read(x, used)}
    reads = dict(zip(kept, map(fresh, kept), strict=True))
    tables |= {
        reads[x]: entries(tape(with_tapes(node), i), slice(1, None)) for x, i in kept.items()
    }
    slopes = dict(zip(real, replaced(pull_back(pairs, tuple(real.values())), reads), strict=True))

    def carried(i: int) -> Carried:
        x = sums[i]
        update = x + cast(slopes[i], x.dtype) if real[i] in loop.fixed else slopes[i]
        start = given.get(("last", i), full(0, x.shape, x.dtype))
        return Carried(x, start, update, taped=real[i] in loop.rows)

    backward = make_loop(_reversed(node, tuple(map(carried, real)), tables, fresh))

    def found(place: int, i: int) -> Node:
        if real[i] in loop.rows:
            return flip(entries(tape(backward, place), slice(1, None)), 0)
        total = cast(last(backward, place), real[i].dtype)
        return total + at_start[i] if i in at_start else total

    return {i: found(place, i) for place, i in enumerate(real)}


def _is_kept_read(state: Carried, used: set[Node]) -> bool:
    """Whether the state only holds something that the turn read, as `for_backward` arranges."""
    return state.variable not in used and state.update.op in READS


def _wide(x: Node, turns: int) -> Node:
    """Return `x` as float64, if a sum over so many turns would lose digits in float32."""
    return cast(x, DOUBLE) if x.dtype == SINGLE and turns > LONG_SUM else x


def _first_and_rest(gradient: Node) -> tuple[Node, Node]:
    """Split a tape's gradient into its first entry and the rest. A `scan`'s needs no copy."""
    rest = entries(gradient, slice(1, None))
    if gradient.op == "assemble" and gradient.params == (rest.params,):
        return full(0, gradient.shape[1:], gradient.dtype), gradient.args[0]
    return entry(gradient, 0), rest


def _reversed(
    node: Node, states: tuple[Carried, ...], tables: dict[Node, Node], fresh: Callable[[Node], Node]
) -> Loop:
    """A loop over `tables` from the last turn that `node` took to its first."""
    loop = loop_of(node)
    if not loop.stops:
        return Loop(loop.turns, states, {x: flip(t, 0) for x, t in tables.items()}, loop.fixed)
    taken = last(node, len(loop.states) - 2)
    turn, rows, whole = apply("maximum", (left := fresh(taken)) - 1, 0), {}, {}
    for x, table in tables.items():
        is_part = table.op == "slice" and table.args[0].op == "tape"  # which must not be copied
        table, first = (table.args[0], table.params[0].start) if is_part else (table, 0)
        whole[inside := fresh(table)] = table
        rows[x] = take(inside, turn + first)
    back = Loop(loop.turns, (*states, Carried(left, taken, turn)), {}, {**loop.fixed, **whole})
    return stopping(back.replacing(rows), taken <= 0, left <= 1, fresh)


_LINEAR_IN: dict[str, list[list[int]]] = {  # which of its arguments may move
    **{op: [[0], [1]] for op in ("multiply", "times", "contract")},
    **{op: [[0]] for op in ("divide", "take", "scatter")},
    "solve": [[1]],
}


def push_forward(outputs: Nodes, tangents: Mapping[Node, Node]) -> tuple[Nodes, Nodes]:
    """Return the outputs and their tangents, given those of some variables, as `jvp` does.

    A loop carries the tangents beside its states, and so needs no tape.
    """
    new, moving, carried = dict[Node, Node](), dict(tangents), dict[Node, list[int]]()
    is_old = older_than(min(x.newest for x in tangents))
    wanted = set(walk(outputs, lambda node: is_old(node) or is_flat(node)))
    for node in walk(outputs, is_old):
        made = new[node] = with_args(node, tuple([new.get(arg, arg) for arg in node.args]))
        given = [moving.get(arg) for arg in node.args] if node in wanted else []
        if node.args and (states := carried.get(node.args[0])):
            (i,) = node.params
            new[node] = _result(made, len(states) + i)
            moving |= {node: _result(made, states.index(i))} if i in states else {}
        elif node.op == "loop" and any(given):
            new[node], carried[node] = _with_tangents(made, given)
        elif any(given):
            moving[node] = _tangent(made, given)
    still = (full(0, x.shape, x.dtype) for x in outputs)
    return tuple(map(new.get, outputs, outputs)), tuple(map(moving.get, outputs, still))


def moving_with(variables: set[Node], outputs: Nodes) -> list[Node]:
    """Return the nodes through which slopes pass from the `variables`, in loops' bodies too."""
    is_old = older_than(min(x.newest for x in variables))
    order = walk(outputs, lambda x: is_old(x) or is_flat(x))
    moving, inner = set(variables), list[Node]()
    for node in (node for node in order if not moving.isdisjoint(node.args)):
        moving.add(node)
        if node.op == "loop":
            loop = loop_of(node)
            given = {x for x, arg in zip(loop.variables, node.args, strict=True) if arg in moving}
            inner += moving_with(spread(loop, given), loop.updates)
    return [*moving, *inner]


def _tangent(node: Node, given: Sequence[Node | None]) -> Node:
    """Return a node's tangent, given those of its arguments, by transposing its pullback."""
    seed = variable(1 + max(x.newest for x in (node, *given) if x), node.shape, node.dtype)
    pairs = [(part, x) for i, x in enumerate(given) if x and (part := pullback(node, seed, i))]
    if node.op == "call" and not _is_linear([part for part, _ in pairs], seed):
        raise TraceError("A pullback that isn't linear in its gradient can't be run forward.")
    return substitute(pull_back(pairs, (seed,)), {seed: full(1, seed.shape, seed.dtype)})[0]


def _is_linear(outputs: Sequence[Node], seed: Node) -> bool:
    """Whether a user's pullback is seen to be linear in `seed`. One that clips it is not."""
    moving = {seed}
    for node in walk(outputs):
        if not (places := [i for i, x in enumerate(node.args) if x in moving]):
            continue
        moving.add(node)
        terms = node.args[1:] if node.op == "where" else node.args
        if node.op in _SUMS and terms[0].dtype.kind == node.dtype.kind == "f":
            if not all(x in moving or unbroadcast(x) is literal(0, x.dtype) for x in terms):
                return False
        elif places not in _LINEAR_IN.get(node.op, ()):
            return False
    return all(x in moving or unbroadcast(x) is literal(0, x.dtype) for x in outputs)


def _result(like: Node, i: int) -> Node:
    return make(like.op, like.args, (i,), like.shape, like.dtype)


def _with_tangents(node: Node, given: Sequence[Node | None]) -> tuple[Node, list[int]]:
    """Return the loop with tangents before its states, and which states have one."""
    loop = loop_of(node)
    outer, fresh = {x: t for x, t in zip(loop.variables, given, strict=True) if t}, loop.fresh()
    reached = spread(loop, set(outer))
    inner = {x: fresh(x) for x in loop.variables if x in reached and x.dtype.kind == "f"}
    updates, slopes = push_forward(loop.updates, inner)
    more = {
        i: Carried(inner[x], outer.get(x, full(0, x.shape, x.dtype)), slopes[i], taped)
        for i, (x, _, _, taped) in enumerate(loop.states)
        if x in inner
    }
    rows, fixed = (
        {**part, **{inner[x]: outer[x] for x in part if x in outer}}
        for part in (loop.rows, loop.fixed)
    )
    states = (*more.values(), *loop.with_updates(updates).states)
    return make_loop(loop._replace(states=states, rows=rows, fixed=fixed)), list(more)
