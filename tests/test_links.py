"""`nodeproof links` on real devices, with faults planted in their copies."""

import os
from collections import Counter
from itertools import permutations

import pytest

import nodeproof
from commands import codes, measured, on_machine, patched, report_of, run
from conftest import find_device
from nodeproof.render.links import coverage

ONCE = ("links", "--samples", 1)
BRIEF = (*ONCE, "--copies", 4)
SMALL = (*BRIEF, "--size", "64KiB")
KEYS = ("source", "target", "pattern", "mode", "engine")


def scenarios(report, name="bandwidth"):
    entries = (entry for result in report["results"] for entry in measured(result, name))
    return [tuple(entry["params"][key] for key in KEYS) for entry in entries]


def findings(report, severity):
    found = (finding for result in report["results"] for finding in result["findings"])
    return [finding for finding in found if finding["severity"] == severity]


def on_path(source, target, instead):
    """Code for `patched`: each copy from source to target runs `instead`, which may call `copy`."""
    return f"""
        import os, time, nodeproof.checks.links.batch as batch
        lanes = batch._lanes
        def spoilt(fabric, scenario, size, slots, relayed):
            made = lanes(fabric, scenario, size, slots, relayed)
            for number, (route, lane) in enumerate(zip(scenario.routes, made)):
                def faulty(slot, copy=lane.copy, lane=lane):
                    {instead}
                if route[:2] == {(source, target)!r} and not relayed:
                    made[number] = lane._replace(copy=faulty)
            return made
        batch._lanes = spoilt
    """


def test_a_device_and_the_host_exchange_data_in_every_way(device_name):
    code, report = report_of(*BRIEF, "--device", device_name, "--size", 65536 + 48)
    assert (code, codes(report)) == (0, set())
    name = device_name
    if name == "host":
        assert ("host", "host", "local", "push", "kernel") in scenarios(report)
        return
    reaches = not (name.startswith("opencl") and find_device(name).is_gpu)
    expected = [(name, name, "local", "push", engine) for engine in ("copy", "kernel")]
    expected += [(name, "host", "duplex", "push-pull", "copy")]
    for engine in ("copy", "kernel")[: 1 + reaches]:
        expected += [
            ("host", name, "one-way", "pull", engine),
            (name, "host", "one-way", "push", engine),
        ]
    assert sorted(scenarios(report)) == sorted(expected)
    assert scenarios(report, "latency") == [("host", name, "one-way", "pull", "kernel")] * reaches


def test_with_eight_devices_each_ordered_pair_appears_once_in_each_way(pocl_pair):
    first = int(pocl_pair[0].partition(":")[2])
    names = [f"opencl:{first + number}" for number in range(8)]
    eight = {"POCL_DEVICES": " ".join(["pthread"] * 8)}
    code, report = report_of(*SMALL, "--device", ",".join(names), env=eight)
    found = Counter(scenarios(report))
    assert (code, set(found.values())) == (0, {1})
    ways = [("driver", "copy"), ("push", "kernel"), ("pull", "kernel")]
    for pair in permutations(names, 2):
        assert all((*pair, "one-way", *way) in found for way in ways)
        assert (*pair, "duplex", "push-pull", "kernel") in found
        assert all(((*pair, "duplex", *way) in found) == (pair[0] < pair[1]) for way in ways)
    patterns = Counter(key[2] for key in found)
    assert (patterns["one-way"], patterns["one-to-many"], patterns["many-to-one"]) == (200, 8, 9)
    assert len(set(scenarios(report, "latency"))) == 64
    assert report["results"][0]["evidence"]["paths"][3]["skipped"] == ["copy push", "copy pull"]


@pytest.mark.parametrize(
    ("instead", "words"),
    [
        (
            "copy(slot); slot == 3 and lane.queue.launch([batch.Launch(lane.worker.copy, 1,"
            " (lane.target.shared, fabric.end('host', scenario.routes[0].worker).memory,"
            " 3 * 4096 + 1, 1))])",
            "1 of 20,480 words wrong",
        ),
        ("pass", "8,192 of 8,192 words wrong (8,192 untouched), the first at offset 0x0"),
    ],
    ids=["one word of one copy", "a copy that does nothing"],
)
def test_wrong_data_in_one_direction_names_that_path_alone(tmp_path, pocl_pair, instead, words):
    one, other = pocl_pair
    faulty = patched(tmp_path, on_path(other, one, instead))
    code, report = report_of(*SMALL, "--device", f"{one},{other}", env=faulty)
    (finding,) = findings(report, "fail")
    assert (code, [result["status"] for result in report["results"]]) == (1, ["pass", "fail"])
    assert finding["message"].startswith(
        f"{other} -> {one} (driver copy, push kernel, pull kernel)"
    )
    assert words in finding["message"] and "peer path is at fault" in finding["action"]
    # No rate is given for work that was wrong, and the other direction is still measured.
    pairs = {key[:2] for key in scenarios(report)}
    assert (other, one) not in pairs and (one, other) in pairs


