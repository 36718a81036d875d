"""A limits file is taken whole or refused, and is refused quickly."""

import pytest

import nodeproof
from support.paths import RECORDED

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


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a." * 2000 + "a = 1", "16 dotted parts"),
        ("[" + "a . " * 2000 + "a]", "16 dotted parts"),
        ("[[" + '"\\"".' * 2000 + "a]]", "16 dotted parts"),
        ("gpus = {" + "'='." * 2000 + "a = 1}", "16 dotted parts"),
        ("".join(f"k{n}.a.a.a.a.a.a.a = 1\n" for n in range(10_000)), "65,536 dots"),
        ("gpus = " + "[" * 5000, "nested too deeply"),
        ("[severity." + "a" * 100_000 + "]\nb = {}", "unknown code"),
    ],
    ids=["key", "header", "array", "inline", "many", "deep", "long"],
)
def test_what_would_take_long_to_parse_is_refused(tmp_path, text, cause):
    with pytest.raises(nodeproof.UsageError, match=cause):
        judged_by(tmp_path, text)


@pytest.mark.parametrize(
    "text",
    [
        *(LIMIT + f"params = {{ test = {value} }}" for value in ("nan", "-inf", "1e999", 2**64)),
        LIMIT + f"params = {{ test = 0x{'f' * 5000} }}",
        f"gpus = {10**400}",
        f"ib_ports = {2**63}",
    ],
    ids=range(7),
)
def test_a_number_that_a_report_could_not_keep_is_refused(tmp_path, text):
    with pytest.raises(nodeproof.UsageError, match=r"finite|64 bits"):
        judged_by(tmp_path, text)
