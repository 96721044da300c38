// Placements, refusals and verdicts of the operations that sort, count, split, convolve and test for NaN. Their values
// and gradients are held against PyTorch in tests/programs/pytorch.
#include <doctest/doctest.h>
#include <fmt/core.h>

#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

// On three ranks, no sharded dimension here has even blocks.
std::string model_program(const std::string& steps) {
  return R"(mesh: 3
inputs:
  m: {data: [[1, 7, 3], [4, 5, 10]], placement: replicated}
  rows: {shape: [7, 5], placement: sharded(0)}
  terms: {shape: [7, 5], placement: partial}
  labels: {data: [1, -100, 2, -100, -100, 0, 4], dtype: i64, placement: sharded(0)}
  ids: {data: [1, 1, 3, 0, 1], dtype: i64, placement: sharded(0)}
  images: {shape: [4, 10, 4, 5], placement: replicated}
  filters: {shape: [5, 10, 3, 3], placement: replicated}
  bias: {shape: [5], placement: replicated}
steps:
  - )" + steps +
         "\n";
}

void check_step(const std::string& expression, const std::string& expectation) {
  const Report report = run_text(model_program("y: " + expression) + "expect:\n  y: {" + expectation + "}\n");
  INFO(expression, "\n", text_of(report));
  CHECK(verdict_of(report) == "verified");
}

Diagnostic refusal_of_step(const std::string& expression) {
  const Report report = run_text(model_program("y: " + expression) + "outputs: [y]\n");
  INFO(expression, "\n", text_of(report));
  REQUIRE(verdict_of(report) == "refused");
  return *report.first_error();
}

struct Trial {
  std::string expression;
  std::string wanted;
};

TEST_CASE("operations keep their operands' placements wherever that needs no traffic") {
  for (const Trial& trial :
       std::vector<Trial>{{"triu(rows, 1)", "sharded(0)"},
                          {"tril(transpose(rows), -1)", "sharded(1)"},
                          {"repeat_interleave(rows, 3, dim=0)", "sharded(0)"},
                          {"repeat_interleave(rows, 2)", "sharded(0)"},
                          {"chunk(rows, 2, dim=1)[1]", "sharded(0)"},
                          {"sort(rows)[0]", "sharded(0)"},
                          {"prod(rows, 1)", "sharded(0)"},
                          {"roll(flip(rows, 1), 2, 1)", "sharded(0)"},
                          {"roll(flip(triu(split(terms, 4)[0]), 0), 1)", "partial"},
                          {"any(rows > 1, dim=0)", "partial(max)"},
                          {"all(rows > -1, dim=0)", "partial(min)"},
                          {"bincount(ids, 4)", "partial"},
                          {"cross_entropy(rows, labels, ignore_index=-100, reduction=none)", "sharded(0)"},
                          {"cross_entropy(rows, labels, ignore_index=-100, reduction=sum)", "partial"},
                          {"cross_entropy(rows, all_gather(labels), ignore_index=-100)", "partial"},
                          {"conv2d(shard(images), filters, bias)", "sharded(0)"},
                          {"conv2d(images, shard(filters), bias)", "sharded(1)"},
                          {"conv2d(shard(images, dim=1), shard(filters, dim=1), bias)", "partial"},
                          {"conv2d(shard(images, dim=1), narrow(filters, 1, 0, 2), bias, groups=5)", "sharded(1)"},
                          {"conv2d(shard(images, dim=2), mean(filters, [2, 3], true), bias)", "sharded(2)"}}) {
    check_step(trial.expression, "placement: " + trial.wanted);
  }
}

TEST_CASE("what needs traffic is refused, with a remedy that verifies") {
  for (const Trial& trial : std::vector<Trial>{
           {"flip(rows, [1, 0])", "needs-whole-dimension"},
           {"roll(rows, 1)", "needs-whole-dimension"},
           {"split(rows, 3)[0]", "needs-whole-dimension"},
           {"argsort(rows, 0)", "needs-whole-dimension"},
           {"prod(rows, 0)", "needs-whole-dimension"},
           {"prod(terms, 0)", "partial-not-linear"},
           {"sort(terms)[0]", "partial-not-linear"},
           {"floor(terms)", "partial-not-linear"},
           {"softplus(terms, beta=2)", "partial-not-linear"},
           {"isfinite(terms)", "partial-not-linear"},
           {"any(terms)", "partial-not-linear"},
           {"all(any(rows > 0, dim=0))", "partial-not-linear"},
           {"all_reduce(any(isnan(rows)))", "wrong-reduce-op"},
           {"all_reduce(all(rows > -1, dim=0))", "wrong-reduce-op"},
           {"conv2d(shard(images, dim=2), filters)", "needs-whole-dimension"},
           {"conv2d(shard(images), shard(filters))", "sharding-conflict"},
           {"conv2d(shard(images), filters, shard(bias))", "sharding-conflict"},
           {"conv2d(images, filters, as_partial(bias))", "partial-not-linear"},
           {"conv2d(shard(images, dim=1), reshape(filters, [10, 5, 3, 3]), groups=2)", "reshape-splits-blocks"},
           {"all_reduce(cross_entropy(rows, labels, ignore_index=-100))", "partial-not-linear"},
           {"all_reduce(cross_entropy(rows, labels - 1 * (labels > 0), -100, mean))", "partial-not-linear"}}) {
    const Report report = run_text(model_program("y: " + trial.expression) + "outputs: [y]\n");
    INFO(trial.expression, "\n", text_of(report));
    REQUIRE(codes_of(report) == std::vector{trial.wanted});
    const Report mended = run_text(with_fix(report, *report.first_error()));
    INFO(text_of(mended));
    CHECK(verdict_of(mended) == "verified");
  }
}

