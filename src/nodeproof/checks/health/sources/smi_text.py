"""A saved `nvidia-smi -q`, freed of what shells and editors add, and cut into GPU blocks."""

import codecs
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from nodeproof.model.errors import UsageError
from nodeproof.model.gpu_state import pci_address
from nodeproof.model.streams import read_whole

MAX_BYTES = 64 * 2**20
ADDRESS = r"([0-9A-Fa-f]{1,8}):([0-9A-Fa-f]{1,2}):([0-9A-Fa-f]{1,2})(?:\.([0-7]))?"

_HEADING = re.compile(rf"GPU {ADDRESS}")
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_SEPARATOR = re.compile(r":(?: |$)")
# As pdsh, clush and `srun --label` put it before every line.
_HOST = re.compile(
    r"^ *([\w.@-]{1,255}:) +(?:=+NVSMI LOG|Attached GPUs|GPU [0-9A-Fa-f]+:|NVIDIA-SMI has failed)",
    re.MULTILINE,
)
# Values that are not the start of a longer one.
_WHOLE = re.compile(r": +(None|Yes|Active|N/A|[Ee]nabled|[Dd]isabled|\d+ MiB|.* driver model)$")

Keys = tuple[str, ...]


@dataclass
class Block:
    """One GPU's lines, each under its headings: `Pending` and `Current` recur."""

    address: str
    # In lower case, as drivers disagree on `Ecc` and `Gpu`.
    entries: list[tuple[Keys, str]] = field(default_factory=list)

    def under(self, *keys: str) -> list[tuple[Keys, str]]:
        depth = len(keys)
        return [(path[depth:], value) for path, value in self.entries if path[:depth] == keys]


def address_of(parts: Iterable[str | None]) -> str:
    return pci_address(*(int(part or "0", 16) for part in parts))


def _decode(content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "ignore")
    return content.decode("utf-8-sig", "replace")


def _without_host(text: str, path: str) -> str:
    hosts = sorted(set(_HOST.findall(text)))
    if len(hosts) > 1:
        raise UsageError(
            f"{path!r} holds the output of {len(hosts)} hosts; save one file for each (dshbak -d)"
        )
    return re.sub(rf"(?m)^ *{re.escape(hosts[0])}", "", text) if hosts else text


def load(path: str, timeout_s: float) -> str:
    try:
        content = read_whole(path, MAX_BYTES, timeout_s)
    except OSError as error:
        raise UsageError(f"cannot read {path!r}: {error.strerror}") from None
    if len(content) > MAX_BYTES:
        raise UsageError(f"{path!r} is not the output of nvidia-smi -q: it is over 64 MiB")
    text = _COLOUR.sub("", _decode(content))
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")
    if not text.strip():
        raise UsageError(f"{path!r} is empty; save the output of nvidia-smi -q in it")
    return _without_host(text.expandtabs(), path)


def _whole_lines(text: str) -> list[str]:
    """A value cut short could read as a fault: `Succ` is not `Success`."""
    *lines, last = text.split("\n")
    is_whole = _WHOLE.search(last.rstrip()[-200:])
    return [*lines, last if is_whole else last.partition(":")[0]]


def blocks(text: str) -> list[Block]:
    found: list[Block] = []
    # The indentation and key of each open heading, from the GPU's own.
    headings: list[tuple[int, str]] = []
    may_end = False
    for line in _whole_lines(text):
        if not (words := line.strip()):
            continue
        indent = len(line) - len(line.lstrip())
        if heading := _HEADING.fullmatch(words):
            found.append(Block(address_of(heading.groups())))
            headings, may_end = [(indent, "")], False
        elif headings and indent > headings[0][0]:
            name, *value = _SEPARATOR.split(words, maxsplit=1)
            key = " ".join(name.lower().split())
            while headings[-1][0] >= indent:
                headings.pop()
            headings.append((indent, key))
            keys = tuple(outer for _, outer in headings[1:])
            found[-1].entries.append((keys, "".join(value).strip()))
            may_end = may_end or keys == ("processes",)
        elif may_end:
            # A prompt or another command. Earlier in a block, it is a stray line from stderr.
            headings = []
    return found
