"""Plants faults in a device's real memory, and records which tests notice."""

import random
from collections.abc import Sequence
from typing import Literal

from nodeproof.checks.jobs import Reporter
from nodeproof.checks.memtest.catalogue import TESTS, Setup
from nodeproof.checks.memtest.planting import Sites, flip
from nodeproof.checks.memtest.selftest.model import SelftestEvidence, SelftestPlan, Trial
from nodeproof.checks.memtest.sweeper import Sweeper
from nodeproof.devices import open_device
from nodeproof.devices.protocol import Buffer, Device
from nodeproof.model.messages import Job, Progress, Send
from nodeproof.model.quantities import GIB, MIB, WORD_BYTES
from nodeproof.model.report import Measurement, Params
from nodeproof.model.seeds import key_for

_RANDOM_FLIPS = 4
_ALIAS_BYTES = 2 * MIB


def _chunk_sizes(device: Device) -> list[int]:
    """Ragged on purpose. A GPU that has the room gets offsets beyond 4 GiB."""
    info = device.info
    roomy = not (info.shares_host_memory or info.watchdog) and device.free_bytes() > 6 * GIB
    roomy &= (info.max_buffer_bytes or GIB) >= GIB
    ragged = [8 * MIB, 4 * MIB + 4096 + 3 * WORD_BYTES, MIB]
    return [GIB] * 4 + ragged if roomy else ragged


def _trial(
    sweeper: Sweeper,
    chunks: Sequence[Buffer],
    fault: Literal["none", "flips", "alias"],
    test: int,
    seed: int,
) -> Trial:
    key = key_for(seed, 1, test)
    words = sum(chunk.size_bytes for chunk in chunks) // WORD_BYTES
    sweeps, draw = TESTS[test].sweeps(Setup(key, words, iterations=4)), random.Random(key)
    target = draw.choice([number for number, sweep in enumerate(sweeps) if sweep.verifies])
    planted: dict[int, int] = {}
    outcomes = []
    for number, sweep in enumerate(sweeps):
        if fault == "flips" and number == target:
            sites = Sites(sweep, chunks)
            offsets = sorted({*sites.edges(), *sites.sample(_RANDOM_FLIPS, draw)})
            planted = flip(sweeper.queue, chunks, offsets, draw)
        outcomes.append(sweeper.run(sweep, chunks))
    seen = [(r.offset, r.expected ^ r.actual) for outcome in outcomes for r in outcome.records]
    return Trial(
        fault=fault,
        test=test,
        mismatches=sum(outcome.mismatches for outcome in outcomes),
        complete=all(outcome.words_verified == outcome.words_due for outcome in outcomes),
        planted_offsets=list(planted),
        caught_offsets=[at for at, bit in planted.items() if seen.count((at, 1 << bit)) == 1],
    )


def _mismatches(trial: Trial) -> Measurement:
    params: Params = {"test": trial.test, "fault": trial.fault}
    return Measurement(name="mismatches", value=trial.mismatches, unit="count", params=params)


def run(job: Job[SelftestPlan], send: Send) -> None:
    plan, reporter = job.plan, Reporter(job, send)
    send(Progress("opening the device"))
    device = open_device(job.devices[0])
    sweeper = Sweeper(device)
    chunks = [device.allocate(size) for size in _chunk_sizes(device)]
    evidence = SelftestEvidence(region_bytes=sum(chunk.size_bytes for chunk in chunks))

    with device.aliases(_ALIAS_BYTES) as aliased:
        for test in plan.tests:
            send(Progress(f"test {test}"))
            evidence.trials.append(_trial(sweeper, chunks, "none", test, job.seed))
            evidence.trials.append(_trial(sweeper, chunks, "flips", test, job.seed))
            if aliased:
                evidence.trials.append(_trial(sweeper, aliased, "alias", test, job.seed))
            reporter.update(evidence, map(_mismatches, evidence.trials))
    reporter.update(evidence, map(_mismatches, evidence.trials), finished=True)
    for chunk in chunks:
        device.release(chunk)
    sweeper.close()
    device.close()
