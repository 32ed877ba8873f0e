"""A network learns the three arms of a spiral, as native code."""

from functools import partial
from typing import Any

from toolz import take

import funcnet as fn
from funcnet.demos.talk import Talk
from funcnet.present.terminal import region_map


def make_network(seed: int) -> Any:
    points, arms = fn.spiral(300, seed=seed)
    net = fn.network(fn.tanh, fn.tanh, fn.softmax)
    weights = fn.random_weights([2, 32, 32, 3], seed=seed)
    count = sum(matrix.size for matrix in weights)
    print(f"{len(points)} points, and {count:,} random weights")
    return net, weights, points, arms


def watch(net: Any, weights: Any, points: Any, arms: Any) -> None:
    states = fn.training(net, weights, points, arms, loss=fn.cross_entropy)
    for state in take(400, states):
        if state.epoch in (1, 80, 400):
            predict = net(state.weights)
            right = fn.accuracy(predict(points), arms)
            print(f"epoch {state.epoch}: {right:.1%} right")
            print(region_map(predict, points, arms), flush=True)


def examine(net: Any, weights: Any, points: Any, arms: Any) -> fn.Fit:
    result = fn.fit(
        net, weights, points, arms, loss=fn.cross_entropy, epochs=400
    )
    new_points, new_arms = fn.spiral(999, seed=1000)
    seen = fn.accuracy(result.predict(points), arms)
    new = fn.accuracy(result.predict(new_points), new_arms)
    print(f"accuracy {seen:.1%} on its own points, {new:.1%} on new ones")
    return result


def make_page(seed: int, points: Any, arms: Any) -> Any:
    """Return the page of a narrower network, whose every line can be seen."""
    return fn.explain(
        fn.random_weights([2, 8, 8, 3], seed=seed),
        points,
        arms,
        title="A small network learns the spiral",
        activations=(fn.tanh, fn.tanh, fn.softmax),
        learning_rate=0.15,
        steps=1500,
    )


def run(talk: Talk) -> None:
    words = """A network is layers of neurons composed like any functions, with
        an activation such as tanh after each, so that it can draw curves."""
    problem = talk.step(words, make_network, talk.seed, using=[fn.network])
    words = """Training is a lazy stream with one state for each epoch, or pass
        over the points; the letters are the points of each arm, and the ground
        shows the network's guess: blank for A, dots for B, colons for C."""
    talk.step(words, watch, *problem)
    words = """Accuracy is the share of right guesses, and the real test is on
        points that the network has never seen."""
    result = talk.step(words, examine, *problem)
    talk.plot("spiral-losses.png", fn.plot_losses, result)
    talk.plot("spiral-regions.png", fn.plot_regions, result, *problem[2:])
    talk.page("spiral.html", partial(make_page, talk.seed, *problem[2:]))


if __name__ == "__main__":
    run(Talk())
