"""Tournaments and blame, for clusters that the tests do not have."""

import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from nodeproof.checks.comm import plan as request
from nodeproof.checks.comm.mailboxes import terms
from nodeproof.checks.comm.model import CommEvidence, CommPlan, PairResult, Rank
from nodeproof.checks.comm.tournament import rematches, tournament
from nodeproof.model.levels import Level
from nodeproof.model.report import Measurement, Result
from nodeproof.reports import judge
from support import reports


def cluster(hosts, each=1):
    return [f"node{host}" for host in range(hosts) for _ in range(each)]


@given(st.lists(st.integers(1, 4), min_size=1, max_size=12).filter(lambda sizes: sum(sizes) > 1))
def test_a_tournament_leaves_no_rank_out_and_no_rank_plays_twice_at_once(sizes):
    hosts = [f"node{host}" for host, size in enumerate(sizes) for _ in range(size)]
    rounds, possible = tournament(hosts, seed=1)
    pairs = [pair for pairs in rounds for pair in pairs]
    assert len(set(pairs)) == len(pairs) == possible
    assert {rank for pair in pairs for rank in pair} == set(range(len(hosts)))
    assert all(max(Counter(sum(pairs, ())).values()) == 1 for pairs in rounds)
    assert len(sizes) == 1 or all(hosts[a] != hosts[b] for a, b in pairs)


def test_thousands_of_ranks_play_16_rounds_between_equal_local_ranks():
    rounds, possible = tournament(cluster(1000, 8), seed=1)
    assert (len(rounds), possible) == (16, 8 * 499_500) and rounds != tournament(
        cluster(1000, 8), 2
    )[0]
    assert all(len(pairs) == 4000 and all(a % 8 == b % 8 for a, b in pairs) for pairs in rounds)


def slow_findings(hosts, is_slow, crowded=False, passing=False):
    noise = random.Random(1)
    rounds = tournament(hosts, seed=1)[0]
    slow = {pair for pairs in rounds for pair in pairs if is_slow(*pair)}
    again = {pair for pairs in rematches(rounds, slow, hosts) for pair in pairs}
    matches = []
    for pair in (pair for pairs in rounds for pair in pairs):
        slowed = pair in slow and not (passing and pair in again)
        rates = (noise.uniform(40, 48), noise.uniform(40, 48) / (3 if slowed else 1))
        figures = {"latency_us": noise.uniform(1.5, 3), "rates_gb_s": rates, "size_bytes": 1}
        matches += [
            PairResult(rank=pair[0], peer=pair[1], buffer="host", repeated=pair in again, **figures)
        ]
    ranks = [Rank(rank=n, host=host, cores="0-3", machine=host) for n, host in enumerate(hosts)]
    result = Result(
        check="comm",
        device="host",
        plan=CommPlan(test="pairs", backend="mpi", sizes=(1,)),
        evidence=CommEvidence(ranks=ranks, matches=matches, crowded=crowded),
        measurements=[Measurement(name="latency", value=1, unit="us")],
        finished=True,
    )
    judged = judge(replace(reports.healthy(0), results=[result]))
    found = [
        (f.message.partition(",")[0], f.hosts)
        for f in judged.results[0].findings
        if f.code == "comm.slow"
    ]
    assert judged.verdict == ("warn" if found else "pass")
    return found


@pytest.mark.parametrize(("hosts", "each"), [(3, 1), (3, 4), (4, 1), (4, 8), (9, 4), (500, 8)])
def test_a_slow_host_is_named_alone_and_nobody_when_none_is(hosts, each):
    names = cluster(hosts, each)
    assert slow_findings(names, lambda *pair: False) == []
    assert slow_findings(names, lambda *pair: any(names[rank] == "node2" for rank in pair)) == [
        ("Host node2", ["node2"])
    ]


def test_the_smallest_thing_that_explains_slow_pairs_is_blamed():
    assert slow_findings(cluster(5, 4), lambda *pair: 9 in pair) == [
        ("The GPU or network port of rank 9 on node2", ["node2"])
    ]
    assert slow_findings(cluster(5), lambda *pair: pair == (1, 3)) == [
        ("The link between rank 1 on node1 and rank 3 on node3", ["node1", "node3"])
    ]
    ((who, hosts),) = slow_findings(cluster(2, 4), lambda *pair: 1 in pair)
    assert "too few others" in who and hosts == ["node0", "node1"]
    two = slow_findings(cluster(12), lambda *pair: 3 in pair or 7 in pair)
    assert [hosts for _, hosts in two] == [["node3"], ["node7"]]
    assert slow_findings(cluster(5), lambda *pair: 2 in pair, crowded=True) == []


def test_congestion_and_a_hosts_own_wiring_are_no_faults():
    unlucky = random.Random(2)
    assert slow_findings(cluster(512, 8), lambda *pair: unlucky.random() < 0.05, passing=True) == []
    assert slow_findings(cluster(1, 4), lambda a, b: a // 2 != b // 2) == []
    assert [hosts for _, hosts in slow_findings(cluster(1, 8), lambda *pair: 5 in pair)] == [
        ["node0"]
    ]


def test_two_hosts_meet_again_with_all_their_ranks():
    hosts = cluster(4, 2)
    assert rematches(tournament(hosts, 1)[0], [(1, 5)], hosts) == [[(0, 4), (1, 5)]]


@given(st.lists(st.integers(1, 2**24 // 64), min_size=2, max_size=64), st.integers(0, 2**32 - 1))
def test_the_terms_of_a_sum_add_up_exactly(numbers, shared):
    def floats(number):
        key = np.uint64(shared << 32 | int(np.float32(number).view(np.uint32)))
        return terms(np.arange(50, dtype=np.uint64), key).view(np.float32)

    total = sum(map(floats, numbers))
    assert np.array_equal(total, floats(sum(numbers))) and len(set(total)) > 8


def test_several_gpus_take_nccl_or_warn_with_the_install_command(machine, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    for variable in ("LD_LIBRARY_PATH", "NCCL_HOME", "NCCL_ROOT"):
        monkeypatch.delenv(variable, raising=False)
    report = reports.healthy(2)
    (skip,) = request.level_jobs(Level("standard"), report.devices, 1)
    report.results.append(Result(check="comm", device="host", evidence=skip, finished=True))
    judged = judge(report)
    assert judged.verdict == "warn" and "-all]" in judged.results[-1].findings[0].action
    (tmp_path / "nvidia/nccl/lib").mkdir(parents=True)
    (tmp_path / "nvidia/nccl/lib/libnccl.so.2").touch()
    (job,) = request.level_jobs(Level("standard"), report.devices, 1)
    assert (job.plan.backend, job.plan.ranks) == ("nccl", 2)
