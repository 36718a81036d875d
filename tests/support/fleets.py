"""Makers of fleets, from the report that was recorded on an H100."""

import json
import random

import msgspec

from support.paths import RECORDED


def gpu_node():
    return json.loads(RECORDED.read_text())


def cpu_node():
    report = gpu_node()
    report["devices"] = [one for one in report["devices"] if not one["is_gpu"]]
    report["results"] = [one for one in report["results"] if one["device"] == "host"]
    report["health"]["gpus"], report["gpu_count"] = [], 0
    return report


def small_node():
    """One figure of each kind: a GPU's rate, a host's rate, and a time."""
    report = gpu_node()
    kept = ("name", "model", "is_gpu")
    report["results"] = [
        {key: one[key] for key in ("check", "device", "status", "measurements")}
        for one in report["results"]
        if one["check"] == "reduce"
    ]
    devices = [{key: one[key] for key in kept} for one in report["devices"]]
    return {key: report[key] for key in ("format", "verdict", "host", "results")} | {
        "devices": devices
    }


def eight_gpu_node():
    """The same card in eight slots, with eight timed transfers to each of its peers."""
    report = gpu_node()
    card = report["devices"][0]

    def moved(thing, index):
        text = json.dumps(thing).replace("cuda:0", f"cuda:{index}")
        text = text.replace(card["pci_address"], f"0000:1{index}:00.0")
        return json.loads(text.replace(card["uuid"], f"GPU-{index}"))

    own = [one for one in report["results"] if one["device"] == "cuda:0"]
    for index in range(1, 8):
        report["devices"].append(moved(card, index))
        report["results"] += moved(own, index)
        for snapshot in report["health"]["gpus"]:
            snapshot["gpus"].append(moved(snapshot["gpus"][0], index))
    for result in report["results"]:
        if result["check"] == "links" and result["device"] != "host":
            first = result["measurements"][0]
            peers = [f"cuda:{i}" for i in range(8) if f"cuda:{i}" != result["device"]]
            result["measurements"] += [
                first | {"params": first["params"] | {"target": peer, "pattern": pattern} | way}
                for peer in peers
                for pattern in ("one-way", "two-way")
                for way in (
                    {"mode": m, "engine": e} for m in ("push", "pull") for e in ("copy", "kernel")
                )
            ]
            result["evidence"]["transfers"] *= 8
    return report | {"gpu_count": 8}


def write_fleet(folder, report, count, slow=(), noise=0.01, prefix="node", first=1):
    """`slow` maps a node's number to the share of its speed that it has left."""
    folder.mkdir(parents=True, exist_ok=True)
    report, slow, chance = json.loads(json.dumps(report)), dict(slow), random.Random(first)
    measurements = (one for result in report["results"] for one in result["measurements"])
    timed = [(m, m["value"]) for m in measurements if m["unit"] == "us" or "/s" in m["unit"]]
    for number in range(first, first + count):
        name = report["host"]["name"] = f"{prefix}{number:03}"
        for one, value in timed:
            speed = slow.get(number, 1) * chance.gauss(1, noise)
            one["value"] = value / speed if one["unit"] == "us" else value * speed
        (folder / f"{name}.json").write_bytes(msgspec.json.encode(report))
    return folder


def pairs_report(rates, findings=(), operation="unidirectional"):
    """A `comm pairs` report, from the GB/s of each pair of hosts."""
    hosts = sorted({host for pair in rates for host in pair})
    measurements = [
        {
            "name": "bandwidth",
            "value": rate,
            "unit": "GB/s",
            "params": {"operation": operation, "rank": hosts.index(a), "peer": hosts.index(b)},
        }
        for (a, b), rate in rates.items()
    ]
    ranks = [{"rank": i, "host": h, "cores": "0", "machine": h} for i, h in enumerate(hosts)]
    verdict = findings[0]["severity"] if findings else "pass"
    result = {"check": "comm", "device": "host", "status": verdict, "findings": list(findings)}
    result |= {"measurements": measurements, "evidence": {"kind": "comm", "ranks": ranks}}
    return {"format": 1, "verdict": verdict, "host": {"name": hosts[0]}, "results": [result]}
