"""This follows the chain of writes to a large array, so that a branch costs only what it writes.

before: (where c (put a i v) a)
after:  (put a i (where c v (take a i)))
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.lookup import take
from funcnet.symbolic.expression.loop import Carried, loop_of, make_loop
from funcnet.symbolic.expression.nodes import Node, Nodes, apply, transform, walk, with_args
from funcnet.symbolic.expression.views import buffer_of, reshape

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
    """Choose between the first `count` nodes of two paths. The other nodes of both follow them.

    Where both have one array but for some writes, those are masked, and made one after the other.
    """
    if forks := _forks(yes[:count], no[:count]):
        yes = _only_if(condition, yes, [x for fork in forks.values() for x in fork.yes], {})
        onto = {fork.no[-1]: yes[i] for i, fork in forks.items() if fork.no}
        no = _only_if(apply("not", condition), no, [x for f in forks.values() for x in f.no], onto)
        # What only the second path reads is read after the first's writes, so none needs a copy.
        earlier = {x for x in walk((condition, *yes)) if buffer_of(x) is x}
        later = {fork.base: reshape(yes[i], fork.base.shape) for i, fork in forks.items()}
        no = transform(no, lambda _, node: node, earlier.__contains__, later)
        both = {i: no[i] if fork.no else yes[i] for i, fork in forks.items()}
        yes, no = (tuple(both.get(i, x) for i, x in enumerate(path)) for path in (yes, no))
    pairs = zip(yes[:count], no, strict=False)
    return *(x if x is y else where(condition, x, y) for x, y in pairs), *yes[count:], *no[count:]


class _Fork(NamedTuple):
    """The last version of an array that two paths share, and the writes of each, latest first."""

    base: Node
    yes: list[Node]
    no: list[Node]


def _forks(yes: Nodes, no: Nodes) -> dict[int, _Fork]:
    """Return, by their places, the results that masked writes can choose between.

    Left out are two that come of one array, and one with a write that another's base has seen.
    """
    pairs, found = list(zip(map(history, yes), map(history, no), strict=True)), dict[int, _Fork]()
    for i, (a, b) in enumerate(pairs):
        if a[-1] is b[-1] and a[0] is not b[0]:
            shared = len(set(a) & set(b))
            found[i] = _Fork(a[-shared], a[:-shared], b[:-shared])
    arrays = Counter(pairs[i][0][-1] for i in found)
    seen = set(walk(fork.base for fork in found.values()))
    return {
        i: fork
        for i, fork in found.items()
        if arrays[pairs[i][0][-1]] == 1 and seen.isdisjoint(map(_writer, fork.yes + fork.no))
    }


def _writer(version: Node) -> Node:
    return version if version.op == "put" else version.args[0]


def _only_if(taken: Node, outputs: Nodes, writes: list[Node], onto: Mapping[Node, Node]) -> Nodes:
    """Make the `writes` change nothing unless `taken`. Some are made `onto` other arrays."""
    places = defaultdict[Node, dict[int, Node]](dict)  # each writer's operands, and their versions
    for x in writes:
        places[_writer(x)][0 if x.op == "put" else x.params[0]] = x

    def rule(old: Node, node: Node) -> Node:
        if old not in places:
            return node
        moved = {i: onto[x] for i, x in places[old].items() if x in onto}
        args = tuple(
            reshape(moved[i], x.shape) if i in moved else x for i, x in enumerate(node.args)
        )
        if node.op == "put":
            return with_args(node, (*args[:2], where(taken, args[2], take(*args[:2]))))
        loop = loop_of(with_args(node, args))
        inside = loop.fresh()(taken)
        own = [x for i in places[old] for x in history(loop.updates[i])[:-1]]
        loop = loop.with_updates(_only_if(inside, loop.updates, own, {}))
        return make_loop(loop._replace(fixed={**loop.fixed, inside: taken}))

    return transform(outputs, rule) if writes else outputs
