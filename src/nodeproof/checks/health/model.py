"""The evidence of the health check. The readings themselves are in the report's `health`."""

from msgspec import Struct

from nodeproof.model.report import Result


class HealthEvidence(Struct, frozen=True, kw_only=True, tag="health", tag_field="kind"):
    """Says which part of the report's `health` a result is about. No address is the host."""

    address: str | None = None


HealthResult = Result[None, HealthEvidence]
