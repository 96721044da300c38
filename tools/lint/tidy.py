"""Runs clang-tidy on C++ files, in parallel, skipping those that have passed with the same content.

    tidy.py CACHE_FOLDER ACTIONS.json EXECUTION_ROOT FILE...

ACTIONS.json is `bazel aquery`'s list of compilations, which gives each file its definitions and include folders. Files
that the build compiles as one are checked as one too, since most of the time goes on the headers that they share.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

FLAGS = [
    *["-std=c++20", "-I.", "-Wall", "-Wextra", "-Werror", "-Wno-missing-field-initializers", "-Wno-missing-braces"],
    # At its full depth, the analyzer takes several times as long as all the other checks.
    *["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow,max-nodes=10000"],
    # Most of a file's text is the standard library's templates. This parses only those that the file uses.
    "-fdelayed-template-parsing",
]
LIBRARIES = ["libstdc++-12-dev", "doctest-dev", "libcli11-dev", "libfmt-dev", "libyaml-cpp-dev", "nlohmann-json3-dev"]
LIBRARIES += ["libcereal-dev", "libdnnl-dev", "libicu-dev", "libmpich-dev", "libopenmpi-dev", "libutf8proc-dev"]
INCLUDE = re.compile(rb'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
# The command with which tools/build/cc.bzl joins a target's files.
UNITY = re.compile(r"for file in (?P<sources>[^;]+);.*> (?P<output>\S+\.unity\.cc)")


class Compilation(NamedTuple):
    source: str
    flags: list[str]  # those that change what the text means


def compilations(actions: Path) -> dict[str, Compilation]:
    """The compilation that each file is a part of."""
    everything = json.loads(actions.read_text()).get("actions", [])
    joins = (UNITY.search(action["arguments"][-1]) for action in everything if action["mnemonic"] == "Genrule")
    members = {join["output"]: join["sources"].split() for join in joins if join}
    found = {}
    for words in (action["arguments"] for action in everything if action["mnemonic"] == "CppCompile"):
        kept = [word for word in words if word.startswith("-D") and not word.startswith(("-D_", "-DNDEBUG", "-DFMT_"))]
        for option, folder in zip(words, words[1:], strict=False):
            if option == "-isystem":
                kept += [option, folder]
        source = words[words.index("-c") + 1]
        found.update(dict.fromkeys(members.get(source, [source]), Compilation(source, kept)))
    return found


@functools.cache
def included_by(file: Path) -> list[Path]:
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    return [path for name in names for path in (Path(name), file.parent / name) if path.is_file()]


def content_key(file: Path, flags: list[str], tools: bytes) -> str:
    """Covers the project's headers that the file reaches, and nothing about where the checkout is."""
    reached = {file}
    pending = [file]
    while pending:
        new = set(included_by(pending.pop())) - reached
        reached |= new
        pending += new
    digest = hashlib.sha256(tools + repr(FLAGS + flags).encode())
    for path in sorted(reached):
        digest.update(str(path).encode() + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def tool_versions() -> bytes:
    tidy = subprocess.run(["clang-tidy", "--version"], capture_output=True, check=True).stdout
    packages = subprocess.run(f"dpkg-query --show {' '.join(LIBRARIES)}", shell=True, capture_output=True, check=False)
    # The lines after the first name the processor.
    return tidy.splitlines()[0] + packages.stdout + Path(".clang-tidy").read_bytes()


def located(word: str, execution_root: Path) -> str:
    if word.startswith("external/"):
        return str(execution_root.parent.parent / word)
    return str(execution_root / word) if word.startswith("bazel-out/") else word


def passes(files: list[str], flags: list[str]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        # Clang's analyzer looks into the files that a main file includes only if that has this name.
        joined = Path(folder) / "UnifiedSource.cc"
        joined.write_text("".join(f'#include "{file}"\n' for file in files))
        command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", str(joined) if len(files) > 1 else files[0]]
        result = subprocess.run(
            [*command, "--", *FLAGS, *flags], capture_output=True, text=True, errors="replace", check=False
        )
    if result.returncode != 0:
        print(f"clang-tidy has findings:\n{result.stdout or result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    cache, actions, execution_root = (Path(word) for word in sys.argv[1:4])
    cache.mkdir(parents=True, exist_ok=True)
    compiled = compilations(actions)
    files = sys.argv[4:]
    if not any("external/cuda" in word for compilation in compiled.values() for word in compilation.flags):
        needy = [file for file in files if file not in compiled and "cuda" in Path(file).parts]
        files = [file for file in files if file not in needy]
        print(f"clang-tidy: leaving out {len(needy)} files that need the CUDA Toolkit")
    for file in files:
        compiled.setdefault(file, Compilation(file, []))

    tools = tool_versions()
    stamps = {file: cache / content_key(Path(file), compiled[file].flags, tools) for file in files}
    changed = [file for file in files if not stamps[file].exists()]
    groups: dict[str, list[str]] = {}
    for file in changed:
        groups.setdefault(compiled[file].source, []).append(file)

    def check(group: list[str]) -> bool:
        if not passes(group, [located(word, execution_root) for word in compiled[group[0]].flags]):
            return False
        for file in group:
            stamps[file].touch()
        return True

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, sorted(groups.values(), key=len, reverse=True))).count(False)
    print(f"clang-tidy: {len(files)} files, {len(files) - len(changed)} unchanged; {failures} targets with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
