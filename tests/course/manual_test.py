#!/usr/bin/python3
"""Follows each page of the manual as a reader would, in a folder that has only programs/.

A block that starts with "# NAME.yaml" or "# NAME.py" is saved, and a later `diff` block edits that file. In a `console`
block each "$ command" is run at 80 columns, and must print the lines under it, in order. It may print others too.
"..." stands for any text. Rounding differs between machines, so fractions need only be near, and any two with an
exponent count as equal. The commands that need PyTorch are run by tests/python/test_manual.py, and all the others here.
"""

import math
import os
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

PAGES = [Path("README.md"), *sorted(Path("docs").glob("*.md"))]
EXIT_STATUS = {"mismatch": 1, "refused": 2, "inconclusive": 4}


def plain(line):
    return re.sub(r"\d(\.\d+)?e[-+]\d+", "1e-9", " ".join(line.split()))


def matches(shown, printed):
    parts = re.split(r"(\.\.\.|\d+\.\d+)", shown)
    pattern = "".join(
        re.escape(part) if i % 2 == 0 else ".*" if part == "..." else r"([\d.]+)" for i, part in enumerate(parts)
    )
    found = re.fullmatch(pattern, printed)
    wanted = [part for part in parts[1::2] if part != "..."]
    return found and all(
        a == b or math.isclose(float(a), float(b), rel_tol=1e-3) for a, b in zip(wanted, found.groups(), strict=True)
    )


def without_marks(diff, dropped):
    return "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != dropped)


class Manual(unittest.TestCase):
    spmdrun = Path("spmdrun")
    with_pytorch = False
    least_commands = 12

    def test_pages(self):
        self.commands = 0
        for page in PAGES:
            with self.subTest(page=page.name), tempfile.TemporaryDirectory() as folder:
                self.follow(page.read_text(), Path(folder))
        self.assertGreaterEqual(self.commands, self.least_commands)

    def test_links(self):
        for page in PAGES:
            for target in re.findall(r"\]\((?:\.\./)?(programs/[^)#]*)\)", page.read_text()):
                self.assertTrue(Path(target).exists(), f"{page}: {target}")

    def follow(self, page, folder):
        shutil.copytree("programs", folder / "programs")
        saved = None
        for kind, block in re.findall(r"^```(\w*)\n(.*?)^```$", page, re.MULTILINE | re.DOTALL):
            if kind in ("yaml", "python") and (name := re.match(r"# (\w+\.(yaml|py))\n", block)):
                saved = folder / name[1]
                saved.write_text(block)
            elif kind == "diff" and saved:
                old = without_marks(block, "+")
                self.assertEqual(saved.read_text().count(old), 1, old)
                saved.write_text(saved.read_text().replace(old, without_marks(block, "-")))
            elif kind == "console":
                for session in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
                    command, *shown = session.splitlines()
                    if ("spmdrun torch" in command) == self.with_pytorch:
                        self.run_command(command, shown, folder)

    def run_command(self, command, shown, folder):
        path = f"{self.spmdrun.absolute().parent}:{os.environ['PATH']}"
        environment = {**os.environ, "PATH": path, "CUDA_VISIBLE_DEVICES": "", "COLUMNS": "80"}
        result = subprocess.run(
            ["bash", "-c", f"exec 2>&1; {command}"], stdout=subprocess.PIPE, text=True, cwd=folder, env=environment
        )
        context = f"$ {command}\n{result.stdout}"
        verdicts = [line.partition(":")[0] for line in shown]
        if any(re.fullmatch(r"\d+ passed, [1-9]\d* failed", line) for line in shown):
            verdicts.append("mismatch")
        self.assertEqual(result.returncode, max((EXIT_STATUS.get(word, 0) for word in verdicts), default=0), context)
        printed = iter(map(plain, result.stdout.splitlines()))
        for line in map(plain, shown):
            if line not in ("", "..."):
                self.assertTrue(any(matches(line, other) for other in printed), f"no line {line!r} in\n{context}")
        self.commands += 1


if __name__ == "__main__":
    unittest.main()
