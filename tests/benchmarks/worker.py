"""One contender in a process of its own. Each line on standard input asks for one timed run."""

import json
import os
import resource
import sys
import time


def training_run(w, contender, variant):
    from tests.benchmarks import with_funcnet, with_peers, workloads

    if contender in ("torch", "sklearn"):  # they take one Python call a step, at an even pace
        w = w._replace(epochs=max(1, min(w.epochs, 1500 * w.epochs // w.steps)))
    x, y = workloads.data_of(w)
    trainer = getattr(with_peers, f"{contender}_trainer", with_funcnet.trainer)
    run = trainer(w, workloads.weights_of(w), x, y, variant)
    return run, w.steps, lambda weights: weights and with_funcnet.final_loss(w, weights, x, y)


def main(row, contender, variant, seed):
    if variant == "1 core":  # before any library counts the cores
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    from tests.benchmarks import calls, workloads

    if row in calls.CALLS:
        (run, count), judge = calls.CALLS[row].contenders[contender](), lambda result: None
    else:
        named = {w.name: w for w in workloads.FIXED + workloads.drawn(int(seed))}
        run, count, judge = training_run(named[row], contender, variant)
    for line in sys.stdin:
        started = time.perf_counter()
        result = run()
        report = {"seconds": time.perf_counter() - started, "count": count}
        report["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        report["loss"] = judge(result) if line.strip() == "last" else None
        print(json.dumps(report), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
