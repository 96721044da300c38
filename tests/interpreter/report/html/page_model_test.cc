#include "interpreter/report/html/page_model.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <string>

#include "interpreter/report/html/html.h"
#include "interpreter/report/html/pictures.h"
#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

using page::Frame;
using page::PageModel;

constexpr size_t kMaxPageBytes = 5'000'000;

RunOptions with_page() {
  RunOptions options;
  options.page = true;
  return options;
}

Report run_with_page(const std::string& yaml, const std::string& verdict = "verified") {
  Report report = run_text(yaml, with_page());
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == verdict);
  REQUIRE(report.model);
  return report;
}

std::string picture(const PageModel& model, const page::NamedValue& named, int rank = 0) {
  return model.pictures.at(model.snapshots.at(named.snapshot).pieces.at(rank));
}

TEST_CASE("a step in nested loops reads what the iteration before it left, even one that has no frame") {
  const Report report = run_with_page(R"(
mesh: 2
steps:
  - n: zeros([])
  - repeat: 30
    steps:
      - repeat: 100
        steps:
          - n: abs(n + 1)  # a plain running total would get no curve
outputs: [n])");
  const PageModel& model = *report.model;
  std::set<int64_t> outer;
  for (const Frame& frame : model.frames) {
    if (frame.iterations.empty()) continue;
    const int64_t before = 100 * frame.iterations[0] + frame.iterations[1];
    CHECK(picture(model, frame.reads.at(0)) == "1 1 = " + std::to_string(before));
    CHECK(picture(model, frame.gives[0]) == "1 1 = " + std::to_string(before + 1));
    outer.insert(frame.iterations[0]);
  }
  CHECK(outer == std::set<int64_t>{0, 1, 29});
  CHECK(picture(model, model.frames.back().gives[0]) == "1 1 = 3000");
  REQUIRE(model.curves.size() == 1);
  REQUIRE(model.curves[0].points.size() == 30);
  for (const page::Curve::Point& point : model.curves[0].points) CHECK(point.values[0] == 100 * (point.x + 1));
}

TEST_CASE("steps that ranks take apart stand in the order of the text, with their ranks and one rank's count") {
  const Report report = run_with_page(R"(mesh: 3
steps:
  - per_rank:
      - h: ones([2]) * rank()
      - repeat: 4
        steps:
          - if: rank() > 0
            steps:
              - h: recv(like=h, src=rank() - 1)
          - h: h + 1
          - if: rank() < size() - 1
            steps:
              - sending: send(h, dst=rank() + 1, async=true)
              - _: wait(sending)
      - if: rank() == 0
        steps:
          - y: all_reduce(h * 0)
        else:
          - y: all_reduce(0 * h)
  - y: y + 1
outputs: [y])");
  std::vector<std::string> rows;
  for (const StepRow& row : report.steps) {
    rows.push_back(line_label(row.span, report.sources) + ": " + std::to_string(row.count) + " " + row.ranks);
  }
  INFO(text_of(report));
  CHECK(rows == std::vector<std::string>{"4: 1 ", "9: 4 ranks 1-2", "10: 4 ", "13: 0 ranks 0-1", "14: 0 ranks 0-1",
                                         "17: 1 ", "19: 1 ranks 1-2", "20: 1 "});
  for (const Frame& frame : report.model->frames) {
    CHECK(frame.waits == (report.sources.line_number(frame.location.step) == 9));
  }
}

TEST_CASE("the cause of a mismatch has a frame, in whichever iterations it lies") {
  const Report report = run_with_page(R"(
mesh: 2
steps:
  - x: ones([2])
  - repeat: 20
    as: i
    steps:
      - repeat: 100
        as: j
        steps:
          - per_rank:
              - x: all_reduce(x + (i == 7) * (j == 80) * rank(), op=max)
outputs: [x])",
                                      "mismatch");
  const PageModel& model = *report.model;
  const auto frame =
      std::find_if(model.frames.begin(), model.frames.end(), [](const Frame& s) { return s.is_suspect; });
  REQUIRE(frame != model.frames.end());
  CHECK(frame->iterations == std::vector<int64_t>{7, 80});
  CHECK(model.pictures.at(model.checks.at(frame->gives[0].check).difference) == "1 2 = 1 1");
}

