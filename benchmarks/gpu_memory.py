"""The memory test on cuda:0, beside the driver's own copy. The limits are for an H100."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import Table, claimed, measurement, timed_report
from nodeproof.checks.memtest import patterns
from nodeproof.checks.memtest.catalogue import chain
from nodeproof.devices import survey
from nodeproof.model.quantities import GIB, Size


def driver_copy_rate(device, queue):
    """GB/s, read + written. One long copy is the driver's best case."""
    source, target = device.allocate(4 * GIB), device.allocate(4 * GIB)
    marks = [queue.mark()]
    for _ in range(21):
        device.driver.call("MemcpyDtoDAsync", target.handle, source.handle, 4 * GIB, queue.handle)
        marks.append(queue.mark())
    seconds = statistics.median(queue.seconds_between(marks))
    device.release(source), device.release(target)
    return 8 * GIB / seconds / 1e9


def flips_found(memory):
    offsets = [0, 4 * GIB + 4104, 64 * GIB + 123456, memory.size_bytes - 8]
    offsets = [offset for offset in offsets if offset < memory.size_bytes]
    queue, found = memory.sweeper.queue, []
    for number, sweep in enumerate(memory.sweeps(7)):
        for bit, offset in enumerate(offsets if number == 1 else []):
            chunk, within = memory.chunks[offset // GIB], offset % GIB
            queue.write(chunk, within, bytes([queue.read(chunk, within, 1)[0] ^ 1 << bit]))
        outcome = memory.sweeper.run(sweep, memory.chunks)
        assert outcome.mismatches == len(outcome.records)
        found += [(record.offset, record.expected ^ record.actual) for record in outcome.records]
    return found == [(offset, 1 << bit) for bit, offset in enumerate(offsets)], len(offsets)


def wholly_wrong_seconds(memory):
    memory.sweeper.run(chain(patterns.scrambled, [0], key=1)[0], memory.chunks)
    started = time.perf_counter()
    outcome = memory.sweeper.run(chain(patterns.solid, [0])[1], memory.chunks)
    assert outcome.mismatches == memory.size_bytes // 8
    return time.perf_counter() - started


def sanitizer_complaints(tool):
    tests = Path(__file__).parents[1] / "tests" / "test_sweeps.py"
    pytest = [sys.executable, "-m", "pytest", "-q", tests, "-k", "cuda"]
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", *pytest]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    print(*(f"    {line}" for line in done.stdout.splitlines()[-2:]), sep="\n")
    return done.returncode


def main():
    gpu = survey("cuda")[0]
    table = Table(f"{gpu.model}, driver {gpu.driver}")
    for level, most_s in (("quick", 10), ("standard", 60)):
        seconds, report = timed_report("check", "--level", level)
        table.row(f"check --level {level}, cold cache", seconds, "s", most=most_s)
        for result in (result for result in report["results"] if result["check"] == "memtest"):
            evidence = result["evidence"]
            tests = [test["test"] for test in evidence["tests"] if test["passes"]]
            share = 100 * measurement(result, "bytes_tested") / evidence["free_bytes"]
            least = 98 if result["device"] != "host" else None
            table.row(f"  {result['device']}, of free; tests {tests}", share, "%", least=least)

    with claimed(gpu, Size(bytes=8 * GIB)) as memory:
        copy_rate = driver_copy_rate(memory.sweeper.device, memory.sweeper.queue)
        table.row("the driver's device-to-device copy", copy_rate, "GB/s")
        seconds = statistics.median(memory.run(2)[0] for _ in range(11))
        table.row("test 2 on 8 GiB, wall clock", 1000 * seconds, "ms", most=21)

    with claimed(gpu) as memory:
        runs = {test: memory.run(test) for test in (*range(9), 10, 11)}
        for test, (seconds, rates) in runs.items():
            table.row(
                f"test {test}, {seconds:.2f} s; median sweep", statistics.median(rates), "GB/s"
            )
        for test in (2, 4, 10):
            share = 100 * min(runs[test][1]) / copy_rate
            table.row(f"test {test}, slowest sweep, of the driver's copy", share, "%", least=95)
        table.row("tests 0 to 8, whole card", sum(runs[n][0] for n in range(9)), "s", most=11)
        table.row("test 11, whole card", runs[11][0], "s", most=10)
        exact, planted = flips_found(memory)
        table.row("flipped bits found once, at their offsets", exact * planted, least=planted)
        table.row("a sweep in which every value is wrong", wholly_wrong_seconds(memory), "s")

    if "--sanitize" in sys.argv and shutil.which("compute-sanitizer"):
        for tool in ("memcheck", "racecheck", "synccheck"):
            table.row(f"compute-sanitizer {tool}, exit code", sanitizer_complaints(tool), most=0)
    table.finish()


if __name__ == "__main__":
    main()
