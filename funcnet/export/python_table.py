"""This table gives each primitive as NumPy source, from its node and its arguments' source."""

import math
import re
from collections.abc import Callable, Iterable
from string import ascii_letters

from funcnet.export.exportable import is_product, per_row, reason_for
from funcnet.symbolic.expression.elementwise import MIXERS, STRIDE
from funcnet.symbolic.expression.nodes import BOOL, DType, Node, Shape
from funcnet.symbolic.expression.reductions import sum_type
from funcnet.symbolic.expression.special import SPECIAL
from funcnet.symbolic.expression.views import Region, as_slices, joining_axis

Entry = Callable[..., str]

# A file defines those of these that it calls.
HELPERS = {
    "checked": """
def checked(name, given, shape, dtype):
    value = np.asarray(given, dtype)
    if value.dtype.kind != "f" and not np.array_equal(value, given):
        raise ValueError(f"Expected {name} to be exact in {value.dtype}, but got {given}.")
    if value.shape != shape:
        raise ValueError(f"Expected {name} of shape {shape}, but got shape {value.shape}.")
    return value
""",
    "in_order": '''
def in_order(table, columns):
    """A frame with its columns in this order. A plain array goes by position."""
    wanted = [str(name) for name in columns]
    given = [str(name) for name in getattr(table, "columns", wanted)]
    if given == wanted:
        return table
    if sorted(given) != sorted(set(wanted)):
        raise ValueError(f"Expected the columns {wanted}, but got {given}.")
    return np.asarray(table)[:, [given.index(name) for name in wanted]]
''',
    "relu": """
def relu(x):
    return np.maximum(x, 0)
""",
    "sigmoid": """
def sigmoid(x):
    return 1 / (1 + np.exp(-x))
""",
    "softmax": """
def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)
""",
    "log_softmax": """
def log_softmax(x, axis):
    x = x - x.max(axis, keepdims=True, initial=-np.inf)
    return x - np.log(np.exp(x).sum(axis, keepdims=True))
""",
    "times": '''
def times(a, b):
    """The chain rule's product, in which 0 absorbs infinity and NaN."""
    product = a * b
    return np.where(np.isnan(product) & ((a == 0) | (b == 0)), 0, product)
''',
    "assemble": '''
def assemble(shape, dtype, *pieces):
    """Zeros, with each piece added at its place."""
    result = np.zeros(shape, dtype)
    for place, piece in pieces:
        result[place] += piece
    return result
''',
    "put": '''
def put(table, positions, rows):
    """A copy of the table, with these rows at these positions."""
    table = table.copy()
    table[positions] = rows
    return table
''',
    "scatter": '''
def scatter(shape, dtype, values, positions):
    """A table of zeros, with the values added at these positions."""
    table = np.zeros(shape, dtype)
    np.add.at(table, positions, values)
    return table
''',
    "position": """
def position(x, low, count):
    if not np.all((low <= x) & (x < count) & (x == np.floor(x))):
        raise IndexError(f"Expected whole indices from {low} to {count - 1}, but got {x}.")
    return x.astype(np.int64) % max(count, 1)
""",
    "require": """
def require(truth, message):
    if not np.all(truth):
        raise ValueError(message)
    return truth
""",
    "eigh": '''
def eigh(a):
    """A row of eigenvalues, each above its eigenvector."""
    values, vectors = np.linalg.eigh(a)
    return np.concatenate([values[..., None, :], vectors], -2)
''',
    "searchsorted": '''
def searchsorted(ordered, values, side):
    """Any axes before the last of `ordered` are a stack, and lead `values` too."""
    found = np.empty(values.shape, np.int64)
    for i in np.ndindex(ordered.shape[:-1]):
        found[i] = np.searchsorted(ordered[i], values[i], side)
    return found
''',
    "hashed": f'''
def hashed(key, place):
    """64 bits that look random: the number at `place` in SplitMix64's sequence from `key`."""
    bits = key + (place + 1) * {STRIDE}
    for shift, multiplier in {MIXERS}:
        bits = (bits ^ (bits >> shift) & (2 ** (64 - shift) - 1)) * multiplier
    return bits
''',
}

OPERATORS = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "power": "**",
    "floor_divide": "//",
    "less": "<",
    "less_equal": "<=",
    "equal": "==",
    "not_equal": "!=",
    "and": "&",
    "or": "|",
    "bitwise_and": "&",
}
_UFUNCS = """fmod absolute maximum minimum sqrt exp expm1 log log1p log2 log10 logaddexp sin cos tan
    arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh hypot arctan2 where sign floor
    rint"""


def type_of(dtype: DType) -> str:
    return "np.bool_" if dtype == BOOL else f"np.{dtype.name}"


def number(value: float) -> str:
    if math.isfinite(value):
        return repr(value)
    return "np.nan" if value != value else "np.inf" if value > 0 else "-np.inf"


def length(n: int) -> str:
    return {0: str(n), 1: "rows"}.get(per_row(n), f"{per_row(n)} * rows")


def tuple_of(parts: Iterable[str]) -> str:
    return "(" + "".join(f"{part}, " for part in parts) + ")"


def shape_of(shape: Shape) -> str:
    return tuple_of(map(length, shape))


def _axes(node: Node) -> str:
    return str(node.params[0] if len(node.params) == 1 else node.params)


