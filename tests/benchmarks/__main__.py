"""Time funcnet beside its peers: python -m tests.benchmarks [ROW ...] [--seed N]"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from typing import NamedTuple

from tests.benchmarks.calls import CALLS
from tests.benchmarks.peak import peak_flops
from tests.benchmarks.with_peers import sklearn_can
from tests.benchmarks.workloads import FIXED, drawn

PEERS = [("jax", "all cores"), ("jax", "1 core"), ("torch", "all cores"), ("torch", "1 core")]
PEERS += [("torch", "compiled"), ("sklearn", "all cores"), ("sklearn", "1 core")]
SLOWING = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


class Result(NamedTuple):
    each: float  # seconds for one step or call: the median run
    count: int
    extra: float  # what the first run took beyond that, which is compiling
    megabytes: float
    loss: float | None


def race(row, contenders, seed, rounds):
    """The contenders take turns, so that a slow spell of the machine falls on all of them."""
    environment = {k: v for k, v in os.environ.items() if k not in SLOWING}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    command = [sys.executable, "-m", "tests.benchmarks.worker", row]
    workers, reports = {}, {each: [] for each in contenders}
    for turn in range(rounds + 1):
        for each in contenders:
            if not turn:
                workers[each] = subprocess.Popen([*command, *each, str(seed)], **pipes)
            print("last" if turn == rounds else "run", file=workers[each].stdin, flush=True)
            reports[each].append(json.loads(workers[each].stdout.readline()))
            time.sleep(0.12)  # for BLAS and OpenMP threads to stop spinning
    for worker in workers.values():
        worker.communicate()
    results = {}
    for each, (first, *runs) in reports.items():
        median, count = statistics.median(run["seconds"] for run in runs), first["count"]
        extra, last = max(0, first["seconds"] - median), runs[-1]
        results[each] = Result(median / count, count, extra, last["megabytes"], last["loss"])
    return results


def best(results, name):
    return min((r for (who, _), r in results.items() if who == name), default=None)


def verdict(ratio, target):
    if target is None:
        return f"{ratio:.2f}x"
    return f"{ratio:.2f}x (target {target:g}x{'' if ratio >= target else ', SHORT'})"


def train(w, options, peak):
    peers = [x for x in PEERS if x[0] != "sklearn" or sklearn_can(w)]
    peers = [x for x in peers if not set(x) & set(options.without)]
    results = race(w.name, [("funcnet", "all cores"), *peers], options.seed, options.rounds)
    own, others = best(results, "funcnet"), {name: best(results, name) for name, _ in peers}
    share = f", {w.flops / own.each / peak[w.dtype]:.0%} of peak" * bool(w.flops)
    print(f"{w}\n    {verdict(min(others.values()).each / own.each, w.target)}{share}")
    for name, r in {"funcnet": own, **others}.items():
        loss = f"  loss {r.loss:.4f}" if r.loss is not None and r.count == own.count else ""
        costs = f"compile {r.extra:5.2f} s  {r.megabytes:5.0f} MB"
        print(f"    {name:8}{r.each * 1e6:10.2f} us a step  {costs}{loss}", flush=True)
    losses = [r.loss for r in others.values() if r.loss is not None and r.count == own.count]
    learnt = not losses or own.loss <= 1.25 * max(losses) + 0.01  # the shuffles differ
    if not learnt:
        print("    FAILED: funcnet learnt less than its peers")
    return learnt


def call(name, options):
    row = CALLS[name]
    variants = [(who, "1 core") for who in row.contenders if who in ("jax", "torch")]
    contenders = [(who, "all cores") for who in row.contenders] + variants
    results = race(name, contenders, options.seed, options.rounds)
    own = best(results, "funcnet")
    print(f"{name}: {row.title}\n    {'funcnet':10}{own.each * 1e6:12.2f} us", flush=True)
    for who, target in row.targets.items():
        peer = best(results, who)
        print(f"    {who:10}{peer.each * 1e6:12.2f} us  {verdict(peer.each / own.each, target)}")
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", help="names, or: fixed, drawn, calls (default: all)")
    parser.add_argument("--seed", type=int, default=0, help="draws the general workloads")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--without", nargs="*", default=[], help="such as: sklearn compiled")
    options = parser.parse_args()
    peak = peak_flops()
    print(f"Peak on all cores: {peak['float32'] / 1e9:.0f} GFLOP/s in float32")

    def wanted(name, group):
        return not options.rows or name in options.rows or group in options.rows

    groups = {"fixed": FIXED, "drawn": drawn(options.seed)}
    chosen = [w for group, members in groups.items() for w in members if wanted(w.name, group)]
    passed = [train(w, options, peak) for w in chosen]
    passed += [call(name, options) for name in CALLS if wanted(name, "calls")]
    return not all(passed)


sys.exit(main())
