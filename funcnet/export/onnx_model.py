"""This writes an expression as an ONNX model, by a table of the ONNX nodes for each operation.

It uses only operators that ONNX Runtime has kernels for.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funcnet.checks.guards import import_extra
from funcnet.export import onnx_arrays, onnx_images, onnx_numbers
from funcnet.export.exportable import (
    Exportable,
    check_known,
    namer,
    over_rows,
    per_row,
    rewritten,
    with_bias,
)
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.loop import loop_of
from funcnet.symbolic.expression.nodes import BOOL, INT, Array, DType, Node, Nodes, Shape, walk
from funcnet.symbolic.trees import Path, paths

onnx = import_extra("onnx", "An .onnx file")

OPSET, _IR_VERSION = 18, 8  # the first with bitwise operators, and the format that came with it
_MOST_BYTES = 2**31 - 2**24  # of weights; a protocol buffer holds 2 GiB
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


KNOWN = frozenset({*TABLE, *onnx_numbers.LOWERED, *onnx_arrays.LOWERINGS, "loop", "last", "tape"})


def source(program: Exportable) -> bytes:
    check_known(program.expression.outputs, KNOWN, "ONNX")
    f = over_rows(program)
    if not f.outputs:
        raise ValueError("Expected a function that returns a number or an array, but got none.")
    whole = "probabilities" if program.classes else "output"
    wanted = [_name(program, f.names[i], keys) for i, *keys in paths(f.arguments)]
    wanted += [_name(program, whole, keys) for keys in paths(f.result)]
    fresh, free = namer(*wanted), dict(zip(wanted, wanted, strict=True))
    names = [free.pop(name, "") or fresh(name) for name in wanted]  # only a repeat is numbered
    inputs, results = names[: len(f.variables)], names[len(f.variables) :]
    outputs = _lowered(f.outputs)
    graph = Graph(fresh, inputs[0] if program.takes_rows else None)
    known = dict(zip(f.variables, inputs, strict=True)) | _weights(graph, outputs, f.captured)
    _return(graph, _block(graph, outputs, known), results)
    model = onnx.helper.make_model(
        graph.finished("predict", _declared(inputs, f.variables), _declared(results, outputs)),
        opset_imports=[onnx.helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
        producer_name="funcnet",
    )
    onnx.helper.set_model_props(model, {k: json.dumps(x) for k, x in program.facts().items()})
    return bytes(model.SerializeToString())


def _name(program: Exportable, whole: str, keys: Path | list[object]) -> str:
    """`w.bias` for `w["bias"]`. The keys of a Fit's dicts stand alone."""
    is_bare = program.takes_rows and keys and isinstance(keys[0], str) and keys[0]
    name = ".".join(map(str, keys if is_bare else [whole, *keys]))
    return name.encode(errors="backslashreplace").decode()


def _declared(names: list[str], nodes: Nodes) -> list[object]:
    return [declared(name, x.shape, x.dtype) for name, x in zip(names, nodes, strict=True)]


def _lowered(outputs: Nodes) -> Nodes:
    """Lower to ONNX's operations. Layers are recognised first, while their structure shows."""
    layers = rewritten(outputs, onnx_arrays.without_empties, with_bias, *onnx_images.RULES)
    rules = onnx_numbers.counting_truths, onnx_numbers.lowered, onnx_arrays.lowered
    return rewritten(layers, onnx_arrays.without_empties, *rules)


