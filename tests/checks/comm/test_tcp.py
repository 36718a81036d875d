"""The control channel of a Slurm step, on the loopback. Most ranks here are threads."""

import json
import os
import pickle
import resource
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress

import pytest

from nodeproof.checks.comm import job, rendezvous
from nodeproof.checks.comm.control import TcpChannel
from nodeproof.checks.comm.model import CommPlan
from nodeproof.checks.comm.plan import job_for
from nodeproof.checks.comm.rendezvous import Line, Message, Rendezvous
from nodeproof.model.errors import DeviceError
from nodeproof.system import slurm
from support.commands import codes, start, wait_for
from support.faults.comm import relay_for_nccl
from support.faults.process import not_installed
from support.slurm import SECRET, free_step, ports_of, variables

LOOPBACK = "127.0.0.1"
NCCL = ("--backend", "nccl", "--device", "host")


@pytest.fixture(autouse=True)
def loopback_only(monkeypatch):
    lookup = socket.getaddrinfo
    monkeypatch.setattr(
        socket, "getaddrinfo", lambda _, *rest, **how: lookup(LOOPBACK, *rest, **how)
    )
    monkeypatch.setattr(rendezvous, "_EVERY_ADDRESS", LOOPBACK)
    monkeypatch.setattr(rendezvous, "_NEWS_S", 0.02)
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, limit)


def in_thread(function, *arguments):
    """Unlike a pool's, this thread cannot keep a failed test from ending."""
    future = Future()

    def work():
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def join(step, nodes, rank, tell=lambda news: None):
    """`nodes` has the node of each rank."""
    own = step._replace(rank=rank, node=nodes[rank], local_rank=nodes[:rank].count(nodes[rank]))
    return in_thread(TcpChannel, own, SECRET.encode(), tell)


def agree(joining):
    """Each rank's answer, when rank 0 is asked to list them all."""

    def take_part(channel):
        channel.on_missing = lambda ranks: None
        answer = channel.settle(channel.rank, list)
        channel.leave()
        return answer

    channels = [one.result(120) for one in joining]
    return [one.result(30) for one in [in_thread(take_part, channel) for channel in channels]]


def connect(port):
    with suppress(ConnectionRefusedError):
        return socket.create_connection((LOOPBACK, port), 5)


@pytest.mark.parametrize(
    "nodes", [[0, 0, 1, 1, 2], [1, 0, 2, 0, 1]], ids=["block", "rank 0 elsewhere"]
)
def test_ranks_meet_wherever_slurm_puts_them(nodes):
    step = free_step(2, 2, 1)
    assert agree([join(step, nodes, rank) for rank in range(5)]) == [[0, 1, 2, 3, 4]] * 5


