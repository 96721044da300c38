#include "interpreter/fix/draft.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/verify/context.h"

namespace spmdrun::fix {
namespace {

using verification::Comparand;

// A program that has not run, for the verifier's evaluations.
class PlainEvaluation {
 public:
  PlainEvaluation(const CheckedProgram& program, const Timer& timer)
      : run_{.program = program, .outputs = no_outputs_, .progress = [&timer](const char*, double) { timer.check(); }} {
  }

  verification::Context& context() { return context_; }

 private:
  std::vector<Pieces> no_outputs_;
  FinishedRun run_;
  verification::Context context_{run_};
};

}  // namespace

Draft::Draft(const Subject& subject, std::string program_text, const Overrides& overrides, CheckOptions options) {
  // An edit may make a long loop unroll, and checking cannot be interrupted.
  const int64_t size = std::max(subject.program.graph.size(), subject.program.reference.size());
  options.max_instructions = std::min(options.max_instructions, 10'000 + 4 * size);
  tree = syntax::parse_program(sources, sources.add(subject.sources.name(0), std::move(program_text)));
  program = check_program(tree, overrides, sources, options);
  subject.bind_inputs(program);
}

std::unique_ptr<Draft> try_draft(const Subject& subject, std::string text, const Overrides& overrides) try {
  return std::make_unique<Draft>(subject, std::move(text), overrides);
} catch (const Refusal&) {
  return nullptr;
}

std::string_view text_of_param(const syntax::Definition& param, const Overrides& overrides, const Sources& sources) {
  std::string_view text = sources.text(param.value.span);
  for (const auto& [name, given] : overrides.params) {
    if (name == param.name.text) text = given;
  }
  return text;
}

Values evaluate_ranks(const CheckedProgram& program, const Timer& timer) {
  PlainEvaluation evaluation(program, timer);
  eval::Evaluator evaluator = evaluation.context().on_ranks();
  return evaluation.context().outputs_of(evaluator, "");
}

OneDevice evaluate_one_device(const CheckedProgram& program, const Timer& timer) {
  PlainEvaluation evaluation(program, timer);
  eval::Evaluator evaluator = evaluation.context().on_one_device();
  while (!evaluator.done()) evaluation.context().step(evaluator, "");
  const auto whole = [&](ValueId value) {
    return value == kNoValue ? Comparand() : verification::wholes_of(evaluator.value(value), program.reference, value);
  };
  OneDevice result;
  for (const Output& output : program.outputs) {
    result.outputs.push_back(whole(output.reference));
    result.equals.push_back(whole(output.equals));
  }
  return result;
}

double error_between(const Comparand& got, const Comparand& want) {
  // What cancels to about zero is all rounding.
  constexpr double kLeastScale = 1e-4;
  if (want.replicas.size() != 1 && want.replicas.size() != got.replicas.size()) return INFINITY;
  const double error = relative_error(verification::distance(got, want), std::max(norm(want), kLeastScale));
  return std::isnan(error) ? INFINITY : error;
}

bool are_same(const Values& a, const Values& b) {
  return std::ranges::equal(a, b, [](const Comparand& x, const Comparand& y) {
    return x.exists() == y.exists() && (!x.exists() || error_between(x, y) <= kSameValue);
  });
}

bool are_same(const OneDevice& a, const OneDevice& b) {
  return are_same(a.outputs, b.outputs) && are_same(a.equals, b.equals);
}

}  // namespace spmdrun::fix
