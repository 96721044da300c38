// Primitives that reduce or contract dimensions.
#include <algorithm>
#include <utility>

#include "ops/primitives/align.h"
#include "ops/primitives/primitives.h"

namespace spmdrun {
namespace {

ValueRef reduce_to(const ValueRef& x, ReduceOp op, std::vector<Dim> dims) {
  Linearity linearity = op == ReduceOp::kMax ? Linearity::kMax : Linearity::kMin;
  if (op == ReduceOp::kSum) linearity = Linearity::kSum;
  const Aligned aligned = align(x.builder(), {{x, consecutive(x.ndim())}}, linearity);
  return x.builder().emit(op::Reduce{op}, {x}, {x.dtype(), aligned.result(std::move(dims), op)});
}

}  // namespace

ValueRef reduce(const ValueRef& x, ReduceOp op, const std::vector<int>& dims) {
  std::vector<Dim> kept = x.layout().dims;
  for (const int d : dims) kept[d] = 1;
  return reduce_to(x, op, std::move(kept));
}

ValueRef sum_to(const ValueRef& x, const std::vector<Dim>& dims) {
  const int leading = x.ndim() - static_cast<int>(dims.size());
  std::vector<Dim> padded(leading, Dim(1));
  padded.insert(padded.end(), dims.begin(), dims.end());
  const auto is_same = [&](const Dim& a, const Dim& b) { return a.equals(x.builder().mesh(), b); };
  const bool has_nothing_to_sum = std::equal(padded.begin(), padded.end(), x.layout().dims.begin(), is_same);
  return squeeze(has_nothing_to_sum ? x : reduce_to(x, ReduceOp::kSum, std::move(padded)), consecutive(leading));
}

ValueRef contract(const ValueRef& a, const ValueRef& b, const op::DotGeneral& letters) {
  const std::string all = letters.a + letters.b;
  const auto factors = [&](const std::string& some) {
    std::vector<int> numbers;
    for (const char letter : some) numbers.push_back(static_cast<int>(all.find(letter)));
    return numbers;
  };
  const Aligned aligned = align(a.builder(), {{a, factors(letters.a)}, {b, factors(letters.b)}}, Linearity::kProduct);
  std::vector<Dim> dims;
  for (const int factor : factors(letters.out)) dims.push_back(aligned.factors[factor]);
  return a.builder().emit(letters, aligned.operands, {a.dtype(), aligned.result(std::move(dims))});
}

}  // namespace spmdrun
