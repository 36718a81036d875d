"""How a fault reaches the processes of a real command.

The test names its faults in the environment, and `sitecustomize` calls `start` in each process. A
fault replaces a name of nodeproof's only once its module is imported, so no process loads more than
it would have. Each process notes in a log what it did, and the `plant` fixture reads that.

Every child process imports this module, so it imports little.
"""

import os
import sys
from functools import partial, reduce, wraps
from importlib import import_module
from importlib.machinery import PathFinder

FAULTS = "NODEPROOF_TEST_FAULTS"
LOG = "NODEPROOF_TEST_FAULT_LOG"
PRELUDE = "NODEPROOF_TEST_PRELUDE"
GROUP = "NODEPROOF_TEST_GROUP"
WORKER = "nodeproof.runner.worker"
SOCKET_PREFIX = "nodeproof.runner.concurrent_runs.SOCKET_PREFIX"

_SUPPORT = __file__.rpartition("/")[0]
_BROKEN_FAULT_EXIT = 70
# Pairs of a dotted name and its change, whose module is not imported yet.
_pending = []


def fault(function):
    """A call in a test only describes the fault, for `plant`. The body runs in each child."""

    @wraps(function)
    def described(*arguments, **keywords):
        return function.__module__, function.__name__, arguments, keywords

    return described


def change(target, make):
    """Replaces what has this dotted name by `make(old)`."""
    _note("wanted", target)
    _pending.append((target, make))
    package = target.partition(".")[0]
    if package != "nodeproof":
        import_module(package)
    for name in [name for name in sys.modules if target.startswith(f"{name}.")]:
        _apply_pending(sys.modules[name])


def assign(target, value):
    change(target, lambda _: value)


def wrap(target):
    """The decorated function is called in the target's place, with the real one first."""

    def decorate(function):
        def make(real):
            def wrapper(*arguments, **keywords):
                try:
                    return function(real, *arguments, **keywords)
                except (AttributeError, KeyError, TypeError) as error:
                    # A worker that died of a stale fault would look like one that the fault killed.
                    if _raised_in(error).startswith(_SUPPORT):
                        _give_up(target, error)
                    raise

            return wrapper

        change(target, make)

    return decorate


def _raised_in(error):
    trace = error.__traceback__
    while trace.tb_next:
        trace = trace.tb_next
    return trace.tb_frame.f_code.co_filename


def _note(kind, text):
    if path := os.environ.get(LOG):
        with open(path, "a") as log:  # noqa: PTH123
            log.write(f"{kind} {text}\n")


def _give_up(what, error):
    """Python would only print an error of sitecustomize's, and go on."""
    _note("broken", f"{what}: {error!r}")
    print(f"cannot plant {what}: {error!r}", file=sys.stderr, flush=True)
    os._exit(_BROKEN_FAULT_EXIT)


def _path_in(module, target):
    """The attributes that lead from the module to the target, unless it lies in another module."""
    if not target.startswith(f"{module.__name__}."):
        return None
    path = target.removeprefix(f"{module.__name__}.").split(".")
    folders = vars(module).get("__path__")
    return None if folders and PathFinder.find_spec(path[0], folders) else path


def _apply_pending(module):
    for target, make in list(_pending):
        if not (path := _path_in(module, target)):
            continue
        _pending.remove((target, make))
        try:
            owner = reduce(getattr, path[:-1], module)
            setattr(owner, path[-1], make(getattr(owner, path[-1])))
        except Exception as error:
            _give_up(target, error)
        _note("changed", target)


def _load_and_change(load, module):
    load(module)
    _apply_pending(module)


class _ImportHook:
    def find_spec(self, name, path, module=None):
        if not any(target.startswith(f"{name}.") for target, _ in _pending):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and spec.loader:
            spec.loader.exec_module = partial(_load_and_change, spec.loader.exec_module)
        return spec


def import_targets():
    """Makes every change now, for a test of faults whose hardware is not here."""
    from pkgutil import resolve_name

    for target, _ in list(_pending):
        resolve_name(target)


def _plant(described):
    import json

    for module, name, arguments, keywords in json.loads(described):
        getattr(import_module(module), name).__wrapped__(*arguments, **keywords)
    _note("started", described)


def start():
    sys.meta_path.insert(0, _ImportHook())
    if group := os.environ.get(GROUP):
        # Not noted as wanted: most processes never look for other runs.
        _pending.append((SOCKET_PREFIX, lambda _: group))
    try:
        if prelude := os.environ.get(PRELUDE):
            import runpy

            runpy.run_path(prelude)
        if described := os.environ.get(FAULTS):
            _plant(described)
    except Exception as error:
        _give_up("the faults", error)
