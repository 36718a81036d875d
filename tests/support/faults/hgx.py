"""The drivers of the node in `support.hgx`: NVML is made up, and each CUDA device is one of PoCL's.

Every copy is real, and is verified. Its rate is made up, so no verdict depends on this machine.
"""

import sys
import threading
from functools import cache
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

from nodeproof.model.hardware import DeviceInfo
from support.nvml import Cards, Library
from support.planting import WORKER, assign, change, fault

_NVLINKS = 18
_LINKS_TO_A_SWITCH = 4
_LINK_MB_S = 26_562
_SHARE_OF_PEAK = 0.78
_SLOW_PAIR_SHARE = 0.7
_HOST_GB_S = 52.0
_GPU_BYTES = 2 << 20
# Every flag of the fabric's health mask is false, and the configuration is correct.
_SOUND_FABRIC = 0x1AA
_DEGRADED_FABRIC = 0x1A9
_P2P_OK, _P2P_NOT_SUPPORTED = 0, 5
_TO_A_GPU, _TO_A_SWITCH = 0, 2


def _uuid(kind, gpu):
    return f"{kind}-00000000-0000-0000-0000-00000000000{gpu}"


def _pci_info(address):
    return {"bus": int(address.split(":")[1], 16), "busId": address.encode()}


def _links_up(node):
    if node.is_mig:
        return 0
    return _NVLINKS - _LINKS_TO_A_SWITCH if node.lost_nvswitch else _NVLINKS


def _nvlink_counters(node, gpu):
    def recoveries():
        return int(gpu == node.nvlink_errors_on and node.load_mark.exists())

    def old_errors():
        # With no persistence mode the driver lets go of an idle card, and its counters start again.
        return 0 if node.load_mark.exists() and not node.has_persistence else 3

    if "B200" in node.model:
        return {213: recoveries, 214: 0, 215: recoveries, 221: 0}
    return dict.fromkeys((161, 162, 163), old_errors)


def _card(node, gpu, address):
    card = Library()
    peers = [other for _, other in node.cards if other != address]
    mask = _DEGRADED_FABRIC if node.degraded_fabric else _SOUND_FABRIC
    card.fields = {230: 0, 90: _LINK_MB_S} | _nvlink_counters(node, gpu)
    card.answers |= {
        "SystemGetDriverVersion": node.driver.encode(),
        "PciInfo": _pci_info(address),
        "UUID": _uuid("GPU", gpu).encode(),
        "Name": node.model.encode(),
        "MigMode": (node.is_mig, node.is_mig),
        "VirtualizationMode": (0,),
        "PersistenceMode": (node.has_persistence,),
        "MarginTemperature": {"marginTemperature": 47},
        "DeviceValidateInforom": (),
        "RepairStatus": {},
        "UnrepairableMemoryFlag": {},
        "CurrPcieLinkGeneration": (5,),
        "MaxPcieLinkGeneration": (5,),
        "CurrPcieLinkWidth": (16,),
        "MaxPcieLinkWidth": (16,),
        "C2cModeInfoV": {"isC2cEnabled": "GH200" in node.model},
        "NvLinkState": lambda link: (link < _links_up(node),),
        "NvLinkRemoteDeviceType": (_TO_A_SWITCH if node.has_nvswitch else _TO_A_GPU,),
        "NvLinkRemotePciInfo": lambda link: _pci_info(peers[link % len(peers)]),
        "P2PStatus": (_P2P_NOT_SUPPORTED if node.no_peer_access or node.is_mig else _P2P_OK,),
        "GpuFabricInfoV": {"state": 3, "healthMask": mask} if node.has_nvswitch else {},
    }
    return card


