"""This runs the passes that come before machine code, and hoists all that never changes.

before: (* (exp captured) x)
after:  (* constant x)                   the constant is computed once, by the evaluator
"""

from collections.abc import Mapping
from itertools import count

from funcnet.native.passes.checkpoints import checkpoint_loops
from funcnet.native.passes.inverses import with_shared_inverses
from funcnet.native.passes.sums import sink_sums
from funcnet.native.plan.forms import native_form
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.in_place import with_sparse_sums
from funcnet.symbolic.expression.loop import with_body
from funcnet.symbolic.expression.nodes import Node, Nodes, make, rewrite, users_of, walk, with_args
from funcnet.symbolic.expression.simplify import pruned
from funcnet.symbolic.expression.views import cut, full, is_uniform, overlaps, unbroadcast


def optimize_loops(outputs: Nodes) -> Nodes:
    """Run the passes on loops. An inner loop's sums are moved first, and may then move again."""

    def inner(node: Node) -> Node:
        if node.op != "loop":
            return node
        return with_body(node, lambda updates: with_sparse_sums(optimize_loops(updates)))

    if not any(node.op == "loop" for node in walk(outputs)):
        return outputs
    return pruned(sink_sums(rewrite(pruned(checkpoint_loops(pruned(outputs))), inner)))


def expand(outputs: Nodes) -> Nodes:
    """Lower every compound primitive to those that have a native form."""

    def expanded(node: Node) -> Node:
        if node.op == "loop":
            return with_body(node, expand)
        return native_form(node).expand(node) if node.size else full(0, node.shape, node.dtype)

    return store_once(rewrite(with_shared_inverses(outputs), expanded))


def hoist(outputs: Nodes, changing: Mapping[Node, Node]) -> tuple[Nodes, Nodes]:
    """Replace the `changing` variables as told, and make all that is fixed a numbered `constant`.

    Also gives the expression behind each constant. Each use of a number other than 0 gets its
    own, so that code depends on structure alone, and serves any learning rate. A loop is never
    fixed, since the evaluator would take long over it; nor are windows, which it doesn't know.
    """
    sources, numbers, arrays = list[Node](), count(), dict[Node, Node]()

    def fixed(node: Node) -> Node:
        source = unbroadcast(node)
        if is_uniform(source) and source.params[1] in ("0.0", "0", "False"):
            return node
        if is_uniform(source) or source not in arrays:
            sources.append(source)
            arrays[source] = make("constant", (), (next(numbers),), source.shape, source.dtype)
        return arrays[source] if source is node else with_args(node, (arrays[source],))

    def hoisted(roots: Nodes, changing: Mapping[Node, Node]) -> Nodes:
        new = dict(changing)
        for node in walk(roots):
            if node.op in ("loop", "windows") or any(arg in new for arg in node.args):
                made = with_args(node, tuple(new.get(arg) or fixed(arg) for arg in node.args))
                new[node] = with_body(made, in_body) if node.op == "loop" else made
        return tuple(new.get(node) or fixed(node) for node in roots)

    def in_body(updates: Nodes) -> Nodes:
        return hoisted(updates, {x: x for x in walk(updates) if not x.args and not is_uniform(x)})

    return hoisted(outputs, changing), tuple(sources)


def store_once(outputs: Nodes) -> Nodes:
    """Make the users of an array that is padded with constants read it from the padded copy."""
    order = walk(outputs)
    users, new = users_of(order), dict[Node, Node]()
    for node in (node for node in order if node not in new):
        new[node] = with_args(node, tuple(new[arg] for arg in node.args))
        padded = next((user for user in users[node] if _only_pads(user, node)), None)
        if padded and len(users[node]) > 1:
            new[padded] = with_args(padded, tuple(new[x] if x is node else x for x in padded.args))
            new[node] = cut(new[padded], padded.params[padded.args.index(node)])
    return tuple(new[node] for node in outputs)


def _only_pads(user: Node, x: Node) -> bool:
    if user.op != "assemble" or len(user.args) > 2 or x.op not in ELEMENTWISE:
        return False
    computed = [piece for piece in user.args if not is_uniform(piece)]
    return computed == [x] and not overlaps(user.shape, user.params)
