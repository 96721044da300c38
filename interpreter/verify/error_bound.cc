#include "interpreter/verify/error_bound.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "interpreter/verify/compare/comparand.h"
#include "interpreter/verify/dataflow.h"
#include "interpreter/verify/evaluator.h"
#include "interpreter/verify/rounding.h"
#include "ops/ir/element.h"
#include "ops/primitives/attention_rounding.h"
#include "ops/primitives/rules.h"

namespace spmdrun::verification {
namespace {

using eval::first_where;
using eval::least_normal;
using eval::rounded;

// Rounding is monotonic, so this allows for the result's own rounding, underflow and overflow.
bool rounds_within(double got, double exact, double error, DType dtype) {
  if (!std::isfinite(exact)) return equal_or_both_nan(got, exact);
  return std::fabs(got - exact) < error ||
         (rounded(dtype, exact - error) <= got && got <= rounded(dtype, exact + error));
}

// The first in a chunk of one rank's result.
std::optional<BoundViolation> violation_in_chunk(const op::Elementwise& map, const eval::Work& work,
                                                 const eval::Chunk& chunk, const Cell* got) {
  const auto [first, second, third] = chunk.operands;
  const DType dtype = work.result().dtype;
  std::array<double, eval::Chunk::kMaxCount> usual;
  for (int64_t i = 0; i < chunk.count; ++i) {
    usual[i] = map.arithmetic == DType::kF32
                   ? apply(map.formula, static_cast<float>(first[i].real), static_cast<float>(second[i].real),
                           static_cast<float>(third[i].real))
                   : apply(map.formula, first[i].real, second[i].real, third[i].real);
  }
  eval::round_all(dtype, Range::kOfTheType, {usual.data(), usual.data() + chunk.count});
  for (int64_t i = 0; i < chunk.count; ++i) {
    if (!is_float(dtype)) {
      if (got[i].integer == eval::truncated(dtype, usual[i])) continue;
      return BoundViolation{0, work.rank, chunk.begin + i, static_cast<double>(got[i].integer), usual[i]};
    }
    if (equal_or_both_nan(got[i].real, usual[i])) continue;
    const double a = rounded(map.arithmetic, first[i].real);
    const double exact =
        apply(map.formula, a, rounded(map.arithmetic, second[i].real), rounded(map.arithmetic, third[i].real));
    if (!rounds_within(got[i].real, exact, formula_error(map.formula, map.arithmetic, a, exact), dtype))
      return BoundViolation{0, work.rank, chunk.begin + i, got[i].real, exact};
  }
  return std::nullopt;
}

std::optional<BoundViolation> violation_of_formula(const op::Elementwise& map, const eval::Work& work,
                                                   const Cells& got) {
  std::mutex mutex;
  std::optional<BoundViolation> earliest;
  for_each_chunk(work, DType::kF64, [&](const eval::Chunk& chunk) {
    const std::optional<BoundViolation> found = violation_in_chunk(map, work, chunk, &got[chunk.begin]);
    if (!found) return;
    const std::lock_guard lock(mutex);
    if (!earliest || found->element < earliest->element) earliest = found;
  });
  return earliest;
}

std::optional<BoundViolation> violation_of_attention(const eval::Work& work,
                                                     const std::vector<PerRankTensor>& results) {
  const eval::AttentionBounds bounds = attention_bounds(work);
  const DType dtype = work.result().dtype;
  for (size_t k = 0; k < results.size(); ++k) {
    const Cells& got = *results[k][work.rank];
    const Cells& centres = bounds.centres[k];
    const std::optional<int64_t> wrong = first_where(std::ssize(got), [&](int64_t i) {
      if (bounds.may_be_non_finite && !std::isfinite(got[i].real)) return false;
      return !rounds_within(got[i].real, centres[i].real, bounds.radii[k][i].real, dtype);
    });
    if (wrong) return BoundViolation{k, work.rank, *wrong, got[*wrong].real, centres[*wrong].real};
  }
  return std::nullopt;
}

// The first-order bound of floating-point summation: in any order, n terms are off by at most n roundoffs of the sum of
// their magnitudes.
class SumBound {
 public:
  SumBound(const eval::Work& sum, size_t result) : dtype_(sum.graph.type(sum.instruction.results[result]).dtype) {
    const bool in_own_type = traits_of(sum.instruction.op).has(OpTraits::kSumsInOwnType);
    running_ = in_own_type ? dtype_ : arithmetic_type(dtype_);
    // The last rounding is allowed for separately.
    const double roundings = max_term_count(sum, result) + (in_own_type ? -1 : 1);
    // The evaluator's own sum may be off in the same way.
    relative_ = roundings * (unit_roundoff(running_) + unit_roundoff(DType::kF64));
    absolute_ = roundings * least_normal(running_);
  }

  // If it holds for one `magnitude`, it holds for any larger one.
  bool holds(double got, double exact, double magnitude) const {
    const double error = relative_ * magnitude + absolute_;
    // A running total that saturates leaves no trace, and later terms can take it anywhere.
    if (saturates(running_) && overflows(magnitude + error, running_)) return true;
    return rounds_within(got, exact, error, dtype_) ||
           (!std::isfinite(got) && !std::isfinite(rounded(running_, magnitude + error)));
  }

