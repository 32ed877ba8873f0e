"""Exported Lisp gives, in SBCL, what the evaluator gives."""

import math
import os
import shutil
import subprocess
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn
from funcnet.export import lisp
from funcnet.export.exportable import Exportable
from funcnet.symbolic.expression.elementwise import ELEMENTWISE
from funcnet.symbolic.expression.nodes import INT, apply
from funcnet.symbolic.expression.special import SPECIAL
from funcnet.symbolic.lisp import printer
from funcnet.symbolic.lisp.printer import printed
from funcnet.symbolic.lisp.table import OPERATORS, word
from funcnet.symbolic.primitive import primitive
from funcnet.symbolic.tracing.trace import lift
from funcnet.symbolic.tracing.tracer import traced
from funcnet.symbolic.trees import assemble_tree, leaves
from tests.generated import assert_agree, generate
from tests.programs import KEYS, ODD, PROGRAMS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

OF_WHOLES = "hash", "bitwise_and"

# It prints each array on a line: its shape, a bar, and its numbers. Any warning is an error.
DRIVER = """
(defvar inf sb-ext:double-float-positive-infinity)
(defvar -inf sb-ext:double-float-negative-infinity)
(defvar nan (sb-kernel:make-double-float -524288 0))
(defun numbers (x shape)
  (if shape (let ((a (make-array shape))) (replace (sb-ext:array-storage-vector a) x) a) (first x)))
(defun spelt (x)
  (cond ((symbolp x) (if x 1 0)) ((integerp x) x) ((sb-ext:float-nan-p x) "nan")
        ((sb-ext:float-infinity-p x) (if (plusp x) "inf" "-inf"))
        (t (substitute #\\e #\\d (princ-to-string x)))))
(defun show (x)
  (format t "~{~a ~}|~{ ~a~}~%" (and (arrayp x) (array-dimensions x))
          (map 'list #'spelt (if (arrayp x) (sb-ext:array-storage-vector x) (list x)))))
(defun text (&rest parts)
  (format nil "~{~a~}" (mapcar (lambda (x) (if (integerp x) (code-char x) x)) parts)))
(defun strictly (path)
  (dolist (old (list-all-packages))
    (when (search "FUNCNET" (package-name old)) (delete-package old)))
  (handler-bind ((warning (lambda (w) (error "~a" w)))) (load path)))
"""


