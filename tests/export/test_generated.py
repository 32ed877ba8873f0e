"""Generated programs give the evaluator's answers in NumPy files and in ONNX Runtime."""

import numpy as np
import pytest

import funcnet as fn
from tests.export.running import SUFFIXES, exported, over_rows
from tests.generated import assert_agree, cases, generate

pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
    pytest.mark.parametrize("suffix", SUFFIXES),
]


@cases(60)
def test_a_file_gives_what_the_evaluator_gives(suffix, seed):
    program = generate(seed)
    quoted = fn.quote(program, *program.args)
    wanted, found = quoted(*program.args), exported(suffix, quoted)(*program.args)
    assert_agree(program, program.args, dict(zip(wanted, found, strict=True)), wanted)


@cases(25)
def test_a_file_takes_any_number_of_rows(suffix, seed):
    program = generate(seed, special=False)
    quoted, run = fn.quote(program, *program.args), over_rows(suffix, program, *program.args)
    rng = np.random.default_rng(seed)
    for count in (0, 1, 3):
        stacks = [rng.normal(size=(count, *x.shape)).astype(x.dtype) for x in program.args]
        found = run(*stacks)
        assert [x.shape for x in found] == [(count, *x.shape) for x in quoted.outputs]
        for i in range(count):
            row = [x[i] for x in stacks]
            wanted = quoted(*row)
            assert_agree(
                program, row, dict(zip(wanted, (x[i] for x in found), strict=True)), wanted
            )


@cases(25)
def test_a_gradient_in_a_file_is_the_evaluators(suffix, seed):
    program = generate(seed, special=False, dtype=np.float64)
    slopes = fn.quote(fn.gradient(program.total), program.args)
    for a, b in zip(exported(suffix, slopes)(program.args), slopes(program.args), strict=True):
        size = np.abs(b, where=np.isfinite(b), out=np.zeros_like(b)).max(initial=1)
        np.testing.assert_allclose(a, b, 1e-7, 1e-9 * size)
