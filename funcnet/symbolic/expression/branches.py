"""This masks the path of a branch that isn't taken, since both paths are computed.

before: (require ok)
after:  (require (where taken ok true))
"""

from collections.abc import Callable

from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.linalg import LINALG, identity_like
from funcnet.symbolic.expression.loop import loop_of, make_loop
from funcnet.symbolic.expression.nodes import Node, Nodes, apply, older_than, walk, with_args
from funcnet.symbolic.expression.views import buffer_of

Test = Callable[[Node], bool]

# What an operation is given on a path that isn't taken, so that it raises no error.
HARMLESS: dict[str, float] = {"position": 0, "require": True}


def on_paths(condition: Node, yes: Nodes, no: Nodes, first: int) -> tuple[Nodes, Nodes]:
    """Return the nodes of two paths, masked by `condition`. A row's variables start at `first`."""
    is_outer = older_than(first if condition.newest >= first else 0)
    before = {*walk([condition], is_outer), *set(walk(yes, is_outer)) & set(walk(no, is_outer))}

    def on_path(results: Nodes, taken: Node) -> Nodes:
        return guarded(
            results, taken, lambda x: not is_outer(x), lambda x: x in before or is_outer(x)
        )

    return on_path(yes, condition), on_path(no, apply("not", condition))


def guarded(outputs: Nodes, taken: Node, is_own: Test, skip: Test | None = None) -> Nodes:
    """Mask `outputs`, so that where `taken` is false they raise nothing and give no NaN gradient.

    0 absorbs NaN everywhere in the chain rule but in a contraction, whose own operands are
    therefore masked. One from outside, such as a weight, is shared with rows that do take the path.
    """
    new, own = dict[Node, Node](), set[Node]()
    for node in walk(outputs, skip):
        owned = [x in own or is_own(x) for x in node.args]
        args = tuple([new.get(x, x) for x in node.args])
        if node.op in HARMLESS:
            args = tuple(where(taken, x, HARMLESS[node.op]) for x in args)
        elif node.op in LINALG:
            args = (where(taken, args[0], identity_like(args[0])), *args[1:])
        elif node.op == "call":
            args = (args[0] & taken, *args[1:])
        elif node.op == "contract" and not all(map(_is_stopped, args)):
            args = tuple(
                where(taken, x, 0) if mine else x for x, mine in zip(args, owned, strict=True)
            )
        new[node] = with_args(node, args)
        if node.op == "loop":
            new[node] = _guarded_loop(new[node], taken, owned)
        if any(owned):
            own.add(node)
    return tuple(new.get(node, node) for node in outputs)


def _is_stopped(x: Node) -> bool:
    return buffer_of(x).op == "stop_gradient"


def _guarded_loop(node: Node, taken: Node, owned: list[bool]) -> Node:
    loop = loop_of(node)
    inside, count = loop.fresh()(taken), len(loop.states)
    updates = guarded(
        loop.updates, inside, lambda x: x.op == "variable" and (x.newest < count or owned[x.newest])
    )
    loop = loop.with_updates(updates)._replace(fixed={**loop.fixed, inside: taken})
    if loop.stops:
        *others, done = loop.states
        loop = loop._replace(
            states=(*others, done._replace(start=done.start | apply("not", taken)))
        )
    return make_loop(loop)