def test_a_bad_host_link_is_named_and_shown(tmp_path, device_name):
    ends = ("host", device_name)
    faulty = patched(tmp_path, on_path(*ends, "slot != 1 and copy(slot)"))
    done = run(*SMALL, "--device", device_name, env=faulty)
    assert done.returncode == 1 and "WRONG" in done.stdout
    assert done.stdout.count("words wrong") == 1 and "{} -> {} (".format(*ends) in done.stdout


def test_a_source_that_lost_its_data_does_not_blame_the_link(tmp_path, pocl_pair):
    instead = "lane.source.owner.payloads.queue.write(lane.source.own, 0, bytes(8)); copy(slot)"
    faulty = patched(tmp_path, on_path(pocl_pair[0], "host", instead))
    code, report = report_of(*SMALL, "--device", pocl_pair[0], env=faulty)
    assert (code, codes(report)) == (1, {"links.bad_source"})


def test_a_wrong_read_in_the_pointer_chase_fails(tmp_path, pocl_pair):
    off_by_one = """
        import nodeproof.checks.links.programs as programs
        walk = programs.sum_of_walk
        programs.sum_of_walk = lambda key, lines, steps: walk(key, lines, steps - 1)
    """
    code, report = report_of(*SMALL, "--device", pocl_pair[0], env=patched(tmp_path, off_by_one))
    assert (code, codes(report), scenarios(report, "latency")) == (1, {"links.mismatch"}, [])


@pytest.mark.parametrize("instead", ["time.sleep(600)", "os.abort()"])
def test_a_lost_copy_is_incomplete_and_the_other_paths_still_run(tmp_path, pocl_pair, instead):
    one, other = pocl_pair
    faulty = patched(tmp_path, on_path(one, "host", instead))
    code, report = report_of(*SMALL, "--device", f"{one},{other}", "--timeout", 8, env=faulty)
    (finding,) = findings(report, "incomplete")
    assert (code, finding["code"]) == (3, "links.lost") and f"{one} -> host" in finding["message"]
    assert [result["status"] for result in report["results"]] == ["incomplete", "pass"]
    found = Counter(scenarios(report))
    assert {(one, other), (other, one), (other, "host")} <= {key[:2] for key in found}
    assert set(found.values()) == {1}


def test_a_device_that_will_not_open_is_left_out(tmp_path, pocl_pair):
    refusal = f"""
        import nodeproof.checks.links.fabric as fabric, nodeproof.model.errors as errors
        own_end = fabric.Fabric._own_end
        def refuse(self, info):
            if info.name == {pocl_pair[0]!r}:
                raise errors.DeviceError("busy", cure="Wait.")
            return own_end(self, info)
        fabric.Fabric._own_end = refuse
    """
    code, report = report_of(
        *SMALL, "--device", ",".join(pocl_pair), env=patched(tmp_path, refusal)
    )
    assert (code, [result["status"] for result in report["results"]]) == (3, ["incomplete", "pass"])


def test_opencl_gpus_are_staged_since_a_driver_may_move_their_buffers(tmp_path, pocl_pair):
    gpus = "import nodeproof.devices.opencl_survey as survey; survey._is_gpu = lambda _: True"
    code, report = report_of(*SMALL, "--device", ",".join(pocl_pair), env=patched(tmp_path, gpus))
    between = [key for key in scenarios(report) if "host" not in key[:2] and key[0] != key[1]]
    assert between == [(*pair, "one-way", "staged", "copy") for pair in permutations(pocl_pair)]
    assert code == 0 and {one["code"] for one in findings(report, "info")} >= {"links.staged"}


def two_nodes(machine):
    cpus = sorted(os.sched_getaffinity(0))
    if len(cpus) < 2:
        pytest.skip("needs two cores")
    machine.numa({node: (cpus[node], 32 << 30, 30 << 30) for node in range(2)})
    return machine


def test_copies_between_numa_nodes(tmp_path, machine):
    environment = on_machine(tmp_path, two_nodes(machine))
    code, report = report_of(*SMALL, "--device", "host", env=environment)
    (result,) = report["results"]
    keys = ("source_numa", "target_numa", "pattern", "mode")
    found = [tuple(m["params"][key] for key in keys) for m in measured(result, "bandwidth")]
    expected = [(node, node, "local", "push") for node in (0, 1)]
    for mode in ("push", "pull"):
        expected += [(0, 1, "one-way", mode), (1, 0, "one-way", mode), (0, 1, "duplex", mode)]
    assert (code, sorted(found), len(measured(result, "latency"))) == (0, sorted(expected), 2)
    assert {key[:2] for key in scenarios(report)} == {("host", "host")}


