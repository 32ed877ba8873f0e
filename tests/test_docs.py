"""The manual's lists are true, and the package keeps to its layers."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import funcnet as fn
from funcnet.symbolic.tracing.macros import FUNCTIONS
from funcnet.symbolic.tracing.ufuncs import UFUNCS

ROOT = Path(__file__).parents[1]


def text_of(path):
    return (ROOT / path).read_text(encoding="utf-8")


def covered():
    table = text_of("docs/numpy.md").partition("## Functions")[2].partition("The operators")[0]
    return re.findall(r"`(\S+)`", table.partition("|---|")[2])


def test_the_list_of_covered_functions_is_whole():
    assert {attrgetter(name)(np) for name in covered()} == {*UFUNCS, *FUNCTIONS}


X = np.array([[0.3, 0.7], [0.9, 0.2]])
ARGUMENTS = {
    "bitwise_and bitwise_or": lambda x: (x > 0.5, x < 0.8),
    "invert": lambda x: (x > 0.5,),
    "arccosh": lambda x: (x + 1,),
    "clip": lambda x: (x, 0.25, 0.8),
    "where": lambda x: (x > 0.5, x, -x),
    "polyval": lambda x: (x[0], x),
    "take": lambda x: (x, [3, 0, 0]),
    "dot outer append": lambda x: (x, x.T),
    "einsum": lambda x: ("ij,kj->ki", x, x * x),
    "reshape expand_dims full_like": lambda x: (x, -1),
    "swapaxes moveaxis": lambda x: (x, 0, -1),
    "broadcast_to": lambda x: (x, (3, 2, 2)),
    "concatenate stack hstack vstack column_stack": lambda x: ([x, x * x],),
    "split pad tile repeat roll": lambda x: (x, 2),
    "astype": lambda x: (x, np.float64),
}


@pytest.mark.parametrize("name", covered())
def test_each_covered_function_works_everywhere(name):
    function = attrgetter(name)(np)
    special = [make for names, make in ARGUMENTS.items() if name in names.split()]

    def f(x):
        args = special[0](x) if special else (x, x.T + 0.1)[: getattr(function, "nin", 1)]
        return np.sum(np.sin(1.0 + np.ravel(function(*args)))) * np.sum(x)

    value, slope = fn.compiled(fn.value_and_gradient(f), X)(X)
    np.testing.assert_allclose([value, fn.quote(f, X)(X), *fn.mapcar(f, [X, X])], f(X))
    assert fn.check_gradient(f, X, slope)
    assert fn.check_gradient(f, X, fn.gradient(f)(X))


@pytest.mark.parametrize("name", fn.__all__)
def test_each_public_name_has_an_entry_and_an_example(name):
    assert re.search(f"`{name}[`(]", text_of("docs/reference.md"))
    assert ">>>" in inspect.getdoc(getattr(fn, name))


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([\w./-]+)(?:#\S*)?\)", text_of(page)):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
