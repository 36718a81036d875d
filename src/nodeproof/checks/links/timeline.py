"""kfdtest's picture of a transfer: a row for each queue, a character for each unit of time."""

from collections.abc import Iterator
from math import ceil

from nodeproof.checks.links.model import Flow, Transfer

_MOST_CHARACTERS = 120


def _row(flow: Flow, unit_us: float) -> str:
    """`#` where a copy ended, `-` where one was under way."""
    # Rounding keeps a steady queue's jitter from opening gaps.
    start, *ends = (round(moment / unit_us) for moment in flow.times_us)
    ended = {max(end, start + 1) for end in ends}
    marks = ("#" if at in ended else "-" for at in range(start + 1, max(ended) + 1))
    return " " * start + "".join(marks)


def timeline(transfer: Transfer) -> Iterator[str]:
    """A character is the fastest queue's mean time for a copy, or a multiple if need be."""
    flows = transfer.flows
    unit_us = max(0.1, min((f.times_us[-1] - f.times_us[0]) / (len(f.times_us) - 1) for f in flows))
    unit_us *= max(1, ceil(max(flow.times_us[-1] for flow in flows) / unit_us / _MOST_CHARACTERS))
    for flow in flows:
        yield f"[{flow.worker} : {flow.queue}] {_row(flow, unit_us)}"
