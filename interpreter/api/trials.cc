#include "interpreter/api/trials.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <utility>

#include "interpreter/api/redraw_inputs.h"
#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/io/inputs.h"
#include "interpreter/verify/compare/comparand.h"
#include "interpreter/verify/evaluator.h"
#include "support/hash.h"

namespace spmdrun {
namespace {

using verification::Comparand;

// An output that changes on one input in four is missed by so many trials once in a thousand times.
constexpr int kMaxTrialsOfKind = 24;
// A change has to be well beyond the tolerance of f32, and a contradiction beyond the rounding of bf16 inputs.
constexpr double kLeastChange = 1e-4;
constexpr double kLeastContradiction = 2e-2;

using OutputValues = std::map<std::string, Comparand>;

OutputValues evaluate_reference(const CheckedProgram& program) {
  std::vector<ValueId> kept;
  for (const Output& output : program.outputs) {
    if (value_in_reference(output) != kNoValue) kept.push_back(value_in_reference(output));
  }
  const auto inputs = [&](int input) {
    return eval::PerRankTensor{eval::share(eval::to_cells(whole_input(program.inputs[input], program.graph.mesh)))};
  };
  eval::Evaluator evaluator(program.reference, inputs, kept);
  while (!evaluator.done()) evaluator.step();
  OutputValues values;
  for (const Output& output : program.outputs) {
    const ValueId value = value_in_reference(output);
    if (value == kNoValue) continue;
    const Comparand& whole = values[output.name] =
        verification::wholes_of(evaluator.value(value), program.reference, value);
    if (verification::all_elements(whole, [](double element) { return !std::isnan(element); })) continue;
    refuse(ErrorCode::kNotFinite, output.span,
           fmt::format("the reference gives NaN in {}, so no submission could pass", output.name),
           "choose inputs on which every step of the reference is defined");
  }
  return values;
}

bool differ_by_more(const Comparand& a, const Comparand& b, const Output& output, double least) {
  const verification::Distance off = verification::distance(a, b);
  return off.shapes_differ ||
         verification::relative_error(off, verification::norm(b)) > std::max(least, 2 * output.rel_error.value_or(0));
}

bool contradicts_data(const Output& output, const Comparand& value) {
  const auto* data = std::get_if<std::shared_ptr<const WrittenTensor>>(&output.expected);
  if (data == nullptr) return false;
  const eval::Piece cells = eval::share(eval::to_cells(to_host_tensor(**data, DType::kF64)));
  return differ_by_more(value, {.replicas = {{{0}, (*data)->shape, cells}}}, output, kLeastContradiction);
}

class TrialChooser {
 public:
  explicit TrialChooser(const Overrides& overrides) : overrides_(overrides) {
    const ExerciseFile& file = overrides.exercise.value();
    tree_ =
        syntax::load_exercise(sources_, sources_.add(file.path, syntax::normalize_text(file.text)), overrides.folder);
  }

  Trials choose(const std::vector<uint64_t>& seeds) {
    if (seeds.empty()) refuse(ErrorCode::kBadOption, {}, "grading needs at least one seed");
    start(check(seeds[0]));
    for (const uint64_t seed : seeds) {
      trials_.given.push_back({seed});
      if (trials_.given.size() > 1) changes_an_output(evaluate_reference(check(seed)));
    }
    uint64_t state = seeds[0];
    for (const Redraw::Kind kind : {Redraw::kNone, Redraw::kPerturb, Redraw::kResample}) {
      for (int i = 0; i < kMaxTrialsOfKind && !unchanged_.empty(); ++i) {
        if (!try_trial({splitmix64(state += kSplitMix64Gamma) >> 32, {kind, dropped_}})) break;
      }
    }
    if (!unchanged_.empty()) warn(unchanged_[0], "has the same value on all the inputs that were tried");
    return std::move(trials_);
  }

 private:
  CheckedProgram check(uint64_t seed) {
    overrides_.seed = seed;
    Sources sources = sources_;  // each check adds to them
    return check_exercise(tree_, overrides_, sources);
  }

  void start(const CheckedProgram& program) {
    first_ = evaluate_reference(program);
    const std::vector<bool> is_random = depend_on_random_inputs(program);
    for (size_t i = 0; i < program.outputs.size(); ++i) {
      const Output& output = program.outputs[i];
      const auto value = first_.find(output.name);
      if (value != first_.end() && !contradicts_data(output, value->second)) {
        unchanged_.push_back(output);
      } else if (output.is_listed || is_random[i]) {
        refuse(ErrorCode::kUnmetExpectation, output.span,
               fmt::format("the reference does not give {} the values under `expect`, so no submission could pass",
                           output.name),
               "remove those values: the reference says what is right, on any seed");
      } else {
        if (dropped_.empty()) warn(output, "is compared only with the values under `expect`");
        dropped_.push_back(output.name);
      }
    }
  }

  // Returns whether another trial of this kind could help.
  bool try_trial(const Trial& trial) try {
    CheckedProgram program = check(trial.seed);
    if (!redraw_inputs(program, trial.redraw, trial.seed) && trial.redraw.kind != Redraw::kNone) return false;
    if (changes_an_output(evaluate_reference(program))) trials_.added.push_back(trial);
    return true;
  } catch (const Refusal&) {
    return true;  // the reference is not defined on these inputs
  }

  bool changes_an_output(const OutputValues& values) {
    return 0 < std::erase_if(unchanged_, [&](const Output& output) {
             return differ_by_more(values.at(output.name), first_.at(output.name), output, kLeastChange);
           });
  }

  void warn(const Output& output, std::string_view why) {
    trials_.diagnostics.push_back({.code = ErrorCode::kWeakExercise,
                                   .message = fmt::format("{} {}, so a submission could type it in", output.name, why),
                                   .span = output.span,
                                   .help = "compute it under `reference`, from random inputs that change it",
                                   .severity = Diagnostic::kWarning});
  }

  Overrides overrides_;
  Sources sources_;
  syntax::Program tree_;
  OutputValues first_;
  std::vector<Output> unchanged_;
  std::vector<std::string> dropped_;
  Trials trials_;
};

}  // namespace

Trials trials_of_exercise(const Overrides& overrides, const std::vector<uint64_t>& seeds) {
  return TrialChooser(overrides).choose(seeds);
}

}  // namespace spmdrun
