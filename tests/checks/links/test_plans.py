"""Scenarios, rates, timelines and wiring, for hardware that the tests do not have."""

from collections import Counter
from itertools import permutations
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from nodeproof.checks.links import bandwidth
from nodeproof.checks.links.model import Flow, LinksEvidence, LinksPlan, Path, Transfer
from nodeproof.checks.links.paths import Paths
from nodeproof.checks.links.rates import rates_of
from nodeproof.checks.links.scenarios import every_scenario
from nodeproof.checks.links.timeline import timeline
from nodeproof.devices.protocol import Reach
from nodeproof.model.hardware import PcieLink
from nodeproof.model.report import Measurement, Result
from nodeproof.reports import judge, summary
from nodeproof.system import topology
from support import reports

GPUS = [f"cuda:{index}" for index in range(8)]
DIRECT = Reach(("push", "pull"), kernel=True)
GB = 10**9


def planned(peers):
    reaches = dict.fromkeys(permutations(GPUS, 2), peers) | {(gpu, "host"): DIRECT for gpu in GPUS}
    return [one for one in every_scenario(GPUS, [], reaches) if not one.is_latency]


def test_eight_gpus_get_the_265_scenarios_of_kfdtest():
    copies = [one for one in planned(DIRECT) if one.engine == "copy" and one.pattern != "local"]
    assert len({one.name for one in copies}) == len(copies) == 265
    for scenario in (one for one in copies if one.mode in ("push", "pull")):
        side = 0 if scenario.mode == "push" else 1
        assert all(route.worker == route[side] != "host" for route in scenario.routes)


def test_gpus_without_peer_access_are_staged_one_way_at_a_time():
    among = [one for one in planned(Reach(("staged",), False)) if "host" not in one.ends]
    assert Counter((one.pattern, one.mode) for one in among) == {
        ("local", "push"): 16,
        ("one-way", "staged"): 56,
    }


def test_the_rate_is_that_of_the_time_in_which_all_flows_ran():
    # The slow flow is twice as fast once it has the link to itself.
    rates = rates_of([[0, 1, 2, 3, 4], [0, 2, 4, 5, 6]], GB)
    assert (rates.shares, rates.overall, rates.overlapped) == ([1, 0.5], pytest.approx(8 / 6), True)


@pytest.mark.parametrize("second", [[4, 5, 6, 7, 8], [0, 5, 6, 7, 8], [3.9, 5, 6, 7, 8]])
def test_one_flow_after_another_is_all_bytes_over_the_whole_time(second):
    rates = rates_of([[0, 1, 2, 3, 4], second], GB)
    assert (rates.total, rates.overlapped) == (1, False)


def test_flows_that_take_turns_add_up_to_one_link():
    assert rates_of([[0, 2, 4, 6, 8], [1, 3, 5, 7, 9]], GB).total == 1


@pytest.mark.parametrize(("rate_gb_s", "size_mib"), [(370, 256), (55, 32), (12, 8), (0.5, 1)])
def test_a_spent_budget_leaves_copies_long_enough_to_time(monkeypatch, rate_gb_s, size_mib):
    monkeypatch.setattr(bandwidth, "room_bytes", lambda *_: 16 * 2**30)
    fabric = SimpleNamespace(infos={"cuda:0": reports.gpu(0)})
    meter = bandwidth.BandwidthMeter(fabric, planned(DIRECT)[0], 1, beat=None)
    meter.batch = lambda size, copies, gated: [[0, size / rate_gb_s / GB]]
    assert meter.shape(LinksPlan(budget_s=35), sample_s=-1) == (size_mib * 2**20, 4)


def transfer(source, target, *lines, rate=50.0):
    flows = [
        Flow(source=source, target=target, worker=source, queue=n, share_gb_s=rate, times_us=line)
        for n, line in enumerate(lines)
    ]
    labels = {
        "source": source,
        "target": target,
        "pattern": "one-way",
        "mode": "push",
        "engine": "copy",
    }
    return Transfer(
        **labels, size_bytes=1, rate_gb_s=rate, overall_gb_s=rate, overlapped=True, flows=flows
    )


