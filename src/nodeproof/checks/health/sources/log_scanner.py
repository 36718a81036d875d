"""Counting the events in a stream of log text, in bounded memory."""

from collections import Counter
from collections.abc import Iterable
from functools import cache

from nodeproof.checks.health.sources import log_patterns
from nodeproof.checks.health.sources.log_patterns import REACH, RULES, Key, Rule
from nodeproof.model.kernel_log import MAX_EVENTS, MAX_SAMPLE, Age, LogEvent, weight
from nodeproof.model.report import WORST_FIRST

# How much of a line's prefix a sample keeps.
_PREFIX = 80


def printable(text: str) -> str:
    text = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return text if len(text) <= MAX_SAMPLE else text[: MAX_SAMPLE - 3] + "..."


def _line_at(data: bytes, at: int) -> bytes:
    least = max(0, at - _PREFIX)
    start = max(least, data.rfind(b"\n", least, at) + 1)
    return data[start : at + 2 * MAX_SAMPLE].partition(b"\n")[0]


def _mildness(key: Key, age: Age) -> int:
    rank = WORST_FIRST.index(weight(key.kind, key.number, key.is_grave))
    return rank + len(WORST_FIRST) * (age == "earlier_boot")


class Scanner:
    def __init__(self, *, has_boots: bool) -> None:
        self.lines = 0
        self.is_kernel_log = False
        self.is_capped = False
        self._has_boots = has_boots
        self._counts: Counter[tuple[Key, Age]] = Counter()
        self._samples: dict[tuple[Key, Age], bytes] = {}
        # Once full, a new event must be less mild than this.
        self._bar: int | None = None

    def scan(self, blocks: Iterable[bytes], age: Age = "before") -> None:
        """Blocks may end anywhere: the end of each is held back until the next has come."""
        data, start = b"", 0
        for block in blocks:
            data = log_patterns.plain(data + block)
            if (end := len(data) - REACH) <= start + REACH:
                continue
            # Between lines, unless the line is longer than any that the kernel writes.
            end = data.rfind(b"\n", end - REACH, end) + 1 or end
            self._window(data, start, end, age)
            start = min(end, REACH)
            data = data[end - start :]
        if data:
            data = data.removesuffix(b"\r").removesuffix(b"\n") + b"\n"
            self._window(data, start, len(data), age)

    def events(self) -> list[LogEvent]:
        return [
            LogEvent(
                **key._asdict(),
                age=age,
                count=self._counts[key, age],
                sample=printable(self._samples[key, age].decode(errors="replace")),
            )
            for key, age in sorted(self._counts, key=lambda entry: _mildness(*entry))
        ]

    def _window(self, data: bytes, start: int, end: int, age: Age) -> None:
        self.lines += data.count(b"\n", start, end)
        boot = log_patterns.last_boot(data, start, end) if self._has_boots else None
        holds = cache(data.__contains__)
        rules = [rule for rule in RULES if all(map(holds, rule.needles))]
        if boot is not None:
            self._reboot()
            for rule in rules:
                self._count(rule, data, start, boot, "earlier_boot")
            start = boot
        for rule in rules:
            self._count(rule, data, start, end, age)
        if not self.is_kernel_log:
            self.is_kernel_log = bool(self._counts) or log_patterns.is_kernel_log(data)

    def _count(self, rule: Rule, data: bytes, start: int, end: int, age: Age) -> None:
        """Counts the matches that begin before `end`, though they may finish after it."""
        found = Counter(rule.pattern.findall(data, start, end + REACH))
        found.subtract(rule.pattern.findall(data, end, end + REACH))
        new = {}
        for groups, count in found.items():
            if count <= 0 or not (key := rule.key(*groups)):
                continue
            if (key, age) not in self._samples:
                if self._bar is not None and _mildness(key, age) >= self._bar:
                    continue
                new[groups] = key
            self._counts[key, age] += count
        for match in rule.pattern.finditer(data, start, end + REACH):
            if not new:
                break
            if key := new.pop(match.groups(b""), None):
                self._samples.setdefault((key, age), _line_at(data, match.start()))
        if len(self._counts) > MAX_EVENTS:
            self._keep_the_worst()

    def _keep_the_worst(self) -> None:
        kept = sorted(self._counts, key=lambda entry: _mildness(*entry))[:MAX_EVENTS]
        self._counts = Counter({entry: self._counts[entry] for entry in kept})
        self._samples = {entry: self._samples[entry] for entry in kept}
        self._bar, self.is_capped = _mildness(*kept[-1]), True

    def _reboot(self) -> None:
        for key, age in [entry for entry in self._counts if entry[1] != "earlier_boot"]:
            self._counts[key, "earlier_boot"] += self._counts.pop((key, age))
            self._samples.setdefault((key, "earlier_boot"), self._samples.pop((key, age)))
        self._bar = None
