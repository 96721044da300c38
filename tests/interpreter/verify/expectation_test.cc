#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

struct ExpectationCase {
  const char* dtype;
  const char* formula;
  const char* expectation;
  bool passes;
};

const std::vector<ExpectationCase> kExpectationCases = {
    {"f32", "x * 3", "data: [3, 6]", true},
    {"f32", "x * 3", "data: [3, 6.01]", false},
    {"bf16", "x * 3", "data: [3, 6.01]", false},
    {"f32", "x * 3", "data: [3, 6.0001]", false},
    {"f64", "x * 3", "data: [3, 6.0000000001]", false},
    {"f32", "x * 3", "data: [[3, 6]]", false},
    {"f32", "x / 3", "data: [0.333333, 0.666667]", true},
    {"f64", "x / 3", "data: [0.33333334, 0.6666667]", true},
    {"f64", "x * 0.84625004", "data: [0.84625, 1.6925]", true},
    {"f64", "x - 1e9", "data: [-1e9, -1e9]", true},
    {"f64", "x + 1e12", "data: [1000000000001, 1000000000005]", false},
    {"f64", "x * 0.50000004", "data: [0.5, 1]", false},
    {"f64", "x / 3", "data: [0.33333333333, 0.66666666667]", true},
    {"f32", "x / 3", "data: [0.333, 0.667]", false},
    {"bf16", "x / 3", "data: [0.333, 0.667]", true},
    {"bf16", "x / 3", "data: [0.333984375, 0.66796875]", true},
    {"bf16", "x / 3", "data: [0.33333334, 0.6666667]", true},
    // A tenth of a percent is far within bf16's rounding.
    {"bf16", "x / 3.003", "data: [0.33333334, 0.6666667]", false},
    {"f32", "x ** 30 * 1e-3", "data: [0.002, 1073741.824]", false},
    // The input is rounded before the program starts.
    {"f32", "near - 1", "data: 0.001", true},
    {"bf16", "near * 3", "data: 3.003", true},
    {"f32", "cast(near, bf16)", "data: 1", true},
    {"f32", "cast(x, i64) + 2 ** 60", "data: [1152921504606846977, 1152921504606846978]", true},
    {"f32", "cast(x, i64) + 2 ** 60", "data: [1152921504606846977, 1152921504606846977]", false},
    {"f32", "x", "pieces: [[1], [2], []]", true},
    {"f32", "x", "pieces: [[2], [1], []]", false},
    {"f32", "gather(x, root=1)", "pieces: [null, [1, 2], null]", true},
    {"f32", "x * x", "equals: x ** 2", true},
    {"bf16", "x * x", "equals: x ** 2.0001", false},
    {"f32", "x * 1.01", "equals: x, rel_error: 0.02", true},
    {"f32", "x * 1.03", "equals: x, rel_error: 0.02", false},
    {"bf16", "x / 3", "rel_error: 1e-5", false},
    {"f32", "sqrt(-x)", "rel_error: 1e9", false},
};

TEST_CASE("an expectation is met within its own precision, and no further") {
  for (const ExpectationCase& item : kExpectationCases) {
    const Report report = run_text(std::string("mesh: 3\ndtype: ") + item.dtype + R"(
inputs:
  x: {data: [1, 2], placement: sharded(0)}
  near: {data: 1.001, placement: replicated}
steps:
  - y: )" + item.formula + "\nexpect:\n  y: {" +
                                   item.expectation + "}\n");
    INFO(std::string(item.dtype), ", ", std::string(item.expectation), "\n", text_of(report));
    CHECK((verdict_of(report) == "verified") == item.passes);
    if (item.passes) CHECK(report.outputs.at(0).rel_error <= report.outputs.at(0).tolerance);
  }
}

struct Twin {
  const char* name;
  const char* program;  // its steps, outputs and expectations
  const char* verdict;
  const char* code = nullptr;
};

