"""This writes an expression as an ONNX model, in operators that ONNX Runtime has kernels for."""

import json
from collections.abc import Mapping

from funcnet.export import onnx_arrays, onnx_images, onnx_numbers
from funcnet.export.exportable import (
    Exportable,
    check_known,
    namer,
    over_rows,
    rewritten,
    with_bias,
)
from funcnet.export.onnx_table import TABLE, Graph, declared, onnx
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.loop import loop_of
from funcnet.symbolic.expression.nodes import BOOL, INT, Array, Node, Nodes, walk
from funcnet.symbolic.trees import Path, paths

KNOWN = frozenset({*TABLE, *onnx_numbers.LOWERED, *onnx_arrays.LOWERINGS, "loop", "last", "tape"})

OPSET, _IR_VERSION = 18, 8  # the first with bitwise operators, and the format that came with it
_MOST_BYTES = 2**31 - 2**24  # of weights; a protocol buffer holds 2 GiB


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
