"""The links: a heat map, the timeline of the queues, and every transfer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nodeproof.checks.links.model import LinksEvidence, LinksResult, Path, Transfer
from nodeproof.checks.links.text import best_rates, in_order, way_of
from nodeproof.model.quantities import format_rate, format_size
from nodeproof.model.report import Measurement, Report
from nodeproof.render.html import plots
from nodeproof.render.html.page import Block, Chart, Table

_MOST_TIMELINES = 3


def _matrix(parts: Sequence[LinksEvidence], best: dict[tuple[str, str], float]) -> Iterator[Chart]:
    notes = {pair: format_rate(rate) for pair, rate in best.items()}
    lost = (loss.ends for part in parts for loss in part.losses if 0 < len(loss.ends) <= 2)
    notes |= {(ends[0], ends[-1]): "LOST" for ends in lost}
    notes |= {(one.source, one.target): "WRONG" for part in parts for one in part.damage}
    ends = in_order(end for pair in notes for end in pair)
    if len(ends) > 1:
        note = "The best one-way GB/s. The diagonal is a copy within one memory."
        yield Chart("Link heat map", plots.heat_map(ends, best, notes), note, wide=len(ends) > 9)


def _timeline(transfer: Transfer) -> Chart:
    traces = [
        {
            "type": "bar",
            "orientation": "h",
            "base": flow.times_us[:-1],
            "x": [round(end - start, 3) for start, end in pairwise(flow.times_us)],
            "y": [row] * (len(flow.times_us) - 1),
            "width": 0.6,
            "hoverinfo": "x",
            "marker": {"color": plots.colour(row), "line": {"color": "white", "width": 1}},
        }
        for row, flow in enumerate(transfer.flows)
    ]
    names = [f"{flow.source} → {flow.target}" for flow in transfer.flows]
    y = plots.named_axis(names, autorange="reversed")
    height = max(250, 70 + 20 * len(names))
    note = f"A row is a queue, and a block one copy of {format_size(transfer.size_bytes)}."
    return Chart(
        f"Queue timeline: {transfer.pattern}, {format_rate(transfer.rate_gb_s)} GB/s",
        plots.figure(traces, plots.axis("us", exponentformat="none"), y, height, barmode="overlay"),
        note if transfer.overlapped else f"{note} The queues did not overlap.",
    )


def _slowest_by_pattern(transfers: Sequence[Transfer]) -> list[Transfer]:
    """The slowest of each pattern with several queues, or else the slowest of all."""
    slowest_last = sorted((one for one in transfers if one.flows), key=lambda one: -one.rate_gb_s)
    by_pattern = {one.pattern: one for one in slowest_last if len(one.flows) > 1}
    return list(by_pattern.values())[:_MOST_TIMELINES] or slowest_last[-1:]


def _path_row(path: Path, rate: float | None) -> tuple[object, ...]:
    link = path.pcie
    pcie = link and f"gen {link.generation} x{link.width}"
    if link and link.is_degraded:
        pcie = f"{pcie}, of gen {link.max_generation} x{link.max_width}"
    share = f"{rate / path.peak_gb_s:.0%}" if rate and path.peak_gb_s else ""
    return (path.source, path.target, path.kind, pcie, rate and format_rate(rate), share)


def blocks(results: Sequence[LinksResult], report: Report) -> Iterator[Block]:
    parts = [result.evidence for result in results]
    transfers = [one for part in parts for one in part.transfers]
    best = best_rates(parts)
    yield from _matrix(parts, best)
    yield from map(_timeline, _slowest_by_pattern(transfers))
    sweeps: dict[str, list[Measurement]] = defaultdict(list)
    for one in (m for result in results for m in result.measurements if "bytes" in m.params):
        sweeps[" → ".join(way_of(one))].append(one)
    if sweeps:
        yield Chart("Bandwidth by size", plots.size_curves(sweeps, "GB/s"), wide=len(sweeps) > 6)
    damage = [
        (d.source, d.target, d.pattern, d.mode, d.engine, f"{d.found.wrong:,} of {d.found.words:,}")
        for part in parts
        for d in part.damage
    ]
    yield Table("Wrong data", ("From", "To", "Pattern", "Mode", "Engine", "Wrong words"), damage)
    paths = [_path_row(p, best.get((p.source, p.target))) for part in parts for p in part.paths]
    headings = ("From", "To", "Kind", "PCIe under load", "GB/s", "Of peak")
    yield Table("Paths", headings, paths, folded=len(paths) > 8)
