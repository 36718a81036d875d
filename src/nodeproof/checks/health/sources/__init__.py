"""Where telemetry comes from. A source's reader is imported only where it runs."""

from collections.abc import Sequence

from nodeproof.checks.contract import Source
from nodeproof.devices import has_module
from nodeproof.model.hardware import is_host
from nodeproof.system import amd, nvidia


def _wants_gpus(device_names: Sequence[str]) -> bool:
    return not (device_names and all(map(is_host, device_names)))


def _has_nvidia(device_names: Sequence[str]) -> bool:
    return _wants_gpus(device_names) and has_module("pynvml") and nvidia.is_present()


def _has_amd(device_names: Sequence[str]) -> bool:
    return _wants_gpus(device_names) and amd.has_device_nodes() and bool(amd.smi_library())


SOURCES = (
    # Every check needs these three: ECC hides errors from it, and a busy or split GPU is slow.
    Source("GPUs", f"{__name__}.nvml_state", "always", _has_nvidia),
    Source("AMD GPUs", f"{__name__}.amd_state", "always", _has_amd),
    Source("host's ECC counters", f"{__name__}.edac", "always", needs_worker=False),
    Source("host", f"{__name__}.host_state", "with its check"),
    Source("sensors", f"{__name__}.sensors", "on request"),
)
