"""NCCL, or AMD's RCCL, by ctypes. Its calls only queue work, so stream events time them."""

import ctypes
import os
import time
from collections.abc import Callable
from ctypes import byref, c_int, c_size_t, c_void_p
from functools import partial
from typing import Any

from nodeproof.checks.comm import loops
from nodeproof.checks.comm.communicator import Communicator
from nodeproof.checks.comm.control import ControlChannel, SocketChannel
from nodeproof.checks.comm.plan import nccl_cure, nccl_path
from nodeproof.checks.comm.routines import Body, Int
from nodeproof.devices.streams import StreamDevice
from nodeproof.model.errors import DeviceError
from nodeproof.system.libraries import address_of

_FUNCTIONS = "Send Recv GroupStart GroupEnd AllGather AllReduce"
_UINT8, _FLOAT32, _SUM = 1, 7, 0
_IN_PROGRESS = 7
# CUDA's and HIP's answer while a stream is busy.
_NOT_READY = 600


class _UniqueId(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 128),)


def _call(body: Body, function: str, *arguments: Int | int) -> None:
    body.call(f"nccl{function}", *arguments, body["world"], body["stream"])


def _direct(body: Body, function: str, address: Int, count: Int, peer: Int) -> None:
    _call(body, "Send" if function == "send" else "Recv", address, count, _UINT8, peer)


def _message(
    function: str, body: Body, address: Int, count: Int, kind: Int, peer: Int, _: Int
) -> None:
    """The stream keeps the order, so a request needs no handle."""
    _call(body, function, address, count, kind.choose(_FLOAT32, _UINT8), peer)


def _all_gather(body: Body, source: Int, target: Int, count: Int, kind: Int) -> None:
    _call(body, "AllGather", source, target, count, kind.choose(_FLOAT32, _UINT8))


def _all_reduce(body: Body, source: Int, target: Int, count: Int, kind: Int) -> None:
    _call(body, "AllReduce", source, target, count, kind.choose(_FLOAT32, _UINT8), _SUM)


def _all_to_all(body: Body, source: Int, target: Int, count: Int, kind: Int) -> None:
    size = kind.choose(count * 4, count)
    body.call("ncclGroupStart")
    with body.repeat(body["ranks"]) as peer:
        _direct(body, "send", source + peer * size, size, peer)
        _direct(body, "receive", target + peer * size, size, peer)
    body.call("ncclGroupEnd")


_ADAPTERS: dict[str, Any] = {
    "send": partial(_message, "Send"),
    "receive": partial(_message, "Recv"),
    "wait": lambda body, count: None,
    "begin_group": lambda body: body.call("ncclGroupStart"),
    "end_group": lambda body: body.call("ncclGroupEnd"),
    "all_gather": _all_gather,
    "all_reduce": _all_reduce,
    "all_to_all": _all_to_all,
    "stamp": lambda body, n: body.call("EventRecord", body.load(body["events"], n), body["stream"]),
}


