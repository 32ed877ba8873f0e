"""A network reads real handwriting: scikit-learn's digits, 8 by 8 pixels."""

from typing import Any

import numpy as np

import funcnet as fn
from funcnet.checks.guards import import_extra
from funcnet.demos.talk import Talk
from funcnet.present.terminal import picture, side_by_side


def draw(images: Any, captions: Any) -> None:
    print(side_by_side(*map(picture, images.reshape(-1, 8, 8), captions)))


def split(digits: Any, seed: int) -> Any:
    order = np.random.default_rng(seed).permutation(len(digits.data))
    images, labels = digits.data[order] / 16, digits.target[order]
    draw(images[:4], [[f"   label {label}"] for label in labels[:4]])
    print(f"\n{len(images) - 450:,} to learn from, and 450 held out")
    return (images[450:], labels[450:]), (images[:450], labels[:450])


def learn(seen: Any, held_out: Any) -> fn.Fit:
    result = fn.fit(
        fn.network(fn.relu, fn.softmax),
        fn.random_weights([64, 64, 10]),
        *seen,
        loss=fn.cross_entropy,
        validation=held_out,
        epochs=60,
    )
    print(f"loss {result.losses[0]:.3f} -> {result.losses[-1]:.3f}")
    return result


def read(result: fn.Fit, images: Any, labels: Any) -> None:
    chances = result.predict(images)
    guesses = chances.argmax(axis=1)
    right = guesses == labels
    print(f"accuracy {right.mean():.1%} on {len(labels)} held-out digits\n")
    shown = [*np.flatnonzero(right)[4:7], *np.flatnonzero(~right)[:1]]
    draw(images[shown], [caption(chances[i], labels[i]) for i in shown])


def caption(chances: Any, label: int) -> list[str]:
    verdict = "right" if chances.argmax() == label else f"WRONG: a {label}"
    guess = f"  guess {chances.argmax()}, {chances.max():.0%}"
    return [guess, f"  {verdict}"]


def run(talk: Talk) -> None:
    digits = import_extra("sklearn.datasets", "The digits demo").load_digits()
    words = """Each image is 64 greys with a label that says which digit it is,
        and some are held out: kept from training, for a fair exam."""
    seen, held_out = talk.step(words, split, digits, talk.seed, using=[draw])
    words = """The same kind of network learns them, now with relu, an
        activation that turns negative scores into 0 and keeps the rest."""
    result = talk.step(words, learn, seen, held_out)
    words = """It gives each of the ten digits a probability, and its guess is
        the likeliest."""
    talk.step(words, read, result, *held_out, using=[caption])
    talk.plot("digits-losses.png", fn.plot_losses, result)


if __name__ == "__main__":
    run(Talk())
