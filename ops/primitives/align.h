// The placement rule that all maths shares. An operation says which dimensions of its operands correspond and what it
// is linear in; the result's placement, the local cuts and every refusal follow from that.
#pragma once

#include <cstdint>
#include <vector>

#include "ops/ir/builder.h"

namespace spmdrun {

// Which partial values pass through.
enum class Linearity : uint8_t {
  kNone,
  kProduct,   // a sum, in one operand at a time
  kSum,       // sums, in all the linear operands at once
  kMax,       // partial(max)
  kMin,       // partial(min)
  kRearrange  // any kind, in all the linear operands at once
};

// Whether a dimension of size 1 stretches to match the others.
enum class Broadcast : uint8_t { kNo, kYes };

constexpr int kOwnDimension = -1;

struct Operand {
  ValueRef value;
  std::vector<int> factors;  // dimensions with the same factor correspond, as an einsum's letters do
  bool is_linear = true;
};

struct Aligned {
  std::vector<ValueRef> operands;  // cut to match
  std::vector<Dim> factors;
  std::vector<Placement> placements;

  // The result that has these dimensions. An axis that cuts only factors that are not among them leaves it partial.
  Layout result(std::vector<Dim> dims, ReduceOp op = ReduceOp::kSum) const;
};

Aligned align(Builder& builder, std::vector<Operand> operands, Linearity linearity,
              Broadcast broadcast = Broadcast::kNo);

// first, first + 1, ...: `count` of them.
std::vector<int> consecutive(int count, int first = 0);

// items[positions[0]], items[positions[1]], ...
template <class T>
std::vector<T> items_at(const std::vector<T>& items, const std::vector<int>& positions) {
  std::vector<T> chosen(positions.size());
  for (size_t i = 0; i < positions.size(); ++i) chosen[i] = items[positions[i]];
  return chosen;
}

// Refuses an `x` whose dimension `dim` is sharded.
void require_whole(const ValueRef& x, int dim);
// Refuses an `x` that is partial.
void require_complete(const ValueRef& x);

}  // namespace spmdrun
