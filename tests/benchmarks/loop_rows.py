"""The rows of the workloads with loops: funcnet beside JAX, and beside PyTorch's own cells."""

from functools import cache, partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import funcnet as fn
from tests.benchmarks.loop_models import Library
from tests.benchmarks.loops import RATE, program
from tests.benchmarks.rows import Entry, Row, close, contender, flat, looping_jax, near
from tests.benchmarks.with_peers import jitted, unroll_of


class Training(NamedTuple):
    weights: Any
    memory: Any


def in_jax(option):
    """funcnet's loops in JAX's terms. Only a loop with no other inside it is unrolled."""
    import jax
    import optax

    def loop(f, start, rows, keep):
        def turn(state, row):
            state = f(state, *row)
            return state, state if keep else None

        rows = [jax.numpy.arange(len(each)) if type(each) is range else each for each in rows]
        unroll = unroll_of(option)
        if unroll > 1 and "scan[" in str(jax.make_jaxpr(f)(start, *[each[0] for each in rows])):
            unroll = 1
        return jax.lax.scan(turn, start, rows, unroll=unroll)

    def make_step(f, weights, optimizer):
        def step(state, *args):
            change, memory = optimizer.update(jax.grad(f)(state.weights, *args), state.memory)
            return Training(optax.apply_updates(state.weights, change), memory)

        return step, Training(weights, optimizer.init(weights))

    ops = SimpleNamespace(
        fold=lambda f, start, *rows: loop(f, start, rows, keep=False)[0],
        scan=lambda f, start, *rows: loop(f, start, rows, keep=True)[1],
        mapcar=lambda f, *rows: jax.vmap(f)(*rows),
        make_step=make_step,
        adam=optax.adam,
        sigmoid=jax.nn.sigmoid,
    )
    return Library(jax.numpy, ops, jax.scipy.linalg.cho_solve if option == "cholesky" else None)


def entry(w, args, prepare, run):
    """Training is judged by how the weights changed, since they stay near where they began."""
    answer = (lambda weights: flat(weights) - flat(args[0])) if w.trains else flat
    return Entry(run, w.count, answer, prepare)


def enter_funcnet(w):
    args = w.arguments()
    prepare = cache(lambda: fn.compiled(program(w), *args))
    return entry(w, args, prepare, lambda: prepare()(*args))


def enter_jax(w, option):
    import jax

    jax.config.update("jax_enable_x64", not w.trains)
    f, args = partial(w.f, in_jax(option)), w.arguments()
    return entry(w, args, *jitted(f if w.trains else jax.value_and_grad(f), args))


def enter_torch(w):
    import torch

    start, xs, ys = args = w.arguments()
    cell = getattr(torch.nn, w.module)(len(start["x"]), len(start["h"]))
    out = torch.nn.Linear(len(start["h"]), 1, bias=False)
    named = {"x": cell.weight_ih_l0, "h": cell.weight_hh_l0, "out": out.weight}
    named |= {"x_bias": cell.bias_ih_l0, "h_bias": cell.bias_hh_l0}
    xs, ys = torch.from_numpy(xs).transpose(1, 2).contiguous(), torch.from_numpy(ys)

    def train(steps):
        for key, weight in named.items():
            weight.data.copy_(torch.from_numpy(start[key].T))
        optimizer = torch.optim.Adam(named.values(), RATE, fused=True)
        for x, y in zip(xs[:steps], ys[:steps], strict=True):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(out(cell(x)[0][-1]), y).backward()
            optimizer.step()
        return {key: weight.detach().numpy().T.copy() for key, weight in named.items()}

    return entry(w, args, partial(train, 1), partial(train, len(xs)))


def loop_row(w):
    entered = {"funcnet": contender("funcnet", partial(enter_funcnet, w))}
    if w.count > 1:
        entered |= looping_jax(partial(enter_jax, w))
    else:
        entered["JAX"] = contender("JAX", partial(enter_jax, w), ("solve", "cholesky"))
    if w.module:
        entered["PyTorch"] = contender("PyTorch", partial(enter_torch, w))
    targets = {who: w.target for who in entered if who != "funcnet"}
    agrees = near(0.01) if w.trains else close(1e-7)
    return Row(w.name, w.title, entered, targets, agrees, first_result=True)
