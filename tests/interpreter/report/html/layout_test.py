#!/usr/bin/python3 -B
"""What the page looks like: in a presentation, on a mesh of two axes, and on small screens."""

import sys
import unittest
from typing import Any

from browser import Browser
from page_data import SPMDRUN
from selenium.webdriver import Keys

FIRST = "programs/first.yaml"
GPIPE = "programs/schemes/31_gpipe.yaml"

TWO_AXES = """\
mesh: {dp: 2, tp: 3}
inputs:
  x: {data: [[1, 2, 3], [10, 20, 30]], placement: {dp: sharded(0), tp: sharded(1)}}
steps:
  - down: all_reduce(sum(x, dim=0), axis=dp)
  - across: all_gather(x, axis=tp)
outputs: [down, across]
"""

FOUR_ELEMENTS = """\
mesh: 3
inputs:
  p: {shape: [4], placement: partial}
steps:
  - y: all_reduce(p)
outputs: [y]
"""

# Visits every frame, and measures what is on the screen.
SURVEY = """
const slider = document.getElementById("slider");
const panel = document.getElementById("panel");
const frames = [];
for (let frame = 0; frame <= slider.max; ++frame) {
  slider.value = frame;
  slider.dispatchEvent(new Event("input"));
  const texts = [...document.querySelectorAll("body *")].filter(
    (node) => node.getClientRects().length && [...node.childNodes].some((child) => child.data?.trim()));
  const isHatched = (piece) => {
    const cover = getComputedStyle(piece, "::after");
    return cover.backgroundImage !== "none" || (cover.borderImageSource !== "none" &&
      parseFloat(cover.top) + parseFloat(cover.borderTopWidth) > 0.01);
  };
  const cells = [...document.querySelectorAll(".numbers")].flatMap((grid) => [...grid.children].map((number) => {
    const columns = Number(grid.style.getPropertyValue("--columns"));
    return number.getBoundingClientRect().width - grid.getBoundingClientRect().width / columns;
  }));
  frames.push({
    smallest: Math.min(...texts.map((node) => parseFloat(getComputedStyle(node).fontSize))),
    numbers: cells.length,
    cramped: cells.filter((excess) => excess > 0.5).length,
    hatched: [...document.querySelectorAll(".piece:has(.numbers)")].filter(isHatched).length,
    below: panel.scrollHeight - panel.clientHeight,
    beside: Math.max(...[panel, document.documentElement].map((node) => node.scrollWidth - node.clientWidth)),
  });
}
return frames;
"""

page: Browser


def setUpModule() -> None:
    global page
    page = Browser(SPMDRUN)
    unittest.addModuleCleanup(page.close)


def worst(measure: str) -> Any:
    return max(frame[measure] for frame in page.run(SURVEY))


