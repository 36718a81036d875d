"""Slurm's host lists, as node[001-128,200],login1."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product

from nodeproof.model.errors import UsageError

MAX_HOSTS = 200_000
_NAME = re.compile(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}")
_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,\s])+")
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,18})")


def is_listable(name: str) -> bool:
    """Any other name could mean other hosts to Slurm, or a command to a shell."""
    return bool(_NAME.fullmatch(name))


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for piece in ranges.split(","):
        match = _RANGE.fullmatch(piece.strip())
        if not match or int(match[1]) > int(match[2] or match[1]):
            raise ValueError(f"{piece[:40]!r} is not a number or a rising range")
        first, last = int(match[1]), int(match[2] or match[1])
        if len(numbers) + last - first >= MAX_HOSTS:
            raise ValueError(f"it names over {MAX_HOSTS:,} hosts")
        numbers += (str(number).zfill(len(match[1])) for number in range(first, last + 1))
    return numbers


def host_names(text: str) -> list[str]:
    names: list[str] = []
    for item in _ITEM.findall(text):
        pieces = re.split(r"\[([^\[\]]*)\]", item)
        if len(pieces) > 17 or not is_listable("0".join(pieces[::2])):
            raise ValueError(f"{item[:40]!r} is not a host's name")
        choices = [_numbers(one) if place % 2 else [one] for place, one in enumerate(pieces)]
        if len(names) + math.prod(map(len, choices)) > MAX_HOSTS:
            raise ValueError(f"it names over {MAX_HOSTS:,} hosts")
        names += map("".join, product(*choices))
    if not names:
        raise ValueError("it names no host")
    return list(dict.fromkeys(names))


def expand(value: str | Iterable[str]) -> list[str]:
    try:
        return host_names(value if isinstance(value, str) else ",".join(value))
    except ValueError as error:
        raise UsageError(f"--expect is not a host list like 'node[001-128]': {error}") from None


def compress(names: Iterable[str]) -> str:
    """Leaves out what is not listable."""
    plain, numbered = [], defaultdict(list)
    for name in filter(is_listable, set(names)):
        if match := _LAST_NUMBER.fullmatch(name):
            numbered[match[1]].append(match[2])
        else:
            plain.append(name)
    for prefix, numbers in numbered.items():
        spans: list[list[str]] = []
        for number in sorted(numbers, key=lambda one: (len(one), one)):
            if spans and number == str(int(spans[-1][1]) + 1).zfill(len(spans[-1][0])):
                spans[-1][1] = number
            else:
                spans.append([number, number])
        inside = ",".join(first if first == last else f"{first}-{last}" for first, last in spans)
        plain.append(f"{prefix}[{inside}]" if len(numbers) > 1 else prefix + inside)
    return ",".join(sorted(plain))


def in_brief(names: Sequence[str]) -> str:
    """For people, so no name is left out."""
    odd = (name for name in names if not is_listable(name))
    return ", ".join(filter(None, (compress(names), *odd)))
