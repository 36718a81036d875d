"""Sends seeded signals and stops to random processes of each command, and counts wrong answers.

python benchmarks/bad_day.py [TRIALS]
"""

import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from harness import Table

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from support.bad_day import trial


def main() -> None:
    trials, codes, wrong = int(sys.argv[1]) if sys.argv[1:] else 200, Counter(), 0
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        outcomes = pool.map(partial(trial, folder=Path(folder)), range(trials))
        for seed, (what, code, problems) in enumerate(outcomes):
            codes[code] += 1
            wrong += bool(problems)
            for problem in problems:
                print(f"seed {seed}, {what}: {problem}", file=sys.stderr)
    table = Table(f"{trials} signals and stops, each to a run of its own")
    table.row("runs that passed, with all their work done", codes[0])
    table.row("runs that ended incomplete", codes[3])
    table.row("runs whose first process was killed", codes[-9])
    table.row("wrong exit codes, bad reports, or processes left", wrong, most=0)
    table.finish()


if __name__ == "__main__":
    main()
