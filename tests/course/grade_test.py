#!/usr/bin/python3
"""`spmdrun grade` and `--exercise`, on exercises that are written here."""

import csv
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

SPMDRUN = os.path.abspath("spmdrun")

MLP = """mesh: 4
params: {B: 8, D: 4}
inputs:
  x: {shape: [B, D]}
  w: {shape: [D, D]}
functions:
  layer(x, w):
    - return: gelu(x @ w)
reference:
  - y: layer(x, w)
outputs: [y]
expect:
  y: {placement: on(0)}
budget:
  rank_flops: 2 * B * D * D / size()
"""
MLP_SOLUTION = "steps:\n  - y: gather(gelu(scatter(x) @ broadcast(w)))\n"

RING = """mesh: 3
inputs:
  g: {shape: [6], placement: partial}
reference:
  - total: g
outputs: [total]
expect:
  total: {placement: replicated}
budget:
  rank_bytes: 2 * (size() - 1) / size() * 6 * 4
"""
RING_SOLUTION = """steps:
  - per_rank:
      - chunks: reshape(g, [3, 2])
      - passing: chunks[(rank() + 2) % 3]
      - passing: shift(passing) + chunks[(rank() + 1) % 3]
      - own: shift(passing) + chunks[rank()]
      - before: shift(own)
      - lap: concat([own, shift(before), before])
      - total: assume(narrow(concat([lap, lap]), 0, 6 - 2 * rank(), 6), replicated)
"""

FIXED = """mesh: 3
inputs:
  x: {data: [1, 2, 3], placement: sharded(0)}
reference:
  - total: sum(x)
expect:
  total: {data: 6}
"""


def steps(*lines):
    return "steps:\n" + "".join(f"  - {line}\n" for line in lines)


