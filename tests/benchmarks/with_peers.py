"""The workloads in JAX, PyTorch and scikit-learn, each as fast as it is known to go.

The peers keep weights and biases apart, and JAX is handed its shuffled order for nothing.
"""

from functools import cache, partial, reduce

import numpy as np

from tests.benchmarks.workloads import own_activation, own_loss


def scores(w, xp, tools, p, x):
    """A batch's outputs, before any softmax. `p` is a list of (matrix, bias)."""
    if w.kind == "recurrent":
        x = tools["recur"](lambda h, v: xp.tanh(v + h @ p[0][0][w.sizes[0] :]), x, p[0])
    elif w.kind == "attention":
        q, k, v = (tools["linear"](p[0][0][x], *layer) for layer in p[1:4])
        x = (tools["softmax"](q @ xp.swapaxes(k, 1, 2) / q.shape[-1] ** 0.5) @ v).mean(1)
    elif w.kind == "images":
        x = tools["convolve"](tools["convolve"](x, *p[0]), *p[1]).reshape(len(x), -1)
    else:
        hidden = {"own": partial(own_activation, xp), "relu": tools["relu"]}
        hidden |= {"tanh": xp.tanh, "sin": xp.sin}
        for layer in p[:-1]:
            x = hidden[w.activation](tools["linear"](x, *layer))
    return tools["linear"](x, *p[-1])


def loss_of(w, xp, tools, p, x, y):
    z = scores(w, xp, tools, p, x)
    if w.loss == "cross_entropy":
        return tools["cross_entropy"](z, y)
    return own_loss(xp, z, y) if w.loss == "own" else xp.mean((z - y) ** 2)


def order_of(w):
    rng, length = np.random.default_rng(0), w.steps // w.epochs * w.batch
    orders = [np.resize(rng.permutation(w.rows), length) for _ in range(w.epochs)]
    return np.reshape(orders, (-1, w.batch)).astype(np.int32)


def jitted(f, args):
    """Compiling apart from running: `(prepare, run)`. The arguments are on the device already."""
    import jax

    held = jax.device_put(args)
    prepare = cache(lambda: jax.jit(f).lower(*held).compile())
    return prepare, lambda: jax.block_until_ready(prepare()(*held))


def unroll_of(option):
    return int(option.removeprefix("unroll ")[0]) if option.startswith("unroll") else 1


def jax_tools(w, unroll, one_hot=False):
    import jax
    import optax
    from jax import lax

    def recur(cell, xs, layer):
        driven = xs.swapaxes(0, 1) @ layer[0][: w.sizes[0]] + layer[1]
        start = jax.numpy.zeros_like(driven[0])
        return lax.scan(lambda h, v: (cell(h, v), None), start, driven, unroll=unroll)[0]

    def convolve(x, matrix, bias):
        kernel, order = matrix.reshape(3, 3, x.shape[-1], -1), ("NHWC", "HWIO", "NHWC")
        z = lax.conv_general_dilated(x, kernel, (1, 1), "VALID", dimension_numbers=order) + bias
        return lax.reduce_window(jax.nn.relu(z), -np.inf, lax.max, *[(1, 2, 2, 1)] * 2, "VALID")

    tools = {"recur": recur, "convolve": convolve, "relu": jax.nn.relu, "softmax": jax.nn.softmax}
    tools["linear"] = lambda x, matrix, bias: x @ matrix + bias
    tools["cross_entropy"] = lambda *a: optax.softmax_cross_entropy_with_integer_labels(*a).mean()
    if one_hot:
        tools["cross_entropy"] = lambda *a: optax.softmax_cross_entropy(*a).mean()
    return tools


def jax_trainer(w, weights, x, y, option):
    import jax
    import optax

    jax.config.update("jax_enable_x64", w.dtype == "float64")
    if one_hot := option.endswith("one-hot"):  # whole labels keep a loop from being one kernel
        y = np.eye(weights[-1].shape[1], dtype=w.dtype)[y]
    loss = partial(loss_of, w, jax.numpy, jax_tools(w, unroll_of(option), one_hot))
    own = optax.rmsprop(0.001, 0.99, 1e-6, eps_in_sqrt=False)
    optimizer = own if w.optimizer == "own" else getattr(optax, w.optimizer)(w.rate)
    whole = w.batch == w.rows

    def step(x, y, carried, rows):
        p, memory = carried
        value, slopes = jax.value_and_grad(loss)(p, *((x, y) if whole else (x[rows], y[rows])))
        change, memory = optimizer.update(slopes, memory)
        return (optax.apply_updates(p, change), memory), value

    def train(x, y, start, order):
        unroll = 1 if w.kind == "recurrent" else unroll_of(option)  # only the innermost loop
        return jax.lax.scan(partial(step, x, y), start, order, length=w.steps, unroll=unroll)

    p, order = [(matrix[:-1], matrix[-1]) for matrix in weights], None if whole else order_of(w)
    x, y, start = jax.device_put((x, y, (p, optimizer.init(p))))
    if option.startswith("step by step"):
        prepare = jitted(step, (x, y, start, order[0]))[0]
        run = partial(reduce, lambda last, rows: prepare()(x, y, last[0], rows), order, [start])
    else:
        prepare, run = jitted(train, (x, y, start, order))
    return prepare, lambda: [np.vstack(layer) for layer in run()[0][0]]


