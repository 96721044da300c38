#include "interpreter/verify/ensemble.h"

namespace spmdrun::verification {

Ensemble::Ensemble(Subject& subject, MakeEvaluator make, int copies, Noise noise)
    : subject_(subject), exact_((subject.*make)(nullptr)) {
  noise.guide = &exact_;
  for (int i = 0; i < copies; ++i, ++noise.copy) copies_.push_back((subject.*make)(with_noise(exact_.graph(), noise)));
}

const Instruction& Ensemble::step(const char* phase) {
  const Instruction& instruction = subject_.step(exact_, phase);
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

void Ensemble::restart_from(ValueId value, const plain::PerRankTensor& spread) {
  exact_.replace(value, spread);
  for (plain::Evaluator& copy : copies_) copy.replace(value, spread);
}

void Ensemble::scale(ValueId value, double factor) {
  const auto scale_in = [&](plain::Evaluator& evaluator) {
    evaluator.replace(value, plain::changed(evaluator.value(value), [&](plain::Cells& cells, int /*rank*/) {
                        for (plain::Cell& cell : cells) cell.real *= factor;
                      }));
  };
  scale_in(exact_);
  for (plain::Evaluator& copy : copies_) scale_in(copy);
}

NoiseSamples Ensemble::noise_samples(ValueId value, const Side& exact) const {
  NoiseSamples noise_samples{exact};
  for (const plain::Evaluator& copy : copies_)
    noise_samples.copies.push_back(wholes_of(copy.value(value), copy.graph(), value));
  return noise_samples;
}

WeightedCopy copy_of_any_run(Subject& subject, uint64_t copy) {
  const bool is_amplified = copy / 2 % 2 == 1;
  Ensemble ensemble(
      subject, &Subject::on_ranks, 1,
      {.copy = copy, .gain = is_amplified ? 4.0 : 1.0, .reorders = Noise::kLibrarySums, .underflows = true});
  while (!ensemble.exact().done()) ensemble.step("deriving the tolerance");
  WeightedCopy result{.weight = is_amplified ? 0.3 : 1};
  for (const Output& output : subject.program().outputs) {
    result.exact.push_back(ensemble.exact().value(output.value));
    for (const plain::Evaluator& noisy : ensemble.copies()) result.outputs.push_back(noisy.value(output.value));
  }
  return result;
}

}  // namespace spmdrun::verification
