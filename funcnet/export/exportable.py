"""This turns what `export` is given into one expression, ready for an array language."""

import inspect
import math
import sys
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from funcnet.data.ids import whole_numbers
from funcnet.learn.results import Fit, Predictor
from funcnet.native.compiled import Native
from funcnet.symbolic.errors import TraceError
from funcnet.symbolic.expression.batch import batch
from funcnet.symbolic.expression.checks import FAILURES
from funcnet.symbolic.expression.intervals import exact_on
from funcnet.symbolic.expression.lookup import put_as_choice
from funcnet.symbolic.expression.loop import entries, entry, everywhere, with_body
from funcnet.symbolic.expression.nodes import Array, Node, Nodes, literal, variable, walk, with_args
from funcnet.symbolic.expression.reductions import contract
from funcnet.symbolic.expression.views import concatenate, unbroadcast
from funcnet.symbolic.quote import Expression, quote
from funcnet.symbolic.trees import Path, Tree, leaves

# Shapes are fixed, so this prime stands for the number of rows. It is longer than any real axis:
# a length that it divides is that many times the rows.
ROWS = 2**31 - 1


@dataclass(frozen=True)
class Exportable:
    """An expression for one example, with its weights in `captured` and no random draws.

    `takes_rows`: it is a `Fit` or an estimator, so a file may take many examples at once.
    `columns`: the names of each frame's columns, in order, under the keys that lead to the frame.
    `classes`: what each of a classifier's probabilities stands for.

    Names and classes are plain strings, numbers and truth values. They are users' text.
    """

    expression: Expression
    takes_rows: bool = False
    columns: dict[Path, tuple[Any, ...]] = field(default_factory=dict)
    classes: tuple[Any, ...] | None = None

    def facts(self) -> dict[str, tuple[Any, ...]]:
        """The lists that the file records, by name."""
        columns = tuple(
            ".".join(map(str, (*keys, name))) if keys else name
            for keys, names in self.columns.items()
            for name in names
        )
        lists = {"columns": columns, "classes": self.classes}
        return {name: values for name, values in lists.items() if values}


def exportable(f: Any, example_args: tuple[Tree, ...]) -> Exportable:
    f = f.predict if isinstance(f, Fit) else f
    if isinstance(f, Predictor) or _is_estimator(f):
        if example_args:
            raise TypeError(
                "Expected no example arguments for a Fit or an estimator, which knows its "
                f"inputs, but got {len(example_args)}. Leave them out."
            )
        return _of_predictor(f) if isinstance(f, Predictor) else _of_estimator(f)
    if not callable(f):
        raise TypeError(
            "Expected a closure, a Fit, a NetClassifier or a NetRegressor, but got a "
            f"{type(f).__name__}. Of a pipeline or a search, export the network inside it."
        )
    f = f.expression if isinstance(f, Native) else f
    if isinstance(f, Expression) and not example_args:
        return Exportable(_checking_ids(f))
    if not example_args and _needs_arguments(f):
        raise TypeError(
            "Expected an example of each of the closure's arguments, but got none. "
            "Give them after the path: export(f, path, example)."
        )
    return Exportable(_checking_ids(quote(f, *example_args), example_args))


def check_known(outputs: Nodes, table: Container[str], language: str) -> None:
    """Refuse an operation that the language's table lacks, in the body of a loop too."""
    for node, _ in everywhere(outputs):
        if node.op not in table and node.op not in ("variable", "captured"):
            raise _inexpressible(node, language)


def reason_for(check: Node) -> str:
    """What a file says when a `require` fails."""
    (why,) = check.params
    return FAILURES[why][1] if why in FAILURES else f"Expected a loop to be done within {why} steps"


def _inexpressible(node: Node, language: str) -> ValueError:
    name = f"the primitive {node.params[0]!r}" if node.op == "call" else repr(node.op)
    return ValueError(
        f"Expected operations that {language} can express, but the function uses {name}. "
        "Write that part with other NumPy functions, or keep it outside what is exported."
    )


Rewrite = Callable[[Node], Node | None]


def per_row(length: int) -> int:
    """How much each row adds to `length`, which is 0 if the length is fixed."""
    return 0 if length % ROWS else length // ROWS


def over_rows(program: Exportable) -> Expression:
    """The program's expression, with a leading axis of `ROWS` if it takes rows."""
    f = program.expression
    if not program.takes_rows:
        return f
    stacks = {x: variable(x.newest, (ROWS, *x.shape), x.dtype) for x in f.variables}
    # A batched `put` would be lowered by a sort of every row's positions, whose count isn't known.
    outputs = rewritten(f.outputs, lambda x: put_as_choice(x) if x.op == "put" else None)
    return replace(f, variables=tuple(stacks.values()), outputs=batch(outputs, stacks))


