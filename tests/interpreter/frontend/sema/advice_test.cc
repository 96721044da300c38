// What newcomers are told about their usual mistakes.
#include <doctest/doctest.h>

#include "tests/interpreter/frontend/sema/samples.h"

namespace spmdrun::testing {
namespace {

bool has(const std::string& text, const std::string& part) { return text.find(part) != std::string::npos; }

TEST_CASE("an unreduced gradient in a library function is mended at the call") {
  for (const std::string call : {"adam(whole, g, 0, 0, 1, 0.1)", "adamw(whole, g, 0, 0, 1, lr=0.1)",
                                 "sgd(whole, lr=0.1, g=g, velocity=0)", "clip_by_global_norm([g, g], 1)"}) {
    const Report report = run_text(sample("g: grad(sum(tanh(rows * whole)), whole); y: " + call));
    INFO(text_of(report));
    REQUIRE(report.diagnostics.size() == 1);
    CHECK(report.diagnostics[0].span.source == 0);
    REQUIRE(report.diagnostics[0].fix.size() == 1);
    CHECK(verdict_of(run_text(with_fix(report, report.diagnostics[0]))) == "verified");
  }
}

TEST_CASE("any other error in a library function is one error at the call, with the arguments") {
  for (const auto& [call, help] : {std::pair{"sgd(whole, ids, 0, 0.1)", "g is a tensor of shape [3]"},
                                   {"sgd(rows, cols, 0, 0.1)", "sharded(1)"},
                                   {"clip_by_global_norm([whole, half], 1)", "gradients is a list of 2"}}) {
    const Report report = run_text(sample(std::string("y: ") + call));
    INFO(text_of(report));
    REQUIRE(report.diagnostics.size() == 1);
    CHECK(report.diagnostics[0].span.source == 0);
    CHECK(report.diagnostics[0].fix.empty());
    CHECK(has(report.diagnostics[0].help, help));
  }
}

TEST_CASE("an option without its keyword gets it") {
  for (const std::string steps : {"y: shard(first, 1)", "y: gather(rows_ab, 1)", "y: reduce_scatter(terms_ab, 1)",
                                  "y: reduce(terms_ab, 2)", "| y: all_to_all(rows_ab, 1)"}) {
    const Report report = run_text(sample(steps, "{a: 2, b: 2}"));
    INFO(text_of(report));
    REQUIRE(outcome_of(report) == "bad-argument");
    CHECK(verdict_of(run_text(with_fix(report, report.diagnostics[0]))) == "verified");
  }
  CHECK(verdict_of(run_text(sample("| a, n: all_reduce(sum(rows_ab), 1); y: a"))) == "verified");
}

TEST_CASE("a missing gradient is traced to the step that stops it") {
  for (const auto& [steps, stop] :
       {std::pair{"y: grad(sum(tanh(detach(whole))), whole)", "detach(whole)"},
        {"y: grad(sum(2 * round(whole)), whole)", "round(whole)"},
        {"| y: grad(sum(all_gather(tanh(rows_ab), grad=none)), rows_ab)", "all_gather(tanh(rows_ab), grad=none)"},
        {"other: 2 * whole; y: grad(sum(detach(whole)), other)", ""}}) {
    const Report report = run_text(sample(steps));
    INFO(text_of(report));
    REQUIRE_FALSE(report.diagnostics.empty());
    const Diagnostic& warning = report.diagnostics[0];
    CHECK(warning.code == ErrorCode::kNoGradient);
    CHECK(std::string(warning.causes.empty() ? "" : report.sources.text(warning.causes[0].span)) == stop);
  }
}

TEST_CASE("PyTorch's habits are answered") {
  for (const auto& [steps, advice] :
       {std::pair{"y: std(whole)", "sqrt(var(x))"},
        {"y: dist.barrier()", "_: barrier()"},
        {"y: whole / world_size", "size()"},
        {"y: all_reduce(terms_ab, async_op=true)", "wait(handle)"},
        {"y: gather(whole, 0, ids)", "take_along_dim"},
        {"y: whole - grad(sum(rows * whole), whole)", "a gradient that has not been synchronized"}}) {
    const std::string text = text_of(run_text(sample(steps)));
    INFO(text);
    CHECK(has(text, advice));
  }
}

}  // namespace
}  // namespace spmdrun::testing