// The mean of x is 2.36, and the mean of the four ranks' means is 2.45.
const std::vector<Twin> kTwins = {
    {"a true value does not excuse a mean of means", R"(
  - per_rank: [y: 'all_reduce(mean(x), op=avg)']
expect: {y: {data: 2.36}})",
     "mismatch", "differs-from-one-device"},
    {"the true value, rightly computed", R"(
  - y: all_reduce(mean(x))
expect: {y: {data: 2.36}})",
     "verified"},
    {"true pieces do not excuse it either", R"(
  - per_rank: [y: 'all_reduce(mean(x), op=avg)']
expect: {y: {pieces: [2.36, 2.36, 2.36, 2.36]}})",
     "mismatch", "differs-from-one-device"},
    {"a value that depends on the ranks", R"(
  - per_rank: [y: 'all_reduce(rank() * ones([]))']
expect: {y: {data: 6}})",
     "verified"},
    {"the same under outputs", R"(
  - per_rank: [y: 'all_reduce(rank() * ones([]))']
outputs: [y]
expect: {y: {data: 6}})",
     "mismatch", "differs-from-one-device"},
    {"replicas that differ within the expectation's precision", R"(
  - per_rank: [y: 'all_reduce(mean(x)) * (1 + 1e-4 * rank())']
expect: {y: {data: 9.81}})",
     "mismatch", "replicas-differ"},
    {"pieces that differ", R"(
  - per_rank: [y: 'rank() * ones([])']
expect: {y: {pieces: [0, 1, 2, 3]}})",
     "verified"},
    {"a counter that stalls", R"(
  - y: 0 * all_reduce(mean(x))
  - repeat: 320
    steps: [y: y + 1]
expect: {y: {data: 320}})",
     "mismatch", "unmet-expectation"},
    {"a counter that is expected to stall", R"(
  - y: 0 * all_reduce(mean(x))
  - repeat: 320
    steps: [y: y + 1]
expect: {y: {data: 256}})",
     "verified"},
    {"a run that is far from `equals`", R"(
  - y: x + 512 - 512
expect: {y: {equals: x}})",
     "mismatch", "unmet-expectation"},
    {"the same, with a bound that allows it", R"(
  - y: x + 512 - 512
expect: {y: {equals: x, rel_error: 1}})",
     "verified"},
    {"a bound holds against one device too", R"(
  - per_rank: [y: 'all_reduce(mean(x))']
outputs: [y]
expect: {y: {data: 9.8, rel_error: 0.05}})",
     "mismatch", "beyond-rel-error"},
    {"a claim is held to its output's bound alone", R"(
  - per_rank: [y: 'assume(all_reduce(mean(x), op=avg), replicated)']
expect: {y: {rel_error: 0.1}})",
     "verified"},
    {"a bound does not excuse a hidden gradient", R"(
  - w: ones([])
  - per_rank: [y: 'w - 0.1 * sign(all_reduce(all_reduce(grad(sum(x * w), w))))']
expect: {y: {rel_error: 0.1}})",
     "mismatch", "hidden-fault"},
    {"nor does a lossy codec", R"(
  - w: ones([])
  - per_rank: [y: 'w - 0.1 * sign(all_reduce(grad(mean(x * w), w), codec=int8))']
expect: {y: {rel_error: 0.1}})",
     "mismatch", "hidden-fault"},
    {"a sum that is zero but for the rounding of the inputs", R"(
  - y: all_reduce(sum(x - 2.36))
expect: {y: {data: 0}})",
     "verified"},
    {"zeros that are expected", R"(
  - per_rank: [y: 0 * sum(x)]
expect: {y: {data: 0}})",
     "verified"},
    {"zeros with only a bound", R"(
  - per_rank: [y: 0 * sum(x)]
expect: {y: {rel_error: 0.1}})",
     "inconclusive", "empty-comparison"},
    {"a false claim after a lossy codec", R"(
  - y: all_reduce(sum(x), codec=int8)
  - per_rank: [z: 'assume(y * rank(), replicated)']
expect: {y: {rel_error: 0.1}})",
     "mismatch", "false-claim"},
    {"a true claim after a lossy codec", R"(
  - y: all_reduce(sum(x), codec=int8)
  - per_rank: [z: 'assume(y * 2, replicated)']
expect: {y: {rel_error: 0.1}})",
     "verified"},
    {"a reference of the program's own, with a claim that one device would not meet", R"(
  - per_rank: [y: 'assume(all_reduce(max(x)), replicated)']
reference:
  - y: sum(max(reshape(pad(x, 0, 0, 2), [size(), 3]), dim=1))
outputs: [y])",
     "verified"},
    {"a reference of the program's own, with replicas that differ", R"(
  - per_rank: [y: all_reduce(max(x)), z: 'assume(max(x), replicated)']
reference:
  - y: sum(max(reshape(pad(x, 0, 0, 2), [size(), 3]), dim=1))
outputs: [y])",
     "mismatch", "false-claim"},
};

TEST_CASE("an expectation never weakens the check") {
  for (const Twin& item : kTwins) {
    const Report report = run_text(std::string(R"(mesh: 4
dtype: bf16
inputs:
  x: {data: [2.1, 2.4, 2.2, 2.6, 2.3, 2.0, 2.5, 2.2, 2.4, 2.9], placement: sharded(0)}
steps:)") + item.program + "\n");
    INFO(std::string(item.name), "\n", text_of(report));
    CHECK(verdict_of(report) == item.verdict);
    CHECK(codes_of(report) ==
          (item.code != nullptr ? std::vector<std::string>{item.code} : std::vector<std::string>()));
  }
}

}  // namespace
}  // namespace spmdrun::testing
