// Data-parallel training of one layer, under the placement rules or in per_rank code.
#include <fmt/core.h>

#include <algorithm>

#include "tools/soundness/moves.h"

namespace spmdrun::soundness {
namespace {

// A long loop costs as much as tens of other programs.
constexpr int kLoopsPerLongLoop = 12;

enum class Optimizer : uint8_t { kSgd, kMomentum, kAdam };

struct Weight {
  std::string name;
  Shape shape;
  std::string gradient;
  std::string state;  // the optimizer's names for it, with commas between them
};

std::string joined(const std::vector<Weight>& weights, std::string Weight::*field) {
  std::string list;
  for (const Weight& weight : weights) list += (list.empty() ? "" : ", ") + weight.*field;
  return list;
}

class TrainingLoop {
 public:
  TrainingLoop(Draft& draft, Style style)
      : draft_(draft), style_(style), axis_(draft.some_axis()), rows_(draft.batch_rows(axis_)) {
    const bool is_long = rng_.one_in(kLoopsPerLongLoop);
    steps_ = is_long ? rng_.between(50, 300) : rng_.between(1, 5);
    width_ = is_long ? rng_.between(2, 4) : draft.some_size();
    columns_ = is_long ? rng_.between(2, 3) : draft.some_size();
    optimizer_ = rng_.one_in(2) ? Optimizer::kSgd : rng_.one_in(2) ? Optimizer::kMomentum : Optimizer::kAdam;
    clips_ = rng_.one_in(4);
    // The placement rules weigh uneven pieces rightly, as local means do not.
    if (style == Style::kPlacements && rng_.one_in(2)) rows_ = std::to_string(draft.some_size());
  }

  void write(const Tensor& h) {
    const std::string batch = draft_.batch_input(rows_, width_, axis_);
    const std::string output = layer(draft_.bind(fmt::format("{} + tanh(mean({}))", batch, h.name)));
    const std::string loss = loss_of(output);
    for (Weight& weight : weights_) start_state(weight);

    if (style_ == Style::kPerRank) draft_.write("- per_rank:");
    draft_.write(fmt::format("- repeat: {}", steps_), depth());
    draft_.write("  as: n", depth());
    draft_.write("  steps:", depth());
    const std::string gradients = joined(weights_, &Weight::gradient);
    write_step(gradients, fmt::format("grad({}, {})", loss, joined(weights_, &Weight::name)));
    std::string rate = learning_rate();
    // Only plain SGD is linear in the gradient, so only there may the rate do the averaging.
    if (averages_ && optimizer_ == Optimizer::kSgd && !clips_ && rng_.one_in(3)) {
      rate = draft_.divided_by_size(rate, axis_);
      averages_ = false;
    }
    for (const Weight& weight : weights_) write_step(weight.gradient, reduced(weight.gradient));
    if (clips_) {
      const std::string limit = rng_.pick({"0.05", "1.0"});
      const char* entry = weights_.size() == 1 ? "[0]" : "";
      write_step(gradients, fmt::format("clip_by_global_norm([{}], {}){}", gradients, limit, entry));
    }
    for (const Weight& weight : weights_) {
      update(weight, rate);
      draft_.results.push_back({weight.name});
    }
  }

 private:
  int depth() const { return style_ == Style::kPerRank ? 1 : 0; }
  std::string over() const { return "axis=" + draft_.mesh.name(axis_); }
  void write_step(const std::string& names, const std::string& expression) {
    draft_.write(fmt::format("- {}: {}", names, expression), depth() + 1);
  }

  std::string random_matrix(const Shape& shape) { return draft_.float_input(shape, draft_.replicated(), 0.3); }
  std::string trained(const std::string& input, const Shape& shape) {
    std::string name = draft_.bind(input);
    weights_.push_back({name, shape, draft_.fresh_name()});
    return name;
  }

  std::string layer(const std::string& x) {
    const Shape shape = {width_, columns_};
    std::string z;
    if (rng_.one_in(5)) {
      // As in LoRA. The first factor has no gradient until the second has left zero.
      steps_ = std::max(steps_, 3);
      const std::string frozen = random_matrix(shape);
      const std::string a = trained(random_matrix({width_, 2}), {width_, 2});
      const std::string b = trained(draft_.zero_input({2, columns_}), {2, columns_});
      z = fmt::format("{0} @ {1} + {0} @ {2} @ {3}", x, frozen, a, b);
    } else {
      z = x + " @ " + trained(random_matrix(shape), shape);
      if (rng_.one_in(3)) z += " + " + trained(draft_.zero_input({columns_}), {columns_});
    }
    // A relu with few results can be dead in all of them, which leaves no gradient to compare.
    const bool is_small = draft_.mesh.size(axis_) * columns_ < 12;
    return fmt::format("{}({})", is_small ? rng_.pick({"tanh", "gelu"}) : rng_.pick({"tanh", "relu", "gelu"}), z);
  }

