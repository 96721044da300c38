// Evaluates the ranks and one device in f64, each with noisy copies, and compares their values at the same point.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "interpreter/verify/ensemble.h"
#include "interpreter/verify/gradient_ledger.h"

namespace spmdrun::verification {

// How two values in f64 compare.
struct Match {
  enum Outcome : uint8_t {
    kEqual,       // closely enough to have shown a fault of 0.1%
    kUnresolved,  // noise explains the difference, and could hide a fault
    kDifferent,
  };
  Outcome outcome = kEqual;
  Disagreement elements;  // unless they are equal
};

// A value on the ranks and its counterpart.
struct MatchedProbe {
  Side got;
  Side want;
  Match match;
};

enum class NanPolicy : uint8_t { kDiffers, kEqualsNan };

// Multiplies some gradients by a factor, on the ranks and on one device alike.
struct GradientScaling {
  GradientSources sources;
  double factor = 1;
};

class Lockstep {
 public:
  using Observer = std::function<void(const plain::Evaluator& evaluator, const Instruction& instruction)>;

  // Without copies, whatever is not tightly equal is different. `on_one_device` sees each of one device's steps.
  Lockstep(Subject& subject, int copies, const GradientScaling& scaling, Observer on_one_device);

  const plain::Evaluator& ranks() const { return ranks_.exact(); }
  const Instruction& step_ranks() { return step(ranks_); }
  // Runs one device on to the mark that the ranks have just passed, and gives its value there, if it comes by.
  std::optional<ValueId> counterpart(const Instruction& probe);
  void finish_one_device();

  Side on_ranks(ValueId value) const { return ranks_.whole(value); }
  Side on_one_device(ValueId reference) const { return one_.whole(reference); }
  // `got` is `value` on the ranks.
  MatchedProbe meet(const Side& got, ValueId value, ValueId reference, NanPolicy nans);
  // The first replica stands in for one device.
  MatchedProbe meet_replicas(const Side& got, ValueId value);

  // A long loop amplifies rounding until it could hide a fault. So while the two sides are still equal, both can go on
  // from the ranks' value.
  void restart_if_noisy(ValueId value, ValueId reference, const MatchedProbe& equal);

 private:
  const Instruction& step(Ensemble& ensemble);
  // `wobbles` is called only if the two are not tightly equal.
  Match match(const Side& got, const Side& want, NanPolicy nans,
              const std::function<std::vector<NoiseSamples>()>& wobbles);

  Subject& subject_;
  int copies_;
  const GradientScaling& scaling_;
  Observer on_one_device_;
  Ensemble ranks_;
  Ensemble one_;
  plain::ProbeFinder finder_{one_.exact(), [this]() -> const Instruction& { return step(one_); }};
};

}  // namespace spmdrun::verification
