"""A level's plan for many devices and NUMA nodes, and how it keeps to its time."""

import os
import threading
from collections import Counter
from itertools import permutations
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from nodeproof import devices
from nodeproof.checks.links import job as links_job
from nodeproof.checks.links.model import LinksPlan
from nodeproof.checks.links.plan import level_jobs
from nodeproof.checks.links.scenarios import every_scenario
from nodeproof.checks.links.steps import Step, at_once
from nodeproof.checks.links.tiers import cards_of, covering_pairs, in_tiers
from nodeproof.devices.host import HostDevice
from nodeproof.devices.opencl import OpenClDevice
from nodeproof.devices.protocol import Reach
from nodeproof.model.levels import Level
from nodeproof.model.messages import Job
from support import reports
from support.commands import codes, measured, report_of, run
from support.devices import find_device
from support.faults.links import cards_of_two, corrupt_copies, small_level
from support.faults.node import on_machine
from support.faults.process import crash_in

DIRECT = Reach(("push", "pull"), kernel=True)
NODES = [f"host:{number}" for number in range(8)]


def gpus(card_count, partitions=1):
    addresses = [
        f"0000:{card:02x}:00.{part}" for card in range(card_count) for part in range(partitions)
    ]
    return [replace(reports.gpu(n), pci_address=address) for n, address in enumerate(addresses)]


def tiers_for(infos, nodes=("host",)):
    cards, names = cards_of(infos), [info.name for info in infos]
    reaches = {(name, "host"): DIRECT for name in names}
    for one, other in covering_pairs(cards):
        reaches[one, other] = reaches[other, one] = DIRECT
    reaches |= dict.fromkeys(permutations(nodes, 2), Reach((), kernel=True))
    scenarios = list(every_scenario(names, nodes, reaches))
    tiers = in_tiers(scenarios, cards, nodes)
    timed = [one.name for one in tiers.required + tiers.optional if one.is_timed]
    assert sorted(timed) == sorted(one.name for one in scenarios)
    return tiers


def paths(scenarios):
    return [(one.source, one.target) for one in scenarios]


@pytest.mark.parametrize(("card_count", "partitions"), [(8, 1), (16, 1), (1, 7), (4, 2)])
def test_whole_gpus_and_a_few_slices_have_every_ordered_pair_timed(card_count, partitions):
    infos = gpus(card_count, partitions)
    required = tiers_for(infos).required
    ends = ["host", *(info.name for info in infos)]
    assert sorted(paths(required)) == sorted([*permutations(ends, 2), ("host", "host")])
    assert all(one.is_timed for one in required)


