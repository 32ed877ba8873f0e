"""The manual's lists are true, and the package keeps to its layers."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import funcnet as fn
from funcnet.symbolic.numpy.macros import FUNCTIONS
from funcnet.symbolic.numpy.ufuncs import UFUNCS

ROOT = Path(__file__).parents[1]


def text_of(path):
    return (ROOT / path).read_text(encoding="utf-8")


def covered():
    table = text_of("docs/numpy.md").partition("## Functions")[2].partition("The operators")[0]
    return re.findall(r"`(\S+)`", table.partition("|---|")[2])


def test_the_list_of_covered_functions_is_whole():
    assert {attrgetter(name)(np) for name in covered()} == {*UFUNCS, *FUNCTIONS}


@pytest.mark.parametrize("name", fn.__all__)
def test_each_public_name_has_an_entry_and_an_example(name):
    assert re.search(f"`{name}[`(]", text_of("docs/reference.md"))
    assert ">>>" in inspect.getdoc(getattr(fn, name))


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(
            r"\]\(([\w./-]+)(?:#\S*)?\)", re.sub(r"(?s)```.*?```", "", text_of(page))
        ):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
