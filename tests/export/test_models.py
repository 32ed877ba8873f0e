"""What `export` takes, and what its files record."""

import ast
import json
import runpy
import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pandas as pd
import pytest
from toolz import compose_left

import funcnet as fn
from funcnet.estimators import NetClassifier, NetRegressor
from tests.export.running import SUFFIXES, assert_same, exported, session_of

each_language = pytest.mark.parametrize("suffix", SUFFIXES)
pytestmark = pytest.mark.filterwarnings("ignore:The loss was still falling")

X = np.random.default_rng(0).normal(size=(12, 2))
NAMES = ['"""\nraise SystemExit', "é\\ \ud800'", "import"]


def fitted(model, weights, x):
    """A Fit that has these weights."""
    y = np.zeros((len(x), *np.shape(model(weights)(np.asarray(x)[0]))))
    return fn.fit(model, weights, x, y, optimizer=fn.sgd(0), epochs=1)


@each_language
def test_a_fit_takes_any_number_of_rows_with_dropout_and_noise_off(suffix):
    hidden = compose_left(fn.tanh, fn.dropout(0.5), lambda h: h + fn.noise(4))
    weights = [w + 0.1 for w in fn.random_weights([2, 4, 3])]
    run = exported(suffix, fitted(fn.network(hidden, fn.softmax), weights, X))
    for count in (0, 1, 12):
        assert_same(run(X[:count]), fn.network(fn.tanh, fn.softmax)(weights)(X)[:count])


@each_language
@pytest.mark.parametrize("make", [fn.quote, fn.compiled])
def test_a_quote_and_a_compiled_closure_need_no_example(suffix, make):
    f = make(lambda w, x: {"y": w["k"] * x, "same": (x, x), "none": None}, {"k": 0.0}, X)
    assert_same(exported(suffix, f)({"k": 2.0}, X), [2 * X, X, X])


@each_language
@pytest.mark.parametrize(
    ("make", "y"),
    [
        (NetClassifier, np.arange(12) % 3),
        (NetClassifier, np.arange(12) % 2 == 0),
        (NetClassifier, np.zeros(12)),
        (NetClassifier, (X > 0).astype(int)),
        (partial(NetRegressor, activation=fn.gelu, dropout=0.5), 1000 * X[:, 0]),
        (partial(NetRegressor, loss="poisson"), abs(X)),
    ],
)
def test_an_estimator_has_its_scaling(suffix, make, y):
    x = X * [1000, 0.01] + 50
    net = make(hidden_layer_sizes=(3,), max_iter=2, random_state=0).fit(x, y)
    assert_same(exported(suffix, net)(x), getattr(net, "predict_proba", net.predict)(x), 1e-9)


def test_columns_and_classes_are_recorded_as_text(tmp_path):
    frame = pd.DataFrame(X, columns=pd.Index(NAMES[::2], object))
    net = NetClassifier((3,), max_iter=2, random_state=0).fit(frame, np.array(NAMES * 4, object))
    fn.export(net, tmp_path / "net.py")
    file = runpy.run_path(str(tmp_path / "net.py"))
    assert (file["COLUMNS"], file["CLASSES"]) == (NAMES[::2], sorted(NAMES))
    assert_same([file["predict"](frame.iloc[:, ::-1])], net.predict_proba(frame))
    with pytest.raises(ValueError, match="Expected the columns"):
        file["predict"](frame.rename(columns={"import": "other"}))
    with pytest.raises(ValueError, match=r"Expected x of shape \(12, 2\)"):
        file["predict"](X[:, :1])
    pytest.importorskip("onnx")
    fn.export(net, tmp_path / "net.onnx")
    facts = session_of(tmp_path / "net.onnx").get_modelmeta().custom_metadata_map
    assert [json.loads(facts[k]) for k in ("columns", "classes")] == [NAMES[::2], sorted(NAMES)]


def test_a_fit_records_its_columns(tmp_path):
    fn.export(fitted(fn.make_neuron, X[0], pd.DataFrame(X, columns=["a", 7])), tmp_path / "f.py")
    assert runpy.run_path(str(tmp_path / "f.py"))["COLUMNS"] == ["a", 7]


@each_language
def test_names_and_keys_stay_text(suffix):
    def f(np, times, range, w, output, constant):
        total = fn.fold(lambda s, x: s + x * times, range + w + output + constant, X[0])
        return {key: total * x for key, x in np.items()}

    keys = [*NAMES, "", "a b", "a_b", "\N{LATIN SMALL LIGATURE FI}", "fi", 1, "1", (1, "a"), None]
    args = {key: float(i) for i, key in enumerate(keys)}, 1.0, 2.0, 3.0, 4.0, 5.0
    assert_same(exported(suffix, f, *args)(*args), f(*args))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [600, 20_004])
def test_a_python_file_has_exact_weights_and_imports_only_numpy(tmp_path, dtype, count):
    weights = np.frombuffer(np.random.default_rng(0).bytes(8 * count), dtype)[:count].copy()
    weights[np.isnan(weights)] = np.nan
    weights[:4] = -0.0, np.inf, -np.inf, np.uint32(0x15AE43FD).view(np.float32)  # rounds twice
    f = fn.quote(lambda w: w, weights := weights.reshape(-1, 6)).given(weights)
    fn.export(f, path := tmp_path / "f.py")
    assert runpy.run_path(str(path))["predict"]().tobytes() == weights.tobytes()
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    imports = [ast.unparse(x) for x in nodes if isinstance(x, (ast.Import, ast.ImportFrom))]
    assert imports == ["import numpy as np"]


