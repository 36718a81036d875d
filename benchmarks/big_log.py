"""Time and peak memory of reading 1 GB kernel logs, each in a fresh process."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Table, host_title

HARMLESS = b"[ 8812.004211] mlx5_core 0000:1a:00.0: Port module event: module 0, Cable plugged\n"
XID = b"[ 8812.%06d] NVRM: Xid (PCI:0000:19:00): 13, pid=%d, name=python, Graphics Exception\n"
XIDS = b"".join(XID % (n, n) for n in range(10_000))

# getrusage would count the parent's memory from before exec.
READER = """
import json, sys, time
from nodeproof.checks.health.rules.kernel_log import findings
from nodeproof.system import files, kernel_log
started = time.perf_counter()
log = kernel_log.read_file(sys.argv[1])
seconds = time.perf_counter() - started
peak = int(files.read_fields(files.at("/proc/self/status"))["VmHWM"].split()[0]) / 1024
print(json.dumps([seconds, peak, len(list(findings(log, ()))), log.events[0].count]))
"""


def read(piece, repeats):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernel.log")
        with path.open("wb") as file:
            file.writelines(piece for _ in range(repeats))
        return json.loads(subprocess.check_output([sys.executable, "-c", READER, path]))


def main():
    table = Table(host_title())
    for name, piece in (
        ("mostly harmless", HARMLESS * 10_000 + XID % (0, 0)),
        ("all Xids", XIDS),
        ("one endless line of Xids", XIDS.replace(b"\n", b" ")),
    ):
        seconds, peak, _, _ = read(piece, 10**9 // len(piece) + 1)
        table.row(f"{name}: time", seconds, "s", most=20)
        table.row(f"{name}: peak memory", peak, "MiB", most=200)
    _, _, findings, count = read(XIDS, 100)
    table.row("a million repeats: findings", findings, least=1, most=1)
    table.row("a million repeats: counted", count / 1e6, "M", least=1, most=1)
    table.finish()


if __name__ == "__main__":
    main()
