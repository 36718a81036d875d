"""The real `nodeproof check` on a whole made-up node."""

from itertools import permutations

import pytest

from support.commands import report_of, run
from support.faults.hgx import no_spare_workers
from support.hgx import B200, GH200, Node, address_of

pytestmark = pytest.mark.slow

GPUS = [f"cuda:{index}" for index in range(8)]
HEALTH_ONLY = ("--only", "health", "--device", "cuda")
QUICK = ("--level", "quick", "--only", "health,links")
STANDARD = ("--only", "health,links", "--device", "cuda")


@pytest.fixture
def check(machine, plant):
    def check(node, *flags, has_spares=False):
        more_faults = [] if has_spares else [no_spare_workers()]
        return report_of("check", *flags, env=node.environment(machine, plant, *more_faults))[1]

    return check


@pytest.fixture
def eight_gpus(tmp_path):
    (tmp_path / "site.toml").write_text("gpus = 8")
    return ("--limits", tmp_path / "site.toml")


def findings(report):
    return [(one["device"], found) for one in report["results"] for found in one["findings"]]


def faults(report):
    weighty = (pair for pair in findings(report) if pair[1]["severity"] != "info")
    return sorted((device, found["severity"], found["code"]) for device, found in weighty)


def paths(report, kind):
    links = (one for one in report["results"] if one["check"] == "links")
    every = (path for one in links for path in one["evidence"]["paths"])
    return {(p["source"], p["target"]): p.get("peak_gb_s") for p in every if p["kind"] == kind}


def test_the_sound_node_passes(check, eight_gpus):
    report = check(Node(), "--only", "health,links", *eight_gpus, has_spares=True)
    assert (report["verdict"], faults(report), report["gpu_count"]) == ("pass", [], 8)
    assert paths(report, "NVLink") == dict.fromkeys(permutations(GPUS, 2), pytest.approx(478.116))
    assert set(paths(report, "NUMA")) == {("host:0", "host:1"), ("host:1", "host:0")}
    before, after = report["health"]["gpus"]
    assert [gpu["inforom_corrupt"] for gpu in before["gpus"]] == [False] * 8
    assert not any(gpu.get("not_read") for gpu in after["gpus"])


def test_a_lost_nvswitch_fails_every_gpu(check):
    report = check(Node(lost_nvswitch=True), *HEALTH_ONLY)
    assert faults(report) == [(gpu, "fail", "nvlink.down") for gpu in GPUS]


def test_a_degraded_fabric_fails(check):
    report = check(Node(degraded_fabric=True), *HEALTH_ONLY)
    assert faults(report) == [(gpu, "fail", "fabric.degraded") for gpu in GPUS]


def test_no_peer_access_fails(check):
    report = check(Node(no_peer_access=True), *STANDARD)
    assert faults(report) == [(gpu, "fail", "links.no_peer_access") for gpu in GPUS]


def test_nvlink_errors_on_blackwell_name_their_gpu(check):
    report = check(Node(model=B200, nvlink_errors_on=5), *QUICK, "--device", "cuda:4,cuda:5")
    assert faults(report) == [("cuda:5", "warn", "nvlink.errors")]


def test_one_slow_nvlink_pair_is_named_alone(check):
    report = check(Node(slow_pair=(2, 6)), *STANDARD)
    assert faults(report) == [("cuda:2", "warn", "speed.low"), ("cuda:6", "warn", "speed.low")]
    messages = [found["message"] for _, found in findings(report) if found["code"] == "speed.low"]
    assert [message[:16] for message in messages] == ["cuda:2 -> cuda:6", "cuda:6 -> cuda:2"]


def test_a_missing_card_warns_and_fails_under_a_limit(check, eight_gpus):
    report = check(Node(missing=3), *HEALTH_ONLY, *eight_gpus)
    assert faults(report) == [("host", "fail", "gpu.count"), ("host", "warn", "gpu.count")]


def test_a_mig_node_passes_and_says_what_was_not_tested(check, eight_gpus, tmp_path):
    page = tmp_path / "node.html"
    report = check(Node(is_mig=True, driver="550.90.07"), *STANDARD, *eight_gpus, "--html", page)
    assert (report["verdict"], faults(report)) == ("pass", [])
    assert report["health"]["excused"] == []
    assert "; MIG kept 7 GPUs from the tests</h1>" in page.read_text()


@pytest.mark.parametrize(("driver", "device"), [("550.90.07", "host"), ("580.65", address_of(4))])
def test_mig_does_not_hide_a_card_that_did_not_start(check, driver, device):
    report = check(Node(is_mig=True, driver=driver, not_started=4), *HEALTH_ONLY)
    assert faults(report) == [(device, "incomplete", "gpu.unseen")]


def test_four_gh200_pass(check):
    report = check(Node(model=GH200, gpus=4, has_nvswitch=False), *STANDARD)
    assert (report["verdict"], faults(report), len(paths(report, "C2C"))) == ("pass", [], 8)
    assert list(paths(report, "NVLink").values()) == [pytest.approx(159.372)] * 12


def test_a_node_with_no_persistence_mode_passes(check, eight_gpus):
    report = check(Node(has_persistence=False), *QUICK, "--device", "cuda", *eight_gpus)
    assert (report["verdict"], faults(report), len(paths(report, "PCIe"))) == ("pass", [], 16)
    assert "inforom_corrupt" not in report["health"]["gpus"][0]["gpus"][0]


def test_a_job_that_has_only_some_of_the_gpus_passes(machine, plant, eight_gpus):
    environment = Node(withheld=tuple(range(6))).environment(machine, plant)
    done = run("check", "--only", "health", *eight_gpus, env=environment)
    assert done.returncode == 0
    assert done.stdout.partition("\n")[0].endswith("passed every test that ran")


def test_a_run_that_is_given_no_gpu_says_so(machine, plant, eight_gpus, tmp_path):
    environment = Node(withheld=tuple(range(8))).environment(machine, plant)
    stored, page = tmp_path / "node.json", tmp_path / "node.html"
    done = run("check", "--only", "health", "--json", stored, "--html", page, env=environment)
    words = "; no GPU was tested (8 withheld)"
    assert done.returncode == 0
    assert done.stdout.partition("\n")[0].endswith(words)
    assert f"{words}</h1>" in page.read_text()
    done = run("report", stored, *eight_gpus, "--quiet")
    assert (done.returncode, done.stdout) == (3, "incomplete gpu.withheld host\n")
