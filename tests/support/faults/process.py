"""Processes that hang, crash, are refused or cannot start, whichever check they run."""

import os
import signal
import sys
import time
from operator import attrgetter

from nodeproof.model.errors import DeviceError
from nodeproof.system import launchers
from support.planting import assign, fault, wrap

# Each place's function, and how to tell its device from its arguments.
PLACES = {
    "session": ("nodeproof.runner.session.Session.run", None),
    "host state": ("nodeproof.checks.health.sources.host_state.read", None),
    "GPU state": ("nodeproof.checks.health.sources.nvml_state.snapshot", None),
    "sensors": ("nodeproof.checks.health.sources.sensors.sample", None),
    "OpenCL survey": ("nodeproof.devices.opencl.survey", None),
    "MPI start": ("nodeproof.checks.comm.job._join_mpi", None),
    "host launch": ("nodeproof.devices.host.HostQueue.launch", None),
    "memory test": (
        "nodeproof.checks.memtest.job.MemoryRun.run",
        attrgetter("_device.info.name"),
    ),
    "link setup": ("nodeproof.checks.links.fabric.Fabric._claim", lambda _, info: info.name),
    "message loop": ("nodeproof.checks.comm.communicator.Communicator.run", None),
    "roll call": ("nodeproof.checks.comm.size_sweep.take_corruptions", None),
}


def _instead(action, place, device=None, rank=None):
    target, device_of = PLACES[place]

    @wrap(target)
    def faulty(real, *arguments, **keywords):
        on_device = device is None or device_of(*arguments) == device
        if on_device and rank in (None, launchers.rank()):
            return action()
        return real(*arguments, **keywords)


def hang():
    time.sleep(600)


def divide_by_zero():
    return 1 / 0


@fault
def hang_in(place, device=None, rank=None):
    _instead(hang, place, device, rank)


@fault
def crash_in(place, device=None, rank=None):
    """The process exits with status 9."""
    _instead(lambda: os._exit(9), place, device, rank)


@fault
def sigterm_to_parent_in(place):
    _instead(lambda: os.kill(os.getppid(), signal.SIGTERM) or hang(), place)


@fault
def bug_in(place, device=None, rank=None):
    _instead(divide_by_zero, place, device, rank)


@fault
def do_nothing_in(place, device=None, rank=None):
    _instead(lambda: None, place, device, rank)


@fault
def device_error_in(place, message, cure, device=None, rank=None):
    def refuse():
        raise DeviceError(message, cure=cure)

    _instead(refuse, place, device, rank)


@fault
def no_workers():
    """Any attempt to start a process fails."""
    assign("subprocess.Popen.__init__", None)


@fault
def not_installed(*modules):
    sys.modules.update(dict.fromkeys(modules))


@fault
def killed_while_loading():
    """SIGKILL, once the flags are read and before any test has started."""
    wrap("nodeproof.runner.options.Options.parse")(lambda *_: os.kill(os.getpid(), signal.SIGKILL))
