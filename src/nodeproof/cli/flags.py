"""The flags that commands share. Values stay text here, for the parsers of the Python API."""

from typing import Annotated, Any

import typer


def option(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False)


Device = Annotated[
    list[str] | None,
    option(
        "--device",
        "NAME",
        "host, cuda, hip, opencl, or one such as cuda:0; repeated or comma-separated. "
        "Default: NODEPROOF_DEVICES, or else every GPU.",
    ),
]
Json = Annotated[
    str | None,
    option("--json", "FILE", "Write JSON here; - is stdout, {host} becomes the host's name."),
]
Html = Annotated[
    str | None, option("--html", "FILE", "Write one self-contained page here, as for --json.")
]
Seed = Annotated[str | None, option("--seed", "N", "Repeat the data of the run with this seed.")]
Timeout = Annotated[
    str, option("--timeout", "DURATION", "The longest a worker may make no progress. Default: 60s.")
]
Quiet = Annotated[bool, option("--quiet", None, "Print one line: verdict, code, device.")]
Strict = Annotated[bool, option("--strict", None, "Let a warning fail the node.")]
Limits = Annotated[
    str | None, option("--limits", "FILE", "Judge by the site's limits in this TOML file too.")
]
