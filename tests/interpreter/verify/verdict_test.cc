// Right programs that rounding makes look wrong, wrong ones that it would hide, and those that show too little.
#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "tests/common/programs.h"

namespace spmdrun::testing {
namespace {

struct Case {
  const char* name;
  const char* dtype;
  const char* steps;
  std::vector<std::string> codes = {};
};

constexpr int kLinesBeforeTheSteps = 8;

// Every program has the output y.
Report run_case(const Case& item) {
  return run_text(std::string("mesh: 4\ndtype: ") + item.dtype + R"(
inputs:
  x: {shape: [32, 24], placement: sharded(0)}
  w: {shape: [24, 16], std: 0.2, placement: replicated}
  p: {shape: [64, 48], placement: partial}
outputs: [y]
steps:)" + item.steps);
}

const std::vector<Case> kRight = {
    {"activations that rounding switches off", "f32", R"(
  - y: all_reduce(grad(sum(relu(x @ w + 30000 - 30000)), w)))"},
    {"integers at near-ties", "bf16", R"(
  - y: cast(round(4 * all_reduce(p)), i32))"},
    {"indices at near-ties", "bf16", R"(
  - y: argmax(all_reduce(p), dim=1))"},
    {"whole numbers that bf16 holds", "bf16", R"(
  - y: cast(cast(arange(256), bf16), i64))"},
    {"a result of zero in bf16", "bf16", R"(
  - y: all_reduce(sum(x - all_reduce(mean(x, dim=0)), dim=0)))"},
    {"the largest difference between two ways to a sum", "f32", R"(
  - y: max(abs(all_reduce(sum(x / 3, dim=0)) - sum(all_gather(x / 3), dim=0))))"},
    {"a loss that has converged", "f32", R"(
  - v: 0 * w
  - repeat: 400
    steps:
      - v: v - 3 * all_reduce(grad(mean((narrow(x, 1, 0, 4) @ narrow(v - w, 0, 0, 4)) ** 2), v))
  - y: all_reduce(mean((narrow(x, 1, 0, 4) @ narrow(v - w, 0, 0, 4)) ** 2)))"},
    {"a large mask", "f32", R"(
  - per_rank:
      - y: where(arange(48) < 2, all_reduce(p), -1e30))"},
    {"a result of zero", "f32", R"(
  - y: all_reduce(sum(x - all_reduce(mean(x, dim=0)), dim=0)))"},
    {"a result of zero in f64", "f64", R"(
  - y: all_reduce(sum(x - all_reduce(mean(x, dim=0)), dim=0)))"},
    {"cancellation that only the ranks have", "f64", R"(
  - per_rank:
      - y: assume(x / 3 + 1e6 * rank() - 1e6 * rank(), sharded(0)))"},
    {"updates that stall", "bf16", R"(
  - repeat: 60
    steps:
      - w: w - 0.002 * all_reduce(grad(mean((x @ w - 1) ** 2), w))
  - y: w)"},
    {"a mask that overflows and does no harm", "f16", R"(
  - y: softmax(where(x @ w > -1, x @ w, -1e9)))"},
    {"a value that is computed twice and compared with itself", "f32", R"(
  - y: (x @ w == max(x @ w, dim=1, keepdim=true)) * 1.5)"},
    {"equal infinities", "f32", R"(
  - y: log(relu(x)))"},
    {"an infinity chosen at a near-tie", "bf16", R"(
  - y: where(all_reduce(p) > 0.3, -inf, 1.0))"},
    {"a NaN that is masked", "f32", R"(
  - y: where(x > 0, sqrt(x), 0))"},
    {"a gradient that is divided later", "f32", R"(
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - y: w - 0.1 * g / size())"},
    {"a gradient that is divided after it is clipped", "f32", R"(
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - y: w - 0.1 * g * minimum(1, 0.01 * size() / sqrt(sum(g * g))) / size())"},
    {"a gradient that is divided with the whole update", "f32", R"(
  - per_rank:
      - y: (w * size() - 0.1 * all_reduce(grad(mean((x @ w) ** 2), w))) / size())"},
    {"a gradient that is divided with its weight decay, before a sign", "f32", R"(
  - per_rank:
      - y: w - 0.1 * sign((all_reduce(grad(mean((x @ w) ** 2), w)) + size() * w) / size()))"},
    {"a gradient that is zero only in the first iteration", "f32", R"(
  - b: zeros([16, 16])
  - per_rank:
      - repeat: 4
        steps:
          - dw, db: all_reduce(grad(mean((x @ w @ b - 1) ** 2), w, b), op=avg)
          - w, b: w - 0.1 * dw, b - 0.1 * db
  - y: w)"},
    {"the difference between two ways to one product", "f32", R"(
  - y: max(abs(all_gather(x @ w) - all_gather(x) @ w)))"},
    {"shards of a summed gradient that are divided after they are clipped", "f32", R"(
  - part: shard(w)
  - per_rank:
      - g: grad(mean((x @ all_gather(part, grad=adjoint)) ** 2), part)
      - norm: sqrt(all_reduce(sum(g * g)))
      - y: all_gather(part - g / norm * minimum(norm / size(), 0.001)))"},
    {"zeros that the placement rules vouch for", "f32", R"(
  - y: 0 * x)"},
};

const std::vector<Case> kInconclusive = {
    {"signs of what is zero but for rounding",
     "f64",
     R"(
  - y: sign(all_reduce(p / 3) * 3 - all_reduce(p)))",
     {"ill-conditioned"}},
    {"a claim that one device never reaches",
     "f32",
     R"(
  - per_rank:
      - y: w
      - repeat: size() - 1
        steps:
          - y: assume(shift(y), replicated))",
     {"unchecked-claim"}},
    {"nothing left but rounding",
     "f32",
     R"(
  - y: x + 1e9 - 1e9)",
     {"lost-precision"}},
    {"a sign that rounding decides",
     "f64",
     R"(
  - y: all_reduce(sum(x / 3, dim=0)) == sum(all_gather(x / 3), dim=0))",
     {"ill-conditioned"}},
    {"chaos",
     "f32",
     R"(
  - y: sigmoid(all_reduce(sum(x / 7, dim=0)))
  - repeat: 200
    steps:
      - y: 3.9 * y * (1 - y))",
     {"lost-precision"}},
    {"updates that are all lost",
     "bf16",
     R"(
  - v: ones([24, 16])
  - repeat: 400
    steps:
      - v: v - 0.001 * all_reduce(mean(abs(x)))
  - y: v)",
     {"lost-precision"}},
    {"one small update that is lost",
     "f32",
     R"(
  - y: w - 1e-9 * all_reduce(mean(abs(x))) - w)",
     {"lost-precision"}},
    {"a variance by the difference of squares",
     "f32",
     R"(
  - y: all_reduce(mean((x + 1e4) ** 2)) - all_reduce(mean(x + 1e4)) ** 2)",
     {"lost-precision"}},
    {"a codec that leaves nothing",
     "f32",
     R"(
  - y: all_reduce(1e-10 * p, codec=fp16))",
     {"lost-precision"}},
    {"lost precision beside a mask",
     "f32",
     R"(
  - y: where(arange(24) < 2, x + 1e9 - 1e9, -1e30))",
     {"lost-precision"}},
    {"whole numbers that are finer than the type",
     "bf16",
     R"(
  - y: cast(1000 * x, i32))",
     {"lost-precision"}},
    {"a fault that huge terms swallow",
     "f64",
     R"(
  - per_rank:
      - y: all_reduce(p * (1 + 0.1 * rank())) + 1e14 - 1e14)",
     {"ill-conditioned"}},
    {"an output of zeros",
     "f32",
     R"(
  - per_rank:
      - y: 0 * sum(x))",
     {"empty-comparison"}},
    {"an output without elements",
     "f32",
     R"(
  - per_rank:
      - y: sum(narrow(x, 1, 0, 0), dim=0))",
     {"empty-comparison"}},
    {"a gradient of zeros that updates a weight",
     "f32",
     R"(
  - b: zeros([16, 16]) * sum(w)
  - per_rank:
      - y: w - grad(mean(tanh(x @ w @ b)), w))",
     {"empty-comparison"}},
};

