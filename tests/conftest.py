import compileall
import fcntl
import os
import secrets
import signal
from pathlib import Path

import pytest
from hypothesis import settings

import nodeproof
from nodeproof import devices
from nodeproof.system import files
from support import planting
from support.devices import find_device, opened
from support.faults import Planter
from support.machine import Machine
from support.mpi import LIGHT_MPI
from support.paths import SITE

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

os.environ["POCL_DEVICES"] = "pthread pthread"
# numpy would start a spinning thread on each core. It is not imported yet.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
# A suite that was started in the background ignores Ctrl-C, and so would each command that it runs.
signal.signal(signal.SIGINT, signal.default_int_handler)

# opencl:0 is a GPU where OpenCL has one, and PoCL elsewhere.
DEVICE_NAMES = ["host", "opencl:0", pytest.param("cuda:0", marks=pytest.mark.gpu)]


def pytest_configure():
    """Under PYTHONDONTWRITEBYTECODE, each command and worker would compile all that it imports."""
    for folder in (*nodeproof.__path__, SITE.parent):
        compileall.compile_dir(folder, quiet=2)


@pytest.fixture(scope="module", params=DEVICE_NAMES)
def device(request):
    """Each real back end in turn, opened in this process."""
    with opened(request.param) as device:
        yield device


@pytest.fixture(params=DEVICE_NAMES)
def device_name(request):
    if find_device(request.param) is None:
        pytest.skip(f"there is no {request.param}")
    return request.param


@pytest.fixture(scope="session", autouse=True)
def own_environment(request, tmp_path_factory):
    """The workers of xdist share one cache, so that each kernel is compiled once."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if hasattr(request.config, "workerinput") else own
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(shared / "cache"))
        patch.setenv("PYTHONPATH", str(SITE), prepend=os.pathsep)
        for name, value in LIGHT_MPI.items():
            patch.setenv(name, value)
        for name in ("NODEPROOF_CACHE_DIR", "NODEPROOF_DEVICES", "FORCE_COLOR"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def run_group():
    """The runs of one test see each other, and no other nodeproof on this machine."""
    group = f"nodeproof-{secrets.token_hex(6)}"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planting.SOCKET_PREFIX, group)
        patch.setenv(planting.GROUP, group)
        yield group


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """An empty /proc, /sys and /dev for a test to fill."""
    monkeypatch.setattr(files, "ROOT", tmp_path / "root")
    for backend in devices.BACKENDS.values():
        for variable in backend.visibility:
            monkeypatch.delenv(variable, raising=False)
    return Machine(tmp_path / "root")


@pytest.fixture
def plant(tmp_path_factory):
    """`plant(fault, ...)` gives a command's environment. Each fault must take effect."""
    planter = Planter(tmp_path_factory.mktemp("faults") / "log")
    yield planter
    if problems := planter.problems():
        pytest.fail("\n".join(problems), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A `gpu` test may take all of the card's memory, so xdist's other workers wait for it."""
    if not hasattr(item.config, "workerinput"):
        return (yield)
    runs_alone = item.get_closest_marker("gpu") and find_device("cuda:0")
    with Path(item.config.getoption("basetemp")).with_name("card.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if runs_alone else fcntl.LOCK_SH)
        try:
            return (yield)
        finally:
            # Closing would not do: a forked child may still have the file open.
            fcntl.flock(lock, fcntl.LOCK_UN)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    may_skip = any(map(item.get_closest_marker, ("gpu", "peer_data")))
    if report.skipped and os.environ.get("CI") and not may_skip:
        report.outcome = "failed"
        report.longrepr = f"only gpu and peer_data tests may skip in CI: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def pocl_pair():
    """Two real devices on any machine."""
    names = [info.name for info in devices.survey("opencl") if not info.is_gpu]
    if len(names) < 2:
        pytest.skip("PoCL is not installed")
    return names[:2]


@pytest.fixture
def nvrtc():
    return pytest.importorskip("nodeproof.devices.nvrtc")
