"""Loops whose state only adds up terms, which may be added after the loop instead."""

import random

import numpy as np
from numpy.testing import assert_allclose

import funcnet as fn
from tests.generated import cases

SCALARS = ["np.exp(x[0])", "np.sin(x[1])", "np.log(1 + h * h)", "x[2]", "np.tanh(h)"]
MATRICES = ["np.einsum('i,j', x, x)", "np.einsum('i,j', x * h, np.cos(x))", "np.ones((9, 9))"]


def nested(rng, terms):
    """The terms, added and subtracted in a random grouping."""
    if len(terms) == 1:
        return terms[0]
    cut = rng.randrange(1, len(terms))
    return f"({nested(rng, terms[:cut])} {rng.choice('+--')} {nested(rng, terms[cut:])})"


@cases(25)
def test_every_term_keeps_its_sign(seed):
    rng = random.Random(seed)
    kinds, start = rng.choice([(SCALARS, 0.5), (MATRICES, np.eye(9))])
    terms = rng.sample(kinds, rng.randint(2, 3))
    update = rng.choice([f"s - {nested(rng, terms)}", nested(rng, [*terms[:1], "s", *terms[1:]])])
    turn = eval(f"lambda s, h, x: ({update}, h / 2 + x[3])", {"np": np})

    def f(rows):
        return fn.fold(lambda state, x: turn(*state, x), (start, 0.0), rows)[0]

    rows = np.random.default_rng(seed).normal(size=(20, 9))
    assert_allclose(fn.compiled(f, rows)(rows), f(rows), atol=1e-10, err_msg=update)
