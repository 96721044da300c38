#include "interpreter/verify/rounding.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/verify/compare/comparand.h"
#include "interpreter/verify/dataflow.h"
#include "ops/ir/element.h"
#include "ops/primitives/attention_rounding.h"
#include "ops/primitives/rules.h"
#include "support/hash.h"
#include "support/thread_pool.h"

namespace spmdrun::verification {
namespace {

using eval::changed;
using eval::Work;

constexpr double kSmallestNormalF16 = 0x1p-14;

// The sign compares its operand with zero.
bool can_tie(ElementwiseOp formula) { return is_comparison(formula) || formula == ElementwiseOp::kSign; }

// Whether it has at most 8 binary places and is under 2^40. Such a result is nearly always exact, so it gets no noise.
bool is_short(double value) {
  const double scaled = value * 256;
  return std::fabs(scaled) < 0x1p48 && scaled == static_cast<double>(static_cast<int64_t>(scaled));
}

bool all_short(const PerRankTensor& tensor) {
  const Cells* last = nullptr;
  for (const Piece& piece : tensor) {
    if (!piece || piece.get() == last) continue;
    last = piece.get();
    if (!std::ranges::all_of(*last, [](Cell cell) { return is_short(cell.real); })) return false;
  }
  return true;
}

// Adds noise to the results of one execution of an instruction.
class NoiseInjector {
 public:
  NoiseInjector(const Graph& graph, const Noise& noise, const Instruction& instruction, const Operands& operands,
                uint64_t execution)
      : graph_(graph), noise_(noise), instruction_(instruction), operands_(operands), execution_(execution) {
    if (noise.guide == nullptr) return;
    for (size_t k = 0; k < instruction.operands.size(); ++k)
      guide_operands_[k] = &noise.guide->value(instruction.operands[k]);
  }

  void inject(std::vector<PerRankTensor>& results) const {
    const Type& type = graph_.type(instruction_.results[0]);
    const auto* map = std::get_if<op::Elementwise>(&instruction_.op);
    if (is_float_sum(graph_, instruction_)) {
      perturb_sums(results);
    } else if (map != nullptr && !type.is_number && can_tie(map->formula) && is_float(map->arithmetic)) {
      if (noise_.guide != nullptr && noise_.copy % 2 == 1) make_ties(map->formula, results[0]);
    } else if (is_sort(instruction_.op)) {
      const bool sorts_floats = is_float(graph_.type(instruction_.operands[0]).dtype);
      if (sorts_floats && noise_.guide != nullptr && noise_.precision == DType::kF64 && noise_.copy % 4 == 3)
        results = sorted_with_ties();
    } else if (!type.is_number && is_float(type.dtype)) {
      if (map != nullptr && (can_round(map->formula) || (map->formula == ElementwiseOp::kCopy && narrows()))) {
        perturb_elements(map->formula, results[0]);
      } else if (noise_.on_inputs && std::holds_alternative<op::Input>(instruction_.op)) {
        perturb_elements(ElementwiseOp::kCopy, results[0]);
      }
    }
  }

 private:
  DType precision(DType own) const { return noise_.precision.value_or(own); }
  double size(DType dtype) const { return std::max(kLeastNoise, noise_.gain * unit_roundoff(dtype)); }
  // Rounding never moves a value by more than itself.
  double size_at(DType own, double value) const {
    const double relative = size(precision(own));
    if (!noise_.underflows || own != DType::kF16 || !(std::fabs(value) < kSmallestNormalF16)) return relative;
    return relative * kSmallestNormalF16 / std::max(std::fabs(value), relative * kSmallestNormalF16);
  }
  bool is_short_in(DType own, double value) const {
    return is_short(value) && eval::rounded(precision(own), value) == value;
  }

  // The values that decide a result's noise.
  const Cells& guide_of(size_t result, int rank, const Cells& own) const {
    return noise_.guide != nullptr ? *noise_.guide->value(instruction_.results[result])[rank] : own;
  }

  // Between 0.5 and 1 in size. Like rounding, it is the same for equal values, so that it breaks no true tie.
  double draw(double value, uint64_t salt = 0) const {
    const uint64_t bits = splitmix64(same_bits<uint64_t>(std::fabs(value)) ^ seed_ ^ salt);
    const double sample = static_cast<double>(static_cast<int64_t>(bits)) * 0x1p-64;
    return (noise_.copy % 2 == 0 ? 1 : -1) * (sample + std::copysign(0.5, sample));
  }

  bool narrows() const {
    const DType from = graph_.type(instruction_.operands[0]).dtype;
    const DType to = graph_.type(instruction_.results[0]).dtype;
    return !noise_.precision && (!is_float(from) || unit_roundoff(from) < unit_roundoff(to));
  }

