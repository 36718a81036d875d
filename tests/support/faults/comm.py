"""Ranks that receive wrong data, die or stop. Most strike just after a timed loop of messages."""

import ctypes
import os

from nodeproof.system import launchers
from support.faults.process import PLACES
from support.planting import assign, fault, wrap

_LOOP, _ = PLACES["message loop"]


def _after_each_loop(action):
    @wrap(_LOOP)
    def spoilt(run, communicator, routine, *arguments):
        run(communicator, routine, *arguments)
        action(communicator, routine, arguments)


@fault
def flip_received_bit(rank, offset=0, routine=None):
    def flip(communicator, ran, _):
        if launchers.rank() == rank and routine in (None, ran):
            ctypes.c_uint8.from_address(communicator["inbox"] + offset).value ^= 1

    _after_each_loop(flip)


@fault
def signal_rank(rank, number, size_bytes=None):
    def strike(_, routine, arguments):
        if launchers.rank() == rank and (size_bytes is None or arguments[0] == size_bytes):
            os.kill(os.getpid(), number)

    _after_each_loop(strike)


@fault
def refuse_host_buffers():
    _after_each_loop(lambda communicator, *_: communicator.set(takes_host=0))


@fault
def shorten_messages():
    """By one byte."""

    @wrap(_LOOP)
    def short(run, communicator, routine, size_bytes, *rest):
        return run(communicator, routine, size_bytes - 1, *rest)


@fault
def small_mpi_counts():
    """MPI's counts end at 1,000, and not at 2^31."""
    assign("nodeproof.checks.comm.mpi.MOST_COUNT", 1000)
    assign("nodeproof.checks.comm.mpi._PIECE_BITS", 10)


@fault
def relay_for_nccl():
    """The ranks meet as they would for NCCL, and then need no GPU."""

    @wrap("nodeproof.checks.comm.job.RankRun._nccl")
    def relay(_, rank):
        from support.relay import Relay

        return Relay(rank._control)


@fault
def no_time_to_measure():
    assign("nodeproof.checks.comm.plan._MPI_MEASURING_S", 1e-9)