def test_the_timeline_shows_a_slow_queue_and_a_stall():
    drawn = timeline(transfer("a", "b", [0, 10, 21, 29, 40], [0, 20, 40, 50, 100]))
    assert list(drawn) == ["[a : 0] ####", "[a : 1] -#-##----#"]


def plug(machine, *chain):
    """PCI functions from the root port down, as (address, GT/s, width, most GT/s, most width)."""
    folder = "/sys/devices/pci0000:00"
    for address, *figures in chain:
        folder += f"/{address}"
        names = ("current_link_speed", "current_link_width", "max_link_speed", "max_link_width")
        for name, figure in zip(names, figures, strict=True):
            machine.write(
                f"{folder}/{name}", f"{figure:.1f} GT/s PCIe" if "speed" in name else figure
            )
    link = machine.root / "sys/bus/pci/devices" / address
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(machine.root / folder[1:])
    return replace(reports.gpu(0), pci_address=address, uuid=None)


@pytest.mark.parametrize(
    ("uplink", "slot", "card", "expected", "verdict"),
    [
        ((32, 16, 32, 16), (32, 16, 32, 16), (32, 16, 32, 16), (5, 16), "pass"),
        ((32, 16, 32, 16), (32, 8, 32, 16), (32, 8, 32, 16), (5, 8), "warn"),
        ((32, 16, 32, 16), (32, 8, 32, 8), (32, 8, 32, 16), (5, 8), "pass"),
        ((16, 16, 32, 16), (32, 16, 32, 16), (32, 16, 32, 16), (4, 16), "warn"),
        ((2.5, 1, 32, 16), (32, 16, 32, 16), (32, 16, 32, 16), (5, 16), "pass"),
    ],
    ids=["sound", "trained at x8", "an x8 slot", "a slow uplink", "a hop that we outran"],
)
def test_the_narrowest_hop_is_judged_against_its_own_ends(
    machine, uplink, slot, card, expected, verdict
):
    addresses = [f"0000:0{bus}:00.0" for bus in range(4)]
    chain = zip(addresses, (uplink, uplink, slot, card), strict=True)
    gpu = plug(machine, *((address, *figures) for address, figures in chain))
    paths = Paths(None)
    paths.note_pcie(gpu.name, topology.pcie_hops(gpu), rate_gb_s=25)
    link = paths._pcie[gpu.name]
    report = reports.healthy(1)
    evidence = LinksEvidence(paths=[Path(source="host", target=gpu.name, kind="PCIe", pcie=link)])
    report.results.append(
        Result(check="links", device=gpu.name, plan=LinksPlan(), evidence=evidence, finished=True)
    )
    assert ((link.generation, link.width), judge(report).verdict) == (expected, verdict)


@pytest.mark.parametrize("command", ["links", "check"])
def test_eight_gpus_fit_80_columns_and_a_missing_path_is_no_zero(command):
    report = replace(reports.healthy(), command=command, results=[])
    pcie = PcieLink(generation=5, width=16, max_generation=5, max_width=16)
    for gpu in GPUS:
        paths = [
            Path(source=gpu, target=peer, kind="NVLink", peak_gb_s=450)
            for peer in GPUS
            if peer != gpu
        ]
        paths += [Path(source=gpu, target="host", kind="PCIe", peak_gb_s=63, pcie=pcie)]
        transfers = [
            transfer(gpu, path.target, [0, 1], rate=0.8 * path.peak_gb_s) for path in paths
        ]
        rates = [
            Measurement.timed(
                "bandwidth",
                "GB/s",
                [one.rate_gb_s],
                {key: getattr(one, key) for key in Transfer.__struct_fields__[:5]},
            )
            for one in transfers
        ]
        evidence = LinksEvidence(paths=paths, transfers=transfers)
        report.results += [
            Result(
                check="links",
                device=gpu,
                plan=LinksPlan(),
                evidence=evidence,
                measurements=rates,
                finished=True,
            )
        ]
    lines = [line.text for line in summary(judge(report))]
    text = "\n".join(lines)
    assert max(map(len, lines)) <= 80 and all(word in text for word in ("NVLink", "360", "80%"))
    assert "0.00" not in text and (command == "check" or lines[6].split() == ["host", *"-" * 9])
