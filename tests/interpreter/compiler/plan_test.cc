#include "interpreter/compiler/plan.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include "interpreter/perf/traffic.h"
#include "tests/interpreter/runtime/sketch.h"

namespace spmdrun {
namespace {

using Values = std::vector<ValueId>;
using Bytes = std::vector<int64_t>;

const Shape kSquare = {32, 32};
constexpr int64_t kSquareBytes = int64_t{32} * 32 * 4;

int64_t launches(const Sketch& sketch, const Values& outputs, int rank = 0) {
  const Plan plan = make_plan(sketch.scheduled(), outputs, {});
  const std::vector<Step>& steps = plan.of(rank).steps;
  return std::count_if(steps.begin(), steps.end(), [](const Step& step) {
    return std::holds_alternative<std::unique_ptr<step::Launch>>(step.action);
  });
}

ValueId square_of(Sketch& sketch, ValueId x) {
  return sketch.add(op::DotGeneral{"ij", "jk", "ik"}, {x, x}, DType::kF32, sketch.graph.layout(x));
}

TEST_CASE("buffers are reused after their last use, an input's too") {
  Sketch sketch(mesh_of({1}));
  const ValueId input = sketch.input(DType::kF32, sketch.whole(kSquare));
  ValueId x = input;
  SUBCASE("elementwise steps write in place") {
    for (int i = 0; i < 10; ++i) x = sketch.map(ElementwiseOp::kNeg, {x});
    CHECK(planned_peak_bytes(sketch.scheduled(), {x}) == Bytes{kSquareBytes});
    CHECK(planned_peak_bytes(sketch.scheduled(), {x, input}) == Bytes{2 * kSquareBytes});
  }
  SUBCASE("products take turns in two buffers") {
    for (int i = 0; i < 10; ++i) x = square_of(sketch, x);
    CHECK(planned_peak_bytes(sketch.scheduled(), {x}) == Bytes{2 * kSquareBytes});
  }
  SUBCASE("a mark keeps nothing") {
    x = square_of(sketch, square_of(sketch, x));
    sketch.probe(input);
    CHECK(planned_peak_bytes(sketch.scheduled(), {x}) == Bytes{2 * kSquareBytes});
  }
  SUBCASE("views cost nothing") {
    x = sketch.add(op::View{}, {sketch.permute(sketch.permute(x, {1, 0}), {1, 0})}, DType::kF32, sketch.whole({1024}));
    CHECK(planned_peak_bytes(sketch.scheduled(), {x, input}) == Bytes{kSquareBytes});
    CHECK(launches(sketch, {x}) == 0);
  }
}

TEST_CASE("a loop copies only what it must") {
  Sketch sketch(mesh_of({1}));
  const ValueId x = sketch.input(DType::kF32, sketch.whole(kSquare));
  const auto count_for = [&](const Values& starts, const std::function<Values(const Values&)>& body) {
    return launches(sketch, sketch.loop(5, starts, [&](ValueId, const Values& carried) { return body(carried); }));
  };
  SUBCASE("an update in place") {
    CHECK(count_for({x}, [&](const Values& c) { return Values{sketch.map(ElementwiseOp::kNeg, {c[0]})}; }) == 1);
  }
  SUBCASE("a next value made after the carried one's last use") {
    CHECK(count_for({x}, [&](const Values& c) { return Values{square_of(sketch, square_of(sketch, c[0]))}; }) == 2);
  }
  SUBCASE("a carried value that nobody reads") {
    CHECK(count_for({x}, [&](const Values& /*c*/) { return Values{square_of(sketch, x)}; }) == 1);
  }
  SUBCASE("a product of the carried value cannot be made over it") {
    CHECK(count_for({x}, [&](const Values& c) { return Values{square_of(sketch, c[0])}; }) == 2);
  }
}

// For each kernel of rank 0, how many instructions it computes.
std::vector<size_t> kernel_sizes(const Sketch& sketch, const Values& outputs, const std::vector<bool>& probed = {}) {
  const Plan plan = make_plan(sketch.scheduled(), outputs, probed);
  std::vector<size_t> sizes;
  for (const Step& step : plan.of(0).steps) {
    if (boxed_step<step::Launch>(step.action) != nullptr || boxed_step<step::TupleLaunch>(step.action) != nullptr)
      sizes.push_back(step.instructions().size());
  }
  return sizes;
}

TEST_CASE("consecutive steps over one shape become one kernel") {
  using Sizes = std::vector<size_t>;
  Sketch sketch(mesh_of({2}));
  const ValueId x = sketch.input(DType::kF32, sketch.whole(kSquare));
  const auto negated = [&](ValueId value) { return sketch.map(ElementwiseOp::kNeg, {value}); };
  const auto summed = [&](ValueId value, const Shape& to) {
    return sketch.add(op::Reduce{}, {value}, DType::kF32, sketch.whole(to));
  };
  SUBCASE("with a reduction of rows and the steps on its result, and no buffer for any of them") {
    const ValueId y = negated(x);
    const ValueId z = sketch.map(ElementwiseOp::kDiv, {y, negated(summed(y, {32, 1}))});
    CHECK(kernel_sizes(sketch, {z}) == Sizes{4});
    CHECK(planned_peak_bytes(sketch.scheduled(), {z, x})[0] == 2 * kSquareBytes);
    CHECK(planned_peak_bytes(sketch.scheduled(), {z})[0] == kSquareBytes);
  }
  SUBCASE("but not with a reduction of columns") {
    CHECK(kernel_sizes(sketch, {summed(negated(negated(x)), {1, 32})}) == Sizes{2, 1});
  }
  SUBCASE("reading a result transposed starts another") {
    CHECK(kernel_sizes(sketch, {negated(sketch.permute(negated(x), {1, 0}))}) == Sizes{1, 1});
  }
  SUBCASE("so does an exchange") {
    const ValueId terms = sketch.input(DType::kF32, sketch.all({4}, Placement::partial()));
    const ValueId y = negated(x);
    sketch.exchange(CollectiveKind::kAllReduce, terms, sketch.whole({4}));
    CHECK(kernel_sizes(sketch, {negated(y)}) == Sizes{1, 1});
  }
  SUBCASE("and a probe") {
    const ValueId y = negated(negated(x));
    const ValueId z = negated(y);
    std::vector<bool> probed(sketch.graph.size());
    probed[sketch.graph.values[y].definer] = true;
    CHECK(kernel_sizes(sketch, {z}, probed) == Sizes{2, 1});
  }
  SUBCASE("a step on a weight runs before the kernel that broadcasts it") {
    const ValueId weight = sketch.input(DType::kF32, sketch.whole({32}));
    const ValueId y = negated(x);
    CHECK(kernel_sizes(sketch, {sketch.map(ElementwiseOp::kMul, {y, negated(weight)})}) == Sizes{1, 2});
  }
  SUBCASE("steps that share no tensor stay apart") {
    const ValueId other = sketch.input(DType::kF32, sketch.whole(kSquare));
    const ValueId y = negated(negated(x));
    CHECK(kernel_sizes(sketch, {y, negated(other)}) == Sizes{2, 1});
  }
  SUBCASE("a value that a loop carries, but that nobody reads there or afterwards, is not stored") {
    const Values finals = sketch.loop(3, {x, x}, [&](ValueId, const Values& carried) {
      const ValueId y = negated(carried[0]);
      return Values{negated(y), y};
    });
    CHECK(planned_peak_bytes(sketch.scheduled(), {finals[0]})[0] == kSquareBytes);
    CHECK(planned_peak_bytes(sketch.scheduled(), finals)[0] == 2 * kSquareBytes);
  }
  SUBCASE("a kernel keeps to its limits") {
    Values all = {x};
    for (int i = 0; i < 2 * kMaxKernelOutputs; ++i) all.push_back(negated(all.back()));
    CHECK(kernel_sizes(sketch, all) == Sizes{kMaxKernelOutputs, kMaxKernelOutputs});
  }
}

TEST_CASE("contiguous data is not packed, and equal blocks are packed by one kernel") {
  for (const int dim : {0, 1}) {
    Sketch sketch(mesh_of({8}));
    const ValueId terms = sketch.input(DType::kF32, sketch.all(kSquare, Placement::partial()));
    const ValueId cut =
        sketch.exchange(CollectiveKind::kReduceScatter, terms, sketch.all(kSquare, Placement::sharded(dim)));
    CHECK(launches(sketch, {sketch.exchange(CollectiveKind::kAllGather, cut, sketch.whole(kSquare))}, 3) == 2 * dim);
  }
}

TEST_CASE("an all_reduce is in place, unless its operand is used before or after it ends") {
  Sketch sketch(mesh_of({2}));
  const ValueId terms = sketch.input(DType::kF32, sketch.all(kSquare, Placement::partial()));
  const ValueId sum = sketch.exchange(CollectiveKind::kAllReduce, terms, sketch.whole(kSquare));
  CHECK(planned_peak_bytes(sketch.scheduled(), {sum})[0] == kSquareBytes);
  CHECK(planned_peak_bytes(sketch.scheduled(), {sum, terms})[0] == 2 * kSquareBytes);
  const ValueId meanwhile = sketch.map(ElementwiseOp::kNeg, {terms});
  CHECK(planned_peak_bytes(sketch.scheduled(), {sum, meanwhile})[0] == 3 * kSquareBytes);
}

TEST_CASE("a pipeline's stage holds and does only its own") {
  Sketch sketch(mesh_of({4}));
  const ValueId x = sketch.input(DType::kF32, sketch.on(kSquare, 0));
  const ValueId weights = sketch.input(DType::kF32, sketch.on(kSquare, 2));
  const ValueId sent = sketch.exchange(CollectiveKind::kSend, x, sketch.on(kSquare, 2));
  const ValueId y = sketch.map(ElementwiseOp::kMul, {sent, weights});
  CHECK(planned_peak_bytes(sketch.scheduled(), {y}) == Bytes{kSquareBytes, 0, 2 * kSquareBytes, 0});
  CHECK(make_plan(sketch.scheduled(), {y}, {}).of(1).steps.size() == 1);
}

TEST_CASE("16,384 ranks and 100,000 instructions need one plan for each stage and size") {
  const int dp = 0;
  const int pp = 1;
  const int tp = 2;
  Sketch sketch(mesh_of({128, 16, 8}));
  const Layout rows = sketch.placed(sketch.whole({1000, 64}), dp, Placement::sharded(0));
  const auto stage = [&](int index, Placement on_tp) {
    return sketch.placed(sketch.placed(rows, pp, Placement::on(index)), tp, on_tp);
  };
  ValueId x = sketch.input(DType::kF32, stage(0, Placement::replicated()));
  constexpr int kLayersInAStage = 2100;
  for (int index = 0; index < 16; ++index) {
    const Layout whole = stage(index, Placement::replicated());
    const Layout partial = stage(index, Placement::partial());
    if (index > 0) x = sketch.bucket({CollectiveKind::kSend, only_axis(pp)}, {x}, {whole})[0];
    for (int layer = 0; layer < kLayersInAStage; ++layer) {
      x = sketch.add(op::View{}, {sketch.map(ElementwiseOp::kTanh, {x})}, DType::kF32, partial);
      x = sketch.bucket({CollectiveKind::kAllReduce, only_axis(tp)}, {x}, {whole})[0];
    }
  }
  REQUIRE(sketch.graph.instructions.size() > 100'000);
  // 1,000 rows over 128 are blocks of 8, and then three empty ones.
  CHECK(make_plan(sketch.scheduled(), {x}, {}).classes.size() == 16 * 2);
  const Bytes peaks = planned_peak_bytes(sketch.scheduled(), {x});
  CHECK(peaks.front() == 8 * 64 * 4);
  CHECK(peaks.back() == 0);
  int64_t bytes = 0;
  for (const TrafficRow& row : count_traffic(sketch.graph)) bytes += row.bytes;
  CHECK(bytes == int64_t{1000} * 64 * 4 * (15 * 8 + 16 * kLayersInAStage * 2 * 7));
}

TEST_CASE("a step's row sums its executions and its tensors") {
  Sketch sketch(mesh_of({4}));
  const ValueId a = sketch.input(DType::kF32, sketch.all({10}, Placement::partial()));
  const ValueId b = sketch.input(DType::kBF16, sketch.all({3}, Placement::partial()));
  const auto sum_both = [&] {
    return sketch.graph
        .values[sketch.bucket({CollectiveKind::kAllReduce, 1}, {a, b}, {sketch.whole({10}), sketch.whole({3})})[0]]
        .definer;
  };
  const int first = sum_both();
  int again = 0;
  int backward = 0;
  sketch.loop(5, {}, [&](ValueId, const Values&) {
    backward = sum_both();
    return sketch.loop(2, {}, [&](ValueId, const Values&) {
      again = sum_both();
      return Values{};
    });
  });
  sketch.graph.locations[again] = sketch.graph.locations[backward] = sketch.graph.locations[first];
  sketch.graph.locations[backward].backward = true;

  const std::vector<TrafficRow> rows = count_traffic(sketch.graph);
  REQUIRE(rows.size() == 2);
  CHECK(rows[0].instructions == std::vector{first, again});
  CHECK(rows[0].calls == 11);
  CHECK(rows[0].bytes == 11 * 2 * 3 * 46);
  CHECK(rows[0].tensors == decltype(TrafficRow::tensors){{"v0", 11 * 2 * 3 * 40}, {"v1", 11 * 2 * 3 * 6}});
  CHECK(rows[1].backward);
  CHECK(rows[1].calls == 5);
}

TEST_CASE("sizes beyond 64 bits read as the largest") {
  for (const Shape& shape : std::vector<Shape>{{int64_t{1} << 40, int64_t{1} << 40}, {int64_t{1} << 59}}) {
    Sketch sketch(mesh_of({4}));
    const ValueId x = sketch.input(DType::kF64, sketch.on(shape, 0));
    const ValueId y = sketch.exchange(CollectiveKind::kBroadcast, x, sketch.whole(shape));
    CHECK(planned_peak_bytes(sketch.scheduled(), {y})[0] == INT64_MAX);
    CHECK(count_traffic(sketch.graph)[0].bytes == INT64_MAX);
  }
}

}  // namespace
}  // namespace spmdrun
