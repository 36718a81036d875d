"""A clock that stands still while this process is suspended. Time under test is told by it."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

_TICK_S = 0.05
# A frozen cgroup or a paused virtual machine sends no signal, and shows only as a longer silence.
_LEAST_PAUSE_S = 0.5

_lock = threading.Lock()
_paused_s = 0.0
# When the process was last seen to run. None while nothing watches.
_seen: float | None = None
_hears_sigcont = False


def now() -> float:
    global _paused_s, _seen
    with _lock:
        real = time.monotonic()
        if _seen is not None:
            was_stopped = _hears_sigcont and signal.sigtimedwait([signal.SIGCONT], 0)
            if was_stopped or real - _seen > _LEAST_PAUSE_S:
                real = time.monotonic()  # The stop may have come after the first reading.
                _paused_s += real - _seen
            _seen = real
        return real - _paused_s


def paused_s() -> float:
    """In all. If it has changed, a timing that was taken meanwhile means nothing."""
    now()
    return _paused_s


@contextmanager
def waiting() -> Iterator[None]:
    """For a wait that is normally too short to matter, as for a parent to empty a pipe."""
    global _paused_s
    began = now()
    yield
    if (waited_s := now() - began) > _TICK_S:
        with _lock:
            _paused_s += waited_s


@contextmanager
def watching(owns_signals: bool = False) -> Iterator[None]:
    """A process that has no other thread yet can block SIGCONT, and so see even a short stop."""
    global _seen, _hears_sigcont
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_TICK_S):
            now()

    if owns_signals:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCONT])
    _seen, _hears_sigcont = time.monotonic(), owns_signals
    threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        with _lock:
            _seen = None
