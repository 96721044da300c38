#!/usr/bin/python3
"""`spmdrun examples`, in an empty folder."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SPMDRUN = os.path.abspath("spmdrun")
PROGRAMS = Path("programs").absolute()
EXERCISES = Path("exercises").absolute()
ALL_GATHER = (PROGRAMS / "basics/03_all_gather.yaml").read_text()


def programs_under(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*") if path.is_file()}


class Examples(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def examples(self, *arguments, status=0):
        result = subprocess.run([SPMDRUN, "examples", *arguments], capture_output=True, text=True, cwd=self.folder)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stdout + result.stderr

    def test_lists_each_with_its_point(self):
        listing = self.examples()
        self.assertRegex(listing, r"^  first +Start here")
        self.assertRegex(listing, r"\n  03_all_gather +all_gather gives every rank all the shards\n")
        for path in PROGRAMS.rglob("*.yaml"):
            self.assertRegex(listing, rf"(?m)^  {path.stem.removesuffix('_mended')} +\S")

    def test_prints_one_by_any_of_its_names(self):
        for name in ["3", "03", "all_gather", "03_all_gather", "programs/basics/03_all_gather.yaml"]:
            self.assertEqual(self.examples(name, "-"), ALL_GATHER)
        self.assertEqual(programs_under(self.folder), {})

    def test_copies(self):
        self.examples("3")
        self.examples("3", "mine.yaml")
        self.examples("mean_of_means", "new/folder")
        copies = programs_under(self.folder)
        self.assertEqual(copies.pop("03_all_gather.yaml"), ALL_GATHER)
        self.assertEqual(copies.pop("mine.yaml"), ALL_GATHER)
        self.assertEqual(set(copies), {"new/folder/mean_of_means.yaml", "new/folder/mean_of_means_mended.yaml"})

    def test_copies_a_program_with_its_libraries(self) -> None:
        importers = [path for path in PROGRAMS.rglob("*.yaml") if "\nimport:" in path.read_text()]
        self.assertTrue(importers)
        for path in importers:
            copy = self.folder / path.stem / "mine.yaml"
            self.examples(f"{path.parent.name}/{path.stem}", str(copy))
            self.assertGreater(len(programs_under(copy.parent)), 1)
            checked = subprocess.run([SPMDRUN, "check", copy], capture_output=True, text=True)
            self.assertNotIn("cannot import", checked.stderr)

    def test_a_program_comes_before_a_library_of_its_name(self) -> None:
        self.assertEqual(self.examples("llama", "-"), (PROGRAMS / "planning/llama.yaml").read_text())
        self.assertEqual(self.examples("models/llama", "-"), (PROGRAMS / "models/llama.yaml").read_text())

    def test_copies_folders(self):
        self.examples("all")
        self.examples("basics")
        self.assertEqual(programs_under(self.folder / "programs"), programs_under(PROGRAMS))
        self.assertEqual(programs_under(self.folder / "basics"), programs_under(PROGRAMS / "basics"))

    def test_copies_solutions_only_on_request(self):
        shipped = {name: text for name, text in programs_under(EXERCISES).items() if name.endswith(".yaml")}
        questions = {name: text for name, text in shipped.items() if not name.startswith("solutions/")}
        self.examples("all", "everything")
        self.examples("exercises")
        self.assertEqual(programs_under(self.folder / "everything/exercises"), questions)
        self.assertEqual(programs_under(self.folder / "exercises"), questions)
        for name in ["ex1", "ex01", "ex01_scatter", "exercises/ex01_scatter.yaml"]:
            self.examples(name, "one")
        self.assertEqual(set(programs_under(self.folder / "one")), {"ex01_scatter.yaml", "ex01_scatter_starter.yaml"})
        self.assertFalse([name for name in programs_under(self.folder) if "solution" in name])
        self.assertRegex(self.examples(), r"\nexercises\n  ex01_scatter +\S.*\n  ex02_")

        self.assertEqual(self.examples("ex01_solution", "-"), shipped["solutions/ex01_scatter_solution.yaml"])
        self.examples("solutions", "exercises")
        self.assertEqual(programs_under(self.folder / "exercises"), shipped)

    def test_a_bare_command_points_to_the_examples(self):
        result = subprocess.run([SPMDRUN], capture_output=True, text=True)
        self.assertIn("spmdrun examples", result.stderr)

    def test_overwrites_nothing(self):
        edited = self.folder / "mean_of_means_mended.yaml"
        edited.write_text("my work")
        self.assertIn("mean_of_means_mended.yaml exists", self.examples("mean_of_means", status=2))
        self.assertEqual(programs_under(self.folder), {edited.name: "my work"})

        self.examples("3")
        self.assertIn("already there", self.examples("3"))
        (self.folder / "03_all_gather.yaml").write_text(ALL_GATHER.replace("mesh: 3", "mesh: 4"))
        self.examples("3", status=2)

        (self.folder / "first.yaml").symlink_to("elsewhere")
        self.examples("first", status=2)
        self.assertFalse((self.folder / "elsewhere").exists())

    def test_wrong_words(self):
        (self.folder / "file").touch()
        self.assertIn("did you mean `vicreg`?", self.examples("vicrg", status=2))
        self.assertIn("no example", self.examples("", status=2))
        self.assertIn("folder of programs", self.examples("basics", "-", status=2))
        self.assertIn("cannot make the folder", self.examples("3", "file/below", status=2))
        self.assertIn("no use for `c`", self.examples("3", "b", "c", status=2))
        self.assertEqual(programs_under(self.folder), {"file": ""})


if __name__ == "__main__":
    unittest.main()
