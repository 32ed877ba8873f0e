"""Random NumPy programs, and a way to compare answers that allows for rounding.

A program is a list of steps over a growing pool of arrays. It is ordinary NumPy, so it runs plain
or traced. How far an answer may stray is measured: run it again with every step slightly disturbed.
"""

import os
import random
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import funcnet as fn

LENGTHS = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 13, 15, 16, 17, 31]
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-30, 1e30]
PLAIN = "abs sign floor ceil sqrt square exp expm1 log log1p log2 log10 negative sin cos tan"
PLAIN += " arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh"
PLAIN += " sinc reciprocal trunc degrees radians real nan_to_num"
UNARY = [
    *(getattr(np, name) for name in PLAIN.split()),
    *(partial(lambda k, x: x**k, k) for k in (0, 1, 2, 3, -1, 0.5, 1.5)),
    *[fn.relu, fn.sigmoid, fn.softplus, fn.gelu, np.tanh, np.zeros_like, np.ones_like],
    *[lambda x: 1 * x + 0, lambda x: 0 * x, lambda x: 0 - x / 1, lambda x: 2.5 - -x],
    lambda x: np.clip(x, -0.5, 0.7),
    lambda x: x * (x > 0.1),
    lambda x: np.log(fn.sigmoid(x)),
]
BINARY = [
    *[np.add, np.subtract, np.multiply] * 3,
    *[np.divide, np.power, np.maximum, np.minimum, np.hypot, np.arctan2, np.logaddexp],
    *[np.remainder, np.floor_divide, np.fmax, np.fmin, np.logaddexp2],
    lambda a, b: np.select([a > 0.5, b < 0], [b, a * b], a),
    lambda a, b: np.linspace(a, b, 3),
    lambda a, b: np.where(a > b, a, 2 * b),
    lambda a, b: np.where((a <= 0) & ~(b < 0.3) | (a == b), b, a),
]
REDUCERS = [np.sum, np.sum, np.mean, np.prod, np.max, np.min, np.var, np.std, np.median, np.ptp]


def cases(count):
    """Run a test on `count` seeds, times FUNCNET_CASES. They are the same on every run."""
    scaled = int(count * float(os.environ.get("FUNCNET_CASES", 1)))
    options = settings(max_examples=scaled, derandomize=True, deadline=None, database=None)
    return lambda test: options(given(seed=st.integers(0, 2**48))(test))


