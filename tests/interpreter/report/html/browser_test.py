#!/usr/bin/python3 -B
import math
import os
import sys
import unittest
from pathlib import Path

from browser import Browser
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.ui import Select, WebDriverWait

MOST_BYTES = 5_000_000

BY_EYE = """\
mesh: 2
inputs:
  x: {shape: [2, 4], init: arange}
  w: {data: [[1], [1], [1], [1]], placement: replicated}
steps:
  - columns: shard(x, dim=1)
  - term: columns @ w
  - y: all_reduce(term)
  - dx: grad(sum(y * y), x)
outputs: [y, dx]
"""

EVERY_COLLECTIVE = """\
mesh: {dp: 2, tp: 3}
inputs:
  x: {shape: [7, 5]}
  p: {shape: [7, 5], placement: partial, dtype: bf16}
steps:
  - a: shard(shard(x, axis=dp), dim=1, axis=tp)
  - b: gather(all_gather(a, axis=tp), root=1, axis=dp)
  - c: replicate(send(x, to=4))
  - d: all_to_all(shard(x, sizes=[0, 1, 1, 1, 1, 3]), dim=1)
  - e: reduce(reduce_scatter(p, axis=tp), axis=dp)
  - f: all_reduce(p)
  - per_rank:
      - g: shift(shift(a, by=2, axis=tp), by=-2, axis=tp)
outputs: [b, c, d, e, f]
"""

WRONG_IN_ITERATION_20 = """\
mesh: 2
inputs:
  x: {data: [1, 2, 3], placement: replicated}
steps:
  - repeat: 50
    as: i
    steps:
      - per_rank:
          - x: all_reduce(x + (i == 20) * rank() * 8, op=avg)
      - x: x + 1
outputs: [x]
"""

WRONG_OP = """\
mesh: 2
inputs:
  x: {shape: [12], placement: sharded(0)}
steps:
  - per_rank:
      - squares: x * x
      - total: all_reduce(sum(squares), op=max)
      - y: sqrt(total)
outputs: [y]
"""

WRONG_RULE = """\
mesh: 2
inputs:
  x: {shape: [12, 3], placement: sharded(0)}
  w: {shape: [3], placement: replicated}
steps:
  - per_rank:
      - total: all_reduce(sum(x * w, dim=0), grad=local)
      - dw: all_reduce(grad(sum(tanh(x * total)), w))
outputs: [dw]
"""

PIPELINE = """\
mesh: 4
inputs:
  x: {shape: [4, 64, 64]}
  w: {shape: [4, 64, 64], std: 0.1, placement: sharded(0)}
steps:
  - ys: []
  - repeat: 4
    as: micro
    steps:
      - h: select(x, 0, micro)
      - repeat: 4
        as: stage
        steps:
          - h: tanh(send(h, to=stage) @ select(w, 0, stage))
      - ys: ys + [h]
outputs: [ys]
"""

TRAINING = """\
mesh: {dp: 8, tp: 8}
params: {N: 64, STEPS: 20}
inputs:
  x: {shape: [N, N], placement: {dp: sharded(0)}}
  w: {shape: [N, N], std: 0.1, placement: {tp: sharded(1)}}
steps:
  - repeat: STEPS
    steps:
      - loss: mean(tanh(x @ w) ** 2)
      - w: w - all_reduce(grad(loss, w), axis=dp)
outputs: [w, loss]
expect: {loss: {placement: partial}}
"""

SENDS_FIRST = """\
mesh: 3
steps:
  - per_rank:
      - x: ones([2])
      - if: rank() == 1
        steps:
          - y: recv(like=x, src=2)
        else:
          - _: send(x, dst=(rank() + 1) % size())
outputs: [x]
"""

BY_RANK = """\
mesh: 3
inputs:
  x: {data: [1, 2], placement: replicated}
steps:
  - per_rank:
      - if: rank() > 0
        steps:
          - twice: 2 * x
      - if: rank() == 2
        steps:
          - _: send(twice, dst=0)
      - if: rank() == 0 and size() > 1
        steps:
          - got: recv(like=x, src=2)
      - _: barrier()
outputs: [x]
"""

# Each rank sends the other one row, and then two.
RAGGED = """\
mesh: 2
inputs:
  x: {data: [1, 2, 3, 4, 5, 6], placement: sharded(0)}
steps:
  - per_rank:
      - repeat: 2
        as: i
        steps:
          - y, arrived: all_to_all(x, counts=where(arange(size()) == rank(), 1, i + 1), capacity=4)
outputs: [x]
"""