def torch_trainer(w, weights, x, y, option):
    import torch
    from torch.nn import functional

    def recur(cell, xs, layer):
        driven = (xs @ layer[0][: w.sizes[0]] + layer[1]).unbind(1)
        h = torch.zeros_like(driven[0])
        for v in driven:
            h = cell(h, v)
        return h

    def convolve(x, matrix, bias):  # channels stay last in memory throughout
        kernel = matrix.reshape(3, 3, x.shape[-1], -1).permute(3, 2, 0, 1)
        kernel = kernel.contiguous(memory_format=torch.channels_last)
        z = functional.conv2d(x.permute(0, 3, 1, 2), kernel, bias)
        return functional.max_pool2d(torch.relu(z), 2).permute(0, 2, 3, 1)

    tools = {"recur": recur, "convolve": convolve, "relu": torch.relu}
    tools |= {"softmax": partial(torch.softmax, dim=-1), "cross_entropy": functional.cross_entropy}
    tools["linear"] = lambda x, matrix, bias: functional.linear(x, matrix.T, bias)
    loss = partial(loss_of, w, torch, tools)
    if option == "compiled":
        torch.compiler.reset()  # after a few shapes it would stop compiling
        loss = torch.compile(loss, dynamic=False)
    x, y, order = torch.from_numpy(x), torch.from_numpy(y), torch.from_numpy(order_of(w)).long()

    def train(order):
        p = [[torch.tensor(a, requires_grad=True) for a in (m[:-1], m[-1])] for m in weights]
        flat = [array for layer in p for array in layer]
        optimizer = {
            "adam": partial(torch.optim.Adam, fused=True),
            "sgd": partial(torch.optim.SGD, fused=True),
            "own": partial(torch.optim.RMSprop, eps=1e-6, foreach=True),
        }[w.optimizer](flat, lr=w.rate)
        for rows in order:
            optimizer.zero_grad()
            loss(p, *((x, y) if w.batch == w.rows else (x[rows], y[rows]))).backward()
            optimizer.step()
        return [np.vstack([array.detach().numpy() for array in layer]) for layer in p]

    return partial(train, order[:3]), partial(train, order)


def sklearn_can(w):
    return w.kind == "dense" and not {"own", "sin"} & {w.activation, w.loss, w.optimizer}


def sklearn_trainer(w, weights, x, y):
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    classifies = w.loss == "cross_entropy"
    binary = classifies and w.sizes[-1] == 2  # it has one output then, for the difference of two
    start = [*weights[:-1], np.diff(weights[-1]) if binary else weights[-1]]
    # It halves the squared error, and its gradient is that of a sum over the outputs.
    rate = w.rate * (2 / w.sizes[-1] if w.optimizer == "sgd" and not classifies else 1)
    estimator = (MLPClassifier if classifies else MLPRegressor)(
        hidden_layer_sizes=w.sizes[1:-1],
        activation=w.activation,
        solver=w.optimizer,
        batch_size=w.batch,
        learning_rate_init=rate,
        max_iter=1,
        n_iter_no_change=np.inf,
        alpha=0,
        momentum=0,
        warm_start=True,
        random_state=0,
    )

    def prepare():
        few = np.unique(y, return_index=True)[1] if classifies else slice(2)
        estimator.fit(x[few], y[few]).set_params(max_iter=w.epochs)

    def train():
        estimator.coefs_ = [matrix[:-1].copy() for matrix in start]
        estimator.intercepts_ = [matrix[-1].copy() for matrix in start]
        estimator.fit(x, y)
        *hidden, last = map(np.vstack, zip(estimator.coefs_, estimator.intercepts_, strict=True))
        return [*hidden, np.hstack([np.zeros_like(last), last]) if binary else last]

    return prepare, train
