"""A kind of finding: its stable code, its weight, and what to do about it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from nodeproof.model.grades import Severity
from nodeproof.model.report import Finding

# Every kind that any module has defined, by code.
KINDS: dict[str, list["Kind"]] = {}


@dataclass(frozen=True)
class Kind:
    code: str
    severity: Severity
    # For the manual.
    meaning: str
    action: str = ""
    # Another run on the device can cause the first two. A loss explains an unfinished check.
    cause: Literal["slowness", "memory shortage", "lost worker"] | None = None

    def __post_init__(self) -> None:
        KINDS.setdefault(self.code, []).append(self)

    def __call__(self, message: str, action: str = "", hosts: Iterable[str] = ()) -> Finding:
        return Finding(
            code=self.code,
            severity=self.severity,
            message=message,
            action=action or self.action,
            hosts=list(dict.fromkeys(hosts)),
        )


def cause_of(finding: Finding) -> str | None:
    return next((kind.cause for kind in KINDS.get(finding.code, ())), None)
