"""Runs clang-tidy on C++ files, in parallel, skipping those that have passed with the same content.

    tidy.py CACHE_FOLDER ACTIONS.json EXECUTION_ROOT FILE...

ACTIONS.json is `bazel aquery`'s list of compilations, which gives each file its definitions and include folders.
"""

import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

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


def own_flags(actions: Path) -> dict[str, list[str]]:
    """Those flags of each compiled file that change what its text means."""
    everything = json.loads(actions.read_text()).get("actions", [])
    joins = (UNITY.search(action["arguments"][-1]) for action in everything if action["mnemonic"] == "Genrule")
    members = {join["output"]: join["sources"].split() for join in joins if join}
    flags = {}
    for words in (action["arguments"] for action in everything if action["mnemonic"] == "CppCompile"):
        kept = [word for word in words if word.startswith("-D") and not word.startswith(("-D_", "-DNDEBUG", "-DFMT_"))]
        for option, folder in zip(words, words[1:], strict=False):
            if option == "-isystem":
                kept += [option, folder]
        source = words[words.index("-c") + 1]
        flags.update(dict.fromkeys(members.get(source, [source]), kept))
    return flags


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


def passes(file: str, flags: list[str], stamp: Path) -> bool:
    command = ["clang-tidy", "--quiet", file, "--", *FLAGS, *flags]
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(f"clang-tidy fails on {file}:\n{result.stdout or result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    cache, actions, execution_root = (Path(word) for word in sys.argv[1:4])
    cache.mkdir(parents=True, exist_ok=True)
    flags = own_flags(actions)
    files = sys.argv[4:]
    if not any("external/cuda" in word for words in flags.values() for word in words):
        needy = [file for file in files if file not in flags and "cuda" in Path(file).parts]
        files = [file for file in files if file not in needy]
        print(f"clang-tidy: leaving out {len(needy)} files that need the CUDA Toolkit")

    tools = tool_versions()
    stamps = {file: cache / content_key(Path(file), flags.get(file, []), tools) for file in files}
    changed = [file for file in files if not stamps[file].exists()]

    def check(file: str) -> bool:
        return passes(file, [located(word, execution_root) for word in flags.get(file, [])], stamps[file])

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, changed)).count(False)
    print(f"clang-tidy: {len(files)} files, {len(files) - len(changed)} unchanged, {failures} with findings")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
