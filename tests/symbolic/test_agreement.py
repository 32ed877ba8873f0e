"""Independent answers agree on generated programs."""

import numpy as np
import pytest
from hypothesis import assume

import funcnet as fn
from funcnet.symbolic.expression.evaluate import evaluate
from funcnet.symbolic.expression.nodes import walk
from funcnet.symbolic.mapcar import all_rows
from funcnet.symbolic.quote import record
from tests.generated import assert_agree, cases, disturbance, generate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def as_written(program):
    return record(program, tuple(program.args), np.dtype(float))


@cases(500)
def test_the_evaluator_gives_what_numpy_gives(seed):
    program = generate(seed)
    assert_agree(program, program.args, as_written(program)(*program.args), program(*program.args))


@cases(400)
def test_simplifying_changes_no_value(seed):
    program = generate(seed)
    simplified = fn.quote(program, *program.args)
    found, wanted = simplified(*program.args), as_written(program)(*program.args)
    if {"log_softmax", "logaddexp"} & {node.op for node in walk(simplified.outputs)}:
        assume(all(np.abs(x).max(initial=0) < 20 for x in program.args))  # or only one overflows
        assume(all(np.isfinite(x).all() for x in wanted.values()))
    assert_agree(program, program.args, found, wanted)
    assert str(simplified).count("(") == str(simplified).count(")")


@cases(300)
def test_all_rows_at_once_give_what_a_loop_gives(seed):
    program = generate(seed, special=False)
    rng, args = np.random.default_rng(seed), program.args
    varied = [i for i in range(len(args)) if not i or rng.random() < 0.5]
    stacks = [rng.normal(size=(3, *args[i].shape)).astype(args[i].dtype) for i in varied]

    def merged(row):
        return [row[varied.index(i)] if i in varied else x for i, x in enumerate(args)]

    def one(*row):
        return program(*(x + 0 * np.sum(row[0]) for x in merged(row)))

    found, simplified = all_rows(one, *stacks), fn.quote(program, *args)
    for i, row in enumerate(zip(*stacks, strict=True)):
        part = {name: stack[i] for name, stack in found.items()}
        assert_agree(program, merged(row), part, simplified(*merged(row)))


def products_are_of_finite_numbers(program):
    quoted = as_written(program)
    operands = [x for node in walk(quoted.outputs) if node.op == "contract" for x in node.args]
    known = dict(zip(quoted.variables, program.args, strict=True)) | quoted.captured
    return all(np.isfinite(x).all() for x in evaluate(tuple(operands), known))


@cases(400)
def test_gradients_are_the_slopes_of_plain_numpy(seed):
    program = generate(seed, special=False, dtype=np.float64)
    rng, args = np.random.default_rng(seed), program.args
    direction = [rng.normal(size=x.shape) for x in args]

    def along(t, **options):
        return program.total([x + t * d for x, d in zip(args, direction, strict=True)], **options)

    secants = [(along(h) - along(-h)) / (2 * h) for h in (1e-5, 1e-6)]
    noise = np.max([abs(along(0, disturb=disturbance(i)) - along(0)) for i in range(4)]) / 1e-6
    scale = 1e-5 * (1 + abs(secants[0]))
    assume(abs(secants[0] - secants[1]) < scale and noise < scale)
    assume(products_are_of_finite_numbers(program))  # in them, 0 doesn't absorb NaN
    slopes = fn.gradient(program.total)(args)
    exact = sum(np.sum(g * d) for g, d in zip(slopes, direction, strict=True))
    assert abs(exact - secants[1]) < 10 * scale
