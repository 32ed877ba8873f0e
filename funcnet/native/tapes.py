"""Further tapes for a loop, which spare it work."""

from collections.abc import Iterable

from funcnet.symbolic.expression.loop import Carried, Loop, entries, make_loop, tape
from funcnet.symbolic.expression.nodes import Node
from funcnet.symbolic.expression.views import full

_FREE_BYTES, _MOST_BYTES = 1 << 20, 1 << 26
_MOST_GROWTH = 100  # times what the loop reads and tapes already


def is_affordable(loop: Loop, values: Iterable[Node]) -> bool:
    """Whether these nodes of the body may be taped. A loop that has only its state stays small."""

    def size(nodes: Iterable[Node]) -> int:
        return loop.turns * sum(x.size * x.dtype.itemsize for x in nodes)

    held = size([*loop.rows, *(state.variable for state in loop.states if state.taped)])
    return size(values) <= min(_FREE_BYTES + _MOST_GROWTH * held, _MOST_BYTES)


def emitting(loop: Loop, values: Iterable[Node]) -> tuple[Node, dict[Node, Node]]:
    """The loop, and for each of these nodes of its body, the stack of its values."""
    fresh, values, states = loop.fresh(), list(values), list(loop.states)
    for x in (x for x in values if x not in loop.updates):
        states.append(Carried(fresh(x), full(0, x.shape, x.dtype), x))
    places = {x.update: i for i, x in sorted(enumerate(states), key=lambda pair: pair[1].taped)}
    for x in values:
        states[places[x]] = states[places[x]]._replace(taped=True)
    node = make_loop(loop._replace(states=tuple(states)))
    return node, {x: entries(tape(node, places[x]), slice(1, None)) for x in values}
