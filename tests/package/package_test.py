#!/usr/bin/python3
"""Installs the tarball, moves it, and uses it from another folder with nothing of the checkout in reach."""

import gzip
import json
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import jsonschema
import yaml

PROGRAM = """mesh: 2
inputs:
  x: {shape: [4], placement: replicated}
steps:
  - y: x
expect:
  y: {equals: x}
budget: {bytes: 0}
"""


class Tarball(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        root = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        tarball = subprocess.check_output(
            ["tools/package/pack", "spmdrun", root / "dist", "tarball"], text=True
        ).strip()
        subprocess.check_call(["tar", "-xzf", tarball, "-C", root])
        cls.prefix = (root / Path(tarball).name.removesuffix(".tar.gz")).rename(root / "moved elsewhere")
        cls.own = cls.prefix / "share/spmdrun"
        cls.schema = json.loads((cls.own / "program.schema.json").read_text())
        cls.folder = root / "work"
        cls.folder.mkdir()

    def shell(self, script, status=0, text=""):
        environment = {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "PREFIX": str(self.prefix), "COLUMNS": "10000"}
        result = subprocess.run(
            ["bash", "-c", script], input=text, capture_output=True, text=True, cwd=self.folder, env=environment
        )
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result.stdout + result.stderr

    def test_main_job(self):
        self.assertIn("\nverified: ", self.shell("spmdrun examples first && spmdrun first.yaml --ranks 3"))
        self.assertIn("\nverified: ", self.shell('spmdrun "$PREFIX"/share/spmdrun/programs/schemes/29_zero.yaml'))
        self.assertIn("4 = size()", self.shell("spmdrun examples n_times_too_big - | spmdrun -", status=1))

    def test_contents(self):
        self.assertIn("Apache License", (self.prefix / "share/doc/spmdrun/copyright").read_text())
        for path in [*Path("programs").rglob("*.yaml"), *Path("docs").glob("*.md")]:
            self.assertEqual((self.own / path).read_text(), path.read_text())

    def test_version_names_back_ends_and_libraries(self):
        self.assertRegex(self.shell("spmdrun --version"), r"(?s)^spmdrun \d.*cpu: +OpenBLAS \d.*cuda: .*mpi: .*fmt \d")

    def test_man_page_has_every_command_and_option(self):
        page = gzip.decompress((self.prefix / "share/man/man1/spmdrun.1.gz").read_bytes()).decode().replace("\\-", "-")
        entries = re.findall(r"^  (--\S+|spmdrun \S+)", self.shell("spmdrun --help"), re.MULTILINE)
        self.assertGreater(len(entries), 20)
        for entry in entries:
            self.assertIn(f".TP\n\\fB{entry}", page)
        self.assertNotIn("@", page)

    def test_completion(self):
        (self.folder / "chess.yaml").touch()
        for line, wanted in {
            "che": "check chess.yaml",
            "x.yaml --ran": "--ranks",
            "x.yaml --backend cp": "cpu",
            "x.yaml --dtype b": "bf16",
            "x.yaml --input x=che": "x=chess.yaml",
            "x.yaml --input x = che": "chess.yaml",
            "examples 03": "03_all_gather",
            "explain sums": "sums-replicas",
        }.items():
            script = f"""source "$PREFIX"/share/bash-completion/completions/spmdrun
                COMP_WORDS=(spmdrun {line}) COMP_CWORD={len(line.split())}
                _spmdrun
                echo "${{COMPREPLY[*]}}" """
            self.assertEqual(self.shell(script).strip(), wanted)

    def test_schema_accepts_the_programs(self):
        for path in [*self.own.glob("programs/**/*.yaml"), *self.own.glob("exercises/*.yaml")]:
            program = yaml.safe_load(path.read_text())
            with self.subTest(path.name):
                jsonschema.Draft7Validator(self.schema).validate(program)

    def test_schema_rejects_what_the_command_does(self):
        validator = jsonschema.Draft7Validator(self.schema)
        validator.validate(yaml.safe_load(PROGRAM))
        for old, new in [
            ("mesh: 2", "mesh: 0"),
            ("placement:", "placment:"),
            ("replicated", "shard(0)"),
            ("shape: [4]", "shape: [4], data: 1"),
            ("shape: [4]", "fields: {a: {shape: [4], data: 1}}"),
            ("shape: [4]", "fields: {}"),
            ("shape: [4], ", ""),
            ("mesh: 2", "import: []"),
            ("y: x", "{if: 1, then: [y: x]}"),
            ("y: x", "{assert: 1, steps: [y: x]}"),
            ("y: x", "repeat: 2"),
            ("y: x", "y: {op: relu}"),
        ]:
            wrong = PROGRAM.replace(old, new, 1)
            self.shell("spmdrun check -", status=2, text=wrong)
            self.assertFalse(validator.is_valid(yaml.safe_load(wrong)), new)

    def test_schema_has_the_keys_that_the_command_has(self):
        definitions = self.schema["definitions"]
        for before, part in [
            ("mesh:", self.schema),
            ("shape:", definitions["input"]),
            ("equals:", definitions["expectation"]),
            ("bytes:", self.schema["properties"]["budget"]),
        ]:
            wrong = PROGRAM.replace(before, "qqqqqq: 1" + ("\n" if before == "mesh:" else ", ") + before)
            keys = re.search(r"help: .*keys are (.*)", self.shell("spmdrun check -", status=2, text=wrong))[1]
            self.assertEqual(set(re.findall(r"\w+", keys)) - {"and"}, set(part["properties"]))


if __name__ == "__main__":
    unittest.main()
