"""Lisp as people write it has SBCL's meaning, and is traced like any closure."""

import math
import os
import pickle
import random
import re
import shutil
import subprocess
from fractions import Fraction
from functools import reduce
from operator import add, mul

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn
from funcnet import unquote
from tests.generated import cases
from tests.generated_lisp import lisp_program

NETWORK = """
;;; A neuron learns to average.
(defparameter *rate* 0.5 "The learning rate.")
(defun make-neuron (weights)
  "A closure over WEIGHTS."
  (lambda (inputs) (reduce #'+ (mapcar #'* inputs weights))))
(defun mean-squared-error (predicted expected)
  (/ (reduce #'+ (mapcar (lambda (p e) (expt (- p e) 2)) predicted expected)) (length expected)))
(defun error-of (rows targets)
  (lambda (weights) (mean-squared-error (mapcar (make-neuron weights) rows) targets)))
(defun secant-slope (f xmin xmax) (/ (- (funcall f xmax) (funcall f xmin)) (- xmax xmin)))
(defun approx-gradient (f v &optional (dx 1e-4))
  (labels ((slopes (before after)
             (when after
               (cons (secant-slope (lambda (x) (funcall f (append before (cons x (rest after)))))
                                   (- (first after) dx)
                                   (+ (first after) dx))
                     (slopes (append before (list (first after))) (rest after))))))
    (slopes nil v)))
(defun gradient-descent (f start &key (max-steps 1000) (rate *rate*))
  (labels ((descend (v steps)
             (if (>= steps max-steps)
                 v
                 (descend (mapcar (lambda (w g) (- w (* rate g))) v (approx-gradient f v))
                          (1+ steps)))))
    (descend start 0)))
"""
ROWS, TARGETS = [[0.2, 0.5], [0.9, 0.1], [0.4, 0.4]], [0.35, 0.5, 0.4]


@pytest.fixture
def sbcl(tmp_path):
    """`sbcl(texts)` gives the value of each, read back as a number or a list of numbers."""
    if not shutil.which("sbcl"):
        pytest.skip("SBCL is not installed.")

    def run(texts):
        start = (
            "(setf *read-default-float-format* 'double-float sb-ext:*evaluator-mode* :interpret)"
        )
        lines = (f'(format t "~a~%" (progn {text}))' for text in texts)
        (tmp_path / "run.lisp").write_text("\n".join([start, "(setf *print-pretty* nil)", *lines]))
        done = subprocess.run(["sbcl", "--script", tmp_path / "run.lisp"], capture_output=True)
        assert not done.returncode, done.stderr[:1000]
        return [unquote(f"'{line}") for line in done.stdout.decode().splitlines()]

    return run


def test_a_pasted_network_gives_the_numbers_of_sbcl(sbcl):
    text = NETWORK + "(gradient-descent (error-of '((.2 .5) (.9 .1) (.4 .4)) '(.35 .5 .4)) '(1 0))"
    assert_allclose(unquote(text), *sbcl([text]), rtol=1e-12)
    assert_allclose(unquote(text), 0.5)


def test_generated_programs_give_the_values_of_sbcl_plain_and_traced(sbcl):
    texts = list(map(lisp_program, range(int(300 * float(os.environ.get("FUNCNET_CASES", 1))))))
    values = sbcl([f"{text} (list (main 3/4) (main 0.3))" for text in texts])
    traced = 0
    for text, (exact, rounded) in zip(texts, values, strict=True):
        found = (main := unquote(text))(Fraction(3, 4))
        assert found == (exact if type(found) is not float else pytest.approx(exact)), text
        assert main(0.3) == pytest.approx(rounded), text
        try:
            assert fn.quote(main, 9.0)(0.3) == pytest.approx(rounded), text
            traced += 1
        except fn.TraceError:
            continue
    assert traced > 0.95 * len(texts)


@pytest.mark.parametrize("kind", [list, tuple, np.array])
def test_it_is_differentiated_and_compiled_on_any_sequence(run, kind):
    error = unquote(NETWORK + "#'error-of")(kind([kind(row) for row in ROWS]), kind(TARGETS))
    wanted = fn.value_and_gradient(fn.objective(fn.make_neuron, ROWS, TARGETS))([1.0, 0.0])
    value, slopes = run(fn.value_and_gradient(error), kind([1.0, 0.0]))
    assert_allclose([value, error(kind([1, 0])), *slopes], [wanted[0], wanted[0], *wanted[1]])