@pytest.mark.parametrize(("card_count", "partitions"), [(8, 8), (8, 7), (8, 2), (2, 8)])
def test_partitions_take_turns_to_cover_every_physical_link(card_count, partitions):
    infos = gpus(card_count, partitions)
    card = {info.name: number // partitions for number, info in enumerate(infos)}
    required = tiers_for(infos).required
    for name in card:
        assert {("host", name), (name, "host")} <= set(paths(required))
    peers = [one for one in required if "host" not in one.ends]
    crossed = [(card[one.source], card[one.target]) for one in peers if one.is_timed]
    assert sorted(crossed) == list(permutations(range(card_count), 2))
    turns = Counter(one.source for one in peers)
    assert turns.keys() == card.keys() and max(turns.values()) - min(turns.values()) <= 1


def test_64_devices_need_few_joins_and_few_timings():
    infos = gpus(8, 8)
    assert len(covering_pairs(cards_of(infos))) == 36
    assert Counter(one.is_timed for one in tiers_for(infos).required) == {True: 73, False: 128}


def test_a_partition_stands_in_for_a_lost_one_and_no_other_pair_changes():
    cards = cards_of(gpus(8, 8))
    before, after = covering_pairs(cards), covering_pairs(cards, gone={"cuda:3"})
    assert set(before) - set(after) == {("cuda:3", "cuda:32")}
    assert set(after) - set(before) == {("cuda:4", "cuda:32")}


def test_eight_numa_nodes_are_verified_before_any_pair_is_timed():
    tiers = tiers_for([], NODES)
    assert paths(one for one in tiers.required if not one.is_timed) == list(permutations(NODES, 2))
    assert (len(tiers.required), len(tiers.optional)) == (57, 231)


def test_wherever_the_time_ends_like_devices_have_like_figures():
    infos, counts = gpus(8), {}
    for one in (one for one in tiers_for(infos).optional if one.pattern == "one-way"):
        way = ("host" in one.ends, one.mode, one.engine, one.is_latency)
        turns = counts.setdefault(way, dict.fromkeys((info.name for info in infos), 0))
        turns[one.routes[0].worker] += 1
        assert max(turns.values()) - min(turns.values()) <= 1


def budget_s(level, gpu_count):
    (job,) = level_jobs(level, [find_device("host"), *gpus(gpu_count)], seed=1)
    return job.plan.budget_s


def test_the_budget_of_each_level():
    standard = [budget_s(Level("standard"), count) for count in (0, 1, 2, 4, 8, 64)]
    assert standard == [2, 4, 10, 15, 25, 25]
    assert [budget_s(Level("burn-in", 400), count) for count in (8, 64)] == [None, 400]


def test_quick_has_a_job_for_each_gpu():
    jobs = level_jobs(Level("quick"), [find_device("host"), *gpus(8)], seed=1)
    assert [job.devices for job in jobs] == [(gpu,) for gpu in gpus(8)]
    assert all(job.runs_alone and job.plan.host_links_only for job in jobs)


def performed(monkeypatch, infos, nodes, budget_s, done=()):
    """The scenarios that run and those that do not, if set-up takes 2 s and each of them 50 ms."""
    time = SimpleNamespace(now_s=0.0)
    monkeypatch.setattr("nodeproof.system.clock.now", lambda: time.now_s)
    plan = LinksPlan(budget_s=budget_s)
    job = Job(check="links", devices=tuple(infos), plan=plan, seed=1, done=frozenset(done))
    links, ran = links_job.LinksRun(job, send=None), []

    def perform(scenario, sample_s):
        time.now_s += 0.05
        ran.append(scenario)

    links._perform, time.now_s = perform, 2.0
    skipped = links._work_through(tiers_for(infos, nodes), links._deadline_s())
    return ran, skipped, time.now_s


def test_a_level_stops_in_time_but_never_within_the_first_tier(monkeypatch):
    infos = gpus(8, 8)
    tiers = tiers_for(infos, NODES)
    ran, skipped, seconds = performed(monkeypatch, infos, NODES, budget_s=25)
    assert ran + skipped == tiers.required + tiers.optional and 23 < seconds <= 23.5
    assert performed(monkeypatch, infos, NODES, budget_s=1)[:2] == tiers


def test_a_fresh_worker_does_not_spend_the_budget_again(monkeypatch):
    tiers = tiers_for(gpus(8))
    done = [one.name for one in tiers.required[:20]]
    ran, skipped, _ = performed(monkeypatch, gpus(8), ["host"], budget_s=25, done=done)
    assert (ran, skipped) == (tiers.required[20:], tiers.optional)


def test_a_lone_gpu_goes_first_and_the_host_gets_little_time(monkeypatch):
    ran, skipped, _ = performed(monkeypatch, gpus(1), NODES[:2], budget_s=60)
    assert [one.is_host_only for one in ran[:9]] == [False] * 8 + [True]
    assert skipped and all(one.is_host_only for one in skipped) and len(ran) <= 8 + 6


def test_steps_at_once_name_the_one_that_fails_or_hangs():
    heard, is_named = [], threading.Event()

    def announce(step, ends):
        heard.append((step, *ends))
        if step == "b":
            is_named.set()

    def steps(work_of_b):
        return [Step(name, (name,), work_of_b if name == "b" else int) for name in "abc"]

    at_once("all", steps(lambda: is_named.wait(60)), announce, beat=int)
    assert heard == [("all", "a", "b", "c"), ("b", "b")]
    with pytest.raises(ZeroDivisionError):
        at_once("all", steps(lambda: 1 / 0), announce, beat=int)
    assert heard[-1] == ("b", "b")


@pytest.mark.parametrize("host_links_only", [True, False])
def test_a_job_releases_and_closes_all_that_it_opened(monkeypatch, pocl_pair, host_links_only):
    held = set()

    def watch(kind, name, note):
        real = getattr(kind, name)

        def noted(*arguments):
            answer = real(*arguments)
            note(answer, *arguments)
            return answer

        monkeypatch.setattr(kind, name, noted)

    for kind in (HostDevice, OpenClDevice):
        watch(kind, "__init__", lambda _, device, *rest: held.add(device))
        watch(kind, "close", lambda _, device: held.remove(device))
        watch(kind, "allocate", lambda buffer, *rest: held.add(buffer))
        watch(kind, "allocate_pinned", lambda buffer, *rest: held.add(buffer))
        watch(kind, "release", lambda _, device, buffer: held.remove(buffer))
    plan = LinksPlan(host_links_only=host_links_only, size_bytes=4096, copies=1, samples=1)
    infos = tuple(info for info in devices.survey("opencl") if info.name == pocl_pair[0])
    links_job.run(Job(check="links", devices=infos, plan=plan, seed=1), lambda event: None)
    assert held == set()


@pytest.fixture
def four(pocl_pair):
    """Their names, the command that checks them, and its environment."""
    first = int(pocl_pair[0].partition(":")[2])
    names = [f"opencl:{first + number}" for number in range(4)]
    command = ("check", "--only", "links", "--device", ",".join(names))
    return names, command, {"POCL_DEVICES": " ".join(["pthread"] * 4)}


@pytest.mark.slow
def test_with_no_time_every_link_is_verified_and_the_rest_is_told(plant, four):
    names, command, environment = four
    # Only an untimed copy crosses this path.
    faults = plant(small_level(0), cards_of_two(), corrupt_copies(names[1], "host", "lose all"))
    code, report = report_of(*command, env=environment | faults)
    assert (code, codes(report)) == (1, {"links.mismatch"})
    assert [one["status"] for one in report["results"]] == ["pass", "fail", "pass", "pass"]
    found = [path for one in report["results"] for path in one["evidence"]["paths"]]
    untimed = [one for result in report["results"] for one in measured(result, "bytes_verified")]
    assert (len(found), len(untimed)) == (8 + 6, 7)
    notes = [one for result in report["results"] for one in result["findings"]]
    (note,) = [one for one in notes if one["code"] == "links.left_out"]
    assert "3 of 6 pairs of GPU partitions" in note["message"]
    assert "10 of 10 latencies" in note["message"] and "nodeproof links" in note["action"]


@pytest.mark.slow
def test_a_crash_while_devices_open_together_names_only_its_own(plant, four):
    names, command, environment = four
    faults = plant(small_level(600), crash_in("link setup", device=names[2]))
    code, report = report_of(*command, env=environment | faults)
    statuses = [one["status"] for one in report["results"]]
    assert (code, statuses) == (3, ["pass", "pass", "incomplete", "pass"])
    transfers = [one for result in report["results"] for one in result["evidence"]["transfers"]]
    ends = ["host", names[0], names[1], names[3]]
    assert sorted((one["source"], one["target"]) for one in transfers) == sorted(
        permutations(ends, 2)
    )


@pytest.mark.slow
def test_a_numa_path_that_was_verified_but_not_timed_reads_ok(plant, machine):
    machine.numa({node: (min(os.sched_getaffinity(0)), 32 << 30, 30 << 30) for node in range(8)})
    faults = plant(on_machine(machine), small_level(0))
    done = run("check", "--only", "links", "--device", "host", env=faults)
    assert done.returncode == 0 and done.stdout.split().count("ok") == 56, done.stdout