def _plant_nvml(node):
    cards = Cards([_card(node, gpu, address) for gpu, address in node.cards])

    def beneath(pynvml):
        pynvml._LoadNvmlLibrary = lambda: None
        pynvml._nvmlGetFunctionPointer = cards.function
        if not node.cards:
            pynvml.nvmlDeviceGetCount = lambda: 0
            pynvml.nvmlInit = pynvml.nvmlSystemGetDriverVersion = lambda: None
        return pynvml

    # Named through our module, so that only a process that needs pynvml imports it.
    change("nodeproof.system.nvml.pynvml", beneath)


def _survey(node):
    is_one_instance = node.is_mig and int(node.driver.partition(".")[0]) < 570
    return [
        DeviceInfo(
            name=f"cuda:{index}",
            model=f"{node.model} MIG 1g.10gb" if node.is_mig else node.model,
            total_bytes=_GPU_BYTES,
            is_gpu=True,
            shares_host_memory=False,
            cores=132,
            architecture="sm_90",
            driver=node.driver,
            uuid=_uuid("MIG" if node.is_mig else "GPU", gpu),
            pci_address=address,
        )
        for index, (gpu, address) in enumerate(node.cards[:1] if is_one_instance else node.cards)
    ]


@cache
def _pocl():
    """Its devices, and a function that opens any of them in one shared context."""
    from nodeproof.devices import opencl, opencl_survey

    infos = [info for info in opencl_survey.survey() if not info.is_gpu]
    return infos, opencl.opener(infos)


def _plant_cuda(node):
    opening = threading.Lock()

    def open_device(info):
        from nodeproof.devices.protocol import STRANGERS, Reach

        node.load_mark.touch()
        with opening:
            infos, open_shared = _pocl()
            device = open_shared(infos[int(info.name.partition(":")[2])])
        device.info = info
        # One mode for each pair keeps the run short.
        reach = STRANGERS if node.no_peer_access or node.is_mig else Reach(("driver",), False)
        device.join = lambda peer: reach
        return device

    assign("nodeproof.devices.cuda.survey", lambda: _survey(node))
    assign("nodeproof.devices.cuda.open_device", open_device)
    assign("nodeproof.devices.cuda.keep_open", lambda info: None)
    assign("nodeproof.devices.cuda.compile_for", lambda program, info: None)


def _rate_gb_s(node, source, target):
    if source == target or "host" in (source, target) or node.no_peer_access or node.is_mig:
        return _HOST_GB_S
    links = _links_up(node) if node.has_nvswitch else _NVLINKS // (node.gpus - 1)
    rate = _SHARE_OF_PEAK * links * _LINK_MB_S / 1000
    is_slow = {source, target} == {f"cuda:{gpu}" for gpu in node.slow_pair}
    return rate * _SLOW_PAIR_SHARE if is_slow else rate


def _plant_rates(node):
    def made_up(timed):
        def measurement(name, unit, samples, params, *others, **keywords):
            if name == "bandwidth" and "source" in params:
                samples = [_rate_gb_s(node, params["source"], params["target"])] * len(samples)
            return timed(name, unit, samples, params, *others, **keywords)

        return staticmethod(measurement)

    change("nodeproof.model.report.Measurement.timed", made_up)


@fault
def hgx_drivers(description, cards, root):
    """`cards` has the place and the PCI address of each GPU that the driver lists."""
    # With no time to spend, links runs only what it never drops, however busy this machine is.
    assign("nodeproof.checks.links.plan._STANDARD_S", {0: 0.001})
    if WORKER in sys.orig_argv:
        node = SimpleNamespace(**description, cards=cards, load_mark=Path(root) / "load has run")
        _plant_nvml(node)
        _plant_cuda(node)
        _plant_rates(node)
        # This machine may have one NUMA node, so where memory really lands would mislead.
        assign("nodeproof.system.numa.node_of", lambda address: None)
        # A run that copies nothing would not import it, and the change would count as unused.
        import_module("nodeproof.system.numa")


@fault
def no_spare_workers():
    """A run starts one for each card ahead of need. On two cores that is half of a test's time."""
    assign("nodeproof.runner.session._cards_expected", lambda backends: 0)