def test_it_trains_as_the_same_closure_in_python_does():
    def make_neuron(weights):
        return lambda inputs: reduce(add, map(mul, inputs, weights))

    models = pickle.loads(pickle.dumps(unquote(NETWORK + "#'make-neuron"))), make_neuron
    ours, theirs = (fn.fit(f, [0.0] * 4, *fn.rectangles(99), epochs=9).weights for f in models)
    assert_allclose(ours, theirs)
    assert pickle.loads(pickle.dumps(models[0]([1, 2])))([3, 4]) == 11


def test_each_choice_merges_its_own_paths(run):
    relu = unquote("(lambda (zs) (mapcar (lambda (z) (cond ((> z 9) 9) ((> z 0) z) (t 0))) zs))")
    for zs in (np.arange(-8.0, 12), list(range(-8, 12))):
        assert_allclose(run(relu, zs), np.clip(zs, 0, 9))
    pick = unquote("(lambda (x) (funcall (if (> x 0) #'sin #'cos) (length (when (> x 1) '(1)))))")
    assert [run(pick, x) for x in (-1.0, 2.0)] == [1, math.sin(1)]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("(* 2 6 (expt 10 23))", 12 * 10**23),
        ("(list (not 0) (null '()) (if '() 1 2) (or (< 2 0) 2) (and))", (False, True, 2, 2, True)),
        (
            "(list (/ 6 4) (/ 6 3) (expt 2 -2) (float 1/4))",
            (Fraction(3, 2), 2, Fraction(1, 4), 0.25),
        ),
        ("(list (< 1 2 2) (<= 1 2 2) (/= 1 2 1) (max 1 7/2 3))", (False, True, False, 3.5)),
        ("(defvar *k* 1) (defun k () *k*) (list (let ((*k* 2)) (k)) (k))", (2, 1)),
        ("(defvar *k* 1) (defvar *k* 2) *k*", 1),
        ("(defun sum (xs) (apply '+ xs)) #| its own |# (sum #(1 2 3))", 6),
        ("(defun f (x y) (declare (ignore y)) x) (f 1 2)", 1),
        ("(funcall (gradient (lambda (v) (* (car v) (nth 1 v)))) '(1/2 3))", (3, 0.5)),
        ("(defun f (n) (if (= n 0) 0 (+ n (f (- n 1))))) (f 3000)", 4501500),
        ("(defun f (n) (cond ((= n 0) t) (t (and n (funcall #'f (1- n)))))) (f 20000)", True),
    ],
)
def test_a_text_has_lisps_meaning(text, value):
    assert unquote(text) == value


def test_so_has_a_traced_one(run):
    assert run(unquote("(lambda (x) (* x 6 (expt 10 23)))"), 2.0) == pytest.approx(1.2e24)
    assert run(unquote("(lambda (x) (or (< x 0) x))"), 2.0) == 2
    assert not run(unquote("(lambda (x) (not x))"), 0.0)
    both = unquote("(lambda (x v) (list (and (< x 0) (< v 0)) (or (< v 0) (not (< x 0)))))")
    assert np.array(run(both, 1.0, np.array([-1.0, 1]))).tolist() == [[False] * 2, [True] * 2]


def test_python_passes_optional_and_keyword_arguments():
    f = unquote("(lambda (x &optional (y 2) &key (learning-rate (* x y))) (+ x learning-rate))")
    assert [f(1), f(1, 3), f(1, 3, learning_rate=9), f(1, learning_rate=9)] == [3, 4, 10, 10]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("(defun f (x)\n  (setf x 1))", "setf, which assigns.*line 2, column 3"),
        ("(loop for i below 3 sum i)", "loop, which is for loops"),
        ("(defmacro m () 1)", "defmacro"),
        ('(format t "hi")', "format, which is input or output"),
        ("(lett ((x 1)) x)", "such as let"),
        ("(case 1 (1 2))", "funcnet knows, but got 'case'"),
        ("(let (x 1) x)", r"binding.*column 1"),
        ("(if 1)", r"\(if test then else\)"),
        ("(lambda (&rest xs) xs)", "&rest.*column 10"),
        ("(defun f (x) x)\n(f 1 2)", "1 argument, but got 1 2.*line 2, column 1"),
        ("(funcall (lambda (&key a) a) :b 1)", ":a, but got :b"),
        ("(+ 1 (car 5))", "Expected a list, but got 5.*column 6"),
        ("(+ 1 (car nil))", "numbers for \\+"),
        ("(mapcar 5 '(1))", "Expected a function"),
        ("(/ 1 0)", "by zero"),
        ("(if (< #(1 2) 2) 1 2)", "where.*column 5"),
        ("(lambda () (defun f () 1))", "top level"),
        ("(f) (defun f () 1)", "defined by now"),
        ("(expt 7 (expt 10 9))", "1,000,000 bits"),
        ("(defun f (x) (f (* x x))) (f 3)", "1,000,000 bits"),
        ("(defun f (x) (f (append x x))) (f '(1))", "2,000,000 parts"),
        ("(defun f (x) (1+ (f x))) (f 1)", "tail call"),
    ],
)
def test_a_fault_is_named_and_placed(text, message):
    with pytest.raises(fn.FormError, match=message) as caught:
        unquote(text)
    assert str(caught.value).count("(at line") == 1


