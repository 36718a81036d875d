"""The commands and the Python API, as a user meets them."""

import json
import os
import platform
import pty
import subprocess
import sys

import pytest

import nodeproof
from commands import codes, measured, on_machine, patched, report_of, run
from nodeproof.model.quantities import GIB, MIB

SMALL = ("memtest", "--device", "host", "--size", "1MiB", "--tests", "2")
NO_WORKERS = """
    import subprocess
    subprocess.Popen.__init__ = None
"""
NO_EXTRAS = """
    import sys
    sys.modules.update(dict.fromkeys(["cuda", "cuda.bindings", "pynvml", "pyopencl"]))
"""


def test_a_healthy_device_passes_every_test_to_its_last_word(device_name):
    size = 3 * MIB + 4096 + 48
    code, report = report_of(
        "memtest", "--device", device_name, "--size", size + 15, "--tests", "0-11",
        "--fade-wait", "0.1s", "--iterations", "4", "--passes", "2", "--seed", "7",
    )  # fmt: skip
    assert (code, report["verdict"], report["format"], report["seed"]) == (0, "pass", 1, 7)
    assert report["host"]["name"] == platform.node()
    (result,) = report["results"]
    assert (result["check"], result["device"], result["status"]) == ("memtest", device_name, "pass")
    assert [(m["value"], m["unit"]) for m in measured(result, "bytes_tested")] == [(size, "B")]
    counts = [(m["params"]["test"], m["value"]) for m in measured(result, "mismatches")]
    assert counts == [(test, 0) for test in range(12)]
    rates = measured(result, "bandwidth")
    assert len(rates) == 12 and all(m["value"] > 0 and len(m["samples"]) == 2 for m in rates)
    assert result["evidence"]["tests"][2]["words_verified"] == 2 * 3 * size // 16


def test_the_smallest_region_is_one_word(device_name):
    code, report = report_of("memtest", "--device", device_name, "--size", "16")
    tests = report["results"][0]["evidence"]["tests"]
    assert code == 0 and len(tests) == 11 and all(test["words_verified"] for test in tests)


def test_quick_check_passes_and_states_its_cover():
    done = run("check", "--level", "Quick", "--device", "host")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.startswith("PASS") and "1 GiB" in done.stdout and "\x1b" not in done.stdout
    assert all(f"No {check} check" in done.stdout for check in ("links", "comm", "burn"))


def test_a_level_short_of_time_drops_tests_and_never_cover(tmp_path):
    hurry = """
        import nodeproof.checks.memtest.request as request
        request._STANDARD_S = 0.01
    """
    code, report = report_of(
        "check", "--only", "memtest", "--device", "host", env=patched(tmp_path, hurry)
    )
    (result,) = report["results"]
    assert code == 0 and measured(result, "bytes_tested")[0]["value"] >= GIB
    assert "memory.left_out" in [finding["code"] for finding in result["findings"]]
    assert result["evidence"]["tests"][1]["words_verified"] >= GIB // 16


@pytest.mark.parametrize(
    ("seconds", "finished"),
    [(215, [0, 1, 2, 3, 4, 7, 11]), (180, [0, 1, 2, 3, 4, 5, 7, 8]), (900, [*range(9), 10, 11])],
)
def test_a_level_runs_first_what_finds_most(tmp_path, machine, seconds, finished):
    clock = f"""
        from nodeproof.checks.memtest import job, request
        request._STANDARD_S = {seconds}
        # One sweep over the region takes a second.
        job._MARGIN = 1
        job.MemoryRun._seconds_for = lambda run, moved: moved / 2**21
        job.MemoryRun._elapsed_s = property(lambda run: run._bytes_done / 2**21)
    """
    machine.cgroup_v2("/job", {"/job": {"memory.max": 258 * MIB, "memory.current": 0}})
    arguments = ("check", "--only", "memtest", "--device", "host")
    _, report = report_of(*arguments, env=on_machine(tmp_path, machine, clock))
    tests = report["results"][0]["evidence"]["tests"]
    assert sorted(test["test"] for test in tests if test["passes"]) == finished


def test_burn_in_takes_all_that_is_free_to_us_and_repeats(tmp_path, machine):
    machine.cgroup_v2("/job", {"/job": {"memory.max": 258 * MIB, "memory.current": 0}})
    arguments = ("check", "--level", "burn-in", "--duration", "4s", "--only", "memtest")
    code, report = report_of(*arguments, "--device", "host", env=on_machine(tmp_path, machine))
    evidence = report["results"][0]["evidence"]
    assert (code, evidence["region_bytes"]) == (0, 2 * MIB)
    assert evidence["passes"] > 1 and report["duration_s"] >= 4


