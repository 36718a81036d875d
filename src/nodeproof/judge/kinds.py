"""A kind of finding: its stable code, its weight, and what to do about it."""

from collections.abc import Iterable
from dataclasses import dataclass

from nodeproof.model.report import Finding, Severity


@dataclass(frozen=True)
class Kind:
    code: str
    severity: Severity
    # For the manual.
    meaning: str
    action: str = ""

    def __call__(self, message: str, action: str = "", hosts: Iterable[str] = ()) -> Finding:
        return Finding(
            code=self.code,
            severity=self.severity,
            message=message,
            action=action or self.action,
            hosts=list(dict.fromkeys(hosts)),
        )
