#include "interpreter/verify/error_bounds.h"

#include <algorithm>
#include <cmath>

#include "interpreter/verify/plain/compute.h"
#include "interpreter/verify/rounding.h"
#include "ops/primitives/rules.h"

namespace spmdrun::verification {
namespace {

using plain::Cell;
using plain::Cells;
using plain::least_normal;
using plain::Operands;
using plain::PerRankTensor;
using plain::rounded;

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// Rounding is monotonic, so this allows for the result's own rounding, underflow and overflow.
bool rounds_within(double got, double exact, double error, DType dtype) {
  if (!std::isfinite(exact)) return same(got, exact);
  return rounded(dtype, exact - error) <= got && got <= rounded(dtype, exact + error);
}

std::optional<BoundViolation> violation_of_formula(const op::Elementwise& map, const plain::Work& work,
                                                   const Cells& got) {
  const plain::ElementwiseOperand first(work, 0, true);
  const plain::ElementwiseOperand second(work, 1, true);
  const plain::ElementwiseOperand third(work, 2, true);
  const DType dtype = work.result().dtype;
  const bool is_single = map.arithmetic == DType::kF32;
  for (int64_t i = 0; i < std::ssize(got); ++i) {
    const auto in = [&](auto zero) {
      using T = decltype(zero);
      return apply<T>(map.formula, static_cast<T>(first[i].real), static_cast<T>(second[i].real),
                      static_cast<T>(third[i].real));
    };
    const double usual = is_single ? in(0.0F) : in(0.0);
    if (!is_float(dtype)) {
      if (got[i].integer == plain::truncated(dtype, usual)) continue;
      return BoundViolation{0, work.rank, i, static_cast<double>(got[i].integer), usual};
    }
    if (same(got[i].real, rounded(dtype, usual))) continue;
    const double a = rounded(map.arithmetic, first[i].real);
    const double exact =
        apply(map.formula, a, rounded(map.arithmetic, second[i].real), rounded(map.arithmetic, third[i].real));
    if (!rounds_within(got[i].real, exact, formula_error(map.formula, map.arithmetic, a, exact), dtype)) {
      return BoundViolation{0, work.rank, i, got[i].real, exact};
    }
  }
  return std::nullopt;
}

// The first-order bound of floating-point summation: in any order, n terms are off by at most n roundoffs of the sum of
// their magnitudes.
struct SumBound {
  DType dtype;
  DType running;  // what the running total is rounded to
  double terms;

  bool allows(double got, double exact, double magnitude) const {
    // The evaluator's own sum may be off in the same way.
    const double error =
        terms * ((unit_roundoff(running) + unit_roundoff(DType::kF64)) * magnitude + least_normal(running));
    const bool may_overflow = !std::isfinite(rounded(running, magnitude + error));
    return (may_overflow && !std::isfinite(got)) || rounds_within(got, exact, error, dtype);
  }
};

class ResultChecker {
 public:
  ResultChecker(const Graph& graph, const Instruction& instruction, const Operands& operands)
      : graph_(graph),
        instruction_(instruction),
        operands_(operands),
        exact_(plain::compute(graph, instruction, operands)),
        is_sum_(is_float_sum(graph, instruction)) {}

  std::optional<BoundViolation> violation_in(size_t result, const PerRankTensor& got) {
    const DType dtype = graph_.type(instruction_.results[result]).dtype;
    for (int rank = 0; rank < std::ssize(got); ++rank) {
      const PerRankTensor& exact = exact_[result];
      if (!exact[rank] || (rank > 0 && got[rank] == got[rank - 1] && exact[rank] == exact[rank - 1])) continue;
      std::optional<SumBound> bound;
      for (int64_t i = 0; i < std::ssize(*exact[rank]); ++i) {
        const Cell a = (*got[rank])[i];
        const Cell b = (*exact[rank])[i];
        if (a.integer == b.integer || (is_float(dtype) && same(a.real, rounded(dtype, b.real)))) continue;
        if (is_float(dtype) && is_sum_) {
          if (!bound) bound = bound_of(dtype, rank);
          if (bound->allows(a.real, b.real, (*magnitudes_[result][rank])[i].real)) continue;
        }
        return BoundViolation{result, rank, i, plain::real_of(a, is_float(dtype)), plain::real_of(b, is_float(dtype))};
      }
    }
    return std::nullopt;
  }

 private:
  SumBound bound_of(DType dtype, int rank) {
    if (magnitudes_.empty()) magnitudes_ = magnitudes_of_terms(graph_, instruction_, operands_);
    const auto terms = static_cast<double>(max_term_count(graph_, instruction_, operands_, rank));
    // The last rounding is allowed for separately.
    if (traits_of(instruction_.op).has(OpTraits::kSumsInOwnType)) return {dtype, dtype, terms - 1};
    return {dtype, arithmetic_type(dtype), terms + 1};
  }

  const Graph& graph_;
  const Instruction& instruction_;
  const Operands& operands_;
  std::vector<PerRankTensor> exact_;
  std::vector<PerRankTensor> magnitudes_;
  bool is_sum_;
};

}  // namespace

std::optional<BoundViolation> find_violation(const Graph& graph, const Instruction& instruction,
                                             const Operands& operands, const std::vector<PerRankTensor>& results) {
  const auto* map = std::get_if<op::Elementwise>(&instruction.op);
  if (map != nullptr && is_float(map->arithmetic)) {
    Operands all = operands;
    all.push_back(results.data());
    for (int rank = 0; rank < graph.mesh.ranks(); ++rank) {
      if (!results[0][rank] || plain::find_twin(graph.mesh, graph.layout(instruction.results[0]), all, rank) >= 0)
        continue;
      if (auto violation = violation_of_formula(*map, {graph, instruction, operands, rank}, *results[0][rank]))
        return violation;
    }
    return std::nullopt;
  }
  ResultChecker checker(graph, instruction, operands);
  for (size_t result = 0; result < results.size(); ++result) {
    if (auto violation = checker.violation_in(result, results[result])) return violation;
  }
  return std::nullopt;
}

}  // namespace spmdrun::verification
