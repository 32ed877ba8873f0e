"""One row: find each contender's best variants, time those in turns, and compare the answers."""

import statistics
from typing import NamedTuple

import numpy as np

from tests.benchmarks.processes import Failure, Setting

CLOSE = 1.15  # a second variant within this of the quickest peer is timed too
FAR = 2  # a peer beyond this of the quickest decides no ratio, and is timed for one round


class Variant(NamedTuple):
    who: str
    option: str | None
    setting: Setting

    def __str__(self):
        cores = "one core" if self.setting.cores == "one" else "all cores"
        return ", ".join(filter(None, [cores, "malloc" * self.setting.malloc, self.option]))


class Result(NamedTuple):
    each: float  # seconds for one step or call: the median round of the best variant
    first: float  # seconds from the closure to its first result, in the variant quickest at that
    count: int
    variant: Variant
    megabytes: float


def ask(workers, variant, request, *args):
    try:
        return workers.ask(variant.setting, request, *args)
    except Failure as failure:
        raise Failure(f"{variant.who} ({variant}): {failure}") from None


def trials(workers, row, who, without):
    """A brief run of each option on one core and on all, then of the best with malloc untuned."""
    contender = row.contenders[who]
    options = [each for each in contender.options if each not in without] or [None]

    def trial(variant):
        return ask(workers, variant, "enter", row.name, who, variant.option)

    tuned = [Setting(contender.process, cores, malloc=True) for cores in contender.cores]
    settings = tuned if tuned and "tuning" not in without else [Setting(contender.process)]
    tried = {v: trial(v) for v in (Variant(who, o, s) for s in settings for o in options)}
    best = min(tried, key=lambda variant: tried[variant]["each"])
    if best.setting.malloc:
        untuned = best._replace(setting=best.setting._replace(malloc=False))
        tried[untuned] = trial(untuned)
    return dict(sorted(tried.items(), key=lambda item: item[1]["each"]))


def rounds_for(row, tried, rounds):
    """How many rounds each variant that is still in the race gets."""
    peers = [next(iter(tried[who].values()))["each"] for who in tried if who != "funcnet"]
    quickest, shares = min(peers, default=0), {}
    one_target = len(set(row.targets.values())) == 1
    for who, variants in tried.items():
        (best, trial), *others = variants.items()
        idle = who != "funcnet" and one_target and trial["each"] > FAR * quickest
        bar = CLOSE * (trial["each"] if who == "funcnet" else quickest)
        shares[best] = 1 if idle else rounds
        shares |= {variant: rounds for variant, second in others[:1] if second["each"] < bar}
    return shares


def race(workers, row, rounds, without):
    """Each contender's result, and what is wrong with the answers, if anything is."""
    names = [who for who in row.contenders if not {who, who.partition(",")[0]} & {*without}]
    tried = {who: trials(workers, row, who, without) for who in names}
    shares = rounds_for(row, tried, rounds)
    times = {variant: [] for variant in shares}
    for turn in range(rounds):  # in turns, so that a slow spell of the machine falls on all
        for variant in (variant for variant in shares if turn < shares[variant]):
            times[variant].append(ask(workers, variant, "run", variant.who, variant.option))
    results = {}
    for who in names:
        medians = {v: statistics.median(runs) for v, runs in times.items() if v.who == who}
        best = min(medians, key=medians.get)
        first = min(trial["first"] for trial in tried[who].values())
        count, megabytes = tried[who][best]["count"], ask(workers, best, "megabytes")
        results[who] = Result(medians[best], first, count, best, megabytes)
    return results, disagreement(workers, row, results)


def disagreement(workers, row, results):
    """funcnet's answer is held against each peer's, after just as many steps as that peer took."""

    def answer(who, count):
        variant = results[who].variant
        reply = ask(workers, variant, "answer", who, variant.option, count)
        return np.array(reply["numbers"], reply["dtype"])

    counts = {who: result.count for who, result in results.items() if who != "funcnet"}
    answers = {count: answer("funcnet", count) for count in set(counts.values())}
    for who in counts:
        own, peer = answers[counts[who]], answer(who, counts[who])
        if own.dtype != peer.dtype:
            return f"funcnet worked in {own.dtype}, and {who} in {peer.dtype}"
        if own.shape != peer.shape or not row.agrees(own, peer):
            with np.printoptions(threshold=6, precision=6, linewidth=200):
                return f"funcnet gave {own}, and {who} {peer}"
    return None if counts else "its result was compared with no peer's"
