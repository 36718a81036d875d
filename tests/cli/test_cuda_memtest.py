"""`cuda_memtest` and `sanity_check.sh`, as the scripts that call them see them."""

import json
import os
import re
import signal
import sys
from functools import partial

import pytest

from nodeproof.cli.legacy import mail
from nodeproof.cli.legacy.flags import parse
from support import commands
from support.commands import CUDA_MEMTEST
from support.devices import find_device
from support.faults.memtest import flip_bit_before_verify, only_pinned_memory
from support.faults.node import ecc_error_during_run, host_name, on_machine, sensors_read
from support.faults.process import crash_in, no_workers
from support.paths import ROOT

SMALL = ("--max_num_blocks", 2, "--num_iterations", 2)
ONCE = (*SMALL, "--num_passes", 1)
ONLY_2 = ("--disable_all", "--enable_test", 2)
PREFIX = r"\[\d\d/\d\d/\d{4} \d\d:\d\d:\d\d\]\[[^].]+\]"
ALARMING = re.compile("err|fail|fatal|fault|mismatch|incorrect", re.I)


def run(*arguments, devices="host", env=None):
    environment = {"NODEPROOF_DEVICES": devices, **(env or {})}
    return commands.run(*arguments, command=CUDA_MEMTEST, env=environment)


def said(text):
    """The lines, less the date and the host's name."""
    return re.sub(PREFIX, "", text).splitlines()


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


@pytest.mark.slow
def test_a_clean_run_prints_what_parsers_expect_and_nothing_alarming(device_name):
    done = run("--stress", *ONCE, "--verbose", 1, "--pattern", "0xABC", devices=device_name)
    assert (done.returncode, done.stderr) == (0, "")
    expected = [
        r"\[0\]:Running cuda memtest, version 1\.2\.3 \(nodeproof \S+\)",
        r"Using global test pattern: 0xabc",
        r"\[0\]:num_gpus=1",
        r"\[0\]:Device name=.+, global memory size=\d+, serial=\w+",
        r"\[0\]:Attached to device 0 successfully\.",
        r"\[0\]:Allocated 2 MB",
        r"\[0\]:Test10 \[Memory stress test\]",
        r"\[0\]:Test10 with pattern=0xabc",
        r"\[0\]:test10: elapsedtime=[\d.]+, bandwidth=[\d.]+ GB/s",
        r"\[0\]:Test10 finished in [\d.]+ seconds",
        r"main thread: Program exits",
    ]
    lines = [line for line in said(done.stdout) if "NVRM" not in line]
    assert all(re.fullmatch(*pair) for pair in zip(expected, lines, strict=True))
    assert not ALARMING.search("".join(lines))


@pytest.mark.slow
def test_each_test_finishes_once_on_each_gpu_as_reframe_expects(pocl_pair):
    noise = ("--verbose", 2, "--disable_serial_number", "--monitor_temp", 1)
    done = run("--disable_test", 6, *ONCE, *noise, devices=",".join(pocl_pair))
    assert (done.returncode, done.stderr) == (0, "")
    for index in range(2):
        finished = re.findall(rf"\[{index}\]:Test(\d+) finished", done.stdout)
        assert finished == ["0", "1", "2", "3", "4", "5", "7", "8", "10"]
    assert "[1]:test2: 2 out of 2 blocks finished" in said(done.stdout)
    assert not ALARMING.search("".join(said(done.stdout)))


def test_a_rank_opens_only_its_own_gpu_as_picongpu_expects(plant, pocl_pair):
    broken_other = plant(flip_bit_before_verify(pocl_pair[0]))
    flags = ("--disable_all", "--device", 0, "--device", 1, "--enable_test", 2, "--exit_on_error")
    done = run(*flags, *ONCE, devices=",".join(pocl_pair), env=broken_other)
    assert (done.returncode, done.stderr) == (0, "")
    assert "[1]:Attached to device 1 successfully." in said(done.stdout)
    assert "[0]:" not in done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("stops", [False, True])
def test_a_mismatch_is_reported_and_never_exits_0(plant, pocl_pair, stops):
    faulty = plant(flip_bit_before_verify(pocl_pair[1]))
    flags = ("--exit_on_error", *SMALL) if stops else ONCE
    done = run(*ONLY_2, *flags, devices=",".join(pocl_pair), env=faulty)
    assert done.returncode == 1
    assert said(done.stderr)[:2] == [
        "[1]:ERROR: (test2) 1 errors found in block 1",
        "[1]:ERROR: 0th error, expected value=0x0, current value=0x8, diff=0x8"
        " (second_read=0x8, offset=0x100040)",
    ]
    assert len(said(done.stderr)) == (2 if stops else 6)
    assert ("Program exits" in done.stdout) is not stops


