"""Expressions as Lisp, with `let*` for the parts that are used more than once."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from string import ascii_letters
from typing import Any, TypeAlias

from funcnet.symbolic.expression.nodes import Array, Node, Nodes, users_of, walk
from funcnet.symbolic.expression.reductions import REDUCTIONS
from funcnet.symbolic.expression.views import Region, concatenate, is_uniform
from funcnet.symbolic.trees import Structure

Form: TypeAlias = Any  # a string, or a list of forms

WIDTH = 78
_DEEPEST = 6
_SYMBOLS = {"add": "+", "subtract": "-", "negative": "-", "multiply": "*", "times": "*"}
_SYMBOLS |= {"divide": "/", "power": "expt", "absolute": "abs", "not_equal": "/="}
_SYMBOLS |= {"less": "<", "less_equal": "<=", "equal": "=", "log_softmax": "log-softmax"}
# The textbook's letters: h for what an activation gives, p for probabilities, z for scores.
_LETTERS = {"tanh": "h", "relu": "h", "sigmoid": "h", "softmax": "p", "contract": "z"}


def lisp(
    parameters: Sequence[str],
    names: Mapping[Node, str],
    captured: Mapping[Node, Array],
    result: Structure,
    outputs: Nodes,
) -> str:
    order = walk(outputs)
    uses = Counter({node: len(users) for node, users in users_of(order).items()}) + Counter(outputs)
    numbers = {letter: count(1) for letter in "chpzt"}
    forms: dict[Node, Form] = dict(names)
    depth: Counter[Node] = Counter()
    bindings: list[Form] = []
    for node in (node for node in order if node not in names):
        form = _data(captured[node]) if node in captured else _form(node, forms)
        depth[node] = 1 + max((depth[arg] for arg in node.args), default=0)
        shared = uses[node] > 1 and node.op != "literal" and not is_uniform(node)
        if shared or depth[node] > _DEEPEST or (node in captured and node.size > 4):
            letter = "c" if node in captured else _LETTERS.get(node.op, "t")
            name = next(x for n in numbers[letter] if (x := f"{letter}{n}") not in parameters)
            bindings.append([name, form])
            form, depth[node] = name, 0
        forms[node] = form
    body = _tree(result, (forms[node] for node in outputs))
    return _layout(["lambda", list(parameters), ["let*", bindings, body] if bindings else body], 0)


def _tree(structure: Structure, forms: Iterator[Form]) -> Form:
    if structure is None:
        return next(forms)
    children = [_tree(child, forms) for child in structure.children]
    if structure.kind is dict:
        keys = (json.dumps(str(key)) for key in structure.keys)
        return ["dict", *map(list, zip(keys, children, strict=True))]
    return ["list", *children]


def _number(value: Array) -> str:
    return {"True": "t", "False": "nil"}.get(str(value), str(value).removesuffix(".0"))


def _data(value: Array) -> Form:
    if value.size > 4:
        return ["captured", _shape(value.shape)]
    return f"#({' '.join(map(_data, value))})" if value.ndim else _number(value)


def _shape(shape: Sequence[int]) -> str:
    return f"'({' '.join(map(str, shape))})"


def _axes(axes: Sequence[int]) -> str:
    return f":axis {axes[0] if len(axes) == 1 else _shape(axes)}"


def _region(region: Region, shape: Sequence[int]) -> str:
    """As NumPy would write it."""

    def part(r: range, n: int) -> str:
        if len(r) < 2:
            return f"{r.start}:{r.start + len(r)}" if n != len(r) else ":"
        stop = "" if r[-1] + r.step not in range(n) else r.stop
        return f"{r.start or ''}:{stop}" + f":{r.step}" * (r.step != 1)

    return f"[{', '.join(map(part, region, shape))}]"


def _form(node: Node, forms: Mapping[Node, Form]) -> Form:
    args, op = [forms[arg] for arg in node.args], _SYMBOLS.get(node.op, node.op)
    match node.op:
        case "literal":
            return _number(node.dtype.type(node.params[0]))
        case "add" if isinstance(args[0], list) and args[0][0] == "+":
            return [*args[0], args[1]]
        case "contract":
            return _product(node, *args)
        case "reshape":
            return _reshape(node, args[0])
        case "transpose":
            return [op, *args, *[_shape(node.params)] * (node.ndim > 2)]
        case "slice":
            return [op, *args, _region(node.params, node.args[0].shape)]
        case "assemble":
            return _assembly(node, args)
        case "broadcast" if args[0] in ("0", "1"):
            return ["zeros" if args[0] == "0" else "ones", _shape(node.shape)]
        case "broadcast" | "arange" | "scatter":
            return [op, *args, _shape(node.shape)]
        case "cast":
            return [node.dtype.name, *args]
        case "position":
            return [op, *args, f":among {node.params[0]}"]
        case "sum" | "max" | "min":
            return [op, *args, _axes(node.params), ":keepdims t"]
        case "cumsum" | "softmax" | "log_softmax":
            return [op, *args, _axes(node.params)]
    return [op, *args]


def _reshape(node: Node, form: Form) -> Form:
    """Dropping axes of length 1 reads as part of the reduction or the slice that left them."""
    (x,) = node.args
    if isinstance(form, list) and x.op in REDUCTIONS:
        if not node.ndim:
            return form[:2]
        if node.shape == tuple(n for axis, n in enumerate(x.shape) if axis not in x.params):
            return form[:3]
    if isinstance(form, list) and x.op == "slice" and form[0] == "slice":
        for picked in range(1, x.ndim + 1):
            rest = x.args[0].shape[picked:]
            if x.shape == (1,) * picked + rest and node.shape == rest:
                return ["aref", form[1], *(str(r.start) for r in x.params[:picked])]
    return ["reshape", form, _shape(node.shape)]


def _product(node: Node, a: Form, b: Form) -> Form:
    left, right, out = node.params
    summed = [label for label in left if label not in out]
    if len(summed) == 1 and max(len(left), len(right)) <= 2 and len({*left} & {*right}) == 1:
        if out and out[0] in right and len(left) == 2:
            a, b, left, right = b, a, right, left
        a = a if left[-1] in summed else ["transpose", a]
        return ["@" if out else "dot", a, b if right[0] in summed else ["transpose", b]]
    first, second, made = ("".join(ascii_letters[k + 8] for k in own) for own in node.params)
    return ["einsum", f'"{first},{second}->{made}"', a, b]


def _assembly(node: Node, pieces: list[Form]) -> Form:
    for axis in range(node.ndim):
        if concatenate(node.args, axis) is node:
            singles = [x[1] for x in pieces if x[0] == "reshape" and x[2] == "'(1)"]
            if len(singles) == len(pieces) and all(x.args[0].ndim == 0 for x in node.args):
                return ["vector", *singles]
            return ["concatenate", *pieces, _axes([axis])]
    places = [_region(region, node.shape) for region in node.params]
    return ["place", _shape(node.shape), *map(list, zip(places, pieces, strict=True))]


def _flat(form: Form) -> str:
    return form if isinstance(form, str) else f"({' '.join(map(_flat, form))})"


def _layout(form: Form, column: int) -> str:
    """On one line if it fits; otherwise with the arguments beneath each other."""
    flat = _flat(form)
    if isinstance(form, str) or len(form) < 2 or column + len(flat) <= WIDTH - 4:
        return flat
    head, *rest = form
    if head in ("lambda", "let*"):
        first = _layout(rest[0], column + len(head) + 2)
        return f"({head} {first}\n{' ' * (column + 2)}{_layout(rest[1], column + 2)})"
    opening, parts = (f"({head} ", rest) if isinstance(head, str) else ("(", form)
    column += len(opening)
    return opening + f"\n{' ' * column}".join(_layout(part, column) for part in parts) + ")"
