"""A limits file is taken whole or refused, and is refused quickly."""

from pathlib import Path

import pytest

import nodeproof

RECORDED = Path(__file__).parents[1] / "data" / "h100-standard.json"
LIMIT = '[[limit]]\ncheck = "memtest"\nmeasurement = "bandwidth"\nmin = 1\n'


def judged_by(folder, text):
    (folder / "site.toml").write_text(text)
    return nodeproof.report(RECORDED, limits=folder / "site.toml")


@pytest.mark.parametrize(
    "text",
    [
        LIMIT + "MIN = 0",
        LIMIT + "params = { test = 1, Test = 2 }",
        LIMIT + LIMIT.replace("limit", "LIMIT"),
        "gpus = 8\nGPUs = 1",
        '[severity]\n"xid.94" = "fail"\n"XID.94" = "info"',
        '[severity]\n"xid.94" = "fail"\nxid.94 = "info"',
    ],
)
def test_keys_that_differ_only_in_spelling_are_refused(tmp_path, text):
    with pytest.raises(nodeproof.UsageError, match="given twice"):
        judged_by(tmp_path, text)
