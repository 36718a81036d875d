"""The smallest things that explain a set of bad pairs of ranks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

Pair = tuple[int, int]


class Culprit(NamedTuple):
    # `ends`: there are too few others to tell which of a pair it is.
    kind: Literal["host", "rank", "link", "ends"]
    ranks: list[int]
    pairs: list[Pair]


def culprits(
    bad: Collection[Pair], good: Collection[Pair], hosts: Sequence[str]
) -> Iterator[Culprit]:
    good_count = Counter(rank for pair in good for rank in pair)
    bad_pairs = defaultdict(list)
    for pair in sorted(bad):
        for rank in pair:
            bad_pairs[rank].append(pair)

    def is_suspect(rank: int, least_partners: int) -> bool:
        """Bad with most of its partners, counting those that are fine with someone else."""
        witnesses = sum(good_count[sum(pair) - rank] > 0 for pair in bad_pairs[rank])
        partners = len(bad_pairs[rank]) + good_count[rank]
        return partners >= least_partners and 2 * witnesses > partners

    by_host = defaultdict(list)
    for rank, host in enumerate(hosts):
        by_host[host].append(rank)
    left = set(bad)
    groups: list[tuple[Literal["host", "rank"], list[int]]] = []
    for ranks in by_host.values():
        if len(by_host) > 1 and 2 * sum(is_suspect(rank, 2) for rank in ranks) > len(ranks):
            groups.append(("host", ranks))
        else:
            groups += [("rank", [rank]) for rank in ranks if is_suspect(rank, 3)]
    for kind, ranks in groups:
        pairs = sorted({pair for rank in ranks for pair in bad_pairs[rank]})
        left.difference_update(pairs)
        yield Culprit(kind, ranks, pairs)
    for pair in sorted(left):
        yield Culprit("link" if all(good_count[rank] for rank in pair) else "ends", [*pair], [pair])
