"""A device's sensors, from its vendor's library and hwmon. Only a worker imports this."""

import os
import statistics
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nodeproof.checks.health.sources import amd_state
from nodeproof.model.hardware import DeviceInfo
from nodeproof.model.messages import Read, Snapshot
from nodeproof.model.telemetry import Sample
from nodeproof.system import pci
from nodeproof.system.files import at, read_int, read_text

_CPU_SENSORS = ("coretemp", "k10temp", "zenpower")


def _numbers(files: Iterable[Path], unit: float) -> list[float]:
    return [value / unit for value in map(read_int, sorted(files)) if value is not None]


def _host(name: str) -> Sample:
    chips = [
        chip
        for chip in at("/sys/class/hwmon").glob("*")
        if read_text(chip / "name") in _CPU_SENSORS
    ]
    degrees = _numbers((file for chip in chips for file in chip.glob("temp*_input")), 1e3)
    cpus = (at(f"/sys/devices/system/cpu/cpu{cpu}") for cpu in os.sched_getaffinity(0))
    clocks = _numbers((cpu / "cpufreq" / "scaling_cur_freq" for cpu in cpus), 1e3)
    clock_mhz = round(statistics.fmean(clocks)) if clocks else None
    return Sample(device=name, temperature_c=max(degrees, default=None), clock_mhz=clock_mhz)


def _hwmon(device: DeviceInfo) -> Sample:
    folder = pci.folder_of(device.pci_address)

    def first(pattern: str, unit: float) -> float | None:
        return next(iter(_numbers(folder.glob(f"hwmon/*/{pattern}"), unit)), None)

    return Sample(
        device=device.name,
        # amdgpu's first sensor is the edge, which some cards lack; its second is the hot spot.
        temperature_c=first("temp[12]_input", 1e3),
        power_w=first("power1_average", 1e6) or first("power1_input", 1e6),
        power_limit_w=first("power1_cap", 1e6),
        clock_mhz=first("freq1_input", 1e6),
        throttles=amd_state.throttles_of(device.pci_address) if device.backend == "hip" else (),
    )


def sample(device: DeviceInfo) -> Sample:
    if not device.is_gpu:
        return _host(device.name)
    if device.backend != "hip" and (device.uuid or "").startswith("GPU-"):
        with suppress(ImportError):
            from nodeproof.checks.health.sources import nvml_state

            return nvml_state.sample(device.name, device.uuid or "")
    return _hwmon(device)


def snapshots(task: Read) -> Iterator[Snapshot]:
    yield Snapshot(samples=[sample(device) for device in task.devices])
