// The ranks and the reference share the gradient rules, so the rules are checked here against something else.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tests/common/programs.h"
#include "tests/ops/examples.h"

namespace spmdrun::testing {
namespace {

Report run_unverified(const std::string& program) {
  RunOptions options;
  options.verify = false;
  return run_text(program, options);
}

// The slope of `function` along a random direction in one input: from `grad`, and from a central difference.
void check_slope(const Example& example, const ExampleInput& input, const char* function) {
  std::string parameters;
  for (const ExampleInput& other : example.inputs)
    parameters += other.name == input.name ? "" : fmt::format(", {}", other.name);
  const std::string program =
      fmt::format(R"(
mesh: 1
dtype: f64
{0}  along: {{{1}}}
functions:
  first({2}{3}):
    - flat: reshape({4}, [-1])
    - return: sum(flat * sin(1 + arange(shape(flat, 0))))
  second({2}{3}):
    - return: sum(sin(grad(first({2}{3}) ** 2, {2}) / 100))
steps:
  - derived: sum(grad({5}({2}{3}), {2}) * along)
  - measured: ({5}({2} + 1e-6 * along{3}) - {5}({2} - 1e-6 * along{3})) / 2e-6
outputs: [derived, measured]
)",
                  inputs_section(example, {}), input.definition, input.name, parameters, example.expression, function);
  const Report report = run_unverified(program);
  INFO(program, text_of(report));
  REQUIRE(verdict_of(report) == "unverified");
  CHECK(piece_of(report, "derived", 0)[0] ==
        doctest::Approx(piece_of(report, "measured", 0)[0]).epsilon(1e-5).scale(0.01));
}

TEST_CASE("first and second derivatives agree with finite differences") {
  int checked = 0;
  for (const Example& example : all_examples()) {
    // detach is meant to disagree.
    if (example.family->kind != Family::kMaths || example.operation->name == "detach") continue;
    for (const ExampleInput& input : example.inputs) {
      if (!is_float_input(input)) continue;
      check_slope(example, input, "first");
      check_slope(example, input, "second");
      ++checked;
    }
  }
  CHECK(checked > 100);
}

double total_over_ranks(const Report& report, size_t output) {
  double total = 0;
  for (size_t rank = 0; rank < report.values[output].pieces.size(); ++rank) {
    if (report.values[output].pieces[rank])
      total += piece_of(report, report.values[output].name, static_cast<int>(rank))[0];
  }
  return total;
}

TEST_CASE("the gradient of each communication step is its adjoint") {
  const std::vector<std::string> steps = {"shard(x, dim=1, root=1, grad=adjoint@)",
                                          "scatter(x, grad=adjoint@)",
                                          "replicate(x, root=1, grad=adjoint@)",
                                          "broadcast(x, grad=adjoint@)",
                                          "gather(x, root=1, dim=1, grad=adjoint@)",
                                          "reduce(x, root=1, grad=adjoint@)",
                                          "all_gather(x, grad=adjoint@)",
                                          "all_reduce(x, grad=adjoint@)",
                                          "all_reduce(x, op=avg, grad=adjoint@)",
                                          "reduce_scatter(x, dim=1, grad=adjoint@)",
                                          "all_to_all(x, dim=1, grad=adjoint@)",
                                          "all_to_all(x, grad=adjoint@)",
                                          "send(reduce(x, grad=adjoint@), to=1@)",
                                          "as_partial(reduce(x, root=1, grad=adjoint@)@)",
                                          "wait(all_gather(x, grad=adjoint, async=true@))",
                                          "barrier(axis=[]) or x",
                                          "shift(x@)",
                                          "shift(x, by=-2, wrap=false@)",
                                          "shift(x, by=rank()@)"};
  for (const Family& family : families()) {
    for (const Operation& operation : family.operations) {
      // sync_grad exists to be something other than the adjoint.
      if (family.title != "Communication" || operation.name == "sync_grad") continue;
      INFO(operation.name);
      CHECK(std::any_of(steps.begin(), steps.end(),
                        [&](const std::string& step) { return step.starts_with(std::string(operation.name) + "("); }));
    }
  }
  for (const auto& [mesh, axis] : {std::pair{"4", ""}, {"{a: 2, b: 3}", ""}, {"{a: 2, b: 3}", ", axis=b"}}) {
    for (std::string step : steps) {
      while (step.find('@') != std::string::npos) step.replace(step.find('@'), 1, axis);
      std::string program = fmt::format(R"(
mesh: {}
dtype: f64
inputs:
  x: {{shape: [5, 7], placement: varying}}
steps:
  - per_rank:
      - moved: {}
      - y: sin(rank() + arange(shape(moved, 1)) + 3 * unsqueeze(arange(shape(moved, 0)), 1))
      - forward: sum(moved * y)
      - backward: sum(x * grad(forward, x))
outputs: [forward, backward]
)",
                                        mesh, step);
      const Report report = run_unverified(program);
      INFO(program, text_of(report));
      REQUIRE(verdict_of(report) == "unverified");
      CHECK(std::fabs(total_over_ranks(report, 0)) > 1e-3);
      CHECK(total_over_ranks(report, 0) == doctest::Approx(total_over_ranks(report, 1)).epsilon(1e-12));
    }
  }
}

}  // namespace
}  // namespace spmdrun::testing