def test_the_pattern_reaches_memory(plant):
    faulty = plant(flip_bit_before_verify("host"))
    flags = ("--stress", "--pattern", "0x1122334455667788", *ONCE)
    assert "expected value=0x1122334455667788," in run(*flags, env=faulty).stderr
    done = run(*flags, "--enable_test", 4, env=faulty)
    assert "expected value=0x5566778855667788," in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "awaited", "code"),
    [
        (ONLY_2, 3, 0),
        ((*ONLY_2, "--num_passes", 10**9), 3, 3),
        ((*ONLY_2, "--enable_test", 9), 2, 3),
    ],
)
def test_a_signal_ends_an_endless_run_well_only_after_a_whole_pass(flags, awaited, code):
    process = commands.start(
        *flags, *SMALL, command=CUDA_MEMTEST, env={"NODEPROOF_DEVICES": "host"}
    )
    while awaited:
        awaited -= ":Test" in (line := process.stdout.readline()) and "finished" not in line
        assert line
    process.send_signal(signal.SIGTERM)
    _, errors = process.communicate(timeout=30)
    assert (process.returncode, bool(errors)) == (code, bool(code))


def test_a_lost_gpu_is_reported_while_the_others_go_on(plant, pocl_pair):
    crash = plant(crash_in("memory test", device=pocl_pair[1]))
    environment = {"NODEPROOF_DEVICES": ",".join(pocl_pair), **crash}
    process = commands.start(*ONLY_2, *SMALL, command=CUDA_MEMTEST, env=environment)
    assert "[1]:ERROR: testing ended" in process.stderr.readline() and process.poll() is None
    process.terminate()
    assert "status 9" not in process.communicate(timeout=30)[1] and process.returncode == 3


def test_an_endless_run_reads_the_ecc_counters_after_its_signal(plant, machine):
    machine.write("/dev/nvidia0", "")
    source = find_device("opencl:0").uuid or "opencl"
    rising = plant(on_machine(machine), ecc_error_during_run(source))
    environment = {"NODEPROOF_DEVICES": "opencl:0", **rising}
    process = commands.start(*ONLY_2, *SMALL, command=CUDA_MEMTEST, env=environment)
    assert any("Test2 finished" in line for line in process.stdout)
    process.terminate()
    assert "uncorrected" in process.communicate(timeout=30)[1] and process.returncode == 1


