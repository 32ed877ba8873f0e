"""`gradient`, `jacobian` and `hessian` give exact derivatives of ordinary Python and NumPy."""

import typing
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from funcnet.symbolic.closures import closure_maker
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.batch import batch
from funcnet.symbolic.expression.derive import moving_with, pull_back, push_forward
from funcnet.symbolic.expression.lookup import arange
from funcnet.symbolic.expression.loop import entry
from funcnet.symbolic.expression.nodes import (
    SINGLE,
    Array,
    Node,
    Nodes,
    apply,
    cast,
    literal,
    make,
    variable,
)
from funcnet.symbolic.expression.rules import discarding_early
from funcnet.symbolic.expression.simplify import simplify
from funcnet.symbolic.expression.singular import is_steep, mask_curvature, mask_slopes
from funcnet.symbolic.expression.tapes import for_backward
from funcnet.symbolic.expression.textbook import gathered
from funcnet.symbolic.expression.views import cut, full, reshape, transpose
from funcnet.symbolic.expression.writes import SMALL
from funcnet.symbolic.numbers import as_floats, check_arguments, check_function, precision_of
from funcnet.symbolic.tracing.calls import Scope, call, tracers
from funcnet.symbolic.tracing.paths import Returned
from funcnet.symbolic.tracing.trace import floating, lift
from funcnet.symbolic.tracing.tracer import is_traced, traced
from funcnet.symbolic.trees import (
    Nest,
    Structure,
    Tree,
    assemble_tree,
    describe,
    leaves,
    map_leaves,
    structure_of,
)

Function = Callable[..., Any]

_FEW_INPUTS = 4


@closure_maker()
def gradient(f: Function) -> Function:
    """The closure that gives the slope of `f` along each number in its first argument.

    >>> gradient(lambda x: x**3)(2)
    12.0
    >>> gradient(lambda p: p["a"] * p["b"])({"a": 3, "b": 7})
    {'a': 7.0, 'b': 3.0}
    """
    both = value_and_gradient(f)
    return _named_as(f, lambda *args, **options: both(*args, **options)[1])


@closure_maker()
def value_and_gradient(f: Function) -> Function:
    """The closure that gives both `f` and its gradient, from one call of `f`.

    >>> value_and_gradient(lambda x: x * x if x > 0 else -x)(3.0)
    (9.0, 6.0)
    """

    def finish(scope: Scope, structure: Structure, variables: Nodes, returned: Returned) -> Tree:
        _check_one_number(returned)
        value, *slopes = scope.results(
            _derived(floating(returned.outputs[0]), variables), returned.checks
        )
        return value, assemble_tree(structure, slopes)

    return _by_first_argument(f, finish)