def test_a_recursion_that_ends_on_a_traced_number_has_a_gradient_but_is_not_compiled():
    halve = unquote("(defun halve (x) (if (< x 1) x (halve (/ x 2))))")
    assert fn.gradient(halve)(5.0) == 1 / 8
    with pytest.raises(fn.TraceError, match="count its steps"):
        fn.quote(halve, 5.0)


def test_deep_folds_whose_states_widen_are_refused():
    text = reduce(lambda inner, _: f"(fold (lambda (s) (+ s {inner})) 0 :turns 1)", range(25), "x")
    with pytest.raises(fn.FormError, match=r"such as 0\.0"):
        unquote(f"(lambda (x) {text})")(1.5)


@cases(300)
def test_a_damaged_text_gives_a_value_or_an_error_with_its_place(seed):
    rng = random.Random(seed)
    tokens = re.findall(
        r"[()]|[^\s()]+", lisp_program(seed % 50).replace("(<= n 0)", "t") + " (main 1)"
    )
    odd = re.split(" ", r"""( ) ' #' #( #2A( " ; ` , . &key :k 1/0 1e999 nil t é #\a | if sum""")
    for _ in range(rng.randint(1, 3)):
        i = rng.randrange(len(tokens))
        tokens[i : i + rng.randrange(2)] = [rng.choice(rng.choice([odd, tokens]))] * rng.randrange(
            2
        )
    try:
        unquote(" ".join(tokens))
    except fn.FormError as error:
        assert "(at line 1, column" in str(error)


@pytest.mark.parametrize(
    ("f", "body"),
    [
        (lambda x: x * x * x, "(* 3 (expt x 2))"),
        (lambda x: 3 * x**2 + 2 * x + 1, "(+ (* 6 x) 2)"),
        (lambda x: x**4 - x * x * 5 + x, "(+ (- (* 4 (expt x 3)) (* 10 x)) 1)"),
        (lambda x: np.sin(x * x), "(* 2 (* x (cos (* x x))))"),
    ],
)
def test_a_derivative_reads_as_in_a_textbook(f, body):
    assert str(fn.quote(fn.gradient(f), 1.0)) == f"(lambda (x) {body})"


def test_a_smooth_derivative_runs_in_sbcl_just_as_printed(sbcl):
    def smooth(seed):
        a, b, c = random.Random(seed).choices([-3, -1, 0.5, 2], k=3)
        f, g = random.Random(seed).choices([np.sin, np.cos, np.exp, np.tanh, np.square], k=2)
        return lambda x: f(a * x * x + b * x) * g((x + c) ** 3 / 9) + (x * x - a) * x * x

    slopes = [fn.gradient(smooth(seed)) for seed in range(30)]
    slopes += map(fn.gradient, slopes[:10])
    found = sbcl([f"({fn.quote(f, 1.0)} 0.7)" for f in slopes])
    assert_allclose(found, [f(0.7) for f in slopes], rtol=1e-12)
    assert_allclose(found[:30], [fn.approx_derivative(smooth(k), 0.7) for k in range(30)], 1e-6)


def test_times_stays_where_a_zero_can_meet_an_infinity(run):
    assert run(fn.gradient(lambda x: np.exp(-np.exp(x))), 800.0) == 0
    assert run(fn.gradient(lambda w: np.exp(w * np.array([-np.inf, 0])).sum()), 1.0) == 0
    assert run(fn.gradient(lambda x: x * ((x + 1e17) - 1e17)), 1.0) == 1


def test_long_chains_of_choices_take_no_stack():
    assert fn.unquote(f"(cond {'((< 2 1) 0) ' * 3000} (7))") == 7
    assert fn.unquote(f"(or {'t ' * 3000})") is True