@pytest.mark.slow
def test_a_thousand_ranks_agree_under_the_usual_limit_on_files():
    step, nodes = free_step(*[8] * 125), [rank // 8 for rank in range(1000)]
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    news = []
    hub = join(step, nodes, 0, news.append)
    assert wait_for(lambda: news) == ["waiting for rank 1-999 on node[0-124]"]
    assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 2000
    # The other ranks' files are in this process too.
    resource.setrlimit(resource.RLIMIT_NOFILE, (4096, hard))
    answers = agree([hub, *(join(step, nodes, rank) for rank in range(1, 1000))])
    assert answers == [list(range(1000))] * 1000


def test_every_rank_names_the_missing_and_then_says_no_more():
    step, nodes = free_step(2, 2), [0, 0, 1, 1]
    news = {0: [], 1: []}
    early = [join(step, nodes, rank, news[rank].append) for rank in news]
    last = "waiting for rank 2,3 on node1"
    wait_for(lambda: all(own[-1:] == [last] for own in news.values()))
    with connect(ports_of(step)[0]) as stranger:
        stranger.sendall(b"hello")
        assert stranger.recv(1) == b""
    assert agree([*early, join(step, nodes, 2), join(step, nodes, 3)]) == [[0, 1, 2, 3]] * 4
    assert news[0].count(last) == 1


class Touch:
    """Makes a folder when it is unpickled."""

    def __init__(self, path):
        self._path = path

    def __reduce__(self):
        return os.mkdir, (str(self._path),)


def test_callers_without_the_secret_change_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(rendezvous, "_MOST_STRANGERS", 4)
    step = free_step(2)
    hub, port = join(step, [0, 0], 0), ports_of(step)[0]
    with ExitStack() as stack:
        stack.enter_context(wait_for(lambda: connect(port)))
        for words in (b"", b"GET / HTTP/1.1\r\n\r\n", pickle.dumps(Touch(tmp_path / "ran"))) * 8:
            stack.enter_context(connect(port)).sendall(words)
        for other, secret in (
            (step, b"another secret.."),
            (step._replace(name="1.1"), SECRET.encode()),
        ):
            assert Rendezvous(other._replace(rank=1), secret, print)._dial(LOOPBACK, port) is None
        forger = stack.enter_context(connect(port))
        forger.sendall(bytes(16))
        forger.sendall((1).to_bytes(4) + bytes(4) + forger.recv(48)[16:])
        assert forger.recv(1) == b"" and not hub.done()
        assert agree([hub, join(step, [0, 0], 1)]) == [[0, 1]] * 2
    assert not (tmp_path / "ran").exists()


def test_busy_ports_are_passed_over_even_if_one_passes_calls_on(monkeypatch):
    monkeypatch.setattr(rendezvous, "_ANSWER_S", 0.2)
    step = free_step(2)
    silent, forwarding, free = ports_of(step)[:3]

    def forward(listener):
        caller = listener.accept()[0]
        with caller, connect(free) as hub:
            hub.sendall(caller.recv(16))
            caller.sendall(hub.recv(48))
            return caller.recv(40)

    with (
        socket.create_server((LOOPBACK, silent)),
        socket.create_server((LOOPBACK, forwarding)) as ours,
    ):
        hub = join(step, [0, 0], 0)
        wait_for(lambda: connect(free)).close()
        heard = in_thread(forward, ours)
        assert agree([hub, join(step, [0, 0], 1)]) == [[0, 1]] * 2
        assert heard.result(5) == b""


def test_with_every_port_busy_rank_0_says_so():
    step = free_step(2)
    with ExitStack() as stack, pytest.raises(DeviceError, match="all in use"):
        for port in ports_of(step):
            stack.enter_context(socket.create_server((LOOPBACK, port)))
        join(step, [0, 0], 0).result(5)


def test_a_message_with_a_wrong_signature_is_not_unpickled(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as listener:
        caller = socket.create_connection(listener.getsockname())
        with caller, listener.accept()[0] as hub, pytest.raises(DeviceError, match="was changed"):
            Line(caller, b"one key", at_hub=False).send(Message.of(Touch(tmp_path / "ran")))
            Line(hub, b"another", at_hub=True).receive()
    assert not (tmp_path / "ran").exists()


def test_a_rank_that_goes_is_named_with_its_host():
    step = free_step(1, 1)
    first, second = (one.result(5) for one in [join(step, [0, 1], rank) for rank in (0, 1)])
    second.leave()
    with pytest.raises(DeviceError, match="rank 1 on node1 has gone"):
        first.settle(None, list)
    first.leave()


@pytest.mark.parametrize(
    ("backend", "more", "mpi_works", "way"),
    [
        ("nccl", {}, True, "tcp"),
        ("nccl", {"PMIX_RANK": "0"}, True, "mpi"),
        ("nccl", {"PMI_RANK": "0"}, False, "tcp"),
        ("nccl", {"OMPI_COMM_WORLD_RANK": "0"}, True, "mpi"),
        ("nccl", {"SLURM_STEP_NODELIST": ""}, True, "mpi"),
        ("mpi", {}, True, "mpi"),
    ],
)
def test_mpi_stays_the_way_wherever_it_works(monkeypatch, backend, more, mpi_works, way):
    def join_mpi():
        if not mpi_works:
            raise DeviceError("the launcher is from another MPI")
        return "mpi"

    monkeypatch.setattr(job, "_join_mpi", join_mpi)
    monkeypatch.setattr(job, "TcpChannel", lambda *_: "tcp")
    for name, value in (variables(free_step(2), 0) | more).items():
        monkeypatch.setenv(name, value)
    plan = CommPlan(test="pairs", backend=backend, sizes=(8,))
    assert job._join(job_for(plan, (), 1), lambda event: None) == way


def test_unlike_nodes_are_read_from_slurms_variables(monkeypatch):
    spread = {"SLURM_STEP_NODELIST": "a[08-10],b", "SLURM_STEP_TASKS_PER_NODE": "8(x3),4"}
    for name, value in (variables(free_step(2), 1) | spread).items():
        monkeypatch.setenv(name, value)
    step = slurm.step()
    assert (step.hosts, step.tasks, step.size) == (["a08", "a09", "a10", "b"], [8, 8, 8, 4], 28)


def test_ranks_make_one_private_secret_in_their_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("NODEPROOF_SECRET", raising=False)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: slurm.secret(), range(8)))) == 1
    (file,) = (tmp_path / ".config" / "nodeproof").iterdir()
    file.chmod(0o644)
    with pytest.raises(DeviceError, match="other users"):
        slurm.secret()
    monkeypatch.setenv("HOME", str(file))
    with pytest.raises(DeviceError, match="no secret"):
        slurm.secret()
    monkeypatch.setenv("NODEPROOF_SECRET", "short")
    with pytest.raises(DeviceError, match="guess"):
        slurm.secret()


@pytest.mark.slow
def test_real_ranks_need_no_mpi4py_and_only_rank_0_reports(plant):
    step, faults = free_step(2), plant(relay_for_nccl(), not_installed("mpi4py"))
    flags = ("comm", "collectives", *NCCL, "--size", 64, "--samples", 1, "--json", "-")
    ranks = [start(*flags, env=variables(step, rank) | faults) for rank in (0, 1)]
    (output, _), second = (rank.communicate(timeout=60) for rank in ranks)
    report = json.loads(output)
    assert ([rank.returncode for rank in ranks], codes(report)) == ([0, 0], set())
    assert len(report["results"][0]["measurements"]) == 9 and second[1] == ""


@pytest.mark.slow
def test_a_rank_that_never_starts_runs_into_the_deadline(tmp_path):
    file = tmp_path / "report.json"
    flags = ("comm", "pairs", *NCCL, "--timeout", 3, "--json", file)
    alone = start(*flags, env=variables(free_step(2), 0))
    # It then lingers, for the other ranks' sake.
    wait_for(lambda: file.exists() and "made no progress" in file.read_text(), 30)
    alone.kill()
    alone.communicate()
    report = json.loads(file.read_text())
    (lost,) = (one for one in report["results"][0]["findings"] if one["code"] == "comm.lost")
    assert report["verdict"] == "incomplete" and "waiting for rank 1 on node0" in lost["message"]
