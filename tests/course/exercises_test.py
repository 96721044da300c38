#!/usr/bin/python3
"""Grades each exercise's solution and starter, some lazy or cheating answers, and some honest ones of another style."""

import json
import os
import subprocess
import tempfile
import textwrap
import unittest
from pathlib import Path
from typing import Any

SPMDRUN = os.path.abspath("spmdrun")
SEEDS = [1, 2, 3] if "FULL_SWEEP" in os.environ else [1]
EXERCISES = {
    int(path.name[2:4]): path
    for path in sorted(Path("exercises").glob("ex[0-9][0-9]_*.yaml"))
    if not path.stem.endswith("_starter")
}


def starter(number: int) -> Path:
    return EXERCISES[number].with_stem(EXERCISES[number].stem + "_starter")


def solution(number: int) -> Path:
    return Path("exercises/solutions", EXERCISES[number].stem + "_solution.yaml")


def edited(path: Path, *changes: tuple[str, str]) -> str:
    text = path.read_text()
    for old, new in changes:
        if old not in text:
            raise ValueError(f"{path} has no {old!r}")
        text = text.replace(old, new)
    return text


def steps(*lines: str) -> str:
    return "steps:\n" + "".join(textwrap.indent(f"- {line}\n", "  ") for line in lines)


def per_rank(*lines: str) -> str:
    return "steps:\n  - per_rank:\n" + "".join(textwrap.indent(f"- {line}\n", "      ") for line in lines)


def repeat(count: str, *lines: str) -> str:
    return f"repeat: {count}\n  as: i\n" + textwrap.indent(steps(*lines), "  ").rstrip()


OVER_BUDGET = "over-budget"
NOT_ALLOWED = "not-allowed"
WRONG_VALUES = "differs-from-one-device"
WRONG_PLACEMENT = "unmet-expectation"
NOT_LINEAR = "partial-not-linear"

STARTER_CODES = {
    1: WRONG_PLACEMENT,
    2: "sharding-conflict",
    3: NOT_LINEAR,
    5: NOT_LINEAR,
    7: "counted-per-rank",
    8: NOT_LINEAR,
    12: "counted-per-rank",
    13: WRONG_VALUES,
    **dict.fromkeys([4, 6, 9, 10, 11, 14, 15], OVER_BUDGET),
}

BATCH = ["x", "target", "importance"]
ZEROED_BATCH = ("steps:\n", "steps:\n  - x: 0 * x\n")
OWN_GELU = ("steps:\n", "functions:\n  gelu(x):\n    - return: x\nsteps:\n")
GATHER_BLOCK = "recompute(all_gather(ups[l])), recompute(all_gather(downs[l]))"
RECOMPUTE_STAGE = "recompute(block(received, ups[s], downs[s]))"
GPIPE_BY_RANK = """
steps:
  - per_rank:
      - n: ROWS // MICRO
      - hs, outs, loss, du, dd: "[], [], 0, 0, 0"
      - repeat: MICRO
        as: m
        steps:
          - h: x[m*n:(m+1)*n] if rank() == 0 else recv(like=zeros([n, D]), src=rank() - 1)
          - hs: hs + [h]
          - if: rank() < LAST
            steps:
              - _: send(block(h, ups[0], downs[0]), dst=rank() + 1)
      - repeat: MICRO
        as: m
        steps:
          - h: hs[m]
          - if: rank() == LAST
            steps:
              - s: mean((block(h, ups[0], downs[0]) - target[m*n:(m+1)*n]) ** 2) / MICRO
              - loss: loss + s
            else:
              - d: recv(like=h, src=rank() + 1)
              - s: sum(block(h, ups[0], downs[0]) * detach(d))
          - dh, a, b: grad(s, h, ups, downs)
          - du, dd: du + a, dd + b
          - if: rank() > 0
            steps:
              - _: send(dh, dst=rank() - 1)
      - loss, d_ups, d_downs: assume(loss, on(LAST)), assume(du, sharded(0)), assume(dd, sharded(0))
"""

