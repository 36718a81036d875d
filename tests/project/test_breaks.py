"""The benchmark of broken detectors follows the source."""

from support.paths import ROOT


def test_each_break_still_applies(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from broken_detectors import BREAKS, PACKAGE

    counts = {one.name: (ROOT / PACKAGE / one.file).read_text().count(one.old) for one in BREAKS}
    assert {name: count for name, count in counts.items() if count != 1} == {}
