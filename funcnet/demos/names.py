"""A recurrent closure reads Unicode's names, and makes up some of its own."""

import unicodedata
from typing import Any

import numpy as np
from toolz import iterate, take

import funcnet as fn
from funcnet.demos.talk import Talk

LETTERS = "\n abcdefghijklmnopqrstuvwxyz-"
LONGEST = 40
MEMORY = 96
CAUTION = 2.0


def read_names() -> list[str]:
    codes = [*range(0x2190, 0x2300), *range(0x2500, 0x2B70)]
    names = [unicodedata.name(chr(code)).lower() for code in codes]
    names = [x for x in names if len(x) < LONGEST and set(x) < set(LETTERS)]
    print(*names[::250], f"... {len(names):,} in all", sep="\n")
    return names


def spell(names: list[str]) -> Any:
    lines = [f"\n{name}".ljust(LONGEST + 1, "\n") for name in names]
    rows = np.array([[LETTERS.index(x) for x in line] for line in lines])
    letters, following = rows[:, :-1], rows[:, 1:]
    print(f"{names[0]}\n{letters[0, :16]}\n{following[0, :16]}")
    return letters, following


def make_cell(w: Any) -> Any:
    return lambda memory, x: fn.tanh(memory @ w["keep"] + w["see"][x])


def make_reader(w: Any) -> Any:
    def reader(letters: Any) -> Any:
        memories = fn.scan(make_cell(w), np.zeros(MEMORY), letters)
        return fn.softmax(memories @ w["guess"])

    return reader


def learn(letters: Any, following: Any, rng: Any) -> fn.Fit:
    def draw(*shape: int) -> Any:
        return rng.normal(0, 0.1, shape).astype(np.float32)

    n = len(LETTERS)
    w = {"keep": draw(MEMORY, MEMORY), "see": draw(n, MEMORY)}
    w["guess"] = draw(MEMORY, n)
    problem = make_reader, w, letters, following
    result = fn.fit(
        *problem, loss=fn.cross_entropy, optimizer=fn.adam(0.005), epochs=60
    )
    print(f"loss {result.losses[0]:.3f} -> {result.losses[-1]:.3f}")
    return result


def write(w: Any, rng: Any) -> str:
    def step(state: Any) -> Any:
        memory = make_cell(w)(*state)
        chances = fn.softmax(CAUTION * memory @ w["guess"])
        return memory, rng.choice(len(LETTERS), p=chances)

    states = take(LONGEST, iterate(step, step((np.zeros(MEMORY), 0))))
    return "".join(LETTERS[x] for _, x in states).partition("\n")[0]


def make_up(w: Any, names: list[str], rng: Any) -> None:
    for name in [write(w, rng) for _ in range(14)]:
        print(f"{name:42}{'real' if name in names else 'made up'}")


def run(talk: Talk) -> None:
    rng = np.random.default_rng(talk.seed)
    words = """Python's unicodedata knows a name for every character. Here are
        those of the arrows and other symbols."""
    names = talk.step(words, read_names)
    words = """The task is to guess the next letter. Each letter becomes a
        label, and its target is the one that follows. A line break, 0, starts
        and ends a name."""
    data = talk.step(words, spell, names)
    words = """A recurrent cell is a closure that mixes a letter into a memory,
        through tanh. scan is a fold that keeps every state, and softmax turns
        each memory into a probability for each next letter."""
    talk.show(words, make_cell, make_reader)
    words = """fit passes the blame for the cross_entropy back through the scan,
        as through layers. It steps by adam, which sizes each weight's step by
        that weight's recent slopes."""
    result = talk.step(words, learn, *data, rng)
    words = """To write, draw a letter by those probabilities, feed it back in,
        and iterate. More caution favours the likelier letters."""
    talk.show(words, write)
    words = """Nobody told it what a word is. It remembers some names, and
        makes up the rest."""
    talk.step(words, make_up, result.weights, names, rng)
    talk.plot("names-losses.png", fn.plot_losses, result)


if __name__ == "__main__":
    run(Talk())
