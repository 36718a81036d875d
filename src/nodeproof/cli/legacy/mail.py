"""Mails reports of bad memory, through the site's `mail` command and never through a shell."""

import shutil
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from nodeproof.model.errors import UsageError

_MAILER_S = 30


class Mailer:
    def __init__(
        self, addresses: Sequence[str], interval_s: float, warn: Callable[[str], None]
    ) -> None:
        program = shutil.which("mail") or shutil.which("/bin/mail")
        if not program:
            raise UsageError("--emails needs the mail command, which is not installed")
        self._program, self._addresses = program, addresses
        self._interval_s, self._warn = interval_s, warn
        self._sent: dict[str, float] = {}
        self._held_back: Counter[str] = Counter()
        # A slow mailer must not keep the parent from its workers.
        self._sender = ThreadPoolExecutor(1)

    def report(self, unit: str, lines: Sequence[str]) -> None:
        """`unit` names the host and the GPU."""
        now = time.monotonic()
        if unit in self._sent and now - self._sent[unit] < self._interval_s:
            self._held_back[unit] += 1
            return
        self._sent[unit] = now
        head = f"Unreported errors since last email: {self._held_back.pop(unit, 0)}"
        body = "\n".join([head, *lines, ""])
        self._sender.submit(self._send, f"cuda_memtest errors found in {unit}", body)

    def _send(self, subject: str, body: str) -> None:
        command = [self._program, "-s", subject, *self._addresses]
        try:
            subprocess.run(
                command,
                input=body.encode(),
                stdout=subprocess.DEVNULL,
                timeout=_MAILER_S,
                check=True,
            )
        except (OSError, subprocess.SubprocessError) as error:
            self._warn(f"WARNING: the report could not be mailed: {error}")

    def finish(self) -> None:
        self._sender.shutdown()
