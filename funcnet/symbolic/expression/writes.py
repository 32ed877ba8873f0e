"""This follows the chain of writes to a large array, so that a branch costs only what it writes.

before: (where c (put a i v) a)
after:  (put a i (where c v (take a i)))
"""

from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.loop import Carried, loop_of, make_loop
from funcnet.symbolic.expression.nodes import Node, Nodes, apply, transform, with_args
from funcnet.symbolic.expression.views import reshape

SMALL = 64  # numbers. So small an array stays in registers, and a write to it is a `where`.
WRITES = frozenset({"put", "put_add"})  # the second is the compiler's own


def is_small_part(size: int, of: Node) -> bool:
    return of.size > SMALL and 8 * size <= of.size


def unshaped(x: Node) -> Node:
    return unshaped(x.args[0]) if x.op == "reshape" else x


def history(x: Node) -> list[Node]:
    """Return `x` and the versions before it, back to the array that the first write was made to."""
    versions = [x := unshaped(x)]
    while x.op in WRITES or (x.op == "last" and is_written(_state_of(x))):
        versions.append(x := unshaped(x.args[0] if x.op in WRITES else _state_of(x).start))
    return versions


def _state_of(result: Node) -> Carried:
    return loop_of(result.args[0]).states[int(result.params[0])]


def is_written(state: Carried) -> bool:
    """Whether a turn only writes to parts of this state."""
    *writes, first = history(state.update)
    return bool(writes) and first is state.variable


def either(condition: Node, yes: Nodes, no: Nodes, count: int) -> Nodes:
    """Choose between the first `count` nodes of two paths. The other nodes of both follow them."""
    for i in range(count):
        a, b = history(yes[i]), history(no[i])
        if a[-1] is b[-1] and a[0] is not b[0]:
            shared = set(a) & set(b)
            a, b = ([x for x in versions if x not in shared] for versions in (a, b))
            yes = _only_if(condition, yes, a)
            no = _only_if(apply("not", condition), no, b, yes[i])
            both = no[i] if b else yes[i]
            yes, no = ((*path[:i], both, *path[i + 1 :]) for path in (yes, no))
    pairs = zip(yes[:count], no, strict=False)
    return *(x if x is y else where(condition, x, y) for x, y in pairs), *yes[count:], *no[count:]


def _only_if(taken: Node, outputs: Nodes, writes: list[Node], onto: Node | None = None) -> Nodes:
    """Make the `writes` change nothing unless `taken`. The earliest is made `onto` that array."""
    places = {x.args[0]: x.params[0] for x in writes if x.op == "last"}
    places |= {x: 0 for x in writes if x.op == "put"}
    earliest = writes and (writes[-1] if writes[-1].op == "put" else writes[-1].args[0])

    def rule(old: Node, node: Node) -> Node:
        if old not in places:
            return node
        args, i = list(node.args), places[old]
        if onto and old is earliest:
            args[i] = reshape(onto, args[i].shape)
        if node.op == "put":
            return with_args(node, (*args[:2], where(taken, args[2], take(*args[:2]))))
        loop = loop_of(with_args(node, tuple(args)))
        inside = loop.fresh()(taken)
        loop = loop.with_updates(_only_if(inside, loop.updates, history(loop.updates[i])[:-1]))
        return make_loop(loop._replace(fixed={**loop.fixed, inside: taken}))

    return transform(outputs, rule) if writes else outputs