def _index(region: Region, shape: Shape) -> str:
    def part(positions: range, at: slice, n: int) -> str:
        if positions == range(n):
            return ":"
        stop = "" if at.stop is None or at.stop >= n else at.stop
        return f"{at.start or ('' if (at.step or 1) > 0 else 0)}:{stop}" + (
            f":{at.step}" if at.step not in (None, 1) else ""
        )

    return re.sub("(, :)+$", "", ", ".join(map(part, region, as_slices(region), shape))) or "()"


def _assemble(node: Node, *pieces: str) -> str:
    if (axis := joining_axis(node)) is not None:
        return f"np.concatenate([{', '.join(pieces)}], axis={axis})"
    places = (f"np.s_[{_index(region, node.shape)}]" for region in node.params)
    pairs = ", ".join(map(tuple_of, zip(places, pieces, strict=True)))
    return f"assemble({shape_of(node.shape)}, {type_of(node.dtype)}, {pairs})"


def _contract(node: Node, a: str, b: str) -> str:
    left, right, out = node.params
    if is_product(node):
        return f"{a} @ {b}"
    if len(left) == len(right) == 2 and out == (left[1], right[1]) and left[0] == right[0]:
        return f"{a}.T @ {b}"
    if len(right) == 2 and left[-1:] == right[1:] and out == left[:-1] + right[:1]:
        return f"{a} @ {b}.T"
    letters = ("".join(ascii_letters[k] for k in labels) for labels in node.params)
    return "np.einsum('{},{}->{}', ".format(*letters) + f"{a}, {b}, optimize=True)"


def _in_type(node: Node, total: str) -> str:
    return total if sum_type(node) == node.dtype else f"{total}.astype({type_of(node.dtype)})"


def _sum(node: Node, x: str) -> str:
    dtype = "" if sum_type(node) == node.dtype else f", dtype={type_of(sum_type(node))}"
    return _in_type(node, f"{x}.sum({_axes(node)}{dtype}, keepdims=True)")


def _scatter(node: Node, values: str, positions: str) -> str:
    table = f"{shape_of(node.shape)}, {type_of(sum_type(node))}"
    return _in_type(node, f"scatter({table}, {values}, {positions})")


def _position(node: Node, x: str) -> str:
    count, is_label = node.params
    return f"position({x}, {0 if is_label else -count}, {count})"


def special_name(node: Node) -> str:
    """Return the name under which a file defines a special function, which NumPy lacks."""
    order = "".join(f"_derivative{n}" for n in node.params if n)
    return f"{node.op}{order}_{node.dtype.name}"


def _infix(sign: str) -> Entry:
    return lambda node, a, b: f"{a} {sign} {b}"


def _call(function: str) -> Entry:
    return lambda node, *args: f"{function}({', '.join(args)})"


TABLE: dict[str, Entry] = {
    **{op: _infix(sign) for op, sign in OPERATORS.items()},
    **{op: _call(f"np.{op}") for op in _UFUNCS.split()},
    **{op: _call(op) for op in ("relu", "sigmoid", "times", "eigh", "put")},
    "hash": _call("hashed"),
    **{op: _call(f"np.linalg.{op}") for op in ("solve", "det", "cholesky")},
    **dict.fromkeys(SPECIAL, lambda node, x: f"{special_name(node)}({x})"),
    "slogdet": lambda node, a: f"np.stack(np.linalg.slogdet({a}), -1)",
    "stop_gradient": lambda node, x: x,
    "slope_only": _call("np.zeros_like"),
    "negative": lambda node, x: f"-{x}",
    "not": lambda node, x: f"~{x}",
    "literal": lambda node: f"{type_of(node.dtype)}({number(node.params[0])})",
    "arange": lambda node: f"np.arange({length(node.size)}).reshape({shape_of(node.shape)})",
    "cast": lambda node, x: f"{x}.astype({type_of(node.dtype)})",
    "reshape": lambda node, x: f"{x}.reshape({shape_of(node.shape)})",
    "transpose": lambda node, x: f"{x}.T" if node.ndim == 2 else f"{x}.transpose({node.params})",
    "broadcast": lambda node, x: f"np.broadcast_to({x}, {shape_of(node.shape)})",
    "slice": lambda node, x: f"{x}[{_index(node.params, node.args[0].shape)}]",
    "assemble": _assemble,
    "sum": _sum,
    "max": lambda node, x: f"{x}.max({_axes(node)}, keepdims=True)",
    "min": lambda node, x: f"{x}.min({_axes(node)}, keepdims=True)",
    "cumsum": lambda node, x: f"{x}.cumsum({_axes(node)})",
    "softmax": lambda node, x: f"softmax({x}, axis={_axes(node)})",
    "log_softmax": lambda node, x: f"log_softmax({x}, axis={_axes(node)})",
    "contract": _contract,
    "position": _position,
    "require": lambda node, truth: f"require({truth}, {reason_for(node)!r})",
    "take": lambda node, table, positions: f"{table}[{positions}]",
    "scatter": _scatter,
    "argsort": lambda node, x: f"np.argsort({x}, kind='stable')",
    "searchsorted": lambda node, a, values: f"searchsorted({a}, {values}, {node.params[0]!r})",
}
