// The error of attention, by interval arithmetic through its steps. The worst case gives the audit's bound. With one
// roundoff for each step, and with independent errors added as squares, the same steps give the size of its noise.
#include <algorithm>
#include <atomic>
#include <cmath>
#include <optional>
#include <utility>
#include <vector>

#include "ops/primitives/attention_blocks.h"
#include "ops/primitives/attention_rounding.h"
#include "ops/primitives/rules.h"

namespace spmdrun::eval {
namespace {

// A running softmax rescales its totals once for each tile, which is taken to have at least this many keys.
constexpr int64_t kLeastTileKeys = 16;
// The roundings in applying a constant: its own, the product's, and the same again where exp is computed as exp2.
constexpr double kScalingRoundings = 4;
// Weights may come from exp(score - log-sum-exp), with an error that grows with the scores. In spelt-out attention
// that may not spoil a row that is wholly masked, so only scores up to this size count.
constexpr double kMaxSpeltOutShift = 256;
// The root mean square of a rounding error, as a share of the roundoff.
constexpr double kTypicalShare = 0.5;
// exp() of anything less is zero in f64.
constexpr double kLeastExponent = -750;

template <class Change>
Cells each_changed(std::span<const double> values, const Change& change) {
  Cells cells(values.size());
  for (size_t i = 0; i < values.size(); ++i) cells[i].real = change(values[i]);
  return cells;
}

// An operand, with zeros for what is not finite. A machine can give a finite result only where it has skipped those.
struct AttentionFactor {
  AttentionFactor(std::span<const double> given, bool is_typical)
      : value_cells(each_changed(given, [](double x) { return std::isfinite(x) ? x : 0; })),
        size_cells(each_changed(reals_of(value_cells), [](double x) { return std::fabs(x); })),
        square_cells(is_typical ? each_changed(reals_of(value_cells), [](double x) { return x * x; }) : Cells()) {
    for (const double x : given) largest = std::isfinite(x) ? std::max(largest, std::fabs(x)) : INFINITY;
  }

  const double* values() const { return reals_of(value_cells).data(); }
  const double* sizes() const { return reals_of(size_cells).data(); }
  const double* squares() const { return reals_of(square_cells).data(); }

  Cells value_cells;
  Cells size_cells;
  Cells square_cells;
  double largest = 1;  // at least 1
};

class AttentionError {
 public:
  // Without `typical`, it gives the worst case.
  AttentionError(const Work& work, const std::optional<AttentionRoundoffs>& typical)
      : in_(work), is_typical_(typical.has_value()), roundoffs_(typical ? *typical : worst_roundoffs(in_.dtype)) {}

  // In the typical case, the centres hold the sums of the terms' magnitudes, and the radii their squares.
  AttentionBounds run() {
    const int64_t width = in_.is_gradient ? in_.depth : in_.value_depth;
    Cells centre(in_.all_queries() * width);
    Cells radius(centre.size());
    const Sum like_q = {reals_of(centre).data(), reals_of(radius).data()};
    std::vector<int64_t> widths;
    if (in_.is_gradient) widths = {in_.depth, in_.depth, in_.value_depth, in_.value_depth};
    std::vector<Cells> like_k = in_.for_each_block(widths, [&](QueryBlock& block, std::span<double* const> sums) {
      std::vector<Row> rows(block.rows);
      if (!weigh(block, rows)) {
        in_.take_all_keys(block);
        weigh(block, rows);
      }
      if (in_.is_gradient) {
        multiply(block, rows, Along::kQueries, of_result_, in_.value_depth, {sums[2], sums[3]});
        differentiate(block, rows);
        multiply(block, rows, Along::kQueries, q_, in_.depth, {sums[0], sums[1]});
      }
      multiply(block, rows, Along::kKeys, in_.is_gradient ? k_ : v_, width, like_q);
      for (int64_t i = 0; i < block.rows && !in_.is_gradient; ++i) {
        if (rows[i].is_nan) std::fill_n(like_q.centre + (block.row_in_all + i) * width, width, NAN);
      }
    });
    AttentionBounds bounds{.may_be_non_finite = may_be_non_finite_ || sums_may_overflow()};
    bounds.centres.push_back(std::move(centre));
    bounds.radii.push_back(std::move(radius));
    for (size_t n = 0; n < like_k.size(); ++n)
      (n % 2 == 0 ? bounds.centres : bounds.radii).push_back(std::move(like_k[n]));
    for (size_t n = 0; n < bounds.radii.size() && !is_typical_; ++n) {
      // Each term may underflow. A radius is NaN where the bound itself has overflowed.
      const double lost = static_cast<double>(n == 0 ? in_.keys : in_.queries_of_a_head()) * 2 * least_;
      for (Cell& cell : bounds.radii[n]) cell.real = std::isnan(cell.real) ? INFINITY : cell.real + lost;
    }
    return bounds;
  }

