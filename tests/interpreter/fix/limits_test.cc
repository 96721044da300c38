// Large programs, the time limit, and what the caller has a say in.
#include <doctest/doctest.h>

#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "interpreter/backends/cpu/cpu_backend.h"
#include "tests/interpreter/fix/fixes.h"

namespace spmdrun::testing {
namespace {

const std::string kSumOfMeans =
    per_rank_program("mesh: 2\ninputs:\n  x: {shape: [12], placement: sharded(0)}", {"- y: all_reduce(mean(x))"});

std::string large_program(const std::string& params, const std::string& shape) {
  return per_rank_program(
      "mesh: 2\nparams: {" + params + "}\ninputs:\n  x: {shape: " + shape + ", placement: sharded(0)}",
      {"- y: all_reduce(mean(x * x))"});
}

TEST_CASE("a large program is searched with smaller params") {
  const std::string program = large_program("B: 256 * size(), D: 512, unused: 4096", "[B, D]");
  const Report report = run_text(program, searching());
  CHECK(with_fix(report, error_of_mismatch(report)) == replaced(program, "x * x))", "x * x), op=avg)"));
  CHECK(notes_of(report).find(
            "That check used the smaller params D=252. With the original params, the edited program verifies too") !=
        std::string::npos);
}

// The positions lack the rank's offset too, which shows only if S is over 600.
std::string with_a_fault_of_long_sequences(int length) {
  return per_rank_program(
      "mesh: 2\nparams: {S: " + std::to_string(length) + "}\ninputs:\n  x: {shape: [S, 256], placement: sharded(0)}",
      {"- y: all_reduce(mean(tanh(x) * unsqueeze(arange(shape(x, 0)) < 600, 1)))"});
}

TEST_CASE("an edit that mends only the smaller program is no fix") {
  const Report report = run_text(with_a_fault_of_long_sequences(1024), searching());
  CHECK(error_of_mismatch(report).fix.empty());
}

TEST_CASE("where that is too slow to find out in the search, `fix` takes the edit back") {
  const std::string program = with_a_fault_of_long_sequences(16384);
  const FixedProgram fixed = fix_program({"test.yaml", program}, {}, {.fix_search = {kAmpleSeconds}});
  CHECK(fixed.text == program);
  CHECK(fixed.fixes.empty());
  CHECK(error_of_mismatch(fixed.report)
            .help.starts_with("this edit verifies with smaller params but not with the original ones"));
}

TEST_CASE("smaller params start from the caller's, and keep uneven blocks uneven") {
  RunOptions options = searching();
  options.overrides.params = {{"B", "80001"}};
  const std::string program =
      per_rank_program("mesh: 2\nparams: {B: 12}\ninputs:\n  x: {shape: [B, 6], placement: sharded(0)}",
                       {"- rows: shape(x, 0)", "- y: all_reduce(sum(x * x)) / rows"});
  const Report report = run_text(program, options);
  INFO(text_of(report));
  CHECK(notes_of(report).find("smaller params B=19993") != std::string::npos);
  CHECK(with_fix(report, error_of_mismatch(report)) == replaced(program, "/ rows", "/ B"));
}

TEST_CASE("a large program with no such params is skipped, and says so") {
  const Report report = run_text(large_program("", "[512, 512]"), {.fix_search = {.seconds = 0.01}});
  CHECK(error_of_mismatch(report).fix.empty());
  CHECK(notes_of(report).starts_with("spmdrun did not search for a fix, because the program is too large"));
}

TEST_CASE("a search that runs out of time says so, and changes nothing else") {
  const Report report = run_text(kSumOfMeans, {.fix_search = {.seconds = 1e-12}});
  const Report unsearched = run_text(kSumOfMeans);
  CHECK(notes_of(report).starts_with("the search for a fix ran out of time"));
  CHECK(notes_of(unsearched).empty());
  CHECK(error_of_mismatch(report).fix.empty());
  CHECK(error_of_mismatch(report).help == error_of_mismatch(unsearched).help);
}

TEST_CASE("an edit that would take for ever or fill the memory is dropped") {
  const std::string program = per_rank_program(
      "mesh: 2\nparams: {few: 3, many: 4000000000}\ninputs:\n  x: {shape: [12], placement: sharded(0)}",
      {"- y: softmax(x)", "- repeat: few", "  steps:", "    - y: y + mean(ones([few]))", "- y: assume(y, sharded(0))"});
  const Report report = run_text(program, searching());
  CHECK(error_of_mismatch(report).fix.empty());
  CHECK(notes_of(report).empty());
}

TEST_CASE("the search reports its progress, and the caller can end it at any call") {
  int calls = 0;
  int last_call = -1;
  RunOptions options = searching();
  options.progress = [&](const char* phase, double /*done*/) {
    if (std::string_view(phase) == "looking for a fix" && calls++ == last_call)
      fail(ErrorCode::kTimeout, {}, "cancelled");
  };
  REQUIRE(error_of_mismatch(run_text(kSumOfMeans, options)).fix_check == FixCheck::kVerifies);
  // The first calls come while edits are listed, and the others while one is proven.
  for (const int call : {0, calls / 2}) {
    calls = 0;
    last_call = call;
    const Report report = run_text(kSumOfMeans, options);
    CHECK(verdict_of(report) == "failed");
    CHECK(report.first_error()->message == "cancelled");
  }
}

TEST_CASE("edited programs never run on the caller's back end") {
  int opened = 0;
  RunOptions options = searching();
  options.open_backend = [&](const Mesh& mesh) {
    ++opened;
    return open_cpu_backend(mesh);
  };
  CHECK(error_of_mismatch(run_text(kSumOfMeans, options)).fix_check == FixCheck::kVerifies);
  CHECK(opened == 1);
}

TEST_CASE("edited programs get the caller's inputs") {
  const std::vector<float> values = {1, 2, 4, 9};
  HostTensor tensor = {DType::kF32, {4}};
  tensor.bytes.resize(sizeof(float) * values.size());
  std::memcpy(tensor.bytes.data(), values.data(), tensor.bytes.size());
  const std::string program = per_rank_program("mesh: 2\ninputs:\n  x: {shape: [4], placement: sharded(0)}",
                                               {"- y: all_reduce(mean(x))"}, "expect:\n  y: {data: 4}");
  const Report report =
      Program::compile({"test.yaml", program}).verify({.inputs = {{"x", tensor}}, .fix_search = {kAmpleSeconds}});
  CHECK(with_fix(report, error_of_mismatch(report)) == replaced(program, "mean(x))", "mean(x), op=avg)"));
}

}  // namespace
}  // namespace spmdrun::testing
