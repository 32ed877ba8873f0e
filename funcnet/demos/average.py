"""One neuron learns the average of four grey squares, in three ways."""

import time
from functools import partial
from typing import Any

import numpy as np
from toolz import iterate, pipe, take

import funcnet as fn
from funcnet.demos.talk import Talk
from funcnet.learn.convergence import ran_out
from funcnet.learn.descent import lowest, trampoline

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
    print(average)


def make_data(seed: int) -> Any:
    rectangles, averages = fn.rectangles(1000, seed=seed)
    for greys, average in take(3, zip(rectangles, averages, strict=True)):
        print(f"{greys.round(2)} -> {average:.4f}")
    print(f"... {len(rectangles):,} in all")
    return rectangles, averages


def bad_weights(rectangles: Any, averages: Any) -> Any:
    def error(weights: Any) -> Any:
        predicted: Any = fn.mapcar(fn.make_neuron(weights), rectangles)
        return fn.mean_squared_error(predicted, averages)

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
    found: Any = guess(data)
    print(f"{np.round(found.weights, 4)} has error {found.losses[-1]:.6f}")
    print(f"That is under {THRESHOLD:.5f}, after {found.steps:,} tries.")


def slopes(error: Any) -> None:
    def by_first_weight(w: float) -> Any:
        return error((w, *HIDDEN_WEIGHTS[1:]))

    w = HIDDEN_WEIGHTS[0]
    print(round(fn.secant_slope(by_first_weight, w - DX, w + DX), 4))
    print(np.round(fn.approx_gradient(error, HIDDEN_WEIGHTS, DX), 4))


def first_steps(error: Any) -> None:
    def step(weights: Any) -> Any:
        grad = fn.approx_gradient(error, weights, DX)
        return fn.update_parameters(weights, grad, LEARNING_RATE)

    for weights in take(4, iterate(step, HIDDEN_WEIGHTS)):
        print(f"{np.round(weights, 4)} has error {error(weights):.6f}")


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


def race(data: Any) -> None:
    problem = (fn.make_neuron, HIDDEN_WEIGHTS, data[0], data[1])
    for name, trainer in {
        "randomised_train": partial(guess, data),
        "gradient_train": partial(fn.gradient_train, *problem, dx=DX),
        "fit": partial(fn.fit, *problem, epochs=30, optimizer=fn.sgd()),
    }.items():
        started = time.perf_counter()
        result = trainer()
        seconds = time.perf_counter() - started
        error = fn.mean_squared_error(result.predict(data[0]), data[1])
        print(f"{name:17}{seconds:6.3f} s{result.steps:11,}{error:9.1e}")


def relay(x: Any, y: Any) -> None:
    model = fn.make_neuron
    result = pipe(
        HIDDEN_WEIGHTS,
        lambda w: fn.randomised_train(model, w, x, y, threshold=0.005),
        lambda w: fn.gradient_train(model, w, x, y, tolerance=0.001),
        lambda w: fn.fit(model, w, x, y, epochs=30, optimizer=fn.sgd()),
    )
    print(np.round(result.weights, 6))


def draw_secants(error: Any, ax: Any) -> None:
    """Draw secants of shrinking run, and the tangent that they close in on."""

    def by_first_weight(w: float) -> Any:
        return error((w, *HIDDEN_WEIGHTS[1:]))

    w, along = HIDDEN_WEIGHTS[0], np.linspace(0.4, 2.1, 60)
    ax.plot(along, list(map(by_first_weight, along)), "k", lw=2, label="error")
    for run in 1, 0.5, 0.2:
        ends = [(x, by_first_weight(x)) for x in (w, w + run)]
        slope = fn.secant_slope(by_first_weight, w, w + run)
        label = f"secant, run {run}: slope {slope:.2f}"
        (dots,) = ax.plot(*np.transpose(ends), "o", zorder=3)
        ax.axline(*ends, color=dots.get_color(), lw=1, label=label)
    slope = fn.secant_slope(by_first_weight, w - DX, w + DX)
    label = f"tangent: slope {slope:.2f}"
    ax.axline(ends[0], slope=slope, color="C3", ls="--", label=label)
    ax.set(xlabel="first weight", ylabel="error")
    ax.set_title("A secant closes in on the tangent")
    ax.legend()


