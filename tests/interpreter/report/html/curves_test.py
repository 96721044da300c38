#!/usr/bin/python3 -B
"""Which scalars the page plots."""

import sys
import unittest

from page_data import Json, page_data

TRAINING = """\
mesh: 2
steps:
  - seen: zeros([])
  - repeat: 5
    as: step
    steps:
      - loss: 0
      - repeat: 4
        steps:
          - loss: loss + ones([]) * (8 - step) / 4
      - seen: seen + loss
outputs: [loss, seen]
"""

DESCENT = """\
mesh: 2
inputs:
  w: {data: [8.0], placement: replicated}
steps:
  - repeat: 4
    steps:
      - loss: sum(w * w)
      - w: w - grad(loss, w) / 4
outputs: [loss]
"""


def curves(data: Json) -> dict[str, list[float]]:
    return {curve["name"]: [point["values"][0] for point in curve["points"]] for curve in data["curves"]}


class CurvesTest(unittest.TestCase):
    def test_a_sum_over_micro_batches_is_not_a_curve(self) -> None:
        for lesson in ("31_gpipe", "40_one_forward_one_backward", "41_interleaved_pipeline"):
            self.assertEqual(curves(page_data(f"programs/schemes/{lesson}.yaml")), {}, lesson)

    def test_a_loss_is_a_curve_only_if_the_weights_change(self) -> None:
        self.assertEqual(curves(page_data(DESCENT)), {"loss": [64, 16, 4, 1]})
        self.assertEqual(curves(page_data(DESCENT.replace("- w: w -", "- unused: w -"))), {})

    def test_a_sum_that_starts_again_in_each_training_step_has_a_point_for_each(self) -> None:
        self.assertEqual(curves(page_data(TRAINING)), {"loss": [8, 7, 6, 5, 4]})

    def test_a_running_total_that_is_watched_is_marked_as_one(self) -> None:
        data = page_data(TRAINING, "--watch", "seen", "--watch", "loss")
        self.assertEqual(
            {each["name"]: each["isRunningTotal"] for each in data["curves"]}, {"loss": False, "seen": True}
        )
        self.assertEqual(curves(data)["seen"], [8, 15, 21, 26, 30])


if __name__ == "__main__":
    sys.exit(unittest.main())
