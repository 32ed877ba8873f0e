"""A step fits a screen, and shows nothing that the room hasn't met."""

import ast
import builtins
import re
import textwrap
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
import toolz

import funcnet as fn
from funcnet.demos.talk import Talk

# What a room of functional programmers knows on arrival, besides Python's own names.
KNOWN = {*dir(builtins), "np", "fn", "partial", "take"}


@pytest.fixture(params=["average", "lisp", "names"])
def steps(request, everything):
    return steps_of(request.param, everything)


def steps_of(demo, everything):
    output = re.search(rf"(?s)= {demo} =+\n(.*?)\n=+ \w+ =", everything)[1]
    return [step.strip("\n") for step in re.split(r"(?m)^(?=-{80}$)", output)[1:]]


def listing_of(step):
    source = re.match(r"(\n|    .*\n?)*", step.partition("\n\n")[2])[0]
    return ast.parse(textwrap.dedent(source))


def names_read(definition):
    """Those that it takes from outside, with `fn.name` as `name`."""
    nodes = list(ast.walk(definition))
    names = [x for x in nodes if isinstance(x, ast.Name)]
    own = {x.id for x in names if isinstance(x.ctx, ast.Store)}
    own |= {x.name for x in nodes if isinstance(x, ast.MatchAs)}
    own |= {x.arg for x in nodes if isinstance(x, ast.arg)}
    own |= {x.name for x in nodes if isinstance(x, ast.FunctionDef)}
    dotted = [x for x in nodes if isinstance(x, ast.Attribute) and ast.unparse(x.value) == "fn"]
    return ({x.id for x in names} - own) | {x.attr for x in dotted}


def names_bound(statement):
    if isinstance(statement, ast.Assign):
        return [statement.targets[0].id]
    return [x.name for x in getattr(statement, "names", [statement])]


def test_no_step_is_longer_than_a_screen(steps):
    assert len(steps) >= 5
    assert max(len(step.splitlines()) for step in steps) <= 24


def test_each_name_in_a_listing_has_been_shown_or_said(steps):
    met = set(KNOWN)
    for step in steps:
        words, listing = step.partition("\n\n")[0], listing_of(step).body
        met |= set(re.findall(r"\w+", words))
        met |= {name for x in listing for name in names_bound(x)}
        assert set().union(*map(names_read, listing)) <= met, step


def test_the_core_is_on_the_slides(everything):
    steps = steps_of("average", everything)
    assert len(steps) == 13
    shown = {getattr(x, "name", None) for step in steps for x in listing_of(step).body}
    assert shown >= {
        "make_neuron",
        "mean_squared_error",
        "random_search",
        "secant_slope",
        "update_parameters",
        "gradient_descent",
    }


@pytest.mark.parametrize("demo", ["average", "backprop", "spiral", "lisp", "names", "digits"])
def test_the_listings_run_as_printed_and_print_the_same(demo, everything, capsys):
    """Once a formula has been shown, later listings get that bare text in place of funcnet's."""
    public = {name: getattr(fn, name) for name in fn.__all__}
    names = {**vars(toolz), **public, "np": np, "fn": SimpleNamespace(**public)}
    printed = []

    class FromTheSlides(Talk):
        def show(self, words, *functions):
            printed.append(capsys.readouterr().out)
            super().show(words, *functions)
            printed.append(slide := capsys.readouterr().out)
            exec(compile(listing_of(slide.strip("\n")), "slide", "exec"), names)
            vars(names["fn"]).update({name: names[name] for name in public})

        def step(self, words, f, *args, using=()):
            self.show(words, *using, f)
            return names[f.__name__](*args)

    import_module(f"funcnet.demos.{demo}").run(FromTheSlides())
    lines = "".join([*printed, capsys.readouterr().out]).splitlines()
    is_timed_or_a_closure = re.compile(r"\d s |<function ").search
    assert [x for x in lines if x not in everything and not is_timed_or_a_closure(x)] == []
