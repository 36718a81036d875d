"""What the checks of ROCm's headers share: their argument, and clang's verdict on C++ claims."""

import argparse
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

TEMPLATES = """
template <class R, class... A> constexpr int arity(R (*)(A...)) { return sizeof...(A); }
template <class R, class... A> R result(R (*)(A...));
template <int N, class R, class... A> __type_pack_element<N, A...> parameter(R (*)(A...));
template <class T> struct Pointee { using type = void; };
template <class T> struct Pointee<T *> { using type = T; };
template <class T> using Target = typename Pointee<T>::type;
"""
_OPTIONS = ("-x", "c++", "-std=c++17", "-fsyntax-only", "-w", "-ferror-limit=0")


class Headers(NamedTuple):
    folder: Path
    clang: str

    def satisfy(self, code: str) -> bool:
        """It prints each claim that does not hold."""
        command = [self.clang, *_OPTIONS, f"-I{self.folder}", "-"]
        done = subprocess.run(command, input=code, text=True, capture_output=True)
        if done.returncode:
            print("\n".join(re.findall(r"error: (.*)", done.stderr)) or done.stderr)
        return not done.returncode


def given_headers(usage: str, needed: str) -> Headers:
    parser = argparse.ArgumentParser(description=usage.partition("\n")[0])
    parser.add_argument("headers", type=Path, metavar="HEADER_DIR", help="ROCm's include folder")
    folder = parser.parse_args().headers
    if not (folder / needed).is_file():
        parser.error(f"{folder} has no {needed}")
    clang = shutil.which("clang-19") or shutil.which("clang") or parser.error("clang is missing")
    return Headers(folder, clang)
