#include "interpreter/verify/ensemble.h"

namespace spmdrun::verification {

Ensemble::Ensemble(Context& context, MakeEvaluator make, int copies, Noise noise)
    : context_(context), exact_((context.*make)(nullptr)) {
  noise.guide = &exact_;
  for (int i = 0; i < copies; ++i, ++noise.copy) copies_.push_back((context.*make)(with_noise(exact_.graph(), noise)));
}

const Instruction& Ensemble::step(const char* phase) {
  const Instruction& instruction = context_.step(exact_, phase);
  copies_.remove_if([](plain::Evaluator& copy) {
    try {
      copy.step();
      return false;
    } catch (const Refusal&) {
      return true;
    }
  });
  return instruction;
}

void Ensemble::update(ValueId value, const std::function<plain::PerRankTensor(const plain::PerRankTensor&)>& change) {
  exact_.replace(value, change(exact_.value(value)));
  for (plain::Evaluator& copy : copies_) copy.replace(value, change(copy.value(value)));
}

NoiseSamples Ensemble::noise_samples(ValueId value, const Comparand& exact) const {
  NoiseSamples samples{exact};
  for (const plain::Evaluator& copy : copies_)
    samples.copies.push_back(wholes_of(copy.value(value), copy.graph(), value));
  return samples;
}

WeightedCopy copy_for_any_backend(Context& context, uint64_t copy) {
  const bool is_amplified = copy / 2 % 2 == 1;
  Ensemble ensemble(
      context, &Context::on_ranks, 1,
      {.copy = copy, .gain = is_amplified ? 4.0 : 1.0, .reorders = Noise::kLibrarySums, .underflows = true});
  while (!ensemble.exact().done()) ensemble.step("deriving the tolerance");
  WeightedCopy result{.weight = is_amplified ? 0.3 : 1};
  for (const Output& output : context.program().outputs) {
    result.exact.push_back(ensemble.exact().value(output.value));
    for (const plain::Evaluator& noisy : ensemble.copies()) result.outputs.push_back(noisy.value(output.value));
  }
  return result;
}

}  // namespace spmdrun::verification
