"""cuda:0's link to the host, beside nvbandwidth in the same run.

Usage: python host_links.py [PATH_OF_NVBANDWIDTH]
Without the path, the peer's figures are those of nvbandwidth 0.8 on an H100 at PCIe 5 x16.
"""

import json
import subprocess
import sys

from harness import Table, timed_report

# The peer's test, its figure, and the source, pattern and engine of our flow.
CASES = {
    "host_to_device_memcpy_ce": (55.4, "host", "one-way", "copy"),
    "device_to_host_memcpy_ce": (54.8, "cuda:0", "one-way", "copy"),
    "host_to_device_memcpy_sm": (51.3, "host", "one-way", "kernel"),
    "device_to_host_memcpy_sm": (52.6, "cuda:0", "one-way", "kernel"),
    "host_to_device_bidirectional_memcpy_ce": (40.6, "host", "duplex", "copy"),
    "device_to_host_bidirectional_memcpy_ce": (50.3, "cuda:0", "duplex", "copy"),
}
LATENCY = "host_device_latency_sm"


def peer_figures(program):
    if program is None:
        return {name: case[0] for name, case in CASES.items()} | {LATENCY: 1204}
    output = subprocess.check_output([program, "--json", "-t", *CASES, LATENCY])
    tests = json.loads(output)["nvbandwidth"]["testcases"]
    return {test["name"]: float(test["bandwidth_matrix"][0][0]) for test in tests}


def main(program=None):
    seconds, report = timed_report("links")
    table = Table(f"{report['devices'][0]['model']}, driver {report['devices'][0]['driver']}")
    table.row("nodeproof links, cold cache", seconds, "s", most=7)
    result, peer = report["results"][0], peer_figures(program)
    ours = {
        (flow["source"], transfer["pattern"], transfer["engine"]): flow["share_gb_s"]
        for transfer in result["evidence"]["transfers"]
        for flow in transfer["flows"]
    }
    for name, (_, *key) in CASES.items():
        rate = ours[tuple(key)]
        what = f"from {', '.join(key)}: {rate:.1f} of {peer[name]:.1f} GB/s"
        table.row(what, 100 * rate / peer[name], "%", least=98)
    latency = 1000 * next(m["value"] for m in result["measurements"] if m["name"] == "latency")
    what = f"a read of host memory: {latency:.0f} of {peer[LATENCY]:.0f} ns"
    table.row(what, 100 * latency / peer[LATENCY], "%", most=102)
    table.row("local copy", ours["cuda:0", "local", "copy"], "GB/s")
    table.finish()


if __name__ == "__main__":
    main(*sys.argv[1:])
