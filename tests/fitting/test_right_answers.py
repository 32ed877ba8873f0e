"""Programs that could go wrong in silence get the right answer, or an error."""

import datetime
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn

X, Y = fn.rectangles(40)
IDS = 10**8 + np.arange(64)
TABLE = np.arange(64, dtype=np.float32)


def train(model=fn.make_neuron, weights=(0.1, 0.2, 0.3, 0.4), x=X, y=Y, **options):
    return fn.fit(model, weights, x, y, **{"epochs": 3} | options)


@pytest.mark.parametrize(
    ("index", "ids"),
    [
        (lambda i: i % 8, IDS),
        (lambda i: i.astype(int) % 8, IDS.astype(float)),
        (lambda i: i - 10**8, IDS),
        (lambda i: i // 2 - 5 * 10**7, IDS),
        (lambda i: i * 2654435761 % 61, np.arange(64)),
    ],
)
def test_ids_are_exact_under_float32_weights(index, ids, run):
    def model(w):
        return lambda i: w[index(i)]

    y, start = index(ids), np.zeros_like(TABLE)
    result = train(model, start, ids, y, epochs=60, optimizer=fn.sgd(3), validation=(ids, y))
    assert result.weights.dtype == result.predict(ids).dtype == np.float32
    assert_allclose(result.predict(ids), y, atol=1e-3)
    assert_allclose(result.predict(ids[3]), y[3], atol=1e-3)
    assert result.validation_losses[-1] < 1e-6
    assert run(fn.objective(model, ids, y), TABLE) == 0


def test_ids_met_only_in_predict_are_exact_and_those_beyond_float64_are_refused():
    def model(w):
        return lambda i: w[i % 8]

    predict = pickle.loads(pickle.dumps(train(model, TABLE, range(8), range(8)).predict))
    assert_array_equal(predict(IDS), IDS % 8)
    huge = IDS + 2**60
    for call in (
        lambda: predict(huge),
        lambda: train(model, TABLE, huge, IDS % 8),
        lambda: train(model, TABLE, IDS, IDS % 8, validation=(huge, IDS % 8)),
        lambda: train(lambda w: lambda i: w[i * 2654435761 % 8], TABLE, IDS, IDS % 8),
        lambda: fn.objective(model, huge, IDS % 8)(TABLE.astype(float)),
    ):
        with pytest.raises(ValueError, match=r"below 2\*\*53"):
            call()


def test_float32_weights_keep_everything_in_float32():
    shift = np.linspace(0, 1, 4)

    def model(w):
        return lambda x: (x + shift) @ w * np.sqrt(2.0)

    def loss(predicted, expected):
        assert predicted.dtype == expected.dtype == np.float32
        return np.mean((predicted - expected) ** 2)

    result = train(model, TABLE[:4], loss=loss, validation=(X, Y), clip=1)
    assert result.predict(X).dtype == result.predict(X[0]).dtype == np.float32
    assert fn.objective(model, X, Y, loss)(TABLE[:4]).dtype == np.float32
    assert fn.gradient(fn.objective(model, X, Y, loss))(TABLE[:4]).dtype == np.float32


@pytest.mark.parametrize(
    "loss",
    [
        lambda p, t: np.sqrt(np.mean((p - t) ** 2)),
        lambda p, t: 1 - 2 * np.sum(p * t) / (np.sum(p) + np.sum(t) + 1),
        lambda p, t: np.mean((p - t) ** 2) + 0.01 * np.var(p),
    ],
    ids=["root mean square", "Dice", "variance"],
)
def test_a_loss_that_is_no_mean_takes_only_equal_sample_weights(loss):
    equal = train(loss=loss, sample_weight=np.full(40, 3))
    assert equal.weights == train(loss=loss).weights
    with pytest.raises(ValueError, match="mean over rows"):
        train(weights=[0.0] * 4, loss=loss, sample_weight=np.arange(40))


def test_a_loss_may_take_the_only_row_of_its_batch():
    own = train(loss=lambda p, t: (p[0] - t[0]) ** 2, batch_size=1)
    assert_allclose(own.weights, train(batch_size=1).weights)


def test_a_users_own_mean_takes_sample_weights():
    own, ours = (
        train(loss=loss, sample_weight=np.arange(40))
        for loss in (lambda p, t: np.sum((p - t) ** 2) / len(p), fn.mean_squared_error)
    )
    assert_allclose(own.weights, ours.weights)


@pytest.mark.parametrize(
    "outputs", [lambda x, w: (x @ w, w[0]), lambda x, w: (x * w, w), lambda x, w: (x @ w, w)]
)
@pytest.mark.parametrize("pick", [lambda out: (out[0], out[1]), lambda out: out])
def test_several_outputs_are_not_mistaken_for_rows(outputs, pick):
    def loss(out, expected):
        first, second = pick(out)
        return np.mean(first) + np.mean(second) - np.mean(expected)

    with pytest.raises(ValueError, match="Return a dict"):
        train(lambda w: lambda x: outputs(x, w), np.ones(4), loss=loss)


@pytest.mark.parametrize("sample_weight", [None, np.arange(40)])
def test_outputs_may_be_a_dict_and_a_tuple_of_numbers_is_a_vector(sample_weight):
    def both(outputs, mean, spread):
        def loss(out, y):
            return np.mean(((mean(out) - y) / spread(out)) ** 2 + 2 * np.log(spread(out)))

        def model(w):
            return lambda x: outputs(x @ w, np.exp(w[0]))

        return train(model, np.ones(4), loss=loss, validation=(X, Y), sample_weight=sample_weight)

    named = both(lambda a, b: {"a": a, "b": b}, lambda out: out["a"], lambda out: out["b"])
    plain = both(lambda a, b: (a, b), lambda out: out[:, 0], lambda out: out[:, 1])
    assert_allclose(named.validation_losses, plain.validation_losses)
    for x in (X, X[0], X[:0]):
        assert_allclose(np.stack([*named.predict(x).values()], axis=-1), plain.predict(x))


@pytest.mark.parametrize("optimizer", [fn.sgd(0.01), fn.adam(0.01)], ids=["sgd", "adam"])
def test_clipping_huge_gradients_in_float32_trains_as_in_float64(optimizer):
    single, double = (
        train(weights=np.ones(4, dtype), x=1.7e9 + X, clip=1, optimizer=optimizer).weights
        for dtype in (np.float32, float)
    )
    assert double.max() < 0.98
    assert_allclose(single, double, rtol=1e-5)


def test_adam_moves_though_a_gradients_square_would_overflow():
    single, double = (
        train(weights=np.ones(4, dtype), x=1e12 + X).weights for dtype in (np.float32, float)
    )
    assert_allclose(1 - single, 1 - double, rtol=0.01)


NET, START = fn.network(fn.tanh, fn.identity), fn.random_weights([4, 3, 1])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"model": lambda w: NET(START)}, r"doesn't depend.*lambda w: net\(w\)"),
        ({"model": lambda w: NET(START), "penalty": lambda w: np.sum(w[0])}, "doesn't depend"),
        ({"model": fn.network(fn.tanh, fn.softmax)}, "doesn't depend.*sigmoid"),
        ({"loss": lambda p, t: np.mean(t)}, "doesn't depend"),
        ({"loss": lambda p, t: np.mean(np.round(p) != t)}, "no slope"),
        ({"model": NET(START)}, r"in place of net\(weights\)"),
        ({"model": fn.make_neuron([1] * 4), "weights": [1] * 4}, r"in place of net\(weights\)"),
        ({"learning_rate": 0.1}, r"optimizer=adam\(0.1\)"),
        ({"model": lambda w: lambda x: {"a": NET(w)(x)}}, "loss of your own"),
        ({"model": lambda w: lambda x: None}, "Add a `return`"),
        ({"max_steps": 5}, "epochs=5"),
        ({"batchsize": 5}, "takes .*batch_size"),
    ],
)
def test_a_slip_gets_the_right_call(arguments, words):
    with pytest.raises((ValueError, TypeError), match=words):
        train(**{"model": NET, "weights": START} | arguments)


