"""This table says how each primitive becomes machine code.

A primitive that has no entry still works. Native code calls back to the evaluator for it.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from funcnet.native.emit import access, packed
from funcnet.native.emit.access import llvm_type
from funcnet.native.emit.functions import IN_C, VECTOR_FUNCTIONS, convert
from funcnet.native.emit.ir import Value
from funcnet.native.emit.packed import Packed
from funcnet.native.passes import compounds
from funcnet.native.plan import strides
from funcnet.native.plan.strides import View, Write
from funcnet.symbolic.expression.elimination import ELIMINATIONS, LOWERED, lowered_primitive
from funcnet.symbolic.expression.nodes import Node

_CYCLES = {"exp": 8, "expm1": 14, "tanh": 10, "log": 12, "log1p": 16, "sqrt": 5, "divide": 4}
_CYCLES |= {"sin": 16, "cos": 16, "hash": 8, "floor_divide": 100}
_CYCLES |= dict.fromkeys(IN_C, 300)  # a call in each lane


class NativeForm(NamedTuple):
    """How to compile a primitive: it is lowered by `expand`, or has one of the next five fields."""

    expand: Callable[[Node], Node] = lambda node: node
    view: Callable[[View, Node], View | None] | None = None  # it computes nothing
    vector: Callable[..., Value] | None = None  # (lanes, node, *operands), number by number
    gather: bool = False  # it reads the rows of a table, at positions that it is given
    writes: Callable[[Node], list[Write]] | None = None  # it fills its buffer by these
    tiled: bool = False
    packed: Callable[..., Packed] | None = None  # (node, *operands), on arrays held in registers
    in_place: bool = False  # it lies in the buffer of its first operand
    cycles: float = 0.5  # for each vector
    axis: Callable[[Node], int | None] = lambda node: None  # its fast axis, if it has been told


def _axis_param(position: int) -> Callable[[Node], int | None]:
    return lambda node: node.params[position] if len(node.params) > position else None


def _elementwise(f: Callable[..., Value], cycles: float) -> NativeForm:
    return NativeForm(vector=lambda lanes, node, *operands: f(*operands), cycles=cycles)


def _reduction(combine: str) -> NativeForm:
    return NativeForm(
        compounds.reduction,
        writes=partial(strides.reducing, combine),
        packed=partial(packed.reduced, VECTOR_FUNCTIONS[combine]),
    )


def _view(view: Callable[[View, Node], View | None]) -> NativeForm:
    return NativeForm(view=view, packed=packed.rearranged)


def _elimination(node: Node) -> Node:
    """Inline code grows as the cube of a matrix's rows. From 9 on, NumPy's LAPACK is called."""
    return lowered_primitive(node) if node.args[0].shape[-1] <= 8 else node


_ELEMENTWISE = {op: _elementwise(f, _CYCLES.get(op, 0.5)) for op, f in VECTOR_FUNCTIONS.items()}

FORMS: dict[str, NativeForm] = {
    **_ELEMENTWISE,
    **{
        f.__name__: _ELEMENTWISE[f.__name__]._replace(expand=f)
        for f in (compounds.power, compounds.divide, compounds.times)
    },
    "cast": NativeForm(vector=lambda lanes, node, x: convert(x, llvm_type(node.dtype))),
    "position": NativeForm(vector=access.checked_position),
    "require": NativeForm(vector=access.checked_truth),
    **dict.fromkeys(LOWERED, NativeForm(lowered_primitive)),
    **dict.fromkeys(ELIMINATIONS, NativeForm(_elimination)),
    "sigmoid": NativeForm(compounds.sigmoid),
    "logaddexp": NativeForm(compounds.logaddexp),
    "softmax": NativeForm(compounds.softmax),
    "log_softmax": NativeForm(compounds.log_softmax),
    "reshape": _view(strides.reshaped),
    "transpose": _view(strides.transposed),
    "broadcast": _view(strides.repeated),
    "slice": _view(strides.sliced),
    "assemble": NativeForm(compounds.assemble, writes=strides.assembling, packed=packed.assembled),
    "sum": _reduction("add"),
    "max": _reduction("maximum"),
    "min": _reduction("minimum"),
    "cumsum": NativeForm(writes=strides.accumulating),
    "contract": NativeForm(compounds.contraction, packed=packed.contracted),  # see `product`
    "take": NativeForm(gather=True, packed=packed.taken, cycles=8),
    "scatter": NativeForm(compounds.scatter, writes=strides.scattering, packed=packed.scattered),
    "put": NativeForm(writes=partial(strides.putting, "set"), in_place=True, cycles=8),
    # The compiler's own nodes, and those that it tells where to lie.
    "product": NativeForm(tiled=True, axis=_axis_param(4)),
    "copy": _elementwise(lambda x: x, 8)._replace(axis=_axis_param(0)),
    "put_add": NativeForm(writes=partial(strides.putting, "add"), in_place=True, cycles=8),
    "claim": NativeForm(in_place=True),
    "written": NativeForm(in_place=True),  # what a loop leaves in the buffer that it claimed
    "strided": NativeForm(view=strides.strided),
    "windows": NativeForm(view=compounds.windowed),
    "constant": NativeForm(axis=_axis_param(1)),
    "state": NativeForm(axis=_axis_param(1)),
}

_NO_FORM = NativeForm()


def native_form(node: Node) -> NativeForm:
    return FORMS.get(node.op, _NO_FORM)
