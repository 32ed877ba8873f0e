"""The package keeps to its layers."""

import re
from pathlib import Path

import pytest

LAYERS = ["symbolic", "native", "checks", "nets", "learn", "fitting"]


@pytest.mark.parametrize("folder", LAYERS)
def test_each_folder_imports_only_those_beneath_it(folder):
    files = (Path(__file__).parents[1] / "funcnet" / folder).rglob("*.py")
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    assert set(re.findall(r"from funcnet\.(\w+)", source)) <= {*LAYERS[: LAYERS.index(folder) + 1]}
