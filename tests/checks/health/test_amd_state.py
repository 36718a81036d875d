"""The AMD side of `health`, against a stand-in for libamd_smi."""

import subprocess
from pathlib import Path

import pytest
from msgspec.structs import replace

from nodeproof.checks.health.model import results_of
from nodeproof.checks.health.rules.gpu_state import findings
from nodeproof.checks.health.sources import amd_state, sensors
from nodeproof.judge.speed import idle_gpu
from nodeproof.model.gpu_state import GpuSnapshot, GpuState
from nodeproof.model.hardware import Host
from nodeproof.model.health import Health
from nodeproof.model.report import Report, Result
from nodeproof.reports import judge
from nodeproof.system import amd_smi
from support.commands import report_of
from support.faults.node import on_machine
from support.machine import AMD
from support.reports import gpu

FIRST, SECOND = "0001:0c:00.0", "0001:c1:00.0"
# A partition of the second GPU.
DEVICE = replace(gpu(0), name="hip:0", uuid=None, pci_address="0001:c1:00.1")


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    library = tmp_path_factory.mktemp("amd_smi") / "stand_in.so"
    source = Path(__file__).with_name("amd_smi_stand_in.c")
    subprocess.run(["clang-19", "-shared", "-fPIC", "-Wall", "-o", library, source], check=True)
    return library


def forget_the_library():
    amd_smi.cards.cache_clear()
    amd_state._card_at.cache_clear()
    amd_state._sampled.clear()


@pytest.fixture
def library(stand_in, machine, monkeypatch):
    for variable in ("ROCM_PATH", "LD_LIBRARY_PATH"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(amd_state, "_BETWEEN_READINGS_S", 0)
    path = machine.root / "opt/rocm/lib/libamd_smi.so.25"
    path.parent.mkdir(parents=True)
    path.symlink_to(stand_in)
    forget_the_library()
    yield path
    forget_the_library()


def said(before, after=None):
    found = list(findings(before, after))
    assert {address for address, _ in found} <= {SECOND}
    return ", ".join(sorted(f"{one.severity} {one.code}" for _, one in found))


def report_with(health):
    results = results_of(health, [DEVICE])
    return Report(
        verdict="pass", host=Host(name="n"), devices=[DEVICE], health=health, results=results
    )


def test_sound_cards(library):
    snapshot = amd_state.snapshot()
    assert [one.address for one in snapshot.gpus] == [FIRST, SECOND]
    state = snapshot.gpus[1]
    assert (state.temperature_c, state.throttles, state.partition) == (45, (), "SPX")
    assert (state.xgmi_links_up, state.bad_pages, state.not_read) == (7, 0, [])
    assert said(snapshot, amd_state.snapshot()) == ""


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"HELD_AT": 440}, ""),
        ({"HELD_AT": 448}, "warn throttle.slowdown"),
        ({"HELD_AT": 464}, "warn throttle.slowdown"),
        ({"HELD_AT": 432}, "warn throttle.hardware"),
        ({"OLD": 1, "THROTTLE_BITS": 1}, ""),
        ({"OLD": 1, "THROTTLE_BITS": 1 << 36}, ""),
        ({"OLD": 1, "THROTTLE_BITS": 1 << 36, "HOT_SPOT": 100}, "warn throttle.slowdown"),
        ({"OLD": 1, "THROTTLE_BITS": 1 << 47, "HOT_SPOT": 100}, "warn throttle.hardware"),
        ({"REPLAYS": 81}, "info pcie.replays, warn pcie.replays"),
        ({"OLD": 1, "REPLAYS": 80}, "info pcie.replays"),
        ({"PAGES": 100}, "info ecc.history, warn ecc.history"),
        ({"LINK": 0}, "fail xgmi.down"),
        ({"LINK": 0, "LINKS": 2}, ""),
        ({"PARTITIONED": 1}, "info gpu.partitioned"),
    ],
)
def test_one_change_during_a_run(library, monkeypatch, settings, expected):
    before = amd_state.snapshot()
    for name, value in settings.items():
        monkeypatch.setenv(f"SMI_{name}", str(value))
    assert said(before, amd_state.snapshot()) == expected


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        (0, "info ecc.history"),
        (1, "fail pages.pending, info ecc.history"),
        (2, "info ecc.history, warn pages.pending"),
    ],
)
def test_bad_pages(library, monkeypatch, status, expected):
    monkeypatch.setenv("SMI_PAGES", "100")
    monkeypatch.setenv("SMI_LAST_PAGE", str(status))
    assert said(amd_state.snapshot()) == expected


def test_links_that_are_down_on_every_gpu_may_have_no_peer():
    lone = GpuState(address=SECOND, xgmi_links_up=0, xgmi_links_down=7)
    assert said(GpuSnapshot(gpus=[lone])) == "info xgmi.down"


def test_what_an_older_card_lacks_is_not_read(library, monkeypatch):
    monkeypatch.setenv("SMI_OLD", "1")
    assert amd_state.snapshot().gpus[0].not_read == ["xGMI", "partition mode"]


def test_a_burn_samples_the_throttling(library, monkeypatch):
    monkeypatch.setenv("SMI_HELD_AT", "432")
    assert [sensors.sample(DEVICE).throttles for _ in range(2)] == [(), ("hardware thermal",)]


def test_the_speed_of_a_partition_is_not_judged(library, monkeypatch):
    result = Result(check="burn", device=DEVICE.name)
    assert idle_gpu(result, report_with(Health(amd_gpus=[amd_state.snapshot()])))
    monkeypatch.setenv("SMI_PARTITIONED", "1")
    assert not idle_gpu(result, report_with(Health(amd_gpus=[amd_state.snapshot()])))


@pytest.mark.parametrize("trouble", ["too new", "will not start"])
def test_a_library_that_cannot_be_used_is_a_note(library, monkeypatch, trouble):
    if trouble == "too new":
        library.rename(library.with_suffix(".99"))
    else:
        monkeypatch.setenv("SMI_INIT", "34")
    judged = judge(report_with(Health(amd_gpus=[amd_state.snapshot()])))
    ((finding,),) = (result.findings for result in judged.results)
    assert (judged.verdict, finding.code) == ("pass", "health.not_read")
    assert sensors.sample(DEVICE).throttles == ()


def test_the_command_reads_the_library_in_a_worker(library, machine, plant):
    machine.write("/dev/kfd", "")
    machine.write("/sys/class/kfd/kfd/topology/nodes/1/properties", "gfx_target_version 90402")
    for address in (FIRST, SECOND):
        machine.pci(address, vendor=AMD, driver="amdgpu")
    environment = plant(on_machine(machine)) | {"SMI_LINK": "0"}
    code, report = report_of("health", env=environment)
    failed = [one for one in report["results"] if one["status"] == "fail"]
    assert (code, [one["device"] for one in failed]) == (1, [SECOND])
    assert failed[0]["findings"][0]["code"] == "xgmi.down"
