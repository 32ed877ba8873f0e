"""Each operation as ONNX nodes. An entry takes the graph, the node and its arguments' names."""

from collections.abc import Callable

from funcnet.export.onnx_graph import Graph
from funcnet.symbolic.expression.nodes import Node

Entry = Callable[..., str]

_SAME_NAME = "relu sqrt exp log sin cos tan sinh cosh tanh where sign floor add less equal"
_OPERATORS = {
    **{op: op.capitalize() for op in [*_SAME_NAME.split(), "and", "or", "not"]},
    **{f"arc{f}": f"A{f}" for f in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "subtract": "Sub",
    "negative": "Neg",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "absolute": "Abs",
    "maximum": "Max",
    "minimum": "Min",
    "rint": "Round",
    "less_equal": "LessOrEqual",
    "take": "Gather",
    "matmul": "MatMul",
    "bitwise_and": "BitwiseAnd",
    "bitwise_xor": "BitwiseXor",
}
_BEFORE_ALL = -(2**63)  # as the end of a slice that goes backwards


def _operator(kind: str, **attributes: int) -> Entry:
    return lambda g, node, *args: g.op(kind, *args, **attributes)


def _reduction(kind: str) -> Entry:
    return lambda g, node, x: g.op(kind, x, g.constant(node.params))


def _arange(g: Graph, node: Node) -> str:
    end = g.reshape(g.lengths((node.size,)), ())
    return g.reshape(g.op("Range", g.constant(0), end, g.constant(1)), node.shape)


def _slice(g: Graph, node: Node, x: str) -> str:
    parts = [
        (at.start, at.stop if at.stop >= 0 else _BEFORE_ALL, axis, at.step)
        for axis, at in enumerate(node.params)
        if at != range(node.args[0].shape[axis])
    ]
    return g.op("Slice", x, *map(g.constant, zip(*parts, strict=True))) if parts else x


def _pad(g: Graph, node: Node, x: str) -> str:
    (region,) = node.params
    after = [n - at.stop for at, n in zip(region, node.shape, strict=True)]
    return g.op("Pad", x, g.constant([at.start for at in region] + after))


def _scatter(g: Graph, node: Node, values: str, positions: str) -> str:
    """Not by ScatterND, whose threads in ONNX Runtime can add to one place at once."""
    count, row = node.args[1].size, node.shape[1:]
    positions = g.expand(g.reshape(positions, (count, *(1 for _ in row))), (count, *row))
    table, values = g.zeros(node.shape, node.dtype), g.reshape(values, (count, *row))
    return g.op("ScatterElements", table, positions, values, reduction="add")


def _check(g: Graph, node: Node, faults: str) -> str:
    """Zeros. ONNX can't raise an error, but a lookup out of range does, with its node's name."""
    return g.op("Gather", g.constant([0]), faults, name=g.fresh(f"{node.params[0]}: check"))


def _order(g: Graph, node: Node, x: str) -> str:
    return g.several(2, "TopK", x, g.constant(node.shape[-1:]), largest=0)[1]


def _convolve(g: Graph, node: Node, *args: str) -> str:
    (strides, pads), size = node.params, node.args[1].shape[2:]
    return g.op("Conv", *args, kernel_shape=size, strides=strides, pads=pads)


TABLE: dict[str, Entry] = {
    **{op: _operator(kind) for op, kind in _OPERATORS.items()},
    "fmod": _operator("Mod", fmod=1),
    "literal": lambda g, node: g.constant(node.params[0], node.dtype),
    "arange": _arange,
    "cast": lambda g, node, x: g.cast(x, node.dtype),
    "reshape": lambda g, node, x: g.reshape(x, node.shape),
    "transpose": lambda g, node, x: g.op("Transpose", x, perm=node.params),
    "broadcast": lambda g, node, x: (
        g.expand(x, node.shape) if node.size else g.zeros(node.shape, node.dtype)
    ),
    "slice": _slice,
    "sum": _reduction("ReduceSum"),
    "cumsum": lambda g, node, x: g.op("CumSum", x, g.constant(node.params[0])),
    "softmax": lambda g, node, x: g.op("Softmax", x, axis=node.params[0]),
    "scatter": _scatter,
    # These are not primitives: the rules that come before this table spell others out in them.
    "concatenate": lambda g, node, *pieces: g.op("Concat", *pieces, axis=node.params[0]),
    "pad": _pad,
    "plain_max": _reduction("ReduceMax"),
    "plain_min": _reduction("ReduceMin"),
    "check": _check,
    "order": _order,
    "pick": _operator("GatherElements", axis=-1),
    "convolve": _convolve,
    "pool": lambda g, node, x: g.op("MaxPool", x, kernel_shape=node.params, strides=node.params),
}
