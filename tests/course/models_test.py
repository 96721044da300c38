#!/usr/bin/python3
"""The programs in programs/models, on small weights. tools/pytorch/compare_llama.py --pin wrote their results."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

SPMDRUN = os.path.abspath("spmdrun")
MODELS = Path("programs/models")
PINNED = os.path.abspath("tests/programs/pytorch/llama.safetensors")
GRADIENTS = "grads: grad(loss, model)"


class Models(unittest.TestCase):
    def report(self, program: str, *options: str, edits: dict[str, str] | None = None, more: str = "") -> Any:
        """Of a copy of the program and its library, in which each of `edits` has been made once."""
        texts = {name: (MODELS / name).read_text() for name in (program, "llama.yaml")}
        texts[program] += more
        for old, new in (edits or {}).items():
            self.assertEqual(sum(text.count(old) for text in texts.values()), 1, old)
            texts = {name: text.replace(old, new) for name, text in texts.items()}
        with tempfile.TemporaryDirectory() as folder:
            for name, text in texts.items():
                Path(folder, name).write_text(text)
            command = [SPMDRUN, f"{folder}/{program}", "--backend", "cpu", "--fix-time", "0", "--json", "-", *options]
            return json.loads(subprocess.run(command, capture_output=True, text=True, check=False).stdout)

    def check(self, report: Any, verdict: str, code: str | None = None) -> None:
        codes = [diagnostic["code"] for diagnostic in report["diagnostics"]]
        self.assertEqual((report["verdict"], codes[0] if codes else None), (verdict, code), report["diagnostics"])

    def against_hugging_face(self, program: str, tokens: str, outputs: list[str], **more: Any) -> Any:
        expect = "".join(f"  {name}: {{file: {PINNED}, key: {name}, rel_error: 1e-4}}\n" for name in outputs)
        inputs = ["--input", f"model={PINNED}", "--input", f"tokens={PINNED}:{tokens}"]
        return self.report(program, *inputs, more="expect:\n" + expect, **more)

    def test_they_are_short(self) -> None:
        for program in ("logits.yaml", "adamw_step.yaml"):
            lines = (MODELS / program).read_text().splitlines()
            self.assertLessEqual(len(lines), 50)
            self.assertLessEqual(max(map(len, lines)), 140)

    def test_they_verify_on_random_weights(self) -> None:
        for mesh in ("tp=1", "tp=3"):
            self.check(self.report("logits.yaml", "--mesh", mesh), "verified")
        for mesh in ("dp=1,tp=1", "dp=2,tp=3", "dp=3,tp=3"):
            self.check(self.report("adamw_step.yaml", "--mesh", mesh), "verified")

    def test_logits_are_hugging_faces(self) -> None:
        self.check(self.against_hugging_face("logits.yaml", "prompts", ["logits"]), "verified")
        other_theta = self.against_hugging_face("logits.yaml", "prompts", ["logits"], edits={"=100000": "=10000"})
        self.check(other_theta, "mismatch", "beyond-rel-error")

    def test_the_step_is_pytorchs(self) -> None:
        report = self.against_hugging_face("adamw_step.yaml", "tokens", ["loss", "weights", "m", "v"])
        self.check(report, "verified")
        self.assertEqual(len(report["outputs"]), 1 + 3 * 20)

    def test_tp_must_divide_the_heads(self) -> None:
        report = self.report("logits.yaml", "--mesh", "tp=2")
        self.assertEqual(report["verdict"], "refused")
        self.assertIn("key and value heads", report["diagnostics"][0]["message"])

    def test_a_missing_reduction_is_refused(self) -> None:
        over_tp = {"sync_grad(rms_norm(x, eps) * gain, axis=tp)": "rms_norm(x, eps) * gain"}
        over_dp = {  # weights that are not sharded over dp need an all_reduce
            "std: 1, placement: {dp: sharded(0)}": "std: 1, placement: replicated",
            "sharded(1), dp: sharded(0)": "sharded(1)",
            "sharded(0), dp: sharded(0)": "sharded(0)",
            ", fsdp=dp": "",
        }
        for edits in (over_tp, over_dp):
            self.check(self.report("adamw_step.yaml", edits=edits), "refused", "partial-not-linear")

    def test_a_false_claim_in_place_of_a_reduction_is_a_mismatch(self) -> None:
        edits = {
            "sync_grad(rms_norm(x, eps) * gain, axis=tp)": "rms_norm(x, eps) * gain",
            GRADIENTS: "grads: map(unreduced, grad(loss, model))",
        }
        unreduced = """functions:
  unreduced(g):
    - if: len(shape(g)) == 1
      steps:
        - per_rank:
            - g: assume(1 * g, dp=sharded(0), tp=replicated)
    - return: g
"""
        self.assertEqual(self.report("adamw_step.yaml", edits=edits, more=unreduced)["verdict"], "mismatch")

    def test_a_wrong_factor_is_a_mismatch(self) -> None:
        edits = {GRADIENTS: 'grads: map("/", grad(loss, model), size(dp))'}
        self.check(self.report("adamw_step.yaml", edits=edits), "mismatch", "differs-from-one-device")


if __name__ == "__main__":
    unittest.main()
