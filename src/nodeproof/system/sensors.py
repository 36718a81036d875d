"""A device's sensors, from NVML or else the kernel's hwmon. Only a worker imports this."""

from contextlib import suppress

from nodeproof.model.hardware import DeviceInfo, Sample
from nodeproof.system.files import at, read_int


def _temperature_c(device: DeviceInfo) -> float | None:
    # amdgpu's first sensor is the edge, which some cards lack; its second is the hot spot.
    folder = at(f"/sys/bus/pci/devices/{device.pci_address}")
    for file in sorted(folder.glob("hwmon/*/temp[12]_input")):
        if (millidegrees := read_int(file)) is not None:
            return millidegrees / 1000
    with suppress(ImportError):
        from nodeproof.system import nvml

        return nvml.temperature_c(device.uuid) if device.uuid else None
    return None


def sample(device: DeviceInfo) -> Sample:
    return Sample(device=device.name, temperature_c=_temperature_c(device))
