"""Dicts as inputs, targets and outputs."""

import pickle

import numpy as np
import pandas as pd
import pytest

import funcnet as fn
from funcnet.fitting import validation

rng = np.random.default_rng(0)
X = {"group": rng.integers(0, 2, 40), "size": rng.normal(size=(40, 2))}
Y = {"sum": X["size"].sum(axis=1) + X["group"], "label": X["group"]}
START = {"offsets": np.array([0.1, 0.3]), "slopes": np.array([0.5, 0.2])}


def model(w):
    return lambda x: {"sum": w["offsets"][x["group"]] + x["size"] @ w["slopes"]}


def loss(out, y):
    return np.mean((out["sum"] - y["sum"]) ** 2 * (1 + y["label"]))


def by_hand(w, x=X):
    return w["offsets"][x["group"]] + x["size"] @ w["slopes"]


def fitted(inputs=X, targets=Y, start=START, **options):
    return fn.fit(model, start, inputs, targets, **{"loss": loss, "epochs": 2} | options)


def test_an_objective_and_its_gradient(run):
    error, gaps = fn.objective(model, X, Y, loss), by_hand(START) - Y["sum"]
    assert run(error, START) == pytest.approx(np.mean(gaps**2 * (1 + Y["label"])))
    slopes = run(fn.gradient(error), START)["slopes"]
    assert slopes == pytest.approx(2 * (gaps * (1 + Y["label"])) @ X["size"] / 40)


@pytest.mark.parametrize("part", [1 << 20, 32])
def test_validation_and_sample_weights(monkeypatch, part):
    monkeypatch.setattr(validation, "_PART", part)
    counts, held_out = np.arange(40) % 3, ({key: X[key] for key in ("size", "group")}, Y)
    result = fitted(sample_weight=counts, validation=held_out, batch_size=None, epochs=1)
    each = (by_hand(START) - Y["sum"]) ** 2 * (1 + Y["label"])
    assert result.losses[0] == pytest.approx(np.average(each, weights=counts))
    assert result.validation_losses[0] == pytest.approx(loss({"sum": by_hand(result.weights)}, Y))


def test_predict_takes_one_example_or_rows_and_pickles():
    result = fitted()
    expected = by_hand(result.weights)
    for predict in (result.predict, pickle.loads(pickle.dumps(result)).predict):
        assert predict(X)["sum"] == pytest.approx(expected)
        one = {"size": list(X["size"][3]), "group": int(X["group"][3])}
        assert predict(one)["sum"] == pytest.approx(expected[3])
        assert predict({key: rows[:0] for key, rows in X.items()})["sum"].shape == (0,)
    many = {key: np.repeat(rows, 500, axis=0) for key, rows in X.items()}
    assert result.predict(many)["sum"][::500] == pytest.approx(expected)
    slope = fn.gradient(lambda size: result.predict({"group": 1, "size": size})["sum"])
    assert slope(np.ones(2)) == pytest.approx(result.weights["slopes"])
    assert result.predict.shape == {"group": (), "size": (2,)}


def test_a_frame_is_matched_by_name_as_a_part_and_after_saving(tmp_path):
    frame = pd.DataFrame(X["size"], columns=["a", "b"])
    given, turned = X | {"size": frame}, {"size": frame[["b", "a"]], "group": X["group"]}
    first = fitted(given)
    assert first.predict(turned)["sum"] == pytest.approx(by_hand(first.weights))
    fn.save(tmp_path / "state", first.state)
    resumed = fitted(turned, start=fn.load(tmp_path / "state"))
    assert np.array_equal(resumed.weights["slopes"], fitted(epochs=4).weights["slopes"])
    with pytest.raises(ValueError, match=r"columns \['a', 'b'\].*inputs\['size'\]"):
        first.predict(X | {"size": frame.rename(columns={"a": "c"})})


def test_the_plain_trainers_and_least_squares():
    options = {"loss": loss, "learning_rate": 0.2}
    descended = fn.gradient_train(model, START, X, Y, **options)
    guessed = fn.randomised_train(model, START, X, Y, loss=loss, threshold=0.1)
    solved = fn.least_squares(model, START, X, {"sum": Y["sum"]})
    assert descended.predict(X)["sum"] == pytest.approx(Y["sum"], abs=1e-4)
    assert loss(guessed.predict(X), Y) <= 0.1
    assert solved.weights["offsets"] == pytest.approx([0, 1], abs=1e-9)


def test_least_squares_weighs_each_output_by_its_own_sigma():
    t, y = np.arange(1.0, 4), {"b": [3.0, 6, 9], "a": [1.0, 2, 3]}
    both = lambda k: lambda x: {"a": k * x["t"], "b": k * x["t"]}  # noqa: E731
    result = fn.least_squares(both, 1.0, {"t": t}, y, sigma={"a": 1, "b": 2})
    assert result.weights == pytest.approx((1 + 3 / 4) / (1 + 1 / 4))
    low, high = result.band({"t": t})
    assert (low["b"] + high["b"]) / 2 == pytest.approx(result.weights * t)


def test_a_model_that_cannot_be_quoted_gets_whole_ids():
    prices = [2.0, 5.0]
    looked_up = lambda k: lambda x: k * prices[x["item"]] * float(x["n"])  # noqa: E731
    result = fn.least_squares(looked_up, 1.0, {"item": [0, 1, 1], "n": [1.0, 1, 2]}, [6, 15, 30])
    assert result.predict({"item": 0, "n": 2.0}) == pytest.approx(12)


