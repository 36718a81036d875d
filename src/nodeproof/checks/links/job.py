"""The link test, in the one worker that holds every device. Scenarios run one at a time."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import comb, inf

from nodeproof.checks.jobs import Reporter, Sampler
from nodeproof.checks.links import programs
from nodeproof.checks.links.bandwidth import BandwidthMeter, WrongDataError
from nodeproof.checks.links.batch import Fault, room_bytes, run_batch
from nodeproof.checks.links.fabric import Fabric
from nodeproof.checks.links.latency import latency_us
from nodeproof.checks.links.model import Damage, LeftOut, LinksEvidence, LinksPlan, keeper
from nodeproof.checks.links.paths import Paths
from nodeproof.checks.links.scenarios import HOST, Scenario, every_scenario, host_copies
from nodeproof.checks.links.tiers import Pair, Tiers, count_left_out, in_tiers
from nodeproof.devices import compile_ahead, payload
from nodeproof.devices.streams import GATE
from nodeproof.model.hardware import PcieLink, is_host
from nodeproof.model.messages import Attempt, Job, Progress, Send
from nodeproof.model.quantities import KIB, MIB, whole_words
from nodeproof.model.report import Measurement, Params
from nodeproof.model.seeds import key_for
from nodeproof.system import clock, topology

_SAMPLE_S = 0.025
# Filling and checking take about this many times as long again as a sample's copies.
_OVERHEAD = 3
# Starting Python, which the job's own clock does not see.
_WORKER_START_S = 0.5
# Closing the devices takes up to this share of the time that setting them up took.
_CLOSING_SHARE = 0.5
# A lone GPU idles while the host's own paths are timed.
_BESIDE_ONE_GPU_S = 0.3
_SWEEP_BYTES = [4 * KIB * 4**power for power in range(9)]
_RUNTIME_VARIABLES = ("HSA_ENABLE_SDMA", "HSA_ENABLE_PEER_SDMA")


def preparations(job: Job[LinksPlan]) -> Iterator[Callable[[], None]]:
    needed = [payload.program_for(payload.noise), GATE]
    if not job.plan.host_links_only:
        needed += [programs.COPY, programs.CHASE, payload.program_for(programs.next_line)]
    return (partial(compile_ahead, program, job.devices[0]) for program in needed)


class LinksRun:
    def __init__(self, job: Job[LinksPlan], send: Send) -> None:
        self._reporter = Reporter(job, send)
        self._job, self._plan, self._send = job, job.plan, send
        self._stage = ""
        self._left_s: float | None = None
        self._fabric = Fabric(job, self._announce, self._beat)
        self._paths = Paths(self._fabric)
        self._described: set[Pair] = set()

    def _beat(self) -> None:
        self._send(Progress(self._stage, self._left_s))

    def _announce(self, step: str, ends: Sequence[str]) -> None:
        self._stage = step
        self._send(Attempt(step, tuple(ends)))
        self._beat()

    def _add(self, ends: Sequence[str], evidence: LinksEvidence, *figures: Measurement) -> None:
        self._reporter.update(evidence, figures, subject=keeper(ends, self._job.subject_names))

    def _scenarios(self) -> list[Scenario]:
        fabric = self._fabric
        if self._plan.host_links_only:
            linked = (gpu for gpu in fabric.gpus if (gpu, HOST) in fabric.reaches)
            return [scenario for gpu in linked for scenario in host_copies(gpu)]
        scenarios = list(every_scenario(fabric.gpus, fabric.nodes, fabric.reaches))
        firsts: dict[Pair, Scenario] = {}
        for scenario in (one for one in scenarios if len(one.routes) == 1 and self._plan.sweep):
            firsts.setdefault((scenario.source, scenario.target), scenario)
        return scenarios + [
            replace(scenario, size_bytes=size)
            for scenario in firsts.values()
            for size in _SWEEP_BYTES
            if 2 * size <= room_bytes(fabric, scenario)
        ]

    def _params(self, scenario: Scenario) -> Params:
        params: Params = {
            "pattern": scenario.pattern,
            "mode": scenario.mode,
            "engine": scenario.engine,
        }
        for place, side in enumerate(("source", "target")):
            name = getattr(scenario, side)
            params[side] = HOST if is_host(name) else name
            nodes = {self._fabric.ends_of(route)[place].numa_node for route in scenario.routes}
            node = self._fabric.ends_of(scenario.routes[0])[place].numa_node
            if (
                is_host(name)
                and node is not None
                and (len(nodes) == 1 or scenario.pattern == "duplex")
            ):
                params[f"{side}_numa"] = node
        return params | ({"bytes": scenario.size_bytes} if scenario.size_bytes else {})

    def _bandwidth(self, scenario: Scenario, sample_s: float) -> None:
        meter = BandwidthMeter(self._fabric, scenario, self._job.seed, self._beat)
        size_bytes, copies = meter.shape(self._plan, sample_s)
        transfer, samples = meter.measure(size_bytes, copies, self._plan.samples)
        moved_bytes = size_bytes * copies * len(scenario.routes)
        self._reporter.load_s += sum(moved_bytes / 1e9 / rate for rate in samples if rate)
        gpu = scenario.routes[0].worker
        to_host = scenario.pattern == "one-way" and HOST in scenario.ends and not is_host(gpu)
        if to_host and self._fabric.infos[gpu].pci_address and not self._paths.has_read(gpu):
            # An idle link slows down to save power, so it is read in a further, untimed batch.
            hops: list[PcieLink] = []
            info = self._fabric.infos[gpu]
            topology.pcie_hops(info)  # NVML takes longer to start than the batch lasts.
            meter.keep_busy(size_bytes, lambda: hops.extend(topology.pcie_hops(info)))
            self._paths.note_pcie(gpu, hops, max(samples))
        evidence = LinksEvidence(transfers=[] if scenario.size_bytes else [transfer])
        rate = Measurement.timed("bandwidth", "GB/s", samples, self._params(scenario))
        self._add(scenario.ends, evidence, rate)

    def _latency(self, scenario: Scenario) -> None:
        walk = partial(latency_us, self._fabric, scenario.routes[0])
        sampler = Sampler(self._plan.samples, self._plan.samples)
        samples = sampler.run(lambda number: walk(key_for(self._job.seed, scenario.name, number)))
        latency = Measurement.timed("latency", "us", samples, self._params(scenario))
        self._add(scenario.ends, LinksEvidence(), latency)

    def _verify(self, scenario: Scenario) -> None:
        size_bytes = BandwidthMeter(self._fabric, scenario, self._job.seed, self._beat).verify()
        params = self._params(scenario)
        tested = Measurement(name="bytes_verified", value=size_bytes, unit="B", params=params)
        self._add(scenario.ends, LinksEvidence(), tested)

    def _staged_is_intact(self, fault: Fault) -> bool | None:
        """If the same two memories exchange data through the host, the peer path is at fault."""
        source, target, _ = fault.route
        if source == target or is_host(source) or is_host(target):
            return None
        scenario = Scenario("one-way", "staged", "copy", (fault.route,))
        size_bytes = whole_words(min(4 * MIB, room_bytes(self._fabric, scenario) // 2))
        key = key_for(self._job.seed, scenario.name)
        return not run_batch(self._fabric, scenario, size_bytes, 1, key, relayed=True).faults

    def _blame(self, scenario: Scenario, fault: Fault) -> None:
        ends = fault.route[:2]
        gpus = [self._fabric.infos[end] for end in ends if not is_host(end)]
        damage = partial(
            Damage,
            source=fault.route.source,
            target=fault.route.target,
            pattern=scenario.pattern,
            mode=scenario.mode,
            engine=scenario.engine,
            found=fault.found,
            source_intact=fault.source_intact,
            iommu={gpu.name: kind for gpu in gpus if (kind := topology.iommu_type(gpu))},
        )
        # The evidence leaves first: the next copy on a bad path may never end.
        self._add(ends, LinksEvidence(damage=[damage()]))
        if scenario.mode != "staged" and (intact := self._staged_is_intact(fault)) is not None:
            self._add(ends, LinksEvidence(damage=[damage(staged_intact=intact)]))

    def _perform(self, scenario: Scenario, sample_s: float) -> None:
        self._announce(scenario.name, scenario.ends)
        try:
            if scenario.is_latency:
                self._latency(scenario)
            elif scenario.is_timed:
                self._bandwidth(scenario, sample_s)
            else:
                self._verify(scenario)
        except WrongDataError as error:
            for fault in error.faults:
                self._blame(scenario, fault)
        for pair in {route[:2] for route in scenario.routes} - self._described:
            self._described.add(pair)
            self._add(pair, LinksEvidence(paths=[self._paths.describe(*pair)]))

    def _tiers(self) -> Tiers:
        if self._plan.budget_s is None:
            return Tiers(self._scenarios(), [])
        return in_tiers(self._scenarios(), self._fabric.cards, self._fabric.nodes)

    def _deadline_s(self) -> float:
        """For the last scenario, from the job's start. Asked when the set-up has just ended."""
        if self._plan.budget_s is None:
            return inf
        if self._job.done:
            # The lost worker has had the budget, so only what is never dropped is left to do.
            return 0.0
        return self._plan.budget_s - _WORKER_START_S - _CLOSING_SHARE * self._reporter.elapsed_s

    def _work_through(self, tiers: Tiers, deadline_s: float) -> list[Scenario]:
        """It gives the scenarios that there was no time for."""
        required = [one for one in tiers.required if one.name not in self._job.done]
        todo = required + [one for one in tiers.optional if one.name not in self._job.done]
        began, last_s = clock.now(), 0.0
        for number, scenario in enumerate(todo):
            now, left = clock.now(), len(todo) - number
            is_optional = number >= len(required)
            if scenario.is_host_only and len(self._fabric.gpus) == 1:
                deadline_s = min(deadline_s, self._reporter.elapsed_s + _BESIDE_ONE_GPU_S)
            spare_s = deadline_s - self._reporter.elapsed_s
            if is_optional and spare_s <= last_s:
                return todo[number:]
            self._left_s = max(0, min((now - began) * left / number, spare_s)) if number else None
            share_s = spare_s / left / (self._plan.samples + 1) / _OVERHEAD
            self._perform(scenario, min(_SAMPLE_S, share_s))
            last_s = clock.now() - now
        return []

    def _unjoined(self) -> list[LeftOut]:
        fabric = self._fabric
        total = 0 if self._plan.host_links_only else comb(len(fabric.gpus), 2)
        count = total - sum(not is_host(one) for one, _ in fabric.pairs())
        return [LeftOut(group="partition pair", count=count, total=total)] if count else []

    def run(self) -> None:
        names = self._job.subject_names
        if traced := self._fabric.traced_steps():
            for name in names:
                self._add([name], LinksEvidence(traced=traced))
        self._fabric.set_up()
        settings = {name: os.environ[name] for name in _RUNTIME_VARIABLES if name in os.environ}
        for name in (name for name in self._fabric.gpus if name.startswith("hip")):
            self._add([name], LinksEvidence(environment=settings))
        tiers = self._tiers()
        planned = tiers.required + tiers.optional
        done = (one for one in planned if one.name in self._job.done)
        self._described = {route[:2] for one in done for route in one.routes}
        skipped = self._work_through(tiers, self._deadline_s())
        if left_out := count_left_out(planned, skipped) + self._unjoined():
            self._add([HOST if HOST in names else names[0]], LinksEvidence(left_out=left_out))
        for name in names:
            self._reporter.update(LinksEvidence(), subject=name, finished=True)
        self._fabric.close()


def run(job: Job[LinksPlan], send: Send) -> None:
    LinksRun(job, send).run()
