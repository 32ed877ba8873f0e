"""The package keeps to its layers."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

LAYERS = ["symbolic", "native", "checks", "nets", "learn", "fitting"]


@pytest.mark.parametrize("folder", LAYERS)
def test_each_folder_imports_only_those_beneath_it(folder):
    files = (Path(__file__).parents[1] / "funcnet" / folder).rglob("*.py")
    source = "".join(path.read_text(encoding="utf-8") for path in files)
    assert set(re.findall(r"from funcnet\.(\w+)", source)) <= {*LAYERS[: LAYERS.index(folder) + 1]}


def test_importing_funcnet_leaves_the_compiler_until_it_is_needed():
    program = "import sys, funcnet; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "funcnet.nets.neurons" in loaded
    assert not [name for name in loaded if name.startswith(("funcnet.native", "llvmlite"))]