class NcclCommunicator(Communicator):
    # NCCL logs to stdout, and a worker's is not shown.
    cure = "For NCCL's own account, run again with NCCL_DEBUG=INFO NCCL_DEBUG_FILE=nccl.%h.%p.log"

    def __init__(self, device: StreamDevice, control: ControlChannel) -> None:
        backend, self._driver = device.info.backend, device.driver
        if (path := nccl_path(backend)) is None:
            raise DeviceError("NCCL is not installed", cure=nccl_cure(backend))
        # The loops take any answer but success as an error, and "in progress" is one.
        os.environ["NCCL_COMM_BLOCKING"] = "1"
        if isinstance(control, SocketChannel):
            os.environ.pop("NCCL_COMM_ID", None)  # It is where an outer job's ranks meet.
        try:
            self._nccl = ctypes.CDLL(str(path))
        except OSError as error:
            raise DeviceError(f"NCCL does not load: {error}", cure=nccl_cure(backend)) from None
        self._nccl.ncclGetErrorString.restype = ctypes.c_char_p
        self._stream = device.queue()
        self._events = [self._driver.call("EventCreate", 0) for _ in range(2 * loops.MOST_SAMPLES)]
        self._handles = (ctypes.c_uint64 * len(self._events))(*map(int, self._events))
        self._query = ctypes.CFUNCTYPE(c_int, c_void_p)(self._driver.address("StreamQuery"))

        version, unique, self._world = c_int(), _UniqueId(), c_void_p()
        self._checked("GetVersion", byref(version))
        major, rest = divmod(version.value, 10000 if version.value >= 20900 else 1000)
        brand = "RCCL" if backend == "hip" else "NCCL"
        self.library = f"{brand} {major}.{rest // 100}.{rest % 100}"
        if control.rank == 0:
            self._checked("GetUniqueId", byref(unique))
        unique = _UniqueId.from_buffer_copy(control.broadcast(bytes(unique)))
        self._checked("CommInitRank", byref(self._world), control.size, unique, control.rank)

        symbols = [f"nccl{name}" for name in _FUNCTIONS.split()]
        fields = {symbol: address_of(self._nccl, symbol) for symbol in symbols}
        fields |= {"EventRecord": self._driver.address("EventRecord"), "ranks": control.size}
        fields |= {"events": ctypes.addressof(self._handles), "stream": int(self._stream.handle)}
        fields |= {"world": self._world.value or 0, "takes_host": 0, "takes_device": 1}
        super().__init__(_ADAPTERS, _direct, fields)

    def _checked(self, function: str, *arguments: object) -> None:
        if code := self._nccl[f"nccl{function}"](*arguments):
            raise DeviceError(f"nccl{function} failed: {self.explain(code)}", cure=self.cure)

    def explain(self, code: int) -> str:
        """A code says only "system error". From 2.13 on, the last warning has the cause."""
        words = [self._nccl.ncclGetErrorString(code)]
        if last_error := getattr(self._nccl, "ncclGetLastError", None):
            last_error.restype = ctypes.c_char_p
            words.append(last_error(self._world))
        return ": ".join(text.decode(errors="replace") for text in words if text)

    def seconds(self, samples: int) -> list[float]:
        # A lost peer leaves the kernel spinning, and shows only here.
        error = c_int()
        while self._query(self["stream"]) == _NOT_READY:
            self._checked("CommGetAsyncError", self._world, byref(error))
            if error.value not in (0, _IN_PROGRESS):
                cause = self.explain(error.value)
                self._nccl.ncclCommAbort(self._world)
                raise DeviceError(f"NCCL failed: {cause}", cure=self.cure)
            time.sleep(0.0001)
        self._stream.finish()
        spans = (self._events[2 * n : 2 * n + 2] for n in range(samples))
        return [self._driver.call("EventElapsedTime", *span) / 1000 for span in spans]

    def python_ping_pong(self, size: int, trips: int, samples: int, peer: int, leads: bool) -> None:
        signature = ctypes.CFUNCTYPE(c_int, c_void_p, c_size_t, c_int, c_int, c_void_p, c_void_p)
        world, stream = self["world"], self["stream"]

        def caller(name: str) -> Callable[[int, int], None]:
            function = signature(self[name])

            def call(address: int, count: int) -> None:
                if code := function(address, count, _UINT8, peer, world, stream):
                    raise DeviceError(f"{name} failed: {self.explain(code)}", cure=self.cure)

            return call

        send, receive = caller("ncclSend"), caller("ncclRecv")
        outs = self.slots("outbox", size, trips + leads, samples)
        ins = self.slots("inbox", size, trips + 1 - leads, samples)
        for sample, (sent, received) in enumerate(zip(outs, ins, strict=True)):
            (receive if leads else send)(self["notes"], 1)
            if not leads:
                receive(received[0], size)
            self._driver.call("EventRecord", self._events[2 * sample], self._stream.handle)
            for out, back in zip(sent, received[1 - leads :], strict=False):
                send(out, size)
                receive(back, size)
            self._driver.call("EventRecord", self._events[2 * sample + 1], self._stream.handle)
            if leads:
                send(sent[-1], size)

    def close(self) -> None:
        self._checked("CommDestroy", self._world)
