"""Which devices a run takes, and which of the node's GPUs it cannot use."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nodeproof.devices import BACKENDS, Backend
from nodeproof.model.errors import UsageError
from nodeproof.model.hardware import DeviceInfo, Unusable, pci_slot
from nodeproof.model.quantities import split_list
from nodeproof.system import pci

# A back end's devices, or why it has none.
Surveyed = Mapping[str, list[DeviceInfo] | Unusable]

_UNSEEN_CURE = "Check that its driver is loaded and lists it, and read the kernel log (dmesg)."


@dataclass(frozen=True)
class Selection:
    devices: list[DeviceInfo]
    unusable: list[Unusable]


def parse_names(value: object) -> list[str]:
    """The devices asked for, each once. An empty list means the default."""
    source = "NODEPROOF_DEVICES" if value is None else "--device"
    names = split_list(os.environ.get(source, "") if value is None else value)
    if value is not None and not names:
        raise UsageError("--device is empty; give a name such as host or cuda:0")
    kinds = ["host", *BACKENDS]
    parsed = []
    for name in names:
        match = re.fullmatch(r"([a-z]+)(?::([0-9]{1,6}))?", name)
        if not match or match[1] not in kinds:
            choices = ", ".join(kinds)
            raise UsageError(f"{source} {name!r} is unknown; use {choices}, or one like cuda:0")
        parsed.append(f"{match[1]}:{int(match[2])}" if match[2] else name)
    return list(dict.fromkeys(parsed))


def backends_to_survey(names: Sequence[str]) -> list[Backend]:
    asked = {name.partition(":")[0] for name in names}
    return [backend for backend in BACKENDS.values() if not names or backend.name in asked]


def not_installed(backend: Backend) -> Unusable:
    reason = f"support for {backend.name} is not installed"
    return Unusable(device=backend.name, reason=reason, cure=backend.install_cure())


def visible_count(backend: Backend) -> int | None:
    """How many cards the environment lets this back end see, if it says."""
    counts = []
    for variable in backend.visibility:
        if variable in os.environ:
            # The driver stops at the first entry that names no card, such as -1 or NoDevFiles.
            entries = [*os.environ[variable].split(","), ""]
            named = [bool(re.match(r"\s*([0-9]|GPU-|MIG-)", entry)) for entry in entries]
            counts.append(named.index(False))
    return min(counts, default=None)


def _unseen(gpu: pci.BusGpu, backend: Backend, outcome: list[DeviceInfo] | Unusable) -> Unusable:
    seen = 0 if isinstance(outcome, Unusable) else len(outcome)
    visible = visible_count(backend)
    excuse, withheld = gpu.excuse, gpu.is_withheld
    if not excuse and visible is not None and seen >= visible:
        excuse = f"{next(name for name in backend.visibility if name in os.environ)} hides it"
        withheld = True
    if excuse:
        reason = f"{gpu.vendor} GPU: {excuse}"
        return Unusable(device=gpu.address, reason=reason, ours=False, withheld=withheld)
    if isinstance(outcome, Unusable):
        why, cure = outcome.reason, outcome.cure or _UNSEEN_CURE
    else:
        why, cure = f"{backend.name} does not list it", _UNSEEN_CURE
    return Unusable(device=gpu.address, reason=f"{gpu.vendor} GPU on the bus, but {why}", cure=cure)


def unusable_gpus(surveyed: Surveyed) -> list[Unusable]:
    """The GPUs of the surveyed back ends' vendors that no back end lists."""
    listed = {pci_slot(device.pci_address) for device in all_devices(surveyed)}
    on_bus = pci.gpus()
    unusable = []
    for backend in (BACKENDS[name] for name in surveyed if name in BACKENDS):
        outcome = surveyed[backend.name]
        cards = [gpu for gpu in on_bus if gpu.vendor == backend.vendor]
        unseen = [gpu for gpu in cards if pci_slot(gpu.address) not in listed]
        unusable += [_unseen(gpu, backend, outcome) for gpu in unseen]
        granted = not cards and backend.has_device_nodes() and visible_count(backend) != 0
        if isinstance(outcome, Unusable) and (granted or (outcome.survey_lost and not cards)):
            unusable.append(outcome)
    return unusable


def all_devices(surveyed: Surveyed) -> list[DeviceInfo]:
    return [device for found in surveyed.values() if isinstance(found, list) for device in found]


def _named(name: str, surveyed: Surveyed) -> Selection:
    kind, _, index = name.partition(":")
    outcome = surveyed[kind]
    lost = [gpu for gpu in unusable_gpus({kind: outcome}) if gpu.ours]
    if isinstance(outcome, Unusable):
        return Selection([], [Unusable(device=name, reason=outcome.reason, cure=outcome.cure)])
    if not index and kind != "host":
        nothing = Unusable(device=name, reason=f"{kind} finds no device", cure=_UNSEEN_CURE)
        return Selection(outcome, lost if outcome or lost else [nothing])
    matching = [device for device in outcome if device.name == name]
    if not matching and not lost:
        here = ", ".join(device.name for device in outcome) or "none"
        raise UsageError(f"there is no device {name}; of that kind there is: {here}")
    return Selection(matching, [] if matching else lost)


def _is_same_card(kept: DeviceInfo, other: DeviceInfo) -> bool:
    if other.backend != "opencl" or not (kept.is_gpu and other.is_gpu):
        return False
    # One driver may be installed twice. The parts of a partitioned card differ in one of these.
    if kept.backend == "opencl" and kept.architecture == other.architecture:
        identity = (kept.pci_address, kept.uuid)
        return any(identity) and identity == (other.pci_address, other.uuid)
    if kept.pci_address and other.pci_address:
        return pci_slot(kept.pci_address) == pci_slot(other.pci_address)
    return kept.model == other.model and kept.backend != "opencl"


def twins(devices: Sequence[DeviceInfo]) -> dict[str, Unusable]:
    """Each device that is another's card again, by name. A native back end is preferred."""
    kept: list[DeviceInfo] = []
    found = {}
    for device in sorted(devices, key=lambda device: device.backend == "opencl"):
        if first := next((first for first in kept if _is_same_card(first, device)), None):
            reason = f"it is the same card as {first.name}"
            found[device.name] = Unusable(device=device.name, reason=reason, ours=False)
        else:
            kept.append(device)
    return found


def select(names: Sequence[str], surveyed: Surveyed, *, host_beside_gpus: bool) -> Selection:
    if names:
        parts = [_named(name, surveyed) for name in names]
        devices = list(dict.fromkeys(device for part in parts for device in part.devices))
        doubles = twins(devices)
        unusable = list(dict.fromkeys(gpu for part in parts for gpu in part.unusable))
        unusable += doubles.values()
        return Selection([device for device in devices if device.name not in doubles], unusable)
    everything = all_devices(surveyed)
    doubles = twins(everything)
    gpus = [device for device in everything if device.is_gpu and device.name not in doubles]
    host = [device for device in everything if device.name == "host"]
    return Selection(gpus + host if host_beside_gpus or not gpus else gpus, unusable_gpus(surveyed))


def gpu_count(surveyed: Surveyed) -> int | None:
    """The cards that answer, and those that are only kept from us. The parts of one count once."""
    if any(isinstance(one, Unusable) and one.survey_lost for one in surveyed.values()):
        return None
    everything = all_devices(surveyed)
    doubles = twins(everything)
    gpus = (device for device in everything if device.is_gpu and device.name not in doubles)
    withheld = sum(gpu.withheld for gpu in unusable_gpus(surveyed))
    return len({pci_slot(gpu.pci_address) or gpu.name for gpu in gpus}) + withheld