 private:
  // The first two hold the weights, and later the gradients of the products q . k.
  enum Buffer : uint8_t { kCentres, kRadii, kFirst, kSecond };
  enum class Along : uint8_t { kKeys, kQueries };
  struct Row {
    int64_t terms = 0;  // the keys that may have a weight
    bool is_nan = false;
  };
  struct Sum {
    double* centre;
    double* radius;
  };

  static AttentionRoundoffs worst_roundoffs(DType dtype) {
    const DType arithmetic = arithmetic_type(dtype);
    // Half of f16's smallest subnormal. Other types have the range of their arithmetic.
    const double lost_in_f16 = dtype == DType::kF16 ? 0x1p-25 : 0;
    // This evaluation rounds too.
    return {.arithmetic = unit_roundoff(arithmetic) + unit_roundoff(DType::kF64),
            .narrow = arithmetic == dtype ? 0 : unit_roundoff(dtype),
            .underflow = lost_in_f16 + formula_error(ElementwiseOp::kExp, arithmetic, 0, 0)};
  }

  // The relative error of so many roundings.
  double error_of(double roundings) const { return (is_typical_ ? 1 : roundings) * roundoffs_.arithmetic; }

  bool sums_may_overflow() const {
    const auto terms = static_cast<double>(std::max(in_.keys, in_.queries_of_a_head()));
    double most = 2 * terms * v_.largest;
    if (in_.is_gradient) {
      most *= 2 * static_cast<double>(in_.value_depth) * of_result_.largest * std::max(q_.largest, k_.largest) *
              std::max(1.0, std::fabs(in_.options.scale));
    }
    return most > largest_;
  }

  // Widens each interval by a relative error.
  static void widen(double error, int64_t count, double* low, double* high) {
    for (int64_t j = 0; j < count; ++j) {
      low[j] = std::min(low[j] * (1 - error), low[j] * (1 + error));
      high[j] = std::max(high[j] * (1 - error), high[j] * (1 + error));
    }
  }

  // Rounding is monotonic, so a rounded score lies between the rounded ends. In 16 bits those are nearly always equal.
  void round_scores(int64_t count, double* low, double* high) const {
    if (is_typical_) return widen(in_.options.is_spelt_out ? roundoffs_.narrow / 2 : 0, count, low, high);
    round_all(in_.score_type(), Range::kOfTheType, {low, low + count});
    round_all(in_.score_type(), Range::kOfTheType, {high, high + count});
  }

  void add_mask(const QueryBlock& block, int64_t i, double* low, double* high) const {
    const bool is_spelt_out = in_.options.is_spelt_out;
    const double of_sum = is_spelt_out && !is_typical_ ? 0 : error_of(kScalingRoundings);
    for (int64_t j = 0; j < block.keys; ++j) {
      const double mask = in_.float_mask(block, i, j);
      double error = of_sum * std::fabs(mask);
      if (is_typical_) {
        // Rounding loses no more than what f64 has kept of the product, so a row of one huge mask stays level.
        const double sum = low[j] + mask;
        error = std::min((of_sum + (is_spelt_out ? roundoffs_.narrow : 0)) * std::fabs(sum), std::fabs(sum - mask));
      }
      low[j] += std::isfinite(mask) ? mask - error : mask;
      high[j] += std::isfinite(mask) ? mask + error : mask;
    }
    if (is_typical_) return;
    widen(of_sum, block.keys, low, high);
    round_scores(block.keys, low, high);
  }

