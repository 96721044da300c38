#include "interpreter/verify/repeatability.h"

#include <algorithm>
#include <cmath>

#include "interpreter/verify/ensemble.h"

namespace spmdrun::verification {
namespace {

using plain::Cell;
using plain::PerRankTensor;

// Most runs need one. The rest are for an element that some copies happen to leave in place, and for near-ties.
constexpr int kMaxReorderedCopies = 16;

std::optional<int> first_rank_with_other_bits(const PerRankTensor& a, const PerRankTensor& b, bool is_real) {
  const auto same = [&](Cell x, Cell y) {
    return x.integer == y.integer || (is_real && (x.real == y.real || (std::isnan(x.real) && std::isnan(y.real))));
  };
  for (int rank = 0; rank < std::ssize(b); ++rank) {
    if (!b[rank] || (rank > 0 && b[rank] == b[rank - 1] && a[rank] == a[rank - 1])) continue;
    if (!a[rank] || !std::equal(b[rank]->begin(), b[rank]->end(), a[rank]->begin(), a[rank]->end(), same)) return rank;
  }
  return std::nullopt;
}

Tolerance tolerance_without_noise(DType dtype) {
  if (dtype == DType::kF64) return tight_in_f64();
  if (dtype == DType::kF32) return tight_in_f32();
  // Two roundoffs are at least the gap between neighbouring floats.
  return {.relative = 2 * unit_roundoff(dtype), .typical = 2 * unit_roundoff(dtype)};
}

}  // namespace

void Repeatability::follow(const Instruction& instruction) {
  if (subject_.run().is_deterministic) return;
  reordered_.flow(instruction);
  const Graph& graph = subject_.graph();
  if (!is_library_sum(graph, instruction)) return;
  for (const ValueId result : instruction.results) {
    if (is_float(graph.type(result).dtype) && !reordered_.of(result)) reordered_.start(result, {});
  }
}

void Repeatability::add_noisy_copy() {
  const WeightedCopy copy = copy_of_any_run(subject_, copies_++);
  const std::vector<Output>& outputs = subject_.program().outputs;
  for (size_t i = 0; i < copy.outputs.size(); ++i) {
    const auto pieces = [&](const PerRankTensor& spread) {
      return pieces_of(spread, subject_.graph(), outputs[i].value);
    };
    wobbles_[i].push_back({pieces(copy.exact[i]), {pieces(copy.outputs[i])}, copy.weight});
  }
}

std::optional<int> Repeatability::find_differing_rank(size_t output, const PerRankTensor& replayed) {
  const Graph& graph = subject_.graph();
  const ValueId value = subject_.program().outputs[output].value;
  const DType dtype = graph.type(value).dtype;
  const PerRankTensor run = plain::to_per_rank(subject_.run().outputs[output], graph.layout(value), graph.mesh);
  const std::optional<int> rank = first_rank_with_other_bits(run, replayed, is_float(dtype));
  if (!rank || !may_be_reordered(value)) return rank;

  Tolerance tolerance = tolerance_without_noise(dtype);
  tolerance.nan_equals_nan = true;
  while (true) {
    tolerance.wobbles = wobbles_[output];
    const std::optional<Disagreement> found =
        disagreement(pieces_of(run, graph, value), pieces_of(replayed, graph, value), tolerance);
    if (!found) return std::nullopt;
    if (copies_ == kMaxReorderedCopies) return static_cast<int>(found->replica);
    add_noisy_copy();
  }
}

}  // namespace spmdrun::verification