@closure_maker()
def jacobian(f: Function) -> Function:
    """The closure that gives the slope of each output of `f` along each number of its argument.

    >>> import numpy as np
    >>> jacobian(lambda v: v * v[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    return cheap_jacobian(f, or_backward=True)


def cheap_jacobian(f: Function, *, or_backward: bool = False) -> Function:
    """With few inputs, it goes forward. That needs a `primitive`'s pullback traced, and linear.

    If one isn't, that is a `TraceError`; `or_backward`, it takes a pass for each output.
    """

    def finish(scope: Scope, structure: Structure, variables: Nodes, returned: Returned) -> Tree:
        outputs = _prepared(tuple(map(floating, returned.outputs)), scope.first)
        blocks = tuple(block for y in outputs for block in _jacobian(y, variables, or_backward))
        found = iter(scope.results(_finished(blocks, outputs, scope.first), returned.checks))
        return assemble_tree(returned.structure, [assemble_tree(structure, found) for _ in outputs])

    return _by_first_argument(f, finish)


def hessian(f: Function) -> Function:
    """The closure that gives the second derivatives of `f` along its first argument.

    For a dict of weights, `hessian(f)(w)[a][b]` is the block for the keys `a` and `b`.

    >>> import numpy as np
    >>> hessian(lambda v: v[0] ** 2 * v[1])(np.array([2.0, 3.0]))
    array([[6., 4.],
           [4., 0.]])
    """
    return jacobian(gradient(f))


def stop_gradient(x: Nest) -> Nest:
    """`x`, which derivatives then take for a constant. It may be a nest, as weights are.

    >>> gradient(lambda x: x * stop_gradient(x))(3.0)
    3.0
    """

    def stopped(leaf: Any) -> Any:
        if not is_traced(leaf):
            return leaf
        node = lift(leaf)
        return traced(make("stop_gradient", (node,), (), node.shape, node.dtype))

    return typing.cast(Nest, map_leaves(stopped, typing.cast(Tree, x)))


def _by_first_argument(f: Function, finish: Callable[..., Tree]) -> Function:
    check_function(f)

    def derivative(v: Tree, /, *args: Any, **options: Any) -> Tree:
        structure, precision = structure_of(v), precision_of(v)
        check_arguments(v)
        with Scope() as scope:
            variables = tuple([scope.variable(as_floats(x, precision)) for x in leaves(v)])
            returned = call(lambda: f(tracers(structure, variables), *args, **options))
            return finish(scope, structure, variables, returned)

    return _named_as(f, derivative)


def _named_as(f: Function, closure: Function) -> Function:
    """Let `inspect.signature`, and so `quote`, find the parameter names of `f`."""
    closure.__wrapped__ = f  # type: ignore[attr-defined]
    return closure


def _check_one_number(returned: Returned) -> None:
    if returned.structure is not None or returned.outputs[0].size != 1:
        came = describe(returned.structure) if returned.structure else returned.outputs[0].shape
        raise ValueError(
            f"A gradient needs a function that returns one number, but this returns {came}. "
            "Add the outputs up, or use jacobian for the slopes of each."
        )


@lru_cache(maxsize=64)
def _derived(output: Node, variables: Nodes) -> Nodes:
    since = variables[0].newest if variables else 0
    (value,) = _prepared((reshape(output, ()),), since)
    if _is_quicker_forward(value, variables):
        value, *slopes = _forward(value, variables)
    else:
        (value,) = for_backward((value,), since)
        slopes = list(pull_back([(value, literal(1, value.dtype))], variables))
    return _finished((value, *slopes), (value,), since)


def _is_quicker_forward(value: Node, variables: Nodes) -> bool:
    """Whether a few tangents are carried through a loop, which is quicker than taping it.

    Only the speed may differ. A user's pullback or an infinite slope could change the answer, and
    so could float32, whose sums over turns are widened only on the way back.
    """
    if not 0 < (count := sum(x.size for x in variables)) <= _FEW_INPUTS:
        return False
    moving = moving_with(set(variables), (value,))
    is_heavy = any(x.op in ("contract", "put") and x.size > SMALL for x in moving)
    is_delicate = any(x.op == "call" or is_steep(x) or x.dtype == SINGLE for x in moving)
    return any(x.op == "loop" for x in moving) and not is_delicate and (count == 1 or not is_heavy)


def _basis(x: Node) -> Node:
    """Return a stack of arrays like `x`, each with a 1 in another place."""
    places = arange(x.shape)
    return cast(apply("equal", reshape(places, (x.size, *(1,) * x.ndim)), places), x.dtype)


def _forward(value: Node, variables: Nodes) -> Nodes:
    """Return the value and its slopes, from one pass with a tangent for each number."""
    count, dtype = sum(x.size for x in variables), variables[0].dtype
    if count == len(variables) == 1:
        (x,) = variables
        (value,), (slope,) = push_forward((value,), {x: full(1, x.shape, dtype)})
        return value, reshape(cast(slope, dtype), x.shape)
    seed = variable(1 + max(x.newest for x in (value, *variables)), (count,), dtype)
    ends = list(accumulate((x.size for x in variables), initial=0))

    def parts(vector: Node) -> list[Node]:
        spans = zip(variables, ends, ends[1:], strict=False)
        return [reshape(cut(vector, (range(i, j),)), x.shape) for x, i, j in spans]

    (value,), (tangent,) = push_forward((value,), dict(zip(variables, parts(seed), strict=True)))
    values, slopes = batch((value, tangent), {seed: _basis(seed)})
    return entry(values, 0), *parts(cast(slopes, dtype))


@lru_cache(maxsize=64)
def _prepared(outputs: Nodes, since: int) -> Nodes:
    """Simplifying comes first too, so that the stable form is the one differentiated."""
    return mask_curvature(discarding_early(simplify(outputs, since), since), since)


@lru_cache(maxsize=64)
def _finished(slopes: Nodes, values: Nodes, since: int) -> Nodes:
    simple = simplify(slopes, since)
    masked = mask_slopes(simple, since)
    return gathered(simple if masked == simple else simplify(masked, since), values)


@lru_cache(maxsize=64)
def _jacobian(output: Node, variables: Nodes, or_backward: bool) -> list[Node]:
    """One backward pass for each output; or, with fewer inputs, one forward pass for each."""
    number = 1 + max(x.newest for x in (output, *variables))

    def for_each_entry(y: Node, passed: Callable[[Node], Nodes]) -> Nodes:
        seed = variable(number, y.shape, y.dtype)
        return batch(passed(seed), {seed: _basis(seed)})

    def forward(x: Node) -> Node:
        (columns,) = for_each_entry(x, lambda seed: push_forward((output,), {x: seed})[1])
        return transpose(columns, [*range(1, columns.ndim), 0])

    blocks: Nodes = ()
    if sum(x.size for x in variables) * 4 < output.size:
        with suppress(*[TraceError] * or_backward):
            blocks = tuple(map(forward, variables))
    if not blocks and variables:
        (y,) = for_backward((output,), variables[0].newest)
        blocks = for_each_entry(y, lambda seed: pull_back([(y, seed)], variables))
    return [reshape(b, output.shape + x.shape) for b, x in zip(blocks, variables, strict=True)]


def logsumexp(
    x: ArrayLike, axis: int | tuple[int, ...] | None = None, keepdims: bool = False
) -> Array:
    """`log(sum(exp(x)))`, with no overflow. `axis` and `keepdims` are those of `np.sum`.

    A term of `-inf` counts for nothing, and has no slope.

    >>> print(logsumexp([1000.0, 1000.0, -np.inf]).round(3))
    1000.693
    """
    x = as_floats(x)
    if not x.size:
        return np.full_like(np.sum(x, axis, keepdims=keepdims), -np.inf)[()]
    peak = stop_gradient(np.max(x, axis, keepdims=True))
    is_nothing = peak == -np.inf
    with np.errstate(over="ignore"):
        powers = np.exp(x - np.where(np.abs(peak) < np.inf, peak, 0))
    total = np.log(np.where(is_nothing, 1, np.sum(powers, axis, keepdims=True))) + peak
    result: Array = total if keepdims else np.squeeze(total, axis)
    return result[()]