def _weights(graph: Graph, outputs: Nodes, captured: Mapping[Node, Array]) -> dict[Node, str]:
    """Store each captured array, sliced and transposed as the graph uses it, and give its name."""
    fixed = set(captured)
    for node in walk(outputs):
        if node.op in ("reshape", "transpose", "slice") and node.args[0] in fixed:
            fixed.add(node)
    read = [*(x for node in walk(outputs, fixed.__contains__) for x in node.args), *outputs]
    used = tuple(dict.fromkeys(x for x in read if x in fixed))
    if (size := sum(x.size * x.dtype.itemsize for x in used)) > _MOST_BYTES:
        raise ValueError(
            f"Expected under 2 GiB of weights, which is all that an ONNX file holds, but got "
            f"{size / 2**30:.1f} GiB. Use float32, or pass the weights as an argument."
        )
    values = zip(used, evaluate(used, captured), strict=True)
    return {node: graph.constant(value, node.dtype) for node, value in values}


def _block(graph: Graph, outputs: Nodes, known: Mapping[Node, str]) -> list[str]:
    """Add the nodes that `outputs` need to `graph`, and give the name of each."""
    names, results = dict(known), dict[Node, dict[tuple[str, int], str]]()
    for node in walk(outputs, known.__contains__):
        if node.op == "loop":
            results[node] = _loop(graph, node, [names[arg] for arg in node.args])
        elif node.op in ("last", "tape"):
            names[node] = results[node.args[0]][node.op, node.params[0]]
        else:
            names[node] = TABLE[node.op](graph, node, *(names[arg] for arg in node.args))
    return [names[node] for node in outputs]


def _return(graph: Graph, values: list[str], names: list[str]) -> None:
    """Give each output a name of its own, though its value may be an input or another output."""
    for value, name in zip(values, names, strict=True):
        graph.nodes.append(onnx.helper.make_node("Identity", [value], [name]))


def _loop(graph: Graph, node: Node, args: list[str]) -> dict[tuple[str, int], str]:
    """Add a `Loop` to `graph`, and give the name of each of its results."""
    loop, body, fresh = loop_of(node), graph.inner(), graph.fresh
    variables, count = tuple(state.variable for state in loop.states), len(loop.states)
    taped = [i for i, state in enumerate(loop.states) if state.taped]
    turn, going, states = fresh("turn"), fresh("going"), [fresh("state") for _ in variables]
    known = dict(zip(loop.variables, states + args[count:], strict=True))
    known |= {x: body.op("Gather", known[x], turn) for x in loop.rows}
    updates = _block(body, loop.updates, known)
    goes_on = body.op("Not", updates[-1]) if loop.stops else going
    values = [goes_on, *updates, *(updates[i] for i in taped)]
    _return(body, values, names := [fresh("next") for _ in values])
    inputs = [declared(turn, (), INT), declared(going, (), BOOL), *_declared(states, variables)]
    outputs = _declared(names[1:], (*variables, *(variables[i] for i in taped)))
    finished = body.finished(fresh("body"), inputs, [declared(names[0], (), BOOL), *outputs])
    starts = graph.op("Not", args[count - 1]) if loop.stops else graph.constant(True, BOOL)
    found = graph.several(
        len(outputs), "Loop", graph.constant(loop.turns), starts, *args[:count], body=finished
    )
    taken = found[count - 2] if loop.stops else graph.constant(loop.turns)
    return {("last", i): name for i, name in enumerate(found[:count])} | {
        ("tape", i): _tape(graph, variables[i], args[i], later, taken, loop.turns)
        for i, later in zip(taped, found[count:], strict=True)
    }


def _tape(graph: Graph, state: Node, start: str, later: str, taken: str, turns: int) -> str:
    """The start, the states after the turns that were `taken`, and zeros for the others."""
    taken = graph.reshape(taken, (1,))
    shape = graph.op("Concat", taken, graph.lengths(state.shape), axis=0)
    later = graph.op("Reshape", later, shape, allowzero=1)  # with no turns, it has lost its shape
    left = graph.op("Sub", graph.constant([turns]), taken)
    rest = graph.op("ConstantOfShape", graph.op("Concat", left, graph.lengths(state.shape), axis=0))
    parts = graph.reshape(start, (1, *state.shape)), later, graph.cast(rest, state.dtype)
    return graph.op("Concat", *parts, axis=0)
