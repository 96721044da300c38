// Attention and its gradient in f64, exactly or with a machine's roundings.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "ops/primitives/attention_blocks.h"
#include "ops/primitives/attention_rounding.h"
#include "ops/primitives/rules.h"

namespace spmdrun {
namespace eval {
namespace {

class AttentionEvaluation {
 public:
  explicit AttentionEvaluation(const Work& work, std::optional<Range> rounding = std::nullopt)
      : in_(work), rounding_(rounding) {
    round(in_.score_type(), &masked_score_, 1);
    for (const std::span<const double> operand : {in_.q, in_.k, in_.v, in_.of_result})
      may_skip_ &= std::ranges::all_of(operand, [](double value) { return std::isfinite(value); });
  }

  std::vector<Cells> results() const {
    Cells like_q(in_.all_queries() * (in_.is_gradient ? in_.depth : in_.value_depth));
    double* out = reals_of(like_q).data();
    std::vector<int64_t> widths;
    if (in_.is_gradient) widths = {in_.depth, in_.value_depth};
    std::vector<Cells> all = in_.for_each_block(widths, [&](QueryBlock& block, std::span<double* const> sums) {
      if (!may_skip_ || !weigh(block)) {
        in_.take_all_keys(block);
        weigh(block);
      }
      if (!in_.is_gradient) return block.sum_over_keys(block.buffer(kWeights), in_.v.data(), in_.value_depth, out);
      differentiate(block);
      block.sum_over_keys(block.buffer(kOfProducts), in_.k.data(), in_.depth, out);
      block.sum_over_queries(block.buffer(kOfProducts), in_.q.data(), in_.depth, sums[0]);
      block.sum_over_queries(block.buffer(kWeights), in_.of_result.data(), in_.value_depth, sums[1]);
    });
    all.insert(all.begin(), std::move(like_q));
    return all;
  }

 private:
  enum Buffer : uint8_t { kWeights, kOfProducts };

  void round(DType dtype, double* row, int64_t count) const {
    if (rounding_) round_all(dtype, *rounding_, {row, row + count});
  }

  // False if a key outside the block turns out to have a weight.
  bool weigh(QueryBlock& block) const {
    const int64_t count = block.keys;
    const bool skips = count < in_.keys;
    const double scale = in_.options.scale;
    block.multiply_rows(in_.q.data(), in_.k.data(), in_.depth, block.buffer(kWeights));
    for (int64_t i = 0; i < block.rows; ++i) {
      double* row = block.buffer(kWeights) + i * count;
      round(in_.score_type(), row, count);
      for (int64_t j = 0; j < count; ++j) row[j] *= scale;
      round(in_.score_type(), row, count);
      if (in_.has_float_mask()) {
        for (int64_t j = 0; j < count; ++j) row[j] += in_.float_mask(block, i, j);
        round(in_.score_type(), row, count);
      }
      in_.fill_hidden(block, i, masked_score_, row);
      double most = skips ? masked_score_ : -INFINITY;
      for (int64_t j = 0; j < count; ++j) {
        if (row[j] > most || std::isnan(row[j])) most = row[j];
      }
      if (most == -INFINITY && !in_.options.is_spelt_out) {
        std::fill_n(row, count, 0.0);
        continue;
      }
      if (skips && (!std::isfinite(most) || std::exp(masked_score_ - most) != 0)) return false;
      double total = 0;
      for (int64_t j = 0; j < count; ++j) total += row[j] = std::exp(row[j] - most);
      for (int64_t j = 0; j < count; ++j) row[j] /= total;
      round(in_.dtype, row, count);
    }
    return true;
  }

  // The gradient of the products q . k.
  void differentiate(QueryBlock& block) const {
    const int64_t count = block.keys;
    const double scale = in_.options.scale;
    block.multiply_rows(in_.of_result.data(), in_.v.data(), in_.value_depth, block.buffer(kOfProducts));
    for (int64_t i = 0; i < block.rows; ++i) {
      const double* weights = block.buffer(kWeights) + i * count;
      double* row = block.buffer(kOfProducts) + i * count;
      double mean = 0;
      for (int64_t j = 0; j < count; ++j) mean += weights[j] * row[j];
      for (int64_t j = 0; j < count; ++j) row[j] = weights[j] * (row[j] - mean) * scale;
      in_.fill_hidden(block, i, 0, row);
      round(in_.dtype, row, count);
    }
  }

  AttentionBlocks in_;
  std::optional<Range> rounding_;
  double masked_score_ = in_.options.masked_score;
  bool may_skip_ = true;  // a weight of zero multiplies nothing that is not finite
};

}  // namespace

std::vector<PerRankTensor> attention_with_rounding(const Work& work, Range range) {
  return attention_on_each_rank(work, [&](const Work& own) { return AttentionEvaluation(own, range).results(); });
}

}  // namespace eval

template <>
eval::Cells evaluate_piece(const op::Attention& /*attention*/, const eval::Work& work) {
  return std::move(eval::AttentionEvaluation(work).results()[0]);
}

std::vector<eval::PerRankTensor> evaluate_all(const op::AttentionGrad& /*attention*/, const eval::Work& work) {
  return attention_on_each_rank(work, [](const eval::Work& own) { return eval::AttentionEvaluation(own).results(); });
}

}  // namespace spmdrun