  std::string loss_of(const std::string& z) {
    const std::string target = rng_.one_in(2) ? "0.5" : draft_.batch_input(rows_, columns_, axis_);
    const std::string squares = fmt::format("({} - {}) ** 2", z, target);
    if (rng_.one_in(5)) return fmt::format("sum({}) / {} / {}", squares, rows_, columns_);
    const int way = style_ == Style::kPerRank ? rng_.between(0, 2) : 0;
    // Local means are averaged. So is a loss that every rank computes whole, unless each keeps only its own terms.
    const bool is_adjoint = rng_.one_in(2);
    averages_ = style_ == Style::kPerRank && (way == 0 || is_adjoint);
    const std::string options = fmt::format("{}, grad={}", over(), is_adjoint ? "adjoint" : "local");
    if (way == 1) return fmt::format("mean(logsumexp(all_gather({}, dim=0, {}), dim=0))", z, options);
    if (way == 2) return fmt::format("mean((all_reduce(sum({}, dim=0), {}) / {} - 0.5) ** 2)", z, options, rows_);
    return "mean(" + squares + ")";
  }

  std::string learning_rate() {
    if (optimizer_ == Optimizer::kAdam) return rng_.pick({"0.01", "0.003"});
    if (optimizer_ == Optimizer::kSgd && weights_.size() == 1 && steps_ <= 5) return rng_.pick({"0.3", "0.03"});
    // The loss's curvature grows with the width, and a rate beyond its reciprocal diverges.
    return fmt::format("{:.2g}", (rng_.one_in(2) ? 0.3 : 0.1) / static_cast<double>(width_));
  }

  std::string zeros_for(const Weight& weight) {
    const int way = rng_.between(0, 2);
    return draft_.bind(way == 0 ? "0" : way == 1 ? "zeros_like(" + weight.name + ")" : draft_.zero_input(weight.shape));
  }

  void start_state(Weight& weight) {
    if (optimizer_ != Optimizer::kSgd) weight.state = zeros_for(weight);
    if (optimizer_ == Optimizer::kAdam) weight.state += ", " + zeros_for(weight);
  }

  std::string reduced(const std::string& gradient) {
    if (style_ == Style::kPlacements) return fmt::format("all_reduce({}, {})", gradient, over());
    if (rng_.one_in(2)) return fmt::format("all_reduce({}, {}, op={})", gradient, over(), averages_ ? "avg" : "sum");
    const std::string total = summed_by_hand(draft_, gradient, axis_);
    return averages_ ? draft_.divided_by_size(total, axis_) : total;
  }

  void update(const Weight& weight, const std::string& rate) {
    if (optimizer_ == Optimizer::kSgd) {
      return write_step(weight.name, fmt::format("{} - {} * {}", weight.name, rate, weight.gradient));
    }
    const std::string names = weight.name + ", " + weight.state;
    const std::string arguments = fmt::format("{}, {}, {}, lr={}", weight.name, weight.gradient, weight.state, rate);
    if (optimizer_ == Optimizer::kMomentum) return write_step(names, "sgd(" + arguments + ")");
    // The default eps rounds to 0 in f16.
    const char* eps = draft_.dtype == "f16" ? ", eps=1e-3" : "";
    write_step(names, fmt::format("{}({}, step=n + 1{})", rng_.pick({"adam", "adamw"}), arguments, eps));
  }

  Draft& draft_;
  Rng& rng_ = draft_.rng;
  Style style_;
  int axis_;
  std::string rows_;
  int steps_;
  int64_t width_;
  int64_t columns_;
  Optimizer optimizer_;
  bool clips_;
  bool averages_ = false;  // the ranks' gradients, rather than summing them
  std::vector<Weight> weights_;
};

}  // namespace

void train(Draft& draft, Tensor h, Style style) {
  draft.make_all_replicated(h);
  TrainingLoop(draft, style).write(h);
}

}  // namespace spmdrun::soundness
