"""The list that `nodeproof devices` prints."""

from collections.abc import Iterator

from nodeproof.model.hardware import DeviceInfo, Inventory
from nodeproof.model.quantities import format_size, plural
from nodeproof.render.text import STATUS_STYLES, Line, table


def _details(device: DeviceInfo) -> str:
    if device.is_gpu:
        driver = device.driver and f"driver {device.driver}"
        return ", ".join(filter(None, (device.architecture, driver)))
    return plural(device.cores, "core")


def inventory_lines(inventory: Inventory) -> Iterator[Line]:
    rows = [
        (device.name, device.model, format_size(device.total_bytes), _details(device))
        for device in inventory.devices
    ]
    heading, *lines = table([("Device", "model", "memory", ""), *rows], right=(2,))
    yield Line(heading, "bold")
    indent = " " * heading.index("model")
    for device, line in zip(inventory.devices, lines, strict=True):
        yield Line(line)
        if identity := "  ".join(filter(None, (device.pci_address, device.uuid))):
            yield Line(indent + identity, "dim")
    for ours, title in ((True, "Cannot be used"), (False, "Not in use")):
        if entries := [entry for entry in inventory.unusable if entry.ours == ours]:
            yield Line()
            yield Line(title, f"bold {STATUS_STYLES['incomplete']}" if ours else "bold")
            for entry in entries:
                yield Line(f"  {entry.device}: {entry.reason}. {entry.cure}".rstrip())
