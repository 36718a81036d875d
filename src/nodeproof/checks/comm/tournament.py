"""Who meets whom. The pairs of one round run at once."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import zip_longest

Pair = tuple[int, int]
Round = list[Pair]
_MOST_FOR_ALL_PAIRS = 64
_SAMPLED_ROUNDS = 16
_REMATCHES_EACH, _MOST_REMATCHES = 4, 64


def halves(ranks: int) -> list[Round]:
    """Each rank with the one half the job away, which is on another host if there is one."""
    half = ranks // 2
    first = [(rank, rank + half) for rank in range(half)]
    return [first, [(0, ranks - 1)]] if ranks % 2 else [first]


def _round_robin(players: int, rounds: int) -> Iterator[Round]:
    # With an odd number, whoever meets the extra player has a bye.
    last = players - 1 + players % 2
    for number in range(min(last, rounds)):
        pairs = [(player, (2 * number - player) % last) for player in range(last)]
        pairs = [pair for pair in pairs if pair[0] < pair[1]]
        yield [*pairs, (number, last)] if last < players else pairs


def _meetings(one: Sequence[int], other: Sequence[int]) -> list[Round]:
    """Equal local ranks meet, so each network port is tested. A larger host takes turns."""
    few, many = sorted((one, other), key=len)
    turns = (zip(few, many[start:], strict=False) for start in range(0, len(many), len(few)))
    return [[(min(pair), max(pair)) for pair in turn] for turn in turns]


def tournament(hosts: Sequence[str], seed: int) -> tuple[list[Round], int]:
    """The rounds for ranks on these hosts, and how many pairs a whole tournament would have."""
    by_host = defaultdict(list)
    for rank, host in enumerate(hosts):
        by_host[host].append(rank)
    teams = list(by_host.values()) if len(by_host) > 1 else [[rank] for rank in range(len(hosts))]
    sizes = sorted(map(len, teams))
    possible = sum(size * smaller for smaller, size in enumerate(sizes))
    sampled = len(hosts) > _MOST_FOR_ALL_PAIRS
    if sampled:
        random.Random(seed).shuffle(teams)
    rounds = []
    for pairs in _round_robin(len(teams), _SAMPLED_ROUNDS if sampled else len(teams)):
        turns = zip_longest(*(_meetings(teams[a], teams[b]) for a, b in pairs), fillvalue=[])
        rounds += [[pair for meeting in turn for pair in meeting] for turn in turns]
    return rounds, possible


def rematches(rounds: Sequence[Round], slow: Collection[Pair], hosts: Sequence[str]) -> list[Round]:
    """The meetings to play again, one at a time: a few for each host, the likeliest culprits first.

    All the ranks of two hosts meet again together, since they may share a network port.
    """
    teams: Sequence[object] = hosts if len(set(hosts)) > 1 else range(len(hosts))
    meetings = defaultdict(list)
    for number, pairs in enumerate(rounds):
        for pair in pairs:
            meetings[number, frozenset(teams[rank] for rank in pair)].append(pair)
    slow = set(slow)
    suspect = [(sides, pairs) for (_, sides), pairs in meetings.items() if slow.intersection(pairs)]
    counts = Counter(side for sides, _ in suspect for side in sides)
    granted: Counter[object] = Counter()
    chosen = []
    suspect.sort(key=lambda meeting: -max(counts[side] for side in meeting[0]))
    for sides, pairs in suspect:
        likeliest = max(sides, key=counts.__getitem__)
        granted[likeliest] += 1
        if granted[likeliest] <= _REMATCHES_EACH:
            chosen.append(pairs)
    return chosen[:_MOST_REMATCHES]
