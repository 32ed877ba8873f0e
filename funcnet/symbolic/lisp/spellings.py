"""How the primitives with parameters are written, given the forms of their arguments."""

from collections.abc import Sequence
from string import ascii_letters

from funcnet.symbolic.expression.nodes import Node
from funcnet.symbolic.expression.reductions import REDUCTIONS
from funcnet.symbolic.expression.views import Region, joining_axis
from funcnet.symbolic.lisp.printer import Form, filled, quoted, text


def is_call(form: Form, name: str) -> bool:
    return isinstance(form, tuple) and form[0] == name


def axes(of: Sequence[int]) -> tuple[Form, ...]:
    return ":axis", of[0] if len(of) == 1 else quoted(of)


def add(node: Node, a: Form, b: Form) -> Form:
    return (*a, b) if is_call(a, "+") else ("+", a, b)


def broadcast(node: Node, x: Form) -> Form:
    if node.args[0].op == "literal":
        return filled(node.args[0].params[0], node.shape, node.dtype)
    return "broadcast", x, quoted(node.shape)


def call(node: Node, wanted: Form, *args: Form) -> Form:
    return "primitive", text(repr(node.params[0])), *args, *(":where", wanted) * (wanted != "t")


def transpose(node: Node, x: Form) -> Form:
    return ("transpose", x, quoted(node.params)) if node.ndim > 2 else ("transpose", x)


def _region(region: Region, shape: Sequence[int]) -> list[Form]:
    """For each axis, `t` for all of it, or Python's start, stop and step."""

    def part(r: range, n: int) -> Form:
        if r == range(n):
            return "t"
        if len(r) < 2:
            return (r[0], r[0] + 1) if r else (0, 0)
        stop = r[-1] + (1 if r.step > 0 else -1) if r[-1] + r.step in range(n) else "nil"
        return (r.start, stop) if r.step == 1 else (r.start, stop, r.step)

    return _without_last_wholes(list(map(part, region, shape)))


def _without_last_wholes(parts: list[Form]) -> list[Form]:
    return _without_last_wholes(parts[:-1]) if parts and parts[-1] == "t" else parts


def slice_(node: Node, x: Form) -> Form:
    parts = _region(node.params, node.args[0].shape)
    if parts == [(1, "nil")] and node.args[0].op == "tape" and is_call(x[1], "fold"):
        _, *loop, _, _ = x[1]
        if len(node.args[0].args[0].params[0].updates) == 1:
            return "scan", *loop
    return "slice", x, *(part if part == "t" else quoted(part) for part in parts)


def reshape(node: Node, form: Form) -> Form:
    """Dropping axes of length 1 reads as part of the reduction or the slice that left them."""
    (x,) = node.args
    if x.op in REDUCTIONS and is_call(form, x.op):
        if not node.ndim:
            return form[:2]
        if node.shape == tuple(n for axis, n in enumerate(x.shape) if axis not in x.params):
            return form[:4]
    if x.op == "slice" and is_call(form, "slice"):
        pairs = list(zip(x.params, x.args[0].shape, strict=True))
        picks = [r[0] if len(r) == 1 else "t" if r == range(n) else None for r, n in pairs]
        if None not in picks and node.shape == tuple(n for n in x.shape if n != 1):
            return "aref", form[1], *_without_last_wholes(picks)
    return "reshape", form, quoted(node.shape)


def contract(node: Node, a: Form, b: Form) -> Form:
    left, right, out = node.params
    if not (left and right) and out == left + right:
        return "*", a, b
    summed = [label for label in left if label not in out]
    if len(summed) == 1 and max(len(left), len(right)) <= 2 and len({*left} & {*right}) == 1:
        if out and out[0] in right and len(left) == 2:
            a, b, left, right = b, a, right, left
        a = a if left[-1] in summed else ("transpose", a)
        return "@" if out else "dot", a, b if right[0] in summed else ("transpose", b)
    first, second, made = ("".join(ascii_letters[k + 8] for k in own) for own in node.params)
    return "einsum", text(f"{first},{second}->{made}"), a, b


def assemble(node: Node, *pieces: Form) -> Form:
    if (axis := joining_axis(node)) is not None:
        singles = (x.op == "reshape" and not x.args[0].ndim for x in node.args)
        if node.ndim == 1 and all(singles) and all(is_call(x, "reshape") for x in pieces):
            return "vector", *(piece[1] for piece in pieces)
        return "concatenate", *pieces, *axes([axis])
    places = (quoted(_region(region, node.shape)) for region in node.params)
    pairs = zip(pieces, places, strict=True)
    return "place", quoted(node.shape), *(x for pair in pairs for x in pair)
