"""An output replaces nothing but its own file, and nobody can make it wait for ever."""

import os
from pathlib import Path

from commands import run

RECORDED = Path(__file__).parents[1] / "data" / "h100-standard.json"


def test_a_file_keeps_its_mode_owner_and_group(tmp_path):
    file = tmp_path / "report.json"
    file.write_text("old")
    file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(file, 1234, 5678)
    os.utime(file, (0, 0))
    old = file.stat()
    assert run("report", RECORDED, "--json", file).returncode == 0
    new = file.stat()
    assert (new.st_mode, new.st_uid, new.st_gid) == (old.st_mode, old.st_uid, old.st_gid)
    assert new.st_mtime > 0 and file.read_text() != "old"
