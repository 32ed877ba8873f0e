"""One row: find each contender's best variants, time those in turns, and compare the answers."""

import statistics
from typing import NamedTuple

import numpy as np
from toolz import merge

from tests.benchmarks.processes import Failure, Setting

CLOSE = 1.15  # a variant within this of the quickest peer may yet prove the quickest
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


def variants(row, who, without):
    """Each option, on each number of cores. Tuned malloc comes first: it seldom does harm."""
    contender = row.contenders[who]
    options = [each for each in contender.options if each not in without] or [None]
    tuned = [Setting(contender.process, cores, malloc=True) for cores in contender.cores]
    settings = tuned if tuned and "tuning" not in without else [Setting(contender.process)]
    return [Variant(who, option, setting) for setting in settings for option in options]


def ranked(tried, who):
    return sorted((v for v in tried if v.who == who), key=lambda variant: tried[variant]["each"])


def bar_for(row, tried, who):
    """The time that a variant must come near to decide a ratio: its own best, or any peer's."""
    together = who != "funcnet" and len(set(row.targets.values())) == 1
    rivals = row.targets if together else [who]
    return min(trial["each"] for variant, trial in tried.items() if variant.who in rivals)


def trials(workers, row, names, without):
    """A brief run of every variant, and of the leaders again with malloc as it comes."""

    def trial(variant):
        return ask(workers, variant, "enter", row.name, variant.who, variant.option)

    tried = {variant: trial(variant) for who in names for variant in variants(row, who, without)}
    for best in [ranked(tried, who)[0] for who in names]:
        if best.setting.malloc and tried[best]["each"] <= CLOSE * bar_for(row, tried, best.who):
            untuned = best._replace(setting=best.setting._replace(malloc=False))
            tried[untuned] = trial(untuned)
    return tried


def rounds_for(row, tried, who, rounds):
    """How many rounds a contender's best variant gets, and its second if that is close."""
    (best, *others), bar = ranked(tried, who), bar_for(row, tried, who)
    seconds = {variant: rounds for variant in others[:1] if tried[variant]["each"] < CLOSE * bar}
    return {best: 1 if tried[best]["each"] > FAR * bar else rounds, **seconds}


def race(workers, row, rounds, without):
    """Each contender's result, and what is wrong with the answers, if anything is."""
    names = [who for who in row.contenders if not {who, who.partition(",")[0]} & {*without}]
    tried = trials(workers, row, names, without)
    shares = merge(rounds_for(row, tried, who, rounds) for who in names)
    times = {variant: [] for variant in shares}
    for turn in range(rounds):  # in turns, so that a slow spell of the machine falls on all
        for variant in (variant for variant in shares if turn < shares[variant]):
            times[variant].append(ask(workers, variant, "run", variant.who, variant.option))
    results = {}
    for who in names:
        medians = {v: statistics.median(runs) for v, runs in times.items() if v.who == who}
        best = min(medians, key=medians.get)
        first = min(tried[variant]["first"] for variant in ranked(tried, who))
        count, megabytes = tried[best]["count"], ask(workers, best, "megabytes")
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