class Grading(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return name

    def spmdrun(self, *arguments, status):
        environment = {**os.environ, "COLUMNS": "1000"}
        result = subprocess.run([SPMDRUN, *arguments], capture_output=True, text=True, cwd=self.folder, env=environment)
        self.assertEqual(result.returncode, status, result.stdout + result.stderr)
        return result

    def grade(self, exercise, *answers, options=("--seed", "1,2,3")):
        """Each answer is a text and the code that it must fail with, or None. Gives the rows."""
        names = [self.write(f"s{i}.yaml", text) for i, (text, _) in enumerate(answers)]
        codes = [code for _, code in answers]
        command = ["grade", self.write("exercise.yaml", exercise), *names, "--json", "-", *options]
        result = self.spmdrun(*command, status=1 if any(codes) else 0)
        self.warnings = result.stderr
        rows = json.loads(result.stdout)["submissions"]
        self.assertEqual([row["code"] for row in rows], codes, [row["details"] for row in rows])
        self.assertEqual([row["passed"] for row in rows], [code is None for code in codes])
        return rows

    def test_not_distributing_fails(self):
        self.grade(
            MLP,
            (MLP_SOLUTION, None),
            (steps("y: gelu(x @ w)"), "over-budget"),
            (steps("y: gather(scatter(layer(x, w)))"), "over-budget"),
            (steps("y: gather(shard(layer(broadcast(x), broadcast(w))))"), "over-budget"),
            (steps("y: gather(layer(scatter(x, sizes=[8, 0, 0, 0]), broadcast(w)))"), "over-budget"),
            (steps("y: layer(scatter(x), broadcast(w))"), "unmet-expectation"),
            (steps("z: x"), "unknown-name"),
        )
        self.assertEqual(self.warnings, "")

    def test_one_rank_may_not_hold_all_of_a_sharded_output(self):
        exercise = "mesh: 3\ninputs: {x: {shape: [6]}}\nreference: [y: x]\nexpect: {y: {placement: sharded(0)}}\n"
        self.grade(
            exercise,
            (steps("y: scatter(x)"), None),
            (steps("y: scatter(x, sizes=[3, 2, 1])"), None),
            (steps("y: scatter(x, sizes=[6, 0, 0])"), "unmet-expectation"),
        )

    def test_a_ring_must_be_a_ring(self):
        by_root = steps("total: broadcast(reduce(g))")
        whole_tensors = steps("per_rank: [a: shift(g), b: shift(a), total: 'assume(g + a + b, replicated)']")
        self.grade(
            RING + "allow: [shift]\n",
            (RING_SOLUTION, None),
            (steps("total: all_reduce(g)"), "not-allowed"),
            (by_root, "not-allowed"),
            (steps("total: map(all_reduce, [g])[0]"), "not-allowed"),
            ("functions: {shift(x): [return: all_reduce(x)]}\n" + steps("total: shift(g)"), "not-allowed"),
            (steps("z: sync_grad(zeros([6]))", "total: grad(sum(z * g), z)"), "not-allowed"),
            (whole_tensors, "over-budget"),
            (steps("per_rank: [total: 'assume(1 * g, replicated)']"), "false-claim"),
        )
        self.grade(RING, (RING_SOLUTION, None), (steps("total: all_reduce(g)"), None), (by_root, "over-budget"))

    def test_names_in_allow(self):
        self.grade(MLP + "allow: [shard, replicate, gather, wait]\n", (MLP_SOLUTION, None))
        self.grade(MLP + "allow: []\n", (MLP_SOLUTION, "not-allowed"))
        messages = "per_rank: [{if: rank() == 0, steps: [_: 'send(x, dst=1)']}, "
        messages += "{if: rank() == 1, steps: [y: 'recv(like=zeros([2]), src=0)']}]"
        exercise = "mesh: 2\ninputs: {x: {shape: [2]}}\nreference: [y: x]\nexpect: {y: {placement: on(1)}}\n"
        self.grade(exercise + "allow: [send]\n", (steps(messages), None))

    def test_a_submission_cannot_change_the_reference(self):
        wrong_gelu = "functions:\n  gelu(x):\n    - return: 0 * x\n"
        wrong_layer = "functions:\n  layer(x, w):\n    - return: x @ w\n"
        by_layer = steps("y: gather(layer(scatter(x), broadcast(w)))")
        self.grade(
            MLP,
            (steps("x: 0 * x") + MLP_SOLUTION.removeprefix("steps:\n"), "differs-from-one-device"),
            (wrong_gelu + MLP_SOLUTION, "differs-from-one-device"),
            (wrong_layer + by_layer, "differs-from-one-device"),
            (wrong_gelu + by_layer, None),  # the exercise's layer still calls the real one
            (steps("B: 800", "y: gelu(x @ w)"), "over-budget"),
        )

    def test_a_function_that_a_library_lacks_is_not_taken_from_a_submission(self):
        self.write("layers.yaml", "functions:\n  apply(x):\n    - return: activation(x)\n")
        exercise = "import: [layers.yaml]\nmesh: 2\ninputs: {x: {shape: [4]}}\noutputs: [y]\n"
        own = "functions: {activation(x): [return: 0 * x]}\n"
        self.grade(exercise + "reference: [y: 0 * x]\n", (own + steps("y: apply(x)"), "unknown-function"))
        self.grade(
            exercise + "functions: {activation(x): [return: tanh(x)]}\nreference: [y: apply(x)]\n",
            (own + steps("y: apply(x)"), None),
            (own + steps("y: activation(x)"), "differs-from-one-device"),
        )

    def test_other_keys_are_ignored(self):
        self.write(
            "answer.yaml", "functions:\n  answer(x, w):\n    - return: gather(gelu(scatter(x) @ broadcast(w)))\n"
        )
        lazy = steps("y: gelu(x @ w)")
        rows = self.grade(
            MLP,
            (MLP + MLP_SOLUTION, None),
            ("mesh: many\nimport: [none.yaml]\ninputs: {x: {file: none.npy}}\nname: [Ada]\n" + MLP_SOLUTION, None),
            ("expect_verdict: refused\n" + steps("y: nothing"), "unknown-name"),
            ("expect_verdict: mismatch\n" + lazy, "over-budget"),
            ("mesh: 1\nbudget: {}\nparams: {B: 800}\n" + lazy, "over-budget"),
            ("reference: [y: x]\nexpect: {y: {rel_error: 99}}\n" + steps("y: x"), "differs-from-one-device"),
            ("import: [answer.yaml]\n" + steps("y: answer(x, w)"), "unknown-function"),
        )
        self.assertIn("this key is ignored", rows[-1]["details"])

    def test_precision_may_not_be_lowered(self):
        narrow = steps("total: cast(all_reduce(cast(g, bf16)), f32)")
        codec = steps("total: all_reduce(g, codec=int8)")
        wide = steps("total: cast(cast(all_reduce(g), f64), f32)")
        self.grade(RING, (narrow, "not-allowed"), (codec, "lossy-without-bound"), (wide, None))
        self.grade(RING.replace("replicated}", "replicated, rel_error: 0.05}"), (narrow, None))

    def test_typed_in_answers_fail_on_fresh_seeds(self):
        inputs = "inputs: {x: {shape: [4], init: randint, high: 1000, dtype: f32}}\n"
        exercise = self.write("exercise.yaml", f"mesh: 2\n{inputs}reference: [y: sum(x)]\noutputs: [y]\n")
        honest = self.write("honest.yaml", steps("y: all_reduce(sum(scatter(x)))"))
        report = json.loads(self.spmdrun(honest, "--exercise", exercise, "--show", "--json", "-", status=0).stdout)
        typed = self.write("typed.yaml", steps(f"y: zeros([]) + {report['outputs'][0]['pieces'][0]['values'][0]!r}"))
        self.spmdrun(typed, "--exercise", exercise, status=0)
        self.spmdrun("grade", exercise, typed, "--seed", "0", status=1)
        seeds = [
            json.loads(self.spmdrun("grade", exercise, typed, "--json", "-", status=1).stdout)["seeds"] for _ in "ab"
        ]
        self.assertEqual(len(set(seeds[0] + seeds[1])), 6)

    def test_typed_in_answers_fail_on_fixed_inputs(self):
        honest = steps("total: all_reduce(sum(x))")
        typed = [
            (steps("total: zeros([]) + 6"), "differs-from-one-device"),
            (steps("total: 0 * all_reduce(sum(x)) + 6"), "differs-from-one-device"),
            (steps("per_rank: [total: 0 * sum(x) + 6]"), "differs-from-one-device"),
        ]
        for source in ("data: [1, 2, 3]", "pieces: [[1], [2], [3]]", "shape: [4], init: arange"):
            with self.subTest(source):
                rows = self.grade(FIXED.replace("data: [1, 2, 3]", source), (honest, None), *typed)
                self.assertIn("not when they are changed", rows[1]["reason"])
        self.grade(FIXED.replace("3],", "3], dtype: i64,"), (honest, None), typed[1])
        replicas = FIXED.replace("sharded(0)", "replicated")
        self.grade(replicas, (steps("total: sum(x)"), None), typed[0])

    def test_inputs_are_found_that_change_each_output(self):
        for source, formula, typed in [
            ("data: [1, -2, 3, 4]", "sum(x > 0)", 3),
            ("data: [1, 9, 3, 4]", "argmax(x)", 1),
            ("data: [1, 9, 3, 4], dtype: i64", "max(x)", 9),
            ("shape: [4]", "sum(x > 1.5)", 0),
        ]:
            exercise = f"mesh: 2\ninputs: {{x: {{{source}}}}}\nreference: [n: {formula}]\noutputs: [n]\n"
            for seed in "123":
                with self.subTest(formula=formula, seed=seed):
                    by_rank = steps("x: broadcast(x)", f"per_rank: [n: {formula}]")  # it is often zero
                    answers = [(by_rank, None), (steps(f"n: sum(x != x) + {typed}"), "differs-from-one-device")]
                    self.grade(exercise, *answers, options=["--seed", seed])

    def test_a_permutation_stays_one(self):
        exercise = "mesh: 2\ninputs: {p: {data: [2, 0, 3, 1], dtype: i64}}\nreference: [q: argsort(p)]\noutputs: [q]\n"
        self.grade(exercise, (steps("q: sum((unsqueeze(p, 1) == arange(4)) * unsqueeze(arange(4), 1), 0)"), None))

    def test_an_output_that_the_reference_cannot_judge_gets_a_warning(self):
        inputs = "mesh: 2\ninputs: {x: {pieces: [[1, 2], [3, 4]], placement: varying}}\nreference: [y: x]\n"
        for expected, step in [("data: [4, 6]", "all_reduce(x)"), ("pieces: [[3, 4], [1, 2]]", "shift(x)")]:
            self.grade(inputs + f"expect: {{y: {{{expected}}}}}\n", (steps(f"per_rank: [y: {step}]"), None))
            self.assertIn("y is compared only with the values under `expect`", self.warnings)

    def test_an_overflow_does_not_choose_the_branch_of_the_reference(self):
        exercise = "mesh: 2\ninputs: {g: {shape: [8]}}\noutputs: [y]\n"
        exercise += "reference: [y: g / 2 if all(isfinite(g)) else g]\n"
        self.grade(
            exercise,
            (steps("y: where(all(isfinite(g)), g / 2, g)"), None),
            (steps("t: ones([8]) * 1e30 * 1e30", "y: g + 1 if all(isfinite(t)) else g"), "differs-from-one-device"),
        )

    def test_a_gradient_does_not_stand_in_for_a_collective(self):
        by_gradient = steps("z: assume(zeros([6]), on(0))", "total: broadcast(grad(sum(broadcast(z) * g), z))")
        rows = self.grade(RING + "allow: [broadcast]\n", (by_gradient, "not-allowed"))
        self.assertIn("the gradient of this step needs reduce", rows[0]["reason"])
        inputs = "inputs: {x: {shape: [4, 2], placement: sharded(0)}, w: {shape: [2], placement: sharded(0)}}\n"
        exercise = f"mesh: 2\n{inputs}reference: [dw: 'grad(sum(x @ w), w)']\noutputs: [dw]\nallow: [all_gather]\n"
        self.grade(exercise, (steps("dw: grad(sum(x @ all_gather(w)), w)"), None))

    def test_the_help_is_something_that_a_student_may_do(self):
        rows = self.grade(
            RING + "allow: [shift]\n",
            (steps("total: relu(g)"), "partial-not-linear"),
            (RING_SOLUTION.replace("assume(", "(").replace(", replicated", ""), "unmet-expectation"),
        )
        self.assertRegex(rows[0]["details"], "help: the usual fix needs a step that is not allowed.*; use only shift")
        self.assertRegex(rows[1]["details"], "help: .*`assume`[^`]*\n")

    def test_fixed_inputs_stay_if_a_random_one_reaches_the_output(self):
        exercise = "mesh: 2\ninputs: {x: {shape: [4]}, lr: {data: 0.5}}\nreference: [y: lr * x]\noutputs: [y]\n"
        self.grade(exercise, (steps("y: 0.5 * x"), None))

    def test_a_weak_exercise_gets_a_warning(self):
        self.grade(MLP.partition("budget")[0], (MLP_SOLUTION, None))
        self.assertRegex(self.warnings, r"warning\[weak-exercise\]: the reference's own steps pass")
        self.grade(FIXED.replace("data: [1, 2, 3]", "shape: [6], init: ones"), (steps("total: zeros([]) + 6"), None))
        self.assertRegex(self.warnings, r"warning\[weak-exercise\]: total has the same value on all the inputs")

    def test_a_bad_submission_does_not_stop_the_rest(self):
        endless = steps("{repeat: 10 ** 12, steps: [x: tanh(x)]}", "y: x")
        huge = steps("big: ones([12000, 12000]) * sum(x)", "y: x + 0 * sum(big @ big[0])")
        self.grade(
            MLP,
            (b"\x89PNG\r\n\x1a\n\0\0", "bad-yaml"),
            ("", "bad-value"),
            ("step:\n  - y: x\n", "missing-key"),
            (huge, "out-of-memory"),
            (MLP_SOLUTION.replace("\n", "\r\n").encode("utf-16"), None),
            options=["--memory", "400MiB", "--timeout", "inf"],
        )
        os.mkfifo(self.folder / "pipe.yaml")
        names = [self.write("endless.yaml", endless), "pipe.yaml", "missing.yaml"]
        result = self.spmdrun("grade", "exercise.yaml", *names, "--timeout", "1", "--json", "-", status=1)
        codes = [row["code"] for row in json.loads(result.stdout)["submissions"]]
        self.assertEqual(codes, ["timeout", "timeout", "unreadable-file"])

    def test_reports(self):
        self.write("exercise.yaml", MLP)
        self.write("class/ada.yaml", MLP_SOLUTION)
        self.write("class/<b>&.yml", steps("y: nothing"))
        self.write("class/cy.yaml.txt", MLP_SOLUTION)
        self.write("class/.dan.yaml", MLP_SOLUTION)
        (self.folder / "class/eve").mkdir()
        (self.folder / "class/link").symlink_to("eve")
        self.write("=1+1.yaml", steps("y: gelu(x @ w)"))
        files = ["--csv", "g.csv", "--json", "g.json", "--junit", "g.xml"]
        result = self.spmdrun("grade", "exercise.yaml", "class", "=1+1.yaml", "exercise.yaml", *files, status=1)
        self.assertRegex(result.stdout, r"\nclass/<b>&.yml +FAIL +line 2: .*nothing.*\nclass/ada.yaml +pass\n=1")
        self.assertTrue(result.stdout.endswith("\n1 passed, 2 failed\n"))
        for name in (".dan.yaml", "cy.yaml.txt", "eve", "link"):
            self.assertIn(f"class/{name} is not graded", result.stderr)

        with (self.folder / "g.csv").open() as file:
            table = list(csv.DictReader(file))
        self.assertEqual([row["submission"] for row in table], ["class/<b>&.yml", "class/ada.yaml", "'=1+1.yaml"])
        self.assertEqual([row["passed"] for row in table], ["false", "true", "false"])
        uses = [table[1][bound] for bound in ("bytes", "collectives", "rank_bytes", "rank_flops")]
        self.assertEqual(uses, ["384", "3", "288", "64"])

        report = json.loads((self.folder / "g.json").read_text())
        self.assertEqual((report["verdict"], report["passed"], report["failed"]), ("mismatch", 1, 2))
        self.assertEqual([row["line"] for row in report["submissions"]], [2, None, None])
        self.assertNotIn("raise the budget", report["submissions"][2]["details"])

        cases = ElementTree.parse(self.folder / "g.xml").findall(".//testcase")
        self.assertEqual([case.get("name") for case in cases], [row["submission"] for row in report["submissions"]])
        self.assertEqual([case.find("failure") is None for case in cases], [False, True, False])

    def test_a_wrong_exercise_grades_nothing(self):
        answer = self.write("answer.yaml", MLP_SOLUTION)
        for exercise, words in [
            (MLP + MLP_SOLUTION, "an exercise has no `steps`"),
            (MLP.replace("reference:\n  - y: layer(x, w)\n", ""), "has no `reference`"),
            (MLP.replace("y: layer(x, w)", "y: layer(x, v)"), "unknown-name"),
            (MLP.replace("on(0)", "sharded(5)"), "sharded(5)"),
            (MLP.replace("y: layer(x, w)", "y: sqrt(x)"), "the reference gives NaN in y"),
            (MLP.replace("y: layer(x, w)", "y: embedding(cast(x[0], i64) + 99, w)"), "index-out-of-range"),
            (MLP.replace("placement: on(0)", "shape: [3]"), "the reference gives y the shape [8, 4]"),
            (MLP.replace("placement: on(0)", "data: 1"), "does not give y the values under `expect`"),
            (MLP + "allow: [allreduce]\n", "did you mean all_reduce?"),
            ("mesh: 2\ninputs: {x: {shape: [4]}}\nreference: [y: x]\n", "nothing-to-compare"),
        ]:
            result = self.spmdrun("grade", self.write("exercise.yaml", exercise), answer, status=2)
            self.assertIn(words, result.stderr)
            self.assertEqual(result.stdout, "")
        self.write("exercise.yaml", MLP)
        self.assertIn("before the submissions", self.spmdrun("grade", answer, "exercise.yaml", status=2).stderr)
        self.assertIn("no-programs", self.spmdrun("grade", "exercise.yaml", "exercise.yaml", status=2).stderr)
        self.assertIn("its unit", self.spmdrun("grade", "exercise.yaml", answer, "--memory", "5", status=2).stderr)
        self.spmdrun("grade", "exercise.yaml", answer, "--csv", answer, status=2)
        self.assertEqual((self.folder / answer).read_text(), MLP_SOLUTION)

    def test_running_one_answer(self):
        self.write("set/layers.yaml", "functions:\n  twice(x):\n    - return: 2 * x\n")
        exercise = self.write("set/exercise.yaml", "import: [layers.yaml]\n" + MLP)
        answer = self.write("answer.yaml", MLP_SOLUTION)
        for command in ("run", "check", "plan"):
            self.spmdrun(command, answer, "--exercise", exercise, "--html", "page.html", status=0)
        self.spmdrun("plan", answer, "--exercise", exercise, "--search", "4", status=0)
        wrong = self.write("wrong.yaml", MLP_SOLUTION.replace("gelu(", "2 * gelu("))
        report = json.loads(self.spmdrun(wrong, "--exercise", exercise, "--json", "-", status=1).stdout)
        self.assertEqual(report["diagnostics"][0]["fix"], [])
        fixable = self.write("fixable.yaml", steps("y: gelu(scatter(x, dim=1) @ broadcast(w))"))
        self.assertNotIn("spmdrun fix", self.spmdrun(fixable, "--exercise", exercise, status=2).stderr)
        summed = self.write("summed.yaml", steps("y: reduce(sum(gelu(scatter(x) @ broadcast(w))))"))
        self.assertIn("check the dim=", self.spmdrun(summed, "--exercise", exercise, status=1).stderr)
        self.assertIn("this file is an exercise", self.spmdrun(exercise, status=2).stderr)
        self.assertIn("spmdrun grade", self.spmdrun(answer, status=2).stderr)


if __name__ == "__main__":
    unittest.main()