  void perturb_elements(ElementwiseOp formula, PerRankTensor& result) const {
    const DType dtype = graph_.type(instruction_.results[0]).dtype;
    const bool adds = formula == ElementwiseOp::kAdd || formula == ElementwiseOp::kSub;
    const bool scales = formula == ElementwiseOp::kMul || formula == ElementwiseOp::kDiv;
    const Operands none;
    result = changed(std::move(result), [&](Cells& cells, int rank) {
      const Work work{graph_, instruction_, adds || scales ? guide_operands_ : none, rank};
      const Cells& guide = guide_of(0, rank, cells);
      for_each_chunk(work, DType::kF64, [&](const eval::Chunk& chunk) {
        for (int64_t i = 0; i < chunk.count; ++i) {
          const double a = chunk.operands[0][i].real;
          const double b = chunk.operands[1][i].real;
          const double value = guide[chunk.begin + i].real;
          const bool changes_nothing =
              adds ? a == 0 || b == 0 : scales && (b == 1 || (a == 1 && formula == ElementwiseOp::kMul));
          // A short sum is exact only if its terms are short too, since it may have absorbed a tiny one.
          if (changes_nothing || (is_short_in(dtype, value) && (!adds || (is_short(a) && is_short(b))))) continue;
          cells[chunk.begin + i].real *= 1 + size_at(dtype, value) * draw(value);
        }
      });
    });
  }

  // Noise never makes two values equal, as rounding can. So values count as equal if noise could close their gap.
  void make_ties(ElementwiseOp formula, PerRankTensor& result) const {
    const bool holds = formula == ElementwiseOp::kEqual || formula == ElementwiseOp::kLessEqual ||
                       formula == ElementwiseOp::kGreaterEqual;
    const bool is_real = is_float(graph_.type(instruction_.results[0]).dtype);
    const Cell if_equal = is_real ? Cell{.real = holds ? 1.0 : 0.0} : Cell{.integer = holds ? 1 : 0};
    result = changed(result, [&](Cells& cells, int rank) {
      const Work noisy{graph_, instruction_, operands_, rank};
      const Work exact{graph_, instruction_, guide_operands_, rank};
      const eval::ElementwiseOperand a(noisy, 0);
      const eval::ElementwiseOperand b(noisy, 1);
      const eval::ElementwiseOperand exact_a(exact, 0);
      const eval::ElementwiseOperand exact_b(exact, 1);
      for (int64_t i = 0; i < std::ssize(cells); ++i) {
        const double gap = exact_a[i].real - exact_b[i].real;
        if (std::fabs(a[i].real - b[i].real - gap) > std::fabs(gap)) cells[i] = if_equal;
      }
    });
  }

  // Likewise for a sort, where a value that ties with many others lands among them by its index.
  std::vector<PerRankTensor> sorted_with_ties() const {
    const PerRankTensor merged = changed(*operands_[0], [&](Cells& cells, int rank) {
      const Cells& exact = *(*guide_operands_[0])[rank];
      const Cells& noisy = *(*operands_[0])[rank];
      std::vector<size_t> order;
      for (size_t i = 0; i < cells.size(); ++i) {
        if (std::isfinite(exact[i].real)) order.push_back(i);
      }
      std::ranges::sort(order, [&](size_t a, size_t b) { return exact[a].real < exact[b].real; });
      const auto moved = [&](size_t i) { return std::fabs(noisy[i].real - exact[i].real); };
      for (size_t k = 1; k < order.size(); ++k) {
        const size_t below = order[k - 1];
        const size_t i = order[k];
        if (exact[i].real - exact[below].real <= moved(i) + moved(below)) cells[i] = cells[below];
      }
    });
    return eval::compute(graph_, instruction_, {&merged});
  }

  std::vector<PerRankTensor> spread_of_attention() const {
    const DType own = graph_.type(instruction_.results[0]).dtype;
    const DType stored = precision(own);
    const double narrow = arithmetic_type(stored) == stored ? 0 : size(stored);
    return eval::attention_spread(
        {graph_, instruction_, operands_, 0},
        {.arithmetic = size(arithmetic_type(stored)),
         .narrow = narrow,
         .underflow = noise_.underflows && own == DType::kF16 ? narrow * kSmallestNormalF16 : 0});
  }

