"""Layers, convolutions and pools become the operators that ONNX Runtime is quick at."""

import random

import numpy as np
import pytest
from toolz import compose_left

import funcnet as fn
from funcnet.export.exportable import Exportable
from tests.export.running import SUFFIXES, assert_same, exported, over_rows, session_of
from tests.generated import cases

onnx = pytest.importorskip("onnx")
onnx_model = pytest.importorskip("funcnet.export.onnx_model")


def layer(inputs, outputs, activation, dtype=np.float32):
    matrix = np.random.default_rng(inputs).normal(0, inputs**-0.5, (inputs + 1, outputs))
    return fn.make_layer(matrix.astype(dtype), activation)


def images(*shape, dtype=np.float32):
    return np.random.default_rng(0).normal(size=shape).astype(dtype)


def operators(f, x, folder):
    program = Exportable(fn.quote(lambda x: f(x), x[0]), takes_rows=True)
    (path := folder / "model.onnx").write_bytes(onnx_model.source(program))
    assert_same(session_of(path).run(None, {"x": x}), fn.mapcar(f, x), 1e-4)
    return [node.op_type for node in onnx.load(path).graph.node if node.op_type != "Identity"]


def test_a_dense_layer_is_a_product_and_a_sum(tmp_path):
    f = compose_left(layer(5, 4, fn.relu), layer(4, 3, fn.softmax))
    found = operators(f, images(6, 5), tmp_path)
    assert found == ["MatMul", "Add", "Relu", "MatMul", "Add", "Softmax"]


@pytest.mark.parametrize(("channels", "first"), [(1, "Reshape"), (3, "Transpose")])
def test_images_have_their_channels_moved_once(tmp_path, channels, first):
    f = compose_left(
        *(fn.windows(3, padding=1), layer(9 * channels, 4, fn.relu), fn.max_pool(2)),
        *(fn.windows(2), layer(16, 5, fn.relu), fn.max_pool(2)),
        *(np.ravel, layer(30, 3, fn.identity)),
    )
    found = operators(f, images(2, 13, 15, channels), tmp_path)
    pool = ["MaxPool", "AveragePool", "Tanh", "Mul", "Add"]  # the mean shows a NaN
    assert found[0] == first
    assert sorted(found[1:]) == sorted([*["Conv", "Relu", *pool] * 2, "Reshape", "MatMul", "Add"])


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("size", "stride", "padding", "filters", "pool"),
    [(3, 1, 0, 4, 2), (3, 2, 1, 1, 2), (2, 3, 2, 3, 3), (1, 2, 0, 2, 1), (7, 1, 0, 2, 1)],
)
def test_any_convolution_is_right(suffix, dtype, size, stride, padding, filters, pool):
    f = compose_left(
        fn.windows(size, stride=stride, padding=padding),
        layer(size * size * 2, filters, fn.leaky_relu, dtype),
        fn.max_pool(pool),
    )
    x = images(3, 7, 9, 2, dtype=dtype)
    assert_same(exported(suffix, f, x[0])(x[1]), f(x[1]), 1e-4)
    run, wanted = over_rows(suffix, f, x[0]), fn.mapcar(f, x)
    for count in (0, 3):
        assert_same(run(x[:count]), wanted[:count], 1e-4)


def test_slices_in_another_order_are_not_taken_for_a_convolution():
    def f(x):
        shifted = [x[:-1, :-1], x[1:, :-1], x[:-1, 1:], x[1:, 1:]]
        return layer(8, 3, fn.identity)(np.concatenate(shifted, axis=-1))

    x = images(4, 4, 2)
    assert_same(exported(".onnx", f, x)(x), f(x), 1e-4)


@cases(20)
def test_a_convolution_may_differ_from_axis_to_axis(seed):
    rng = random.Random(seed)
    height, width, down, across = (rng.randint(1, 3) for _ in range(4))
    pads = [(rng.randrange(3), rng.randrange(3)), (rng.randrange(3), rng.randrange(3)), (0, 0)]

    def f(image):
        x = np.pad(image, pads)
        tall, wide = x.shape[0] - height + 1, x.shape[1] - width + 1
        corners = np.ndindex(height, width)
        shifted = [x[i : i + tall : down, j : j + wide : across] for i, j in corners]
        return layer(height * width * 2, 3, fn.identity)(np.concatenate(shifted, axis=-1))

    x = images(7, 9, 2)
    assert_same(exported(".onnx", f, x)(x), f(x), 1e-4)


@pytest.mark.parametrize("place", [(0, 0), (3, 4), (7, 7)])
def test_a_nan_in_an_image_reaches_the_result(place):
    f = compose_left(
        *(fn.windows(3), layer(9, 4, fn.relu), fn.max_pool(2), np.ravel, layer(36, 3, fn.softmax))
    )
    x = images(2, 8, 8, 1)
    x[1][place] = np.nan
    (found,) = over_rows(".onnx", f, x[0])(x)
    assert np.isnan(found).tolist() == [[False] * 3, [True] * 3]