@pytest.fixture
def sbcl(tmp_path):
    """`sbcl(code)` is what it prints."""
    if not shutil.which("sbcl"):
        pytest.skip("SBCL is not installed.")

    def run(code):
        (tmp_path / "run.lisp").write_text(DRIVER + code, encoding="utf-8")
        command = ["sbcl", "--script", "run.lisp"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert not (done.returncode or done.stderr), done.stderr[:1000]
        return done.stdout

    return run


def count_of(cases):
    return int(cases * float(os.environ.get("FUNCNET_CASES", 1)))


def key_form(key):
    return printer.text(key, ascii_only=True) if isinstance(key, str) else printer.key(key)


def given(x):
    if isinstance(x, dict):
        return "list", *(("cons", key_form(key), given(value)) for key, value in x.items())
    if isinstance(x, (list, tuple)):
        return "list", *map(given, x)
    return "numbers", ("list", *np.ravel(x).tolist()), printer.quoted(np.shape(x))


def showing(form, structure):
    if structure is None:
        return [("show", form)]
    found = []
    for key, child in zip(structure.keys, structure.children, strict=True):
        entry = "cdr", ("assoc", key_form(key), form, ":test", "#'equal")
        found += showing(entry if structure.kind is dict else ("nth", key, form), child)
    return found


@pytest.fixture
def results(sbcl, tmp_path):
    """For each quote and its arguments, what its exported file gives. It is one run of SBCL."""

    def run(calls, *, compile_them=False):
        code = "" if compile_them else "(setf sb-ext:*evaluator-mode* :interpret)"
        for i, (quoted, args) in enumerate(calls):
            (tmp_path / f"{i}.lisp").write_text(lisp.source(Exportable(quoted)), encoding="ascii")
            call = ("y", ("predict", *map(given, args)))
            form = "let", (call,), *showing("y", quoted.result)
            code += f'\n(strictly "{i}.lisp")\n{printed(form, doubles=True)}'
        lines = (line.split("|") for line in sbcl(code).splitlines())
        arrays = (np.array(x.split(), float).reshape([*map(int, n.split())]) for n, x in lines)
        return [assemble_tree(quoted.result, arrays) for quoted, _ in calls]

    return run


def assert_same(calls, found, rtol=1e-11):
    for (quoted, args), result in zip(calls, found, strict=True):
        for a, b in zip(leaves(result), leaves(quoted(*args)), strict=True):
            wanted = np.asarray(b, float)
            assert_allclose(a, wanted, rtol, atol=1e-13, strict=True, err_msg=repr(quoted))


def test_every_operator_is_in_the_prelude():
    missing = {name for name in OPERATORS if f"%{name}" not in lisp._prelude()}
    assert missing == {"noise", *map(word, SPECIAL)}  # which are lowered


def test_generated_programs_agree(results):
    programs = [generate(i, dtype=np.float64, lengths=[1, 2, 3, 4]) for i in range(count_of(80))]
    calls = [(fn.quote(program, *program.args), program.args) for program in programs]
    for program, (quoted, args), found in zip(programs, calls, results(calls), strict=True):
        assert_agree(program, args, found, quoted(*args))


def test_generated_gradients_agree(results):
    options = {"dtype": np.float64, "lengths": [1, 2, 3], "special": False}
    programs = [generate(seed, **options) for seed in range(count_of(30))]
    calls = [(fn.quote(fn.gradient(x.total), x.args), [x.args]) for x in programs]
    assert_same(calls, results(calls), rtol=1e-8)


def test_loops_branches_and_odd_names_agree(results):
    calls = [(fn.quote(f, *args), args) for f, *args in PROGRAMS.values()]
    assert_same(calls, results(calls))


def test_each_function_of_numbers_is_right_at_the_edges(results):
    def everything(x):
        a, b, whole = lift(x[:, None]), lift(x), lift(np.arange(-3, 3))
        made = {op: apply(op, whole, lift(np.array(2**40 + 5, INT))) for op in OF_WHOLES}
        for op, rule in ELEMENTWISE.items():
            count = getattr(rule.value, "nin", 2 if op == "times" else 1)
            if op not in (*OF_WHOLES, "where", "floor_divide", "and", "or", "not"):
                made[op] = apply(op, *(a, b)[:count])
        return {op: traced(node) for op, node in made.items()}

    x = np.array([*ODD, 1, -1, 0.5, 2, -3, 1000, -800, 1e-9, 30.5, 1.7e308])
    quoted = fn.quote(everything, x)
    (found,) = results([(quoted, [x])], compile_them=True)
    for op, wanted in quoted(x).items():
        assert_allclose(found[op], wanted, rtol=1e-12, atol=1e-320, err_msg=op)


def test_the_whole_prelude_compiles_without_warnings(sbcl, tmp_path, monkeypatch):
    everything = lisp._needed(set(lisp._prelude()))
    monkeypatch.setattr(lisp, "_needed", lambda names: everything)
    f, *args = PROGRAMS["nested loops' gradient"]
    (tmp_path / "all.lisp").write_text(lisp.source(Exportable(fn.quote(f, *args))))
    assert sbcl('(strictly "all.lisp") (princ (length (predict 1)))') == "2"


def test_what_is_printed_is_read_by_sbcl(sbcl, tmp_path):
    quotes = [fn.quote(*program) for program in PROGRAMS.values()]
    text = "\n".join(f"{quoted}\n{quoted!r}" for quoted in quotes)
    (tmp_path / "quotes.txt").write_text(text, encoding="utf-8")
    code = """(with-open-file (in "quotes.txt" :external-format :utf-8)
                (loop for form = (read in nil) while form do (print (first form))))"""
    assert sbcl(code).split() == ["LAMBDA"] * 2 * len(quotes)


def test_a_file_records_its_names_checks_its_arguments_and_leaves_lisp_alone(sbcl, tmp_path):
    names = tuple(key for key in KEYS if isinstance(key, str))
    program = Exportable(
        fn.quote(lambda x: x + 1, np.ones(2, np.float32)), True, {(): names}, (1, True)
    )
    (tmp_path / "model.lisp").write_text(lisp.source(program), encoding="ascii")
    code = """(strictly "model.lisp")
        (dolist (name *columns*) (show (map 'vector #'char-code name)))
        (format t "~s ~s ~s~%" *classes* (predict '(1 1/2)) (+ 1/2 1/3))
        (princ (nth-value 1 (ignore-errors (predict #(1 2 3)))))"""
    *lines, values, error = sbcl(code).splitlines()
    assert (
        tuple("".join(chr(int(x)) for x in line.split("|")[1].split()) for line in lines) == names
    )
    assert values == "(1 T) #(2.0d0 1.5d0) 5/6"
    assert error == "Expected the shape (2), but got (3)."


def test_a_long_program_loads(results):
    v = [0.5] * 1500
    calls = [(fn.quote(lambda v: sum(np.sin(x) for x in v), v), [v])]
    assert_same(calls, results(calls, compile_them=True))


def test_a_file_holds_only_what_it_needs():
    text = lisp.source(Exportable(fn.quote(np.tanh, 1.0)))
    assert "(defun tanh " in text
    assert "softmax" not in text


def test_a_key_that_lisp_lacks_is_refused():
    with pytest.raises(TypeError, match="Fraction"):
        lisp.source(Exportable(fn.quote(lambda p: p, {Fraction(1, 3): 1.0})))


def test_a_users_primitive_is_refused_by_name():
    quoted = fn.quote(primitive(math.cbrt, lambda g, y, x: (g / (3 * y * y),)), 8.0)
    with pytest.raises(ValueError, match="cbrt"):
        lisp.source(Exportable(quoted))


@pytest.mark.parametrize("command", [["ecl", "--norc", "--shell"], ["clisp", "-norc"]])
def test_other_lisps_never_give_a_number_in_place_of_nan_or_infinity(command, tmp_path):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed.")
    functions = [np.sqrt, np.log, lambda x: np.log(x + 1), lambda x: 2 * np.arccos(2 * x) + 1]
    functions += [lambda x: np.tanh(x**0.5), lambda x: np.maximum(np.sqrt(x), 0)]
    functions += [lambda x: np.sum(np.log(x * np.arange(2.0))), lambda x: 0 / (x + 1)]
    sound = [lambda x: np.max(fn.softmax(x * np.arange(3))), lambda x: fn.uniform((1, x))]
    sound += [lambda x: np.where(x > 0, np.sqrt(x), 3.0), fn.gradient(lambda x: abs(x) ** 1.5)]
    for i, f in enumerate(functions + sound):
        fn.export(f, tmp_path / f"{i}.lisp", 1.0)
    (tmp_path / "run.lisp").write_text(
        f"""(dotimes (i {len(functions + sound)})
              (load (format nil "~a.lisp" i) :verbose nil)
              (let ((y (ignore-errors (funcall 'predict -1))))
                (if (realp y) (format t "~f~%" y) (format t "none~%"))))"""
    )
    done = subprocess.run([*command, "run.lisp"], cwd=tmp_path, capture_output=True, text=True)
    lines = done.stdout.split()
    assert lines[: len(functions)] == ["none"] * len(functions)
    assert_allclose(list(map(float, lines[len(functions) :])), [f(-1.0) for f in sound])