  // From the products q . k of row i, and the sums of their terms' magnitudes.
  void bound_scores(const QueryBlock& block, int64_t i, const double* products, const double* sizes, double* low,
                    double* high) {
    const int64_t count = block.keys;
    const double scale = in_.options.scale;
    const double of_product = error_of(static_cast<double>(in_.depth + 1));
    const double lost = static_cast<double>(in_.depth) * least_;
    for (int64_t j = 0; j < count; ++j) {
      low[j] = products[j] - (of_product * sizes[j] + lost);
      high[j] = products[j] + (of_product * sizes[j] + lost);
    }
    round_scores(count, low, high);
    for (int64_t j = 0; j < count; ++j) {
      if (scale < 0) std::swap(low[j], high[j]);
      low[j] = low[j] * scale - least_;
      high[j] = high[j] * scale + least_;
    }
    widen(error_of(kScalingRoundings), count, low, high);
    round_scores(count, low, high);
    if (in_.has_float_mask()) add_mask(block, i, low, high);
    // A product that may overflow can give any score.
    const double safe = largest_ / (2 * std::max(1.0, std::fabs(scale)));
    for (int64_t j = 0; j < count; ++j) {
      if (sizes[j] <= safe || std::isnan(sizes[j])) continue;
      may_be_non_finite_ = true;
      low[j] = -INFINITY;
      high[j] = in_.has_float_mask() && in_.float_mask(block, i, j) == -INFINITY ? -INFINITY : INFINITY;
    }
    in_.fill_hidden(block, i, masked_score_, low);
    in_.fill_hidden(block, i, masked_score_, high);
  }

  // False if a key outside the block may have a weight.
  bool weigh(QueryBlock& block, std::vector<Row>& rows) {
    const int64_t count = block.keys;
    const bool skips = count < in_.keys && masked_score_ != -INFINITY;
    block.multiply_rows(in_.q.data(), in_.k.data(), in_.depth, block.buffer(kFirst));
    block.multiply_rows(reals_of(q_sizes_).data(), reals_of(k_sizes_).data(), in_.depth, block.buffer(kSecond));
    for (int64_t i = 0; i < block.rows; ++i) {
      double* low = block.buffer(kCentres) + i * count;
      double* high = block.buffer(kRadii) + i * count;
      bound_scores(block, i, block.buffer(kFirst) + i * count, block.buffer(kSecond) + i * count, low, high);
      // The row's largest score is between these.
      double least_top = -INFINITY;
      double most_top = -INFINITY;
      bool has_nan = false;
      for (int64_t j = 0; j < count; ++j) {
        least_top = std::max(least_top, low[j]);
        most_top = std::max(most_top, high[j]);
        has_nan |= std::isnan(low[j]);
      }
      if (skips && !(masked_score_ - least_top < kLeastExponent)) return false;
      rows[i] = {count, has_nan || least_top == INFINITY || (most_top == -INFINITY && in_.options.is_spelt_out)};
      if (rows[i].is_nan || most_top == INFINITY || (least_top == -INFINITY && in_.options.is_spelt_out))
        may_be_non_finite_ = true;
      if (rows[i].is_nan) {
        // A machine may skip the keys that are masked.
        for (int64_t j = 0; j < count; ++j) low[j] = high[j] = high[j] == -INFINITY ? 0 : NAN;
        in_.fill_hidden(block, i, 0, low);
      } else if (!bound_weights(least_top, most_top, count, low, high, rows[i])) {
        // Rounding decides which keys count, so each weight is only known to be between 0 and 1.
        for (int64_t j = 0; j < count; ++j) low[j] = high[j] = high[j] == -INFINITY ? 0 : 0.5 + roundoffs_.narrow;
      }
      if (is_typical_) limit_movement(count, high);
    }
    return true;
  }

