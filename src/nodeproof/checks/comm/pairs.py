"""The tournament of pairs: a small message for latency, and a large one each way."""

import statistics
from collections.abc import Sequence
from dataclasses import replace

from msgspec import structs

from nodeproof.checks.comm.control import ControlChannel
from nodeproof.checks.comm.model import LARGE_BYTES, CommEvidence, CommPlan, Corruption, PairResult
from nodeproof.checks.comm.plan import rounded
from nodeproof.checks.comm.size_sweep import Record, Tell, chain_for, place_in, take_corruptions
from nodeproof.checks.comm.tournament import Round, rematches, tournament
from nodeproof.checks.comm.traffic import Step, Traffic
from nodeproof.checks.jobs import Sampler
from nodeproof.model.quantities import MIB
from nodeproof.model.report import Measurement, Params

_SMALL_BYTES = 8
_PILOT_BYTES = MIB
# A slow pair gets a smaller message, so that it cannot hold up its round for long.
_LONGEST_MESSAGE_S = 0.5
_LATENCY_SAMPLER = Sampler(least=3, most=30, budget_s=0.05)
# A rank's latency, its large message's bytes and seconds, and the wrong data that it received.
_RankReport = tuple[tuple[float, int, float] | None, list[Corruption]]


def _better(one: PairResult, other: PairResult) -> PairResult:
    there, back = map(max, one.rates_gb_s, other.rates_gb_s)
    latency_us = min(one.latency_us, other.latency_us)
    return structs.replace(other, latency_us=latency_us, rates_gb_s=(there, back), repeated=True)


def _measurements(match: PairResult, backend: str) -> list[Measurement]:
    def params(operation: str, size: int, rank: int, peer: int) -> Params:
        how: Params = {"operation": operation, "bytes": size, "api": "wrapper", "backend": backend}
        return how | {"buffer": match.buffer, "rank": rank, "peer": peer}

    there, back = (match.rank, match.peer), (match.peer, match.rank)
    small = params("ping-pong", _SMALL_BYTES, *there)
    found = [Measurement(name="latency", value=match.latency_us, unit="us", params=small)]
    for rate, ends in zip(match.rates_gb_s, (there, back), strict=True):
        large = params("unidirectional", match.size_bytes, *ends)
        found.append(Measurement(name="bandwidth", value=rate, unit="GB/s", params=large))
    return found


class Tournament:
    def __init__(
        self, plan: CommPlan, control: ControlChannel, traffic: Traffic, tell: Tell, record: Record
    ) -> None:
        self._plan, self._control, self._traffic = plan, control, traffic
        self._tell, self._record = tell, record
        self._matches: dict[tuple[int, int], PairResult] = {}
        self._round = 0

    def _run(self, step: Step, samples: int, purpose: object) -> list[float]:
        self._tell(f"round {self._round}: {step.operation} of {step.size} B with rank {step.peer}")
        return self._traffic.run(step, samples, (self._round, purpose))

    def _both_ways(self, step: Step, size: int, samples: int, purpose: str) -> list[float]:
        """The seconds of each direction, as this rank saw them. Only the sender's are whole."""
        large = replace(step, operation="unidirectional", size=size, chain=1)
        ways = (replace(large, leads=step.leads != back) for back in (False, True))
        return [
            statistics.median(self._run(way, 1, (purpose, n))[0] for n in range(samples))
            for way in ways
        ]

    def _play(self, pairs: Round) -> None:
        self._round += 1
        self._tell(f"round {self._round}")
        control = self._control
        most_bytes = min(self._plan.sizes[0], self._traffic.boxes.size_bytes)
        place = place_in(pairs, control.rank)
        step = Step("ping-pong", _SMALL_BYTES, *place) if place else None
        pilot_bytes, pilot = min(most_bytes, _PILOT_BYTES), (0.0, 0.0)
        if step:
            trip_s = min(self._run(step, 4, "pilot"))
            pilot = (trip_s, max(self._both_ways(step, pilot_bytes, 1, "pilot")))
        pilots = control.settle(pilot, list)
        figures = None
        if step and step.peer is not None:
            trip_s, pilot_s = map(max, pilots[control.rank], pilots[step.peer])
            step = step.chained(chain_for("ping-pong", trip_s))
            samples = _LATENCY_SAMPLER.count(3 * trip_s * step.chain)
            latency_s = statistics.median(self._run(step, samples, "latency"))
            timely_bytes = int(pilot_bytes * _LONGEST_MESSAGE_S / pilot_s)
            size = min(most_bytes, rounded(max(LARGE_BYTES, timely_bytes)))
            seconds = self._both_ways(step, size, self._plan.samples or 3, "large")
            figures = (latency_s, size, seconds[not step.leads])
        report = (figures, take_corruptions(self._traffic))
        control.settle(report, lambda reports: self._note(pairs, reports))

    def _note(self, pairs: Round, reports: Sequence[_RankReport]) -> None:
        matches = []
        for rank, peer in pairs:
            (ours, wrong_here), (theirs, wrong_there) = reports[rank], reports[peer]
            if wrong_here or wrong_there:
                self._record(CommEvidence(corruptions=wrong_here + wrong_there), [])
            elif ours and theirs:
                there, back = (
                    round(size / seconds / 1e9, 6) for _, size, seconds in (ours, theirs)
                )
                match = PairResult(
                    rank=rank,
                    peer=peer,
                    buffer=self._traffic.space,
                    latency_us=round(1e6 * (ours[0] + theirs[0]) / 2, 4),
                    rates_gb_s=(there, back),
                    size_bytes=ours[1],
                )
                earlier = self._matches.get((rank, peer))
                self._matches[rank, peer] = _better(earlier, match) if earlier else match
                matches.append(self._matches[rank, peer])
        figures = [one for match in matches for one in _measurements(match, self._plan.backend)]
        self._record(CommEvidence(matches=matches), figures)

    def run(self, world: CommEvidence, seed: int) -> None:
        hosts = [rank.host for rank in world.ranks]
        rounds, possible = tournament(hosts, seed)
        self._record(CommEvidence(possible_pairs=possible), [])
        for pairs in rounds:
            self._play(pairs)
        # A whole round can congest a switch, so slow pairs get a turn without the others.
        slow = [(match.rank, match.peer) for match in world.slow_matches([*self._matches.values()])]
        for pairs in self._control.broadcast(rematches(rounds, slow, hosts)):
            self._play(pairs)
