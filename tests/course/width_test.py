#!/usr/bin/python3
"""Everything that the command prints for people fits the width, and wrapping loses none of its words."""

import fcntl
import os
import pty
import re
import struct
import subprocess
import termios
import unittest
from collections import Counter
from pathlib import Path

SPMDRUN = os.path.abspath("spmdrun")
STRIDE = 1 if "FULL_SWEEP" in os.environ else 8
LESSONS = sorted(map(str, Path("programs").glob("*/[0-9][0-9]_*.yaml")))
PITFALLS = sorted(map(str, Path("programs/pitfalls").glob("*.yaml")))
PROGRAMS = ["programs/first.yaml", *LESSONS, *PITFALLS][::STRIDE]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "NO_COLOR")}
VERDICT = r"(verified|checked|mismatch|refused|inconclusive): "
# Users copy a file's name and a fix's code, so these are never broken.
NEVER_BROKEN = r" *(-->|:::|ok|FAIL)? *\S+/\S+| *\d+ [-+] [^#]*(# \.\.\.)?"


def piped(arguments: list[str], columns: int | str | None = None) -> str:
    environment = ENVIRONMENT if columns is None else {**ENVIRONMENT, "COLUMNS": str(columns)}
    command = [SPMDRUN, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment).stdout


def on_terminal(arguments: list[str], width: int, **variables: str) -> str:
    """What stays on a terminal of that width, without its colours."""
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("HHHH", 24, width, 0, 0))
    environment = {**ENVIRONMENT, "TERM": "xterm", **variables}
    output = b""
    with subprocess.Popen([SPMDRUN, *arguments], stdout=terminal, stderr=terminal, env=environment):
        os.close(terminal)
        try:
            while chunk := os.read(screen, 65536):
                output += chunk
        except OSError:  # Linux reports the end of a terminal's output as an error.
            pass
    os.close(screen)
    lines = [line.rpartition("\r\x1b[K")[2] for line in output.decode().split("\r\n")]
    return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(lines))


def widest(text: str) -> int:
    return max(map(len, text.splitlines()))


class Width(unittest.TestCase):
    def assert_fits(self, text: str, width: int) -> None:
        self.assertTrue(text)
        long = [line for line in text.splitlines() if len(line) > width and not re.fullmatch(NEVER_BROKEN, line)]
        self.assertEqual(long, [], text)

    def assert_report_fits(self, text: str, width: int) -> None:
        self.assert_fits(text, width)
        self.assertRegex(text.splitlines()[-1], "^" + VERDICT)

    def test_a_pipe_gets_80_columns(self) -> None:
        self.assertGreater(len(LESSONS), 30)
        for program in PROGRAMS:
            for command in (["run", "--show", "--accounts"], ["check"], ["plan", "--accounts"]):
                with self.subTest(program=program, command=command):
                    self.assert_report_fits(piped([*command, program]), 80)

    def test_on_a_terminal(self) -> None:
        for program in PROGRAMS:
            with self.subTest(program=program):
                self.assert_report_fits(on_terminal([program, "--show"], 60), 60)

    def test_the_table_of_steps_loses_no_word(self) -> None:
        for program in LESSONS[::STRIDE]:
            wide = Counter(re.findall(r"\w+", piped(["check", program], 10000).partition("\ntraffic:")[0]))
            wide -= Counter(["bytes"])  # A folded column of bytes is named by its unit.
            for width in (50, 80, 100):
                with self.subTest(program=program, width=width):
                    text = piped(["check", program], width)
                    self.assert_report_fits(text, width)
                    self.assertEqual(wide - Counter(re.findall(r"\w+", text)), Counter(), text)

    def test_other_commands(self) -> None:
        for line in (
            "",
            "--help",
            "examples",
            "grade exercises/ex03_global_mean.yaml exercises/solutions",
            "grade exercises/ex01_scatter.yaml exercises/ex01_scatter_starter.yaml",
            "devices",
            "--version",
            "explain",
            "explain operations",
            "explain all_to_all",
            "explain partial",
            "explain no-such-name",
            "test programs/pitfalls --plan",
            "test programs/pitfalls/summed_twice.yaml --ranks 1",
            "plan programs/planning/zero.yaml --ranks 8,16 --tokens 4096 --accounts",
            "plan programs/planning/llama.yaml --search 16 --tokens 4096 --vary micro=1,2",
            "programs/training/ddp.yaml --set STEPS=3 --ranks 8 --watch loss",
            "programs/compression/own_codec.yaml --set STEPS=3",
        ):
            for width in (60, 80):
                with self.subTest(line=line, width=width):
                    text = piped(line.split(), width)
                    self.assert_fits(text, width)
                    self.assertEqual("error[bad-option]" in text, "no-such-name" in line, text)

    def test_columns_wins_over_the_terminal_if_it_is_sensible(self) -> None:
        arguments = ["explain", "partial"]
        self.assertIn(widest(on_terminal(arguments, 95)), range(81, 96))
        self.assertIn(widest(on_terminal(arguments, 95, COLUMNS="50")), range(41, 51))
        self.assertIn(widest(piped(arguments)), range(71, 81))
        for value in ("", "0", "-5", "3", "wide", "50x", "9" * 30):
            self.assertEqual(piped(arguments, value), piped(arguments), value)

    def test_machine_formats_are_not_wrapped(self) -> None:
        for arguments in (["--json", "-"], ["--csv", "-"]):
            command = ["check", LESSONS[1], *arguments]
            self.assertGreater(widest(piped(command, 40)), 40)
            self.assertEqual(piped(command, 40), piped(command, 10000))


if __name__ == "__main__":
    unittest.main()
