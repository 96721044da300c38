#!/usr/bin/python3 -B
"""The page of a refused program, which shows the steps before the error."""

import sys
import tempfile
import unittest
from pathlib import Path

from page_data import Json, page_data, run

START = """\
mesh: 2
inputs:
  x: {data: [[1, 2], [3, 4]], placement: sharded(0)}
"""

IN_AN_EXPRESSION = START + "steps:\n  - twice: 2 * x\n  - y: relu(sum(twice)) + 1\n  - z: y * y\noutputs: [z]\n"

IN_A_FUNCTION = f"""{START}\
functions:
  f(a):
    - b: a + 10
    - return: relu(sum(b))
steps:
  - good: f(all_gather(x))
  - bad: f(x)
outputs: [bad]
"""

IN_THE_THIRD_ITERATION = f"""{START}\
steps:
  - repeat: 9
    as: i
    steps:
      - x: x + 1
      - y: select(x, 1, i)
outputs: [y]
"""

ON_ONE_RANK = f"""{START}\
steps:
  - per_rank:
      - if: rank() == 0
        steps:
          - y: x
        else:
          - mine: 10 * x
          - y: all_reduce(mine)
outputs: [y]
"""


def text(data: Json, frame: Json) -> str:
    return str(data["places"][frame["step"]]["text"])


def operands(data: Json) -> dict[str, list[str | None]]:
    """The numbers that each rank holds of each operand of the refused operation."""
    refusal = data["frames"][-1]
    assert refusal["kind"] == "refusal"
    pieces = {read["name"]: data["snapshots"][read["snapshot"]]["pieces"] for read in refusal["reads"]}
    return {
        name: [None if index < 0 else data["pictures"][index].split(" = ")[1] for index in indices]
        for name, indices in pieces.items()
    }


class RefusalTest(unittest.TestCase):
    def test_the_steps_before_the_error_have_values_and_the_later_ones_no_frame(self) -> None:
        data = page_data(IN_AN_EXPRESSION, status=2)
        steps = [text(data, frame) for frame in data["frames"][1:]]
        self.assertEqual(steps, ["twice: 2 * x", "sum(twice)", "y: relu(sum(twice)) + 1"])
        self.assertEqual(operands(data), {"sum(twice)": ["6", "14"]})

    def test_check_runs_nothing(self) -> None:
        data = page_data(IN_AN_EXPRESSION, "check", status=2)
        self.assertEqual((operands(data), data["pictures"]), ({"sum(twice)": []}, []))

    def test_large_tensors_get_no_values(self) -> None:
        data = page_data(IN_AN_EXPRESSION.replace("data: [[1, 2], [3, 4]]", "shape: [65536, 65536]"), status=2)
        self.assertEqual((len(data["frames"]), data["pictures"]), (4, []))

    def test_a_function_is_followed_in_the_call_that_is_refused(self) -> None:
        data = page_data(IN_A_FUNCTION, status=2)
        self.assertEqual(operands(data), {"sum(b)": ["23", "27"]})
        self.assertIn("good: f(all_gather(x))", [text(data, frame) for frame in data["frames"]])

    def test_a_loop_is_followed_to_the_iteration_that_is_refused(self) -> None:
        data = page_data(IN_THE_THIRD_ITERATION, status=2)
        self.assertEqual(data["frames"][-1]["iterations"], [2])
        self.assertEqual(operands(data), {"x": ["4 5", "6 7"]})

    def test_only_the_ranks_that_reach_the_step_have_its_operands(self) -> None:
        self.assertEqual(operands(page_data(ON_ONE_RANK, status=2)), {"mine": [None, "30 40"]})

    def test_an_output_that_is_refused_comes_after_all_the_steps(self) -> None:
        data = page_data(START + "steps:\n  - y: sum(x)\noutputs: [y]\n", status=2)
        self.assertEqual(operands(data), {"y": ["3", "7"]})

    def test_a_page_says_so_if_it_cannot_reach_the_error(self) -> None:
        lesson = Path("programs/schemes/40_one_forward_one_backward.yaml").read_text()
        data = page_data(lesson.replace(", async=true)", ")"), status=2)
        self.assertTrue(data["frames"][-1]["followsGap"])
        self.assertEqual(data["frames"][-1]["step"], data["diagnostics"][0]["place"])

    def test_refused_inputs_give_no_frames(self) -> None:
        self.assertEqual(page_data(IN_AN_EXPRESSION.replace("sharded(0)", "sharded(5)"), status=2)["frames"], [])

    def test_a_step_that_fails_when_it_runs_does_not_change_the_verdict(self) -> None:
        program = IN_AN_EXPRESSION.replace("steps:\n", "steps:\n  - assert: all_reduce(sum(x)) < 0\n")
        data = page_data(program, status=2)
        self.assertEqual([error["code"] for error in data["diagnostics"]], ["partial-not-linear"])
        self.assertEqual(data["frames"][-1]["kind"], "refusal")

    def test_each_refused_pitfall_has_a_picture_and_the_same_report(self) -> None:
        pitfalls = [path for path in Path("programs/pitfalls").glob("*.yaml") if "verdict: refused" in path.read_text()]
        self.assertGreater(len(pitfalls), 10)
        for path in pitfalls:
            with self.subTest(path.name), tempfile.TemporaryDirectory() as folder:
                data = page_data(path, status=2)
                self.assertEqual(data["frames"][-1]["place"], data["diagnostics"][0]["place"])
                self.assertFalse(data["frames"][-1]["followsGap"])
                self.assertTrue(data["pictures"])
                plain, paged = run(path, "--json", "-"), run(path, "--json", "-", "--html", f"{folder}/page.html")
                self.assertEqual((plain.stdout, plain.stderr), (paged.stdout, paged.stderr))


if __name__ == "__main__":
    sys.exit(unittest.main())