DAYS = [datetime.datetime(2020, 1, day) for day in (1, 2)]


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("when", [DAYS, [d.date() for d in DAYS], [d - DAYS[0] for d in DAYS]])
def test_a_column_of_dates_is_named(library, when):
    frame = pytest.importorskip(library).DataFrame
    dated, plain = (frame({"size": [1.0, 2.0], "when": x}) for x in (when, [0.0, 1.0]))
    with pytest.raises(ValueError, match=r"'when'.*Convert dates"):
        train(weights=[0, 0], x=dated, y=[1, 2])
    with pytest.raises(ValueError, match=r"'when'.*Convert dates"):
        train(weights=[0, 0], x=plain, y=[1, 2]).predict(dated)
    with pytest.raises(ValueError, match=r"targets.*Convert dates"):
        train(weights=[0, 0], x=plain, y=dated["when"])


@pytest.mark.parametrize("form", [np.asarray, list, pd.Series])
def test_nanoseconds_are_not_taken_for_numbers(form):
    with pytest.raises(ValueError, match="Convert dates"):
        train(weights=[0], x=form(np.array(DAYS, "datetime64[ns]")), y=[1, 2])


def test_results_print_as_one_short_line():
    result = train(NET, START, validation=(X, Y))
    losses = f"loss={result.losses[-1]:.4g}, validation_loss={result.validation_losses[-1]:.4g}"
    assert repr(result) == f"Fit(weights=<19 float64 numbers>, {losses}, steps=6)"
    assert repr(result.state) == f"State(epoch=3, step=6, {losses}, best_epoch=3)"


def test_predict_can_be_differentiated_and_compiled(run):
    result = train(weights=np.arange(4.0))
    assert_allclose(run(fn.gradient(result.predict), X[0]), result.weights)
    slopes = run(fn.gradient(lambda rows: np.sum(result.predict(rows))), X[:3])
    assert_allclose(slopes, [result.weights] * 3)
    assert_allclose(run(lambda a: result.predict([a, 0, 0, a]), 2.0), result.predict([2, 0, 0, 2]))


def test_large_whole_numbers_that_are_no_ids_are_cast():
    def model(w):
        return lambda x: w[0] * np.where(x > 0, x, 0) / 1e8

    result = train(model, TABLE[1:2], IDS, IDS * 0, validation=(IDS, IDS * 0))
    assert result.predict(IDS[0]).dtype == np.float32
    assert_allclose(result.predict(IDS[0]), result.weights[0], rtol=1e-6)