  // Turns the ends of a row's scores into the centres and radii of its weights, unless they are too far apart.
  bool bound_weights(double least_top, double most_top, int64_t count, double* low, double* high, Row& row) const {
    constexpr double kMaxGap = 16;
    if (!(most_top - least_top < kMaxGap)) return false;
    int64_t terms = 0;
    for (int64_t j = 0; j < count; ++j) terms += high[j] - least_top > kLeastExponent ? 1 : 0;
    // A weight goes through one exp, and through another and a product for each rescaling.
    const DType arithmetic = arithmetic_type(in_.dtype);
    const double of_exp = formula_error(ElementwiseOp::kExp, arithmetic, 0, 1) / unit_roundoff(arithmetic) + 1;
    const auto exps = static_cast<double>(1 + std::min(terms, in_.keys / kLeastTileKeys + 2));
    const double of_exponent = error_of(kScalingRoundings);
    const double shift = std::min(std::fabs(least_top), in_.options.is_spelt_out ? kMaxSpeltOutShift : INFINITY);
    const double drift = error_of(of_exp * exps) + of_exponent * (most_top - least_top);
    const double of_total = error_of(static_cast<double>(terms + 4)) + roundoffs_.narrow +
                            (is_typical_ ? 0 : std::expm1(of_exponent * (shift + std::log1p(terms))));
    if (!(of_total < 1)) return false;

    double least_total = 0;
    double most_total = 0;
    for (int64_t j = 0; j < count; ++j) {
      const double from = (low[j] - least_top) * (1 + of_exponent) - drift;
      const double to = (high[j] - least_top) * (high[j] < least_top ? 1 - of_exponent : 1) + drift;
      const double gap = to - from;
      least_total += low[j] = from > kLeastExponent ? std::exp(from) : 0;
      // exp(x) <= 1 + x + x * x up to 1, and that is close for a small x.
      most_total += high[j] = !(to > kLeastExponent) ? 0 : gap < 0x1p-4 ? low[j] * (1 + gap + gap * gap) : std::exp(to);
    }
    // A weight is largest where its own score is, and the others are smallest.
    for (int64_t j = 0; j < count; ++j) {
      double least_rest = std::max(0.0, least_total - low[j]);
      double most_rest = most_total - high[j] + most_total * 0x1p-52;
      if (is_typical_) least_rest = most_rest = (least_rest + most_rest) / 2;
      const double least = low[j] / (low[j] + most_rest) * (1 - of_total);
      const double most = high[j] / (high[j] + least_rest) * (1 + of_total);
      const double lost = high[j] > 0 ? underflow_of(most) : 0;
      low[j] = (least + most) / 2;
      high[j] = (most - least) / 2 + lost;
    }
    row.terms = terms;
    return true;
  }

  // Rounding never moves a value by more than itself, but a rescaled total may lose more than one weight.
  double underflow_of(double size) const {
    return is_typical_ ? std::min(size, roundoffs_.underflow) : roundoffs_.underflow;
  }

  // Weights add up to 1, so they cannot all move far at once.
  static void limit_movement(int64_t count, double* radii) {
    double total = 0;
    for (int64_t j = 0; j < count; ++j) total += radii[j];
    for (int64_t j = 0; total > 1 && j < count; ++j) radii[j] /= total;
  }

  // Replaces the weights by the gradients of the products: weight * (its gradient - the row's mean of those) * scale.
  // The mean may also be computed as the result's product with its gradient.
  void differentiate(QueryBlock& block, const std::vector<Row>& rows) {
    const int64_t count = block.keys;
    const double scale = in_.options.scale;
    const double gain = std::max(1.0, std::fabs(scale));
    const double limit = largest_finite(in_.dtype) / gain;
    const double of_product = error_of(static_cast<double>(in_.value_depth + 3));
    const double of_last = error_of(kScalingRoundings + 2) + roundoffs_.narrow;
    block.multiply_rows(of_result_.values(), v_.values(), in_.value_depth, block.buffer(kFirst));
    block.multiply_rows(of_result_.sizes(), v_.sizes(), in_.value_depth, block.buffer(kSecond));
    for (int64_t i = 0; i < block.rows; ++i) {
      double* centres = block.buffer(kCentres) + i * count;
      double* radii = block.buffer(kRadii) + i * count;
      const double* of_weights = block.buffer(kFirst) + i * count;
      const double* sizes = block.buffer(kSecond) + i * count;
      double mean = 0;
      double moved = 0;
      double size_of_mean = 0;
      for (int64_t j = 0; j < count; ++j) {
        const double term = radii[j] * std::fabs(of_weights[j]);
        mean += centres[j] * of_weights[j];
        moved += is_typical_ ? term * term : term;
        size_of_mean += (centres[j] + radii[j]) * sizes[j];
      }
      const auto roundings = static_cast<double>(rows[i].terms + in_.value_depth + 4);
      const double of_mean =
          (is_typical_ ? std::sqrt(moved) : moved) + error_of(roundings) * size_of_mean + 2 * roundings * least_;
      bool may_overflow = false;
      for (int64_t j = 0; j < count; ++j) {
        const double weight = centres[j] + radii[j];
        const double gap = of_weights[j] - mean;
        const double of_gap = of_product * sizes[j] + of_mean;
        const double radius = std::fabs(scale) * (radii[j] * std::fabs(gap) + weight * of_gap);
        may_overflow |= (std::fabs(gap) + of_gap) * (1 + of_last) > limit;
        centres[j] = weight == 0 ? 0 : centres[j] * gap * scale;
        const double size = std::fabs(centres[j]) + radius;
        radii[j] = weight == 0 ? 0 : radius + of_last * size + gain * underflow_of(size);
      }
      if (may_overflow) may_be_non_finite_ = true;
      in_.fill_hidden(block, i, 0, centres);
      in_.fill_hidden(block, i, 0, radii);
    }
  }

