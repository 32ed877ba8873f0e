"""Native code against the evaluator, on generated programs, inside guarded buffers."""

import numpy as np
import pytest
from hypothesis import assume

import funcnet as fn
from funcnet.native.compiled import Native, caller
from funcnet.native.plan import layout
from funcnet.native.plan.fuse import size_of
from funcnet.native.run.machine import Options
from funcnet.native.run.runtime import Target, host
from funcnet.symbolic.trees import leaves
from tests.generated import assert_agree, cases, generate

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

TARGETS = [host()]
if host().is_x86:
    TARGETS.append(Target(host().triple, "x86-64", ""))
    if "+avx2" in host().features:
        TARGETS.append(Target(host().triple, "haswell", "+avx,+avx2,+fma"))


def run_guarded(expression, args, target):
    runner = Native(expression, Options(target, guard=64)).runner()
    machine = runner.machine
    outside = np.ones(len(machine.arena), bool)
    for node, offset in machine.plan.offsets.items():
        outside[offset : offset + size_of(node, machine.plan.lanes)] = False
    machine.arena[outside] = 0xFF  # NaN as a float, so that a read that matters shows too
    result = caller(expression, runner)(tuple(args))
    assert (machine.arena[outside] == 0xFF).all()
    return result


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.cpu)
@cases(120)
def test_native_code_gives_what_the_evaluator_gives(target, seed):
    program = generate(seed)
    expression = fn.quote(program, *program.args)
    found = run_guarded(expression, program.args, target)
    assert_agree(program, program.args, found, expression(*program.args))


@cases(120)
def test_native_gradients_are_the_evaluators(seed):
    program = generate(seed, special=False, dtype=np.float64)
    expression = fn.quote(fn.gradient(program.total), program.args)
    wanted = expression(program.args)
    nudged = expression([x * (1 + 1e-13) for x in program.args])
    assume(all(np.allclose(a, b, 1e-9, 1e-9) for a, b in zip(wanted, nudged, strict=True)))
    found = run_guarded(expression, [program.args], TARGETS[seed % len(TARGETS)])
    for a, b in zip(found, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-6, atol=1e-6 * (1 + np.abs(b).max(initial=0)))


@cases(50)
def test_the_bits_do_not_depend_on_threads_or_on_reused_memory(seed):
    program = generate(seed, special=False)
    expression = fn.quote(fn.value_and_gradient(program.total), program.args)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(layout, "WORTH_SHARING", 1)
        shared = Native(expression, Options(threads=3))
        shared(program.args)  # a second call finds the first one's leavings in the arena
        found = shared(program.args)
        wanted = Native(expression, Options(threads=1, guard=64))(program.args)
    for a, b in zip(leaves(found), leaves(wanted), strict=True):
        np.testing.assert_array_equal(a, b)
