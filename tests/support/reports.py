"""Facts as a healthy eight-GPU node would report them, for tests to spoil."""

from nodeproof.checks.memtest.model import Area, MemtestEvidence, MemtestPlan, Mismatch
from nodeproof.checks.memtest.model import TestRecord as Record
from nodeproof.model.hardware import DeviceInfo, Host
from nodeproof.model.quantities import GIB, MIB
from nodeproof.model.report import Measurement, Report, Result
from nodeproof.reports import judge


def gpu(index):
    return DeviceInfo(
        name=f"cuda:{index}",
        model="NVIDIA H100 80GB HBM3",
        total_bytes=80 * GIB,
        is_gpu=True,
        shares_host_memory=False,
        cache_bytes=50 * MIB,
        uuid=f"GPU-00000000-0000-0000-0000-00000000000{index}",
        pci_address=f"0000:1{index}:00.0",
    )


def memtest_result(device):
    tests = [Record(test=n, name="", passes=1, words_due=9, words_verified=9) for n in (1, 2)]
    sizes = dict.fromkeys(("free_bytes", "wanted_bytes", "region_bytes"), 79 * GIB)
    return Result(
        check="memtest",
        device=device.name,
        measurements=[Measurement.timed("bandwidth", "GB/s", [3000.0], {"test": 2})],
        plan=MemtestPlan(tests=(1, 2)),
        evidence=MemtestEvidence(covered=True, passes=1, tests=tests, **sizes),
        finished=True,
    )


def healthy(gpus=8):
    devices = [gpu(index) for index in range(gpus)]
    results = [memtest_result(device) for device in devices]
    return Report(verdict="incomplete", host=Host(name="node17"), devices=devices, results=results)


def add_mismatches(result, count, offset=0x100000040):
    values = {"expected": f"{0:#018x}", "actual": f"{8:#018x}", "reread": f"{8:#018x}"}
    evidence = result.evidence
    evidence.tests[1].mismatches = evidence.bit_flips[3] = count
    evidence.areas = [Area(first_offset=offset, last_offset=offset + 8 * count, mismatches=count)]
    evidence.records = [
        Mismatch(test=2, pass_number=1, sweep=1, offset=offset + 8 * n, flipped_bits=[3], **values)
        for n in range(min(count, 64))
    ]


def result_of(report, check, device="cuda:0"):
    return next(one for one in report.results if (one.check, one.device) == (check, device))


def verdict_and_codes(report):
    judged = judge(report)
    return judged.verdict, [f.code for result in judged.results for f in result.findings]
