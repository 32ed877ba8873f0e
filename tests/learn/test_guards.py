"""The guards hide nothing, and the formulas inside them are the program that runs."""

import doctest
import inspect
import pickle
import pydoc
import re
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from toolz import nth, pluck, take

import funcnet as fn
from funcnet.symbolic.trees import leaves

FUNCTIONS = [f for name in fn.__all__ if inspect.isfunction(f := getattr(fn, name))]
CORE = [f for f in FUNCTIONS if re.match(r"funcnet\.(nets|learn)\.", f.__module__)]
GUARDED = [f for f in CORE if f.__code__.co_name == "guarded"]
X, Y = fn.rectangles(20)
POINTS, ARMS = fn.spiral(6)
W = fn.random_weights([2, 4, 3])


def test_the_core_is_guarded():
    assert {fn.make_neuron, fn.huber, fn.secant_slope, fn.gradient_train} < set(GUARDED)


@pytest.mark.parametrize("f", GUARDED, ids=lambda f: f.__name__)
def test_tools_see_the_formula(f):
    formula = inspect.unwrap(f)
    assert pickle.loads(pickle.dumps(f)) is f
    assert f"def {f.__name__}(" in inspect.getsource(f)
    assert inspect.signature(f) == inspect.signature(formula)
    assert formula.__doc__.splitlines()[0] in pydoc.render_doc(f)
    for args, options in [([None] * 9, {}), ([], {"no_such_option": 1})]:
        with pytest.raises(TypeError, match=rf"^{f.__name__}\(\)"):
            f(*args, **options)


@pytest.mark.parametrize("f", [*GUARDED, fn.check_gradient, fn.spiral], ids=lambda f: f.__name__)
def test_help_explains_each_option(f):
    options = [p.name for p in inspect.signature(f).parameters.values() if p.default is not p.empty]
    assert [name for name in options if f"`{name}`" not in f.__doc__] == []


def numbers_in(x):
    if isinstance(x, (fn.Step, fn.Fit)):
        x = astuple(x) if isinstance(x, fn.Step) else (x.weights, x.losses)
    return np.concatenate([np.ravel(leaf) for leaf in leaves(x)]).astype(float)


@pytest.mark.parametrize("f", CORE, ids=lambda f: f.__name__)
def test_a_bare_formula_gives_the_numbers_of_its_doctests(f):
    def printed(version):
        names, shown = inspect.unwrap(f).__globals__ | {f.__name__: version}, []
        names["print"] = lambda *values: shown.append(values)
        for example in doctest.DocTestParser().get_examples(f.__doc__):
            exec(f"print({example.source})" if example.want else example.source, names)
        return numbers_in([x for x in leaves(shown) if x is not None and not callable(x)])

    assert_allclose(printed(inspect.unwrap(f)), printed(f), rtol=1e-14)


def bowl(v):
    return sum(np.sum((leaf - 3) ** 2) for leaf in leaves(v))


NEST = {"a": 1, "b": (2, [3.5, np.array([4.0, 5])])}
SCORES = [[1, -2, 3], (0, 5), 2, [[1, 2], [3, 4]]]
PAIRS = [([1, 2], (0, 5)), ([[1], [2]], [0, 5]), (1, 3), ([[1, 2]], [[0, 0]])]
ACTIVATIONS = fn.tanh, fn.relu, fn.leaky_relu, fn.sigmoid, fn.softplus, fn.gelu
CALLS = [
    *((f, lambda f: [f(z) for z in SCORES]) for f in ACTIVATIONS),
    (fn.softmax, lambda f: [f(z) for z in SCORES if z != 2]),
    *(
        (loss, lambda f: [f(*pair) for pair in PAIRS])
        for loss in (fn.mean_squared_error, fn.mean_absolute_error, fn.huber)
    ),
    (fn.cross_entropy, lambda f: [f([[0.2, 0.8], [1, 0]], y) for y in ([1, 0], [[1], [0]])]),
    (fn.cross_entropy, lambda f: [f((0.2, 0.8), y) for y in (1, (0, 1))]),
    (fn.binary_cross_entropy, lambda f: f([[0.2], [1]], (0, 1))),
    (fn.one_hot, lambda f: [f(2, 3), f((0, 1.0), 2), f([[1], [0]], 2)]),
    (fn.make_neuron, lambda f: [f((1, 2), 3, fn.relu)(x) for x in ((3, 4), [[3, 4], [5, -9]])]),
    (fn.make_layer, lambda f: [f([[1, 2], [3, 4]], fn.softmax)(x) for x in ((3,), [[3], [5]])]),
    (fn.network, lambda f: f(fn.tanh, fn.softmax)([w.tolist() for w in W])((1, 2))),
    *(
        (f, lambda f: f(2)(np.arange(8).reshape(2, 4, 1).tolist()))
        for f in (fn.windows, fn.max_pool)
    ),
    (fn.secant_slope, lambda f: f(lambda x: x**3, 1, 4)),
    (fn.approx_derivative, lambda f: [f(lambda x: x**3, 2, dx) for dx in (1, None)]),
    (fn.approx_gradient, lambda f: [f(bowl, v, 1e-4) for v in (NEST, [3, 7], np.array([3, 7]))]),
    (fn.update_parameters, lambda f: [f(NEST, NEST, 2), f(np.ones(2), [1, 2])]),
    (fn.gradient_descent, lambda f: [f(bowl, NEST), f(bowl, 0, max_steps=0)]),
    (fn.gradient_descent, lambda f: f(bowl, (0, 1), learning_rate=1.01, max_steps=5)),
    (fn.descent, lambda f: nth(5, f(bowl, NEST))),
    (fn.random_search, lambda f: f(bowl, lambda rng: rng.integers(9))),
    (fn.random_search, lambda f: f(bowl, lambda rng: rng.random(2), max_tries=99)),
    (fn.backprop_step, lambda f: f([w.tolist() for w in W], POINTS.tolist(), ARMS.tolist())),
    (fn.gradient_train, lambda f: f(fn.make_neuron, (0, 0, 0, 0), X.tolist(), Y, max_steps=3)),
    (fn.randomised_train, lambda f: f(fn.make_neuron, [0] * 4, X, Y.tolist(), max_tries=20)),
]


