"""This builds an ONNX graph, and has a table of the ONNX nodes for each operation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funcnet.checks.guards import import_extra
from funcnet.export.exportable import per_row
from funcnet.symbolic.expression.nodes import INT, DType, Node, Shape

onnx = import_extra("onnx", "An .onnx file")

_SAME_NAME = "relu sqrt exp log sin cos tan sinh cosh tanh where sign floor add less equal"

_BEFORE_ALL = -(2**63)  # as the end of a slice that goes backwards


def type_of(dtype: DType) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(dtype))


def declared(name: str, shape: Shape, dtype: DType) -> Any:
    lengths = [{0: n, 1: "rows"}.get(per_row(n)) for n in shape]
    return onnx.helper.make_tensor_value_info(name, type_of(dtype), lengths)


@dataclass(frozen=True)
class Graph:
    """An ONNX graph under construction.

    `rows` names an input whose first axis counts the rows, if the model takes rows.
    """

    fresh: Callable[[str], str]
    rows: str | None
    constants: list[Any] = field(default_factory=list)
    nodes: list[Any] = field(default_factory=list)

    def inner(self) -> "Graph":
        """The graph for a loop's body. It can read every value made so far."""
        return replace(self, constants=[], nodes=[])

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        return self.several(1, kind, *inputs, **attributes)[0]

    def several(self, count: int, kind: str, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [self.fresh(kind.lower()) for _ in range(count)]
        self.nodes.append(onnx.helper.make_node(kind, inputs, outputs, **attributes))
        return outputs

    def constant(self, value: ArrayLike, dtype: DType = INT) -> str:
        name = self.fresh("constant")
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def cast(self, x: str, dtype: DType) -> str:
        return self.op("Cast", x, to=type_of(dtype))

    def lengths(self, shape: Shape) -> str:
        """`shape` as a vector, with the number of rows that came."""
        fixed = self.constant([0 if per_row(n) else n for n in shape])
        if self.rows is None or not any(map(per_row, shape)):
            return fixed
        rows = self.op("Shape", self.rows, end=1)
        return self.op("Add", fixed, self.op("Mul", rows, self.constant(list(map(per_row, shape)))))

    def reshape(self, x: str, shape: Shape) -> str:
        if 0 in shape:
            return self.op("Reshape", x, self.lengths(shape), allowzero=1)
        return self.op("Reshape", x, self.constant([-1 if per_row(n) else n for n in shape]))

    def expand(self, x: str, shape: Shape) -> str:
        return self.op("Expand", x, self.lengths(shape))

    def zeros(self, shape: Shape, dtype: DType) -> str:
        zero = onnx.numpy_helper.from_array(np.zeros(1, dtype))
        return self.op("ConstantOfShape", self.lengths(shape), value=zero)

    def finished(self, name: str, inputs: Sequence[Any], outputs: Sequence[Any]) -> Any:
        return onnx.helper.make_graph(self.nodes, name, inputs, outputs, self.constants)


Entry = Callable[..., str]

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
    """Add a ScatterElements. ScatterND's threads in ONNX Runtime can add to one place at once."""
    count, row = node.args[1].size, node.shape[1:]
    positions = g.expand(g.reshape(positions, (count, *(1 for _ in row))), (count, *row))
    table, values = g.zeros(node.shape, node.dtype), g.reshape(values, (count, *row))
    return g.op("ScatterElements", table, positions, values, reduction="add")


def _check(g: Graph, node: Node, faults: str) -> str:
    """Add a lookup that gives zeros, or fails if there are `faults`.

    Zeros. ONNX can't raise an error, but a lookup out of range does, with its node's name.
    """
    return g.op("Gather", g.constant([0]), faults, name=g.fresh(f"{node.params[0]}: check"))


def _order(g: Graph, node: Node, x: str) -> str:
    return g.several(2, "TopK", x, g.constant(node.shape[-1:]), largest=0)[1]


def _convolve(g: Graph, node: Node, *args: str) -> str:
    (strides, pads), size = node.params, node.args[1].shape[2:]
    return g.op("Conv", *args, kernel_shape=size, strides=strides, pads=pads)


def _nan_pool(g: Graph, node: Node, sizes: str) -> str:
    """NaN for each block that has one, which ONNX Runtime's MaxPool would skip; and otherwise 0."""
    mean = g.op("AveragePool", sizes, kernel_shape=node.params, strides=node.params)
    return g.op("Mul", g.op("Tanh", mean), g.constant(0, node.dtype))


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
    # These are not primitives: the rules that come before this table lower others to them.
    "concatenate": lambda g, node, *pieces: g.op("Concat", *pieces, axis=node.params[0]),
    "pad": _pad,
    "plain_max": _reduction("ReduceMax"),
    "plain_min": _reduction("ReduceMin"),
    "check": _check,
    "order": _order,
    "pick": _operator("GatherElements", axis=-1),
    "convolve": _convolve,
    "pool": lambda g, node, x: g.op("MaxPool", x, kernel_shape=node.params, strides=node.params),
    "nan_pool": _nan_pool,
}
