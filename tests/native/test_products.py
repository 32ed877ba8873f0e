"""Products large enough to be tiled, blocked, summed in parts and shared among threads."""

import random

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import funcnet as fn
from funcnet.native.compiled import Native
from funcnet.native.run.machine import Options
from funcnet.symbolic.trees import leaves
from tests.generated import cases
from tests.native.test_agreement import TARGETS, run_guarded

SIZES = [1, 2, 3, 10, 13, 16, 33, 47, 64, 100, 129, 257, 600]


def layers(seed):
    rng = random.Random(seed)
    rows, *sizes = (rng.choice(SIZES) for _ in range(rng.randint(3, 5)))
    dtype = rng.choice([np.float32, np.float64])
    net = fn.network(*(rng.choice([fn.tanh, fn.identity, fn.gelu]) for _ in sizes[1:]))
    numbers = np.random.default_rng(seed)
    x, y = (numbers.normal(size=(rows, n)).astype(dtype) for n in (sizes[0], sizes[-1]))
    return net, [w / 2 for w in fn.random_weights(sizes, dtype=dtype)], x, y


def assert_close(found, wanted):
    for a, b in zip(leaves(found), leaves(wanted), strict=True):
        assert_allclose(a, b, rtol=0, atol=3000 * np.finfo(np.result_type(b)).eps * np.abs(b).max())


@cases(15)
def test_gradients_of_layers_of_awkward_sizes(seed):
    net, *args = layers(seed)
    slopes = fn.quote(fn.gradient(lambda w, x, y: fn.mean_squared_error(net(w)(x), y)), *args)
    target = TARGETS[seed % len(TARGETS)]
    found = run_guarded(slopes, args, target)
    assert_close(found, slopes(*args))
    for a, b in zip(found, Native(slopes, Options(target, threads=3))(*args), strict=True):
        assert_array_equal(a, b)


@cases(24)
def test_narrow_products_and_transposes_keep_a_nan_to_its_own_row(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    rows, terms = rng.choice([5, 16, 17, 47, 300]), rng.choice([14, 16, 65, 1100])
    dtype, target = rng.choice([np.float32, np.float64]), TARGETS[seed % len(TARGETS)]
    a, b = (numbers.normal(size=(n, terms)).astype(dtype) for n in (rows, rng.choice([1, 2, 3, 5])))
    a[rng.randrange(rows), rng.choice([0, -1])] = np.nan

    def products(a, b):
        return np.tanh(a @ b.T), a @ b[0], b @ b.T, a.T, np.stack([a, 2 * a]).swapaxes(1, 2)

    quoted = fn.quote(products, a, b)
    found, shared = run_guarded(quoted, (a, b), target), Native(quoted, Options(target, threads=3))
    for own, again, wanted in zip(found, shared(a, b), products(a, b), strict=True):
        assert_allclose(own, wanted, rtol=0, atol=10 * terms * np.finfo(dtype).eps)
        assert_array_equal(own, again)


@cases(9)
def test_a_few_long_rows_that_are_updated_in_place(seed):
    numbers = np.random.default_rng(seed)
    x = numbers.normal(size=(1 + seed % 4, numbers.integers(4200, 4400)))

    def grown(x):
        state = fn.fold(lambda s, _: np.tanh(s) * x[0] + 1, x, range(3))
        return state, np.concatenate([np.exp(state), x[:, :3]], axis=1)

    found = run_guarded(fn.quote(grown, x), (x,), TARGETS[seed % len(TARGETS)])
    assert_close(found, grown(x))


@cases(15)
def test_weights_that_are_updated_in_place(seed):
    net, start, x, y = layers(seed)
    optimizer, slope = fn.sgd(0.05, momentum=0.9), fn.gradient(fn.objective(net, x, y))
    moved = [(w, optimizer.init(w)) for w in start]
    for step in (1, 2, 3):
        pairs = zip(moved, slope([w for w, _ in moved]), strict=True)
        moved = [optimizer.update(w, g, memory, step) for (w, memory), g in pairs]
    state = fn.fit(net, start, x, y, epochs=3, batch_size=None, optimizer=optimizer).state
    assert_close(list(zip(state.weights, state.memory, strict=True)), moved)


@cases(15)
def test_convolutions_that_read_their_windows_in_place(seed):
    rng, numbers = random.Random(seed), np.random.default_rng(seed)
    size, channels, filters = rng.choice([2, 3]), rng.choice([3, 8, 16, 21]), rng.choice([1, 5, 32])
    patches = fn.windows(size, stride=rng.choice([1, 1, 2]), padding=rng.choice([0, 1]))
    pool, has_bias = fn.max_pool(rng.choice([1, 2, 3])), rng.random() < 0.7
    images = numbers.normal(size=(rng.choice([1, 9]), 11, rng.choice([9, 14]), channels))
    matrix = numbers.normal(size=(size * size * channels + has_bias, filters))

    def total(matrix, images):
        layer = fn.make_layer(matrix, fn.relu) if has_bias else lambda x: fn.relu(x @ matrix)
        return np.mean(2 + np.sin(fn.mapcar(lambda image: pool(layer(patches(image))), images)))

    args = [matrix, images]
    both = fn.quote(fn.value_and_gradient(lambda p: total(*p)), args)
    value, slopes = found = run_guarded(both, [args], TARGETS[seed % len(TARGETS)])
    assert_close(found, both(args))
    assert_allclose(value, total(*args))
    ways = [numbers.normal(size=x.shape) for x in args]
    ends = (total(*(x + t * way for x, way in zip(args, ways, strict=True))) for t in (1e-8, -1e-8))
    assert_allclose(sum(map(np.vdot, slopes, ways)), np.subtract(*ends) / 2e-8, 1e-4, 1e-6)


def test_windows_with_gaps_are_read_in_place_too():
    def dilated(matrix, image):
        corners = [(i, j) for i in (0, 2, 4) for j in (0, 3)]
        return np.concatenate([image[i : i + 5, j : j + 6] for i, j in corners], -1) @ matrix

    numbers = np.random.default_rng(0)
    args = numbers.normal(size=(6 * 8, 5)), numbers.normal(size=(9, 9, 8))
    assert_allclose(fn.compiled(dilated, *args)(*args), dilated(*args), 1e-12, 1e-12)
