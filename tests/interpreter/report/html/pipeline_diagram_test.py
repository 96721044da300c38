#!/usr/bin/python3 -B
"""The pipeline diagram of a run's page, against the published schedules and their bubbles."""

import sys
import unittest
from fractions import Fraction
from pathlib import Path

from page_data import Json, page_data

GPIPE = "programs/schemes/31_gpipe.yaml"
ONE_F_ONE_B = "programs/schemes/40_one_forward_one_backward.yaml"
INTERLEAVED = "programs/schemes/41_interleaved_pipeline.yaml"

# Unlike the lessons, its layers have no matmul, and its micro-batches start on the last rank.
OWN = """\
mesh: 3
inputs:
  x: {shape: [4, 2, 5], placement: on(2)}
  w: {shape: [3, 5], placement: sharded(0)}
steps:
  - dw: 0
  - repeat: 4
    as: m
    steps:
      - h: x[m]
      - {repeat: 3, as: s, steps: [h: "tanh(send(h, to=2 - s) * w[2 - s])"]}
      - dw: dw + grad(mean(h ** 2), w)
outputs: [dw]
"""

SCHEDULED = OWN.replace("on(2)", "on(0)").replace("2 - s", "s").replace("as: m\n", "as: m\n    schedule: 1f1b\n")

FORWARD_ONLY = OWN.replace("grad(mean(h ** 2), w)", "h")

RING = """\
mesh: 3
inputs:
  x: {shape: [6], placement: sharded(0)}
steps:
  - per_rank:
      - y: 2 * x
      - repeat: 2 * size()
        steps:
          - sent: send(y, dst=(rank() + 1) % size(), async=true)
          - y: recv(like=y, src=(rank() - 1) % size()) + 1
          - _: wait(sent)
      - y: assume(y, sharded(0))
reference:
  - y: 2 * x + 2 * size()
outputs: [y]
"""


def rows(data: Json) -> list[str]:
    """A character for each unit of time: a micro-batch's digit going forward, its letter going back, a dot if idle."""
    chart = data["pipeline"]
    drawn = []
    for track in chart["tracks"]:
        row = ""
        for gap, length, index in zip(track[::3], track[1::3], track[2::3], strict=True):
            box = data["activities"][index]
            sign = chr(ord("a" if box["backward"] else "0") + box["number"])
            row += "." * round(gap * chart["tick"]) + sign * round(length * chart["tick"])
        drawn.append(row)
    return [row.ljust(max(map(len, drawn)), ".") for row in drawn]


def bubbles(data: Json) -> set[Fraction]:
    return {Fraction(row.count("."), len(row)) for row in rows(data)}


class PipelineDiagramTest(unittest.TestCase):
    def test_gpipe_is_the_figure_of_its_paper(self) -> None:
        expected = [
            "0123.........ddccbbaa",
            ".0123......ddccbbaa..",
            "..0123...ddccbbaa....",
            "...0123ddccbbaa......",
        ]
        self.assertEqual(rows(page_data(GPIPE)), expected)

    def test_1f1b_is_the_figure_of_its_paper(self) -> None:
        expected = [
            "0123......aa4bb5cc6dd7ee.ff.gg.hh",
            ".012....aa3bb4cc5dd6ee7ff.gg.hh..",
            "..01..aa2bb3cc4dd5ee6ff7gg.hh....",
            "...0aa1bb2cc3dd4ee5ff6gg7hh......",
        ]
        self.assertEqual(rows(page_data(ONE_F_ONE_B)), expected)

    def test_the_bubble_is_that_of_the_formula(self) -> None:
        for lesson in (GPIPE, ONE_F_ONE_B):
            for stages, micro in ((2, 1), (4, 1), (2, 6), (3, 12), (8, 3)):
                with self.subTest(lesson=lesson, stages=stages, micro=micro):
                    data = page_data(lesson, "--ranks", str(stages), "--set", f"MICRO={micro}")
                    self.assertEqual(bubbles(data), {Fraction(stages - 1, micro + stages - 1)})

    def test_interleaving_shrinks_the_bubble(self) -> None:
        for stages, micro, chunks in ((4, 8, 2), (4, 4, 2), (2, 2, 3), (2, 6, 2), (3, 9, 3), (4, 8, 1)):
            with self.subTest(stages=stages, micro=micro, chunks=chunks):
                sizes = ["--ranks", str(stages), "--set", f"MICRO={micro}", "--set", f"CHUNKS={chunks}"]
                data = page_data(INTERLEAVED, *sizes)
                self.assertEqual(bubbles(data), {Fraction(stages - 1, chunks * micro + stages - 1)})
                self.assertEqual((data["pipeline"]["chunks"], data["pipeline"]["microBatches"]), (chunks, micro))

    def test_it_is_the_same_on_every_run_and_the_measured_timeline_stays(self) -> None:
        first, second = page_data(ONE_F_ONE_B), page_data(ONE_F_ONE_B)
        self.assertEqual((rows(first), first["pipeline"]["tick"]), (rows(second), second["pipeline"]["tick"]))
        self.assertEqual(len(first["measured"]["tracks"]), 4)

    def test_a_program_that_finishes_each_micro_batch_first_has_no_overlap(self) -> None:
        data = page_data(OWN)
        self.assertEqual(data["pipeline"]["ranks"], [2, 1, 0])
        self.assertEqual(
            [row[:18] for row in rows(data)], ["0......aa1......bb", ".0...aa...1...bb..", "..0aa......1bb...."]
        )

    def test_a_schedule_key_gives_the_order(self) -> None:
        data = page_data(SCHEDULED)
        self.assertEqual(rows(data)[2], "..0aa1bb2cc3dd....")
        self.assertTrue(data["pipeline"]["followsScheduleKey"])

    def test_a_pipeline_may_have_no_backward_pass(self) -> None:
        self.assertEqual(rows(page_data(FORWARD_ONLY)), ["0123..", ".0123.", "..0123"])

    def test_a_barrier_after_each_micro_batch_stops_the_overlap(self) -> None:
        program = FORWARD_ONLY.replace("outputs", "      - per_rank: [_: barrier()]\noutputs")
        self.assertEqual(rows(page_data(program))[0], "0..1..2..3..")

    def test_training_shows_its_first_step_and_one_of_several_pipelines(self) -> None:
        two_by_two = ["01...bbaa", ".01bbaa.."]
        self.assertEqual(rows(page_data("programs/training/pipeline.yaml", "--set", "STEPS=3")), two_by_two)
        self.assertEqual(rows(page_data("programs/schemes/38_dp_tp_pp.yaml")), two_by_two)

    def test_other_messages_are_no_pipeline(self) -> None:
        for program in (RING, *Path("programs").glob("*/07_*"), *Path("programs").glob("*/3[237]_*")):
            self.assertNotIn("pipeline", page_data(program), program)


if __name__ == "__main__":
    sys.exit(unittest.main())
