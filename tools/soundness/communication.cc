#include <fmt/core.h>

#include <array>

#include "tools/soundness/moves.h"

namespace spmdrun::soundness {
namespace {

void relocate(Draft& draft, Tensor& h) {
  const int axis = draft.some_axis();
  const Placement place = h.placements[axis];
  if (place.kind == Placement::kSharded) return draft.make_whole(h, place.index);
  if (place.kind == Placement::kPartial) return draft.finish_sums(h);
  const int way = draft.rng.between(0, 5);
  if (const int dim = draft.free_dim(h); way < 3 && dim >= 0) {
    draft.move(h, "shard", axis, fmt::format(", dim={}", dim), Placement::sharded(dim));
  } else if (way == 3) {
    draft.move(h, "as_partial", axis, "", Placement::partial());
  } else if (place.kind == Placement::kReplicated) {
    draft.move(h, "sync_grad", axis, "", place);
  } else if (way == 4) {
    const int to = draft.some_index(axis);
    draft.move(h, "send", axis, fmt::format(", to={}", to), Placement::on(to));
  } else {
    draft.make_replicated(h, axis);
  }
}

// Several axes cut one dimension, and a bucket puts it together again.
void cut_over_the_mesh(Draft& draft, Tensor& h) {
  draft.make_all_replicated(h);
  const int dim = draft.rng.between(0, h.ndim() - 1);
  const std::string blocks = draft.bind(fmt::format("shard({}, dim={})", h.name, dim));
  const std::string a = draft.fresh_name();
  const std::string b = draft.fresh_name();
  draft.write(fmt::format("- {0}, {1}: all_gather(tanh({2}), sin({2}))", a, b, blocks));
  draft.update(h, fmt::format("{} * {} + all_reduce(mean({}))", a, b, blocks));
}

void cut_unevenly(Draft& draft, Tensor& h) {
  const int axis = draft.some_axis();
  draft.finish_sums(h);
  draft.make_replicated(h, axis);
  const int dim = draft.free_dim(h);
  if (dim < 0) return;
  Shape sizes(draft.mesh.size(axis), 0);
  for (int64_t i = 0; i < h.shape[dim]; ++i) ++sizes[draft.some_index(axis)];
  draft.move(h, "shard", axis, fmt::format(", dim={}, sizes={}", dim, to_string(sizes)), Placement::sharded(dim));
  draft.update(h, "silu(" + h.name + ")");
  draft.make_replicated(h, axis);
}

void sum_by_hand(Draft& draft, Tensor& h) {
  draft.make_all_replicated(h);
  const int axis = draft.some_axis();
  const std::string& name = draft.mesh.name(axis);
  const int dim = draft.rng.between(0, h.ndim() - 1);
  const int64_t size = h.shape[dim];
  draft.move(h, "shard", axis, fmt::format(", dim={}", dim), Placement::sharded(dim));
  const std::string part = draft.fresh_name();
  const std::string total = draft.fresh_name();
  draft.write("- per_rank:");
  draft.write(fmt::format("- {}: sum(sin({}), dim={}, keepdim=true)", part, h.name, dim), 1);
  if (draft.rng.one_in(3)) {
    draft.write(fmt::format("- {}: {}", total, part), 1);
    draft.write(fmt::format("- repeat: size({}) - 1", name), 1);
    draft.write("  steps:", 1);
    draft.write(fmt::format("- {0}: shift({0}, axis={1})", part, name), 2);
    draft.write(fmt::format("- {0}: {0} + {1}", total, part), 2);
  } else {
    draft.write(fmt::format("- {}: {}", total, summed_by_hand(draft, part, axis)), 1);
  }
  const std::string result = draft.fresh_name();
  draft.write(fmt::format("- {}: assume({} - {} / {}{})", result, h.name, total, size, draft.claim(h.placements)), 1);
  h.name = result;
  // The claimed blocks are the pieces' own, which need not count as the default ones.
  draft.make_replicated(h, axis);
}

// A batch's mean from the ranks' own means, as a loss is logged.
void average_by_hand(Draft& draft, Tensor& h) {
  draft.finish_sums(h);
  const int axis = draft.some_axis();
  const std::string batch = draft.batch_input(draft.batch_rows(axis), h.shape.back(), axis);
  const std::string local = fmt::format("mean(cos({}), dim=0)", batch);
  Tensor average{draft.fresh_name(), {h.shape.back()}, draft.replicated()};
  draft.write("- per_rank:");
  if (draft.rng.one_in(2)) {
    const std::string mean = draft.divided_by_size(summed_by_hand(draft, local, axis), axis);
    draft.write(fmt::format("- {}: assume({}, replicated)", average.name, mean), 1);
  } else {
    draft.write(fmt::format("- {}: all_reduce({}, axis={})", average.name, local, draft.mesh.name(axis)), 1);
    draft.update(average, draft.divided_by_size(average.name, axis));
  }
  if (draft.rng.one_in(2)) draft.add_output(average, local);
  draft.update(h, h.name + " - " + average.name);
}

constexpr std::array<Move, 8> kCommunicationMoves = {relocate, relocate,          relocate,     relocate,
                                                     relocate, cut_over_the_mesh, cut_unevenly, communicate_by_hand};

}  // namespace

std::span<const Move> communication_moves() { return kCommunicationMoves; }

std::string summed_by_hand(Draft& draft, const std::string& term, int axis) {
  const std::string over = "axis=" + draft.mesh.name(axis);
  const int root = draft.some_index(axis);
  switch (draft.rng.between(0, 3)) {
    case 0:
      return fmt::format("broadcast(reduce({0}, {1}, root={2}), {1}, root={2})", term, over, root);
    case 1:
      return fmt::format("all_reduce({}, {}, op=avg) * size({})", term, over, draft.mesh.name(axis));
    case 2:
      return fmt::format("sum(all_gather(unsqueeze({}, 0), {}, dim=0), dim=0)", term, over);
    default:
      return fmt::format("all_reduce({}, {})", term, over);
  }
}

// As with position embeddings, where the sequence is sharded.
void add_positions_by_hand(Draft& draft) {
  const int axis = draft.some_axis();
  const std::string rows = draft.batch_rows(axis);
  const std::string x = draft.bind(draft.batch_input(rows, draft.some_size(), axis));
  const std::string positions = draft.fresh_name();
  const std::string h = draft.fresh_name();
  const std::string result = draft.fresh_name();
  draft.write("- per_rank:");
  draft.write(
      fmt::format("- {0}: rank({1}) * shape({2}, 0) + arange(shape({2}, 0))", positions, draft.mesh.name(axis), x), 1);
  draft.write(fmt::format("- {0}: tanh({1} + unsqueeze(sin(cast({2}, like={1})), 1))", h, x, positions), 1);
  draft.write(fmt::format("- {}: {}", result, summed_by_hand(draft, fmt::format("sum({}, dim=0)", h), axis)), 1);
  draft.results.push_back({result});
}

// Megatron's MLP, and the gradient of its input.
void add_tensor_parallel_by_hand(Draft& draft) {
  const int axis = draft.some_axis();
  const int64_t width = draft.some_size();
  const int64_t hidden = int64_t{draft.mesh.size(axis)} * draft.rng.between(1, 4);
  const auto weight = [&](const Shape& shape, int dim) {
    Placements placements = draft.replicated();
    placements[axis] = Placement::sharded(dim);
    return draft.float_input(shape, placements, 0.3);
  };
  const std::string x = draft.float_input({draft.some_size(), width}, draft.replicated(), 0.8);
  const std::string up = weight({width, hidden}, 1);
  const std::string down = weight({hidden, width}, 0);
  const std::string h = draft.fresh_name();
  const std::string y = draft.fresh_name();
  const std::string dx = draft.fresh_name();
  const std::string& name = draft.mesh.name(axis);
  draft.write("- per_rank:");
  draft.write(fmt::format("- {}: gelu(sync_grad({}, axis={}) @ {})", h, x, name, up), 1);
  draft.write(fmt::format("- {}: tanh(all_reduce({} @ {}, axis={}, grad=local))", y, h, down, name), 1);
  draft.write(fmt::format("- {}: grad(mean({} ** 2), {})", dx, y, x), 1);
  draft.results.push_back({dx});
}

void communicate_by_hand(Draft& draft, Tensor& h) {
  const int way = draft.rng.between(0, 3);
  (way == 0 ? average_by_hand : way == 1 ? masked_softmax_by_hand : sum_by_hand)(draft, h);
}

}  // namespace spmdrun::soundness
