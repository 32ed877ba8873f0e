"""This demo takes one step of backpropagation, and prints every array."""

import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import funcnet as fn
from funcnet.demos.talk import Talk
from funcnet.present.terminal import side_by_side, table

SHIPPED = Path(__file__).with_name("data")
MOST_BYTES = 1 << 20
ARMS = 3


def read_problem(folder: Path) -> tuple[Any, Any, tuple[Any, Any]]:
    """The points, their arms numbered from 0, and the two matrices."""
    batch = read_rows(folder / "batch.txt", 3, "x, y and an arm")
    if odd := set(batch[:, 2].tolist()) - set(range(1, ARMS + 1)):
        raise ValueError(
            f"{folder / 'batch.txt'}: expected arms 1, 2 and 3 in the last "
            f"column, but one is {min(odd):g}."
        )
    w1 = read_rows(folder / "w1.txt", 4, "a weight for each neuron", rows=3)
    w2 = read_rows(folder / "w2.txt", ARMS, "a weight for each arm", rows=5)
    return batch[:, :2], batch[:, 2].astype(int) - 1, (w1, w2)


def read_rows(path: Path, columns: int, meaning: str, rows: int = 0) -> Any:
    found = []
    for number, line in enumerate(_text(path).splitlines(), 1):
        try:
            found.append([float(word) for word in line.split()])
        except ValueError:
            found.append([math.nan])
        if (
            len(found[-1]) not in (0, columns)
            or not np.isfinite(found[-1]).all()
        ):
            raise ValueError(
                f"{path}, line {number}: expected {columns} numbers "
                f"({meaning}) with spaces between them, and points for "
                f"decimals, but got {line[:60]!r}."
            )
    found = [row for row in found if row]
    if not found or (rows and len(found) != rows):
        wanted = f"{rows} rows, the last for the bias" if rows else "some rows"
        raise ValueError(f"{path}: expected {wanted}, but got {len(found)}.")
    return np.array(found)


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise ValueError(f"{path}: expected at most 1 MB. Use fewer rows.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path}: expected text. Save it as UTF-8.") from None
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}.") from None


LEARNING_RATE = 0.5
DX = 1e-5
PAGE_STEPS = 1000  # enough to get every point right


def show(**arrays: Any) -> None:
    print(side_by_side(*map(table, arrays, arrays.values())))


def ones(A: Any) -> Any:
    return np.column_stack([A, np.ones(len(A))])


def data(X: Any, arms: Any) -> Any:
    Y = fn.one_hot(arms, 3)
    show(X=X, Y=Y)
    return Y


def forward(X: Any, W1: Any, W2: Any) -> Any:
    H = fn.tanh(ones(X) @ W1)
    P = fn.softmax(ones(H) @ W2)
    show(H=H, P=P)
    return H, P


def last_layer(Y: Any, H: Any, P: Any) -> Any:
    D2 = (P - Y) / len(Y)
    G2 = ones(H).T @ D2
    show(D2=D2, G2=G2)
    return D2, G2


def first_layer(X: Any, H: Any, D2: Any, W2: Any) -> Any:
    D1 = (D2 @ W2[:-1].T) * (1 - H * H)
    G1 = ones(X).T @ D1
    show(D1=D1, G1=G1)
    return G1


def update(X: Any, Y: Any, W: Any, G: Any) -> Any:
    V = fn.update_parameters(W, G, LEARNING_RATE)
    show(V1=V[0], V2=V[1])
    net = fn.network(fn.tanh, fn.softmax)
    loss = fn.objective(net, X, Y, fn.cross_entropy)
    print(f"\nloss before {loss(W)}\nloss after  {loss(V)}")
    return loss


def check(loss: Any, W: Any, G: Any) -> None:
    gap = fn.check_gradient(loss, W, G, dx=DX).gap
    count = G[0].size + G[1].size
    print(f"largest gap among {count} gradients: {gap:.1e}")


def as_lisp(loss: Any, W: Any) -> None:
    print(fn.quote(fn.gradient(loss), W))


def run(talk: Talk) -> None:
    X, arms, W = read_problem(talk.data or SHIPPED)
    if talk.seed and not talk.data:
        X, arms = (rows[3::5] for rows in fn.spiral(30, seed=talk.seed))
    words = """Each row of X is a point on a spiral, and its row of Y is
        one-hot: all 0s, but for a 1 that marks which of three arms it is on."""
    Y = talk.step(words, data, X, arms, using=[show])
    words = """Forward: a layer is a row of neurons, one in each column of a
        matrix whose last row is a constant, the bias; tanh squashes the first
        layer's scores, and softmax turns the second's into probabilities."""
    H, P = talk.step(words, forward, X, *W, using=[ones])
    words = """Backward: D2 is the blame on each score, which is how fast the
        loss grows with it, and the gradient G2 is the same for each weight."""
    D2, G2 = talk.step(words, last_layer, Y, H, P)
    words = """Backpropagation passes the blame back along the weights, and
        through the slope of tanh, which is 1 - H * H."""
    G = talk.step(words, first_layer, X, H, D2, W[1]), G2
    words = """Each weight steps against its gradient, to lower the loss: here
        cross-entropy, minus the log of the probability of the right arm."""
    loss = talk.step(words, update, X, Y, W, G)
    words = """Central differences check the calculus: nudge each weight both
        ways, and see how the loss really changes."""
    talk.step(words, check, loss, W, G)
    words = """Nobody has to derive this by hand: quote turns the closure into
        data, and gradient rewrites that into the same formulas: t3 is D2,
        (P - Y) / rows, and (- 1 (* h1 h1)) is the slope of tanh."""
    talk.step(words, as_lisp, loss, W)
    page = partial(fn.explain, W, X, Y, learning_rate=LEARNING_RATE)
    talk.page("backprop.html", partial(page, steps=PAGE_STEPS))


if __name__ == "__main__":
    run(Talk())
