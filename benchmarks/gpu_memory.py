"""The memory test on cuda:0, beside the driver's own copy and $CUDA_MEMTEST.

The limits are for an H100.
"""

import re
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import Table, claimed, gpu_title, peer_path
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
    tests = Path(__file__).parents[1] / "tests/checks/memtest/test_sweeps.py"
    pytest = [sys.executable, "-m", "pytest", "-q", tests, "-k", "cuda"]
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", *pytest]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    print(*(f"    {line}" for line in done.stdout.splitlines()[-2:]), sep="\n")
    return done.returncode


def peer_seconds():
    """The peer's name, and its seconds for test 2 on 8 GiB."""
    if not (program := peer_path("CUDA_MEMTEST")):
        return "cuda_memtest's recorded", 4.2
    flags = "--device 0 --disable_all --enable_test 2 --max_num_blocks 8192 --num_passes 1"
    output = subprocess.check_output([program, *flags.split()], text=True)
    return "cuda_memtest's", float(re.search(r"Test2 finished in ([\d.]+)", output)[1])


def main():
    gpu, (peer, peer_s) = survey("cuda")[0], peer_seconds()
    table = Table(gpu_title())
    with claimed(gpu, Size(bytes=8 * GIB)) as memory:
        copy_rate = driver_copy_rate(memory.sweeper.device, memory.sweeper.queue)
        seconds = statistics.median(memory.run(2)[0] for _ in range(11))
        table.row("test 2 on 8 GiB", 1000 * seconds, "ms", most=21)
        table.gain("the same", 1000 * seconds, "ms", peer, 1000 * peer_s)

    with claimed(gpu) as memory:
        runs = {test: memory.run(test) for test in (*range(9), 10, 11)}
        for test in (2, 4, 10):
            what, slowest = f"test {test}, slowest sweep", min(runs[test][1])
            table.share(what, slowest, "GB/s", "the driver's copy at", copy_rate, least=95)
        table.row("tests 0 to 8, whole card", sum(runs[n][0] for n in range(9)), "s", most=11)
        table.row("test 11, whole card", runs[11][0], "s", most=10)
        exact, planted = flips_found(memory)
        what = "flips found once: first word, last word, beyond 4 GiB and 64 GiB"
        table.row(what, exact * planted, least=planted)
        table.row("a sweep in which every value is wrong", wholly_wrong_seconds(memory), "s")

    if shutil.which("compute-sanitizer"):
        codes = map(sanitizer_complaints, ("memcheck", "racecheck", "synccheck"))
        what = "compute-sanitizer's memcheck, racecheck, synccheck: those that complain"
        table.row(what, sum(map(bool, codes)), most=0)
    table.finish()


if __name__ == "__main__":
    main()
