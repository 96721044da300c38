#include "interpreter/verify/shortcut.h"

#include <algorithm>

#include "interpreter/verify/compare/tolerance.h"
#include "interpreter/verify/cost.h"
#include "interpreter/verify/expectation.h"
#include "interpreter/verify/rel_error.h"

namespace spmdrun::verification {

std::optional<std::vector<Comparison>> try_shortcut(Subject& subject, const std::vector<Side>& got) {
  const std::vector<Output>& outputs = subject.program().outputs;
  const auto dtype_of = [&](const Output& output) { return subject.graph().type(output.value).dtype; };
  const auto needs_more = [&](const Output& output) {
    return has_expected_pieces(output) || (is_half(dtype_of(output)) && !output.rel_error);
  };
  if (!subject.is_large() || can_be_wrong(subject.program()) || std::any_of(outputs.begin(), outputs.end(), needs_more))
    return std::nullopt;

  plain::Evaluator reference = subject.on_one_device();
  const std::vector<Side> one_device = subject.outputs_of(reference, "evaluating on one device");
  std::vector<Comparison> passed;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Output& output = outputs[i];
    const Side expected = has_expected_values(output) ? expected_values(output) : Side();
    if (output.rel_error) {
      const double error = compare_within_rel_error(output, got[i], expected, one_device[i]).error;
      passed.push_back({.passed_by = Criterion::kRelError, .rel_error = error, .tolerance = *output.rel_error});
    } else {
      const Tolerance tight = dtype_of(output) == DType::kF32 ? tight_in_f32() : tight_in_f64();
      for (const Side* want : {&expected, &one_device[i]}) {
        if (!want->replicas.empty() && disagreement(got[i], *want, tight)) return std::nullopt;
      }
      const Side& want = expected.replicas.empty() ? one_device[i] : expected;
      passed.push_back({.passed_by = Criterion::kElementwise,
                        .rel_error = relative_error(distance(got[i], want), norm(want)),
                        .tolerance = got[i].is_real ? tight.relative : 0});
    }
    passed.back().ok = passed.back().rel_error <= passed.back().tolerance;
    if (!passed.back().ok) return std::nullopt;
  }
  return passed;
}

}  // namespace spmdrun::verification
