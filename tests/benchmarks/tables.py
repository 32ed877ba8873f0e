"""Outcomes as lines of progress, and as Markdown tables."""

from typing import NamedTuple

from toolz import unique

from tests.benchmarks.rows import ONE_KERNEL, Row

MOST_PEER_COLUMNS = 4


class Outcome(NamedTuple):
    row: Row
    results: dict  # by contender; empty if the row crashed
    fault: str | None

    @property
    def peers(self):
        return {who: result for who, result in self.results.items() if who != "funcnet"}


def figure(number):
    return f"{float(f'{number:.3g}'):,g}"


def duration(seconds):
    units = ("s", 1), ("ms", 1e-3), ("µs", 1e-6)
    unit, size = next((pair for pair in units if seconds >= pair[1]), ("ns", 1e-9))
    return f"{figure(seconds / size)} {unit}"


def marked(ratio, target):
    return f"**{figure(ratio)}**" if target and ratio < target else figure(ratio)


def ratio_and_target(outcome):
    """Against the quickest peer, or against each where they have targets of their own."""
    if outcome.fault:
        return "FAILED", ""
    peers, targets, own = outcome.peers, outcome.row.targets, outcome.results["funcnet"]
    if len(set(targets.values())) == 1:
        quickest = min(peers, key=lambda who: peers[who].each)
        peers = {quickest: peers[quickest]}
    ratios = [marked(peer.each / own.each, targets[who]) for who, peer in peers.items()]
    return "; ".join(ratios), "; ".join(f"{targets[who]:g}" for who in peers if targets[who])


def progress(outcome, seconds, memory):
    ratio, target = ratio_and_target(outcome)
    verdict = f"FAILED: {outcome.fault}" if outcome.fault else f"{ratio}, target {target or 'none'}"
    lines = [f"{outcome.row.name} ({seconds:.0f} s): {verdict}"]
    for who, result in outcome.results.items():
        costs = f"first {duration(result.first):>8}" + f" {result.megabytes:5.0f} MB" * memory
        lines.append(f"    {who:15}{duration(result.each):>9}  {costs}  {result.variant}")
    return "\n".join(lines)


def cells(outcome, peers, peak):
    row, own = outcome.row, outcome.results.get("funcnet")
    times = {who: duration(result.each) for who, result in outcome.results.items()}
    line = {"Row": f"`{row.name}`", "Work": row.title, "funcnet": times.get("funcnet", "")}
    if len(peers) <= MOST_PEER_COLUMNS:
        line |= {who: times.get(who, "") for who in peers}
    else:
        line["Peers"] = "; ".join(f"{who} {times[who]}" for who in outcome.peers)
    line["Ratio"], line["Target"] = ratio_and_target(outcome)
    if outcome.fault:
        return line
    if {ONE_KERNEL, "JAX"} <= outcome.results.keys():
        line["To JAX as installed"] = figure(outcome.results["JAX"].each / own.each)
    if row.peak_seconds:
        line["Share of peak"] = f"{row.peak_seconds(peak) / own.each:.0%}"
        line["Compiling"] = f"{max(0, own.first - own.each * own.count):.2f} s"
    firsts = [peer.first for who, peer in outcome.peers.items() if who.startswith("JAX")]
    if row.first_result and firsts:
        line["First result"] = duration(own.first)
        line["JAX's first"] = duration(min(firsts))
        line["Ratio of firsts"] = marked(min(firsts) / own.first, 1)
    return line


def markdown(outcomes, peak):
    peers = list(unique(who for outcome in outcomes for who in outcome.peers))
    lines = [cells(outcome, peers, peak) for outcome in outcomes]
    columns = list(unique(column for line in lines for column in line))
    body = [[line.get(column, "") for column in columns] for line in lines]
    return "\n".join(f"| {' | '.join(line)} |" for line in [columns, ["---"] * len(columns), *body])
