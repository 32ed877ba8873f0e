"""A process that holds contenders and times them. Requests and replies are lines of JSON."""

import gc
import json
import os
import resource
import sys
import time
import traceback
import warnings

SPAN = 0.1  # seconds: a shorter run is repeated until it has taken about this long


def timed(f, repeats=1):
    started = time.perf_counter()
    for _ in range(repeats):
        result = f()
    return (time.perf_counter() - started) / repeats, result


def steady(f):
    """The seconds for one call, from calls that fill the span."""
    spent, calls, repeats = 0.0, 0, 1
    while spent < 0.8 * SPAN:
        spent, calls = spent + repeats * timed(f, repeats)[0], calls + repeats
        repeats = max(1, min(10 * calls, round((SPAN - spent) * calls / spent)))
    return spent / calls


def settle():
    """Wait for this process's threads to stop spinning, so that they slow nobody else."""
    for _ in range(25):
        before = time.process_time()
        time.sleep(0.012)
        if time.process_time() - before < 0.002:
            return


def start_up(process):
    """What a library does once in a process belongs to no row."""
    import numpy as np

    if process.startswith("JAX"):
        import jax
        import optax

        jax.jit(lambda x: optax.l2_loss(x).sum())(np.ones(3)).block_until_ready()
    if process == "funcnet":
        import funcnet as fn

        fn.compiled(np.sum, np.ones(3))(np.ones(3))


def requests_for(rows):
    entries, results = {}, {}

    def enter(row, who, option):
        contender = rows[row].contenders[who]
        entry = entries[who, option] = contender.enter(*[option] * bool(contender.options))
        preparing = timed(entry.prepare)[0] if entry.prepare else 0
        first, results[who, option] = timed(entry.run)
        usual = first if entry.prepare and first >= 0.8 * SPAN else steady(entry.run)
        return {"first": preparing + first, "each": usual / entry.count, "count": entry.count}

    def run(who, option):
        return steady(entries[who, option].run) / entries[who, option].count

    def once(who, option):
        entries[who, option].run()

    def answer(who, option, count):
        entry = entries[who, option]
        numbers = entry.answer(
            results[who, option] if count == entry.count else entry.shortened(count)
        )
        return {"numbers": numbers.tolist(), "dtype": numbers.dtype.name}

    def megabytes():
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    def forget():
        results.clear()
        while entries:
            if close := entries.popitem()[1].close:
                close()
        gc.collect()

    return {f.__name__: f for f in (enter, run, once, answer, megabytes, forget)}


def main(process, cores, seed, small):
    if cores == "one":  # before any library counts them
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what a library prints is no reply
    warnings.simplefilter("ignore")
    from tests.benchmarks.catalogue import rows

    requests = requests_for(rows(int(seed), small == "True"))
    start_up(process)
    gc.freeze()  # the libraries' own objects, which each collection would walk again
    for line in sys.stdin:
        name, *args = json.loads(line)
        try:
            reply = {"value": requests[name](*args)}
        except Exception as error:
            traceback.print_exc(limit=-4)
            reply = {"error": f"{type(error).__name__}: {error}".splitlines()[0][:200]}
        settle()
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
