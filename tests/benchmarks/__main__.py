"""Time funcnet beside its peers: python -m tests.benchmarks [GROUP or ROW ...]"""

import argparse
import sys
import time
from contextlib import closing

from tests.benchmarks.catalogue import groups
from tests.benchmarks.peak import peak_flops
from tests.benchmarks.processes import Failure, Workers
from tests.benchmarks.race import race
from tests.benchmarks.tables import Outcome, markdown, progress

WITHOUT = "peers (JAX), their options (compiled), or tuning (one core, and malloc's settings)"


def parsed():
    """The options, and the rows that they choose in each group."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="groups or rows (default: all)")
    parser.add_argument("--list", action="store_true", help="name the groups and their rows")
    parser.add_argument("--seed", type=int, default=0, help="draws the general workloads")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--without", nargs="+", default=[], help=WITHOUT)
    parser.add_argument("--memory", action="store_true", help="new processes for each row")
    parser.add_argument("--small", action="store_true", help="short loops, to see that they run")
    options = parser.parse_args()
    every = groups(options.seed, options.small)
    rows = [row for members in every.values() for row in members]
    peers = {who: each for row in rows for who, each in row.contenders.items() if who != "funcnet"}
    optional = {"tuning", "compiled", *peers}
    unknown = set(options.names) - {*every, *(row.name for row in rows)}
    if unknown := unknown | (set(options.without) - optional):
        parser.error(f"Unknown: {sorted(unknown)}. See --list; --without takes {sorted(optional)}.")
    if options.rounds < 1:
        parser.error(f"Expected 1 or more rounds, but got {options.rounds}.")
    names = set(options.names or every)
    chosen = {g: [row for row in members if {g, row.name} & names] for g, members in every.items()}
    return options, {group: members for group, members in chosen.items() if members}


def outcome_of(row, workers, options):
    started = time.perf_counter()
    try:
        outcome = Outcome(row, *race(workers, row, options.rounds, options.without))
    except Failure as failure:
        outcome = Outcome(row, {}, str(failure))
    if options.memory:  # a process's peak never falls
        workers.close()
    workers.forget_row()
    print(progress(outcome, time.perf_counter() - started, options.memory), flush=True)
    return outcome


def main():
    options, chosen = parsed()
    if options.list:
        print("\n".join(f"{g}: {' '.join(row.name for row in rows)}" for g, rows in chosen.items()))
        return 0
    peak, failed = peak_flops(), []
    print(f"Peak on all cores: {peak['float32'] / 1e9:.0f} GFLOP/s in float32", flush=True)
    with closing(Workers(options.seed, options.small)) as workers:
        for group, rows in chosen.items():
            outcomes = [outcome_of(row, workers, options) for row in rows]
            failed += [outcome.row.name for outcome in outcomes if outcome.fault]
            print(f"\n## {group}\n\n{markdown(outcomes, peak)}\n", flush=True)
    if failed:
        print("FAILED:", *failed)
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
