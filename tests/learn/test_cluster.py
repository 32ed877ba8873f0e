"""Searches on real worker processes."""

import os

import numpy as np
import pytest
from dask.distributed import Client, LocalCluster
from numpy.testing import assert_array_equal

import funcnet as fn


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **options) as cluster, Client(cluster) as client:
        yield client


def test_a_search_over_fits_gives_the_serial_result(client):
    x, y = fn.rectangles(100)

    def final_loss(rate):
        return fn.fit(fn.make_neuron, [0.0] * 4, x, y, epochs=5, optimizer=fn.sgd(rate)).losses[-1]

    def search(**options):
        return fn.random_search(final_loss, lambda rng: rng.random() / 2, threshold=3e-5, **options)

    assert search(map=client.get_executor().map) == search()


def test_few_draws_are_in_flight(client):
    sent = []

    def counting(f, draws):
        sent.append(len(draws))
        return client.get_executor().map(f, draws)

    assert fn.random_search(abs, lambda rng: rng.integers(200), map=counting) == 0
    assert set(sent) == {64}


def test_models_fits_and_compiled_closures_cross_processes(client):
    x, y = fn.spiral(30)
    net, start = fn.network(lambda z: z * z, fn.softmax), fn.random_weights([2, 4, 3])
    options = {"loss": fn.cross_entropy, "epochs": 3}
    there, here = (
        client.submit(fn.fit, net, start, x, y, **options),
        fn.fit(net, start, x, y, **options),
    )
    assert_array_equal(there.result().predict(x), here.predict(x))
    slope = fn.compiled(fn.gradient(np.prod), x[0])
    process, *found = client.submit(lambda: (os.getpid(), slope(x[0]), here.predict(x[0]))).result()
    assert process != os.getpid()
    assert_array_equal(np.hstack(found), [*x[0][::-1], *here.predict(x[0])])
