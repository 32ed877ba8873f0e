"""Forms and their text come back as closures."""

import math
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.symbolic.expression.loop import LOOP_OPS
from funcnet.symbolic.expression.primitives import PRIMITIVES
from funcnet.symbolic.lisp import reader
from funcnet.symbolic.lisp.table import NOTATIONS
from funcnet.symbolic.primitive import primitive
from funcnet.symbolic.trees import leaves
from funcnet.symbolic.unquote import unquote
from tests.generated import assert_agree, cases, generate
from tests.programs import KEYS, PROGRAMS

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_every_primitive_has_a_notation():
    assert set(NOTATIONS) == {*PRIMITIVES, *LOOP_OPS}


@cases(120)
def test_generated_programs_read_back(seed):
    program = generate(seed)
    quoted = fn.quote(program, *program.args)
    code = str(quoted) if seed % 2 else quoted.form
    assert_agree(program, program.args, unquote(code)(*program.args), quoted(*program.args))


@cases(50)
def test_generated_gradients_read_back(seed):
    program = generate(seed, dtype=np.float64, lengths=[1, 2, 3, 4])
    quoted = fn.quote(fn.gradient(program.total), program.args)
    for found, wanted in zip(unquote(str(quoted))(program.args), quoted(program.args), strict=True):
        assert_allclose(found, wanted, rtol=1e-9, atol=1e-12, strict=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_loops_branches_and_odd_names_read_back(name):
    f, *args = PROGRAMS[name]
    quoted = fn.quote(f, *args)
    for code in (quoted.form, str(quoted)):
        for found, wanted in zip(leaves(unquote(code)(*args)), leaves(quoted(*args)), strict=True):
            assert_allclose(found, wanted, rtol=1e-13, strict=True)


def test_keys_come_back_as_they_were():
    table = dict.fromkeys(KEYS, 1.0)
    assert unquote(str(fn.quote(lambda p: p, table)))(table) == table


def swapped(form, old, new):
    match form:
        case tuple():
            return tuple(swapped(part, old, new) for part in form)
    return new if form == old else form


def test_a_network_is_rewritten_as_data(run):
    weights, x = fn.random_weights([2, 4, 3]), np.array([0.3, -1])
    form = fn.quote(fn.network(fn.tanh, fn.softmax)(weights), x).form
    found = run(unquote(swapped(form, "tanh", "relu")), x)
    assert_allclose(found, fn.network(fn.relu, fn.softmax)(weights)(x))


def test_a_closure_takes_any_shapes_that_make_sense(run):
    f = unquote("(lambda (w x) (sum (tanh (@ x w)))) ; a comment")
    for w, x in [(np.ones(2), np.ones(2)), (np.ones((3, 2)), np.arange(12.0).reshape(4, 3))]:
        assert_allclose(run(f, w, x), np.tanh(x @ w).sum())
    assert f([1, 2], x=[3, -1]) == pytest.approx(math.tanh(1))


def test_a_closure_is_trained():
    line, x = unquote('(lambda (p x) (+ (* (entry p "k") x) 1))'), np.linspace(0, 1, 20)
    found = fn.least_squares(lambda p: lambda x: line(p, x), {"k": 0.0}, x, 3 * x + 1)
    assert found.weights["k"] == pytest.approx(3)


def test_loops_are_written_by_hand_and_differentiated(run):
    squares = unquote("(lambda (xs) (sum (fold (lambda (s x) (+ s (* x x))) 0 xs)))")
    xs = np.arange(6.0).reshape(3, 2)
    assert_array_equal(run(fn.gradient(squares), xs), 2 * xs)
    root = unquote(fn.quote(PROGRAMS["until"][0], 2.0).form)
    assert run(fn.gradient(root), 9.0) == pytest.approx(1 / 6)


def test_positions_are_checked(run):
    with pytest.raises(IndexError, match="got 7"):
        run(unquote("(lambda (v i) (take v (int64 i)))"), np.ones(3), 7.0)


def test_a_deep_expression_reads_back():
    quoted = fn.quote(lambda x: sum(np.sin(x + i) for i in range(1500)), 0.0)
    assert unquote(str(quoted))(1.0) == quoted(1.0)


def test_equal_quotes_are_equal_and_hash_alike():
    def quoted(last, x=1.0):
        return fn.quote(lambda x: x * np.array([1, 2, 3, 4, np.nan, last]) + last, x)

    one = quoted(0.5)
    assert len({one, quoted(0.5), pickle.loads(pickle.dumps(one))}) == 1
    assert len({one.form, quoted(0.5).form}) == 1
    assert one.form != quoted(0.25).form
    assert len({one, quoted(0.25), quoted(0.5, np.ones(6))}) == 3
    assert fn.quote(lambda x: x * 0.0, 1.0) != fn.quote(lambda x: x * -0.0, 1.0)


def test_a_users_primitive_prints_but_is_not_read_back():
    one, other = (
        fn.quote(primitive(f, lambda g, y, x: (g,)), 1.0) for f in (lambda x: x, lambda x: x + 1)
    )
    assert str(one) == str(other) == '(lambda (x1) (primitive "<lambda>" x1))'
    assert one != other
    with pytest.raises(ValueError, match=r"<lambda>.*column 14"):
        unquote(str(one))


def nested(depth, copies=1):
    form = "x"
    for _ in range(depth):
        form = ("+", *[form] * copies)
    return "lambda", ("x",), form


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("(lambda (x)\n  (+ x 1", r"never ends \(at line 2, column 3"),
        ("(lambda (x) x))", "closes nothing .*column 15"),
        ("(lambda (x) x) x", "'x' .*line 1, column 16"),
        ("", "none"),
        ("(lambda (x) (tanhh x))", "such as tanh, but got 'tanhh' .*column 13"),
        ("(lambda (x) (eval x))", "operator that funcnet knows"),
        ("(lambda (x) #.x)", "got # .*column 13"),
        ("(lambda (x) (+ x y))", "'y' .*column 18"),
        ("(lambda (x) (exp x x))", "arguments for exp"),
        ("(lambda (x) (sum x :axes 0))", "axes"),
        ("(lambda (t) t)", "name to bind"),
        ("(lambda (x X) x)", "more than case"),
        ('(lambda (x) "x)', "text that never ends"),
        ("(lambda (x) #2A((1 2) (3)))", "equal rows .*column 13"),
        ("(lambda (x) (captured '(6 2)))", r"\.form"),
        ("(lambda (x) (@ #(1 2) #(1 2 3)))", "@ can't take .*column 13"),
        ("(lambda (x) (zeros '(100000 100000)))", "4 GiB"),
        pytest.param("(" * 100_000, "200 deep.*column 201", id="deep text"),
        pytest.param(nested(5000), r"200 deep.*form\[2\]\[1\]", id="deep form"),
        (("lambda", ("x",), ("+", "x", print)), r"builtin_function.*form\[2\]\[2\]"),
    ],
)
def test_a_fault_is_an_error_with_its_position(code, message):
    with pytest.raises(fn.FormError, match=message):
        unquote(code)(1.0)


def test_the_limits_of_size_hold(monkeypatch):
    assert unquote(nested(reader.DEEPEST - 2))(2.0) == 2
    with pytest.raises(ValueError, match="50,000,000 characters"):
        unquote(" " * 50_000_001)
    monkeypatch.setattr("funcnet.symbolic.lisp.reader.MOST_PARTS", 1000)
    monkeypatch.setattr("funcnet.symbolic.lisp.values.MOST_PARTS", 1000)
    with pytest.raises(ValueError, match="parts"):
        unquote(nested(100, copies=2))
    with pytest.raises(ValueError, match="parts"):
        unquote(f"(lambda (x) (let* ({'(x (list x x))' * 60}) x))")(1.0)
