"""Where telemetry comes from. A source's reader is imported only where it runs."""

from collections.abc import Sequence

from nodeproof.checks.contract import Source
from nodeproof.devices import has_module
from nodeproof.model.hardware import is_host
from nodeproof.system import nvidia


def _has_nvidia(device_names: Sequence[str]) -> bool:
    gpus_wanted = not (device_names and all(map(is_host, device_names)))
    return gpus_wanted and has_module("pynvml") and nvidia.is_present()


SOURCES = (
    # Every check needs these two: ECC hides errors from it, and a busy or split GPU is slow.
    Source("GPUs", f"{__name__}.nvml_state", "always", _has_nvidia),
    Source("host's ECC counters", f"{__name__}.edac", "always", needs_worker=False),
    Source("host", f"{__name__}.host_state", "with its check"),
    Source("sensors", f"{__name__}.sensors", "on request"),
)
