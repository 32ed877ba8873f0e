"""What a student sees: a notebook's outputs, tracebacks, and `help`."""

import inspect
import pickle
import re
import subprocess
import sys
import traceback
from importlib import import_module
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

import funcnet as fn
from funcnet import estimators

ROOT = Path(__file__).parents[1]
PUBLIC = {name: getattr(module, name) for module in (fn, estimators) for name in module.__all__}

SETUP = """\
import numpy as np, funcnet as fn
x, y = fn.rectangles(40)
def model(w):
    return lambda row: np.tanh(row @ w)
def total(w):
    return np.sum(w + np.ones(4))
w, net = np.ones(3), fn.network(fn.tanh, fn.identity)"""

# Each mistake, the user's functions that it passes through, and a part of its message.
MISTAKES = {
    "fn.fit(model, w, x, y, epochs=1)": (["<lambda>"], "4"),
    "fn.fit(net, fn.random_weights([3, 2, 1]), x, y, epochs=1)": ([], "Expected 3 inputs"),
    "fn.gradient(total)(w)": (["total"], "(4,)"),
    "fn.compiled(fn.gradient(total), w)": (["total"], "(4,)"),
    "fn.compiled(np.sum, w)(x)": ([], "shape (3,)"),
    "fn.mapcar(model(w), x)": (["<lambda>"], "4"),
    "fn.quote(lambda w: fn.fold(lambda h, row: h + row, w, x), w)": (["<lambda>"] * 2, "(4,)"),
    "fn.make_layer(np.ones((3, 2)))(x)": ([], "Expected 2 inputs"),
}
OTHER_MISTAKES = {
    "fn.quote(np.sum, w)(x)": ([], "shape (3,)"),
    "fn.fit(model, w, x, y[1:], epochs=1)": ([], "39"),
    "fn.jacobian(total)(w)": (["total"], "(4,)"),
    "fn.scan(lambda h, row: row[:2], w, x)": ([], "(2,)"),
    "fn.objective(model, x, y)(w)": (["<lambda>"], "4"),
    "(pair := fn.make_step(total, w))[0](pair[1])": (["total"], "(4,)"),
    "fn.gradient_train(model, w, x, y)": (["<lambda>"], "4"),
    "fn.least_squares(model, w, x, y)": (["<lambda>"], "4"),
    "fn.explain(fn.random_weights([3, 2, 2]), x, y > 0.5)": ([], "Expected 3 inputs"),
    "NetRegressor().fit(x, y[1:])": ([], "39"),
    "NetClassifier().partial_fit(x, y[1:] > 0.5, classes=[0, 1])": ([], "39"),
    "NetClassifier(solver='lbfgs').fit(x, y > 0.5).predict(x[:, 1:])": ([], "3 features"),
}
SHOWN = {
    "neuron": "fn.make_neuron([0.25] * 4)",
    "fit": "result = fn.fit(fn.make_neuron, [0.0] * 4, x, y, epochs=3)\nresult",
    "state": "result.state",
    "step": "fn.backprop_step(fn.random_weights([2, 4, 3]), *fn.spiral(6))",
    "plots": "fn.plot_losses(result)\nfn.plot_losses([3, 2, 1], label='other');",
    "page": "fn.explain(fn.random_weights([2, 4, 3]), *fn.spiral(6), steps=2)",
}


def executed(sources):
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    client = NotebookClient(notebook, allow_errors=True, timeout=120, kernel_name="python3")
    return client.execute(cwd=ROOT)


@pytest.fixture(scope="module")
def outputs():
    cells = executed([SETUP, *SHOWN.values(), *MISTAKES]).cells
    return {cell.source: cell.outputs for cell in cells}


@pytest.mark.parametrize(
    ("name", "start"),
    [("neuron", "make_neuron([0.25, "), ("fit", "Fit("), ("state", "State("), ("step", "<Step")],
)
def test_a_notebook_shows_a_short_summary(outputs, name, start):
    text = outputs[SHOWN[name]][-1].data["text/plain"]
    assert text.startswith(start)
    assert len(text) < 300


