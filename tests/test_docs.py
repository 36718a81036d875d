"""The manual says what the product does. Run this file to write docs/findings.md again."""

import re
from pathlib import Path

from nodeproof import judge

ROOT = Path(__file__).parents[1]
FINDINGS = ROOT / "docs" / "findings.md"
HEAD = """# Findings

A finding has a stable code, a message with the evidence, and an action. The worst severity gives
the verdict: `fail`, then `incomplete`, then `warn`. `info` changes nothing.

This table is made from the rules, by `python tests/test_docs.py`.

| code | severity | meaning | action |
|---|---|---|---|
"""


def findings_page():
    kinds = sorted(judge.every_kind(), key=lambda kind: (kind.code, kind.severity, kind.meaning))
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


if __name__ == "__main__":
    FINDINGS.write_text(findings_page())