const std::vector<Case> kWrong = {
    {"a wrong gradient that a sign hides",
     "f32",
     R"(
  - per_rank:
      - y: w - 0.1 * sign(all_reduce(grad(mean((x @ w) ** 2), w))))",
     {"hidden-fault"}},
    {"a gradient summed twice, hidden",
     "f32",
     R"(
  - per_rank:
      - g: all_reduce(grad(sum((x @ w) ** 2), w))
      - y: w - 0.1 * sign(all_reduce(g)))",
     {"hidden-fault"}},
    {"one gradient of a bucket is mended, the other not",
     "f32",
     R"(
  - b: sum(w, dim=0)
  - per_rank:
      - g, h: grad(mean((x @ w + b) ** 2), w, b)
      - g, h: all_reduce(g, h)
      - y: g / size() + sign(h))",
     {"hidden-fault"}},
    {"a wrong gradient that clipping hides",
     "f32",
     R"(
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - y: w - 0.1 * g * minimum(1, 0.001 / sqrt(sum(g * g))))",
     {"hidden-fault"}},
    {"a wrong gradient that clipping hides, and that another use divides",
     "f32",
     R"(
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - logged: g / size()
      - y: w - 0.1 * g * minimum(1, 0.001 / sqrt(sum(g * g))))",
     {"hidden-fault"}},
    {"a wrong gradient that a sign hides, in a loop that divides its loss",
     "f32",
     R"(
  - per_rank:
      - repeat: 4
        steps:
          - loss: all_reduce(mean((x @ w) ** 2)) / size()
          - w: w - 0.01 * sign(all_reduce(grad(mean((x @ w) ** 2), w)))
  - y: w + loss)",
     {"hidden-fault"}},
    {"shards of a wrong gradient that clipping hides",
     "f32",
     R"(
  - part: shard(w)
  - per_rank:
      - g: grad(mean((x @ all_gather(part, grad=adjoint)) ** 2), part)
      - y: all_gather(part - g * minimum(1, 0.001 / sqrt(all_reduce(sum(g * g))))))",
     {"hidden-fault"}},
    {"shards of a wrong gradient that a sign hides",
     "f32",
     R"(
  - part: shard(w)
  - per_rank:
      - y: all_gather(part - 0.1 * sign(grad(mean((x @ all_gather(part, grad=adjoint)) ** 2), part))))",
     {"hidden-fault"}},
    {"a second division outside per_rank that clipping hides",
     "f32",
     R"(
  - g: all_reduce(grad(mean((x @ w) ** 2), w)) / size()
  - y: w - g * minimum(1, 0.001 / sqrt(sum(g * g))))",
     {"hidden-fault"}},
    {"chaos on ranks that never communicate, seen through another name",
     "f32",
     R"(
  - state: ones([24]) / 3
  - per_rank:
      - repeat: 300
        steps:
          - state: (3.9 + 0.05 * tanh(mean(x, dim=0))) * state * (1 - state)
      - y: all_reduce(sin(state), op=avg))",
     {"differs-from-one-device"}},
    {"a wrong gradient that shows, which is said once",
     "f32",
     R"(
  - per_rank:
      - y: w - 0.1 * all_reduce(grad(mean((x @ w) ** 2), w)))",
     {"differs-from-one-device"}},
    {"chaos on ranks that never communicate",
     "f32",
     R"(
  - y: ones([24]) / 3
  - per_rank:
      - repeat: 300
        steps:
          - y: (3.9 + 0.05 * tanh(mean(x, dim=0))) * y * (1 - y))",
     {"differs-from-one-device"}},
    {"a fault late in a chaotic loop",
     "f32",
     R"(
  - y: ones([24]) / 3
  - per_rank:
      - repeat: 300
        as: i
        steps:
          - rate: 3.9 + 0.05 * tanh(all_reduce(mean(x / 3, dim=0), op=avg))
          - y: rate * y * (1 - y) * (1 - 1e-4 * (i == 200) * (size() - 1)))",
     {"differs-from-one-device"}},
    {"a few elements among masks",
     "f32",
     R"(
  - per_rank:
      - y: where(arange(48) < 2, all_reduce(p) * (1 + 1e-7 * (size() - 1)), -1e30))",
     {"differs-from-one-device"}},
    {"a sum for an average, beside a row that is wholly masked",
     "f32",
     R"(
  - per_rank:
      - s: where(arange(24) < 0, x, -9e15)
      - y: all_reduce(mean(x * exp(s - logsumexp(s, dim=1, keepdim=true)), dim=0)))",
     {"differs-from-one-device"}},
    {"ids that travel in bf16",
     "f32",
     R"(
  - y: cast(all_gather(shard(cast(arange(300), bf16))), i64))",
     {"changed-integer"}},
    {"positions that collide in bf16",
     "f32",
     R"(
  - positions: cast(arange(600), bf16)
  - y: (unsqueeze(positions, 1) >= positions) * 1.0)",
     {"changed-integer"}},
    {"a claim of equal replicas that one device never reaches",
     "f32",
     R"(
  - per_rank:
      - y: w
      - repeat: size() - 1
        steps:
          - z: assume(sum(x), replicated))",
     {"false-claim"}},
    {"a fault far below bf16's last bit",
     "bf16",
     R"(
  - per_rank:
      - y: assume(x * (1 + 1e-5 * rank()), sharded(0)))",
     {"false-claim"}},
    {"a tiny fault in f64",
     "f64",
     R"(
  - per_rank:
      - y: w + 1e-10 * rank())",
     {"differs-from-one-device"}},
    {"one small element among huge ones",
     "f32",
     R"(
  - per_rank:
      - y: where(arange(16) == 3, 1e-3 * (1 + rank()), 1e6 * w))",
     {"differs-from-one-device"}},
    {"a fault among near-ties",
     "f32",
     R"(
  - per_rank:
      - y: all_reduce(sum(relu(x @ w + 30000 - 30000), dim=0) * (1 + 1e-4 * rank())))",
     {"differs-from-one-device"}},
    {"an integer too large for f64",
     "f32",
     R"(
  - per_rank:
      - y: arange(3) + 2 ** 60 + rank())",
     {"differs-from-one-device"}},
    {"exact ties are no excuse",
     "f32",
     R"(
  - per_rank:
      - y: arange(4) * 0.5 >= 1 + 0.5 * rank())",
     {"differs-from-one-device"}},
    {"a value that is computed twice is no near-tie",
     "f32",
     R"(
  - per_rank:
      - best: x @ w == max(x @ w, dim=1, keepdim=true)
      - y: all_reduce(sum(best * (x @ w), dim=0), op=avg))",
     {"differs-from-one-device"}},
    {"a shape",
     "f32",
     R"(
  - per_rank:
      - y: x * 1)",
     {"differs-from-one-device"}},
    {"a false claim that no output shows",
     "f32",
     R"(
  - per_rank:
      - z: assume(shift(x), sharded(0))
  - y: all_reduce(sum(z)))",
     {"false-claim"}},
    {"a claim that turns false in a later iteration",
     "f32",
     R"(
  - per_rank:
      - repeat: 9
        as: i
        steps:
          - z: assume(w + (i == 5) * rank(), replicated)
  - y: z)",
     {"false-claim"}},
    {"NaN on both sides",
     "f32",
     R"(
  - y: log(x))",
     {"not-finite"}},
    {"an infinity from rounding to zero",
     "f32",
     R"(
  - y: 1 / (abs(x) + 1e12 - 1e12))",
     {"not-finite"}},
    {"an overflow",
     "f16",
     R"(
  - y: exp(8 * x))",
     {"overflow"}},
    {"an overflow that ends in a finite value",
     "f16",
     R"(
  - big: 300 * x
  - y: big / sqrt(sum(big * big, dim=1, keepdim=true)))",
     {"overflow"}},
};

