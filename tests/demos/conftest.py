import subprocess
import sys

import pytest


@pytest.fixture(scope="session")
def everything():
    """What `python -m funcnet` prints."""
    done = subprocess.run([sys.executable, "-m", "funcnet"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout
