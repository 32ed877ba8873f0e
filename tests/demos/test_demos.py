import io
import re
import shutil
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.__main__ import main
from funcnet.demos import average, backprop, lisp, names, spiral
from funcnet.demos.backprop import SHIPPED, read_problem
from funcnet.native.compiled import instructions
from tests.data import SHARED


@pytest.fixture
def demo(capsys):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    return run


def number(pattern, text):
    return float(re.search(pattern.replace("#", r"([\d.e-]+)"), text)[1])


def array(name, text):
    heading = re.search(rf"(?m)^(.*)\b{name} \((\d+) x (\d+)\).*\n", text)
    lines = text[heading.end() :].splitlines()[: int(heading[2])]
    return np.array([x[len(heading[1]) :].split()[: int(heading[3])] for x in lines], float)


def test_the_output_is_plain_and_fits_80_columns(everything):
    assert [line for line in everything.splitlines() if len(line) > 80] == []
    assert everything.isascii()
    assert everything.replace("\n", "").isprintable()


def test_each_demo_reaches_its_goal(everything):
    assert "0.7) is 0.45\n" in everything
    assert number(r"has error #\nThat is under", everything) < 5e-5
    descended = re.search(r"\[(.*)\] has error \S+e-", everything)[1].split()
    assert_allclose(np.array(descended, float), 0.25, atol=1e-4)
    assert number("27 gradients: #", everything) < 1e-8
    assert number("accuracy #% on its own", everything) >= 99
    assert number("accuracy #% on 450", everything) >= 95
    assert re.search(r"WRONG: a \d", everything)


def test_names_writes_new_names_mostly_from_words_that_it_has_read(everything):
    written = dict(re.findall(r"(?m)^([a-z -]{42})(real|made up)$", everything))
    words, read = " ".join(written).split(), set(" ".join(names.read_names()).split())
    assert list(written.values()).count("made up") >= 5
    assert np.mean([word in read for word in words]) > 0.6


def test_the_lisp_neuron_is_differentiated_compiled_and_trained(everything):
    score = np.dot(lisp.WEIGHTS, lisp.INPUTS)
    assert f"{lisp.INPUTS} gives {np.tanh(score):.4f}" in everything
    assert str((np.array(lisp.INPUTS) / np.cosh(score) ** 2).round(4)) in everything
    assert f"They give {np.tanh(score):.4f}" in everything
    assert "Fit(weights=[0.25, 0.25, 0.25, 0.25]" in everything


@pytest.mark.skipif(not shutil.which("sbcl"), reason="needs SBCL")
def test_sbcl_gives_the_answer_that_python_does(everything):
    assert number(r"\)\)\)\n#d0", everything) == pytest.approx(number(r"gives\n#", everything))


def test_without_sbcl_the_lisp_is_still_written(demo, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "needs SBCL" in demo("lisp", "--out", tmp_path)
    assert "(defun predict" in (tmp_path / "neuron.lisp").read_text()


def test_the_listing_is_of_the_code_that_runs(monkeypatch):
    from llvmlite.binding import TargetMachine

    modules = {}
    for name in ("emit_object", "emit_assembly"):

        def noting(machine, module, name=name, emit=getattr(TargetMachine, name)):  # noqa: B008
            modules.setdefault(name, []).append((machine, str(module)))
            return emit(machine, module)

        monkeypatch.setattr(TargetMachine, name, noting)
    listing = instructions(fn.compiled(lambda x: np.sqrt(x) * x - x, np.ones(7)))
    assert modules["emit_assembly"][0] in modules["emit_object"]
    assert any("sqrt" in line for line in listing)
    assert not any(line.startswith(".") or line.endswith(":") for line in listing)


def test_the_compiled_search_makes_the_draws_of_random_layer():
    x, y = fn.rectangles(100)
    drawn = fn.random_search(
        fn.objective(fn.make_neuron, x, y), average.random_layer, threshold=0.004
    )
    found = fn.randomised_train(fn.make_neuron, average.HIDDEN_WEIGHTS, x, y, threshold=0.004)
    assert_array_equal(found.weights, drawn)


@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared data")
def test_backprop_gives_the_published_numbers(demo):
    text, notes = (
        demo("backprop", "--data", SHARED / "backprop"),
        (SHARED / "README.md").read_text(),
    )
    rows = [line.split() for line in re.search(r"(?s)G2\n(.*?)\n\n", notes)[1].splitlines()]
    assert_array_equal(array("P", text), np.array([row[:3] for row in rows], float))
    assert_array_equal(array("G1", text), np.array([row[3:7] for row in rows[:3]], float))
    assert_array_equal(array("G2", text), np.array([row[-3:] for row in rows[:5]], float))
    assert_allclose(
        number("loss before #", text), number("loss # before", notes), atol=1e-12, rtol=0
    )
    assert_allclose(number("loss after  #", text), number("# after", notes), atol=1e-12, rtol=0)
    assert number("27 gradients: #", text) < 1e-8


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(SHIPPED, tmp_path / "data")


@pytest.mark.parametrize(
    ("old", "new"), [("\n", "\r\n"), ("\n", "\r"), ("\n", " \n\n"), (" ", "\t"), (" ", "   ")]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_files_as_people_save_them_give_the_same_output(demo, folder, old, new, encoding):
    for path in folder.iterdir():
        path.write_bytes(path.read_text().replace(old, new).encode(encoding))
    assert demo("backprop", "--data", folder) == demo("backprop")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("batch.txt", b"0.1 0.2 1\n\n0,1 0,2 1\n", "line 3"),
        ("batch.txt", b"0.1 nan 1\n", "line 1"),
        ("batch.txt", b"0.1 0.2 0\n", "arms 1, 2 and 3"),
        ("batch.txt", b"\n", "some rows"),
        ("batch.txt", "0 0 1".encode("utf-16"), "UTF-8"),
        ("w1.txt", b"1 2 3 4\n1 2 3 4\n", "3 rows"),
        ("w2.txt", b"1 2\n", "3 numbers"),
        ("w2.txt", None, "No such file"),
    ],
)
def test_a_bad_file_gets_its_name_and_the_cause(capsys, folder, name, content, cause):
    (folder / name).unlink()
    if content:
        (folder / name).write_bytes(content)
    assert main(["backprop", "--data", str(folder)]) == 1
    assert re.search(f"{name}.*{cause}", capsys.readouterr().err)


def test_pause_waits_before_each_step_and_the_seed_varies_the_data(demo, monkeypatch):
    monkeypatch.setattr(sys, "stdin", keys := io.StringIO("\n" * 99))
    text = demo("backprop", "--pause", "--seed", 3)
    assert keys.tell() == text.count("-" * 80) == 7
    assert not np.array_equal(array("X", text), array("X", demo("backprop")))


def test_out_writes_plots(demo, tmp_path):
    demo("digits", "--out", tmp_path / "new")
    assert {x.name for x in (tmp_path / "new").iterdir()} == {"digits-losses.png"}


def test_the_secants_close_in_on_the_tangent_and_the_descent_on_the_average():
    x, y = fn.rectangles(100)
    left, right = Figure().subplots(1, 2)
    average.draw_secants(lambda w: np.mean((x @ w - y) ** 2), left)
    slopes = [float(label.split()[-1]) for label in left.get_legend_handles_labels()[1][1:]]
    exact = 2 * np.mean((x @ average.HIDDEN_WEIGHTS - y) * x[:, 0])
    assert slopes == sorted(slopes, reverse=True) and slopes[-1] == round(exact, 2)
    average.draw_descent(lambda w: np.mean((x @ w - y) ** 2), right)
    path = right.lines[0].get_xydata()
    assert_allclose(path[[0, -1]], [average.HIDDEN_WEIGHTS[:2], [0.25, 0.25]], atol=0.02)


def test_the_spiral_page_ends_with_the_spiral_learnt(monkeypatch):
    monkeypatch.setattr(fn, "explain", lambda *problem, **asked: (problem, asked))
    (weights, points, arms), asked = spiral.make_page(0, *fn.spiral(300))
    options = {"optimizer": fn.sgd(asked["learning_rate"]), "epochs": asked["steps"]}
    net = fn.network(*asked["activations"])
    result = fn.fit(net, weights, points, arms, loss=fn.cross_entropy, batch_size=300, **options)
    assert fn.accuracy(result.predict(points), arms) > 0.98


def test_without_matplotlib_out_still_writes_the_pages(demo, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.setattr(backprop, "PAGE_STEPS", 2)
    assert "pip install matplotlib" in demo("digits", "backprop", "--out", tmp_path)
    assert {x.name for x in tmp_path.iterdir()} == {"backprop.html"}


def test_the_backprop_page_ends_with_every_point_right(demo, tmp_path, monkeypatch):
    asked, explain = {}, fn.explain
    monkeypatch.setattr(fn, "explain", lambda *a, **k: asked.update(k) or explain(*a, steps=1))
    demo("backprop", "--out", tmp_path)
    points, arms, weights = read_problem(SHIPPED)
    options = {"loss": fn.cross_entropy, "optimizer": fn.sgd(asked["learning_rate"])}
    net = fn.network(fn.tanh, fn.softmax)
    result = fn.fit(net, weights, points, arms, epochs=asked["steps"], **options)
    assert fn.accuracy(result.predict(points), arms) == 1
    assert result.losses[-1] < 0.1
