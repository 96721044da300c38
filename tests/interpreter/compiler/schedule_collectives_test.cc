#include "interpreter/compiler/schedule_collectives.h"

#include <doctest/doctest.h>

#include <functional>
#include <stdexcept>

#include "interpreter/compiler/plan.h"
#include "ops/ir/verifier.h"
#include "support/diagnostic.h"
#include "tests/interpreter/runtime/sketch.h"

namespace spmdrun {
namespace {

struct TwoRanks : Sketch {
  TwoRanks() : Sketch(mesh_of({2})) {}

  int at(ValueId value) const { return graph.values[value].definer; }
  ValueId sum() { return exchange(CollectiveKind::kAllReduce, terms, whole(shape)); }
  ValueId negated(ValueId value) { return map(ElementwiseOp::kNeg, {value}); }
  // Returns the For.
  int loop_of(const std::function<void()>& body) {
    const int begin = graph.size();
    loop(3, {}, [&](ValueId /*index*/, const std::vector<ValueId>& /*carried*/) {
      body();
      return std::vector<ValueId>();
    });
    return begin;
  }

  // The point before which the rank ends the exchange that has this first result.
  ProgramPoint end_of(ValueId result, int rank = 0) const {
    for (const auto& [start, before] : scheduled().schedule.of(rank)) {
      if (graph.instructions[start.instruction].results[start.operand] == result) return before;
    }
    return {-1};
  }