def test_less_than_an_explicit_size_is_incomplete(tmp_path, machine):
    machine.memory(total=GIB, available=260 * MIB)
    code, report = report_of(
        *SMALL[:3], "--tests", 2, "--size", "8M", env=on_machine(tmp_path, machine)
    )
    assert (code, codes(report)) == (3, {"memory.short"})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("memtest --size 0", "--size '0'"),
        ("memtest --size lots", "'lots' is not a size"),
        ("memtest --size 900T --device host", "more than the"),
        ("memtest --tests 12", "--tests '12'"),
        ("memtest --tests 4-2", "--tests '4-2'"),
        ("memtest --tests 9 --duration 1m", "too short for test 9"),
        ("memtest --passes 0", "--passes '0'"),
        ("memtest --iterations 1e9", "--iterations '1e9'"),
        ("memtest --seed -1", "--seed '-1'"),
        ("memtest --device tpu", "'tpu' is unknown"),
        ("memtest --device host:99", "no device host:99"),
        ("memtest --device --quiet", "--device '--quiet'"),
        ("memtest --json missing/report.json", "folder does not exist"),
        ("memtest --json /proc/report.json", "cannot be written"),
        ("memtest --json .", "not a folder"),
        ("memtest --size", "--size"),
        ("memtest --sise 1G", "--sise"),
        ("links --size 3G", "at most 2GiB"),
        ("links --size 50%", "size of one copy"),
        ("links --copies 0", "--copies '0'"),
        ("comm speed --ranks 2", "'speed' is unknown"),
        ("comm latency --ranks 0", "--ranks '0'"),
        ("comm latency --backend gloo", "'gloo' is unknown"),
        ("comm latency --backend nccl --buffer host", "needs --backend mpi"),
        ("comm latency --size 8,0", "from 1 byte"),
        ("comm pairs --size 8,16", "one size"),
        ("check --level deep", "--level 'deep'"),
        ("check --duration 1h", "burn-in"),
        ("check --only memtset", "'memtset' is unknown"),
        ("check --only memtest --skip memtest", "no check"),
        ("check --timeout 0", "--timeout '0'"),
        ("chekc", "chekc"),
        ("", "no command"),
    ],
)
def test_bad_input_is_refused_in_one_line_before_any_testing(tmp_path, arguments, cause):
    done = run(*arguments.split(), cwd=tmp_path, env=patched(tmp_path, NO_WORKERS))
    assert (done.returncode, done.stdout) == (2, "")
    assert len(done.stderr.splitlines()) == 1 and cause in done.stderr


def test_cuda_without_a_gpu_never_passes():
    code, report = report_of("check", "--device", "cuda", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (code, report["verdict"], codes(report)) == (3, "incomplete", {"device.unavailable"})


def test_a_gpu_without_its_extra_is_incomplete_and_gives_the_command(tmp_path, machine):
    machine.nvidia_gpu("0000:19:00.0", 0)
    environment = on_machine(tmp_path, machine, NO_EXTRAS)
    for arguments in (["memtest", "--size", "1M", "--tests", "2"], ["devices"]):
        done = run(*arguments, env=environment)
        assert done.returncode == 3
        assert "0000:19:00.0" in done.stdout and "pip install 'nodeproof[cuda13]'" in done.stdout


def test_devices_lists_each_device(device_name):
    _, inventory = report_of("devices")
    assert device_name in [device["name"] for device in inventory["devices"]]
    assert f"\n{device_name} " in run("devices").stdout


def test_a_report_goes_to_its_hosts_file_and_loads_again(tmp_path):
    done = run(*SMALL, "--quiet", "--json", tmp_path / "out" / "{host}.json")
    assert (done.returncode, done.stdout) == (0, "pass\n")
    (file,) = (tmp_path / "out").iterdir()
    assert file.name == f"{platform.node()}.json"
    assert nodeproof.load(file).seed == json.loads(file.read_text())["seed"]


def test_a_terminal_shows_progress_with_time_left():
    screen, terminal = pty.openpty()
    done = run(*SMALL, "--duration", "2", stderr=terminal, env={"TERM": "xterm"})
    os.set_blocking(screen, False)
    drawn = os.read(screen, 2**16)
    os.close(screen), os.close(terminal)
    assert done.returncode == 0 and b"s left" in drawn and "left" not in done.stdout


def test_the_parent_loads_no_vendor_library_and_help_loads_nothing_heavy():
    def modules(code):
        listing = f"import sys\ntry:\n {code}\nfinally:\n print(*sys.modules)"
        return set(run("-c", listing, command=[sys.executable]).stdout.splitlines()[-1].split())

    parent = modules("import nodeproof; nodeproof.memtest(size=16, tests=2)")
    assert "nodeproof.judge" in parent
    assert not parent & {"cuda.bindings.driver", "pynvml", "pyopencl", "llvmlite", "numpy"}
    helping = modules("sys.argv[1:] = ['--help']; import nodeproof.__main__")
    assert "typer" in helping and not helping & {"numpy", "rich", "msgspec"}


def test_the_api_works_from_a_script_with_no_main_guard(tmp_path):
    script = "import nodeproof\nprint(nodeproof.memtest(device=['host'], size='1M').verdict)\n"
    (tmp_path / "script.py").write_text(script)
    output = subprocess.check_output([sys.executable, tmp_path / "script.py"], text=True)
    assert output == "pass\n"


def test_the_api_raises_usage_errors_and_returns_reports():
    with pytest.raises(nodeproof.UsageError, match="lots"):
        nodeproof.memtest(size="lots")
    report = nodeproof.check(level="quick", device="host", only=["memtest"], seed=5)
    assert isinstance(report, nodeproof.Report)
    assert (report.verdict, report.exit_code, report.seed, report.level) == ("pass", 0, 5, "quick")
    assert all(hasattr(nodeproof, name) for name in nodeproof.__all__)


@pytest.mark.parametrize("content", [b"", b'{"format": 1, "verd', b"[]", b'{"format": 2}', b"\xff"])
def test_what_is_no_report_is_refused_by_name(tmp_path, content):
    (tmp_path / "odd.json").write_bytes(content)
    with pytest.raises(nodeproof.UsageError, match=r"odd\.json"):
        nodeproof.load(tmp_path / "odd.json")
