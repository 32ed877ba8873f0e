"""The workers: one for each library and setting, started when first asked and then kept."""

import json
import os
import select
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

from tests.benchmarks.rows import ONE_KERNEL

MALLOC = {"MALLOC_MMAP_THRESHOLD_": "1000000000", "MALLOC_TRIM_THRESHOLD_": "4000000000"}
SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")
SLOWING += ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
# XLA makes one kernel only of a loop whose body touches fewer bytes than this. In any other it
# dispatches each operation, which costs a small body many times its arithmetic.
XLA_FLAGS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000000"
PATIENCE = 120  # seconds for one reply


class Failure(Exception):
    """A row has no result to trust."""


class Setting(NamedTuple):
    process: str
    cores: str = "all"
    malloc: bool = False


def start(setting, seed=0, small=False, **variables):
    kept = {k: v for k, v in os.environ.items() if k not in (*SLOWING, *MALLOC)}
    kept |= {"XLA_FLAGS": XLA_FLAGS} if setting.process == ONE_KERNEL else {}
    arguments = setting.process, setting.cores, str(seed), str(small)
    return subprocess.Popen(
        [sys.executable, "-m", "tests.benchmarks.worker", *arguments],
        env=kept | (MALLOC if setting.malloc else {}) | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def send(worker, *request):
    with suppress(BrokenPipeError):  # `receive` reports it
        print(json.dumps(request), file=worker.stdin, flush=True)


def receive(worker):
    if not select.select([worker.stdout], [], [], PATIENCE)[0]:
        stop(worker)
        raise Failure(f"no reply in {PATIENCE} s")
    if not (line := worker.stdout.readline()):
        raise Failure(f"the process ended with status {worker.wait()}")
    if "error" in (reply := json.loads(line)):
        raise Failure(reply["error"])
    return reply["value"]


def stop(worker):
    worker.kill()
    worker.wait()


class Workers:
    def __init__(self, seed, small):
        self.arguments = seed, small
        self.running = {}
        self.used = set()

    def ask(self, setting, *request):
        if setting not in self.running or self.running[setting].poll() is not None:
            self.running[setting] = start(setting, *self.arguments)
        self.used.add(setting)
        send(self.running[setting], *request)
        return receive(self.running[setting])

    def forget_row(self):
        used = [self.running[setting] for setting in self.used]
        self.used.clear()
        living = [worker for worker in used if worker.poll() is None]
        for worker in living:
            send(worker, "forget")
        for worker in living:
            with suppress(Failure):  # one that died here is started anew
                receive(worker)

    def close(self):
        self.forget_row()
        while self.running:
            stop(self.running.popitem()[1])
