"""Standard checks of a healthy node, none of which may fail.

Usage: python false_alarms.py RUNS [--busy]
With --busy, a loop keeps one core busy beside them.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from contextlib import ExitStack

from harness import Table, timed_report


def standard():
    started = time.perf_counter()
    command = [sys.executable, "-m", "nodeproof", "check", "--json", "-"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
    for result in report["results"]:
        for finding in (one for one in result["findings"] if one["severity"] != "info"):
            print(f"    {result['device']}: {finding['code']}: {finding['message']}", flush=True)
    return report["verdict"], time.perf_counter() - started


def main(runs, *flags):
    table = Table(f"{runs} standard checks {' '.join(flags)}")
    table.row("nodeproof health", timed_report("health")[0], "s", most=2)
    with ExitStack() as stack:
        if "--busy" in flags:
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        verdicts, seconds = zip(*(standard() for _ in range(int(runs))), strict=True)
    counts = Counter(verdicts)
    table.row("failed or incomplete", counts["fail"] + counts["incomplete"], most=0)
    table.row("warned", counts["warn"])
    table.row("the longest run", max(seconds), "s")
    table.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
