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

Wobble Ensemble::wobble(ValueId value, const Side& exact) const {
  Wobble wobble{exact};
  for (const plain::Evaluator& copy : copies_)
    wobble.copies.push_back(wholes_of(copy.value(value), copy.graph(), value));
  return wobble;
}

}  // namespace spmdrun::verification
