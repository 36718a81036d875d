"""`nodeproof fleet` on 10,000 CPU nodes and on 1,000 nodes of eight GPUs, with 1% noise."""

import json
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from fleets import cpu_node, eight_gpu_node, write_fleet
from harness import Table


def measure(table, what, report, count):
    slow = dict.fromkeys(range(7, count, 100), 0.8)
    with tempfile.TemporaryDirectory() as scratch:
        folder = write_fleet(Path(scratch, "reports"), report, count, slow)
        size = sum(file.stat().st_size for file in folder.iterdir())
        answer, page = Path(scratch, "fleet.json"), Path(scratch, "fleet.html")
        words = ["-m", "nodeproof", "fleet", folder, "--json", answer, "--html", page, "--quiet"]
        silence = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        started = time.perf_counter()
        pid = os.posix_spawn(
            sys.executable, [sys.executable, *words], os.environ, file_actions=silence
        )
        usage = os.wait4(pid, 0)[2]
        table.row(
            f"{count:,} {what}, {size / 1e6:.0f} MB", time.perf_counter() - started, "s", most=20
        )
        table.row("  processor time", usage.ru_utime + usage.ru_stime, "s")
        table.row("  peak memory", usage.ru_maxrss / 1024, "MiB", most=1024)
        nodes = json.loads(answer.read_text())["nodes"]
        named = {int(node["name"][4:]) for node in nodes if node["verdict"] != "pass"}
        table.row(
            f"  wrongly named or missed, with {len(slow)} slow", len(named ^ set(slow)), most=0
        )
        table.row("  JSON", answer.stat().st_size / 1e6, "MB")
        table.row(
            "  page", page.stat().st_size / 1e6 if page.exists() else float("inf"), "MB", most=15
        )


if __name__ == "__main__":
    table = Table("A large fleet")
    measure(table, "CPU nodes", cpu_node(), 2_500)
    measure(table, "CPU nodes", cpu_node(), 10_000)
    measure(table, "nodes of eight GPUs", eight_gpu_node(), 1_000)
    table.finish()