# Visits every frame, and every value that it gives.
TOUR = """
const seen = [];
const slider = document.getElementById("slider");
for (let frame = 0; frame <= slider.max; frame += arguments[0]) {
  slider.value = frame;
  slider.dispatchEvent(new Event("input"));
  document.querySelector(".choice:last-of-type")?.click();
  const arrows = [...document.querySelectorAll(".arrow")].map((arrow) => Number(arrow.dataset.bytes));
  seen.push({
    kind: document.querySelector(".amount code")?.textContent,
    amount: document.querySelector(".amount strong")?.textContent,
    arrows: arrows.reduce((a, b) => a + b, 0),
    pieces: document.querySelectorAll("#values .piece canvas").length,
    spill: document.getElementById("values").scrollWidth - document.getElementById("values").clientWidth,
  });
}
return seen;
"""


def setUpModule():
    global page
    page = Browser(Path(os.environ.get("SPMDRUN", "spmdrun")).resolve())
    unittest.addModuleCleanup(page.close)


def title():
    return page.one("#heading h2").text


def position():
    return int(page.one("#position").text.split()[0])


def pieces():
    """The numbers of each rank, and of the whole, in the value that the step gives."""
    cells = page.all("#values .value")[-1].find_elements("css selector", ".cell")
    return [page.texts(".numbers span", cell) for cell in cells]


def contrast():
    return [[float(text) for text in page.texts(".numbers span", figure)] for figure in page.all(".contrast figure")]


