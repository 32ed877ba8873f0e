"""Models as people write them, against answers that are known in closed form."""

import numpy as np
import pytest

import funcnet as fn


def test_a_linear_variational_autoencoder_reaches_the_likelihood_of_probabilistic_pca():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(256, 1)) * [2, -1, 0.5] + rng.normal(0, 0.5, (256, 3))

    def autoencoder(w):
        def surprise(x):
            mean, spread = x @ w["encode"], np.exp(w["log_spread"])
            gaps = (x - (mean + spread * fn.noise()) * w["decode"]) / np.exp(w["log_noise"])
            divergence = (mean**2 + spread**2 - 1) / 2 - w["log_spread"]
            return np.sum(gaps**2 / 2 + w["log_noise"]) + divergence

        return surprise

    start = {"encode": np.full(3, 0.1), "decode": np.full(3, 0.1), "log_spread": 0, "log_noise": 0}
    fading = fn.adam(lambda step: 0.03 * 0.999**step)
    result = fn.fit(autoencoder, start, x, None, epochs=600, optimizer=fading)
    *small, large = np.linalg.eigvalsh(x.T @ x / len(x))
    least = (np.log(large) + 2 * np.log(np.mean(small)) + 3) / 2
    assert result.losses[-100:].mean() == pytest.approx(least, abs=0.02)
    assert np.exp(2 * result.weights["log_noise"]) == pytest.approx(np.mean(small), rel=0.03)


def test_a_mixture_density_net_finds_both_branches():
    rng = np.random.default_rng(0)
    t = rng.uniform(1, 2, 1000)
    y = np.where(rng.random(1000) < 0.3, -t, t) + rng.normal(0, 0.1, 1000)

    def mixture(w):
        def predict(t):
            scores, means, logs = fn.network(fn.tanh, fn.identity)(w)([t - 1.5]).reshape(3, 2)
            return {
                "share": fn.softmax(scores),
                "mean": means + np.array([-1, 1]),
                "spread": np.exp(logs) / 3,
            }

        return predict

    def surprise(out, y):
        bells = np.exp(-(((y[:, None] - out["mean"]) / out["spread"]) ** 2) / 2) / out["spread"]
        return -np.mean(np.log(np.sum(out["share"] * bells, axis=1)))

    start, fading = fn.random_weights([1, 8, 6]), fn.adam(lambda step: 0.01 * 0.999**step)
    found = fn.fit(mixture, start, t, y, loss=surprise, epochs=150, optimizer=fading).predict(1.3)
    assert found["share"] == pytest.approx([0.3, 0.7], abs=0.05)
    assert found["mean"] == pytest.approx([-1.3, 1.3], abs=0.03)
    assert found["spread"] == pytest.approx([0.1, 0.1], abs=0.02)


def test_a_recommender_with_two_kinds_of_id_fills_in_its_table():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(16, 2)) @ rng.normal(size=(2, 20))
    users, items = np.unravel_index(rng.permutation(320), truth.shape)
    accounts = 2**60 + users  # which no float tells apart

    def recommender(w):
        return lambda x: w["users"][x["account"] % 16] @ w["items"][x["item"]]

    def rows(part):
        return {"account": accounts[part], "item": items[part]}, truth[users[part], items[part]]

    start = {"users": rng.normal(0, 0.1, (16, 2)), "items": rng.normal(0, 0.1, (20, 2))}
    start = {name: table.astype(np.float32) for name, table in start.items()}
    seen, unseen = rows(slice(256)), rows(slice(256, None))
    result = fn.fit(
        recommender, start, *seen, epochs=300, optimizer=fn.adam(0.01), validation=unseen
    )
    assert result.predict(unseen[0]) == pytest.approx(unseen[1], abs=0.03)
    assert result.validation_losses[-1] < 1e-3
