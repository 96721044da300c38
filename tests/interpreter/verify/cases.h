// Small programs on shared inputs, and what each verdict must come with.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {

struct Case {
  const char* name;
  const char* dtype;
  const char* steps;
  std::vector<std::string> codes = {};
};

constexpr int kLinesBeforeTheSteps = 8;

// Every program has the output y.
inline Report run_case(const Case& item) {
  return run_text(std::string("mesh: 4\ndtype: ") + item.dtype + R"(
inputs:
  x: {shape: [32, 24], placement: sharded(0)}
  w: {shape: [24, 16], std: 0.2, placement: replicated}
  p: {shape: [64, 48], placement: partial}
outputs: [y]
steps:)" + item.steps);
}

// A verified output says which test it passed.
inline void check_verified(const std::vector<Case>& cases) {
  for (const Case& item : cases) {
    const Report report = run_case(item);
    INFO(std::string(item.name), "\n", text_of(report));
    CHECK(verdict_of(report) == "verified");
    CHECK(report.diagnostics.empty());
    const Comparison& output = report.outputs.at(0);
    CHECK(output.rel_error <= 0.1);
    CHECK(output.passed_by == (output.rel_error <= output.tolerance ? Criterion::kTolerance : Criterion::kAudit));
  }
}

// An inconclusive run names a step and a remedy.
inline void check_inconclusive(const std::vector<Case>& cases) {
  for (const Case& item : cases) {
    const Report report = run_case(item);
    INFO(std::string(item.name), "\n", text_of(report));
    CHECK(verdict_of(report) == "inconclusive");
    REQUIRE(codes_of(report) == item.codes);
    CHECK(report.sources.position(report.diagnostics[0].span).line > kLinesBeforeTheSteps);
    CHECK_FALSE(report.diagnostics[0].help.empty());
  }
}

inline void check_mismatch(const std::vector<Case>& cases) {
  for (const Case& item : cases) {
    const Report report = run_case(item);
    INFO(std::string(item.name), "\n", text_of(report));
    CHECK(verdict_of(report) == "mismatch");
    CHECK(codes_of(report) == item.codes);
    CHECK(report.cause.has_value());
  }
}

}  // namespace spmdrun::testing
