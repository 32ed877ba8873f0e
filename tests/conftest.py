import signal

import pytest

import funcnet as fn


@pytest.fixture(params=["evaluator", "native"])
def run(request):
    """`run(f, *args)` is `f(*args)`: once as it is, and once as native code."""
    if request.param == "evaluator":
        return lambda f, *args: f(*args)
    return lambda f, *args: fn.compiled(f, *args)(*args)


def pytest_configure():
    """A shell's background jobs ignore Ctrl-C, and the tests of it would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