class LayoutTest(unittest.TestCase):
    def setUp(self) -> None:
        page.resize(1920, 1080)

    def tearDown(self) -> None:
        self.assertEqual(page.complaints(), [])

    def test_a_button_a_key_and_a_link_start_a_presentation(self) -> None:
        file = page.open(TWO_AXES)
        page.one("#present").click()
        self.assertFalse(page.one("#source").is_displayed())
        page.press(Keys.PAGE_DOWN)
        self.assertEqual(page.driver.current_url, file.as_uri() + "#step-2&present")
        page.press(Keys.ESCAPE)
        self.assertTrue(page.one("#source").is_displayed())
        page.press("p")
        self.assertFalse(page.one("#source").is_displayed())

        page.driver.get("about:blank")
        page.driver.get(file.as_uri() + "#step-3&present")
        self.assertEqual(page.one("#heading h2").text, "down: all_reduce(sum(x, dim=0), axis=dp)")
        stepper = page.one("#stepper").rect
        self.assertGreater(stepper["width"], 1850)
        self.assertAlmostEqual(stepper["y"] + stepper["height"], 1070, delta=10)

    def test_a_presentation_has_large_clear_numbers_and_needs_no_scrolling(self) -> None:
        for size in ((1920, 1080), (1366, 768)):
            page.resize(*size)
            for program in (FIRST, TWO_AXES, FOUR_ELEMENTS):
                page.open(program)
                page.press("p")
                for frame in page.run(SURVEY):
                    self.assertGreaterEqual(frame["smallest"], 14)
                    self.assertGreater(frame["numbers"], 0)
                    self.assertEqual([frame[fault] for fault in ("cramped", "hatched", "below", "beside")], [0] * 4)

    def test_a_partial_is_hatched_around_its_numbers(self) -> None:
        page.open(FOUR_ELEMENTS)
        style = "return getComputedStyle(document.querySelector('.piece.partial'), '::after').borderImageSource"
        self.assertIn("repeating-linear-gradient", page.run(style))
        self.assertEqual(worst("hatched"), 0)

    def test_two_axes_are_a_grid(self) -> None:
        page.open(TWO_AXES)
        self.assertEqual(page.texts(".row-label"), ["dp=0", "dp=1"])
        self.assertEqual(page.texts(".column-label"), ["tp=0", "tp=1", "tp=2"])
        cells = page.all(".mesh-grid > .cell")
        self.assertEqual([cell.text.split()[-1] for cell in cells], ["1", "2", "3", "10", "20", "30"])
        xs, ys = ([cell.rect[side] for cell in cells] for side in "xy")
        self.assertEqual((xs[:3], len(set(xs))), (xs[3:], 3))
        self.assertEqual((len(set(ys[:3])), len(set(ys))), (1, 2))

    def test_arrows_in_a_grid_run_along_the_axis_of_the_collective(self) -> None:
        page.open(TWO_AXES)
        ends = """return [...document.querySelectorAll(".arrow .shaft")].map((shaft) => {
            const [from, to] = [0, shaft.getTotalLength()].map((length) => shaft.getPointAtLength(length));
            return Math.abs(to.y - from.y) > Math.abs(to.x - from.x) ? "vertical" : "horizontal"; })"""
        page.press("c")
        self.assertEqual(page.run(ends), ["vertical"] * 6)
        page.press("c")
        self.assertEqual(page.run(ends), ["horizontal"] * 12)

    def test_arrows_carry_whole_elements(self) -> None:
        page.open(FOUR_ELEMENTS)
        page.press("c")
        self.assertEqual(
            sorted(int(arrow.get_attribute("data-bytes")) for arrow in page.all(".arrow")), [8, 8] + [12] * 4
        )
        self.assertEqual(page.texts(".amount > *"), ["all_reduce", "64 B", "6 arrows of 2 to 3 elements"])

    def test_a_refused_program_opens_at_the_refusal(self) -> None:
        page.open(TWO_AXES.replace("all_reduce(sum(x, dim=0), axis=dp)", "relu(sum(x, dim=0))"), status=2)
        page.press("p")
        self.assertEqual(page.one("#heading h2").text, "down: relu(sum(x, dim=0))")
        self.assertIn("partial", page.one("#values .diagnostic").text)
        self.assertEqual(len(page.all("#values .piece.partial")), 6)
        page.press(Keys.HOME)
        self.assertEqual(page.one("#heading h2").text, "x")

    def test_a_pipeline_opens_on_its_diagram_and_says_what_that_assumes(self) -> None:
        page.open(GPIPE)
        self.assertIn("the bubble is 42.9%. That equals", page.one(".bubble").text)
        self.assertIn("modelled, not measured", page.one("#timeline").text)
        self.assertEqual(page.texts(".shares span"), ["43% idle"] * 4)
        self.assertIn("As measured", page.texts("#timeline option"))

    def test_nothing_spills_on_a_laptop_or_a_phone(self) -> None:
        for size in ((1366, 768), (390, 844)):
            page.resize(*size)
            for program, *options in ((FIRST,), (TWO_AXES,), (GPIPE, "--set", "MICRO=1")):
                page.open(program, *options)
                self.assertEqual({(frame["beside"], frame["cramped"]) for frame in page.run(SURVEY)}, {(0, 0)}, program)


if __name__ == "__main__":
    sys.exit(unittest.main())
