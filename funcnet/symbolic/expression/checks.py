"""This builds the checks that an expression makes when it runs, and keeps them alive."""

import operator
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache, reduce

import numpy as np

from funcnet.symbolic.expression import reductions
from funcnet.symbolic.expression.elementwise import where
from funcnet.symbolic.expression.nodes import BOOL, INT, Array, Node, Nodes, cast, make, walk
from funcnet.symbolic.expression.views import reshape

CAN_RAISE = frozenset({"require", "position", "solve", "cholesky", "eigh", "call"})


class _RoundedError(OverflowError, ValueError):
    """A whole number is too large for the float that holds it."""


# For each reason that a `require` may have, its error. The first two are worded as NumPy's are.
FAILURES: dict[str, tuple[type[Exception], str]] = {
    "singular": (np.linalg.LinAlgError, "Singular matrix"),
    "indefinite": (np.linalg.LinAlgError, "Matrix is not positive definite"),
    "overflow": (
        OverflowError,
        "Expected whole numbers that fit their type (for int64, below 9.2e18), but one doesn't. "
        "Use floats, as in (1.0 * k) ** 4, or take remainders sooner.",
    ),
    "rounded": (
        _RoundedError,
        "Whole numbers that are computed as floats are exact below 2**53 (2**24 in float32), but "
        "a larger one is on the way to a remainder or a comparison. Keep the "
        "arguments below that, and use .astype(int) on them before they grow; or use floats if "
        "rounding does no harm.",
    ),
    "zero": (ZeroDivisionError, "Expected a divisor other than 0, but a Python int is 0."),
    "negative power": (
        ValueError,
        "Expected a power of 0 or more for a whole number. Use a float, as in 2.0 ** k.",
    ),
    "fraction": (ValueError, "Expected whole numbers as a key, but one is a fraction."),
    "unsolved": (
        ValueError,
        "Expected to find a solution, but the search ended elsewhere. Check that there is one, and "
        "that the function is finite and has a slope by each unknown at the start. Then start "
        "nearer, or raise max_steps. To get NaN for the rows that fail, pass otherwise=np.nan.",
    ),
    "checks": (AssertionError, "The checks beneath this one raise their own errors."),
}


def require(truth: Node, reason: int | str) -> Node:
    """Return `truth`, checked when the expression runs.

    The one param says what it means to be false. It is a key of `FAILURES`, or else the number of
    steps that an `until` has run out of.
    """
    return make("require", (truth,), (reason,), truth.shape, truth.dtype)


def require_value(reason: int | str, truth: Array) -> Array:
    if not truth.all():
        raise failure(reason)
    return truth


def failure(reason: int | str) -> Exception:
    if isinstance(reason, str):
        kind, message = FAILURES[reason]
        return kind(message)
    return ValueError(
        f"Expected until to be done within max_steps={reason:,}, but it isn't. Raise max_steps, "
        "or check that the state comes nearer, and doesn't become NaN."
    )


def only_if(truth: Node, reason: int | str, x: Node) -> Node:
    """Return `x` in a form that can't be computed without checking `truth`."""
    return where(require(truth, reason), x, 0)


def is_checked(node: Node) -> bool:
    """Whether `only_if` made it. Its value is then that of `args[1]`."""
    return node.op == "where" and node.args[0].op == "require"


def all_computed(nodes: Nodes) -> Node:
    """A truth value that is always true, but reads every number of `nodes`."""
    counts = (reductions.reduce("sum", cast(cast(x, BOOL), INT), range(x.ndim)) for x in nodes)
    return reduce(operator.add, (reshape(count, ()) for count in counts)) >= 0


def with_checks(outputs: Nodes, checks: Nodes) -> Nodes:
    """The same outputs, of which the first that holds a number also runs the `checks`."""
    first = next((x for x in outputs if x.size and checks), None)
    return tuple(only_if(all_computed(checks), "checks", x) if x is first else x for x in outputs)


@lru_cache(maxsize=64)
def split_checks(outputs: Nodes) -> tuple[Nodes, Nodes]:
    """The inverse of `with_checks`: the bare outputs, and the nodes beneath that can raise."""
    bare = (x.args[1] if is_checked(x) and "checks" in x.args[0].params else x for x in outputs)

    def can_raise(node: Node) -> bool:
        if node.op in ("last", "tape"):
            return bool(checks_in(node.args[0].params[0].updates))
        return node.op in CAN_RAISE and node.params != ("checks",)

    return tuple(bare), tuple(filter(can_raise, walk(outputs)))


@lru_cache(maxsize=64)
def checks_in(outputs: Nodes) -> Counter[int]:
    """The operations that can raise, in loops too, each as a hash of what it computes.

    The hash leaves out how a loop numbers its states, which pruning changes.
    """
    return Counter(_hashed_checks(outputs, in_loop=False))


def _hashed_checks(outputs: Nodes, *, in_loop: bool) -> Iterator[int]:
    hashes: dict[Node, int] = {}
    for node in walk(outputs):
        is_state = node.op in ("last", "tape") or (in_loop and node.op == "variable")
        inputs = () if is_state else (node.op, node.params, *map(hashes.get, node.args))
        hashes[node] = hash((node.shape, inputs))
        if node.op == "loop":
            yield from _hashed_checks(node.params[0].updates, in_loop=True)
        elif node.op in CAN_RAISE:
            yield hashes[node]
