#!/usr/bin/python3
"""`spmdrun explain` knows every term and operation, and its pictures of the collectives are what a run gives."""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path

SPMDRUN = os.path.abspath("spmdrun")
GLOSSARY = Path("docs/glossary.md").read_text()
COLLECTIVES = "scatter shard broadcast replicate gather reduce all_gather all_reduce reduce_scatter all_to_all"


def spmdrun(*arguments: str, program: str = "") -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "COLUMNS": "80"}
    return subprocess.run([SPMDRUN, *arguments], input=program, capture_output=True, text=True, env=environment)


def topics(name: str) -> list[str]:
    text = spmdrun("explain", name).stdout
    return re.findall(r"^\S.* \((?:term|operation|operator|error code)\)$", text, re.MULTILINE)


class Explain(unittest.TestCase):
    def test_each_picture_is_what_a_run_gives(self) -> None:
        for name in [*COLLECTIVES.split(), "send", "shift"]:
            with self.subTest(name):
                text = spmdrun("explain", name).stdout
                self.assertIn("\nIn torch.distributed: dist.", text)
                [(step, in_block)] = re.findall(r"The step `(.*?)` on 3 ranks(, inside `per_rank`)?:", text)
                [(before, after)] = re.findall(r"before: x is (\S+) +after: y is (\S+)", text)
                rows = re.findall(r"^rank \d  (\S.*?)  +(\S.*)$", text.replace("(nothing)", "null"), re.MULTILINE)
                x, y = ([json.loads(cell) for cell in column] for column in zip(*rows, strict=True))
                steps = [dict([step.split(": ")])]
                program = {
                    "mesh": 3,
                    "inputs": {"x": {"pieces": x, "placement": before}},
                    "steps": [{"per_rank": steps}] if in_block else steps,
                    "expect": {"y": {"pieces": y, "placement": after}},
                }
                result = spmdrun("-", program=json.dumps(program))
                self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_each_heading_and_bold_phrase_of_the_glossary_finds_its_entry(self) -> None:
        entries = re.findall(r"^### (.*)\n([^#]*(?:\(#[^#]*)*)", GLOSSARY, re.MULTILINE)
        self.assertGreater(len(entries), 30)
        index = " ".join(spmdrun("explain").stdout.partition("\nterms:\n")[2].split())
        for heading, body in entries:
            self.assertIn(heading, index)
            self.assertNotRegex(spmdrun("explain", heading).stdout, r"\w\*\*|\]\(")
            for name in [heading, *re.findall(r"\*\*([^*]+)\*\*", body)]:
                self.assertIn(f"{heading} (term)", topics(name.replace("\n", " ")))

    def test_each_listed_operation_is_explained(self) -> None:
        listed = re.findall(r"^  (.*)", spmdrun("explain", "operations").stdout, re.MULTILINE)
        names = [name.removesuffix(",") for line in listed for name in line.split()]
        self.assertGreater(len(names), 100)
        for name in names:
            self.assertRegex("\n".join(topics(name)), rf"(?m)^{re.escape(name)} \(operat")

    def test_other_spellings(self) -> None:
        for wanted, names in {
            "all_reduce (operation)": ["all-reduce", "AllReduce", "all reduce", "torch.distributed.all_reduce", "psum"],
            "all_gather (operation)": ["dist.all_gather_into_tensor", "dist.all_gather(parts, x)"],
            "take_along_dim (operation)": ["torch.gather"],
            "shard (term)": ["sharded", "sharded(0)"],
            "partial (term)": ["Partial Sum", "partial sums", "partial(max)"],
            "SPMD (term)": ["spmd"],
            "ZeRO (term)": ["zero"],
            "micro-batch (term)": ["microbatches"],
            "partial-not-linear (error code)": ["partial_not_linear"],
        }.items():
            for name in names:
                self.assertEqual(topics(name), [wanted], name)

    def test_a_name_of_several_things_shows_all(self) -> None:
        self.assertEqual(topics("shard"), ["shard (term)", "shard (operation)"])

    def test_an_unknown_name_is_refused_with_the_nearest(self) -> None:
        for name, near in {"dist.all_reduec": "all_reduce", "colective": "collective"}.items():
            result = spmdrun("explain", name)
            self.assertEqual(result.returncode, 2)
            self.assertIn(f"`{near}`", result.stderr)
        for name in ("", "(", "s", "_", "x" * 5000):
            self.assertEqual(spmdrun("explain", "--", name).returncode, 2, name)


if __name__ == "__main__":
    unittest.main()
