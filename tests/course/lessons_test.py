#!/usr/bin/python3
"""Runs everything in programs/, and each lesson's things to try.

A paragraph that starts with "# Try:" may hold "change `A` to `B`", "`--options`" and "`spmdrun plan`". Its verdict must
be a mismatch or a refusal if it uses that word, and otherwise a pass; it gives a warning only if it says so.

A comment beside a step or an input that has the form "1 2 | 3 4 | nothing" or "1 2 on every rank" must be what the
ranks hold there. In a loop, it is about the first iteration.
"""

import json
import os
import re
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

SPMDRUN = os.path.abspath("spmdrun")
FULL_SWEEP = "FULL_SWEEP" in os.environ
LESSONS = sorted(Path("programs").glob("*/[0-9][0-9]_*.yaml"), key=lambda path: path.name)
COURSE = [Path("programs/first.yaml"), *LESSONS]
MENDED = sorted(Path("programs/pitfalls").glob("*_mended.yaml"))
WRONG = sorted(set(Path("programs/pitfalls").glob("*.yaml")) - set(MENDED))
SHORTENED = ["programs/training", "programs/planning", "--set", "STEPS=3"]
VALUES_BY_RANK = re.compile(r" +(?:- )?(\w+):.*  # ((?:[-\d.;| ]|nothing|empty)+?)( on every rank)?")


def spmdrun(*arguments, **options):
    return subprocess.run([SPMDRUN, *map(str, arguments)], capture_output=True, text=True, check=False, **options)


def local_values(name: str, lines: list[str]) -> list[list[float] | None]:
    """What each rank holds of `name` after these first lines of a program."""
    # The loops that are still open at the last line stop after their first iteration.
    open_loop = r"^( *)- repeat: .*(?=(\n\1 .*)*\Z)"
    program = re.sub(open_loop, r"\1- repeat: 1", "\n".join(lines), flags=re.MULTILINE)

    def outputs_with(ending: str) -> Any:
        result = spmdrun("-", "--no-verify", "--show", "--json", "-", input=f"{program}\n{ending}\n")
        return json.loads(result.stdout)["outputs"]

    # A partial output is refused unless its placement is stated.
    outputs = outputs_with(f"outputs: [{name}]") or outputs_with(f"expect: {{{name}: {{placement: partial}}}}")
    return [local and [round(value, 4) for value in local["values"]] for local in outputs[0]["pieces"]]


def values_in(comment: str) -> list[list[float] | None]:
    return [
        None if "nothing" in local else [float(number) for number in re.findall(r"[-\d.]+", local)]
        for local in comment.split("|")
    ]


class Programs(unittest.TestCase):
    def passes(self, *arguments):
        result = spmdrun("test", *arguments)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_all_as_written(self):
        self.passes(*(["programs"] if FULL_SWEEP else [*SHORTENED, *COURSE, *MENDED, *WRONG]))

    def test_on_other_meshes(self):
        meshes = ["row=3,col=3", "dp=3,tp=1,pp=3", "node=3,gpu=2"]
        meshes = [word for mesh in meshes for word in ("--mesh", mesh)]
        self.passes(*COURSE, *MENDED, "--ranks", "1,2" if FULL_SWEEP else "3", *meshes)
        if FULL_SWEEP:  # on one rank, most pitfalls are no mistake
            self.passes(*SHORTENED, *COURSE, *MENDED, *WRONG, "--ranks", "3,8")
            self.passes("programs/compression", "--ranks", "3")

    def test_right_ones_give_no_warning(self):
        for test in json.loads(spmdrun("test", *COURSE, *MENDED, "--json", "-").stdout)["tests"]:
            self.assertEqual(test["report"]["diagnostics"], [], test["name"])

    def test_lessons_are_numbered_in_order(self):
        self.assertEqual([int(path.name[:2]) for path in LESSONS], list(range(1, len(LESSONS) + 1)))

    def test_each_pitfall_has_a_fixed_version(self):
        self.assertGreaterEqual(len(WRONG), 15)
        self.assertEqual({path.stem + "_mended" for path in WRONG}, {path.stem for path in MENDED})
        for path in WRONG:
            self.assertRegex(path.read_text(), r"\nexpect_verdict: (mismatch|refused\nexpect_error: )", path)
        for path in MENDED:
            self.assertTrue(path.read_text().startswith("# Fixed: "), path)

    def test_values_in_comments(self) -> None:
        checked = 0
        for path in COURSE:
            lines = path.read_text().splitlines()
            first_step = lines.index("steps:")
            for i, line in enumerate(lines):
                if found := VALUES_BY_RANK.fullmatch(line):
                    name, comment, is_replicated = found.groups()
                    so_far = lines[: i + 1] if i > first_step else [*lines[:first_step], "steps: []"]
                    with self.subTest(lesson=path.name, line=line):
                        held = local_values(name, so_far)
                        self.assertEqual(held, values_in(comment) * (len(held) if is_replicated else 1))
                    checked += 1
        self.assertGreater(checked, 100)

    def test_things_to_try(self):
        for path in COURSE:
            tries = re.findall(r"^# Try:.*(?:\n#   .*)*", path.read_text(), re.MULTILINE)
            self.assertTrue(tries, path)
            for words in tries if FULL_SWEEP else tries[:1]:
                with self.subTest(lesson=path.name, words=words):
                    self.try_out(path, words.replace("\n#   ", " "))

    def try_out(self, path, words):
        program = re.sub(r"(^| )#.*", "", path.read_text(), flags=re.MULTILINE)
        changes = re.findall(r"change `(.+?)` to `(.+?)`", words)
        options = shlex.split(" ".join(re.findall(r"`(--.+?)`", words)))
        self.assertTrue(changes or options)
        for old, new in changes:
            self.assertEqual(program.count(old), 1, old)
            program = program.replace(old, new)
        command, passed = ("plan", "checked") if "`spmdrun plan`" in words else ("run", "verified")
        with tempfile.TemporaryDirectory() as folder:
            result = spmdrun(command, "-", *options, "--json", "-", input=program, cwd=folder)
        report = json.loads(result.stdout)
        verdict = next((word for word in ("mismatch", "refused") if word in words), passed)
        self.assertEqual(report["verdict"], verdict, result.stderr)
        if verdict == passed:
            self.assertEqual(bool(report["diagnostics"]), "warning" in words, result.stderr)
        if verdict == "refused":
            self.assertNotRegex(
                report["diagnostics"][0]["code"], "^(bad|unknown|needs-quotes)", "a mere slip of syntax"
            )


if __name__ == "__main__":
    unittest.main()
