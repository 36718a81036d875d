"""The wiring between GPUs, as the kernel shows it."""

from msgspec.structs import replace

from nodeproof.system import topology
from support import reports


def test_xgmi_is_read_from_the_kernels_topology(machine):
    for node, bus in ((2, 0x11), (3, 0x12), (4, 0x13)):
        folder = f"/sys/class/kfd/kfd/topology/nodes/{node}"
        machine.write(f"{folder}/properties", f"gfx_target_version 90010\nlocation_id {bus << 8}")
        machine.write(f"{folder}/io_links/1/properties", "type 11\nnode_to 3\nmax_bandwidth 50000")
    first, second, third = (replace(reports.gpu(n), name=f"hip:{n}") for n in (1, 2, 3))
    assert topology.peer_link(first, second) == ("xGMI", 50)
    assert topology.peer_link(first, third) == ("PCIe", None)
