import pytest
from msgspec.structs import replace

from nodeproof import UsageError
from nodeproof.devices import environment_for, selection
from nodeproof.model.hardware import DeviceInfo, Unusable
from support.machine import AMD

HOST = DeviceInfo(name="host", model="CPU", total_bytes=1, is_gpu=False, shares_host_memory=True)
BROKEN = Unusable(device="cuda", reason="cuInit failed", cure="Reboot.")


def gpu(name, address):
    details = {"total_bytes": 1, "is_gpu": True, "shares_host_memory": False}
    return DeviceInfo(name=name, model="GPU", pci_address=address, **details)


FIRST, SECOND = gpu("cuda:0", "0000:19:00.0"), gpu("cuda:1", "0000:3b:00.0")


def choose(names, cuda, host_beside_gpus=True, **others):
    surveyed = {"host": [HOST], "cuda": cuda, **others}
    chosen = selection.select(names, surveyed, host_beside_gpus=host_beside_gpus)
    return [d.name for d in chosen.devices], [(u.device, u.ours) for u in chosen.unusable]


@pytest.fixture
def two_cards(machine):
    machine.nvidia_gpu(FIRST.pci_address, 0)
    machine.nvidia_gpu(SECOND.pci_address, 1)
    return machine


def test_names_ignore_case_spaces_and_repeats(monkeypatch):
    assert selection.parse_names(["CUDA:01, host", "cuda:1"]) == ["cuda:1", "host"]
    monkeypatch.setenv("NODEPROOF_DEVICES", "cuda")
    assert (selection.parse_names(None), selection.parse_names("host")) == (["cuda"], ["host"])


def test_the_default_is_every_gpu_and_memtest_takes_the_host_only_without_one(two_cards):
    assert choose([], [FIRST, SECOND]) == (["cuda:0", "cuda:1", "host"], [])
    assert choose([], [FIRST, SECOND], host_beside_gpus=False) == (["cuda:0", "cuda:1"], [])
    assert choose(["cuda", "cuda:1"], [FIRST, SECOND]) == (["cuda:0", "cuda:1"], [])


def test_a_machine_without_gpus_lacks_nothing_unless_one_is_asked_for(machine):
    assert choose([], BROKEN, host_beside_gpus=False) == (["host"], [])
    assert choose(["cuda"], BROKEN) == ([], [("cuda", True)])
    assert choose(["cuda"], []) == ([], [("cuda", True)])


@pytest.mark.parametrize("names", [[], ["cuda"], ["cuda:1"]])
def test_a_card_that_the_driver_lacks_is_ours_and_unusable(two_cards, names):
    assert choose(names, [FIRST])[1] == [(SECOND.pci_address, True)]


def test_a_card_that_was_not_selected_is_no_concern(two_cards):
    assert choose(["cuda:0"], [FIRST]) == (["cuda:0"], [])


def test_an_index_past_the_last_card_is_bad_usage(two_cards):
    with pytest.raises(UsageError, match=r"no device cuda:2.*cuda:0, cuda:1"):
        choose(["cuda:2"], [FIRST, SECOND])


@pytest.mark.parametrize(
    ("visible", "cuda", "ours"),
    [("0", [FIRST], False), ("0,1", [FIRST], True), ("", BROKEN, False), ("0", BROKEN, True)],
)
def test_visible_devices_excuse_only_what_they_hide(two_cards, monkeypatch, visible, cuda, ours):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert choose([], cuda)[1][-1] == (SECOND.pci_address, ours)


def test_cards_that_are_not_ours(machine):
    machine.nvidia_gpu("0000:01:00.0", 0, granted=False)
    machine.pci("0000:02:00.0", driver="vfio-pci")
    machine.pci("0000:03:00.0", kind=0x030000, driver="nouveau", boot_vga=1)
    machine.pci("0000:04:00.0", kind=0x068000)  # An NVSwitch.
    machine.pci("0000:05:00.0", vendor=0x1A03, kind=0x030000)  # A BMC's display.
    machine.pci("0000:06:00.0", vendor=AMD, kind=0x040300)  # A GPU's sound.
    assert choose([], BROKEN)[1] == [(f"0000:0{bus}:00.0", False) for bus in (1, 2, 3)]


@pytest.mark.parametrize("driver", [None, "nouveau"])
def test_a_card_without_its_driver_is_ours(machine, driver):
    machine.pci("0000:01:00.0", driver=driver)
    assert choose([], BROKEN)[1] == [("0000:01:00.0", True)]


def test_device_nodes_not_yet_made_after_a_boot_withhold_nothing(machine):
    machine.nvidia_gpu("0000:01:00.0", 0, granted=False)
    machine.write("/usr/bin/nvidia-modprobe", "")
    assert choose([], BROKEN)[1] == [("0000:01:00.0", True)]


def test_a_gpu_granted_without_a_bus_is_ours(machine):
    machine.write("/dev/nvidia0", "")
    assert choose([], BROKEN)[1] == [("cuda", True)]


def test_a_worker_sees_only_its_own_card(machine, monkeypatch):
    assert environment_for([SECOND]) == {"CUDA_VISIBLE_DEVICES": "1"}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-abc")
    assert environment_for([SECOND]) == {"CUDA_VISIBLE_DEVICES": "GPU-abc"}
    assert environment_for([HOST]) == {}


def test_a_card_that_two_back_ends_see_is_tested_once(two_cards):
    twin, other = gpu("opencl:0", SECOND.pci_address), gpu("opencl:1", "0000:af:00.0")
    both = {"cuda": [FIRST, SECOND], "opencl": [twin, other]}
    assert choose([], **both) == (["cuda:0", "cuda:1", "opencl:1", "host"], [])
    assert choose(["opencl:0", "cuda:1"], **both) == (["cuda:1"], [("opencl:0", False)])
    assert choose(["opencl:0"], **both) == (["opencl:0"], [])


def test_opencl_stands_in_for_a_missing_native_back_end(two_cards):
    seen = [gpu("opencl:0", FIRST.pci_address), gpu("opencl:1", SECOND.pci_address)]
    assert choose([], BROKEN, opencl=seen) == (["opencl:0", "opencl:1", "host"], [])


def test_a_driver_that_is_installed_twice_does_not_double_a_card(machine):
    twice = [gpu("opencl:0", FIRST.pci_address), gpu("opencl:1", FIRST.pci_address)]
    assert choose([], BROKEN, opencl=twice)[0] == ["opencl:0", "host"]
    parts = [replace(device, uuid=device.name) for device in twice]
    assert choose([], BROKEN, opencl=parts)[0] == ["opencl:0", "opencl:1", "host"]
