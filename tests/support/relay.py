"""A stand-in for NCCL, which sends host memory over the control channel.

Every rank must take part in each call, so it does for collectives, or for two ranks.
"""

import ctypes

import numpy as np


class Relay:
    library = "Relay"

    def __init__(self, control):
        self._control = control
        self._fields = {"ranks": control.size}

    def set(self, **fields):
        self._fields |= fields

    def __getitem__(self, field):
        return self._fields[field]

    def _outboxes(self, size_bytes):
        return self._control.settle(ctypes.string_at(self["outbox"], size_bytes), list)

    def _collective(self, routine, _count, _kind, out_step, _in_step, chain, samples):
        ranks, slots = self._control.size, chain * samples
        sent = np.frombuffer(b"".join(self._outboxes(slots * out_step)), np.uint8)
        if routine == "loop_all_reduce":
            return sent.view(np.float32).reshape(ranks, -1).sum(axis=0).tobytes()
        if routine == "loop_all_gather":
            return sent.reshape(ranks, slots, -1).swapaxes(0, 1).tobytes()
        ours = sent.reshape(ranks, slots, ranks, -1)[:, :, self._control.rank]
        return ours.swapaxes(0, 1).tobytes()

    def run(self, routine, *arguments):
        if routine == "window":
            size, sends, _, samples, peer, _ = arguments
            arrived = self._outboxes(size * sends * samples)[peer]
        elif routine.startswith("ping_pong"):
            size, trips, samples, peer, leads = arguments
            arrived = self._outboxes(size * (trips + leads) * samples)[peer]
        else:
            arrived = self._collective(routine, *arguments)
        ctypes.memmove(self["inbox"], arrived, len(arrived))

    def seconds(self, samples):
        return [1e-3] * samples

    def close(self):
        pass
