"""`quote` traces a function and returns the expression that it computes."""

import inspect
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from types import FunctionType
from typing import Any, TypeVar

import numpy as np

from funcnet.pickles import stored_call
from funcnet.released import migrate
from funcnet.symbolic.errors import with_short_traceback
from funcnet.symbolic.expression.checks import split_checks, with_checks
from funcnet.symbolic.expression.evaluate import as_result, evaluate
from funcnet.symbolic.expression.intervals import exact_on
from funcnet.symbolic.expression.loop import everywhere, from_rows, to_rows
from funcnet.symbolic.expression.nodes import (
    BOOL,
    DOUBLE,
    INT,
    Array,
    DType,
    Node,
    Nodes,
    captured_in,
    make,
    replaced,
    substitute,
)
from funcnet.symbolic.expression.simplify import simplify
from funcnet.symbolic.expression.textbook import as_in_textbooks
from funcnet.symbolic.lisp.printer import Form, printed
from funcnet.symbolic.numbers import (
    as_floats,
    can_take,
    check_arguments,
    check_function,
    precision_of,
)
from funcnet.symbolic.tracing.calls import Scope, call, call_pure, dropped, tracers
from funcnet.symbolic.tracing.draws import drawing
from funcnet.symbolic.tracing.foreign import plain_array
from funcnet.symbolic.tracing.trace import WEAK, Stream, Trace, Traced, active, current, lift
from funcnet.symbolic.tracing.tracer import as_array, example_of, traced
from funcnet.symbolic.trees import (
    Branch,
    Structure,
    Tree,
    assemble_tree,
    leaves,
    leaves_like,
    map_leaves,
    paths,
    structure_of,
)


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """What `quote` returns. It prints as Lisp, and calling it runs the evaluator.

    Its `str` holds every number, and its `repr` gives only the shape of a large array.
    """

    names: tuple[str, ...]
    arguments: Branch
    variables: Nodes
    result: Structure
    outputs: Nodes
    captured: dict[Node, Array]
    draws: int = 0  # of `dropout` and `noise`, which were off
    in_training: "Expression | None" = None  # with them on: it takes a `Stream` first

    @with_short_traceback
    def __call__(self, *args: Tree) -> Tree:
        if self.in_training and (trace := active.get()):
            stream, trace.draws = trace.stream, (before := trace.draws) + self.draws
            if stream:
                return self.in_training(
                    traced(stream.key), traced(stream.draws_before + before), *args
                )
        arrays, exact = self.checked(args)
        if any(isinstance(x, Traced) for x in arrays):
            return assemble_tree(self.result, map(traced, self._applied_to(exact, arrays)))
        known = dict(zip(self.variables, arrays, strict=True))
        return assemble_tree(self.result, map(as_result, evaluate(exact, known | self.captured)))

    def _applied_to(self, outputs: Nodes, arrays: list[Array]) -> Nodes:
        """The outputs as a part of the running trace."""
        trace, (bare, checks) = current(), split_checks(outputs)
        known = dict(zip(self.variables, arrays, strict=True)) | self.captured
        values = {
            node: lift(x) if isinstance(x, Traced) else trace.capture(x, node.dtype)
            for node, x in known.items()
        }
        nodes = replaced((*bare, *checks), values)
        for node in nodes[len(bare) :]:
            trace.check(node)
        return nodes[: len(bare)]

    def checked(self, args: tuple[Tree, ...]) -> tuple[list[Array], Nodes]:
        """The leaves of `args`, as arrays of the quoted types and shapes; and the outputs for them.

        Those are the expression's own, unless whole numbers have come in place of floats.
        """
        if len(args) != len(self.names):
            raise TypeError(f"Expected the arguments {self.names}, but got {len(args)} of them.")
        arrays, whole = [], []
        for i, leaf in enumerate(leaves_like(self.arguments, args)):
            node, given = self.variables[i], as_array(leaf)
            array = given if node.dtype in (BOOL, given.dtype) else as_floats(given, node.dtype)
            if array.shape != node.shape or array.dtype != node.dtype:
                raise ValueError(
                    f"Expected {self.leaf_names()[i]} as {node.dtype} of shape {node.shape}, but "
                    f"got {given.dtype} of shape {array.shape}. "
                    "Quote or compile the function again, with an example like this one."
                )
            arrays.append(array)
            if array is not given and given.dtype.kind in "iuO" and node.dtype.kind == "f":
                whole.append(node)
        return arrays, exact_on(self.outputs, tuple(whole)) if whole else self.outputs

    def given(self, first: Tree) -> "Expression":
        """The function of the other arguments, with the first one fixed."""
        values = leaves_like(self.arguments.children[0], first)
        fixed, outputs = _fixing(self.outputs, self.variables[: len(values)])
        pairs = zip(fixed, values, strict=True)
        captured = self.captured | {node: np.array(value, node.dtype) for node, value in pairs}
        rest = Branch(tuple, self.arguments.keys[:-1], self.arguments.children[1:])
        others = self.names[1:], rest, self.variables[len(values) :], self.result
        return Expression(*others, outputs, captured_in(outputs, captured))

    def key(self) -> Hashable:
        """Equal for expressions that compute the same, for `reused`."""
        if (numbers := numbers_key(self.captured)) is UNKNOWN:
            return UNKNOWN
        return self.arguments, self.variables, self.result, self.outputs, numbers

    def leaf_names(self) -> list[str]:
        return [
            self.names[first] + "".join(f"[{key!r}]" for key in rest).replace("'", '"')
            for first, *rest in paths(self.arguments)
        ]

    @cached_property
    def form(self) -> Form:
        """What is printed, as nested tuples of strings, numbers and captured arrays."""
        from funcnet.symbolic.lisp.forms import form_of  # slow to import

        parts = self.names, self.arguments, self.variables, self.captured, self.result
        return form_of(*parts, self.outputs)

    def __str__(self) -> str:
        return printed(self.form)

    def __repr__(self) -> str:
        return printed(self.form, largest=4)

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        """The text tells 0.0 from -0.0, which the form's numbers don't."""
        kinds = tuple((x.shape, x.dtype) for x in self.variables)
        routines = tuple(x.params for x, _ in everywhere(self.outputs) if x.op == "call")
        return self.arguments, kinds, routines, self.result, repr(self), self.form

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[Any, ...]:
        rows, places = to_rows([*self.variables, *self.outputs, *self.captured])
        place = iter(places)
        variables, outputs = ([next(place) for _ in x] for x in (self.variables, self.outputs))
        captured = dict(zip(place, self.captured.values(), strict=True))
        fields = self.names, self.arguments, variables, self.result, outputs, captured
        return stored_call("expression", rows, *fields, self.draws, self.in_training)