def test_a_notebook_shows_two_plots_apart_and_the_page(outputs):
    assert ["image/png" in output.data for output in outputs[SHOWN["plots"]]] == [True, True]
    assert outputs[SHOWN["page"]][0].data["text/html"].startswith("<iframe")


@pytest.mark.parametrize("source", MISTAKES)
def test_a_notebook_shows_a_mistake_as_the_users_lines_and_the_message(outputs, source):
    (error,), (functions, message) = outputs[source], MISTAKES[source]
    colour = r"(\x1b|\^\[)\[[\d;]*m"  # IPython 9.19 spells some of its own escapes as ^[
    text = re.sub(colour, "", "\n".join(error.traceback))
    assert f"----> 1 {source}" in text
    assert text.count("Cell In[") == 1 + len(functions)
    assert ".py:" not in text
    assert message in error.evalue


@pytest.mark.parametrize("source", MISTAKES | OTHER_MISTAKES)
def test_python_shows_a_mistake_as_the_users_lines_and_the_message(source):
    functions, message = (MISTAKES | OTHER_MISTAKES)[source]
    with pytest.raises(ValueError, match=re.escape(message)) as caught:
        exec(f"{SETUP}\n{source}", {"__name__": "lesson", **PUBLIC})
    assert [x.name for x in traceback.extract_tb(caught.tb)][2:] == functions
    assert str(ROOT / "funcnet") not in "".join(traceback.format_exception(caught.value))
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


@pytest.mark.parametrize("call", [lambda: fn.fit(abs), lambda: fn.quote(lambda x, y: x, 1.0)])
def test_a_missing_argument_is_a_mistake_too(call):
    with pytest.raises(TypeError, match=r"missing|an example of each") as caught:
        call()
    assert {x.filename for x in traceback.extract_tb(caught.tb)} == {__file__}


def test_a_fault_of_funcnets_own_keeps_every_frame(monkeypatch):
    monkeypatch.setattr("funcnet.symbolic.tracing.calls.Returned", None)
    with pytest.raises(TypeError, match="not callable") as caught:
        fn.compiled(fn.gradient(np.sum), np.ones(3))
    assert {"compiled", "quote", "_call_once"} <= {x.name for x in traceback.extract_tb(caught.tb)}


def test_development_mode_keeps_every_frame():
    command = [sys.executable, "-X", "dev", "-c", f"{SETUP}\nfn.gradient(total)(w)"]
    assert "in _call_once" in subprocess.run(command, capture_output=True, text=True).stderr


def is_error(x):
    return isinstance(x, type) and issubclass(x, Exception)


@pytest.mark.parametrize("name", [name for name, x in PUBLIC.items() if not is_error(x)])
def test_help_explains_each_option(name):
    parameters = inspect.signature(PUBLIC[name]).parameters
    words = re.sub(r"(?ms)^ *>>>.*?(\n\n|\Z)", "", inspect.getdoc(PUBLIC[name]))
    if "arguments are those of `fit`" in words:
        words += fn.fit.__doc__
    # A function's only argument, if it has no default, is what the summary speaks of.
    options = [x for x, p in parameters.items() if len(parameters) > 1 or p.default is not p.empty]
    assert [x for x in options if not re.search(rf"\b{x}\b", words)] == []


def test_each_exception_and_warning_is_public():
    for path in (ROOT / "funcnet").rglob("*.py"):
        pattern = r"(?m)^class ([A-Z]\w*)\(.*(?:Error|Exception|Warning)"
        for name in re.findall(pattern, path.read_text(encoding="utf-8")):
            module = import_module(".".join(path.relative_to(ROOT).with_suffix("").parts))
            assert PUBLIC.get(name) is getattr(module, name)


@pytest.mark.parametrize("f", [len, lambda x: x.tobytes()])
def test_a_missing_attribute_is_a_plain_trace_error(f):
    with pytest.raises(fn.TraceError) as caught:
        fn.quote(f, 1.0)
    assert caught.type is fn.TraceError