def draw_descent(error: Any, ax: Any) -> None:
    """Draw a descent by the first two weights, on the error's contours."""

    def by_two_weights(pair: Any) -> Any:
        return error((*pair, *AVERAGE_WEIGHTS[2:]))

    def step(pair: Any) -> Any:
        grad = fn.approx_gradient(by_two_weights, pair, DX)
        return fn.update_parameters(pair, grad, LEARNING_RATE)

    across, up = np.linspace(-0.2, 1.1, 50), np.linspace(-0.4, 0.6, 40)
    heights = [[by_two_weights((a, b)) for a in across] for b in up]
    levels = 0.001 * 2.0 ** np.arange(9)
    contours = ax.contour(across, up, heights, levels, colors="0.6")
    contours.clabel(levels[3:], fmt="%g", fontsize=8, colors="0.3")
    path = list(take(300, iterate(step, HIDDEN_WEIGHTS[:2])))
    ax.plot(*np.transpose(path), ".-", label="a dot for each step")
    ax.plot(*path[0], "ko", label="the bad weights")
    ax.plot(*AVERAGE_WEIGHTS[:2], "*C3", ms=14, label="the average")
    ax.set(xlabel="first weight", ylabel="second weight", aspect="equal")
    ax.set_title("Descent on the error's contours (other weights at 0.25)")
    ax.legend()


def by_guessing(talk: Talk, data: Any, error: Any) -> None:
    words = """Random search is the simplest way to learn: guess weights until
        the error is under a threshold. juxt and identity pair each guess with
        its value. If the tries run out, the best guess comes back, with a
        ConvergenceWarning."""
    talk.show(words, ran_out, fn.random_search)
    words = """A rough threshold takes only a few hundred guesses."""
    talk.step(words, guess_roughly, error, using=[random_layer])
    words = """A threshold a hundred times as strict takes millions of guesses,
        so randomised_train runs the same search, and scores its guesses in
        blocks, as compiled code."""
    talk.step(words, guess_well, data, using=[guess])


def by_descending(talk: Talk, error: Any) -> None:
    words = """A secant slope is rise over run: how the error changes if we
        nudge a weight. The gradient is one such slope for each weight, and
        approx_gradient takes them all."""
    talk.step(words, slopes, error, using=[fn.secant_slope])
    talk.plot("average-secants.png", draw_secants, error)
    words = """To go downhill, step against the gradient, by a small multiple
        called the learning rate; tree_map does that for each weight. iterate is
        the endless stream of such steps."""
    talk.step(words, first_steps, error, using=[fn.update_parameters])
    words = """A descent needs two helpers. lowest remembers the best point so
        far, and raises a DivergenceError if the error blows up. Python has no
        tail calls, so each comes back as a closure, for a trampoline."""
    talk.show(words, lowest, trampoline)
    words = """Gradient descent recurs until the ground is flat: until the
        gradient's vector_length is next to nothing."""
    talk.show(words, fn.gradient_descent)
    words = """From the bad weights, it finds the average."""
    talk.step(words, descend, error)
    talk.plot("average-descent.png", draw_descent, error)


def run(talk: Talk) -> None:
    words = """A neuron is a closure: it remembers some numbers, its weights,
        and multiplies each input by one of them before adding up. Its bias and
        activation can wait: 0 and the identity change nothing."""
    talk.step(words, one_neuron, using=[fn.make_neuron])
    words = """To learn the weights in place of being told them, it needs
        examples: rectangles of four grey squares, each with its average."""
    data = talk.step(words, make_data, talk.seed)
    words = """The error, or loss, is one number for how wrong some weights
        are: mapcar runs the neuron on every example, and we take the mean of
        the squared misses."""
    error = talk.step(words, bad_weights, *data, using=[fn.mean_squared_error])
    by_guessing(talk, data, error)
    by_descending(talk, error)
    words = """gradient_train is that descent. A third trainer, fit, gets exact
        slopes from the closure's own formula, and steps by sgd, on a few
        examples at a time. Here are each one's time, steps and error."""
    talk.step(words, race, data)
    words = """Each trainer goes on from another's result, so the three are one
        pipe: guess roughly, descend a while, and finish with 30 epochs, or
        passes over the examples."""
    talk.step(words, relay, *data)


if __name__ == "__main__":
    run(Talk())