TEST_CASE("no order of several values that differ only by rounding is a mismatch") {
  const Report report = run_text(R"(mesh: 5
inputs:
  x: {shape: [100, 5], placement: sharded(1)}
steps:
  - per_rank:
      - term: sum(sin(x), dim=1, keepdim=true)
      - total: term
      - repeat: size() - 1
        steps:
          - term: shift(term)
          - total: total + term
      - totals: assume(total + 0 * x, sharded(1))
  - values, order: topk(all_gather(totals), 5)
outputs: [order]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "inconclusive");
}

TEST_CASE("nor is a value that ties with zeros on one device, and is a residue on the ranks") {
  const Report report = run_text(R"(mesh: 32
inputs:
  x: {shape: [32, 64], placement: sharded(0)}
steps:
  - per_rank:
      - term: sum(sin(x), dim=0, keepdim=true)
      - total: term
      - repeat: size() - 1
        steps:
          - term: shift(term)
          - total: total + term
      - totals: all_gather(total + 0 * x)
  - gaps: unsqueeze(totals - max(totals, dim=0, keepdim=true), 2)
  - values, order: topk(pad(gaps, 2, 0, 7), 8)
outputs: [order]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "inconclusive");
}

TEST_CASE("right programs verify, and say which test they passed") {
  for (const Case& item : kRight) {
    const Report report = run_case(item);
    INFO(std::string(item.name), "\n", text_of(report));
    CHECK(verdict_of(report) == "verified");
    CHECK(report.diagnostics.empty());
    const Comparison& output = report.outputs.at(0);
    CHECK(output.rel_error <= 0.1);
    CHECK(output.passed_by == (output.rel_error <= output.tolerance ? Criterion::kTolerance : Criterion::kAudit));
  }
}