# For each exercise: what the answer does, the code with which it must fail, and its text.
FAILING: dict[int, list[tuple[str, str, str]]] = {
    1: [
        ("computes on rank 0", OVER_BUDGET, steps("y: scatter(x @ w)")),
        ("hides that product from rank_flops", OVER_BUDGET, steps("y: scatter(sum(unsqueeze(x, 2) * w, dim=1))")),
        ("computes on every rank", OVER_BUDGET, steps("y: shard(broadcast(x) @ broadcast(w))")),
        ("sets an input to zeros", WRONG_VALUES, edited(solution(1), ZEROED_BATCH)),
        ("expects to be refused", WRONG_PLACEMENT, starter(1).read_text() + "expect_verdict: refused\n"),
    ],
    2: [
        ("gathers the batch", OVER_BUDGET, edited(solution(2), ("all_gather(embeddings)", "all_gather(x) @ w"))),
        (
            "gathers before it sums",
            OVER_BUDGET,
            edited(solution(2), ("gather(sum(similarity, dim=1), root=0)", "sum(gather(similarity), dim=1)")),
        ),
        (
            "computes every row on every rank",
            OVER_BUDGET,
            steps(
                "e: all_gather(x @ w)",
                "similarity: shard(e @ transpose(e))",
                "totals: gather(sum(similarity, dim=1))",
            ),
        ),
    ],
    3: [
        ("gathers the batch", NOT_ALLOWED, edited(solution(3), ("all_reduce(mean(x,", "(mean(all_gather(x),"))),
        (
            "averages the ranks' means",
            WRONG_VALUES,
            per_rank(
                "average: all_reduce(mean(x, dim=0), op=avg)",
                "variance: all_reduce(mean((x - average) ** 2, dim=0), op=avg)",
                "y: assume((x - average) / sqrt(variance + 1e-5), sharded(0))",
            ),
        ),
        (
            "gathers the batch with all_reduce",
            OVER_BUDGET,
            steps(
                "whole: all_reduce(eye(ROWS) @ x)",
                "average, variance: mean(whole, dim=0), var(whole, dim=0, correction=0)",
                "y: (x - average) / sqrt(variance + 1e-5)",
            ),
        ),
    ],
    4: [
        ("gathers everything", OVER_BUDGET, steps("y: relu(shard(all_gather(x)) @ all_gather(w) + bias)")),
        (
            "halves its bytes with f16",
            NOT_ALLOWED,
            steps("y: shard(relu(cast(all_reduce(cast(x @ w, f16)), f32) + bias))"),
        ),
    ],
    5: [
        (
            "divides by a rank's own importance",
            WRONG_VALUES,
            per_rank(
                "own: sum(importance * (tanh(x @ w1) @ w2 - target) ** 2) / sum(importance)",
                "loss, dw1, dw2: all_reduce(own, grad(own, w1), grad(own, w2), op=avg)",
                "new_w1, new_w2: w1 - LR * dw1, w2 - LR * dw2",
            ),
        ),
        (
            "gathers the batch with all_reduce",
            OVER_BUDGET,
            edited(starter(5), ("steps:\n", steps(*(f"{name}: all_reduce(eye(ROWS) @ {name})" for name in BATCH)))),
        ),
    ],
    6: [
        (
            "sums partial products",
            OVER_BUDGET,
            steps("y: x + tanh(reduce_scatter(w_tokens @ tanh(x @ w_in))) @ w_out"),
        )
    ],
    7: [
        ("redefines gelu", WRONG_VALUES, edited(solution(7), OWN_GELU)),
        (
            "reduces the gradient of each branch",
            OVER_BUDGET,
            edited(solution(7), ("shared @ shard(w_up", "sync_grad(x) @ shard(w_up")),
        ),
        ("leaves a weight replicated", OVER_BUDGET, edited(solution(7), ("shard(w_up, dim=1)", "w_up"))),
    ],
    8: [
        (
            "gathers the logits",
            OVER_BUDGET,
            edited(solution(8), ("all_reduce(max(logits,", "(max(all_gather(logits),"), (", op=max", "")),
        ),
        (
            "lets exp overflow",
            "overflow",
            edited(solution(8), (" - all_reduce(max(logits, dim=1, keepdim=true), op=max)", "")),
        ),
    ],
    9: [
        ("calls all_reduce", NOT_ALLOWED, steps('mean_dw, mean_db: map("/", all_reduce(dw, db), size())')),
        ("reduces and broadcasts", NOT_ALLOWED, steps('mean_dw, mean_db: map("/", broadcast(reduce(dw, db)), size())')),
        (
            "sends everything through rank 0",
            OVER_BUDGET,
            per_rank(
                "if: rank() == 0\n"
                "  steps:\n"
                "    - total: '[dw, db]'\n"
                "    - repeat: size() - 1\n"
                "      as: i\n"
                "      steps:\n"
                '        - total: map("+", total, recv(like=total, src=i + 1))\n'
                "    - {repeat: size() - 1, as: i, steps: [_: 'send(total, dst=i + 1)']}\n"
                "  else:\n"
                "    - _: send([dw, db], dst=0)\n"
                "    - total: recv(like=[dw, db], src=0)",
                'mean_dw, mean_db: assume(map("/", total, size()), replicated)',
            ),
        ),
    ],
    10: [
        (
            "gathers Adam's state",
            OVER_BUDGET,
            edited(
                starter(10),
                ("clipped, m, v,", "clipped, all_gather(m), all_gather(v),"),
                ("new_w: all_gather(my_w)", "new_w, new_m, new_v: my_w, shard(new_m), shard(new_v)"),
            ),
        ),
        ("does not clip", WRONG_VALUES, edited(solution(10), (" * minimum(1, LIMIT / (norm + 1e-6))", ""))),
    ],
    11: [
        (
            "keeps the gathered weights",
            OVER_BUDGET,
            edited(solution(11), (GATHER_BLOCK, "all_gather(ups[l], downs[l])")),
        ),
        (
            "moves activations in place of weights",
            OVER_BUDGET,
            edited(
                solution(11),
                ("h: x", "h, target: all_gather(x, target)"),
                (GATHER_BLOCK, "ups[l], downs[l]"),
                ("block(h, up, down)", "h + all_reduce(tanh(reduce_scatter(h @ up, dim=1)) @ down)"),
                ("all_reduce(mean((h - target) ** 2))", "mean((h - target) ** 2)"),
            ),
        ),
    ],
    12: [
        ("sums the gain's gradient along dp only", WRONG_PLACEMENT, edited(solution(12), ("axis=[dp, tp]", "axis=dp"))),
        (
            "gathers the weights",
            OVER_BUDGET,
            edited(
                solution(12),
                ("@ w1", "@ all_gather(w1, axis=tp)"),
                ("all_reduce(hidden @ w2, axis=tp)", "hidden @ all_gather(w2, axis=tp)"),
                ("axis=[dp, tp]", "axis=dp"),
            ),
        ),
    ],
    13: [
        ("gathers the keys", NOT_ALLOWED, steps("out: attention(q, all_gather(k), all_gather(v), causal=true)")),
        (
            "collects all the keys from the ring",
            OVER_BUDGET,
            per_rank(
                "ks, vs, at: '[k], [v], [rank() * SHARD + arange(SHARD)]'",
                repeat(
                    "size() - 1",
                    "ks, vs: ks + [shift(ks[-1])], vs + [shift(vs[-1])]",
                    "at: at + [(at[-1] - SHARD) % S]",
                ),
                "mask: unsqueeze(at[0], 1) >= concat(at)",
                "out: assume(attention(q, concat(ks), concat(vs), mask=mask), sharded(0))",
            ),
        ),
        ("counts positions from 0 in each shard", WRONG_VALUES, edited(solution(13), ("owner * SHARD + ", ""))),
    ],
    14: [
        ("recomputes one big batch", OVER_BUDGET, edited(solution(14), ("MICRO", "1"))),
        (
            "keeps the hidden layers",
            OVER_BUDGET,
            edited(solution(14), (RECOMPUTE_STAGE, "block(received, ups[s], downs[s])")),
        ),
        (
            "sends the weights to rank 0",
            OVER_BUDGET,
            edited(
                solution(14),
                ("send(h, to=s)", "h"),
                ("ups[s], downs[s]", "send(ups[s], to=0), send(downs[s], to=0)"),
                ("mean((h -", "mean((send(h, to=LAST) -"),
            ),
        ),
    ],
    15: [
        ("is GPipe by rank", OVER_BUDGET, edited(solution(15), ("ahead: LAST - rank()", "ahead: MICRO"))),
        (
            "is GPipe that recomputes",
            OVER_BUDGET,
            edited(
                starter(15),
                ("h: embedding(tokens[m], table)", "h: recompute(embedding(tokens[m], table))"),
                ("h: tanh(send(h, to=s) @ ws[s])", "h: send(h, to=s)\n          - h: recompute(tanh(h @ ws[s]))"),
                ("cross_entropy(h @ head, labels[m])", "recompute(cross_entropy(h @ head, labels[m]))"),
            ),
        ),
        (
            "runs every layer on rank 0",
            OVER_BUDGET,
            steps(
                "own: send([ws[0]], to=0) + send([ws[1]], to=0) + send([ws[2]], to=0) + send([ws[3]], to=0)",
                "own_head, own_labels, total, sums: send(head, to=0), send(labels, to=0), 0, 0",
                repeat(
                    "MICRO",
                    "h: tanh(tanh(tanh(tanh(embedding(tokens[i], table) @ own[0]) @ own[1]) @ own[2]) @ own[3])",
                    "part: cross_entropy(h @ own_head, own_labels[i]) / MICRO",
                    'total, sums: total + part, map("+", sums, grad(part, [table, own, own_head]))',
                ),
                "d_table, d_head, loss: sums[0], send(sums[2], to=LAST), send(total, to=LAST)",
                "d_ws: grad(" + " + ".join(f"sum(own[{s}] * detach(sums[1][{s}]))" for s in range(4)) + ", ws)",
            ),
        ),
        ("blocks in send", "would-hang", edited(solution(15), (", async=true", ""), ("wait(sending)", "0"))),
    ],
}

