"""A pytest plugin: each doctest runs in an empty folder, so that it can write files."""

import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
        monkeypatch.setenv("MPLBACKEND", "agg")