@pytest.mark.parametrize("turns", ["none", "each copy", "each queue"])
def test_serialised_transfers_are_not_reported_as_their_sum(tmp_path, machine, turns):
    """Each copy takes 20 ms, whatever the machine's load, and may have to wait for the other's."""
    slow = f"""
        import contextlib, threading, time, nodeproof.devices.host as host
        import nodeproof.checks.links.batch as batch
        engine = threading.Lock() if {turns == "each copy"} else contextlib.nullcontext()
        def pause():
            with engine:
                time.sleep(0.02)
        time_lanes = batch._time
        def paced(lanes, copies, gated, while_busy):
            def copier(lane):
                def copy(slot):
                    if {turns == "each queue"} and gated and slot == 0 and lane is not lanes[0]:
                        lane.queue._do(lambda: time.sleep(0.02 * (copies + 1)))
                    lane.queue._do(pause), lane.copy(slot)
                return lane._replace(copy=copy)
            return time_lanes([copier(lane) for lane in lanes], copies, gated, while_busy)
        batch._time = paced
    """
    environment = on_machine(tmp_path, two_nodes(machine), slow)
    flags = ("--size", "64KiB", "--copies", 8, "--device", "host")
    _, report = report_of(*ONCE, *flags, env=environment)
    transfers = report["results"][0]["evidence"]["transfers"]
    alone = max(one["rate_gb_s"] for one in transfers if one["pattern"] == "one-way")
    both = max(one["rate_gb_s"] for one in transfers if one["pattern"] == "duplex")
    assert both / alone > 1.5 if turns == "none" else both / alone < 1.25


def test_copies_that_do_not_fit_run_in_batches_and_a_stored_timeline_is_drawn(tmp_path):
    file = tmp_path / "report.json"
    flags = ("--copies", 300, "--timeline", "--size", "4KiB", "--json", file)
    done = run(*ONCE, "--device", "host", *flags)
    report = nodeproof.load(file)
    assert len(report.results[0].evidence.transfers[0].flows[0].times_us) == 301
    drawn = [line.text for line in coverage(report.results, report)]
    assert "\n".join(drawn) in done.stdout and any(
        " : 0] " in line and "#" in line for line in drawn
    )


def test_a_sweep_times_each_size_apart():
    report = nodeproof.links(device="host", sweep=True, copies=2, samples=1)
    sizes = [entry.params.get("bytes") for entry in report.results[0].measurements]
    assert sizes[:8] == [None, *(4096 * 4**power for power in range(7))]
    assert any("4K" in line.text for line in coverage(report.results, report))


def test_check_runs_the_host_links_when_quick_and_says_when_there_are_none(pocl_pair):
    quick = ("check", "--level", "quick", "--only", "links", "--device")
    code, report = report_of(*quick, ",".join(pocl_pair))
    assert (code, len(scenarios(report))) == (0, 4)
    assert all("host" in key[:2] and key[4] == "copy" for key in scenarios(report))
    done = run(*quick, "host")
    assert done.returncode == 3 and "No links check" in done.stdout


@pytest.mark.gpu
@pytest.mark.parametrize("peers", ["as the driver says", "forced"])
@pytest.mark.parametrize("fault", [False, True])
def test_two_contexts_on_one_card(tmp_path, peers, fault):
    if not find_device("cuda:0"):
        pytest.skip("there is no cuda:0")
    twice = f"""
        import nodeproof.devices as devices, nodeproof.runner.supervisor as supervisor
        from msgspec.structs import replace
        survey = devices.survey
        devices.survey = lambda name: [replace(survey(name)[0], name=f"cuda:{{n}}") for n in (0, 1)]
        supervisor.environment_for = lambda _: {{}}
        if {peers == "forced"}:
            import nodeproof.devices.cuda as cuda
            # The driver joins no two contexts of one card, but both can reach mapped memory.
            call, granted, kept = cuda.call, ("DeviceCanAccessPeer", "CtxEnablePeerAccess"), []
            cuda.call = lambda name, *rest: name in granted or call(name, *rest)
            def mapped(device, size):
                kept.append(device.aliases(size))
                return kept[-1].__enter__()[0].at(0, size)
            cuda.CudaDevice.allocate = mapped
    """
    code_text = twice + (on_path("cuda:1", "cuda:0", "pass") if fault else "")
    flags = ("--device", "cuda", "--size", "4MiB", "--timeout", 20)
    code, report = report_of(*BRIEF, *flags, env=patched(tmp_path, code_text))
    assert (code, codes(report)) == ((1, {"links.mismatch"}) if fault else (0, set())), findings(
        report, "incomplete"
    )
    ways = {key[2:] for key in scenarios(report) if key[:2] == ("cuda:0", "cuda:1")}
    direct = {
        ("one-way", mode, engine) for mode in ("push", "pull") for engine in ("copy", "kernel")
    }
    assert ways >= direct if peers == "forced" else ways == {("one-way", "staged", "copy")}
    if peers == "forced" and not fault:
        patterns = {key[2] for key in scenarios(report)}
        assert patterns == {"local", "one-way", "duplex", "one-to-many", "many-to-one"}
