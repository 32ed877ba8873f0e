"""Random programs with Python's own habits: effects, aliases, large whole numbers and `try`.

Each is a function of four numbers. With `python=True` its loop is a `for`, which is the oracle.
"""

import itertools
import random
from types import SimpleNamespace

import numpy as np

import funcnet as fn

# Each line may use the row `x` and the counter `k`, and changes the term `y`.
PURE = [
    "y = y + np.sin(x * k)",
    "y = y * (-1) ** k + 2**-k",
    "y = y + (k & 1) - divmod(k, 3)[1]",
    "y = y + x / (k + 1) ** 4",
    "y = y + (k + 7) ** 30 % 1000",
    "y = y + (k + 1) * 2**61 // 2**60",
    "y = y + (k * 6364136223846793005 + 1) % 7",
    "y = y + ((k > 0) + (k > 1)) - (k > 2)",
    "y = y + -(k > 1) + ~(k % 3)",
    "y = y * (1 + (x > 0)) + ((x > 0) & (k > 1))",
    "y = y + isinstance(k, int)",
    "y = y + (x if k in (1, 3) and x < 1 else -x)",
    "y = y + (k % 2 or 5) + (k and x)",
    "a = x * np.ones(3); b = a; b += k; y = y + a.sum()",
    "a = x * np.arange(4.0); b = a[1:]; b *= 2; a[k] = y; y = b.sum()",
    "a = [x, y]; b = a; b += [k]; y = sum(a)",
    "a = np.ones(2); b = a; b *= x; y = y + a.sum()",
    "a = x; a += 1; y = y + x",
    "y = y + sum(x * j for j in range(3))",
    "y = y + safely(np.array([[1, 0], [0, 1]]) + x * np.array([[0, 1], [1, 0]]))",
]
EFFECTS = [
    "count += 1; y = y + count // 3",
    "y, last = y + (x - last) ** 2, x",
    "box.total += x; y = y + 1",
    "box.calls += 1",
    "seen.append(k)",
    "seen.append(x); y = y + len(seen) // 3",
    "rate[:] *= 0.5; y = y * rate[0]",
    "y = y + next(numbers)",
    "y = y + next(squares)",
    "y = y + next(counter) // 3",
    "y = y + x * rng.normal()",
    "y = y + (rng.random() < 0.1)",
    "memo[len(memo) // 3] = 1; memo[-len(memo)] = 1; y = y + len(memo) // 6",
]
LOOPS = [
    "fn.fold(lambda s, x, k: s + term(x, k), 0.0, v, range(4))",
    "fn.scan(lambda s, x, k: s + term(x, k), 0, v, [0, 1, 2, 3])[-1]",
    "fn.mapcar(term, v, range(4)).sum()",
    "fn.until(lambda s: s[1] == 4, lambda s: (s[0] + term(v[s[1]], s[1]), s[1] + 1), (0, 0))[0]",
]
SOURCE = """
def f(v, python=False):
    count, last, box, seen, memo = 0, 0.0, SimpleNamespace(total=0.0, calls=0), [], {{}}
    rate, rng, counter = np.ones(1), np.random.default_rng(0), itertools.count()
    numbers, squares = iter([1, 1, 1, 5] * 9), ((j // 3) ** 2 for j in range(99))

    def term(x, k):
        nonlocal count, last
        y = x
        {lines}
        return y

    total = sum(term(x, k) for k, x in enumerate(v)) if python else {loop}
    return total + count + box.total + box.calls + len(seen) + rate[0] + next(numbers)
"""


def safely(a):
    try:
        np.linalg.cholesky(a)
    except np.linalg.LinAlgError:
        return -100.0
    return np.sum(a)


def with_habits(seed):
    """The program's source, and the program."""
    rng = random.Random(seed)
    lines = rng.choices(PURE, k=rng.randint(1, 3)) + rng.choices(EFFECTS, k=rng.choice([0, 0, 1]))
    rng.shuffle(lines)
    source = SOURCE.format(lines="\n        ".join(lines), loop=rng.choice(LOOPS))
    scope = {"np": np, "fn": fn, "itertools": itertools, "SimpleNamespace": SimpleNamespace}
    exec(source, scope := scope | {"safely": safely, "__name__": "habits"})
    return source, scope["f"]