 private:
  DType dtype_;
  DType running_;  // what the running total is rounded to
  double relative_;
  double absolute_;
};

// What magnitudes_of_terms() gives for one instruction. It holds those of only one rank at a time, if it can.
class TermMagnitudes {
 public:
  Piece of(const eval::Work& sum, size_t result) {
    if (!eval::is_computed_by_piece(sum.instruction)) {
      if (results_.empty()) results_ = magnitudes_of_terms(sum.graph, sum.instruction, sum.operands);
      return results_[result][sum.rank];
    }
    if (terms_.empty()) terms_.assign(sum.operands.size(), PerRankTensor(sum.graph.mesh.ranks()));
    Operands operands = sum.operands;
    for (size_t k = 0; k < operands.size(); ++k) {
      if (!is_float(sum.dtype(k))) continue;
      Cells cells = sum.cells(k);
      for (Cell& cell : cells) cell.real = std::fabs(cell.real);
      terms_[k][sum.rank] = eval::share(std::move(cells));
      operands[k] = &terms_[k];
    }
    Piece piece = eval::share(eval::compute_piece({sum.graph, sum.instruction, operands, sum.rank}));
    for (PerRankTensor& term : terms_) term[sum.rank] = nullptr;
    return piece;
  }

 private:
  std::vector<PerRankTensor> results_;
  std::vector<PerRankTensor> terms_;
};

// The result must be the exact one rounded to its type, unless it is a sum of floats.
std::optional<int64_t> first_wrong_element(const eval::Work& work, size_t result, const Cells& got, const Cells& exact,
                                           TermMagnitudes& magnitudes) {
  const DType dtype = work.graph.type(work.instruction.results[result]).dtype;
  const bool is_real = is_float(dtype);
  const auto differs = [&](int64_t i) {
    return got[i].integer != exact[i].integer &&
           !(is_real && equal_or_both_nan(got[i].real, rounded(dtype, exact[i].real)));
  };
  const std::optional<int64_t> first = first_where(std::ssize(exact), differs);
  if (!first || !is_real || !is_float_sum(work.graph, work.instruction)) return first;

  const SumBound bound(work, result);
  const auto first_beyond = [&](const Cells& sizes) {
    return first_where(std::ssize(exact), [&](int64_t i) {
      return !bound.holds(got[i].real, exact[i].real, sizes[i].real) && differs(i);
    });
  };
  if (const auto* product = std::get_if<op::DotGeneral>(&work.instruction.op)) {
    const std::optional<Cells> at_least = magnitudes_of_first_terms(*product, work);
    if (at_least && !first_beyond(*at_least)) return std::nullopt;
  }
  return first_beyond(*magnitudes.of(work, result));
}

std::optional<BoundViolation> violation_in_piece(const eval::Work& work, size_t result, const Cells& got,
                                                 const Cells& exact, TermMagnitudes& magnitudes) {
  const std::optional<int64_t> i = first_wrong_element(work, result, got, exact, magnitudes);
  if (!i) return std::nullopt;
  const bool is_real = is_float(work.graph.type(work.instruction.results[result]).dtype);
  return BoundViolation{result, work.rank, *i, real_of(got[*i], is_real), real_of(exact[*i], is_real)};
}

// It holds the exact result of just this rank.
std::optional<BoundViolation> violation_on_rank(const eval::Work& work, const std::vector<PerRankTensor>& results,
                                                TermMagnitudes& magnitudes) {
  if (is_attention(work.instruction.op)) return violation_of_attention(work, results);
  const Cells& got = *results[0][work.rank];
  if (const auto* map = std::get_if<op::Elementwise>(&work.instruction.op); map != nullptr && is_float(map->arithmetic))
    return violation_of_formula(*map, work, got);
  return violation_in_piece(work, 0, got, eval::compute_piece(work), magnitudes);
}

}  // namespace

std::optional<BoundViolation> find_violation(const Graph& graph, const Instruction& instruction,
                                             const Operands& operands, const std::vector<PerRankTensor>& results) {
  TermMagnitudes magnitudes;
  if (is_attention(instruction.op) || eval::is_computed_by_piece(instruction)) {
    Operands all = operands;
    for (const PerRankTensor& result : results) all.push_back(&result);
    for (int rank = 0; rank < graph.mesh.ranks(); ++rank) {
      if (!results[0][rank] || eval::find_twin(graph.mesh, graph.layout(instruction.results[0]), all, rank) >= 0)
        continue;
      if (auto violation = violation_on_rank({graph, instruction, operands, rank}, results, magnitudes))
        return violation;
    }
    return std::nullopt;
  }
  const std::vector<PerRankTensor> exact_results = eval::compute(graph, instruction, operands);
  for (size_t k = 0; k < results.size(); ++k) {
    const PerRankTensor& got = results[k];
    const PerRankTensor& exact = exact_results[k];
    for (int rank = 0; rank < std::ssize(got); ++rank) {
      if (!exact[rank] || (rank > 0 && got[rank] == got[rank - 1] && exact[rank] == exact[rank - 1])) continue;
      const eval::Work work{graph, instruction, operands, rank};
      if (auto violation = violation_in_piece(work, k, *got[rank], *exact[rank], magnitudes)) return violation;
    }
  }
  return std::nullopt;
}

}  // namespace spmdrun::verification
