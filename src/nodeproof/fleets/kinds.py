"""The kinds of finding that only a fleet can have."""

from nodeproof.judge.kinds import Kind

OUTLIER = Kind(
    "fleet.outlier",
    "warn",
    "A node is slower than its peers. A steady rate over 30% low on an idle device fails.",
    "Run it again when idle. If it stays slow, check its cooling, clocks, slots and BIOS settings.",
)
SLOW_PAIR = Kind(
    "fleet.slow_pair",
    "warn",
    "Two sound hosts are over 25% slower with each other than the median pair.",
    "Check the switches and cables on the route between them.",
)
DIFFERS = Kind(
    "fleet.differs",
    "warn",
    "A node has less memory, or fewer cores, GPUs or active ports, than like nodes.",
    "Compare its parts and BIOS settings with a sound node's, and reseat what is missing.",
)
VERSION = Kind(
    "fleet.version", "info", "A node's driver, VBIOS or kernel is not that of most like nodes."
)
MISSING = Kind(
    "fleet.missing",
    "incomplete",
    "A node that was expected left no report.",
    "See whether it is up, and read its job's output.",
)
UNREADABLE = Kind(
    "fleet.unreadable",
    "incomplete",
    "A file is cut off, or is not a report.",
    "Test that node again, or move the file away.",
)
OWN_VERDICT = Kind(
    "fleet.own_verdict",
    "incomplete",
    "A report did not pass, and holds no finding to say why. It keeps its own verdict.",
    "Read that report.",
)
NOT_CLEARED = Kind(
    "fleet.not_cleared",
    "info",
    "An earlier failure stands, since no later run was as deep.",
    "Repeat the run that failed.",
)
TOO_FEW = Kind("fleet.too_few", "info", "Fewer than 3 nodes are alike, so none was compared.")
UNLISTED = Kind("fleet.unlisted", "info", "A bad node's name cannot be put in a Slurm host list.")
