// Loops over the registry, so that a new operation cannot go untested.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <fstream>
#include <random>
#include <sstream>

#include "tests/common/programs.h"
#include "tests/ops/examples.h"

namespace spmdrun::testing {
namespace {

bool is_placed_like_maths(const Example& example) {
  return example.operation->is_maths || example.operation->is_random;
}

std::vector<std::string> placements_of(const ExampleInput& input) {
  std::vector<std::string> all = {"replicated", "on(1)", "partial", "partial(max)"};
  for (int d = 0; d < ndim_of(input); ++d) all.push_back(fmt::format("sharded({})", d));
  return all;
}

std::vector<std::vector<std::string>> every_assignment(const Example& example) {
  std::vector<std::vector<std::string>> assignments = {{}};
  for (const ExampleInput& input : example.inputs) {
    std::vector<std::vector<std::string>> longer;
    for (const auto& assignment : assignments) {
      for (const std::string& placement : placements_of(input)) {
        longer.push_back(assignment);
        longer.back().push_back(placement);
      }
    }
    assignments = longer;
  }
  return assignments;
}

// The example, and with `gradients` those of a loss whose own gradient differs from element to element.
std::string program_of(const Example& example, const std::string& mesh, const std::vector<std::string>& placements,
                       bool gradients) {
  std::string steps = example.family->kind == Family::kPerRank ? "  - per_rank:\n    " : "";
  steps += fmt::format("  - result: {}\n", example.expression);
  std::string outputs = "result";
  for (const ExampleInput& input : example.inputs) {
    if (!gradients || !is_float_input(input)) continue;
    steps += fmt::format("  - d{0}: grad(sum(sin(all_reduce(result, axis=partial_axes(result)))), {0})\n", input.name);
    outputs += fmt::format(", d{}", input.name);
  }
  return fmt::format("mesh: {}\n{}steps:\n{}outputs: [{}]\n", mesh, inputs_section(example, placements), steps,
                     outputs);
}

// A partial output is reduced as its error says.
Report run_with_outputs_reduced(std::string& program, const RunOptions& options = {}) {
  Report report = run_text(program, options);
  if (verdict_of(report) != "refused" || report.first_error()->code != ErrorCode::kPartialOutput) return report;
  program = with_fix(report, *report.first_error());
  return run_text(program, options);
}

// Whether the placements were accepted. What is accepted must verify.
bool verifies_if_accepted(const Example& example, const std::string& mesh, const std::vector<std::string>& placements) {
  std::string program = program_of(example, mesh, placements, true);
  Report report = run_with_outputs_reduced(program);
  const auto is_about_extremes = [&](const std::string& code) {
    return code == "gradient-through-max" || code == "wrong-reduce-op";
  };
  if (verdict_of(report) == "refused" && is_about_extremes(name_of(report.first_error()->code))) {
    program = program_of(example, mesh, placements, false);
    report = run_with_outputs_reduced(program);
  }
  INFO(program, text_of(report));
  if (verdict_of(report) != "refused") {
    CHECK(verdict_of(report) == "verified");
    return true;
  }
  // Only the example's own step may be refused, for its placements, and with a remedy.
  const Diagnostic& error = *report.first_error();
  CHECK(report.sources.line(0, report.sources.position(error.span).line).starts_with("  - result:"));
  CHECK_FALSE(error.fix.empty());
  return false;
}

// What a program that uses the operation has in it.
std::string spelling_of(const Operation& operation) {
  return std::string(operation.name == "negate" ? "-" : operation.name == "[]" ? ":" : operation.name);
}

TEST_CASE("every operation has an example that calls it") {
  for (const Family& family : families()) {
    for (const Operation& operation : family.operations) {
      INFO(operation.name);
      REQUIRE_FALSE(operation.examples.empty());
      CHECK(operation.examples[0].find(spelling_of(operation)) != std::string_view::npos);
    }
  }
}

TEST_CASE("all maths is among the cases that are compared with PyTorch") {
  std::ostringstream cases;
  cases << std::ifstream("tools/pytorch/cases.yaml").rdbuf();
  for (const Family& family : families()) {
    for (const Operation& operation : family.operations) {
      const std::string name = spelling_of(operation);
      INFO(name);
      const bool is_word = std::isalpha(name[0]) != 0;
      CHECK((family.kind != Family::kMaths ||
             (is_word ? has_word(cases.str(), name) : cases.str().find(name) != std::string::npos)));
    }
  }
}

// On four ranks, 5 entries make blocks of 2, 2, 1 and 0.
TEST_CASE("all maths, and its gradient, is right under every placement that it accepts") {
  for (const Example& example : all_examples()) {
    if (!is_placed_like_maths(example)) continue;
    int accepted = 0;
    for (const auto& placements : every_assignment(example))
      accepted += verifies_if_accepted(example, "4", placements) ? 1 : 0;
    INFO(example.expression);
    CHECK(accepted >= (example.inputs.empty() ? 1 : 2));
  }
}

TEST_CASE("likewise on two axes") {
  std::mt19937 random(1);
  int accepted = 0;
  for (const Example& example : all_examples()) {
    for (int trial = 0; trial < 12 && is_placed_like_maths(example) && !example.inputs.empty(); ++trial) {
      std::vector<std::string> placements;
      for (const ExampleInput& input : example.inputs) {
        std::vector<std::string> choices = placements_of(input);
        choices[3] = "replicated";
        const std::string first = choices[random() % choices.size()];
        const std::string second = choices[random() % choices.size()];
        placements.push_back(fmt::format("{{{}: {}, {}: {}}}", "ab"[trial % 2], first, "ba"[trial % 2], second));
      }
      accepted += verifies_if_accepted(example, "{a: 2, b: 3}", placements) ? 1 : 0;
    }
  }
  CHECK(accepted > 500);
}

TEST_CASE("the other examples verify, with their gradients, on several meshes") {
  for (const Example& example : all_examples()) {
    if (example.family->kind == Family::kMaths) continue;
    for (const char* mesh : {"2", "4", "{a: 2, b: 3}"}) {
      INFO(example.expression, " on ", mesh);
      CHECK(verifies_if_accepted(example, mesh, {}));
    }
  }
}

TEST_CASE("all maths verifies in the other float types") {
  for (const Example& example : all_examples()) {
    for (const DType dtype : {DType::kF64, DType::kBF16, DType::kF16}) {
      RunOptions options;
      options.overrides.dtype = dtype;
      std::string program = program_of(example, "2", {}, false);
      const Report report = run_with_outputs_reduced(program, options);
      INFO(example.expression, text_of(report));
      CHECK(verdict_of(report) == "verified");
    }
  }
}

}  // namespace
}  // namespace spmdrun::testing