  const Shape shape = {16, 32};
  const ValueId terms = input(DType::kF32, all(shape, Placement::partial()));
};

TEST_CASE_FIXTURE(TwoRanks, "an exchange ends at the first instruction that reads its result") {
  const ValueId total = sum();
  probe(total);
  negated(terms);
  SUBCASE("views do not read") {
    const ValueId flipped = permute(add(op::View{}, {total}, DType::kF32, whole({32, 16})), {1, 0});
    const ValueId reader = negated(add(op::View{}, {flipped}, DType::kF32, whole(shape)));
    CHECK(end_of(total).instruction == at(reader));
  }
  SUBCASE("but a reshape of a transpose copies") {
    const ValueId flat = add(op::View{}, {permute(total, {1, 0})}, DType::kF32, whole({512}));
    CHECK(end_of(total).instruction == at(flat));
  }
  SUBCASE("unless strides can express it") {
    const ValueId split = add(op::View{}, {permute(total, {1, 0})}, DType::kF32, whole({32, 4, 4}));
    const ValueId reader = negated(split);
    CHECK(end_of(total).instruction == at(reader));
  }
  SUBCASE("a concatenation copies its earlier operands first") {
    const ValueId joined = add(op::Concat{}, {input(DType::kF32, whole(shape)), total}, DType::kF32, whole({32, 32}));
    CHECK(end_of(total) == ProgramPoint{at(joined), 1});
    CHECK_NOTHROW(make_plan(graph, {joined}, {}));
  }
  SUBCASE("unless the transpose moves only a dimension of size 1") {
    const ValueId flipped = permute(add(op::View{}, {total}, DType::kF32, whole({1, 16, 32})), {1, 0, 2});
    const ValueId reader = negated(add(op::View{}, {flipped}, DType::kF32, whole(shape)));
    CHECK(end_of(total).instruction == at(reader));
  }
  SUBCASE("a concat reads its operands one by one") {
    const ValueId second = sum();
    const ValueId both = add(op::Concat{0}, {total, second}, DType::kF32, whole({32, 32}));
    CHECK(end_of(total) == ProgramPoint{at(both), 0});
    CHECK(end_of(second) == ProgramPoint{at(both), 1});
  }
  SUBCASE("or else at the end") { CHECK(end_of(total).instruction == graph.size()); }
}

// If the reshape ended the second scatter, the first would keep `x` while the third has both of its buffers.
TEST_CASE("a reshape that needs no copy does not raise the peak of memory") {
  Sketch sketch(mesh_of({2}));
  const auto view = [&](ValueId value, const Layout& layout) {
    return sketch.add(op::View{}, {value}, DType::kF32, layout);
  };
  const auto scatter = [&](ValueId value, const Shape& sizes, int dim) {
    return sketch.exchange(CollectiveKind::kScatter, value, sketch.all(sizes, Placement::sharded(dim)));
  };
  const ValueId x = sketch.input(DType::kF32, sketch.on({2, 4}, 0));
  const ValueId rows = scatter(view(x, sketch.on({8}, 0)), {8}, 0);
  const ValueId packed = view(sketch.permute(view(x, sketch.on({2, 2, 2}, 0)), {1, 0, 2}), sketch.on({8}, 0));
  const ValueId blocks = view(scatter(packed, {8}, 0), sketch.all({2, 2, 2}, Placement::sharded(0)));
  const ValueId by_hand = view(sketch.permute(blocks, {1, 0, 2}), sketch.all({2, 4}, Placement::sharded(1)));
  const ValueId columns = scatter(x, {2, 4}, 1);
  CHECK(planned_peak_bytes(sketch.scheduled(), {rows, packed, by_hand, columns})[0] == 128);
}

TEST_CASE_FIXTURE(TwoRanks, "a sender waits only when it starts its third exchange, and its receiver at each use") {
  const ValueId x = input(DType::kF32, on(shape, 0));
  std::vector<ValueId> sent;
  std::vector<ValueId> readers;
  for (int batch = 0; batch < 3; ++batch) {
    sent.push_back(exchange(CollectiveKind::kSend, x, on(shape, 1)));
    readers.push_back(negated(sent.back()));
  }
  CHECK(end_of(sent[0], 0).instruction == at(sent[2]));
  CHECK(end_of(sent[0], 1).instruction == at(readers[0]));
}

TEST_CASE_FIXTURE(TwoRanks, "each type in a bucket is an exchange with an end of its own") {
  std::vector<ValueId> operands = {terms, terms};
  for (const DType dtype : {DType::kI32, DType::kF64}) operands.push_back(input(dtype, graph.layout(terms)));
  const std::vector<ValueId> sums = bucket({CollectiveKind::kAllReduce, 1}, operands, {4, whole(shape)});
  const ValueId reader = negated(sums[3]);
  CHECK(end_of(sums[0]) == ProgramPoint{at(sums[0]), 3});
  CHECK(end_of(sums[3]).instruction == at(reader));
  CHECK(end_of(sums[2]).instruction == graph.size());
}

TEST_CASE_FIXTURE(TwoRanks, "an exchange ends in the region where it starts") {
  const ValueId total = sum();
  SUBCASE("after a loop that has no use for it") {
    loop_of([&] { negated(terms); });
    const ValueId reader = negated(total);
    CHECK(end_of(total).instruction == at(reader));
  }
  SUBCASE("before the outermost loop that reads it") {
    const int outer = loop_of([&] { loop_of([&] { negated(permute(total, {1, 0})); }); });
    CHECK(end_of(total).instruction == outer);
  }
  SUBCASE("before a loop with exchanges, which end with their iteration") {
    ValueId inner = kNoValue;
    const int begin = loop_of([&] { inner = sum(); });
    CHECK(end_of(total).instruction == begin);
    CHECK(end_of(inner).instruction == graph.size() - 1);
  }
}

TEST_CASE("an exchange beside a loop needs the same memory whether or not the loop is unrolled") {
  const auto peak = [](const std::function<ValueId(TwoRanks&, ValueId)>& steps) {
    TwoRanks ranks;
    const ValueId x = ranks.input(DType::kF32, ranks.whole(ranks.shape));
    const ValueId part =
        ranks.exchange(CollectiveKind::kReduceScatter, ranks.terms, ranks.all(ranks.shape, Placement::sharded(0)));
    const ValueId y = steps(ranks, x);
    return planned_peak_bytes(ranks.scheduled(), {part, y});
  };
  const auto step = [](TwoRanks& ranks, ValueId x) {
    return ranks.permute(ranks.negated(ranks.permute(x, {1, 0})), {1, 0});
  };
  const auto twice = [&](TwoRanks& ranks, ValueId x) { return ranks.negated(step(ranks, x)); };
  CHECK(peak([&](TwoRanks& ranks, ValueId x) { return twice(ranks, twice(ranks, x)); }) ==
        peak([&](TwoRanks& ranks, ValueId x) {
          return ranks.loop(2, {x},
                            [&](ValueId, const auto& carried) { return std::vector{twice(ranks, carried[0])}; })[0];
        }));
}

TEST_CASE_FIXTURE(TwoRanks, "a wrong schedule is an internal error, and never a wrong result") {
  const ValueId total = sum();
  const ValueId reader = negated(total);
  const int begin = loop_of([&] { negated(terms); });
  CHECK_THROWS_AS(make_plan(graph, {reader}, {}), std::logic_error);
  schedule_collectives(graph);
  graph.schedule.classes[0][0].before = {graph.size()};
  CHECK_THROWS_AS(make_plan(graph, {reader}, {}), std::logic_error);
  graph.schedule.classes[0][0].before = {begin + 1};
  CHECK_THROWS_AS(verify_graph(graph), Failure);
}

}  // namespace
}  // namespace spmdrun