@lru_cache(maxsize=64)
def _fixing(outputs: Nodes, variables: Nodes) -> tuple[Nodes, Nodes]:
    fixed = tuple(make("captured", (), x.params, x.shape, x.dtype) for x in variables)
    return fixed, substitute(outputs, dict(zip(variables, fixed, strict=True)))


def restored_expression(rows: list[Any], *fields: Any) -> Expression:
    names, arguments, variables, result, outputs, captured, *draws = fields
    nodes = from_rows(rows, range(len(rows)))
    variables, outputs = (tuple(nodes[i] for i in part) for part in (variables, outputs))
    captured = {nodes[i]: value for i, value in captured.items()}
    return Expression(names, arguments, variables, result, outputs, captured, *draws)


@with_short_traceback
def quote(f: Callable[..., Any], *example_args: Tree) -> Expression:
    """The expression that `f` computes, for arguments shaped like these.

    `example_args` has a value for each argument of `f`, of which only shapes and types matter.

    >>> import numpy as np
    >>> print(quote(lambda x, k: np.exp(-k * x) + 1, 2.0, 0.5))
    (lambda (x k) (+ (exp (* (- k) x)) 1))
    >>> quote(lambda x: np.tanh(2 * x), 1.0).form
    ('lambda', ('x',), ('tanh', ('*', 2, 'x')))
    """
    check_function(f)
    check_arguments(example_args)
    precision = precision_of(example_args[:1])

    def example(leaf: Any) -> Array | float:
        if type(leaf) in (int, float):
            return float(leaf)
        plain = np.asarray(example_of(leaf))
        short = plain.dtype.kind != "f" and plain.itemsize <= 2  # float32 holds all of these
        return plain if plain.dtype == BOOL else as_floats(plain, precision if short else None)

    def in_training(key: Array, draws_before: Array, *args: Tree) -> Any:
        with drawing(Stream(lift(key), lift(draws_before))):
            return f(*args)

    examples = _examples(example, example_args)
    if not can_take(f, len(examples)):
        raise TypeError(
            f"Expected an example of each of the function's arguments, but got {len(examples)}. "
            "Give them after the function, as in quote(f, 1.0) or compiled(f, np.zeros(3))."
        )
    simple = simplified(record(f, examples, DOUBLE))
    if simple.draws:
        zero = np.zeros((), INT)
        simple = replace(
            simple, in_training=simplified(record(in_training, (zero, zero, *examples), DOUBLE))
        )
    return _with_outputs(simple, as_in_textbooks(simple.outputs, simple.captured))


