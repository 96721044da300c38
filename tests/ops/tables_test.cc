// Holds each row of the tables in ops/ir against what the code does, so that a new row is tested too.
#include <doctest/doctest.h>

#include <cmath>
#include <set>
#include <string_view>

#include "ops/ir/element.h"
#include "ops/ir/kernels.h"
#include "ops/ir/op.h"

namespace spmdrun {
namespace {

TEST_CASE("an element type stores what its row says") {
  for (const DTypeInfo& row : kDTypes) {
    const DType type = row.type;
    CAPTURE(static_cast<int>(type));
    CHECK(visit_dtype(type, [](auto constant) { return sizeof(Storage<constant.value>); }) == row.bytes);
    for (const std::string_view name : row.names) CHECK((name.empty() || dtype_named(name) == type));
    if (is_float(type)) {
      CHECK(as_stored(type, 1 + 2 * unit_roundoff(type)) > 1);
      CHECK(as_stored(type, 1 + unit_roundoff(type)) == 1);
      CHECK(as_stored(type, row.largest) == row.largest);
      const double beyond = row.largest * (1 + 2 * unit_roundoff(type));
      CHECK(as_stored(type, beyond) == (saturates(type) ? row.largest : INFINITY));
      CHECK(!overflows(row.largest, type));
      CHECK(overflows(beyond, type) == std::isfinite(beyond));
      continue;
    }
    CHECK(as_stored(type, row.max_integer()) == row.max_integer());
    CHECK(as_stored(type, row.min_integer()) == row.min_integer());
    if (is_integer(type) && row.bytes < 8) CHECK(as_stored(type, row.max_integer() + 1) == row.min_integer());
  }
  CHECK(!dtype_named(""));
  CHECK(signed_type_wider_than(2) == DType::kI32);
  CHECK(signed_type_wider_than(8) == DType::kI64);
}

TEST_CASE("a formula has the traits that its row claims") {
  for (const ElementwiseInfo& row : kElementwiseOps) {
    CAPTURE(static_cast<int>(row.op));
    const auto f = [&](double a, double b) {
      return row.operands == 3 ? apply(row.op, 1.0, a, b) : apply(row.op, a, b);
    };
    CHECK(operand_count(row.op) == row.operands);
    if (row.operands == 1) CHECK(f(0.3, 1) == f(0.3, 2));
    if (row.has(ElementwiseInfo::kLinear)) CHECK(f(3, 5) + f(-7, 2) == f(-4, 7));
    if (row.has(ElementwiseInfo::kProduct)) CHECK(f(3, 4) + f(-7, 4) == f(-4, 4));
    CHECK(row.has(ElementwiseInfo::kPole) == (std::isinf(f(0, -1)) || std::isinf(f(1, 0))));
    const bool is_flat = f(1.3, 0.9) == f(1.31, 0.92) && f(0.9, 1.3) == f(0.92, 1.31);
    CHECK(is_flat == (row.kind == ElementwiseInfo::kStep || row.kind == ElementwiseInfo::kComparison));
    const bool f32_is_exact = apply(row.op, 1.3F, 0.7F, 0.1F) == apply<double>(row.op, 1.3F, 0.7F, 0.1F);
    CHECK((f32_is_exact || can_round(row.op)));
  }
}

TEST_CASE("ops have distinct names, and only sums count as sums") {
  std::set<std::string_view> names;
  [&]<class... Ops>(const std::variant<Ops...>& /*any*/) { (names.insert(Ops::kTraits.name), ...); }(Op());
  CHECK(names.size() == std::variant_size_v<Op>);
  CHECK(is_sum(op::Reduce{ReduceOp::kSum}));
  CHECK(!is_sum(op::Reduce{ReduceOp::kMax}));
  CHECK(is_sum(op::Collective{CollectiveKind::kReduceScatter}));
  CHECK(!is_sum(op::Collective{CollectiveKind::kAllGather}));
  CHECK(!is_sum(op::Collective{CollectiveKind::kAllReduce, 0, ReduceOp::kMin}));
}

TEST_CASE("kernels are equal only if their numbers have the same bits") {
  const auto adding = [](double number) {
    return Kernel(ElementwiseKernel{.formula = ElementwiseOp::kAdd, .operands = {{}, {.real = number}}});
  };
  CHECK(adding(NAN) == adding(NAN));
  CHECK(adding(0.0) != adding(-0.0));
  CHECK(Kernel(TakeKernel{}) != Kernel(ScatterAddKernel{}));
  CHECK(Kernel(TakeKernel{}) != Kernel(TakeKernel{{.limit = 1}}));
}

}  // namespace
}  // namespace spmdrun