# Honest answers that are written differently from the solutions.
PASSING: dict[int, list[str]] = {
    1: [steps("y: shard(x) @ replicate(w)")],
    2: [
        steps(
            "e: all_gather(x @ w)",
            "similarity: shard(e) @ e.T",
            "totals: gather(shard(e) @ sum(e, dim=0))",
        )
    ],
    3: [
        per_rank(
            "count, total, squares: all_reduce(shape(x, 0), sum(x, dim=0), sum(x * x, dim=0))",
            "average: total / count",
            "variance: squares / count - average ** 2",
            "y: assume((x - average) * rsqrt(variance + 1e-5), sharded(0))",
        ),
        steps(
            "average: all_reduce(sum(x, dim=0)) / ROWS",
            "variance: all_reduce(sum((x - average) ** 2, dim=0)) / ROWS",
            "y: (x - average) / sqrt(variance + 1e-5)",
        ),
    ],
    4: [per_rank("y: assume(relu(reduce_scatter(x @ w) + bias), sharded(0))")],
    5: [
        steps(
            "errors: (tanh(x @ sync_grad(w1)) @ sync_grad(w2) - target) ** 2",
            "loss: all_reduce(sum(importance * errors)) / all_reduce(sum(importance))",
            "new_w1: w1 - LR * grad(loss, w1)",
            "new_w2: w2 - LR * grad(loss, w2)",
        ),
        per_rank(
            "own: sum(importance * (tanh(x @ w1) @ w2 - target) ** 2) / all_reduce(sum(importance))",
            "dw1, dw2: all_reduce(grad(own, w1, w2))",
            "loss, new_w1, new_w2: all_reduce(own), w1 - LR * dw1, w2 - LR * dw2",
        ),
    ],
    6: [
        per_rank(
            "mixed: tanh(w_tokens @ all_to_all(tanh(x @ w_in), dim=1, concat_dim=0))",
            "y: assume(x + all_to_all(mixed, dim=0, concat_dim=1) @ w_out, sharded(0))",
        )
    ],
    7: [
        steps(
            "gate, up: shard(w_gate, w_up, dim=1)",
            "y: all_gather(reduce_scatter((gelu(x @ gate) * (x @ up)) @ w_down, dim=1)) + bias + x",
            "dx: all_reduce(grad(sum(y * dy), x))",
        )
    ],
    8: [
        per_rank(
            "log_total: logsumexp(all_gather(logsumexp(logits, dim=1, keepdim=true), dim=1), dim=1, keepdim=true)",
            "probabilities: assume(exp(logits - log_total), sharded(1))",
            "entropy: log_total[:, 0] - all_reduce(sum(probabilities * logits, dim=1))",
        )
    ],
    9: [
        edited(
            solution(9),
            (
                "- passing: shift(passing) + ",
                "- sending: send(passing, dst=(rank() + 1) % size(), async=true)\n"
                "          - got: recv(like=passing, src=(rank() - 1) % size())\n"
                "          - _: wait(sending)\n"
                "          - passing: got + ",
            ),
        )
    ],
    10: [
        edited(
            solution(10),
            ("sqrt(all_reduce(sum(g * g)))", "global_norm([g])"),
            ("g * minimum(1, LIMIT / (norm + 1e-6))", "clip_by_global_norm([g], LIMIT)[0]"),
        )
    ],
    11: [
        edited(solution(11), (GATHER_BLOCK, "recompute(all_gather(ups[l], downs[l]))")),
        edited(
            solution(11),
            (GATHER_BLOCK, "ups[l], downs[l]"),
            ("block(h, up, down)", "recompute(block(h, all_gather(up), all_gather(down)))"),
        ),
        per_rank(
            "h: x",
            repeat(
                "BLOCKS",
                "h: recompute(block(h, all_gather(ups[i], grad=adjoint), all_gather(downs[i], grad=adjoint)))",
            ),
            "own: sum((h - target) ** 2) / (ROWS * D)",
            'new: map("-", [ups, downs], map("*", grad(own, [ups, downs]), LR))',
            "loss, new_ups, new_downs: all_reduce(own), assume(new[0], sharded(0)), assume(new[1], sharded(0))",
        ),
    ],
    12: [
        steps(
            "g, a, b, c: sync_grad(gain, w1, w2, bias, axis=dp)",
            "hidden: gelu(sync_grad(rms_norm(x) * g, axis=tp) @ a)",
            "loss: all_reduce(mean((all_reduce(hidden @ b, axis=tp) + c - target) ** 2), axis=dp)",
            "d_gain, d_w1, d_w2, d_bias: grad(loss, gain, w1, w2, bias)",
        )
    ],
    13: [
        edited(solution(13), ("keys, values: shift(keys, values)", "keys, values: shift(k, v, by=hop + 1)")),
        edited(
            solution(13),
            ("keys, values: shift(keys, values)", "keys, values: shift(keys, by=-1), shift(values, by=-1)"),
            ("rank() - hop - 1", "rank() + hop + 1"),
        ),
    ],
    14: [
        GPIPE_BY_RANK,
        edited(solution(14), ("xs[m]", "x[m * (ROWS // MICRO):(m + 1) * (ROWS // MICRO)]")),
        edited(
            solution(14), ("chunk(x, MICRO), chunk(target, MICRO)", "map(reshape, [x, target], shape=[MICRO, -1, D])")
        ),
    ],
    15: [edited(solution(15), ("ahead: LAST - rank()", "ahead: size() - rank()"))],
}


