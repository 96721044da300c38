#include "interpreter/fix/proof.h"

#include <algorithm>
#include <memory>

#include "interpreter/fix/screen.h"
#include "interpreter/verify/context.h"

namespace spmdrun::fix {

bool Prover::verifies(const std::string& text, const Overrides& overrides, bool must_meet_budget) {
  const Report report = subject_.verify(text, overrides, [this] { timer_.poll(); });
  if (report.verdict == Verdict::kVerified) return report.diagnostics.empty();
  timer_.poll();
  const auto is_over_budget = [](const Diagnostic& error) { return error.code == ErrorCode::kOverBudget; };
  return !must_meet_budget && report.verdict == Verdict::kMismatch && !report.diagnostics.empty() &&
         std::ranges::all_of(report.diagnostics, is_over_budget) &&
         std::ranges::all_of(report.outputs, &Comparison::ok);
}

bool Prover::holds_on(const Trial& trial, const std::string& text, bool replaces_literal) {
  // A budget is written for the program's own mesh.
  if (!verifies(text, trial.overrides, /*must_meet_budget=*/false)) return false;
  if (replaces_literal) return true;
  const std::unique_ptr<Draft> draft = try_draft(subject_, text, trial.overrides);
  return draft && are_same(evaluate_one_device(draft->program, timer_), trial.one_device);
}

// No seed changes the values of `data`, a file or the caller's tensor, and small whole numbers are full of
// coincidences.
bool Prover::holds_for_other_values(const std::string& text) const {
  const auto is_given = [](const InputSource& input) {
    return is_float(input.dtype) && !std::holds_alternative<GeneratedTensor>(input.values) &&
           !std::holds_alternative<std::shared_ptr<const WrittenPieces>>(input.values);
  };
  const auto depends_on_them = [](const Output& output) {
    return verification::has_expected_values(output) || output.rel_error;
  };
  const CheckedProgram& program = original_.program;
  if (std::ranges::none_of(program.inputs, is_given) || std::ranges::any_of(program.outputs, depends_on_them))
    return true;
  Subject random = subject_;
  random.bind_inputs = [&](CheckedProgram& edited) {
    subject_.bind_inputs(edited);
    for (InputSource& input : edited.inputs) {
      if (is_given(input)) input.values = GeneratedTensor();
    }
  };
  try {
    const Draft original(random, original_.text(), overrides_);
    // The values may have had a meaning that random ones lack, as indices or the arguments of a logarithm do.
    if (const OneDevice result = evaluate_one_device(original.program, timer_); !are_same(result, result)) return true;
    const Candidate whole = {.edits = {{{0, 0, static_cast<uint32_t>(original.text().size())}, text}}};
    const Screened::Outcome outcome = Screen(random, original, overrides_, timer_).test(whole).outcome;
    return outcome == Screened::kPassed;
  } catch (const Refusal&) {
    return true;
  }
}

// The search may have used smaller ones.
bool Prover::suits_the_real_shapes(const std::string& text) const {
  if (overrides_.params == subject_.overrides.params) return true;
  const std::unique_ptr<Draft> draft = try_draft(subject_, text, subject_.overrides);
  return draft && keeps_outputs(subject_.program, draft->program) &&
         subject_.check(text, subject_.overrides).diagnostics.empty();
}

void Prover::try_uneven_blocks(const Trial& trial, const std::string& text, bool replaces_literal, Proof& proof) try {
  if (holds_on(trial, text, replaces_literal)) {
    proof.meshes.push_back(trial.mesh);
  } else {
    proof.fails_when_uneven = trial.mesh;
  }
} catch (const OutOfTime&) {
  // The fix is proven without it.
}

std::optional<Proof> Prover::prove(const std::string& text, bool replaces_literal) {
  if (!verifies(text, overrides_, /*must_meet_budget=*/true) || !suits_the_real_shapes(text)) return std::nullopt;
  if (!replaces_literal && !holds_for_other_values(text)) return std::nullopt;
  if (!trials_) trials_ = choose_trials(subject_, original_, overrides_, timer_);
  Proof proof = {{trials_->own.seed}, {trials_->own.mesh}};
  for (const Trial& trial : trials_->other_meshes) {
    if (holds_on(trial, text, replaces_literal)) {
      proof.meshes.push_back(trial.mesh);
      if (trials_->needs_only_one_mesh) break;
    } else if (!trials_->needs_only_one_mesh || &trial == &trials_->other_meshes.back()) {
      return std::nullopt;
    }
  }
  if (const std::optional<Trial>& trial = trials_->other_seed) {
    if (!holds_on(*trial, text, replaces_literal)) return std::nullopt;
    proof.seeds.push_back(trial->seed);
  }
  if (trials_->uneven) try_uneven_blocks(*trials_->uneven, text, replaces_literal, proof);
  return proof;
}

}  // namespace spmdrun::fix
