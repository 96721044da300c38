// Which step's rounding, or which codec, contributes most to an output's error.
#pragma once

#include <optional>
#include <string>

#include "interpreter/verify/context.h"

namespace spmdrun::verification {

// The output as the ranks give it in f64 with an exact sum in place of each codec. It does not exist if no codec
// reaches the output, or if there is no memory to evaluate it.
Comparand without_codecs(Context& context, size_t output);

struct LossyStep {
  Span span;
  std::string why;  // what it loses, and how much of the error that is
  bool is_codec = false;
  DType dtype = DType::kF32;  // that it rounds to
};

// `exact` is the output in f64 without codecs. A replay gives the error that each step of the run makes on its own
// operands. The errors of some steps are added to an evaluation that is otherwise exact, and how far that moves the
// output is their contribution. So a step that is exact in the run is never blamed, nor one that only magnifies an
// earlier error. There is no result if no step moves the output, or if there is no memory for the search.
std::optional<LossyStep> find_lossiest_step(Context& context, size_t output, const Comparand& exact);

}  // namespace spmdrun::verification