TEST_CASE("backward steps say what their gradients are of, and what is computed again") {
  const Report report = run_with_page(R"(
mesh: 2
inputs:
  x: {data: [1, 2], placement: sharded(0)}
steps:
  - a: x * 3
  - b: recompute(exp(a - a))
  - dx: grad(sum(b * 5 + a * 2), x)
outputs: [dx])");
  const PageModel& model = *report.model;
  std::set<std::string> seen;
  for (const Frame& frame : model.frames) {
    if (!frame.location.backward) continue;
    if (frame.kind == Frame::kRecompute) seen.insert("again " + frame.gives[0].name);
    for (const page::NamedValue& named : frame.gives) seen.insert(named.name + ": " + picture(model, named));
  }
  for (const char* expected :
       {"gradient of b: 1 1 = 5", "part of the gradient of a: 1 1 = 2", "gradient of a: 1 1 = 2", "dx: 1 1 = 6"}) {
    INFO(expected);
    CHECK(seen.contains(expected));
  }
  CHECK(seen.contains("again a - a"));
}

TEST_CASE("frames learn of averages, codecs and gradients from the IR") {
  const Report report = run_with_page(R"(
mesh: 2
inputs:
  p: {shape: [4], placement: partial}
  x: {shape: [4], placement: replicated}
steps:
  - plain: all_reduce(p)
  - mean_of: all_reduce(x, op=avg)
  - coded: all_reduce(p, codec=fp16)
  - dx: grad(sum(x * x), x)
outputs: [plain, mean_of, coded, dx])");
  std::vector<std::pair<bool, bool>> collectives;
  std::set<std::string> take_gradients;
  for (const Frame& frame : report.model->frames) {
    if (frame.collective) collectives.emplace_back(frame.averages, frame.is_encoded);
    if (frame.takes_gradient) take_gradients.insert(frame.gives[0].name);
  }
  CHECK(collectives == std::vector<std::pair<bool, bool>>{{false, false}, {true, false}, {false, true}});
  CHECK(take_gradients == std::set<std::string>{"dx"});
}

TEST_CASE("a value with several names is shown by the one that the step reads") {
  const Report report = run_with_page("mesh: 2\nsteps:\n  - a: ones([2])\n  - b: a\n  - b: a * 2\noutputs: [b]\n");
  const std::vector<Frame>& frames = report.model->frames;
  CHECK(frames.at(frames.size() - 2).reads.at(0).name == "a");
}

TEST_CASE("a sample keeps a lone NaN, and a difference's keeps a lone wrong element") {
  HostTensor tensor = HostTensor::zeros(DType::kF64, {4, 4});
  auto* elements = reinterpret_cast<double*>(tensor.bytes.data());
  elements[5] = -3;
  elements[15] = NAN;
  CHECK(page::picture_of(tensor, tensor.shape, {0, 2}) == "2 2 ~ 0 000!");
  CHECK(page::picture_of(tensor, tensor.shape, {0, 2, 3, true}) == "2 2 ~ 3 z00!");
}

TEST_CASE("a run that is refused half way keeps the places of its pieces") {
  const Report report = run_with_page(R"(
mesh: 2
inputs:
  ids: {data: [0, 9], dtype: i64, placement: replicated}
steps:
  - y: embedding(ids, ones([3, 2]))
outputs: [y])",
                                      "refused");
  CHECK(report.model->frames.size() == 3);
  CHECK(report.model->pictures.empty());
}

TEST_CASE("a long program on many ranks fits on a page") {
  std::string yaml = "mesh: 64\ninputs:\n  p: {shape: [12, 12], placement: partial}\nsteps:\n";
  for (int i = 0; i < 700; ++i) yaml += "  - p: p * 1.001  # " + std::string(500, '<') + "\n";
  RunOptions options = with_page();
  options.verify = false;
  const Report report = run_text(yaml + "expect: {p: {placement: partial}}\n", options);
  REQUIRE(verdict_of(report) == "unverified");
  CHECK(page::report_html(report).size() < kMaxPageBytes);
  CHECK(report.model->omissions == std::vector<std::string>{"The later steps did not fit on the page."});
  CHECK(report.model->frames.back().kind == Frame::kOutput);
  CHECK_FALSE(picture(*report.model, report.model->frames.back().gives[0], 63).empty());
}

}  // namespace
}  // namespace spmdrun::testing
