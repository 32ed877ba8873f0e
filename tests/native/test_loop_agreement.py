"""Generated programs with loops and branches, against Python's own."""

import numpy as np
import pytest
from hypothesis import assume, example

import funcnet as fn
from funcnet.native.compiled import Native
from funcnet.native.run.machine import Options
from funcnet.symbolic.expression.loop import everywhere
from tests.generated import assert_agree, cases
from tests.generated_loops import Python, with_loops
from tests.native.test_agreement import TARGETS, run_guarded
from tests.symbolic.test_agreement import as_written

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def is_steady(f, args):
    """Whether rounding decides no branch, and is not magnified."""
    near = f([x * (1 + 1e-12) for x in args])
    return all(np.allclose(a, b, 1e-8, 1e-8) for a, b in zip(f(args), near, strict=True))


def stays_finite(program):
    steps = []
    program(*program.args, disturb=lambda x: steps.append(x) or x)
    return all(np.isfinite(x).all() for x in steps)


@cases(100)
def test_loops_and_branches_give_what_python_gives(seed):
    program, plain = with_loops(seed), with_loops(seed, Python())
    wanted = plain(*plain.args)
    assert_agree(plain, plain.args, program(*program.args), wanted)
    assert_agree(plain, plain.args, as_written(program)(*program.args), wanted)
    simplified = fn.quote(program, *program.args)
    if {"log_softmax", "logaddexp"} & {node.op for node, _ in everywhere(simplified.outputs)}:
        assume(all(np.abs(x).max(initial=0) < 20 for x in program.args))  # or only one overflows
        assume(all(np.isfinite(x).all() for x in wanted.values()))
    assert_agree(plain, plain.args, simplified(*program.args), wanted)


@cases(50)
def test_native_loops_give_what_the_evaluator_gives(seed):
    program, plain = with_loops(seed), with_loops(seed, Python())
    expression = fn.quote(program, *program.args)
    found = run_guarded(expression, program.args, TARGETS[seed % len(TARGETS)])
    assert_agree(plain, program.args, found, expression(*program.args))


@example(seed=78066272403579)  # a broadcast of a broadcast of 0
@cases(40)
def test_gradients_through_loops_are_those_of_python_and_of_differences(seed):
    options = {"special": False, "dtype": np.float64}
    program, plain = with_loops(seed, **options), with_loops(seed, Python(), **options)
    args, unrolled = program.args, fn.gradient(plain.total)
    assume(is_steady(unrolled, args))
    expression, wanted = fn.quote(fn.gradient(program.total), args), unrolled(args)
    if any(node.op == "contract" for node, _ in everywhere(expression.outputs)):
        assume(stays_finite(plain))  # in a product, 0 doesn't absorb NaN
    reused = Native(expression, Options(threads=2))
    reused([x + 1 for x in args])  # which leaves other numbers in the arena
    guarded = run_guarded(expression, [args], TARGETS[seed % len(TARGETS)])
    for found in (expression(args), guarded, reused(args)):
        for a, b in zip(found, wanted, strict=True):
            np.testing.assert_allclose(a, b, 1e-6, 1e-6 * (1 + np.abs(b).max(initial=0)))
    direction = [np.cos(np.arange(x.size) + 1.0).reshape(x.shape) for x in args]

    def secant(h):
        ends = ([x + t * d for x, d in zip(args, direction, strict=True)] for t in (h, -h))
        return np.subtract(*map(plain.total, ends)) / (2 * h)

    scale = 1e-5 * (1 + abs(wide := secant(1e-5)))
    if abs(wide - secant(1e-6)) < scale and abs(plain.total(args)) < 1e5:
        exact = sum(np.sum(g * d) for g, d in zip(guarded, direction, strict=True))
        assert abs(exact - wide) < 20 * scale