class PageTest(unittest.TestCase):
    def tearDown(self):
        self.assertEqual(page.complaints(), [])

    def test_each_number_is_where_the_step_put_it(self):
        page.open(BY_EYE)
        self.assertEqual(page.one("#verdict").text, "✓ verified")
        self.assertEqual(pieces()[:2], [list("01234567"), []])
        self.assertEqual(page.texts("#values .absent"), ["nothing"])

        page.one("#next-collective").click()
        self.assertEqual(title(), "columns: shard(x, dim=1)")
        self.assertEqual("".join(page.texts("#source .present")), "shard(x, dim=1)")
        self.assertEqual(pieces()[:2], [list("0145"), list("2367")])
        self.assertEqual(page.texts(".arrow title"), ["rank 0 sends 4 elements (16 B) to rank 1"])
        whole, piece = (page.one(f".after .cell:nth-child(2) .{part}").rect for part in ("tensor", "piece"))
        self.assertAlmostEqual(piece["x"], whole["x"] + whole["width"] / 2, delta=1)

        page.one("#next").click()
        self.assertEqual(page.texts("#values .name"), ["columns", "w", "term"])
        self.assertEqual(pieces(), [["1", "9"], ["5", "13"], ["6", "22"]])
        self.assertEqual([sign for sign in page.texts(".sign") if sign], ["=", "+", "→"])
        self.assertEqual(len(page.all(".result .piece.partial")), 2)

        page.one(".result .cell:nth-child(2) .opener").click()
        self.assertEqual(page.one("#closeup h2").text, "term on rank 1")
        self.assertEqual(page.texts("#closeup .numbers span"), ["5", "13"])
        page.press(Keys.ESCAPE)

        page.one("[data-line='6']").click()
        self.assertEqual(page.texts("#heading .tag"), ["backward", "gather"])
        self.assertEqual(page.texts("#values .name"), ["gradient of columns", "gradient of x"])
        self.assertEqual(pieces()[0], ["12"] * 4 + ["44"] * 4)
        self.assertEqual(page.texts("#traffic .gauge"), ["16 B"] * 3)
        self.assertEqual(len(page.all("#memory .gauge")), 2)

    def test_keys_slider_play_and_address(self):
        file = page.open(BY_EYE)
        page.press(Keys.RIGHT, Keys.RIGHT, Keys.LEFT)
        self.assertEqual(position(), 2)
        page.press(Keys.END)
        last = position()
        page.one("#previous").click()
        self.assertEqual((position(), title()), (last - 1, "y"))
        page.one("#slider").click()
        self.assertAlmostEqual(position(), last / 2, delta=1.5)
        page.press(Keys.HOME, " ")
        WebDriverWait(page.driver, 30).until(lambda _: position() > 1)
        page.one("#play").click()
        self.assertEqual(page.one("#play").text, "Play")
        page.driver.get("about:blank")
        page.driver.get(file.as_uri() + "#step-4")
        self.assertEqual(title(), "term: columns @ w")

    def test_arrows_add_up_to_the_bytes_that_the_report_counts(self):
        page.open(EVERY_COLLECTIVE)
        collectives = [frame for frame in page.run(TOUR, 1) if frame["kind"]]
        self.assertEqual(len({frame["kind"] for frame in collectives}), 10)
        for frame in collectives:
            self.assertEqual(f"{frame['arrows']} B", frame["amount"], frame["kind"])

    def test_a_mismatch_opens_where_and_when_it_begins(self):
        page.open(WRONG_IN_ITERATION_20, status=1)
        self.assertEqual(page.one("#verdict").text, "✗ mismatch")
        self.assertIn("line 9 · iteration 20", page.one(".context").text)
        self.assertEqual(contrast(), [[25, 26, 27], [21, 22, 23], [4, 4, 4]])
        self.assertTrue(page.one("[data-line='9'] ~ .diagnostic.error").is_displayed())
        cause = position()
        page.one("#outputs .link").click()
        self.assertEqual(contrast(), [[55, 56, 57], [51, 52, 53], [4, 4, 4]])
        page.one("#notices .link").click()
        self.assertEqual(position(), cause)

    def test_an_inconclusive_run_has_its_own_colour_and_calls_nothing_wrong(self):
        page.open(WRONG_IN_ITERATION_20, status=1)
        of_a_mismatch = page.one("#verdict").value_of_css_property("background-color")
        page.open(BY_EYE.replace("all_reduce(term)", "all_reduce(term) + 1e9 - 1e9"), status=4)
        self.assertEqual(page.one("#verdict").text, "? inconclusive")
        self.assertNotEqual(page.one("#verdict").value_of_css_property("background-color"), of_a_mismatch)
        self.assertIn("Nothing was shown to be wrong", page.one("#notices").text)
        self.assertIn("? inconclusive", page.one("#outputs").text)
        self.assertEqual(page.texts(".wrong"), [])

    def test_an_unmet_expectation_is_drawn_beside_what_it_expects(self):
        page.open(BY_EYE + "expect:\n  y: {data: [[6], [20]]}\n", status=1)
        self.assertEqual(contrast(), [[6, 22], [6, 20], [0, 2]])

    def test_a_cause_that_one_device_never_reaches_is_drawn_beside_the_output(self):
        ring = "      - repeat: size() - 1\n        steps:\n          - n: n + shift(n)\n"
        page.open("mesh: 3\nsteps:\n  - n: ones([2])\n  - per_rank:\n" + ring + "outputs: [n]\n", status=1)
        self.assertEqual((title(), contrast()), ("n: n + shift(n)", [[4, 4], [1, 1], [3, 3]]))

    def test_a_refusal_stands_at_its_place(self):
        page.open(BY_EYE.replace("all_reduce(term)", "relu(term)"), status=2)
        self.assertEqual("".join(page.texts("[data-line='8'] .at-error")), "relu(term)")
        self.assertIn("partial-not-linear", page.one("[data-line='8'] ~ .diagnostic.error").text)
        self.assertIn("partial from here", page.one("[data-line='7'] ~ .diagnostic").text)
        self.assertEqual(title(), "y: relu(term)")

        page.open(page.folder / "missing.yaml", status=2)
        self.assertIn("missing.yaml", page.one("#notices").text)

    def test_a_hang_draws_its_cycle_with_links_to_the_calls(self):
        page.open(SENDS_FIRST, status=2)
        self.assertEqual(page.texts(".cycle svg text"), ["0", "1", "2"])
        self.assertEqual(len(page.all(".cycle .head")), 3)
        self.assertEqual(
            page.texts(".cycle li"),
            [
                "rank 0 waits in send for rank 1, line 9",
                "rank 1 waits in recv for rank 2, line 7",
                "rank 2 waits in send for rank 0, line 9",
            ],
        )
        page.all(".cycle .link")[1].send_keys(Keys.ENTER)
        self.assertEqual(page.one(".line.current").get_attribute("data-line"), "7")
        self.assertNotIn("not drawn", page.one(".cycle").text)

    def test_a_long_cycle_says_what_it_leaves_out(self):
        page.open(SENDS_FIRST, "--mesh", "100", status=2)
        self.assertEqual(page.texts(".cycle svg text"), [*map(str, range(12)), "…"])
        self.assertIn("for a rank that is not drawn", page.texts(".cycle li")[-1])
        self.assertIn("100 ranks. It leads back to rank 0 through 88 more", page.one(".cycle").text)

    def test_only_the_ranks_that_have_a_part_in_a_step_show_anything(self):
        page.open(BY_RANK)
        page.one("[data-line='8']").click()
        self.assertIn("Only ranks 1-2 run this step", page.one("#heading").text)
        self.assertEqual(pieces(), [[], ["2", "4"], ["2", "4"], ["2", "4"]])
        page.one("#next-collective").click()
        self.assertEqual(page.texts("#heading .tag"), ["forward", "send"])
        self.assertEqual(page.texts(".arrow title"), ["rank 2 sends 2 elements (8 B) to rank 0"])
        self.assertEqual(pieces()[:3], [["2", "4"], [], []])
        self.assertEqual(len(page.all("#values .absent")), 4)
        page.one("#next-collective").click()
        self.assertEqual((title(), page.all("#values .value")), ("barrier()", []))

    def test_a_ragged_all_to_all_has_the_arrows_of_its_counts(self):
        page.open(RAGGED)
        sent = [(frame["amount"], frame["arrows"]) for frame in page.run(TOUR, 1) if frame["kind"]]
        self.assertEqual(sent, [("16 B", 16), ("8 B", 8), ("16 B", 16), ("16 B", 16)])
        page.open(RAGGED, "check")
        sent = [(frame["amount"], frame["arrows"]) for frame in page.run(TOUR, 1) if frame["kind"]]
        self.assertEqual(sent, [("16 B", 16), ("at most 24 B", 0)] * 2)

    def test_a_schedule_that_is_written_by_rank_can_be_stepped_through(self):
        page.open("programs/schemes/40_one_forward_one_backward.yaml", "--set", "MICRO=4")
        for frame in page.run(TOUR, 3):
            self.assertGreater(frame["pieces"], 0)
            if frame["kind"]:
                self.assertEqual(f"{round(frame['arrows'])} B", frame["amount"])

    def test_a_fix_is_a_diff_that_says_how_it_was_checked(self):
        page.open(BY_EYE.replace("all_reduce(term)", "relu(term)  # <b>"), status=2)
        self.assertIn("fix (checked by compiling", page.one("[data-line='8'] ~ .diagnostic.error").text)
        self.assertEqual(page.texts(".diff .removed > *"), ["8", "-", "  - y: relu(term)  # <b>"])
        self.assertEqual(page.texts(".diff .added > *"), ["8", "+", "  - y: relu(all_reduce(term))  # <b>"])
        self.assertEqual(page.all("b"), [])

    def test_a_mismatch_has_a_trail_that_leads_to_its_steps_and_a_fix(self):
        page.open(WRONG_OP, "--fix-time", "3600", status=1)
        trail_text = page.one("[data-line='7'] ~ .diagnostic.error .trail").text
        self.assertIn("`squares` is the single-device result, split as sharded(0)", trail_text)
        self.assertEqual(page.texts(".diff .removed code"), ["      - total: all_reduce(sum(squares), op=max)"])
        self.assertIn("note: ", page.one(".diff ~ p").text)
        links = {link.text: link for link in page.all(".trail .link")}
        for line, step in ((6, "squares: x * x"), (7, "total: all_reduce(sum(squares), op=max)")):
            links[f"line {line}"].click()
            self.assertEqual((title(), page.one(".line.current").get_attribute("data-line")), (step, str(line)))

    def test_a_step_with_the_wrong_gradient_rule_is_not_said_to_give_a_wrong_value(self):
        page.open(WRONG_RULE, "--fix-time", "3600", status=1)
        self.assertEqual(title(), "total: all_reduce(sum(x * w, dim=0), grad=local)")
        self.assertRegex(page.one("#values .remark").text, "^✓ This (equals|matches) the single-device result")
        self.assertEqual(page.texts("#values .wrong"), [])

    def test_a_users_text_stays_text(self):
        text = "</script><!-- <img src=x onerror=alert(1)> &amp; @DATA@ \U0001f600"
        program = page.folder / "<b>&amp;.yaml"
        program.write_text(f"# {text}\n{BY_EYE}'{text}': 1\n", encoding="utf-8")
        page.open(program, status=2)
        self.assertEqual(page.texts("[data-line='1'] code"), [f"# {text}"])
        self.assertIn(text[:20], page.one(".diagnostic.error").text)
        self.assertEqual(page.one("#program").text, str(program))
        self.assertEqual(page.all("img, b"), [])

    def test_a_pipeline_has_its_bubble(self):
        page.open(PIPELINE)
        Select(page.one("#timeline select")).select_by_visible_text("If each rank had its own device")
        idle_pixels = """
            const canvas = document.querySelector("#timeline canvas");
            const { data, width, height } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            const idle = getComputedStyle(document.querySelector(".key .waiting")).backgroundColor;
            const colour = (pixel) => `rgb(${data.slice(4 * pixel, 4 * pixel + 3).join(", ")})`;
            const start = (rank) => (rank * height / 4 + 1) * width;
            const track = (rank) => Array.from({ length: width }, (_, x) => colour(start(rank) + x));
            return [0, 1, 2, 3].map((rank) => track(rank).map((pixel) => (pixel === idle ? "." : "#")).join(""));"""
        # However long the steps take, each stage ends after the one before it, and the last waits for its first data.
        tracks = page.run(idle_pixels)
        ends = [len(track.rstrip(".")) for track in tracks]
        self.assertEqual(ends, sorted(set(ends)))
        self.assertIn("." * 20, tracks[3][: ends[0]])

        canvas = page.one("#timeline canvas")
        page.run("arguments[0].scrollIntoView({block: 'center'})", canvas)
        whole = page.texts(".axis span")
        ActionChains(page.driver).drag_and_drop_by_offset(canvas, 200, 0).perform()
        self.assertNotEqual(page.texts(".axis span"), whole)
        Select(page.one("#timeline select")).select_by_visible_text("As measured")
        self.assertIn("own clocks", page.one("#timeline").text)

    def test_curves_follow_scalars_beside_one_device(self):
        counter = "mesh: 2\nsteps:\n  - n: zeros([])\n  - repeat: 1000\n    steps:\n      - n: n + 1\n      - m: -n\n"
        page.open(counter + "outputs: [m]\n", "--watch", "m")
        self.assertEqual(page.texts(".curve .name"), ["m"])
        self.assertEqual(page.texts(".curve .key"), ["the ranks: ends at -1000", "single device: ends at -1000"])

    def test_64_ranks_and_a_million_elements(self):
        for options in ([], ["--set", "N=1024", "--set", "STEPS=1", "--mesh", "dp=2,tp=2", "--no-verify"]):
            self.assertLess(page.open(TRAINING, *options).stat().st_size, MOST_BYTES)
            for frame in page.run(TOUR, 4):
                self.assertGreaterEqual(frame["pieces"], 4 if options else 64)
                self.assertEqual(frame["spill"], 0)

    def test_check_and_plan_show_the_places_without_values(self):
        for command in ("check", "plan"):
            page.open(TRAINING, command, "--mesh", "dp=128,tp=128", "--set", "N=65536", "--set", "STEPS=1000000000")
            self.assertEqual({frame["pieces"] for frame in page.run(TOUR, 9)}, {0})
            self.assertGreaterEqual(len(page.all("#values .piece")), 64)
            self.assertIn("64 of the 16384 ranks", page.one("#legend").text)

    def test_a_plan_shows_its_timeline_and_its_memory(self):
        options = ["--set", "large=1", "--set", "layers=4", "--set", "batch=4", "--mesh", "dp=1,pp=4,tp=2"]
        page.open("programs/planning/llama.yaml", "plan", *options, "--tokens", "16384")
        self.assertRegex(page.one("#facts").text, r"MFU [\d.]+% · \d+ tokens a second on each GPU · bubble")
        self.assertEqual(page.texts("#timeline .names small"), [f"dp=0 pp={stage} tp=0" for stage in range(4)])
        passes = page.run("return JSON.parse(document.getElementById('data').textContent).activities")
        self.assertEqual({each["number"] for each in passes if "number" in each}, {0, 1, 2, 3})
        self.assertEqual(page.texts("#memory th")[:5], ["rank", "peak", "inputs", "activations", "rest"])
        self.assertEqual(len(page.all("#memory .stack")), 4)

    def test_a_whole_training_program_can_be_stepped_through(self):
        page.open("programs/training/dp_tp_pp.yaml", "--set", "STEPS=1")
        self.assertTrue(all(frame["pieces"] > 0 for frame in page.run(TOUR, 7)))

    def test_text_stands_out_in_light_and_dark(self):
        def luminance(colour):
            channels = [int(part) / 255 for part in colour[colour.index("(") + 1 : -1].split(",")[:3]]
            return math.fsum(weight * c**2.2 for weight, c in zip((0.2126, 0.7152, 0.0722), channels, strict=True))

        def paper_and_ink():
            paper = luminance(page.one("#stepper").value_of_css_property("background-color"))
            inks = [
                luminance(page.one(text).value_of_css_property("color")) for text in (".numbers", ".quiet", ".verb")
            ]
            for ink in inks:
                self.assertGreater((max(paper, ink) + 0.05) / (min(paper, ink) + 0.05), 4.5)
            return "dark" if paper < inks[0] else "light"

        page.prefer("dark")
        self.addCleanup(page.prefer, "light")
        page.open(BY_EYE)
        self.assertEqual(paper_and_ink(), "dark")
        page.one("#theme").click()
        self.assertEqual(paper_and_ink(), "light")


if __name__ == "__main__":
    sys.exit(unittest.main())