TEST_CASE("the remedy for a mean over sharded labels gives that mean and its gradient, on two axes") {
  const Report report = run_text(R"(mesh: {dp: 2, sp: 2}
inputs:
  z: {shape: [3, 3, 4], placement: {dp: sharded(0), sp: sharded(1)}}
  labels: {data: [[1, -100, 2], [-100, -100, 0], [3, 3, 1]], dtype: i64, placement: {dp: sharded(0), sp: replicated}}
steps:
  - loss: all_reduce(cross_entropy(z, labels, ignore_index=-100))
  - dz: grad(loss, z)
expect:
  loss: {equals: 'cross_entropy(z, labels, ignore_index=-100)'}
  dz: {equals: 'grad(cross_entropy(z, labels, ignore_index=-100), z)'}
)");
  INFO(text_of(report));
  REQUIRE(codes_of(report) == std::vector<std::string>{"partial-not-linear"});
  const Report mended = run_text(with_fix(report, *report.first_error()));
  INFO(text_of(mended));
  CHECK(verdict_of(mended) == "verified");
}

TEST_CASE("in per_rank, the average of the ranks' means over unequal counts is a mismatch") {
  const Report report = run_text(
      model_program("per_rank:\n      - y: all_reduce(cross_entropy(rows, labels, ignore_index=-100), op=avg)") +
      "outputs: [y]\n");
  INFO(text_of(report));
  CHECK(codes_of(report) == std::vector<std::string>{"differs-from-one-device"});
}

TEST_CASE("if every label is ignored, the mean is NaN and its gradient is zero") {
  check_step("isnan(cross_entropy(m, ones([2], dtype=i64), ignore_index=1))", "data: true");
  check_step("grad(cross_entropy(m, ones([2], dtype=i64), ignore_index=1), m)", "data: [[0, 0, 0], [0, 0, 0]]");
}

TEST_CASE("an index that the run refuses is explained in the operation's own terms") {
  for (const Trial& trial : std::vector<Trial>{
           {"all_reduce(cross_entropy(rows, labels))", "ignore_index=-100"},
           {"all_reduce(bincount(ids, 3))", "n must be above"},
           {"repeat_interleave(m, arange(3), 1, output_size=4)", "add up to output_size"},
           {"repeat_interleave(m, arange(3), 1, output_size=2)", "add up to output_size"},
           {"repeat_interleave(m, 2 - 3 * (arange(3) == 1), 1, output_size=3)", "add up to output_size"}}) {
    const Diagnostic error = refusal_of_step(trial.expression);
    INFO(trial.expression, ": ", error.help);
    CHECK(error.code == ErrorCode::kIndexOutOfRange);
    CHECK(error.help.find(trial.wanted) != std::string::npos);
  }
}

TEST_CASE("options that make no sense are refused") {
  for (const Trial& trial : std::vector<Trial>{{"split(m, 0)", "bad-argument"},
                                               {"split(m, [1, 2])", "shape-mismatch"},
                                               {"split(m, [3, -1])", "shape-mismatch"},
                                               {"split(m, [1])", "shape-mismatch"},
                                               {"split(zeros([2 ** 40]), 1)", "too-big"},
                                               {"chunk(m, 0)", "bad-argument"},
                                               {"roll(m, [1, 2], 0)", "bad-argument"},
                                               {"roll(m, 0.5)", "bad-argument"},
                                               {"roll(m, m)", "bad-argument"},
                                               {"repeat_interleave(m, -1)", "bad-argument"},
                                               {"repeat_interleave(m, arange(2), 0)", "bad-argument"},
                                               {"repeat_interleave(m, arange(2), 1, output_size=1)", "shape-mismatch"},
                                               {"repeat_interleave(m, 2, 0, output_size=3)", "shape-mismatch"},
                                               {"repeat_interleave(zeros([1] * 8), 2, 0)", "too-big"},
                                               {"bincount(m, 3)", "wrong-type"},
                                               {"bincount(ids, 4, weights=rows)", "shape-mismatch"},
                                               {"triu(bias)", "bad-argument"},
                                               {"m * floor(inf)", "bad-arithmetic"},
                                               {"cross_entropy(rows, labels, reduction=avg)", "bad-argument"},
                                               {"cross_entropy(rows, softmax(rows), ignore_index=0)", "bad-argument"},
                                               {"conv2d(m, filters)", "shape-mismatch"},
                                               {"conv2d(images, m)", "shape-mismatch"},
                                               {"conv2d(images, filters, m)", "shape-mismatch"},
                                               {"conv2d(images, filters, groups=5)", "shape-mismatch"},
                                               {"conv2d(images, filters, groups=0)", "bad-argument"},
                                               {"conv2d(images, filters, dilation=2)", "shape-mismatch"},
                                               {"conv2d(images, filters, stride=0)", "bad-argument"},
                                               {"conv2d(images, filters, stride=[1, 1, 1])", "bad-argument"},
                                               {"conv2d(images, filters, padding=-1)", "bad-argument"},
                                               {"conv2d(images, filters, padding=\"full\")", "bad-argument"},
                                               {"conv2d(images, filters, stride=2, padding=same)", "bad-argument"},
                                               {"conv2d(images > 0, filters > 0)", "wrong-type"}}) {
    INFO(trial.expression);
    CHECK(name_of(refusal_of_step(trial.expression).code) == trial.wanted);
  }
}

