"""The words for how bad something is."""

from typing import Literal

Severity = Literal["info", "warn", "fail", "incomplete"]
