"""The table of primitives in Lisp: how each is written, and what the operators in that mean.

The exported `.lisp` file has a function for each of the same operators.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from funcnet.symbolic.expression import linalg, lookup, loop, special
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import BOOL, DOUBLE, INT, SINGLE, Node, apply, cast
from funcnet.symbolic.lisp import meanings, spellings
from funcnet.symbolic.lisp.meanings import Meaning, Value, node_of, operand, whole
from funcnet.symbolic.lisp.printer import Form, number, quoted, text
from funcnet.symbolic.lisp.spellings import axes
from funcnet.symbolic.numpy.macros import FUNCTIONS
from funcnet.symbolic.numpy.ufuncs import UFUNCS
from funcnet.symbolic.tracing.trace import floating, promote


class Notation(NamedTuple):
    spell: Callable[..., Form] | None  # node, *the forms of its arguments -> its form
    operators: Mapping[str, Meaning]  # those that `spell` may write


# Where Common Lisp has its own word. The others keep their names, with hyphens.
_WORDS = {
    "add": "+",
    "divide": "/",
    "multiply": "*",
    "power": "expt",
    "absolute": "abs",
    "sign": "signum",
}
_WORDS |= {"less": "<", "less_equal": "<=", "equal": "=", "not_equal": "/="}
_WORDS |= {"arc" + name: "a" + name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")}
_WORDS |= {"arctan2": "atan2", "floor": "ffloor", "rint": "fround", "bitwise_and": "logand"}
_ARITIES = {"times": 2}  # of those that are no ufuncs, if it isn't 1


def word(op: str) -> str:
    return _WORDS.get(op, op.replace("_", "-"))


def _plain(op: str, meaning: Meaning, options: Callable[[Node], Form] = lambda _: ()) -> Notation:
    """Written as its name, its arguments, and then any `options`."""
    return Notation(lambda node, *args: (word(op), *args, *options(node)), {word(op): meaning})


def _reshaped(x: Value, shape: Value) -> Value:
    return _numpy(np.reshape, node_of(x), shape)


def _elementwise(op: str) -> Notation:
    value = ELEMENTWISE[op].value

    def build(*values: Value) -> Node:
        if isinstance(value, np.ufunc) and value in UFUNCS:
            return UFUNCS[value](*map(operand, values))
        return apply(op, *promote(*map(operand, values), least=SINGLE))

    count = value.nin if isinstance(value, np.ufunc) else _ARITIES.get(op, 1)
    return _plain(op, (lambda x: build(x)) if count == 1 else lambda a, b: build(a, b))


def _numpy(f: Callable[..., object], *values: Value) -> Value:
    return FUNCTIONS[f](*values)


def _of_slopes(op: str) -> Notation:
    return _plain(op, lambda x: apply(op, node_of(x)))


def _shaped(node: Node) -> Form:
    return (quoted(node.shape),)


def _along(node: Node) -> Form:
    return axes(node.params)


def _reduction(op: str, f: Callable[..., object]) -> Notation:
    return _plain(op, meanings.reduction(f), lambda node: (*_along(node), ":keepdims", "t"))


def _special(op: str) -> Notation:
    return _plain(op, lambda x: apply(op, floating(operand(x))))


def _with_order(op: str, build: Callable[[Node, int], Node], highest: int) -> Notation:
    def meaning(x: Value, *, derivative: Value = 0) -> Node:
        if whole(derivative) > highest:
            raise ValueError(f"Expected a :derivative of at most {highest}, not {derivative}.")
        return build(floating(operand(x)), derivative)

    return _plain(op, meaning, lambda node: (":derivative", *node.params) * any(node.params))


def _of_whole(build: Callable[[Node, Node], Node]) -> Meaning:
    return lambda a, b: build(*(cast(node_of(x), INT) for x in (a, b)))


def _of_matrices(op: str, build: Callable[[Node], Node]) -> Notation:
    return _plain(op, lambda a: build(meanings.square(a)))


def _minus(*values: Value) -> Value:
    return UFUNCS[np.subtract if values[1:] else np.negative](*map(operand, values))


NOTATIONS: dict[str, Notation] = {
    **{op: _elementwise(op) for op in ELEMENTWISE if op != "where"},
    "add": _elementwise("add")._replace(spell=spellings.add),
    "subtract": Notation(lambda node, a, b: ("-", a, b), {"-": _minus}),
    "negative": Notation(lambda node, x: ("-", x), {"-": _minus}),
    "where": _plain("where", lambda test, a, b: _numpy(np.where, *map(operand, (test, a, b)))),
    "bitwise_and": _plain("bitwise_and", _of_whole(partial(apply, "bitwise_and"))),
    "hash": _plain("hash", _of_whole(partial(apply, "hash"))),
    "literal": Notation(lambda node: number(node.params[0], node.dtype), {}),
    "arange": _plain("arange", lambda shape: lookup.arange(meanings.shape_of(shape)), _shaped),
    "cast": Notation(
        lambda node, x: (node.dtype.name, x),
        {dtype.name: meanings.converted(dtype) for dtype in (BOOL, INT, SINGLE, DOUBLE)},
    ),
    "reshape": Notation(
        spellings.reshape,
        {"reshape": _reshaped, "aref": meanings.aref},
    ),
    "transpose": Notation(
        spellings.transpose,
        {"transpose": lambda x, axes=None: _numpy(np.transpose, node_of(x), axes)},
    ),
    "broadcast": Notation(
        spellings.broadcast,
        {
            "broadcast": lambda x, to: _numpy(np.broadcast_to, node_of(x), meanings.shape_of(to)),
            "zeros": meanings.filled(0),
            "ones": meanings.filled(1),
        },
    ),
    "slice": Notation(spellings.slice_, {"slice": meanings.slice_, "scan": meanings.scan}),
    "assemble": Notation(
        spellings.assemble,
        {
            "concatenate": lambda *xs, axis=0: _numpy(np.concatenate, [*map(node_of, xs)], axis),
            "vector": meanings.vector,
            "place": meanings.place,
        },
    ),
    "sum": _reduction("sum", np.sum),
    "max": _reduction("max", np.max),
    "min": _reduction("min", np.min),
    "cumsum": _plain("cumsum", lambda x, *, axis: _numpy(np.cumsum, node_of(x), axis), _along),
    "softmax": _plain("softmax", meanings.normalising("softmax"), _along),
    "log_softmax": _plain("log_softmax", meanings.normalising("log_softmax"), _along),
    "contract": Notation(
        spellings.contract,
        {
            "@": lambda a, b: UFUNCS[np.matmul](node_of(a), node_of(b)),
            "dot": lambda a, b: _numpy(np.dot, node_of(a), node_of(b)),
            "einsum": lambda formula, a, b: _numpy(np.einsum, formula, node_of(a), node_of(b)),
        },
    ),
    "position": _plain(
        "position",
        lambda x, *, among, label=False: lookup.position(
            node_of(x), whole(among), label=bool(label)
        ),
        lambda node: (":among", node.params[0], *(":label", "t") * node.params[1]),
    ),
    "require": _plain(
        "require",
        meanings.require,
        lambda node: (
            (":reason", text(x)) if isinstance(x := node.params[0], str) else (":turns", x)
        ),
    ),
    "take": _plain("take", meanings.take),
    "put": _plain("put", meanings.put, lambda node: (":distinct", "t") * node.params[0]),
    "scatter": _plain("scatter", meanings.scatter, _shaped),
    "argsort": _plain("argsort", meanings.argsort),
    "searchsorted": _plain(
        "searchsorted",
        meanings.searchsorted,
        lambda node: (":right", "t") * ("right" in node.params),
    ),
    "solve": _plain("solve", meanings.solve),
    "det": _of_matrices("det", linalg.det),
    "slogdet": _of_matrices("slogdet", linalg.slogdet),
    "cholesky": _of_matrices("cholesky", linalg.cholesky),
    "eigh": _of_matrices("eigh", linalg.eigh),
    **{op: _special(op) for op in ("erf", "erfc", "erfinv")},
    "gammaln": _with_order("gammaln", special.gammaln, 100),
    "log_ndtr": _with_order("log_ndtr", special.log_ndtr, 2),
    **{op: _of_slopes(op) for op in ("stop_gradient", "slope_only")},
    # A user's primitive is shown by name. It has no meaning here, for that would run Python.
    "call": Notation(spellings.call, {}),
    # A loop's body has names of its own, so `forms` writes these.
    "loop": Notation(None, {"fold": meanings.fold, "until": meanings.until}),
    "last": Notation(None, {}),
    "tape": Notation(None, {}),
}

OPERATORS: dict[str, Meaning] = {
    **{name: f for notation in NOTATIONS.values() for name, f in notation.operators.items()},
    "noise": _of_whole(loop.noise),  # in the text of a training step that 0.2.0 printed
    # Trees of arguments and results, and their keys.
    "dict": meanings.dict_,
    "entry": meanings.entry,
    "text": lambda *parts: "".join(x if isinstance(x, str) else chr(x) for x in parts),
}
