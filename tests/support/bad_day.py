"""Sends one signal or stop to one process of a real command, at a random moment, and audits it."""

import json
import os
import random
import secrets
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import nodeproof

LOAD_S = 1.5
_NODEPROOF = (sys.executable, "-m", "nodeproof")
# Each command, and about how long it runs on two cores.
COMMANDS = {
    "check --level quick --skip memtest": 2.5,
    f"check --level burn-in --duration {2 * LOAD_S} --only health,burn": 4,
    f"memtest --size 16MiB --tests 2 --duration {LOAD_S}": 2.5,
    "selftest": 3,
    "links --size 1MiB --samples 20": 1.2,
    "comm latency --ranks 2 --size 8,4KiB": 2.5,
    "compute --process ggtt --simd none": 1.5,
    "reduce --elements 2^20": 2,
    f"burn --duration {LOAD_S}": 2.5,
    "health": 0.7,
    "cuda_memtest --num_passes 20 --max_num_blocks 8 --disable_all --enable_test 2": 2,
}
_ENDING = ("TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "XCPU", "KILL", "KILL")
ACTIONS = (*_ENDING, "stop one", "stop one", "stop all", "stop all", "Ctrl-Z")
_YESTERDAY = '{"format": 1, "verdict": "pass", "host": {"name": "yesterday"}, "results": []}'


def _processes(mark):
    """Also those whose parent has gone."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("BAD_DAY") == mark and process.status() != "zombie":
                found.append(process)
    return found


def _send(processes, number):
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def _catches_signals(pid):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("SigCgt:")[2].split()[0], 16) >> (signal.SIGXCPU - 1) & 1


def _act(action, parent, mark, draw):
    everyone = _processes(mark) or [parent]
    target = [draw.choice(everyone)]
    if action in _ENDING:
        _send(target, getattr(signal, f"SIG{action}"))
        return
    stopped = {"stop one": target, "stop all": everyone, "Ctrl-Z": [parent]}[action]
    _send(stopped, signal.SIGTSTP if action == "Ctrl-Z" else signal.SIGSTOP)
    time.sleep(draw.uniform(0.1, 2))
    _send(stopped, signal.SIGCONT)


def _work_not_done(command, report):
    tests = [one for one in report.results if one.plan]
    if not (tests or command == "health") or not all(one.finished for one in tests):
        yield "a pass with a check unfinished"
    if command.startswith("burn") and tests[0].evidence.heats[0].products == 0:
        yield "a pass with no product"
    timed = [one for one in tests if getattr(one.plan, "duration_s", None)]
    if any(one.duration_s < 0.99 * one.plan.duration_s for one in timed):
        yield "a pass on less than its time"
    if any(one.duration_s + one.paused_s > report.duration_s for one in timed):
        yield "a pause counted as time under test"


def _audit(command, code, path):
    if code not in (0, 3, -signal.SIGKILL):
        yield f"exit {code}"
    if command.startswith("cuda_memtest"):
        return
    try:
        report = nodeproof.load(path)
    except nodeproof.UsageError as error:
        yield f"a broken report: {error}"
        return
    if report.host.name == "yesterday":
        yield "a stale report"
    elif code >= 0 and code != report.exit_code:
        yield f"exit {code} with the verdict {report.verdict}"
    elif report.verdict in ("pass", "warn"):
        yield from _work_not_done(command, report)


def trial(seed, folder):
    """Gives what was done, the exit code, and all that went wrong."""
    draw, mark, path = random.Random(seed), secrets.token_hex(8), folder / f"{seed}.json"
    command, action = list(COMMANDS)[seed % len(COMMANDS)], draw.choice(ACTIONS)
    name, *flags = command.split()
    words, devices = [*_NODEPROOF, name, *flags, "--json", str(path)], "host"
    if name == "cuda_memtest":
        words, devices = [sys.executable, "-m", "nodeproof.cli.legacy.main", *flags], "opencl:0"
    else:
        path.write_text(_YESTERDAY)
    environment = os.environ | {"BAD_DAY": mark, "NODEPROOF_DEVICES": devices}
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    parent = psutil.Popen(words, env=environment, start_new_session=True, **pipes)
    # Nothing can answer a signal before Python runs, or SIGKILL before the flags have been read.
    while not _catches_signals(parent.pid) or (
        action == "KILL" and path.exists() and json.loads(path.read_text())["verdict"] == "pass"
    ):
        time.sleep(0.002)
    time.sleep(draw.uniform(0, COMMANDS[command]))
    _act(action, parent, mark, draw)
    try:
        errors = parent.communicate(timeout=120)[1]
    except subprocess.TimeoutExpired:
        errors = "Traceback of a hang"
    problems = list(_audit(command, parent.returncode, path))
    if "Traceback" in errors:
        problems.append(errors)
    deadline = time.monotonic() + 15
    while (left := _processes(mark)) and time.monotonic() < deadline:
        time.sleep(0.05)
    problems += [f"left behind: {process.cmdline()}" for process in left]
    _send(left, signal.SIGKILL)
    return f"{action} in {command}", parent.returncode, problems
