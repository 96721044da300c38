#include "tools/soundness/generator.h"

#include <fmt/core.h>

#include "tools/soundness/expectations.h"
#include "tools/soundness/moves.h"

namespace spmdrun::soundness {
namespace {

Tensor first_tensor(Draft& draft) {
  Tensor h{"", Shape(draft.rng.between(1, 3)), draft.replicated()};
  for (int64_t& size : h.shape) size = draft.some_size();
  for (int axis = 0; axis < draft.mesh.axis_count(); ++axis) {
    const int way = draft.rng.between(0, 5);
    if (const int dim = draft.free_dim(h); way < 3 && dim >= 0) h.placements[axis] = Placement::sharded(dim);
    if (way == 3) h.placements[axis] = Placement::partial();
    if (way == 4) h.placements[axis] = Placement::on(draft.some_index(axis));
  }
  h.name = draft.bind(draft.float_input(h.shape, h.placements, 0.8));
  return h;
}

void differentiate(Draft& draft, Tensor h) {
  draft.finish_sums(h);
  const bool is_sum = draft.rng.one_in(2);
  std::string expression = fmt::format("{}(sin({}))", is_sum ? "sum" : "mean", h.name);
  std::string formula =
      fmt::format(fmt::runtime(is_sum ? "mean(sin({})) * {}" : "sum(sin({})) / {}"), h.name, element_count(h.shape));
  if (h.ndim() == 2 && draft.rng.one_in(3)) {
    draft.make_whole(h, 1);
    const std::string labels = draft.index_input({h.shape[0]}, h.shape[1]);
    expression = fmt::format("cross_entropy({}, {})", h.name, labels);
    formula = fmt::format("-mean(take_along_dim(log_softmax({}), unsqueeze({}, 1), 1))", h.name, labels);
  }
  Tensor loss{draft.bind(expression), {}, h.placements};
  for (Placement& place : loss.placements) {
    if (place.kind == Placement::kSharded) place = Placement::partial();
  }
  draft.add_output(loss, formula);
  std::string call = "grad(" + loss.name;
  std::string names;
  for (const std::string& weight : draft.weights) {
    call += ", " + weight;
    names += (names.empty() ? "d" : ", d") + weight;
  }
  draft.write(fmt::format("- {}: {})", names, call));
  for (const std::string& weight : draft.weights) draft.add_reduced_output("d" + weight);
}

void write_steps(Draft& draft, bool by_hand) {
  Tensor h = first_tensor(draft);
  for (int left = draft.rng.between(2, by_hand ? 4 : 12); left > 0; --left) {
    const std::span<const Move> moves = draft.rng.one_in(3) ? communication_moves() : maths_moves();
    moves[draft.rng.between(0, std::ssize(moves) - 1)](draft, h);
  }
  if (by_hand) communicate_by_hand(draft, h);
  if (draft.rng.one_in(6)) {
    add_masked_output(draft, h);
    // Other outputs would show a fault that the mask hides in this one.
    if (draft.rng.one_in(2)) return;
  } else {
    draft.add_output(h);
  }
  if (!draft.rng.one_in(4)) differentiate(draft, h);
  if (by_hand || draft.rng.one_in(4)) train(draft, h, draft.rng.one_in(5) ? Style::kPlacements : Style::kPerRank);
}

template <class Write>
std::string first_program_with_results(uint64_t seed, const Write& write) {
  // A draft with nothing left to compare gives way to that of a seed far outside any trial's range.
  for (constexpr uint64_t kStride = uint64_t{1} << 40;; seed += kStride) {
    Draft draft(seed);
    write(draft);
    choose_expectations(draft);
    if (!draft.results.empty()) return draft.text();
  }
}

}  // namespace

std::string generate_program(uint64_t seed, bool by_hand) {
  return first_program_with_results(seed, [&](Draft& draft) { write_steps(draft, by_hand); });
}

std::string generate_program_with_offsets(uint64_t seed) {
  return first_program_with_results(seed, [](Draft& draft) {
    write_steps(draft, /*by_hand=*/true);
    if (draft.rng.one_in(2)) add_positions_by_hand(draft);
    if (draft.rng.one_in(2)) add_tensor_parallel_by_hand(draft);
  });
}

}  // namespace spmdrun::soundness
