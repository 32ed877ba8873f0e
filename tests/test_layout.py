"""The package keeps to its layers."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

LAYERS = ["symbolic", "native", "data", "checks", "nets", "learn", "fitting", "curves"]


@pytest.mark.parametrize("folder", LAYERS)
def test_each_folder_imports_only_those_beneath_it(folder):
    files = (Path(__file__).parents[1] / "funcnet" / folder).rglob("*.py")
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    assert set(re.findall(r"from funcnet\.(\w+)", source)) <= {
        "pickles",
        "released",
        *LAYERS[: LAYERS.index(folder) + 1],
    }


def test_no_modules_import_each_other():
    root, imports = Path(__file__).parents[1], {}
    for path in (root / "funcnet").rglob("[a-z]*.py"):
        nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        found = [x for x in nodes if isinstance(x, ast.ImportFrom)]
        names = {x.module for x in found} | {f"{x.module}.{y.name}" for x in found for y in x.names}
        imports[".".join(path.relative_to(root).with_suffix("").parts)] = names
    assert len(list(TopologicalSorter(imports).static_order())) > len(imports)
