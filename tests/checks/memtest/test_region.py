"""How memory is claimed, against a device that only keeps accounts."""

import pytest
from msgspec.structs import replace

from nodeproof.checks.memtest import plan as request
from nodeproof.checks.memtest.accumulator import Accumulator
from nodeproof.checks.memtest.log import Outcome, Record
from nodeproof.checks.memtest.model import Area, MemtestEvidence, MemtestPlan
from nodeproof.checks.memtest.region import Region
from nodeproof.devices.protocol import Buffer
from nodeproof.model.errors import OutOfMemoryError
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.quantities import GIB, MIB, Size

GPU = DeviceInfo(
    name="cuda:0", model="GPU", total_bytes=80 * GIB, is_gpu=True, shares_host_memory=False
)
HOST = replace(GPU, name="host", is_gpu=False, shares_host_memory=True, max_buffer_bytes=256 * MIB)
PLAN = MemtestPlan(tests=(2,))


class Accounts:
    def __init__(self, info, free, largest=2**62, neighbour_takes=0):
        self.info, self.free, self.largest = info, free, largest
        self.neighbour_takes = neighbour_takes

    def free_bytes(self):
        return self.free

    def allocate(self, size):
        if size > min(self.free, self.largest):
            raise OutOfMemoryError("refused")
        self.free -= size + self.neighbour_takes
        return Buffer(size, None)


def claim(device, **plan):
    region = Region(device, replace(PLAN, **plan))
    list(region.grow())
    return region


@pytest.mark.parametrize(
    ("info", "free", "claimed"),
    [
        (GPU, 79 * GIB, 79 * GIB - 256 * MIB),
        (GPU, 1600 * MIB, 1584 * MIB),
        (replace(GPU, watchdog=True), 10 * GIB, 9 * GIB),
        (replace(GPU, shares_host_memory=True), 100 * GIB, 45 * GIB),
        (HOST, 10 * GIB, 9 * GIB),
        (HOST, GIB, 768 * MIB),
        (HOST, 200 * MIB, 0),
    ],
)
def test_what_is_held_back(machine, info, free, claimed):
    assert claim(Accounts(info, free)).size_bytes == claimed


def test_refused_chunks_are_halved(machine):
    region = claim(Accounts(GPU, 8 * GIB, largest=300 * MIB))
    assert region.size_bytes >= 0.98 * 8 * GIB
    assert region.chunks[0].size_bytes == 256 * MIB


def test_an_odd_size_is_claimed_to_its_last_word(machine):
    region = claim(Accounts(GPU, 8 * GIB), size=Size(bytes=2 * GIB + 16))
    assert [chunk.size_bytes for chunk in region.chunks] == [GIB, GIB, 16]


def test_the_hosts_budget_is_read_again_for_each_chunk(machine):
    host = Accounts(HOST, 10 * GIB, neighbour_takes=256 * MIB)
    region = claim(host, size=Size(bytes=9 * GIB))
    assert region.size_bytes < 5 * GIB < region.wanted_bytes
    assert host.free > GIB // 2


def test_each_numa_node_gets_as_many_chunks(machine):
    region = claim(Accounts(replace(HOST, numa_nodes=(0, 1, 2, 3)), 50 * GIB), max_bytes=1200 * MIB)
    assert [chunk.size_bytes for chunk in region.chunks] == [150 * MIB] * 8


def test_devices_on_the_hosts_memory_share_one_budget(machine):
    unified = replace(GPU, name="cuda:1", shares_host_memory=True)
    jobs = request.jobs_for(PLAN, [GPU, unified, HOST], seed=1)
    assert [job.plan.allowance_bytes for job in jobs] == [None, 45 * GIB // 2, 45 * GIB // 2]
    assert [job.plan.max_bytes for job in jobs] == [None, None, 4 * GIB]


def test_the_ledger_stays_small_and_exact_over_a_long_bad_run():
    accumulator = Accumulator(MemtestEvidence(free_bytes=0, wanted_bytes=0, region_bytes=80 * GIB))
    for number in range(1, 5001):
        offset = number * 16 * MIB
        area = Area(first_offset=offset, last_offset=offset + 8, mismatches=2**27)
        outcome = Outcome(1.0, 3 * 10**9, records=[Record(offset, 0, 1, 1)], areas=[area])
        accumulator.add(outcome, 2, number, 1)
        accumulator.add_timing(2, number, outcome, is_valid=True)
    evidence = accumulator.evidence
    assert evidence.mismatches == sum(area.mismatches for area in evidence.areas) == 5000 * 2**27
    assert len(evidence.records) == 64 and len(evidence.areas) <= 64
    bandwidth = accumulator.measurements()[-1]
    assert bandwidth.value == 3 and 32 <= len(bandwidth.samples) <= 64