def test_what_cannot_be_exported_leaves_the_old_file(tmp_path):
    (path := tmp_path / "model.py").write_text("old")
    plain = fn.gradient_train(lambda w: lambda x: float(w[0]) * x[0], [1.0], [[1]], [1])
    for args, error, message in [
        ((np.sin, tmp_path / "model.txt", 1.0), ValueError, r"one of \.py, \.onnx"),
        ((np.sin, tmp_path / "none" / "model.py", 1.0), FileNotFoundError, "make the folder"),
        ((lambda x: x, path), TypeError, "an example of each"),
        (([1.0], path), TypeError, "but got a list"),
        ((plain, path, 1.0), TypeError, "no example arguments"),
        ((plain, path), fn.TraceError, "can be quoted"),
        ((NetClassifier(), path), ValueError, "not fitted"),
        ((lambda x: {frozenset(): x}, path, 1.0), TypeError, "plain keys"),
    ]:
        with pytest.raises(error, match=message):
            fn.export(*args)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"


def test_export_is_the_function_after_any_import_and_costs_nothing_before():
    script = """
import sys, funcnet
assert not {"onnx", "funcnet.export.python", "funcnet.storage"} & set(sys.modules)
import funcnet.export.python
from funcnet import export
assert export is funcnet.export is sys.modules["funcnet.export.writing"].export
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@each_language
def test_a_fit_takes_and_gives_dicts(suffix):
    def model(w):
        return lambda x: {"sum": x["table"] @ w[x["id"]], "table": w[0] * x["table"]}

    x = {"table": X, "id": np.arange(12) % 3}
    targets = {"sum": X[:, 0], "table": X}
    result = fn.fit(model, X[:3], x, targets, loss=lambda p, y: np.mean(p["sum"] ** 2), epochs=1)
    assert_same((run := exported(suffix, result))(x), result.predict(x))
    if suffix == ".py":
        with pytest.raises(ValueError, match="exact in int64"):
            run(x | {"id": x["id"] + 0.5})


def test_a_frame_in_a_dict_is_put_in_order(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b"])
    x = {"table": frame, "more": X[:, 0]}
    result = fn.fit(lambda w: lambda x: x["table"] @ w + x["more"], X[0], x, X[:, 0], epochs=1)
    fn.export(result, tmp_path / "f.py")
    file = runpy.run_path(str(tmp_path / "f.py"))
    assert file["COLUMNS"] == ["table.a", "table.b"]
    assert_same([file["predict"](x | {"table": frame[["b", "a"]]})], result.predict(x))


@pytest.mark.skipif(not shutil.which("sbcl"), reason="needs SBCL")
def test_a_classifier_gives_the_same_number_in_lisp(tmp_path):
    net = NetClassifier((3,), max_iter=2, random_state=0).fit(X, np.arange(12) % 2)
    fn.export(net, path := tmp_path / "net.lisp")
    with path.open("a") as file:
        file.write('(format t "~,12f" (aref (cl-user::predict \'(1 2)) 1))')
    printed = subprocess.run(["sbcl", "--script", path], capture_output=True, check=True).stdout
    assert float(printed) == pytest.approx(net.predict_proba([[1, 2]])[0, 1])


def test_an_output_keeps_its_name_beside_one_that_is_numbered(tmp_path):
    def model(w):
        return lambda x: {"price": w * x["price"], "price1": -w * x["price"]}

    def loss(predicted, expected):
        return np.mean((predicted["price"] - expected) ** 2)

    result = fn.fit(model, 1.0, {"price": X[:, 0]}, X[:, 0], loss=loss, epochs=1)
    fn.export(result, path := tmp_path / "model.onnx")
    found = session_of(path).run(["price1", "price2"], {"price": np.ones(1)})
    assert np.ravel(found).tolist() == [-1, 1]


def test_a_frame_deep_in_the_inputs_goes_by_name(tmp_path):
    def inputs(*columns):
        return {"user": {"profile": pd.DataFrame(X, columns=["a", "b"])[list(columns)]}}

    result = fn.least_squares(
        lambda w: lambda x: x["user"]["profile"] @ w, X[0], inputs("a", "b"), X[:, 0]
    )
    (found,) = exported(".py", result)(inputs("b", "a"))
    np.testing.assert_allclose(found, result.predict(inputs("a", "b")))


@pytest.mark.parametrize("suffix", [".py", ".onnx"])
def test_ids_that_floats_would_round_are_refused(suffix):
    def model(w):
        return lambda i: fn.aref(w, i % 4)

    result = fn.fit(model, np.arange(4.0), np.arange(4), np.arange(4), epochs=1)
    one, many = exported(suffix, model(np.arange(4.0)), 0), exported(suffix, result)
    assert (one(2**52 + 3), many(np.array([2**52 + 3]))) == ([3], [3])
    for call in (lambda: one(2**53 + 3), lambda: many(np.array([1, 2**53 + 3]))):
        with pytest.raises(Exception, match=r"exact below|rounded"):
            call()