def test_no_targets():
    distance, points = lambda w: lambda x: (x - w) ** 2, [1.0, 2, 6]
    options = {"epochs": 1, "optimizer": fn.sgd(0.5), "validation": (points, None)}
    result = fn.fit(distance, 0.0, points, None, sample_weight=[1, 1, 2], **options)
    assert result.weights == pytest.approx(15 / 4)
    assert result.validation_losses[0] == pytest.approx(np.mean((np.array(points) - 3.75) ** 2))
    assert fn.gradient_train(distance, 0.0, points, None).weights == pytest.approx(3, abs=1e-5)
    assert fn.least_squares(lambda w: lambda x: x - w, 0.0, points, None).weights == pytest.approx(
        3
    )


@pytest.mark.parametrize(
    ("f", "part", "expected"),
    [
        (lambda x: x / 255, np.uint8([255, 51]), [1, 0.2]),
        (lambda x: (x + x - 128) / 128, np.uint8([192, 0]), [2, -1]),
        (lambda x: x**-1, [2, 4], [0.5, 0.25]),
        (lambda x: x**6 / 2000.0**6, [2000, 4000], [1, 64]),
        (lambda x: x * 10**9 / 1e19, [10**10, 2 * 10**10], [1, 2]),
        (lambda x: x % 8, [2**62 + 1, 2**62 + 3], [1, 3]),
        (lambda x: x - 1.7e9, [1_700_000_001, 1_700_000_003], [1, 3]),
        (lambda x: x[1] - x[0], [[10**18, 10**18 + 1], [10**18, 10**18 + 5]], [1, 5]),
        (lambda x: np.where(~x, 1, 2), [True, False], [2, 1]),
    ],
)
def test_whole_parts_give_right_answers_under_float32(f, part, expected):
    scaled, one = lambda w: lambda x: w * f(x["part"]), np.float32(1)
    result = fn.fit(scaled, one, {"part": part}, expected, epochs=1, optimizer=fn.sgd(0))
    assert result.losses[0] < 1e-9
    assert fn.objective(scaled, {"part": part}, expected)(one) < 1e-9
    assert result.predict({"part": part}) == pytest.approx(expected)


def test_pixels_stay_in_float32_and_may_be_fractions_later():
    shade = lambda w: lambda x: w * x["image"].reshape(-1)[0] / 255  # noqa: E731
    images = {"image": np.full((4, 2, 2), 255, np.uint8)}
    predict = fn.fit(shade, np.float32(1), images, np.ones(4), epochs=1).predict
    assert predict(images).dtype == np.float32
    assert predict({"image": np.full((2, 2), 127.5)}) == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"inputs": X | {"size": X["size"][:5]}}, r"inputs\['group'\] has 40.*\['size'\] has 5"),
        ({"inputs": X | {"size": X["size"] * np.nan}}, r"inputs\['size'\], but row 0, column 0"),
        ({"inputs": X | {"group": ["a"] * 40}}, r"inputs\['group'\].*Encode text"),
        ({"inputs": X | {"group": np.full(40, 2**63, np.uint64)}}, r"2\*\*63 in inputs\['group'"),
        ({"inputs": {}}, "dict is empty"),
        ({"targets": Y | {"label": 1}}, r"row of targets\['label'\]"),
        ({"targets": Y | {"sum": np.ones((40, 1, 1))}}, "compares different rows"),
        ({"targets": None}, "no loss with targets=None"),
        ({"targets": None, "loss": fn.mean_squared_error}, r"one number.*dict of \['sum'\]"),
        ({"validation": ({"size": X["size"]}, Y)}, r"\['group', 'size'\], but got a dict of \['s"),
        ({"validation": (X, None)}, "validation targets as a dict"),
        ({"validation": (X | {"size": X["size"][:, 0]}, Y)}, r"\(\) in inputs\['size'\]"),
        ({"validation": (X | {"group": X["group"] / 2}, Y)}, r"validation inputs\['group'\].*0.5"),
    ],
)
def test_a_bad_part_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        fitted(**change)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (X["size"], r"dict of \['group', 'size'\]"),
        (X | {"group": 1}, r"in inputs\['group'\]. Give one example in every part"),
        (X | {"size": np.ones((40, 3))}, r"\(40, 3\) in inputs\['size'\]"),
        (X | {"group": [1]}, "equally many rows"),
        ({"group": 0.5, "size": [1, 2]}, r"whole numbers.* in inputs\['group'\], but one is 0.5"),
    ],
)
def test_predict_names_a_bad_part(given, message):
    with pytest.raises(ValueError, match=message):
        fitted().predict(given)


def test_a_whole_quantity_has_slopes_and_a_traced_id_is_checked(run):
    line = lambda w: lambda x: w[x["id"]] * (x["age"] + 1)  # noqa: E731
    options = {"epochs": 1, "optimizer": fn.sgd(0)}
    predict = fn.fit(line, np.array([2.0, 3]), {"id": [0], "age": [7]}, [1], **options).predict
    assert run(predict, {"id": 1, "age": 0.5}) == 4.5
    assert fn.gradient(lambda age: predict({"id": 1, "age": age}))(0.5) == 3
    with pytest.raises((ValueError, IndexError), match="whole"):
        run(predict, {"id": 0.5, "age": 1})


def test_a_scaler_takes_parts():
    scale = fn.make_scaler({"a": [1, 3], "b": [[0.0, 10], [2, 30]]})
    standard = scale({"b": [2, 10], "a": 3})
    assert (standard["a"], standard["b"].tolist()) == (1, [1, -1])
