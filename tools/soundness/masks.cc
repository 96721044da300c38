// Moves with the large negative numbers that keep entries out of a softmax or a maximum.
#include <fmt/core.h>

#include "tools/soundness/moves.h"

namespace spmdrun::soundness {
namespace {

std::string mask_value(Draft& draft) {
  const std::string value =
      draft.dtype == "f16" ? draft.rng.pick({"-1e4", "-inf"}) : draft.rng.pick({"-1e9", "-1e30", "-9e15", "-inf"});
  return draft.rng.one_in(3) ? draft.param("NEG", value) : value;
}

std::string masked(Draft& draft, const std::string& scores, const std::string& keep) {
  const std::string value = mask_value(draft);
  if (draft.rng.one_in(3)) return fmt::format("({} + where({}, 0.0, {}))", scores, keep, value);
  return fmt::format("where({}, {}, {})", keep, scores, value);
}

// A padding mask. Each row along `dim` has a length of its own, which is never 0, so no softmax is NaN.
std::string padded(Draft& draft, const Tensor& h, int dim) {
  Shape positions(h.ndim(), 1);
  positions[dim] = h.shape[dim];
  Shape rows = h.shape;
  rows[dim] = 1;
  // Short rows leave most of the tensor masked.
  const std::string last = draft.index_input(rows, draft.rng.one_in(3) ? (h.shape[dim] + 3) / 4 : h.shape[dim]);
  const std::string keep = fmt::format("reshape(arange({}), {}) <= {}", h.shape[dim], to_string(positions), last);
  return draft.bind(masked(draft, h.name, keep));
}

std::string softmax_of(Draft& draft, const std::string& scores, int dim) {
  if (draft.rng.one_in(3)) return fmt::format("exp({0} - logsumexp({0}, dim={1}, keepdim=true))", scores, dim);
  return fmt::format("softmax({}, dim={})", scores, dim);
}

// The operation `attention`, of h with itself. No row is wholly masked by a float.
std::string attention_call(Draft& draft, const Tensor& h) {
  const int64_t rows = h.shape[h.ndim() - 2];
  const std::string keep = fmt::format("reshape(arange({0}), [{0}, 1]) % 3 == arange({0}) % 3", rows);
  std::string options = draft.rng.one_in(2) ? ", causal=true" : "";
  const int mask = draft.rng.between(0, 3);
  if (mask == 0) options += fmt::format(", mask=({}) * ({} > 0) > 0", keep, draft.index_input({rows}, 4));
  if (mask == 1) options += fmt::format(", mask=where({}, 0.0, {})", keep, mask_value(draft));
  if (draft.rng.one_in(3)) options += ", scale=" + draft.rng.pick({"0.1", "0.5", "1"});
  return fmt::format("attention(tanh({0}), {0}, {0}{1})", h.name, options);
}

}  // namespace

void attention(Draft& draft, Tensor& h) {
  if (h.ndim() < 2) return;
  const int last = h.ndim() - 1;
  draft.finish_sums(h);
  for (const int dim : {last, last - 1}) {
    if (h.cutter(dim) >= 0) draft.make_replicated(h, h.cutter(dim));
  }
  if (draft.rng.one_in(2)) return draft.update(h, attention_call(draft, h));
  const int64_t rows = h.shape[last - 1];
  const std::string scores = draft.bind(fmt::format("tanh({0}) @ transpose({0}) / sqrt({1})", h.name, h.shape[last]));
  const std::string diagonal = draft.rng.one_in(2) ? fmt::format(" + eye({})", rows) : "";
  const std::string causal =
      draft.bind(masked(draft, scores, fmt::format("tril(ones([{0}, {0}])){1} > 0", rows, diagonal)));
  if (draft.rng.one_in(4)) draft.results.push_back({causal});
  draft.update(h, softmax_of(draft, causal, -1) + " @ " + h.name);
}

void masked_reduction(Draft& draft, Tensor& h) {
  const int dim = draft.rng.between(0, h.ndim() - 1);
  draft.finish_sums(h);
  draft.make_whole(h, dim);
  const std::string scores = padded(draft, h, dim);
  if (draft.rng.one_in(4)) draft.results.push_back({draft.bind(fmt::format("log_softmax({}, dim={})", scores, dim))});
  if (draft.rng.one_in(2)) return draft.update(h, softmax_of(draft, scores, dim));
  const std::string step = draft.rng.pick({"logsumexp", "max"});
  draft.update(h, fmt::format("{} - {}({}, dim={}, keepdim=true) / 2", h.name, step, scores, dim));
}

void add_masked_output(Draft& draft, Tensor h) {
  draft.finish_sums(h);
  draft.results.push_back({padded(draft, h, draft.rng.between(0, h.ndim() - 1))});
}

// As over a sharded vocabulary. A rank's whole piece may be masked.
void masked_softmax_by_hand(Draft& draft, Tensor& h) {
  draft.make_all_replicated(h);
  const int axis = draft.some_axis();
  const int dim = draft.rng.between(0, h.ndim() - 1);
  h.name = padded(draft, h, dim);
  const std::string formula = fmt::format("softmax({}, dim={})", h.name, dim);
  draft.move(h, "shard", axis, fmt::format(", dim={}", dim), Placement::sharded(dim));
  const std::string weights = draft.fresh_name();
  const std::string result = draft.fresh_name();
  const std::string total = summed_by_hand(draft, fmt::format("sum({}, dim={}, keepdim=true)", weights, dim), axis);
  draft.write("- per_rank:");
  draft.write(fmt::format("- {0}: exp({1} - all_reduce(max(detach({1}), dim={2}, keepdim=true), axis={3}, op=max))",
                          weights, h.name, dim, draft.mesh.name(axis)),
              1);
  draft.write(fmt::format("- {}: assume({} / ({}){})", result, weights, total, draft.claim(h.placements)), 1);
  h.name = result;
  draft.make_replicated(h, axis);
  if (draft.rng.one_in(3)) draft.add_output(h, formula);
  // A name is listed once, and the caller may list the latest.
  draft.update(h, "2 * " + h.name);
}

}  // namespace spmdrun::soundness
