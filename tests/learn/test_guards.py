"""The guards hide nothing, and the formulas inside them are the program that runs."""

import inspect
import pickle
import pydoc
import re
import sys

import numpy as np
import pytest
from toolz import nth

import funcnet as fn


def guard_of(f):
    return inspect.unwrap(f, stop=lambda g: g.__code__.co_name == "guarded")


FUNCTIONS = [f for name in fn.__all__ if inspect.isfunction(f := getattr(fn, name))]
GUARDED = [f for f in FUNCTIONS if guard_of(f).__code__.co_name == "guarded"]
X, Y = fn.rectangles(20)


def test_the_core_is_guarded():
    assert {fn.make_neuron, fn.huber, fn.secant_slope, fn.gradient_train} < set(GUARDED)


@pytest.mark.parametrize("f", GUARDED, ids=lambda f: f.__name__)
def test_tools_see_the_formula(f):
    formula = inspect.unwrap(f)
    assert re.fullmatch(r"funcnet\.(nets|learn)\.\w+", f.__module__)
    assert pickle.loads(pickle.dumps(f)) is f
    assert f"def {f.__name__}(" in inspect.getsource(f)
    assert inspect.signature(f) == inspect.signature(formula)
    assert formula.__doc__.splitlines()[0] in pydoc.render_doc(f)
    with pytest.raises(TypeError, match=rf"^{f.__name__}\(\)"):
        f(*[None] * 9, no_such_option=1)


@pytest.mark.parametrize("f", GUARDED, ids=lambda f: f.__name__)
def test_a_guard_takes_the_arguments_that_the_signature_shows(f):
    def positional(signature):
        return [
            (p.name, p.default) for p in signature.parameters.values() if p.kind < p.KEYWORD_ONLY
        ]

    assert positional(inspect.signature(guard_of(f), follow_wrapped=False)) == positional(
        inspect.signature(f)
    )


@pytest.mark.parametrize("f", [*GUARDED, fn.check_gradient, fn.spiral], ids=lambda f: f.__name__)
def test_help_explains_each_option(f):
    options = [p.name for p in inspect.signature(f).parameters.values() if p.default is not p.empty]
    assert [name for name in options if f"`{name}`" not in f.__doc__] == []


def test_the_bare_formulas_give_the_same_answers():
    def bowl(v):
        return float(np.sum((v - 3) ** 2))

    for f, args in [
        (fn.secant_slope, (np.sin, 1.0, 2.0)),
        (fn.gradient_descent, (bowl, np.zeros(2))),
        (fn.random_search, (bowl, lambda rng: rng.integers(9))),
        (fn.mean_squared_error, (X[:, 0], Y)),
    ]:
        np.testing.assert_array_equal(inspect.unwrap(f)(*args), f(*args))
    bare = inspect.unwrap(fn.descent)
    assert nth(5, bare(bowl, 0.0)) == nth(5, fn.descent(bowl, 0.0))


def formulas_run_by(call):
    entered, before = set(), sys.getprofile()
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code))
    try:
        call()
    finally:
        sys.setprofile(before)
    return {f for f in GUARDED if inspect.unwrap(f).__code__ in entered}


@pytest.mark.parametrize("dx", [None, 1e-4])
def test_gradient_train_is_the_descent_over_the_secant(dx):
    run = formulas_run_by(
        lambda: fn.gradient_train(fn.make_neuron, [0] * 4, X, Y, tolerance=0.5, dx=dx)
    )
    assert run >= {fn.gradient_descent, fn.update_parameters, fn.approx_gradient, fn.secant_slope}


def test_randomised_train_is_the_search():
    run = formulas_run_by(lambda: fn.randomised_train(fn.make_neuron, [0] * 4, X, Y, threshold=0.1))
    assert run >= {fn.random_search, fn.make_neuron, fn.mean_squared_error}