@pytest.mark.parametrize(("f", "call"), CALLS, ids=[f.__name__ for f, _ in CALLS])
def test_a_bare_formula_gives_the_same_answers_and_warnings(f, call):
    def outcome(version):
        with warnings.catch_warnings(record=True, action="always") as caught:
            return numbers_in(call(version)), [str(each.message) for each in caught]

    (bare, warned), (guarded, also_warned) = outcome(inspect.unwrap(f)), outcome(f)
    assert_allclose(bare, guarded, rtol=1e-14)
    assert warned == also_warned


def test_the_bare_search_uses_its_map_and_the_bare_descent_diverges():
    with ThreadPoolExecutor(1) as pool:
        mapped = []
        options = {"max_tries": 99, "map": lambda *args: mapped.append(1) or pool.map(*args)}
        assert inspect.unwrap(fn.random_search)(bowl, lambda rng: rng.integers(9), **options) == 3
    assert mapped
    with pytest.raises(fn.DivergenceError):
        inspect.unwrap(fn.gradient_descent)(bowl, 0, learning_rate=10)


def test_a_neuron_can_be_looked_into():
    neuron = fn.make_neuron([1, 2], 3)
    held = dict(zip(neuron.__code__.co_freevars, neuron.__closure__, strict=True))
    assert held["weights"].cell_contents.tolist() == [1, 2]
    assert "activation(bias + np.dot(inputs, weights))" in inspect.getsource(neuron)
    assert inspect.unwrap(neuron).__qualname__ == "make_neuron.<locals>.<lambda>"
    assert repr(pickle.loads(pickle.dumps(neuron))) == "make_neuron([1, 2], 3, identity)"


def test_tree_map_matches_nests():
    assert fn.tree_map(max, {"a": 1, "b": [2, 9]}, {"b": (5, 0), "a": 0}) == {"a": 1, "b": [5, 9]}
    for other in ([1], [1, [2]], {"a": 1}):
        with pytest.raises(ValueError, match="Keep the same tuples"):
            fn.tree_map(max, [1, 2], other)


def test_a_fold_of_backprop_steps_compiles():
    def trained(weights, batches, labels, rate):
        def step(w, x, y):
            return fn.backprop_step(w, x, y, learning_rate=rate).new_weights

        return fn.fold(step, weights, batches, labels)

    args = W, POINTS.reshape(3, 2, 2), ARMS.reshape(3, 2), 0.5
    assert_allclose(numbers_in(fn.compiled(trained, *args)(*args)), numbers_in(trained(*args)))


def test_a_descent_has_a_slope_by_its_learning_rate(run):
    def by_hand(rate):
        def step(v, _):
            return fn.update_parameters(v, fn.approx_gradient(bowl, v, 1e-3), rate)

        return fn.vector_length(fn.fold(step, {"a": 1.0, "b": np.ones(3)}, range(3)))

    def by_stream(rate):
        return fn.vector_length(nth(3, fn.descent(bowl, [1] * 4, learning_rate=rate, dx=1e-3)))

    for f in (by_hand, by_stream):  # each is 2 * (3 - 2 * (1 - 2 * rate) ** 3)
        assert_allclose(run(fn.gradient(f), 0.1), 24 * 0.8**2, rtol=1e-8)
    with pytest.raises(fn.TraceError, match="dx=1e-5"):
        fn.gradient(lambda x: fn.approx_derivative(np.sin, x))(1.0)


def test_the_losses_and_mapcar_take_iterators():
    neuron, rows = fn.make_neuron([1, 1]), [([1, 2], 3), ([3, 4], 9)]
    assert fn.mean_squared_error(map(neuron, pluck(0, rows)), pluck(1, rows)) == 2
    assert fn.cross_entropy(map(fn.softmax, [[0, 0]]), iter([1])) == np.log(2)
    assert fn.accuracy(map(fn.softmax, [[0, 1]]), iter([1])) == 1
    assert fn.mapcar(neuron, take(1, pluck(0, rows))).tolist() == [3]
    slope = fn.gradient(lambda w: fn.huber(map(fn.make_neuron(w), [[1, 2]]), [9]))([1, 1])
    assert slope == [-1, -2]


def formulas_run_by(call):
    entered, before = set(), sys.getprofile()
    sys.setprofile(lambda frame, *_: entered.add(frame.f_code))
    try:
        call()
    finally:
        sys.setprofile(before)
    return {f for f in CORE if inspect.unwrap(f).__code__ in entered}


@pytest.mark.parametrize("dx", [None, 1e-4])
def test_gradient_train_is_the_descent_over_the_secant(dx):
    run = formulas_run_by(
        lambda: fn.gradient_train(fn.make_neuron, [0] * 4, X, Y, tolerance=0.5, dx=dx)
    )
    assert run >= {fn.gradient_descent, fn.update_parameters, fn.approx_gradient, fn.secant_slope}


def test_randomised_train_is_the_search():
    run = formulas_run_by(lambda: fn.randomised_train(fn.make_neuron, [0] * 4, X, Y, threshold=0.1))
    assert run >= {fn.random_search, fn.make_neuron, fn.mean_squared_error}