class Program(NamedTuple):
    args: list
    steps: list  # (function, indices into the pool)

    def __call__(self, *args, disturb=lambda x: x):
        pool = list(args)
        for f, indices in self.steps:
            pool.append(disturb(f(*(pool[i] for i in indices))))
        return {"last": pool[-1], "earlier": pool[-1 - len(self.steps) // 2]}

    def total(self, args, **options):
        outputs = self(*args, **options).values()
        return sum(np.sum(x * np.cos(np.arange(x.size)).reshape(x.shape)) for x in outputs)


def generate(seed, *, special=True, dtype=None, lengths=LENGTHS, makers=None):
    rng = random.Random(seed)
    numbers = np.random.default_rng(seed)
    dtype = dtype or rng.choice([np.float32, np.float64])
    lengths = lengths + [0] * (rng.random() < 0.15)
    share = 0.15 * (special and rng.random() < 0.4)

    def array(shape):
        odd = numbers.random(shape) < share
        return np.where(odd, numbers.choice(SPECIAL, shape), numbers.normal(size=shape)).astype(
            dtype
        )

    args, made, values = [], [], {}

    def fresh(shape):
        args.append(array(tuple(shape)))
        values["arg", len(args) - 1] = args[-1]
        return "arg", len(args) - 1

    def partner(shape):
        """An array of this shape: one from the pool if there is any, or else a new argument."""
        alike = [key for key, value in values.items() if np.shape(value) == tuple(shape)]
        return rng.choice(alike) if alike and rng.random() < 0.6 else fresh(shape)

    last = fresh([rng.choice(lengths) for _ in range(rng.randrange(4))])
    for _ in range(rng.randint(1, 9)):
        key = last if rng.random() < 0.8 else rng.choice(list(values))
        f, *shapes = rng.choice(makers or MAKERS)(
            rng, np.shape(values[key]), partial(rng.choice, lengths)
        )
        keys = [key, *map(partner, shapes)]
        try:
            with np.errstate(all="ignore"):
                result = f(*(values[k] for k in keys))
        except (ValueError, IndexError, RuntimeWarning):
            continue
        if np.size(result) <= 6000 and np.ndim(result) <= 5 and result.dtype == dtype:
            made.append((f, keys))
            values[last := ("made", len(made) - 1)] = result
    steps = [(f, [i + len(args) * (kind == "made") for kind, i in keys]) for f, keys in made]
    return Program(args, steps or [(np.negative, [0])])


def _axis(rng, shape):
    return rng.randrange(-len(shape), len(shape)) if shape else 0


def _unary(rng, shape, length):
    return (rng.choice(UNARY),)


def _binary(rng, shape, length):
    other = [n if rng.random() < 0.8 else length() if n == 1 else 1 for n in shape]
    f = rng.choice(BINARY)
    return rng.choice([f, lambda a, b: f(b, a)]), other[rng.choice([0, 0, 1, 2]) :]


def _reduce(rng, shape, length):
    some = tuple(i - rng.choice([0, len(shape)]) for i in range(len(shape)) if rng.random() < 0.5)
    axis = rng.choice([None, some, _axis(rng, shape)]) if shape else None
    return (partial(rng.choice(REDUCERS), axis=axis, keepdims=rng.random() < 0.5),)


def _along(rng, shape, length):
    axis, widths = _axis(rng, shape), [(rng.randrange(3), rng.randrange(3)) for _ in shape]
    options = [
        lambda x: np.cumsum(x, axis),
        lambda x: np.diff(x, axis=axis),
        lambda x: np.linalg.norm(x, axis=axis),
        lambda x: x.argmax(axis).astype(x.dtype),
        lambda x: x.ravel()[np.argmin(x)],
        lambda x: np.pad(x, widths, constant_values=widths[0][0]),
        lambda x: np.split(x, [1, 3], axis)[1],
        lambda x: np.flip(x, axis),
        lambda x: np.roll(np.repeat(x, 2, axis), 1, axis),
        lambda x: np.tril(np.tile(x, (2, 1))),
        lambda x: np.log(fn.softmax(x)),
        fn.softmax,
    ]
    return (rng.choice(options) if shape else np.negative,)


def _ordered(rng, shape, length):
    axis, mode = _axis(rng, shape), rng.choice(["edge", "wrap", "reflect", "symmetric"])
    ufunc = rng.choice([np.maximum, np.fmin, np.logaddexp, np.hypot])
    options = [
        lambda x: np.sort(x, axis),
        lambda x: np.take(np.partition(x, 0, axis), 0, axis),
        lambda x: np.take_along_axis(x, np.argsort(-x, axis, "stable"), axis),
        lambda x: np.searchsorted(np.sort(x, None), x / 2).astype(x.dtype),
        lambda x: np.interp(x, np.arange(x.size) / 3 - 1, x.ravel()),
        lambda x: np.quantile(x, 0.3, axis),
        lambda x: np.cumprod(x, axis),
        lambda x: np.trapezoid(x, axis=axis),
        lambda x: np.gradient(x, axis=axis),
        lambda x: np.pad(x, (1, 2), mode),
        lambda x: ufunc.reduce(x, axis),
        lambda x: ufunc.accumulate(x, axis),
    ]
    return (rng.choice(options) if shape else np.negative,)


def _view(rng, shape, length):
    order, axis, n = rng.sample(range(len(shape)), len(shape)), _axis(rng, shape), length()
    options = [
        lambda x: np.transpose(x, order),
        lambda x: x.T,
        lambda x: x.reshape([shape[i] for i in order]),
        lambda x: x.reshape(-1, *shape[-1:]),
        lambda x: np.swapaxes(x, 0, axis),
        lambda x: np.expand_dims(x, axis),
        lambda x: np.broadcast_to(x, (n, *shape)),
        lambda x: np.rollaxis(x, axis),
        lambda x: np.array_split(x, 2, axis)[0],
        *[np.rot90, np.fliplr, np.flipud, np.atleast_3d],
        np.ravel,
        np.squeeze,
    ]
    return (rng.choice(options),)


def _key(rng, shape, length):
    count = rng.choice([(), (2,), (length(),), (2, 3)])

    def entry(n):
        bound = partial(rng.choice, [None, rng.randint(-n - 1, n + 1)])
        picks = [rng.randint(-n, max(n - 1, 0)) for _ in range(int(np.prod(count)))]
        return rng.choice(
            [
                *[slice(bound(), bound(), rng.choice([None, None, 2, 3, -1, -2]))] * 3,
                rng.randint(-n, max(n - 1, 0)),
                np.array(picks, int).reshape(count),
                np.array([rng.random() < 0.6 for _ in range(n)], bool),
            ]
        )

    cut = rng.randint(0, len(shape))
    key = [*map(entry, shape[:cut]), ..., *map(entry, shape[cut + rng.randrange(2) :])]
    if rng.random() < 0.3:
        key.insert(rng.randint(0, len(key)), None)
    return tuple(key)


def _index(rng, shape, length):
    return (itemgetter(_key(rng, shape, length)),)


def _assign(rng, shape, length):
    key, how = _key(rng, shape, length), rng.randrange(6)

    def assigned(x, other):
        x = x.copy()
        if how == 0:
            x[key] = other[key]
        elif how == 1:
            x[key] *= np.flip(other[key])
        elif how == 2:
            np.flip(x)[key] = np.flip(other[key])
        elif how == 3:
            np.add.at(x, key, other[key])
        elif how == 4:
            x[other > 0] = 0.5
        else:
            x[np.argmax(other.reshape(len(x), -1), 0)[: len(x)]] = other[: other[0].size]
        return x

    return (assigned, shape) if shape else (np.negative,)


def _lookup(rng, shape, length):
    return (lambda x, scores: x[scores.argmax(-1)]), (length(), *shape[:1])


def _join(rng, shape, length):
    axis, other = _axis(rng, shape), list(shape)
    if shape and rng.random() < 0.5:
        other[axis] = length()
        return rng.choice(
            [
                lambda a, b: np.concatenate([a, b], axis),
                lambda a, b: np.concatenate([a, np.ones_like(b)], axis) * np.sum(a),
            ]
        ), other
    join = rng.choice([partial(np.stack, axis=axis), np.hstack, np.vstack, np.column_stack])
    return (lambda a, b: join([a, b, a])), shape


def _product(rng, shape, length):
    n, options = length(), [(np.outer, (length(),))]
    mode, slide = rng.choice(["full", "same", "valid"]), rng.choice([np.convolve, np.correlate])
    options += [(lambda a, b: slide(a.ravel(), b, mode), (n,)), (np.kron, (2, n))]
    options += [(np.subtract.outer, (n,)), (lambda a, b: np.cross(a[..., None] * b, b[::-1]), (3,))]
    if shape:
        options += [(np.inner, (n, shape[-1])), (partial(np.tensordot, axes=(0, 1)), (n, shape[0]))]
        options += [(np.matmul, (shape[-1], n)), (np.dot, (length(), shape[-1], n))]
        options += [(np.matmul, shape[-1:]), (np.matmul, (*shape[:-2], shape[-1], n))]
        options += [(lambda a, b: b @ a, (n, shape[-min(2, len(shape))]))]
        options += [(lambda a, b: np.tanh(a @ b.T), (n, shape[-1]))]
    sizes = dict(zip("abcde", shape, strict=False)) | {"x": n, "y": length()}
    left, right = "abcde"[: len(shape)], rng.choices(list(sizes), k=rng.randint(1, 3))
    letters = sorted({*left, *right})
    out = "".join(rng.sample(letters, rng.randint(0, len(letters))))
    formula = f"{left},{''.join(right)}->{out}"
    lone = any(k not in out and (k in left) != (k in right) for k in letters)

    def einsum(*operands):  # NumPy may or may not add up a lone letter first, which inf can tell
        return np.einsum(formula, *(np.where(abs(x) < 1e9, x, 0) if lone else x for x in operands))

    return rng.choice([*options, *[(einsum, [sizes[k] for k in right])] * 3])


MAKERS = [*[_unary, _binary, _product] * 2, _reduce, _along, _view, _index, _lookup, _join]
MAKERS += [_ordered, _assign]


def disturbance(seed):
    """Rounding, exaggerated: some units in the last place of each number, and of its neighbours."""
    rng = np.random.default_rng(seed)

    def disturb(x):
        x, info = np.asarray(x), np.finfo(x.dtype)
        moderate = abs(x[abs(x) < 1e6])
        size = abs(x) + rng.choice([0, 0, 1]) * max(moderate.max(initial=0), 1)
        noise = 8 * info.eps * size * rng.choice([-1, 1], x.shape) * rng.uniform(0.5, 1, x.shape)
        moved = np.where(np.isfinite(x), x + noise, x)
        flipped = np.where(rng.random(x.shape) < 0.5, -x, x)
        return np.where((x == 0) & (noise == 0), flipped, moved).astype(x.dtype)

    return disturb


@np.errstate(all="ignore")
def assert_agree(program, args, found, wanted):
    """Equal, up to what rounding can do to this program. NaN and infinity must match."""
    for name in wanted:
        a, b = np.asarray(found[name]), np.asarray(wanted[name])
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        same = np.isclose(a, b, rtol=50 * np.finfo(b.dtype).eps, atol=1e-37, equal_nan=True)
        for seed in range(200):
            if same.all():
                break
            disturb = disturbance(seed)
            other = program(*map(disturb, args), disturb=disturb)[name]
            unsettled = (np.isnan(other) != np.isnan(b)) | (np.isinf(other) != np.isinf(b))
            unsettled |= np.isinf(b) & (other != b)
            same = same | unsettled | (abs(a - b) <= 8 * abs(other - b))
        assert same.all(), f"{name}: {a[~same][:5]} against {b[~same][:5]}"