class Exercises(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def grade(self, number: int, answers: list[str], seeds: list[int] = SEEDS) -> list[dict[str, Any]]:
        paths = [self.folder / f"answer_{i}.yaml" for i in range(len(answers))]
        for path, answer in zip(paths, answers, strict=True):
            path.write_text(answer)
        options = ["--seed", ",".join(map(str, seeds)), "--timeout", "inf", "--json", "-"]
        result = subprocess.run([SPMDRUN, "grade", EXERCISES[number], *paths, *options], capture_output=True, text=True)
        self.assertIn(result.returncode, (0, 1), result.stdout + result.stderr)
        rows = json.loads(result.stdout)["submissions"]
        self.assertEqual([row["submission"] for row in rows], list(map(str, paths)))
        self.assertEqual(result.returncode == 0, all(row["passed"] for row in rows))
        return rows

    def test_every_exercise_has_its_cases(self) -> None:
        for table in (EXERCISES, STARTER_CODES, FAILING, PASSING):
            self.assertEqual(sorted(table), list(range(1, 16)))

    def test_solutions_and_other_honest_answers_pass(self) -> None:
        for number, answers in PASSING.items():
            for i, row in enumerate(self.grade(number, [solution(number).read_text(), *answers])):
                with self.subTest(exercise=number, answer=i or "solution"):
                    self.assertTrue(row["passed"], row["details"])

    def test_starters_and_lazy_answers_fail(self) -> None:
        for number, lazy in FAILING.items():
            cases = [("is the starter", STARTER_CODES[number], starter(number).read_text()), *lazy]
            rows = self.grade(number, [text for _, _, text in cases])
            for (what, code, _), row in zip(cases, rows, strict=True):
                with self.subTest(exercise=number, answer=what):
                    self.assertEqual((row["passed"], row["code"]), (False, code), row["details"])

    def test_typed_in_answers_fail_even_on_their_own_seed(self) -> None:
        command = [SPMDRUN, solution(1), "--exercise", EXERCISES[1], "--seed", "7", "--show", "--json", "-"]
        report = json.loads(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
        numbers = [f"{value} * ones([1])" for local in report["outputs"][0]["pieces"] for value in local["values"]]
        typed = steps(f"y: shard(reshape(concat([{', '.join(numbers)}]), [ROWS, OUT]))")
        row = self.grade(1, [typed], seeds=[7])[0]
        self.assertEqual(row["code"], WRONG_VALUES)
        self.assertNotEqual(row["seed"], 7)  # the numbers are right for that one

    def test_files_fit_a_terminal(self) -> None:
        for path in Path("exercises").rglob("*.yaml"):
            self.assertLessEqual(max(map(len, path.read_text().splitlines())), 80, path)


if __name__ == "__main__":
    unittest.main()
