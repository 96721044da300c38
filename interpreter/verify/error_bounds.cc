#include "interpreter/verify/error_bounds.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "interpreter/verify/plain/compute.h"
#include "interpreter/verify/rounding.h"
#include "ops/ir/arithmetic.h"

namespace spmdrun::verification {
namespace {

using plain::Cell;
using plain::Cells;
using plain::Operands;
using plain::PerRankTensor;
using plain::rounded;

// In roundoffs, of which an ulp is one or two. CUDA's worst function among ours, erfc, is within 5 ulps.
constexpr double kLibraryError = 16;
constexpr double kArithmeticError = 4;

bool same(double a, double b) { return a == b || (std::isnan(a) && std::isnan(b)); }

// A machine may flush what is smaller to zero.
double least_normal(DType dtype) {
  return dtype == DType::kF64 ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min();
}

// Rounding is monotonic, so this allows for the result's own rounding, underflow and overflow.
bool rounds_within(double got, double exact, double error, DType dtype) {
  if (!std::isfinite(exact)) return same(got, exact);
  return rounded(dtype, exact - error) <= got && got <= rounded(dtype, exact + error);
}

// How far from `exact` the formula may land when it is computed in `arithmetic` from the operand `a`.
double formula_error(ElementwiseOp formula, DType arithmetic, double a, double exact) {
  const double unit = unit_roundoff(arithmetic);
  const double size = std::fabs(exact);
  const double reach = std::min(std::fabs(a), 16.0);
  // An exponential inside a formula may overflow where the result is merely tiny.
  const auto library = [&](double scale) { return kLibraryError * unit * scale + 0x1p20 * least_normal(arithmetic); };
  switch (formula) {
    case ElementwiseOp::kAdd:
    case ElementwiseOp::kSub:
    case ElementwiseOp::kMul:
    case ElementwiseOp::kDiv:
    case ElementwiseOp::kMod:
    case ElementwiseOp::kSqrt:
      return kArithmeticError * unit * size + least_normal(arithmetic);
    case ElementwiseOp::kRsqrt:
    case ElementwiseOp::kLog:
    case ElementwiseOp::kExp:
    case ElementwiseOp::kTanh:
    case ElementwiseOp::kSigmoid:
    case ElementwiseOp::kSilu:
      return library(size);
    case ElementwiseOp::kSin:
    case ElementwiseOp::kCos:
      return library(size + std::min(reach, 1.0) / 8);
    case ElementwiseOp::kPow:
      return library(size > 0 ? size * (1 + std::fabs(std::log(size)) / 4) : 0);
    case ElementwiseOp::kGelu:
    case ElementwiseOp::kGeluTanh:
      return library(size + reach);
    case ElementwiseOp::kGeluSlope:
      return library(1);
    case ElementwiseOp::kGeluTanhSlope:
      return library(1 + reach * reach * reach / 16);
    default:
      return 0;
  }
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

// In any order, n terms are off by at most n roundoffs of the sum of their magnitudes.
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

class Inspection {
 public:
  Inspection(const Graph& graph, const Instruction& instruction, const Operands& operands)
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
    const auto terms = static_cast<double>(term_count(graph_, instruction_, operands_, rank));
    // These may keep their running total in the result's own type. The last rounding is allowed for separately.
    if (std::holds_alternative<op::Collective>(instruction_.op) ||
        std::holds_alternative<op::ScatterAdd>(instruction_.op)) {
      return {dtype, dtype, terms - 1};
    }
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
  Inspection inspection(graph, instruction, operands);
  for (size_t result = 0; result < results.size(); ++result) {
    if (auto violation = inspection.violation_in(result, results[result])) return violation;
  }
  return std::nullopt;
}

}  // namespace spmdrun::verification
