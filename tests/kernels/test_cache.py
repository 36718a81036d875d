import os
import tempfile

import pytest

from nodeproof.kernels.cache import cached, private_folder
from support.commands import SMALL_MEMTEST, run


class Compiler:
    calls = 0

    def __call__(self):
        self.calls += 1
        return b"machine code"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("NODEPROOF_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_source_target_and_compiler_are_the_key(folder):
    compiler = Compiler()
    for key in ["abc", "abc", "xbc", "axc", "abx", "abc"]:
        assert cached(compiler, *key) == b"machine code"
    assert compiler.calls == 4


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-1], lambda old: old[::-1]])
def test_a_damaged_entry_is_compiled_again_and_mended(folder, damage):
    compiler = Compiler()
    cached(compiler, *"abc")
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert cached(compiler, *"abc") == cached(compiler, *"abc") == b"machine code"
    assert compiler.calls == 2


def test_a_folder_that_cannot_be_made_only_costs_time(folder):
    folder.write_text("a file is in the way")
    assert cached(Compiler(), *"abc") == b"machine code"


def test_code_owned_by_another_user_is_never_run(folder, monkeypatch):
    someone_else = os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: someone_else)
    compiler = Compiler()
    cached(compiler, *"abc")
    cached(compiler, *"abc")
    assert compiler.calls == 2


def test_a_drivers_cache_needs_no_temporary_folder(folder, monkeypatch):
    def full_disk():
        raise FileNotFoundError("No usable temporary directory")

    monkeypatch.setattr(tempfile, "gettempdir", full_disk)
    folder.write_text("a file is in the way")
    assert private_folder("pocl") is None
    folder.unlink()
    assert private_folder("pocl").parent == folder


@pytest.mark.slow
def test_a_damaged_cache_neither_fails_a_node_nor_hides_a_fault(tmp_path):
    environment = {"NODEPROOF_CACHE_DIR": str(tmp_path)}
    assert run(*SMALL_MEMTEST, env=environment).returncode == 0
    whole = {entry: entry.read_bytes() for entry in tmp_path.iterdir()}
    contents = list(whole.values())
    assert len(set(contents)) > 1
    zeroed = [content[:200] + bytes(len(content) - 200) for content in contents]
    swapped = contents[1:] + contents[:1]
    for damaged, flips in ((zeroed, 0), (swapped, 1)):
        for entry, content in zip(whole, damaged, strict=True):
            entry.write_bytes(content)
        assert run(*SMALL_MEMTEST, "--inject", flips, env=environment).returncode == flips