def test_without_a_gpu_it_says_so_and_never_takes_the_host(plant, machine):
    hidden = {"CUDA_VISIBLE_DEVICES": "", **plant(on_machine(machine))}
    done = run(*ONCE, devices="", env=hidden)
    assert done.returncode == 3 and "ERROR" in done.stderr and "no GPUs found" in done.stderr
    assert "Allocated" not in done.stdout and "Program exits" not in done.stdout
    done = run(*ONCE, "--device", 1)
    assert done.returncode == 3 and "there is no GPU 1" in done.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--device --enable_test 2", "--device '--enable_test'"),
        ("--device", "needs a value"),
        ("--num_passes 0", "--num_passes '0'"),
        ("--num_iterations many", "'many'"),
        ("--enable_test 12", "'12'"),
        ("--pattern 123", "must be 0x"),
        ("--pattern 0x0", "not zero"),
        ("--disable_all", "no test is enabled"),
        ("--emails -oQ/tmp/x", "not a mail address"),
        ("--emails a@b,|cat", "not a mail address"),
        ("--emails a@b,/tmp/file", "not a mail address"),
        ("--stres", "Invalid option"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(arguments, cause):
    done = run(*arguments.split())
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert cause in done.stderr


def test_flags_act_from_left_to_right():
    default = parse([]).plan()
    assert (default.tests, default.passes, default.iterations) == ((*range(9), 10), None, 1000)
    assert parse(["--enable_test", "2", "--stress"]).tests == {10}
    assert parse(["--stress", "--enable_test", "11"]).tests == {10, 11}
    assert parse(["--device", "3", "--device", "-1"]).device is None
    flags = parse(["--verbose", "2", "--silent", "--interactive", "--noninteractive"])
    assert (flags.verbose, flags.interactive) == (0, False)


def test_listing_and_help_need_no_driver(plant):
    alone = plant(no_workers())
    listed = run("--disable_test", 0, "--list_tests", devices="", env=alone)
    off = re.findall(r"^Test(\d+) \[.*\]  ==disabled by default==$", listed.stdout, re.M)
    assert (listed.returncode, off, len(listed.stdout.splitlines())) == (0, ["0", "9", "11"], 12)
    helped = run("--help", devices="", env=alone)
    assert helped.returncode == 0 and "--max_num_blocks" in helped.stdout


def test_interactive_progress_rewrites_one_line():
    done = commands.start(
        *ONLY_2, *ONCE, "--verbose", 2, "--interactive",
        command=CUDA_MEMTEST, env={"NODEPROOF_DEVICES": "host"},
    )  # fmt: skip
    output = done.stdout.buffer.read()
    done.communicate()
    assert output.count(b"\r") == 3 and output.count(b"blocks finished\n") == 1


@pytest.mark.slow
def test_mapped_memory_is_tested_through_the_device(plant, device_name):
    watched = plant(only_pinned_memory())
    done = run("--mappedMem", *ONLY_2, *ONCE, devices=device_name, env=watched)
    # OpenCL would quietly test a GPU's own memory instead.
    refused = device_name.startswith("opencl") and find_device(device_name).is_gpu
    assert done.returncode == (3 if refused else 0)


@pytest.mark.slow
def test_the_temperature_is_read_all_through_the_run(plant):
    environment = {"NODEPROOF_DEVICES": "host", **plant(sensors_read(temperature_c=61, rise_c=1))}
    process = commands.start(
        *ONLY_2, *SMALL, "--monitor_temp", 1, command=CUDA_MEMTEST, env=environment
    )
    assert any("[0][62 C]:Test2" in line for line in process.stdout)
    process.terminate()
    process.communicate(timeout=30)
    assert process.returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize(("interval", "mails"), [(1800, 1), (0, 3)])
def test_reports_are_mailed_without_a_shell(tmp_path, plant, interval, mails):
    mailer = (
        "import json, sys\nprint(json.dumps([sys.argv[1:], sys.stdin.read()]), file=open(%r, 'a'))"
    )
    script(tmp_path / "bin" / "mail", f"#!{sys.executable}\n" + mailer % str(tmp_path / "sent"))
    environment = plant(flip_bit_before_verify("host"), host_name("$(n) `7`.example"))
    flags = ("--emails", "a@b,C.d@e", "--report_interval", interval)
    done = run(*ONLY_2, *ONCE, *flags, env={**environment, "PATH": str(tmp_path / "bin")})
    sent = [json.loads(line) for line in (tmp_path / "sent").read_text().splitlines()]
    assert (done.returncode, len(sent)) == (1, mails)
    assert sent[0][0] == ["-s", "cuda_memtest errors found in $(n) `7`[0]", "a@b", "C.d@e"]
    assert "offset=0x100040" in sent[0][1]


def test_the_next_mail_counts_those_held_back_and_a_broken_mailer_is_told(monkeypatch):
    monkeypatch.setattr(mail.shutil, "which", lambda name: None)
    with pytest.raises(mail.UsageError, match="not installed"):
        mail.Mailer(["a@b"], 10, print)
    monkeypatch.setattr(mail.shutil, "which", lambda name: "/bin/false")
    warnings, bodies = [], []
    mailer = mail.Mailer(["a@b"], 10, warnings.append)
    send = mailer._send
    mailer._send = lambda subject, body: (bodies.append(body), send(subject, body))
    for now in (0, 1, 2, 11):
        monkeypatch.setattr(mail, "time", type("Clock", (), {"monotonic": partial(int, now)}))
        mailer.report("node[0]", ["bad"])
    mailer.finish()
    assert [body.splitlines()[0][-2:] for body in bodies] == [" 0", " 2"] and len(warnings) == 2


@pytest.mark.parametrize(("arguments", "device"), [((), ""), (("3",), " --device 3")])
def test_sanity_check_runs_the_command_beside_it_even_through_a_link(tmp_path, arguments, device):
    source = ROOT / "scripts" / "sanity_check.sh"
    script(tmp_path / "a b" / source.name, source.read_text())
    script(tmp_path / "a b" / "cuda_memtest", '#!/bin/sh\necho "$@"\nexit 7\n')
    (tmp_path / "link.sh").symlink_to(tmp_path / "a b" / source.name)
    done = commands.run(*arguments, command=[tmp_path / "link.sh"], env={"PATH": os.defpath})
    assert done.returncode == 7
    assert done.stdout == f"--stress --num_passes 1 --num_iterations 100{device}\n"
