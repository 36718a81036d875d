"""The kernel's wording: which lines are events, and which show a file to be a kernel log.

Each event pattern begins with a literal, which the regex engine finds quickly, and captures only
what tells events apart, so that repeats are counted without a step of Python for each.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from nodeproof.model.kernel_log import NVLINK_XIDS, RECOVERY_XID, EventKind

# No pattern looks further than this from where it starts.
REACH = 2048


class Key(NamedTuple):
    kind: EventKind
    address: str | None = None
    number: int | None = None
    is_grave: bool = False
    detail: str = ""


class Rule(NamedTuple):
    # A block that lacks one of these is not searched.
    needles: tuple[bytes, ...]
    pattern: re.Pattern[bytes]
    # Takes the pattern's two groups.
    key: Callable[[bytes, bytes], Key | None]


_PCI = rb"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}(?:\.[0-7])?"
_ADDRESS = re.compile(_PCI)


@lru_cache(maxsize=1024)
def _address(text: bytes) -> str | None:
    if not (match := _ADDRESS.search(text)):
        return None
    domain, bus, device = match[0].decode().lower().split(":")
    return f"{int(domain, 16):04x}:{bus}:{device if '.' in device else device + '.0'}"


def _xid(head: bytes, remark: bytes) -> Key:
    place, _, digits = head.partition(b"): ")
    number = int(digits)
    if number == RECOVERY_XID:
        action = remark.partition(b"(")[2].decode()
        return Key("xid", _address(place), number, action != "None", action)
    return Key("xid", _address(place), number, number in NVLINK_XIDS and remark == b"Fatal")


def _sxid(head: bytes, remark: bytes) -> Key:
    place, _, digits = head.partition(b"): ")
    return Key("sxid", _address(place), int(digits), bool(remark))


def _amd_ras(place: bytes, text: bytes) -> Key | None:
    if text.startswith(b"0 "):
        return None
    # A deferred error is an uncorrectable one whose data nothing has used yet.
    return Key("amd_ras", _address(place), is_grave=text.endswith((b"uncorrectable", b"deferred")))


def _rule(
    needles: tuple[bytes, ...], pattern: bytes, key: Callable[[bytes, bytes], Key | None]
) -> Rule:
    return Rule(needles, re.compile(pattern), key)


_AMDGPU = rb"amdgpu(?: (" + _PCI + rb"):|:|\]\])"
_UNCORRECTED = (
    # Firmware's record of a corrected error says "Uncorrected: false".
    rb"Uncorrect(?:ed|able)(?!: false)|System Fatal"
    # Only a panic gives its reason.
    rb"|Machine check: "
    rb"|(?:event severity|Error \d{1,3}, type): (?:fatal|recoverable)"
    # Bit 61 of a bank's status says uncorrected.
    rb"|CPU \d{1,5}: Machine Check(?: Exception)?: \w{1,16} Bank \d{1,3}: [abef][0-9a-f]{15}"
    rb"|CPU:\d{1,5} \([\w:]{1,16}\) MC\d{1,3}_STATUS\[[\w-]{1,4}\|UE\|"
)

RULES = (
    _rule(
        (b"NVRM: ",),
        rb"NVRM: Xid \(([^)\n]{1,64}\): \d{1,9})"
        rb"(?:(?<= 1(?:4[4-9]|5[04]))"
        rb"(?=[^\n]{0,240} (Fatal\b|Non-?fatal|to 0x\w{1,8} \([\w +-]{1,48}))|)",
        _xid,
    ),
    _rule(
        (b"NVRM: ", b"fallen off the bus"),
        rb"NVRM: (?:(?:The NVIDIA )?GPU (?:at )?(?:PCI:)?(" + _PCI + rb")"
        # At probe time the driver spreads the sentence over three lines.
        rb"(?::? (?:GPU )?has |(?s:.{0,300}?)installed in this system has(?s:.{1,160}?))"
        rb"|GPU has |)fallen off the bus()",
        lambda place, _: Key("off_bus", _address(place)),
    ),
    _rule(
        (b"NVRM: ", b"RmInitAdapter failed"),
        rb"NVRM: (?:GPU ?\d{0,3} ?(" + _PCI + rb"): )?RmInitAdapter failed()",
        lambda place, _: Key("init_failed", _address(place)),
    ),
    _rule(
        (b"SXid (PCI:",),
        rb"SXid \(PCI:([^)\n]{1,64}\): \d{1,9})(, (?:Fatal|Severity [1-9]))?",
        _sxid,
    ),
    _rule(
        (b"amdgpu", b" hardware error"),
        # No space follows an event's number, as in "{3}".
        _AMDGPU + rb"[^\n]{0,120}?[ }]"
        rb"((?:\d{1,20} (?:new )?)?(?:(?:un)?correctable|deferred)) hardware error",
        _amd_ras,
    ),
    _rule(
        (b"amdgpu", b"[Hardware error]"),
        _AMDGPU + rb"[^\n]{0,32}\[Hardware error\]()",
        lambda place, _: Key("amd_ras", _address(place)),
    ),
    _rule(
        (b"amdgpu",),
        _AMDGPU + rb"[^\n]{0,64} (?:ring [\w.]{1,32} timeout|GPU reset begin)()",
        lambda place, _: Key("amd_hang", _address(place)),
    ),
    _rule(
        (b"EDAC MC",),
        rb"EDAC MC(\d{1,4}): (?:[1-9]\d{0,19} )?([UC])E\b",
        lambda controller, kind: Key("edac", None, int(controller), kind == b"U"),
    ),
    _rule(
        (b"[Hardware Error]",),
        rb"\[Hardware Error\]:? {0,8}(?:(?=(?:" + _UNCORRECTED + rb")"
        rb"(?:(?s:.{0,300})(section_type: memory|Unified Memory Controller))?)(.)|)",
        lambda memory, grave: Key("mce_memory" if memory else "mce", is_grave=bool(grave)),
    ),
    _rule(
        (b"Uncorrected hardware memory error",),
        rb"Uncorrected hardware memory error()()",
        lambda *_: Key("mce_memory", is_grave=True),
    ),
    # Where firmware handles PCIe errors, this one comes as a [Hardware Error].
    _rule(
        (b"PCIe Bus Error: severity=Unc",),
        rb"PCIe Bus Error: severity=Uncorrect(?:ed|able) \(Fatal\)()()",
        lambda *_: Key("mce", is_grave=True),
    ),
)

_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_GPU_ERROR = re.compile(
    rb"(amdgpu(?: " + _PCI + rb")?: (?:\{\d{1,20}\} ?)?)\[Hardware Error\]",
)


def plain(data: bytes) -> bytes:
    """The text as the patterns expect it."""
    if b"\x1b" in data:
        data = _COLOUR.sub(b"", data)
    if b"\r" in data:
        # A last CR may be half of a CRLF.
        data = data.replace(b"\r\n", b"\n")
        data = data[:-1].replace(b"\r", b"\n") + data[-1:]
    if b"amdgpu" in data and b"[Hardware Error]" in data:
        # amdgpu borrows the CPU's tag. A small letter keeps the two apart.
        data = _GPU_ERROR.sub(lambda match: match[1] + b"[Hardware error]", data)
    return data


# Only the kernel's own banner: a program that quotes it must not make a fault look old.
_BOOT = re.compile(
    rb"Linux version (?=\d+\.\d)(?:(?<=;Linux version )|(?<=[\]\d] Linux version )"
    rb"|(?<=kernel: Linux version )|(?<=:notice: Linux version )|(?<=<5>Linux version )"
    # With no prefix, only the next line tells it from the text of /proc/version.
    rb"|(?<![^\n]Linux version )(?=[^\n]{0,512}\nCommand line: ))"
)


def _is_newest_first(data: bytes, banner: int) -> bool:
    """As journalctl -r writes. x86 follows the banner with one line, and Arm leads with another."""
    above = data[max(0, banner - REACH) : banner].split(b"\n")[-2:-1]
    below = data[banner : banner + REACH].split(b"\n")[1:2]
    return b"Command line: " in b"".join(above) or b"Booting Linux on " in b"".join(below)


def last_boot(data: bytes, start: int, end: int) -> int | None:
    if data.find(b"Linux version ", start, end + REACH) < 0:
        return None
    starts = [match.start() for match in _BOOT.finditer(data, start, end + REACH)]
    return next((at for at in starts[::-1] if at < end and not _is_newest_first(data, at)), None)


_FORMS = re.compile(
    rb"^[ \t]{0,8}(?:<\d{1,3}>)?(?:"
    + b"|".join(
        (
            rb"\[ {0,12}\+?\d{1,12}\.\d{3,9}(?: ?< {0,12}\d+\.\d+>)?\](?! \S+ \S+\[\d+\]: )",
            rb"\[< {0,12}\d+\.\d{6}>\] ",
            # dmesg -T, in any language, but not a web server's log; then dmesg -H.
            rb"\[\S{1,12} \S{1,12} +\d{1,2} \d\d:\d\d:\d\d \d{4}(?: <[ \d.]+>)?\] (?!\[\w+\] )",
            rb"\[[^\s\d]{3,12} ?\d{1,2} \d\d:\d\d\] ",
            rb"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d,\d{6}[+-]\d\d:?\d\d ",
            rb"kern *:\w+ *: ",
            rb"\d{1,3},\d+,\d+,[-c+][^;\n]{0,64};",
            rb"[^\n]{0,48}\d[:.]\d\d[^\n]{0,100} kernel: ",
            rb"_TRANSPORT=kernel",
            # With no prefix at all, only the wording tells.
            rb"Linux version \d|NVRM: |ACPI: |EDAC \w+: |audit: type=|usb \d+-[\d.]+: ",
            rb"nvidia-(?:nvswitch|nvlink|modeset|uvm|peermem)\d*[: ]|\w+: port \d+\(\S+\) entered ",
            rb"[\w-]{1,32} " + _PCI + rb"(?: \w+)?: ",
        )
    )
    + rb")",
    re.MULTILINE,
)


def is_kernel_log(data: bytes) -> bool:
    """Tries a block's first lines, and any that syslog marks: trying every line is too slow."""
    if _FORMS.search(data, 0, 2**15):
        return True
    at = data.find(b" kernel: ")
    return at >= 0 and bool(_FORMS.search(data, max(0, at - 160), at + 16))
