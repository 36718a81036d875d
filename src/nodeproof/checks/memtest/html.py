"""What the memory test covered, and where its mismatches fell."""

from collections.abc import Iterator, Sequence

from nodeproof.checks.memtest.model import MemtestEvidence, MemtestResult
from nodeproof.checks.memtest.text import row_of
from nodeproof.model.quantities import format_numbers, format_size, plural
from nodeproof.model.report import Report, place
from nodeproof.render.html.page import Block, Chart, Table
from nodeproof.render.html.plots import RED, axis, count_axis, figure


def _map(where: str, evidence: MemtestEvidence) -> Chart:
    areas, size = evidence.areas, evidence.region_bytes
    hover = [f"{a.first_offset:#x} to {a.last_offset:#x}: {a.mismatches:,}" for a in areas]
    trace = {
        "type": "bar",
        "x": [(area.first_offset + area.last_offset) / 2 for area in areas],
        "y": [area.mismatches for area in areas],
        # One value in 80 GiB must still show.
        "width": [max(area.last_offset - area.first_offset, size / 150) for area in areas],
        "hovertext": hover,
        "hoverinfo": "text",
        "marker": {"color": RED},
    }
    ticks = [size * quarter // 4 for quarter in range(5)]
    x = axis(
        "offset in the tested region",
        range=[-size / 100, size * 1.01],
        ticklabeloverflow="allow",
        tickvals=ticks,
        ticktext=[format_size(tick) for tick in ticks],
    )
    first, last = min(a.first_offset for a in areas), max(a.last_offset for a in areas)
    note = f"{plural(evidence.mismatches, 'mismatch', 'mismatches')}, {first:#x} to {last:#x}"
    y = count_axis("count", max(area.mismatches for area in areas))
    return Chart(f"Where mismatches fell on {where}", figure([trace], x, y, 190), note)


def _bits(where: str, evidence: MemtestEvidence) -> Chart:
    trace = {"type": "bar", "y": evidence.bit_flips, "marker": {"color": RED}}
    x = axis("bit of the 64-bit value", range=[-0.9, 63.9], dtick=8)
    y = count_axis("flips", max(evidence.bit_flips))
    bits = format_numbers(bit for bit, count in enumerate(evidence.bit_flips) if count)
    note = f"Numbered from the lowest: {bits}"
    return Chart(f"Flipped bits on {where}", figure([trace], x, y, 190), note)


def _records(where: str, evidence: MemtestEvidence) -> Table:
    headings = ("Test", "Pass", "Sweep", "Offset", "Expected", "Actual", "Reread", "Bits", "Note")
    rows = [
        (
            *(one.test, one.pass_number, one.sweep, f"{one.offset:#x}"),
            *(one.expected, one.actual, one.reread, format_numbers(one.flipped_bits)),
            "planted" if one.planted else "",
        )
        for one in evidence.records
    ]
    return Table(f"Mismatch records of {where}", headings, rows, folded=len(rows) > 8)


def blocks(results: Sequence[MemtestResult], report: Report) -> Iterator[Block]:
    rows = [(place(result), *row_of(result, report)[1:]) for result in results]
    headings = ("Device", "Status", "Tested", "Of total", "Tests", "Passes", "GB/s", "Mismatches")
    yield Table("", headings, rows)
    for result in results:
        if result.evidence.areas:
            yield from (show(place(result), result.evidence) for show in (_map, _bits))
        yield _records(place(result), result.evidence)
