// The table of steps, from real programs.
#include <doctest/doctest.h>

#include "tests/common/programs.h"
#include "tests/common/samples.h"

namespace spmdrun::testing {
namespace {

const StepRow& row_on(const Report& report, int line) {
  for (const StepRow& row : report.steps) {
    if (row.span.source == 0 && report.sources.line_number(row.span) == line) return row;
  }
  throw std::out_of_range("no row for line " + std::to_string(line) + " in\n" + text_of(report));
}

TEST_CASE("each input and step has a line") {
  const std::string text = text_of(run_text(kRight));
  CHECK(text.substr(0, text.find("memory:")) == R"(line  step                       shape  placement   collective  bytes
   4  input x                    [4]    on(0)
   6  xs: shard(x)               [4]    sharded(0)  scatter       8 B
   7  y: all_gather(xs * scale)  [4]    replicated  all_gather   16 B

traffic: 24 B in 2 calls
)");
  CHECK(has(text_of(check_text(kRight)), "[4]    f32   sharded(0)"));
}

TEST_CASE("the steps of loops and functions stand once, with their count") {
  const Report report = check_text(R"(mesh: 3
inputs:
  x: {shape: [4]}
functions:
  twice(a):
    - b: a * 2
    - return: b
steps:
  - repeat: 2
    as: i
    steps:
      - x: send(x, to=i + 1)
  - repeat: 5
    steps:
      - repeat: 100
        steps:
          - x: twice(twice(x))
outputs: [x]
)");
  CHECK(row_on(report, 12).count == 2);
  CHECK(row_on(report, 12).results[0].placement == "on(1) .. on(2)");
  CHECK(report.communication.at(row_on(report, 12).sends.at(0)).calls == 2);
  CHECK(row_on(report, 17).count == 500);
  CHECK(row_on(report, 6).count == 1000);
  CHECK(row_on(report, 6).call_depth == 1);
  CHECK(&row_on(report, 6) == &row_on(report, 17) + 1);
}

TEST_CASE("backward steps stand under their grad, against their forward lines") {
  const std::string program = R"(mesh: 2
inputs:
  x: {shape: [4, 6], placement: sharded(0)}
  w: {shape: [6, 3], placement: sharded(0)}
steps:
  - whole: all_gather(w)
  - loss: sum(tanh(x @ whole))
  - dw: all_gather(grad(loss, w))
outputs: [dw]
)";
  const Report report = check_text(program);
  const StepRow& row = row_on(report, 8);
  CHECK(report.steps.size() == 5);
  CHECK(row.results.at(0).placement == "replicated");
  CHECK(row.sends.size() == 1);
  REQUIRE(row.backward.size() >= 3);
  const BackwardStep& last = row.backward.back();
  CHECK(report.sources.text(last.span) == "all_gather(w)");
  CHECK(report.communication.at(last.sends.at(0)).collective == "reduce_scatter");
  CHECK(last.gradients.at(0).shape == "[6, 3]");
  CHECK(last.gradients.at(0).placement == "sharded(0)");
  CHECK(has(last.reason, "partial"));

  CHECK(has(text_of(report), "grad of x @ whole"));
  const std::string run = text_of(run_text(program));
  CHECK(has(run, last.reason));
  CHECK_FALSE(has(run, "grad of x @ whole"));
}

}  // namespace
}  // namespace spmdrun::testing