TEST_CASE("floor and ceil make integers of numbers, in a loop too") {
  // bincount takes nothing but integers.
  check_step("bincount(arange(2) * floor(-2.5) + ceil(7 / 2), 5)", "data: [0, 1, 0, 0, 1]");
  const Report report = run_text(model_program(R"(y: arange(4)
  - repeat: 20
    as: i
    steps:
      - y: roll(y, ceil(i / 8)) + floor(i / 19)
  - counts: bincount(y, 5))") + "expect:\n  y: {data: [4, 1, 2, 3]}\n");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("in per_rank, they take pieces of different sizes") {
  const Report report = run_text(model_program(R"(per_rank:
      - product: prod(all_gather(prod(rows, 0, true)), 0)
      - twice: assume(repeat_interleave(concat(split(rows, [1, shape(rows, 0) - 1])), 2, 0), sharded(0))
      - same: assume(flip(roll(roll(flip(rows, 0), rank(), 0), -rank(), 0), 0), sharded(0))
      - counts: all_reduce(bincount(ids, 4)))") +
                                 "outputs: [product, twice, same, counts]\n");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("steps that jump verify after a reduction, and not before it") {
  for (const DType dtype : {DType::kF32, DType::kBF16}) {
    for (const std::string step : {"floor(4 * {})", "ceil(4 * {})", "sort({})[0]", "1 * any({} > 2, 1)"}) {
      RunOptions options;
      options.overrides.dtype = dtype;
      const auto verdict = [&](const std::string& expression) {
        return verdict_of(run_text(model_program("per_rank:\n      - y: " + expression) + "outputs: [y]\n", options));
      };
      INFO(step, " in ", std::string(name_of(dtype)));
      CHECK(verdict(fmt::format(fmt::runtime(step), "all_reduce(terms + 1 / size())")) == "verified");
      CHECK(verdict("all_reduce(" + fmt::format(fmt::runtime(step), "(terms + 1 / size())") + ")") == "mismatch");
    }
  }
}

TEST_CASE("attention that is written out is causal if triu hides just the later keys") {
  for (const int diagonal : {1, 2}) {
    const std::string program = fmt::format(R"(mesh: 2
inputs:
  q: {{shape: [300, 4], placement: replicated}}
  k: {{shape: [300, 4], placement: replicated}}
steps:
  - y: softmax(where(triu(ones([300, 300]), {0}) > 0, -inf, q @ transpose(k))) @ k
expect:
  y: {{equals: 'attention(q, k, k, mask=tril(ones([300, 300]), {0} - 1) > 0, scale=1)'}}
)",
                                            diagonal);
    const Report report = run_text(program);
    INFO(text_of(report));
    CHECK(verdict_of(report) == "verified");
    const std::string listing = check_text(program, {.list_ir = true}).listing;
    CHECK((listing.find("attention causal") != std::string::npos) == (diagonal == 1));
  }
}

TEST_CASE("a program's own names come before the operations'") {
  const Report report = run_text(R"(mesh: 2
params: {floor: 3, same: 1}
inputs:
  any: {data: [1, 2], placement: sharded(0)}
functions:
  split(sort, valid):
    - return: sort * valid
steps:
  - total: all_reduce(sum(any, dim=all))
  - all: all_gather(split(any, floor))
  - mean: floor(sum(all) / 2) + same + total
expect:
  mean: {data: 8}
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
}

TEST_CASE("a convolution keeps no windows for its backward pass") {
  const Report report = check_text(R"(mesh: 1
inputs:
  h: {shape: [32, 64, 56, 56], placement: replicated}
  w: {count: 16, shape: [64, 64, 3, 3], placement: replicated}
steps:
  - repeat: 16
    as: i
    steps:
      - h: relu(conv2d(h, w[i], padding=1))
  - g: grad(mean(h * h), w)
outputs: [g]
)");
  INFO(text_of(report));
  // Each layer keeps one image, and the windows of one layer are nine. Those of all layers would be 144.
  constexpr int64_t kImageBytes = int64_t{32} * 64 * 56 * 56 * 4;
  CHECK(report.peak_bytes.at(0) < (16 + 2 * 9) * kImageBytes);
}

}  // namespace
}  // namespace spmdrun::testing
