"""The manual says what the product does. Run this file to write docs/findings.md again."""

import re

import nodeproof.api  # noqa: F401
from nodeproof.judge.rules import KINDS
from support.paths import ROOT

FINDINGS = ROOT / "docs" / "findings.md"
HEAD = """# Findings

A finding has a stable code, a message with the evidence, and an action. The worst severity gives
the verdict: `fail`, then `incomplete`, then `warn`. `info` changes nothing.

This table is made from the rules, by `PYTHONPATH=tests python tests/project/test_docs.py`.

| code | severity | meaning | action |
|---|---|---|---|
"""


def every_kind():
    return {kind for kinds in KINDS.values() for kind in kinds}


def findings_page():
    kinds = sorted(every_kind(), key=lambda kind: (kind.code, kind.severity, kind.meaning))
    rows = (f"| `{k.code}` | {k.severity} | {k.meaning} | {k.action} |\n" for k in kinds)
    return HEAD + "".join(rows)


def test_the_findings_page_lists_every_rule():
    assert FINDINGS.read_text() == findings_page()


def test_every_link_leads_to_a_file_and_the_readme_lists_every_page():
    pages = sorted((ROOT / "docs").glob("*.md"))
    for page in [ROOT / "README.md", *pages]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in pages if f"(docs/{page.name})" not in readme] == []


def test_each_benchmark_has_its_table_and_make_bench_replaces_only_that(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    import regenerate

    page = regenerate.PAGE.read_text()
    assert sorted(re.findall(r"<!-- (\S+) -->\n\|", page)) == sorted(regenerate.BENCHMARKS)

    start = "from harness import Table\ntable = Table('new')\ntable.row('time', 3, 's', most=2)\n"
    (tmp_path / "missed.py").write_text(start + "table.finish()")
    (tmp_path / "broken.py").write_text(start + "1 / 0")
    (tmp_path / "page.md").write_text(
        "".join(f"<!-- {name} -->\n| old |\n\n" for name in ("missed", "broken", "unfit"))
    )
    scripts = {name: (f"{tmp_path}/{name}.py", "") for name in ("missed", "broken")}
    monkeypatch.setattr(regenerate, "BENCHMARKS", scripts | {"unfit": ("", "no_such_program")})
    monkeypatch.setattr(regenerate, "PAGE", tmp_path / "page.md")
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "benchmarks"), prepend=":")
    assert regenerate.main([]) == 1
    first, *rest = (tmp_path / "page.md").read_text().strip().split("\n\n")
    assert first.endswith("| time | 3 s |  | <= 2 s, **MISSED** |") and "old" not in first
    assert [part.partition("\n")[2] for part in rest] == ["| old |"] * 2


if __name__ == "__main__":
    FINDINGS.write_text(findings_page())
