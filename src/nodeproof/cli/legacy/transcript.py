"""cuda_memtest's lines, as its wrappers parse them.

Parsers look for substrings. So a clean run prints none of err, fail, fatal, fault, mismatch and
incorrect, and leaves stderr empty.
"""

import platform
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from nodeproof.checks.memtest.model import Milestone, Mismatch
from nodeproof.cli.legacy.flags import Flags, title
from nodeproof.cli.legacy.mail import Mailer
from nodeproof.cli.output import writing_to_stdout
from nodeproof.model.errors import UsageError
from nodeproof.model.hardware import DeviceInfo, Unusable
from nodeproof.model.messages import Ended, Event, Job, Narration, Snapshot, Task
from nodeproof.model.quantities import MIB
from nodeproof.model.text import printable
from nodeproof.model.trouble import Trouble

_RECORDS_SHOWN = 10
_STRESS = 10


def _record_line(number: int, record: Mismatch) -> str:
    expected, actual, reread = (int(v, 16) for v in (record.expected, record.actual, record.reread))
    return (
        f"ERROR: {number}th error, expected value={expected:#x}, current value={actual:#x},"
        f" diff={expected ^ actual:#x} (second_read={reread:#x}, offset={record.offset:#x})"
    )


class Transcript:
    def __init__(self, flags: Flags) -> None:
        self._flags = flags
        self._host = platform.node().partition(".")[0]
        self.indices: dict[str, int] = {}
        self._serials: dict[str | None, str | None] = {}
        self._temperatures: dict[str, float | None] = {}
        self._blocks: dict[str, int] = {}
        self._line_open = False
        # The devices whose failure to be tested has been reported.
        self.already_told: set[str] = set()
        self.mailer = (
            Mailer(flags.emails, flags.report_interval, self.complain) if flags.emails else None
        )

    def _prefixed(self, text: str, device: str) -> str:
        index = self.indices.get(device, self._flags.device or 0)
        prefix = f"[{time.strftime('%m/%d/%Y %H:%M:%S')}][{self._host}][{index}]"
        if (degrees := self._temperatures.get(device)) is not None:
            prefix += f"[{degrees:.0f} C]"
        return printable(f"{prefix}:{text}")

    def plain(self, line: str, *, rewritable: bool = False) -> None:
        start = "" if not self._line_open else "\r" if rewritable else "\n"
        self._line_open = rewritable
        # A full disk under the log is no reason to stop testing, or to change the exit code.
        with suppress(UsageError), writing_to_stdout():
            print(start + line, end="" if rewritable else "\n")

    def say(self, text: str, device: str = "", *, rewritable: bool = False) -> None:
        self.plain(self._prefixed(text, device), rewritable=rewritable)

    def complain(self, text: str, device: str = "") -> None:
        with suppress(OSError):
            print(self._prefixed(text, device), file=sys.stderr, flush=True)

    def _identity(self, device: DeviceInfo) -> str:
        serial = self._serials.get(device.uuid) or "unknown"
        return (
            f"Device name={device.model}, global memory size={device.total_bytes}, serial={serial}"
        )

    def introduce(self, devices: Sequence[DeviceInfo]) -> None:
        self.say(f"num_gpus={len(devices)}")
        for device in devices:
            self.say(self._identity(device), device.name)

    def _wrong(self, device: DeviceInfo, event: Milestone) -> None:
        block = event.records[0].offset // MIB
        lines = [f"ERROR: (test{event.test}) {event.mismatches} errors found in block {block}"]
        lines += [_record_line(*pair) for pair in enumerate(event.records[:_RECORDS_SHOWN])]
        self._alarm(device, lines)

    def _alarm(self, device: DeviceInfo, lines: Sequence[str]) -> None:
        for line in lines:
            self.complain(line, device.name)
        if self.mailer:
            where = f"PCI address={device.pci_address or 'unknown'}"
            body = [
                self._prefixed(line, device.name)
                for line in (self._identity(device), where, *lines)
            ]
            self.mailer.report(printable(f"{self._host}[{self.indices[device.name]}]"), body)

    def _lost(self, device: DeviceInfo, trouble: Trouble) -> None:
        """At once, for the other GPUs may go on for ever."""
        if trouble.was_told_to_end:
            return
        self.already_told.add(device.name)
        line = f"ERROR: testing ended at '{trouble.stage}': {trouble.detail}. {trouble.cure}"
        self._alarm(device, [line.rstrip()])

    def unusable(self, gpu: Unusable) -> None:
        self.already_told.add(gpu.device)
        self.complain(f"ERROR: {gpu.device and gpu.device + ': '}{gpu.reason}. {gpu.cure}".rstrip())

    def _lines(self, name: str, event: Milestone) -> list[str]:
        test, verbose = event.test, self._flags.verbose
        if event.kind == "opened":
            return [f"Attached to device {self.indices[name]} successfully."]
        if event.kind == "claimed":
            self._blocks[name] = event.size_bytes // MIB
            return [f"Allocated {self._blocks[name]} MB"]
        if event.kind == "began":
            shown = test == _STRESS or (verbose and test in (4, 8))
            pattern = event.key if test == _STRESS else event.key % 2**32
            return (
                [title(test), f"Test{test} with pattern={pattern:#x}"] if shown else [title(test)]
            )
        rate = event.size_bytes / event.seconds / 1e9
        speed = f"test10: elapsedtime={1000 * event.seconds:f}, bandwidth={rate:f} GB/s"
        finished = f"Test{test} finished in {event.seconds:.1f} seconds"
        return [speed, finished] if verbose and test == _STRESS else [finished]

    def _milestone(self, device: DeviceInfo, event: Milestone) -> None:
        if event.kind == "wrong":
            self._wrong(device, event)
        elif event.kind == "swept":
            done = f"{event.size_bytes // MIB} out of {self._blocks[device.name]} blocks finished"
            self.say(f"test{event.test}: {done}", device.name, rewritable=self._flags.interactive)
        else:
            for line in self._lines(device.name, event):
                self.say(line, device.name)

    def __call__(self, task: Task, event: Event) -> None:
        if isinstance(event, Snapshot):
            self._serials |= {reading.source: reading.serial for reading in event.readings}
            self._temperatures |= {sample.device: sample.temperature_c for sample in event.samples}
        elif isinstance(task, Job) and isinstance(event, Narration):
            self._milestone(task.devices[0], msgspec.convert(event.step, Milestone))
        elif isinstance(task, Job) and isinstance(event, Ended) and event.trouble:
            self._lost(task.devices[0], event.trouble)