  // Adds the product of the block's intervals with a factor. A sum of n terms is off by n roundoffs of their
  // magnitudes.
  void multiply(QueryBlock& block, const std::vector<Row>& rows, Along along, const AttentionFactor& factor,
                int64_t width, Sum sum) const {
    const double* centres = block.buffer(kCentres);
    const double* radii = block.buffer(kRadii);
    double* sizes = block.buffer(kFirst);
    double* errors = block.buffer(kSecond);
    for (int64_t i = 0; i < block.rows; ++i) {
      // A running softmax also multiplies the sum once for each tile.
      const int64_t terms = along == Along::kKeys ? rows[i].terms + std::min(rows[i].terms, in_.keys / kLeastTileKeys)
                                                  : in_.queries_of_a_head();
      const double of_sum = error_of(static_cast<double>(terms + 4));
      for (int64_t at = i * block.keys, end = at + block.keys; at < end; ++at) {
        if (is_typical_) sizes[at] = std::fabs(centres[at]);
        errors[at] = is_typical_ ? radii[at] * radii[at] : radii[at] + of_sum * (std::fabs(centres[at]) + radii[at]);
      }
    }
    const auto add = along == Along::kKeys ? &QueryBlock::sum_over_keys : &QueryBlock::sum_over_queries;
    (block.*add)(is_typical_ ? sizes : centres, is_typical_ ? factor.sizes() : factor.values(), width, sum.centre);
    (block.*add)(errors, is_typical_ ? factor.squares() : factor.sizes(), width, sum.radius);
  }

  AttentionBlocks in_;
  bool is_typical_;
  AttentionRoundoffs roundoffs_;
  double least_ = is_typical_ ? 0 : least_normal(in_.dtype);
  double largest_ = largest_finite(is_typical_ ? DType::kF64 : arithmetic_type(in_.dtype));
  double masked_score_ = is_typical_ ? in_.options.masked_score : rounded(in_.score_type(), in_.options.masked_score);
  // The scores take q and k as they are.
  Cells q_sizes_ = each_changed(in_.q, [](double x) { return std::fabs(x); });
  Cells k_sizes_ = each_changed(in_.k, [](double x) { return std::fabs(x); });
  AttentionFactor q_{in_.is_gradient ? in_.q : std::span<const double>(), is_typical_};
  AttentionFactor k_{in_.is_gradient ? in_.k : std::span<const double>(), is_typical_};
  AttentionFactor v_{in_.v, is_typical_};
  AttentionFactor of_result_{in_.of_result, is_typical_};
  std::atomic<bool> may_be_non_finite_ = false;
};

}  // namespace

AttentionBounds attention_bounds(const Work& work) { return AttentionError(work, std::nullopt).run(); }

std::vector<PerRankTensor> attention_spread(const Work& work, const AttentionRoundoffs& roundoffs) {
  return attention_on_each_rank(work, [&](const Work& own) {
    AttentionBounds sums = AttentionError(own, roundoffs).run();
    for (size_t n = 0; n < sums.radii.size(); ++n) {
      for (size_t i = 0; i < sums.radii[n].size(); ++i) {
        double& spread = sums.radii[n][i].real;
        spread = (std::isfinite(spread) ? kTypicalShare * std::sqrt(spread) : 0) +
                 roundoffs.arithmetic * sums.centres[n][i].real;
      }
    }
    return std::move(sums.radii);
  });
}

int64_t attention_term_count(const Work& work, size_t result) {
  const AttentionBlocks in(work);
  return result == 0 ? in.keys : in.queries_of_a_head();
}

}  // namespace spmdrun::eval
