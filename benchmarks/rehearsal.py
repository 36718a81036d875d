"""`check` on one card that a stand-in shows as eight: its times, its coverage, and three faults.

Usage: python rehearsal.py [QUICK_RUNS STANDARD_RUNS]
With 0 0, only the faults.
"""

import json
import os
import sys
from itertools import permutations
from pathlib import Path

from harness import Table, gpu_title, timed_report

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support import planting
from support.faults.links import corrupt_copies
from support.faults.memtest import flip_bit_before_verify
from support.faults.process import hang_in
from support.faults.rehearsal import CARDS, one_card_as_eight
from support.paths import SITE

NAMES = [f"cuda:{card}" for card in range(CARDS)]


def rehearsed(*flags, faults=()):
    os.environ[planting.FAULTS] = json.dumps([one_card_as_eight(), *faults])
    seconds, report = timed_report("check", *flags, check=False)
    for device, finding in weighty(report):
        print(f"{device}: {finding['code']}: {finding['message']}", file=sys.stderr)
    return seconds, report


def weighty(report, severities=("warn", "fail", "incomplete")):
    pairs = ((one["device"], found) for one in report["results"] for found in one["findings"])
    return [pair for pair in pairs if pair[1]["severity"] in severities]


def results(report, check):
    return [one for one in report["results"] if one["check"] == check and one["plan"]]


def level_rows(table, level, count, most_s):
    runs = [rehearsed("--level", level) for _ in range(count)]
    slowest_s = max(seconds for seconds, _ in runs)
    table.row(f"`check --level {level}`, the slowest of {count}", slowest_s, "s", most=most_s)
    reports = [report for _, report in runs]
    bad = sum(report["verdict"] in ("fail", "incomplete") for report in reports)
    table.row("of those, failed or incomplete", bad, most=0)
    return reports


def verified_pairs(report):
    parts = (one["evidence"] for one in results(report, "links"))
    paths = {(path["source"], path["target"]) for part in parts for path in part["paths"]}
    return len(paths & set(permutations(NAMES, 2)))


def fault_rows(table):
    faults = (
        flip_bit_before_verify("cuda:2"),
        hang_in("memory test", "cuda:5"),
        corrupt_copies("cuda:3", "cuda:6", "lose the second"),
    )
    flags = ("--level", "burn-in", "--duration", "10", "--only", "memtest,links")
    # One card needs some 9 s to open eight contexts at once, and none is ready much sooner.
    _, report = rehearsed(*flags, "--device", "cuda", "--timeout", "20", faults=faults)
    found = weighty(report, ("fail", "incomplete"))
    named = [(device, one["code"]) for device, one in found]
    planted = {
        "a flipped bit": ("cuda:2", "memory.mismatch"),
        "a hang": ("cuda:5", "worker.stalled"),
        "a corrupted pair": ("cuda:3", "links.mismatch"),
    }
    for what, pair in planted.items():
        table.row(f"findings that name the card with {what}", named.count(pair), least=1, most=1)
    table.row("findings that name another", len(set(named) - set(planted.values())), most=0)


def standard_rows(table, count):
    reports = level_rows(table, "standard", count, 120)
    table.row(
        "ordered pairs of cards that were verified", min(map(verified_pairs, reports)), least=56
    )
    ranks = (len(one["evidence"]["ranks"]) for report in reports for one in results(report, "comm"))
    table.row("NCCL's ranks", min(ranks, default=0), least=CARDS)


def main(quick_runs=5, standard_runs=5):
    table = Table(f"{gpu_title()}, shown as eight")
    os.environ["PYTHONPATH"] = os.pathsep.join([str(SITE), os.environ.get("PYTHONPATH", "")])
    if quick_runs:
        level_rows(table, "quick", quick_runs, 10)
    if standard_runs:
        standard_rows(table, standard_runs)
    fault_rows(table)
    table.finish()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