def rewritten(outputs: Nodes, *rules: Rewrite) -> Nodes:
    """Apply the rules from the leaves up, in the bodies of loops too, until none fits."""
    done: dict[Node, Node] = {}

    def settle(root: Node) -> Node:
        for node in walk([root], done.__contains__):
            new = with_args(node, tuple([done[arg] for arg in node.args]))
            if new.op == "loop":
                new = with_body(new, lambda updates: rewritten(updates, *rules))
            better = next(filter(None, (rule(new) for rule in rules)), new)
            done[node] = new if better is new else settle(better)
            done.setdefault(done[node], done[node])
        return done[root]

    return tuple(map(settle, outputs))


def is_product(node: Node) -> bool:
    """Whether `node` is an array times a matrix or a vector, as `@` has it."""
    if node.op != "contract":
        return False
    left, right, out = node.params
    return len(right) in (1, 2) and left[-1:] == right[:1] and out == left[:-1] + right[1:]


def with_bias(node: Node) -> Node | None:
    """Rewrite a layer, `with_ones(x) @ w`, as `x @ w[:-1] + w[-1]`, which copies no inputs."""
    if not is_product(node):
        return None
    (joined, w), (left, right, out) = node.args, node.params
    if joined.op != "assemble" or len(joined.args) != 2:
        return None
    x, ones = joined.args
    is_column = ones.shape[-1] == 1 and concatenate(joined.args, joined.ndim - 1) is joined
    if not is_column or unbroadcast(ones) is not literal(1, x.dtype):
        return None
    return contract(x, left, entries(w, slice(-1)), right, out) + entry(w, -1)


def namer(*reserved: str) -> Callable[[str], str]:
    """A closure that gives each name once. When asked again, it adds a number."""
    taken, counts = set(reserved), dict[str, int]()

    def fresh(stem: str) -> str:
        name = stem
        while name in taken:
            counts[stem] = counts.get(stem, 0) + 1
            name = f"{stem}{counts[stem]}"
        taken.add(name)
        return name

    return fresh


def _needs_arguments(f: Any) -> bool:
    try:
        parameters = inspect.signature(f).parameters.values()
    except ValueError:  # a built-in function
        return True
    return any(each.default is each.empty for each in parameters)


def _of_predictor(predict: Predictor) -> Exportable:
    if not isinstance(model := predict.model, Expression):
        raise TraceError(
            "Expected a Fit whose model can be quoted, but this one ran as plain Python. "
            "To see what stands in the way, call quote(model(weights), example)."
        )
    return Exportable(_checking_ids(replace(model, names=("x",))), True, _frames(predict.columns))


def _frames(columns: Any, keys: Path = ()) -> dict[Path, tuple[Any, ...]]:
    if isinstance(columns, Mapping):
        inner = (_frames(part, (*keys, key)) for key, part in columns.items())
        return {path: names for frames in inner for path, names in frames.items()}
    return {keys: names} if (names := _labels(columns)) else {}


def _checking_ids(f: Expression, examples: tuple[Tree, ...] = ()) -> Expression:
    """Add checks that refuse whole numbers which the file's floats have rounded.

    Without examples, an argument is taken for whole if it leads to a remainder or an integer.
    """
    if examples:
        pairs = zip(f.variables, leaves(examples), strict=True)
        whole = {x for x, example in pairs if np.asarray(example).dtype.kind in "iu"}
    else:
        whole = set(walk(whole_numbers(f.outputs, f.variables)))
    floats = tuple(x for x in f.variables if x in whole and x.dtype.kind == "f")
    return replace(f, outputs=exact_on(f.outputs, floats))


def _is_estimator(f: Any) -> bool:
    """Return whether `f` is an estimator, without importing scikit-learn, which is optional."""
    base = sys.modules.get("funcnet.estimators.base")
    return base is not None and isinstance(f, base.NetEstimator)


def _of_estimator(net: Any) -> Exportable:
    """Quote an estimator. Its scaling is already folded into `coefs_` and `intercepts_`."""
    from sklearn.utils.validation import check_is_fitted

    from funcnet.estimators.recipes import model_of

    check_is_fitted(net, "coefs_")
    matrices = [np.vstack(pair) for pair in zip(net.coefs_, net.intercepts_, strict=True)]
    network = model_of(net.activation, net.out_activation_)(matrices)
    classes = _labels(getattr(net, "classes_", None))

    def predict(x: Array) -> Any:
        y = network(x)
        if len(y) > 1:
            return y
        if classes is None:
            return y[0]
        return np.concatenate([1 - y, y]) if len(classes) > 1 else np.ones_like(y)

    columns = _frames(getattr(net, "feature_names_in_", None))
    return Exportable(quote(predict, np.zeros(net.n_features_in_)), True, columns, classes)


def _labels(values: Iterable[Any] | None) -> tuple[Any, ...] | None:
    return None if values is None else tuple(map(_label, values)) or None


def _label(value: Any) -> Any:
    """Return `value` as a string, a finite number or a truth value, which any language writes."""
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    is_plain = type(value) in (str, int, bool) or (type(value) is float and math.isfinite(value))
    return value if is_plain else str(value)
