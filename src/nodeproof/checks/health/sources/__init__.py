"""Where telemetry comes from. A source's reader is imported only where it runs."""

from collections.abc import Iterator, Sequence

from nodeproof.checks.contract import Source
from nodeproof.checks.health.sources import edac
from nodeproof.devices import has_module
from nodeproof.model.hardware import is_host
from nodeproof.model.health import Health
from nodeproof.model.messages import Read, Snapshot
from nodeproof.model.telemetry import Reading
from nodeproof.system import nvidia


def _nvml(task: Read) -> Iterator[Snapshot]:
    from nodeproof.checks.health.sources import nvml_state

    found = nvml_state.snapshot()
    readings = [Reading.of(gpu, task.when) for gpu in found.gpus if gpu.uuid]
    yield Snapshot(health=Health(gpus=[found]), readings=readings)


def _has_nvidia(device_names: Sequence[str]) -> bool:
    gpus_wanted = not (device_names and all(map(is_host, device_names)))
    return gpus_wanted and has_module("pynvml") and nvidia.is_present()


def _edac(task: Read) -> Iterator[Snapshot]:
    yield Snapshot(readings=[edac.reading(task.when)])


def _host(task: Read) -> Iterator[Snapshot]:
    from nodeproof.checks.health.sources import host_state, kernel_log

    yield Snapshot(health=Health(host=[host_state.read()]))
    yield Snapshot(health=Health(log=kernel_log.read_live(task.log_mark)))


def _sensors(task: Read) -> Iterator[Snapshot]:
    from nodeproof.checks.health.sources import sensors

    yield Snapshot(samples=[sensors.sample(device) for device in task.devices])


SOURCES = (
    # Every check needs these two: ECC hides errors from it, and a busy or split GPU is slow.
    Source("GPUs", _nvml, "always", _has_nvidia),
    Source("host's ECC counters", _edac, "always", needs_worker=False),
    Source("host", _host, "with its check"),
    Source("sensors", _sensors, "on request"),
)
