"""One neuron learns the average of four grey squares, in three ways."""

import time
from functools import partial
from typing import Any

import numpy as np

import funcnet as fn
from funcnet.demos.talk import Talk

INPUT_LAYER = (0.2, 0.5, 0.4, 0.7)
HIDDEN_WEIGHTS = (0.98, -0.08, 0.27, 0.01)
AVERAGE_WEIGHTS = (0.25, 0.25, 0.25, 0.25)
THRESHOLD = 5e-5
DX = 1e-4
LEARNING_RATE = 0.1
TOLERANCE = 1e-6
MAX_STEPS = 1000


def one_neuron() -> None:
    average = fn.make_neuron(AVERAGE_WEIGHTS)
    print(f"The average of {INPUT_LAYER} is {average(INPUT_LAYER):.2f}")


def make_data(seed: int) -> Any:
    rectangles, averages = fn.rectangles(1000, seed=seed)
    for greys, average in zip(rectangles[:3], averages, strict=False):
        print(f"{greys.round(2)} -> {average:.4f}")
    print(f"... {len(rectangles):,} in all")
    return rectangles, averages


def model(rectangle: Any, weights: Any) -> Any:
    return np.dot(rectangle, weights)


def train(rectangles: Any, weights: Any) -> Any:
    return fn.mapcar(partial(model, weights=weights), rectangles)


def bad_weights(rectangles: Any, averages: Any) -> Any:
    def error(weights: Any) -> Any:
        return fn.mean_squared_error(train(rectangles, weights), averages)

    print(f"{HIDDEN_WEIGHTS} has error {error(HIDDEN_WEIGHTS):.6f}")
    return error


def random_layer(rng: np.random.Generator) -> Any:
    return rng.uniform(0, 1, 4)


def guess_roughly(error: Any) -> None:
    best = fn.random_search(error, random_layer, threshold=0.005)
    print(f"{best.round(4)} has error {error(best):.6f}")


def guess(data: Any) -> fn.Fit:
    return fn.randomised_train(
        fn.make_neuron, HIDDEN_WEIGHTS, *data, threshold=THRESHOLD
    )


def guess_well(data: Any) -> None:
    found = guess(data)
    print(f"{np.round(found.weights, 4)} has error {found.losses[-1]:.6f}")
    print(f"That is under {THRESHOLD:.5f}, after {found.steps:,} tries.")


def slopes(error: Any) -> None:
    print(np.round(fn.approx_gradient(error, HIDDEN_WEIGHTS, DX), 4))


def descend(error: Any) -> None:
    weights = fn.gradient_descent(
        error,
        HIDDEN_WEIGHTS,
        learning_rate=LEARNING_RATE,
        tolerance=TOLERANCE,
        max_steps=MAX_STEPS,
        dx=DX,
    )
    print(f"{np.round(weights, 6)} has error {error(weights):.1e}")


def race(data: Any) -> fn.Fit:
    problem = (fn.make_neuron, HIDDEN_WEIGHTS, data[0], data[1])
    trainers = {
        "randomised_train": partial(guess, data),
        "gradient_train": partial(fn.gradient_train, *problem, dx=DX),
        "fit": partial(fn.fit, *problem, epochs=30, optimizer=fn.sgd()),
    }
    print(f"{'':18}{'seconds':>8}{'tries or steps':>17}{'error':>10}")
    for name, trainer in trainers.items():
        started = time.perf_counter()
        result = trainer()
        spent = time.perf_counter() - started
        error = fn.mean_squared_error(result.predict(data[0]), data[1])
        print(f"{name:18}{spent:8.3f}{result.steps:17,}{error:10.1e}")
    return result


def run(talk: Talk) -> None:
    words = """A neuron is a closure: it remembers some numbers, its weights,
        and multiplies each input by one of them before adding up."""
    talk.step(words, one_neuron, using=[fn.make_neuron])
    words = """To learn the weights in place of being told them, it needs
        examples: rectangles of four grey squares, each with its average."""
    data = talk.step(words, make_data, talk.seed)
    words = """The error, or loss, is one number for how wrong some weights
        are: the mean of the squared misses over all the examples."""
    error = talk.step(words, bad_weights, *data, using=[model, train])
    words = """Random search is the simplest way to learn: guess weights until
        the error is under a threshold."""
    talk.step(words, guess_roughly, error, using=[random_layer])
    words = """A threshold a hundred times as strict takes millions of guesses,
        so this makes the same draws as compiled code."""
    talk.step(words, guess_well, data, using=[guess])
    words = """A secant slope is rise over run, and the gradient is one such
        slope for each weight: how the error changes if we nudge it."""
    talk.step(words, slopes, error, using=[fn.secant_slope])
    words = """Gradient descent steps against the gradient, by a small multiple
        called the learning rate, and recurs until the ground is flat."""
    talk.step(words, descend, error, using=[fn.gradient_descent])
    words = """A third trainer, fit, gets exact slopes from the closure's own
        formula, in passes over the examples called epochs."""
    talk.plot(
        "average-losses.png", fn.plot_losses, talk.step(words, race, data)
    )


if __name__ == "__main__":
    run(Talk())