def quoted(f: Callable[..., Any], example_args: tuple[Tree, ...], **mode: bool) -> Expression:
    """`quote` for trainers: data and captured arrays take the precision of the first argument."""
    precision = precision_of(example_args[:1])

    def example(leaf: Any) -> Array:
        plain = plain_array(example_of(leaf))
        return plain if plain.dtype == BOOL else as_floats(plain, precision)

    return simplified(record(f, _examples(example, example_args), precision, **mode))


def _examples(example: Callable[[Any], Tree], args: tuple[Tree, ...]) -> tuple[Tree, ...]:
    return tuple(map_leaves(example, each) for each in args)


def simplified(expression: Expression) -> Expression:
    return _with_outputs(expression, simplify(expression.outputs))


def simplified_value(f: Callable[..., Any], *args: Tree) -> Tree:
    """`f(*args)`, by way of its simplified expression, in the precision of `args[0]`."""
    precision = precision_of(args[0])
    with Scope(precision) as scope:
        variables = [scope.variable(as_floats(x, precision), example=True) for x in leaves(args)]
        structure, outputs, _, checks = call(f, *tracers(structure_of(args), variables))
        return assemble_tree(structure, scope.results(simplify(outputs, scope.first), checks))


def record(
    f: Callable[..., Any], examples: tuple[Tree, ...], precision: DType, **mode: Any
) -> Expression:
    """`f` just as it is written, for arrays of just these types.

    A `precision` of float32 makes the trace narrowing; float64 promotes as NumPy does.
    Training code is traced `abstract`. A product of example values would wake the threads of BLAS,
    which then spin for a tenth of a second on the cores that training needs.
    """
    arguments, given = structure_of(examples), leaves(examples)
    assert arguments is not None
    with Scope(precision, trace := Trace(precision, **mode)) as scope:
        variables = tuple([scope.variable(as_array(leaf), example=True) for leaf in given])
        kinds = (WEAK if type(leaf) is float else None for leaf in given)
        args: Any = assemble_tree(arguments, map(traced, variables, kinds))
        result, outputs, _, checks = call_pure(f, *args)
    outputs = with_checks(outputs, dropped(checks, outputs))
    names, captured = _parameter_names(f, len(examples)), captured_in(outputs, trace.values)
    return Expression(names, arguments, variables, result, outputs, captured, trace.draws)


def _with_outputs(f: Expression, outputs: Nodes) -> Expression:
    if outputs == f.outputs:
        return f
    return replace(f, outputs=outputs, captured=captured_in(outputs, f.captured))


def _parameter_names(f: Callable[..., Any], count: int) -> tuple[str, ...]:
    names: Sequence[str] = ["x"] if count == 1 else []
    if type(f) is FunctionType and not vars(f):  # `signature` takes as long as a small trace
        names = f.__code__.co_varnames[: f.__code__.co_argcount]
    else:
        with suppress(TypeError, ValueError):  # a ufunc has no signature before NumPy 2.4
            parameters = inspect.signature(f).parameters.values()
            names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    return (*names[:count], *[f"x{i + 1}" for i in range(len(names), count)])


migrate(__name__)


T = TypeVar("T")

_MOST_BYTES = 1 << 20  # of captured arrays, in one key
UNKNOWN = object()  # the key of what can't be told to be the same


def reused(make: Callable[[], T], *keys: Hashable) -> T:
    """`make()`, or what it gave for the same keys."""
    if UNKNOWN in keys:
        return make()
    kept: list[T] = _place(keys)
    if not kept:
        kept.append(make())
    return kept[0]


@lru_cache(maxsize=64)
def _place(keys: tuple[Hashable, ...]) -> list[Any]:
    return []


def kinds_of(arrays: Any) -> Hashable:
    return structure_of(arrays), *[(leaf.shape, leaf.dtype) for leaf in leaves(arrays)]


def numbers_key(captured: Mapping[Node, Array]) -> Hashable:
    if sum([array.nbytes for array in captured.values()]) > _MOST_BYTES:
        return UNKNOWN
    return tuple([array.tobytes() for array in captured.values()])
