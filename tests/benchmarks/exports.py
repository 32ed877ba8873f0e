"""funcnet's ONNX file beside PyTorch's of the same network, both in ONNX Runtime."""

import os
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np

import funcnet as fn
from tests.benchmarks import with_funcnet
from tests.benchmarks.rows import Contender, Entry, Row, close
from tests.benchmarks.workloads import NAMED, cached_fashion, weights_of


def biased_weights(w):
    """An exporter may drop a bias of 0, which no trained network has."""
    return [matrix + np.float32(0.001) for matrix in weights_of(w)]


def by_funcnet(w, x, path):
    options = with_funcnet.options_of(w) | {"optimizer": fn.sgd(0), "epochs": 1}
    labels = np.zeros(len(x), int)
    fn.export(fn.fit(with_funcnet.model_of(w), biased_weights(w), x, labels, **options), path)
    return x


def by_torch(w, x, path):
    """With channels first throughout, as is usual there, so that it transposes nothing."""
    import torch
    from torch import nn

    def holding(layer, weight, bias):
        layer.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        return layer

    def linear(matrix, bias):
        return holding(nn.Linear(*matrix.shape), matrix.T, bias)

    def convolution(matrix, bias):
        kernel = matrix.reshape(3, 3, -1, len(bias)).transpose(3, 2, 0, 1)
        return holding(nn.Conv2d(kernel.shape[1], len(bias), 3), kernel, bias)

    *hidden, (last, bias) = ((matrix[:-1], matrix[-1]) for matrix in biased_weights(w))
    if w.kind == "images":
        layers = [f for pair in hidden for f in (convolution(*pair), nn.ReLU(), nn.MaxPool2d(2))]
        layers.append(nn.Flatten())
        last = last.reshape(-1, w.sizes[1], len(bias)).swapaxes(0, 1).reshape(last.shape)
        x = np.ascontiguousarray(x.transpose(0, 3, 1, 2))
    else:
        layers = [f for pair in hidden for f in (linear(*pair), nn.ReLU())]
    net = nn.Sequential(*layers, linear(last, bias), nn.Softmax(-1)).eval()
    names = {"input_names": ["x"], "dynamic_axes": {"x": {0: "rows"}}}
    torch.onnx.export(net, torch.from_numpy(x), path, dynamo=False, **names)
    return x


def enter(export, w, rows):
    import onnxruntime

    x = cached_fashion("t10k")[0][:rows]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    with TemporaryDirectory() as folder:
        path = os.path.join(folder, "model.onnx")
        x = export(w, x.reshape(-1, 28, 28, 1) if w.kind == "images" else x, path)
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return Entry(partial(session.run, None, {session.get_inputs()[0].name: x}))


def export_row(name, title, w, rows):
    """Only the files differ, so both sides have the same processes and the same tuning."""
    exporters = {"funcnet": by_funcnet, "PyTorch": by_torch}
    entered = {
        who: Contender(partial(enter, export, w, rows), process="PyTorch")
        for who, export in exporters.items()
    }
    title = f"{title}, {rows:,} row{'s' * (rows > 1)}"
    return Row(f"onnx-{name}{rows}", title, entered, {"PyTorch": 1}, close(1e-4))


ROWS = [
    export_row(name, title, NAMED[workload], rows)
    for name, title, workload in [
        ("dense", "dense 784-128-10", "fashion"),
        ("images", "convolutional 16-32-10", "images"),
    ]
    for rows in (1, 1000)
]
