// Lost precision is blamed on the step whose own error moves the output most.
#include <doctest/doctest.h>

#include <set>
#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

constexpr const char* kLossInputs = R"(mesh: 8
inputs:
  x: {shape: [64], placement: replicated}
  h: {shape: [64], dtype: bf16, placement: replicated}
  p: {shape: [256], placement: partial}
  q: {shape: [256], dtype: bf16, placement: partial}
)";

struct LossCase {
  std::string program;  // after the inputs
  const char* code;
  const char* blamed;
  const char* why;
};

void check_blame(const LossCase& item) {
  const Report report = run_text(kLossInputs + item.program);
  INFO(text_of(report));
  REQUIRE(codes_of(report) == std::vector<std::string>{item.code});
  const Diagnostic& error = report.diagnostics[0];
  CHECK(std::string(report.sources.text(error.span)) == item.blamed);
  CHECK(error.why.find(item.why) != std::string::npos);
}

TEST_CASE("a step that magnifies an earlier error, or is exact in the run, is not blamed") {
  check_blame({R"(steps:
  - angle: cast(300 * x, bf16)
  - y: cos(cast(angle, f32))
outputs: [y])",
               "lost-precision", "cast(300 * x, bf16)", "rounding to bf16 is enough to cause an error as large as"});
  // The harmless cast comes first, and the doubling would round as much as the second cast if that did not.
  check_blame({R"(steps:
  - small: cast(cast(x, bf16), f32) / 8
  - big: cast(x + 500, bf16)
  - twice: 2 * big
  - y: cast(twice, f32) - 1000 + small
outputs: [y])",
               "lost-precision", "cast(x + 500, bf16)", "bf16"});
  // Here f32 loses more than bf16 does.
  check_blame({R"(steps:
  - a: cast(cast(x, bf16), f32)
  - b: a + 1e8
  - y: b - 1e8
expect: {y: {equals: x}})",
               "unmet-expectation", "a + 1e8", "f32"});
}

TEST_CASE("an accumulator is blamed for all its iterations, and a library function at its call") {
  check_blame({R"(steps:
  - y: h
  - repeat: 600
    steps:
      - term: abs(h) * 0.7 + 1
      - y: y + term
outputs: [y])",
               "lost-precision", "y + term", "bf16"});
  check_blame({R"(steps:
  - w: ones([64], dtype=bf16)
  - repeat: 400
    steps:
      - w, v: sgd(w, abs(h) / 3, 0, lr=0.002)
outputs: [w])",
               "lost-precision", "sgd(w, abs(h) / 3, 0, lr=0.002)", "bf16"});
}

TEST_CASE("one large rounding is found beside a chain of small ones that is larger in all") {
  for (const bool is_first : {true, false}) {
    const std::string large = "  - b: x + 20\n";
    std::string steps = "steps:\n  - a: x\n" + (is_first ? large : "");
    for (int i = 0; i < 200; ++i)
      steps += "  - a: a + " + std::to_string((i % 2 == 0 ? 9.3 : -9.3) + i * i % 101 * 1e-5) + "\n";
    steps += (is_first ? "" : large) + "  - y: cast(a, f64) + 3 * cast(b, f64) - 60\nexpect: {y: {rel_error: 1e-9}}";
    check_blame({steps, "beyond-rel-error", "x + 20", "% of the total error"});
  }
}

TEST_CASE("a missed rel_error is blamed on the sum across ranks, the cast or the codec that loses most") {
  check_blame({R"(steps:
  - total: cast(all_reduce(q), f32)
  - y: total / 3
expect: {y: {rel_error: 1e-5}})",
               "beyond-rel-error", "all_reduce(q)", "rounding to bf16 at each addition"});
  check_blame({R"(steps:
  - sent: cast(p, bf16)
  - y: all_reduce(cast(sent, f32))
expect: {y: {rel_error: 1e-5}})",
               "beyond-rel-error", "cast(p, bf16)", "bf16"});
  for (const char* coarse : {"all_reduce(p, codec=sign)", "all_reduce(p * size(), op=avg, codec=topk(0.1))"}) {
    check_blame({std::string("steps:\n  - a: all_reduce(p, codec=int8)\n  - per_rank:\n      - b: ") + coarse +
                     "\n  - y: a + b\nexpect: {y: {rel_error: 0.01}}",
                 "beyond-rel-error", coarse, "codec is enough"});
  }
  // The codec is not always at fault.
  check_blame({R"(steps:
  - a: all_reduce(p, codec=int8)
  - y: cast(a + 300, bf16) - 300
expect: {y: {rel_error: 0.03}})",
               "beyond-rel-error", "cast(a + 300, bf16)", "bf16"});
}

TEST_CASE("more precision is not advised where it would not help") {
  const auto help_for = [](const std::string& step, const std::string& expectation) {
    const Report report = run_text(kLossInputs + ("steps:\n  - per_rank:\n      - y: " + step) +
                                   "\nexpect: {y: {rel_error: 0.05" + expectation + "}}");
    INFO(text_of(report));
    REQUIRE(codes_of(report).at(0) == "beyond-rel-error");
    const std::string& help = report.diagnostics[0].help;
    for (const char* advice : {"more precise", "wider", "raise"}) CHECK(help.find(advice) == std::string::npos);
    return help;
  };
  help_for("all_reduce(p, op=avg)", "");
  help_for("all_reduce(p, op=avg, codec=int8)", "");
  CHECK(help_for("all_reduce(p)", ", equals: 2 * p").starts_with("with every step in f64 it is still off by 0.5,"));
  CHECK(help_for("all_reduce(p, codec=int8)", ", equals: 2 * p").starts_with("with every step in f64 and no codec"));
}

TEST_CASE("the search runs only for a loss that is reported") {
  const auto searches = [](const std::string& rest) {
    std::set<std::string> phases;
    run_text(kLossInputs + ("steps:\n  - y: h + 300 - 300\n" + rest),
             {.progress = [&](const char* phase, double /*done*/) { phases.insert(phase); }});
    return phases.contains("finding where precision is lost");
  };
  CHECK(searches("outputs: [y]"));
  CHECK_FALSE(searches("expect: {y: {rel_error: 2}}"));
  CHECK_FALSE(searches("  - per_rank: [z: 'all_reduce(x)']\noutputs: [y, z]"));
}

}  // namespace
}  // namespace spmdrun::testing
