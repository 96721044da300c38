#include "interpreter/fix/draft.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/verify/context.h"
#include "interpreter/verify/dataflow.h"
#include "support/hash.h"

namespace spmdrun::fix {
namespace {

using verification::Comparand;

// What cancels to about zero is all rounding.
constexpr double kLeastScale = 1e-4;

// A program that has not run, for the verifier's evaluations.
class PlainEvaluation {
 public:
  PlainEvaluation(const CheckedProgram& program, const Timer& timer)
      : run_{.program = program, .progress = [&timer](const char*, double) { timer.check(); }} {}

  verification::Context& context() { return context_; }

 private:
  FinishedRun run_;
  verification::Context context_{run_};
};

Fingerprint fingerprint_of(const Comparand& value) {
  std::vector<Fingerprint> replicas;
  for (const verification::Replica& replica : value.replicas) {
    Fingerprint& print = replicas.emplace_back(Fingerprint{replica.shape});
    for (size_t i = 0; i < replica.cells->size(); ++i) {
      const double element = eval::real_of((*replica.cells)[i], value.is_real);
      if (!std::isfinite(element)) continue;
      print.projection += element * (1 + std::ldexp(static_cast<double>(splitmix64(i)), -64));
      print.norm += std::fabs(element);
    }
  }
  Fingerprint first = replicas.empty() ? Fingerprint() : replicas[0];
  first.replicas_agree = std::ranges::all_of(replicas, [&](const Fingerprint& other) { return first.matches(other); });
  return first;
}

NamedValues named_values(verification::Context& context, eval::Evaluator evaluator, std::vector<ValueId> outputs) {
  const Graph& graph = evaluator.graph();
  const verification::ValueSet is_used = verification::ancestors(graph, std::move(outputs));
  NamedValues names;
  while (!evaluator.done()) {
    const Instruction& instruction = context.step(evaluator, "");
    const auto* probe = std::get_if<op::Probe>(&instruction.op);
    if (probe == nullptr || probe->purpose != op::Probe::kBinding || evaluator.skips(instruction)) continue;
    if (const ValueId value = instruction.operands[0]; is_used[value])
      names[probe->name] = fingerprint_of(verification::wholes_of(evaluator.value(value), graph, value));
  }
  return names;
}

}  // namespace

Draft::Draft(const Subject& subject, std::string program_text, const Overrides& overrides, CheckOptions options) {
  // An edit may make a long loop unroll, and checking cannot be interrupted.
  const int64_t size = std::max(subject.program.graph.size(), subject.program.reference.size());
  options.max_instructions = std::min(options.max_instructions, 10'000 + 4 * size);
  tree = syntax::parse_program(sources, sources.add(subject.sources.name(0), std::move(program_text)));
  syntax::load_imports(tree, overrides.folder, sources);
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

bool Fingerprint::matches(const Fingerprint& other) const {
  return shape == other.shape && std::fabs(projection - other.projection) <= kSameValue * std::max(norm, kLeastScale);
}

NamedValues names_on_ranks(const CheckedProgram& program, const Timer& timer) {
  PlainEvaluation evaluation(program, timer);
  verification::Context& context = evaluation.context();
  return named_values(context, context.on_ranks(nullptr, {.bindings = true}), context.output_values());
}

NamedValues names_on_one_device(const CheckedProgram& program, const Timer& timer) {
  PlainEvaluation evaluation(program, timer);
  std::vector<ValueId> outputs;
  for (const Output& output : program.outputs) {
    if (output.reference != kNoValue) outputs.push_back(output.reference);
  }
  return named_values(evaluation.context(), evaluation.context().on_one_device(nullptr, {.bindings = true}), outputs);
}

double error_between(const Comparand& got, const Comparand& want) {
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
