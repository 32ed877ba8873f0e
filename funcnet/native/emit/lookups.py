"""Checking positions, and reading the rows of a table that they name."""

from funcnet.native.emit.function import Lanes
from funcnet.native.emit.functions import convert
from funcnet.native.emit.ir import Value
from funcnet.symbolic.expression.nodes import Node


def checked_position(lanes: Lanes, node: Node, x: Value) -> Value:
    """A bad position is reported, and replaced by 0, so that it is never followed."""
    count, label = node.params
    x = x if x.kind == "i64" else convert(x, "double")
    good = (x >= (0 if label else -count)) & (x < count)
    good = good if x.kind == "i64" else good & x.equals(x.call("floor"))
    lanes.check(node, x, good)
    whole: Value = good.choose((x < 0).choose(x + count, x), 0)
    if x.kind == "i64":
        return whole
    return convert(whole.convert("fptosi", "i32" if count < 2**31 else "i64"), "i64")


def checked_truth(lanes: Lanes, node: Node, truth: Value) -> Value:
    lanes.check(node, truth, truth)
    return truth
