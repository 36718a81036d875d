"""Why work did not reach its end."""

from typing import Literal

from msgspec import Struct


class Trouble(Struct, frozen=True, kw_only=True):
    kind: Literal["error", "crashed", "stalled", "interrupted", "halted"]
    detail: str
    cure: str = ""
    stage: str = ""
    bad_memory: bool = False
    # A process that outlived SIGKILL.
    stuck_pid: int | None = None
    # It stalled because a signal had stopped it, and not because it waited for another.
    stopped: bool = False

    @property
    def was_told_to_end(self) -> bool:
        return self.kind in ("interrupted", "halted")
