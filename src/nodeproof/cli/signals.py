"""Signals that would end the process. They are caught from the start, so that it ends in order."""

import os
import signal
from collections.abc import Callable

# Not those of a faulty instruction, such as SIGSEGV: after a handler it would only fault again.
_NAMES = "HUP INT QUIT ABRT USR1 USR2 ALRM TERM STKFLT XCPU VTALRM PROF IO PWR"
_NAMED = {getattr(signal, f"SIG{name}"): f"SIG{name}" for name in _NAMES.split()}
_ENDING = (*_NAMED, *range(signal.SIGRTMIN, signal.SIGRTMAX + 1))

_INCOMPLETE = 3

_caught: list[str] = []
# Until a command takes charge of the signals.
_is_starting = True


def any_caught() -> bool:
    return bool(_caught)


def any_unanswered() -> bool:
    return _is_starting and any_caught()


def react(reaction: Callable[[str], None]) -> None:
    """From now on each signal's name goes to `reaction`, as does that of one which came before."""

    def handle(number: int, frame: object) -> None:
        _caught.append(_NAMED.get(number, f"signal {number}"))
        reaction(_caught[-1])

    for number in _ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
            signal.signal(number, handle)
    if _caught:
        reaction(_caught[-1])


def hold() -> None:
    """Only notes them, since an exception within an import may be lost or turn into another."""

    def note(name: str) -> None:
        # An import from a dead file server never ends, so a second Ctrl-C does not wait for it.
        if _is_starting and _caught.count("SIGINT") > 1:
            os._exit(_INCOMPLETE)

    react(note)


def interrupt() -> None:
    """For work that has no report to finish: each signal acts as Ctrl-C, as does a held one."""
    global _is_starting
    _is_starting = False

    def leave(name: str) -> None:
        hold()  # A second signal must not break into the way out.
        raise KeyboardInterrupt

    react(leave)


def ignore() -> None:
    """For the last moments, in which Python has already taken its handlers away."""
    for number in _ENDING:
        signal.signal(number, signal.SIG_IGN)