  // Attention ends in a sum too, but its terms have errors of their own.
  void perturb_sums(std::vector<PerRankTensor>& results) const {
    const bool is_collective = std::holds_alternative<op::Collective>(instruction_.op);
    const bool is_product = std::holds_alternative<op::DotGeneral>(instruction_.op);
    const bool attends = is_attention(instruction_.op);
    const bool is_reordered = noise_.reorders == Noise::kAllSums ||
                              (noise_.reorders == Noise::kLibrarySums && is_library_sum(graph_, instruction_));
    const std::vector<PerRankTensor> magnitudes =
        attends ? spread_of_attention() : magnitudes_of_terms(graph_, instruction_, operands_);
    for (size_t k = 0; k < results.size(); ++k) {
      const DType own = graph_.type(instruction_.results[k]).dtype;
      if (!is_float(own)) continue;
      const bool short_terms =
          !attends && all_short(*guide_operands_[k]) && (!is_product || all_short(*guide_operands_[1]));
      const DType running = is_collective ? precision(own) : arithmetic_type(precision(own));
      results[k] = changed(std::move(results[k]), [&](Cells& cells, int rank) {
        const double terms = max_term_count({graph_, instruction_, operands_, rank}, k);
        // The roundings of the running total add up like a random walk, as sqrt(terms). Equal terms round alike, so two
        // orders of them can differ in proportion to their number.
        const double growth = std::max(std::sqrt(terms) / 4, is_reordered ? terms / 8 : 0);
        const double of_running = size(running) * growth + terms * 0x1p-53;
        const double of_terms = attends ? 1 : size(running) / (is_collective ? 2 : 1);
        const Cells& guide = guide_of(k, rank, cells);
        const uint64_t of_piece = splitmix64(splitmix64(splitmix64(execution_) + k) + rank);
        parallel_for(std::ssize(cells), eval::kCellsPerThread, [&](int64_t begin, int64_t end) {
          for (int64_t i = begin; i < end; ++i) {
            const double value = guide[i].real;
            const double magnitude = (*magnitudes[k][rank])[i].real;
            const double of_total = size_at(own, value) + of_running;
            const double step = draw(value, is_reordered ? splitmix64(of_piece + i) : 0) *
                                std::copysign(of_total * std::fabs(value) + of_terms * magnitude, value);
            const bool is_exact = short_terms && is_short_in(own, value) && magnitude * unit_roundoff(running) < 1;
            if (!is_exact && std::isfinite(step)) cells[i].real += step;
          }
        });
      });
    }
  }

  const Graph& graph_;
  const Noise& noise_;
  const Instruction& instruction_;
  const Operands& operands_;
  Operands guide_operands_ = operands_;
  uint64_t seed_ = splitmix64(noise_.copy / 2 + 1);
  uint64_t execution_;
};

}  // namespace

bool is_float_sum(const Graph& graph, const Instruction& instruction) {
  return (is_sum(instruction.op) || is_attention(instruction.op)) &&
         std::ranges::any_of(instruction.results, [&](ValueId result) { return is_float(graph.type(result).dtype); });
}

std::vector<PerRankTensor> magnitudes_of_terms(const Graph& graph, const Instruction& sum, const Operands& operands) {
  std::vector<PerRankTensor> magnitudes(operands.size());
  Operands pointers = operands;
  for (size_t k = 0; k < operands.size(); ++k) {
    if (!is_float(graph.type(sum.operands[k]).dtype)) continue;
    magnitudes[k] = changed(*operands[k], [](Cells& cells, int /*rank*/) {
      for (Cell& cell : cells) cell.real = std::fabs(cell.real);
    });
    pointers[k] = &magnitudes[k];
  }
  return eval::compute(graph, sum, pointers);
}

double max_term_count(const Work& sum, size_t result) {
  const auto by_its_rule = [&]<class Primitive>(const Primitive& op) -> int64_t {
    if constexpr (Primitive::kTraits.kind == OpTraits::kSum) return term_count(op, sum);
    if constexpr (Primitive::kTraits.kind == OpTraits::kAttention) return attention_term_count(sum, result);
    return 1;
  };
  return static_cast<double>(std::visit(by_its_rule, sum.instruction.op));
}

bool is_library_sum(const Graph& graph, const Instruction& instruction) {
  return traits_of(instruction.op).has(OpTraits::kFromLibrary) && is_float_sum(graph, instruction);
}

eval::Rule with_noise(const Graph& graph, const Noise& noise) {
  return [&graph, noise, executions = uint64_t{0}](int at, const Operands& operands) mutable {
    const Instruction& instruction = graph.instructions[at];
    std::vector<PerRankTensor> results = eval::compute(graph, instruction, operands);
    NoiseInjector(graph, noise, instruction, operands, ++executions).inject(results);
    return results;
  };
}

eval::Rule with_rounding(const Graph& graph, Range range) {
  return [&graph, range](int at, const Operands& operands) {
    const Instruction& instruction = graph.instructions[at];
    std::vector<PerRankTensor> results = is_attention(instruction.op)
                                             ? eval::attention_with_rounding({graph, instruction, operands, 0}, range)
                                             : eval::compute(graph, instruction, operands);
    if (!std::holds_alternative<op::Elementwise>(instruction.op) && !is_float_sum(graph, instruction)) return results;
    for (size_t k = 0; k < results.size(); ++k) {
      const DType dtype = graph.type(instruction.results[k]).dtype;
      if (!is_float(dtype) || dtype == DType::kF64) continue;
      results[k] = changed(std::move(results[k]),
                           [&](Cells& cells, int /*rank*/) { eval::round_all(dtype, range, eval::reals_of(cells)); });
    }
    return results;
  };
}

}  // namespace spmdrun::verification
