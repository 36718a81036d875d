"""Bad memory, a blind memory test, and its clocks."""

from pathlib import Path
from types import SimpleNamespace

from support.planting import assign, change, fault, wrap

_SWEEP = "nodeproof.checks.memtest.sweeper.Sweeper.run"


@fault
def flip_bit_before_verify(device):
    """On this device alone, bit 3 at offset 0x100040 will not stay put."""

    @wrap(_SWEEP)
    def damaged(run, sweeper, sweep, chunks, *rest):
        if sweeper.device.info.name == device and sweep.verifies:
            (byte,) = sweeper.queue.read(chunks[0], 0x100040, 1)
            sweeper.queue.write(chunks[0], 0x100040, bytes([byte ^ 8]))
        return run(sweeper, sweep, chunks, *rest)


@fault
def erase_value_before_sweep():
    """The 8 bytes at offset 64 lose whatever was stored."""

    @wrap(_SWEEP)
    def damaged(run, sweeper, sweep, chunks, *rest):
        sweeper.queue.write(chunks[0], 64, bytes(8))
        return run(sweeper, sweep, chunks, *rest)


@fault
def misreport_offsets():
    @wrap("nodeproof.checks.memtest.log.Record")
    def shifted(record, offset, *rest):
        return record(offset + 8, *rest)


@fault
def no_real_alias():
    """Two mappings of one file do not share their memory."""

    def unshared(mmap):
        def anonymous(file, size_bytes, flags=0):
            return mmap.mmap(-1, size_bytes)

        return SimpleNamespace(**vars(mmap) | {"mmap": anonymous})

    change("nodeproof.devices.host.mmap", unshared)


@fault
def inject_nothing():
    """`--inject` claims a flip at offset 8, and makes none."""
    assign("nodeproof.checks.memtest.job.flip", lambda *_: {8: 1})


@fault
def only_pinned_memory():
    """The worker crashes if it takes any other memory to test."""

    @wrap("nodeproof.checks.memtest.region.Region._take")
    def checked(take, region, size_bytes):
        assert region._allocate == region._device.allocate_pinned
        return take(region, size_bytes)


@fault
def short_level(seconds):
    """The memory test's share of the standard level."""
    assign("nodeproof.checks.memtest.plan._STANDARD_S", seconds)


@fault
def steady_clock(bytes_per_s):
    """The memory test tells the time by the bytes that it has moved, whatever the load."""
    assign("nodeproof.checks.memtest.job._MARGIN", 1)
    assign(
        "nodeproof.checks.memtest.job.MemoryRun._seconds_for",
        lambda run, moved: moved / bytes_per_s,
    )

    @wrap("nodeproof.checks.memtest.job.MemoryRun._claim")
    def by_the_bytes(claim, run):
        type(run._reporter).elapsed_s = property(lambda _: run._bytes_done / bytes_per_s)
        claim(run)


@fault
def slow_first_runs(number, tally):
    """On the host. Each run, slow or not, adds one letter to the file `tally`."""
    tally = Path(tally)

    @wrap("nodeproof.checks.memtest.job.run")
    def counted(run, *arguments):
        with tally.open("a") as file:
            file.write("x")
        run(*arguments)

    @wrap("nodeproof.devices.host.HostQueue.seconds_between")
    def timed(seconds_between, queue, marks):
        return [100.0] if len(tally.read_text()) <= number else seconds_between(queue, marks)
