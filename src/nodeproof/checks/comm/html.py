"""The ranks: latency and bandwidth by size, and the pairs of a tournament."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from nodeproof.checks.comm.model import CommEvidence, CommResult, PairResult
from nodeproof.model.quantities import format_rate
from nodeproof.model.report import Measurement, Report
from nodeproof.render.html import plots
from nodeproof.render.html.page import Block, Chart, Table

_TITLES = {"latency": "Latency", "bandwidth": "Bandwidth", "bus_bandwidth": "Bus bandwidth"}
_MOST_RANKS_MAPPED = 128
_MOST_RANKS_LABELLED = 12
_PAIRS_LISTED = 20


def _curves(result: CommResult, evidence: CommEvidence) -> Iterator[Chart]:
    charts: dict[tuple[str, str, object], dict[str, list[Measurement]]] = defaultdict(dict)
    for one in (one for one in result.measurements if "peer" not in one.params):
        api = one.params["api"]
        name = str(one.params["operation"]) + ("" if api == "wrapper" else f", {api}")
        charts[one.name, one.unit, one.params["buffer"]].setdefault(name, []).append(one)
    note = f"{evidence.library} x {len(evidence.ranks)}. Medians; whiskers span all samples."
    for (name, unit, buffer), curves in charts.items():
        title = f"{_TITLES.get(name, name)}, {buffer} buffers"
        yield Chart(title, plots.size_curves(curves, unit), note)


def _pairs(evidence: CommEvidence, buffer: str, matches: list[PairResult]) -> Iterator[Block]:
    hosts = {rank.rank: rank.host for rank in evidence.ranks}
    players = sorted({rank for match in matches for rank in (match.rank, match.peer)})
    names = {rank: f"{hosts.get(rank, '')} #{rank}" for rank in players}
    if len(players) <= _MOST_RANKS_MAPPED:
        rates = {(names[m.rank], names[m.peer]): m.rates_gb_s[0] for m in matches}
        rates |= {(names[m.peer], names[m.rank]): m.rates_gb_s[1] for m in matches}
        few = len(players) <= _MOST_RANKS_LABELLED
        notes = {pair: format_rate(rate) for pair, rate in rates.items()} if few else {}
        figure = plots.heat_map(list(names.values()), rates, notes)
        yield Chart(f"Pairs, {buffer} buffers", figure, "One-way GB/s.", wide=len(players) > 8)
    rows = [
        (names[m.rank], names[m.peer], *map(format_rate, (*m.rates_gb_s, m.latency_us)))
        for m in sorted(matches, key=lambda match: min(match.rates_gb_s))[:_PAIRS_LISTED]
    ]
    headings = ("Rank", "Peer", "GB/s there", "GB/s back", "Latency, us")
    yield Table(f"The slowest pairs, {buffer} buffers", headings, rows)


def blocks(results: Sequence[CommResult], report: Report) -> Iterator[Block]:
    for result in results:
        evidence = result.evidence
        yield from _curves(result, evidence)
        for buffer in dict.fromkeys(match.buffer for match in evidence.matches):
            yield from _pairs(evidence, buffer, [m for m in evidence.matches if m.buffer == buffer])
        ranks = [(rank.rank, rank.host, rank.cores, rank.gpu) for rank in evidence.ranks]
        yield Table("Ranks", ("Rank", "Host", "Cores", "GPU"), ranks, folded=True)
