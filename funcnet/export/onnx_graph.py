"""An ONNX graph that is being built. Values are known by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funcnet.checks.guards import import_extra
from funcnet.export.rewriting import per_row
from funcnet.symbolic.expression.nodes import INT, DType, Shape

onnx = import_extra("onnx", "An .onnx file")


def type_of(dtype: DType) -> int:
    return int(onnx.helper.np_dtype_to_tensor_dtype(dtype))


def declared(name: str, shape: Shape, dtype: DType) -> Any:
    lengths = [{0: n, 1: "rows"}.get(per_row(n)) for n in shape]
    return onnx.helper.make_tensor_value_info(name, type_of(dtype), lengths)


@dataclass(frozen=True)
class Graph:
    """`rows` names an input whose first axis counts the rows, if the model takes rows."""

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