TEST_CASE("programs that give too little evidence are inconclusive, with a step and a remedy") {
  for (const Case& item : kInconclusive) {
    const Report report = run_case(item);
    INFO(std::string(item.name), "\n", text_of(report));
    CHECK(verdict_of(report) == "inconclusive");
    REQUIRE(codes_of(report) == item.codes);
    CHECK(report.sources.position(report.diagnostics[0].span).line > kLinesBeforeTheSteps);
    CHECK_FALSE(report.diagnostics[0].help.empty());
  }
}

TEST_CASE("the tolerance is not raised to cover an error") {
  // The run adds equal terms one by one, and they all round the same way.
  const Report report = run_text(R"(mesh: 2
inputs:
  x: {shape: [400000], init: ones, placement: replicated}
  ids: {shape: [400000], init: zeros, dtype: i64, placement: replicated}
steps:
  - y: index_add(zeros([1]), 0, ids, x * 0.1)
outputs: [y]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "verified");
  CHECK(report.outputs.at(0).passed_by == Criterion::kAudit);
  CHECK(report.outputs.at(0).rel_error > 10 * report.outputs.at(0).tolerance);
}

TEST_CASE("lost precision is blamed on the step that rounds to 16 bits") {
  const Report report = run_case({"", "f32", R"(
  - angle: cast(300 * x, bf16)
  - y: cos(cast(angle, f32)))"});
  INFO(text_of(report));
  REQUIRE(codes_of(report) == std::vector<std::string>{"lost-precision"});
  CHECK(report.sources.position(report.diagnostics[0].span).line == kLinesBeforeTheSteps + 1);
}

TEST_CASE("wrong programs are mismatches with a cause") {
  for (const Case& item : kWrong) {
    const Report report = run_case(item);
    INFO(std::string(item.name), "\n", text_of(report));
    CHECK(verdict_of(report) == "mismatch");
    CHECK(codes_of(report) == item.codes);
    CHECK(report.cause.has_value());
  }
}

TEST_CASE("the tolerance follows the type") {
  struct Expected {
    const char* dtype;
    double least;
    double most;
  };
  for (const Expected& expected :
       {Expected{"f64", 1e-16, 1e-11}, {"f32", 1e-7, 1e-5}, {"f16", 5e-4, 2e-2}, {"bf16", 4e-3, 0.15}}) {
    const Report report = run_case({"", expected.dtype, "\n  - y: all_reduce(sum(tanh(x @ w), dim=0))"});
    INFO(text_of(report));
    CHECK(report.outputs.at(0).tolerance > expected.least);
    CHECK(report.outputs.at(0).tolerance < expected.most);
  }
}

TEST_CASE("a large run is still checked for claims and hidden faults") {
  const Report report = run_text(R"(
mesh: 2
inputs:
  x: {shape: [2048, 512], placement: sharded(0)}
  w: {shape: [512, 64], placement: replicated}
steps:
  - per_rank:
      - g: all_reduce(grad(mean((x @ w) ** 2), w))
      - y: g / sqrt(sum(g * g))
outputs: [y]
)");
  INFO(text_of(report));
  CHECK(verdict_of(report) == "mismatch");
  CHECK(codes_of(report) == std::vector<std::string>{"hidden-fault"});
}

TEST_CASE("a large run takes the shortcut only where the placement rules prove it right") {
  const auto run_large = [](const std::string& step) {
    return run_text("mesh: 2\ninputs:\n  x: {shape: [3000000], placement: sharded(0)}\nsteps:\n  - " + step +
                    "\noutputs: [y]\n");
  };
  CHECK(run_large("y: 3 * x + x").outputs.at(0).passed_by == Criterion::kElementwise);
  CHECK(run_large("per_rank: [{y: 'assume(3 * x + x, sharded(0))'}]").outputs.at(0).passed_by == Criterion::kTolerance);
  // This is within the shortcut's bound.
  CHECK(verdict_of(run_large("y: 3 * x + x * (1 + 1e-6 * size())")) == "mismatch");
}

TEST_CASE("a program that cannot run on one device is refused") {
  const Report report = run_case({"", "f32", "\n  - per_rank:\n      - y: embedding(arange(2) + 24 // size(), w)"});
  INFO(text_of(report));
  REQUIRE(verdict_of(report) == "refused");
  CHECK(report.diagnostics[0].message.find("cannot run on one device") != std::string::npos);
}

TEST_CASE("a watched name is seen in each iteration, beside one device's value") {
  RunOptions options;
  options.watch = {"total"};
  const Report report = run_text(R"(
mesh: 2
inputs:
  x: {data: [1, 2], placement: sharded(0)}
steps:
  - per_rank:
      - repeat: 3
        as: i
        steps:
          - total: all_reduce(sum(x) * i, op=avg)
outputs: [total]
)",
                                 options);
  const std::vector<Glimpse>& glimpses = report.watched.at(0).glimpses;
  REQUIRE(glimpses.size() == 3);
  for (int i = 0; i < 3; ++i) {
    CHECK(glimpses[i].iterations == std::vector<int64_t>{i});
    CHECK(glimpses[i].value == 1.5 * i);
    CHECK(glimpses[i].reference == 3.0 * i);
  }
}

}  // namespace
}  // namespace spmdrun::testing
