"""Threads, forks, Ctrl-C and containers."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcnet as fn
from funcnet.native.run import threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's own calls")

TRAIN = """
import sys, numpy as np, funcnet as fn
sys.setswitchinterval(1e-5)
def train(width):
    net, start = fn.network(fn.tanh, fn.softmax), fn.random_weights([2, width, 3])
    return fn.fit(net, start, *fn.spiral(90), loss=fn.cross_entropy, epochs=3).losses[-1]
"""


def run_anew(code):
    subprocess.run([sys.executable, "-c", code], check=True, timeout=100)


def test_first_calls_in_four_threads_give_the_serial_result():
    run_anew(f"""{TRAIN}
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(4) as pool:
    together = list(pool.map(train, [4, 4, 4, 5] * 2))
assert together == list(map(train, [4, 4, 4, 5] * 2))
""")


def test_cross_validation_on_threads_gives_the_serial_result():
    run_anew("""
import joblib, funcnet as fn
from sklearn.model_selection import cross_val_score
from funcnet.estimators import NetClassifier
net, data = NetClassifier(random_state=0, tol=0.01), fn.spiral(100)
with joblib.parallel_config(backend="threading"):
    together = cross_val_score(net, *data, n_jobs=4)
assert together.tolist() == cross_val_score(net, *data).tolist()
""")


def test_a_child_trains_though_another_thread_was_compiling_at_the_fork():
    run_anew(f"""{TRAIN}
import itertools, os, signal, threading, time, warnings
warnings.simplefilter("ignore", DeprecationWarning)
wanted, over = train(3), threading.Event()
def compile_on():
    for n in itertools.takewhile(lambda _: not over.is_set(), itertools.count(2)):
        fn.compiled(lambda v: np.tanh(v @ v), np.ones((n, n)))
(thread := threading.Thread(target=compile_on)).start()
statuses = []
for width in range(4, 8):
    time.sleep(0.013)
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(not (train(width) > 0 and train(3) == wanted))
    statuses.append(os.waitpid(child, 0)[1])
over.set()
thread.join()
assert statuses == [0] * 4, statuses
""")


def halved_while_positive(v, n):
    return fn.until(lambda s: s[0] <= 0, lambda s: (s[0] - 1, s[1] / 2), (n, v), max_steps=10**15)[
        1
    ]


def interrupted(f, *args):
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    started = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        f(*args)
    assert time.monotonic() - started < 1.2


@pytest.mark.parametrize("size", [1, 1000], ids=["in registers", "in kernels"])
def test_ctrl_c_is_heard_in_a_loop_and_the_closure_still_works(size):
    native = fn.compiled(halved_while_positive, v := np.full(size, 8.0), 1)
    interrupted(native, v, 1e14)
    assert_allclose(native(v, 3), 1)


def test_a_loop_that_was_interrupted_starts_from_its_first_row_again():
    def f(rows, n):
        return fn.scan(lambda s, row: s + halved_while_positive(row, n * row[0]), rows[0], rows)

    rows = np.arange(3.0).repeat(100).reshape(3, 100)
    native = fn.compiled(f, rows, 1)
    interrupted(native, rows, 1e14)
    assert_allclose(native(rows, 1)[:, 0], [0, 0.5, 1])


@pytest.mark.parametrize(
    "f", [lambda v: np.sum(np.tanh(v[:, None] * v)), lambda v: np.max(np.arctan2(v[:, None], v), 1)]
)
def test_ctrl_c_is_heard_in_one_long_kernel(f):
    v = np.linspace(0, 1, 400_000)
    interrupted(fn.compiled(f, v), v)


@pytest.mark.parametrize(
    ("groups", "files", "allowed"),
    [
        ("0::/", {"cpu.max": "200000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, threads.MOST_THREADS),
        ("0::/pod/job", {"pod/cpu.max": "350000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        (
            "5:memory:/box\n4:cpu,cpuacct:/box",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            4,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 16),
    ],
)
def test_there_are_no_more_threads_than_a_containers_quota(
    tmp_path, monkeypatch, groups, files, allowed
):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(threads, "quota", partial(threads.quota, str(tmp_path)))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert threads.thread_count() == allowed
