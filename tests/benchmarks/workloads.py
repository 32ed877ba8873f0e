"""What is trained: the fixed workloads, and those drawn from a seed."""

import random
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

import funcnet as fn
from tests.data import fashion, table


class Workload(NamedTuple):
    name: str
    sizes: tuple
    activation: str
    rows: int
    batch: int
    epochs: int
    target: float
    optimizer: str = "adam"
    loss: str = "cross_entropy"
    dtype: str = "float32"
    kind: str = "dense"

    @property
    def steps(self):
        return self.epochs * -(-self.rows // self.batch)

    @property
    def rate(self):
        return 0.5 if self.name == "six" else 0.01 if self.optimizer == "sgd" else 0.001

    @property
    def flops(self):
        """Of a dense network's matrix products, in one step."""
        products = [n * m for n, m in pairwise(self.sizes)]
        return 2 * self.batch * (3 * sum(products) - products[0]) * (self.kind == "dense")

    def __str__(self):
        sizes = "-".join(map(str, self.sizes))
        activation = {"recurrent": "tanh", "attention": "softmax"}.get(self.kind, self.activation)
        words = activation, f"{self.loss.replace('_', ' ')} loss", self.optimizer, self.dtype
        return f"{self.kind} {sizes}, {', '.join(words)}, {self.rows:,} rows in {self.batch}s"


FIXED = [
    Workload("six", (2, 4, 3), "tanh", 6, 6, 400_000, 2, "sgd"),
    Workload("spiral", (2, 32, 32, 3), "tanh", 300, 300, 8000, 3.5),
    Workload("digits", (64, 64, 10), "relu", 1797, 32, 400, 3.5),
    Workload("table", (8, 64, 64, 2), "relu", 20_000, 128, 50, 2.5),
    Workload("fashion", (784, 128, 10), "relu", 60_000, 64, 3, 2),
    Workload("wide", (784, 512, 512, 10), "relu", 60_000, 256, 1, 1.25),
    Workload("images", (16, 32, 10), "relu", 1280, 64, 6, 3, kind="images"),
    Workload("sine", (2, 64, 64, 1), "sin", 4096, 128, 200, 2.5, loss="mean_squared_error"),
]
NAMED = {w.name: w for w in FIXED}
SHORT = Workload("short", (4, 16, 3), "relu", 32, 32, 100, 10)
SEQUENCE, VOCABULARY = 20, 50


def drawn(seed, count=10):
    rng = random.Random(seed)

    def one(i):
        kind = {0: "recurrent", 1: "attention"}.get(i, "dense")
        widths = [13, 20, 50, 64, 100] + [200] * (kind == "dense")
        hidden = [rng.choice(widths) for _ in range(rng.randint(0, 6) if kind == "dense" else 1)]
        loss = rng.choice(["cross_entropy", "mean_squared_error", "own"])
        outputs = rng.choice([2, 3, 10] if loss == "cross_entropy" else [1, 1, 4])
        drawn = Workload(
            f"drawn{i}",
            (rng.choice([3, 13, 50, 100]), *hidden, outputs),
            rng.choice(["relu", "tanh", "own"]),
            rng.randint(1000, 5000),
            rng.choice([1, 47, 47, 200, 200]),
            1,
            2,
            rng.choice(["adam", "adam", "sgd", "own"]),
            loss,
            rng.choice(["float32", "float32", "float64"]),
            kind,
        )
        size = sum(n * m for n, m in pairwise(drawn.sizes)) * (1 if kind == "dense" else SEQUENCE)
        seconds = drawn.steps * (4e-6 + size * (drawn.batch + 8) * 1e-10)
        return drawn._replace(epochs=max(1, round(0.25 / seconds)))

    return [one(i) for i in range(count)]


cached_fashion = cache(fashion)


def data_of(w):
    rng = np.random.default_rng(0)
    if w.name in ("six", "spiral"):
        x, y = fn.spiral(w.rows)
    elif w.name == "digits":
        x, y = table("digits")
        x = x / 16
    elif w.name in ("fashion", "wide", "images"):
        x, y = (rows[: w.rows] for rows in cached_fashion("train"))
        x = x.reshape(-1, 28, 28, 1) if w.kind == "images" else x
    else:
        if w.kind == "attention":
            x = rng.integers(VOCABULARY, size=(w.rows, SEQUENCE))
            seen = rng.normal(size=(VOCABULARY, w.sizes[0]))[x].sum(axis=1) / SEQUENCE**0.5
        else:
            x = rng.normal(size=(w.rows, *[SEQUENCE] * (w.kind == "recurrent"), w.sizes[0]))
            seen = x[:, -1] if w.kind == "recurrent" else x
        y = np.sin(seen @ rng.normal(size=(w.sizes[0], w.sizes[-1])) / w.sizes[0] ** 0.5)
        y = y.argmax(axis=1) if w.loss == "cross_entropy" else y.astype(w.dtype)
    return x.astype(w.dtype if x.dtype.kind == "f" else int, copy=False), y


def weights_of(w):
    """Matrices whose last row is the bias. Every contender starts from these."""
    first, middle, last = w.sizes[0], w.sizes[1], w.sizes[-1]
    shapes = {
        "dense": list(pairwise(w.sizes)),
        "recurrent": [(first + middle, middle), (middle, last)],
        "attention": [(VOCABULARY, first), *[(first, middle)] * 3, (middle, last)],
        "images": [(9, first), (9 * first, middle), (25 * middle, last)],
    }[w.kind]
    made = [fn.random_weights(pair, seed=i, dtype=w.dtype)[0] for i, pair in enumerate(shapes)]
    return [matrix / 2 for matrix in made] if w.kind == "recurrent" else made


# What a user might write, for any array library `xp`.
def own_activation(xp, z):
    return z / (1 + xp.exp(-z))


def own_loss(xp, predicted, expected):
    return xp.mean(xp.sqrt(1 + (predicted - expected) ** 2) - 1)


def own_update(xp, weight, gradient, memory):
    memory = 0.99 * memory + 0.01 * gradient * gradient
    return weight - 0.001 * gradient / (xp.sqrt(memory) + 1e-6), memory
