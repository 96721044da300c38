#include "interpreter/fix/proof.h"

#include <algorithm>
#include <memory>
#include <string_view>

#include "interpreter/fix/screen.h"
#include "interpreter/fix/smaller.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/verify/context.h"

namespace spmdrun::fix {
namespace {

// Whether what is expected of it was written for the program's own inputs.
bool depends_on_the_inputs(const Output& output) {
  return verification::has_expected_values(output) || output.rel_error;
}

int count_uses(std::string_view text, std::string_view name) {
  const auto is_in_name = [&](size_t at) { return syntax::is_name(std::string("_") + syntax::byte_at(text, at)); };
  int count = 0;
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1))
    count += is_in_name(at - 1) || is_in_name(at + name.size()) ? 0 : 1;
  return count;
}

}  // namespace

bool Prover::verifies(const std::string& text, const Overrides& overrides, bool must_meet_budget) {
  const Report report = subject_.verify(text, overrides, [this] { timer_.poll(); });
  // No edit is to blame for a branch that does not run.
  const auto is_of_a_branch = [](const Diagnostic& warning) { return warning.code == ErrorCode::kBranchNotRun; };
  if (report.verdict == Verdict::kVerified) return std::ranges::all_of(report.diagnostics, is_of_a_branch);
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

// No seed changes zeros, or the values of `data`, a file or the caller's tensor, and small whole numbers are full of
// coincidences.
bool Prover::holds_for_other_values(const std::string& text) const {
  const auto is_given = [](const InputSource& input) {
    return is_float(input.dtype) && !has_random_values(input) &&
           !std::holds_alternative<std::shared_ptr<const WrittenPieces>>(input.values);
  };
  const CheckedProgram& program = original_.program;
  if (std::ranges::none_of(program.inputs, is_given) || std::ranges::any_of(program.outputs, depends_on_the_inputs))
    return true;
  Subject random = subject_;
  random.bind_inputs = [&](CheckedProgram& edited) {
    subject_.bind_inputs(edited);
    for (InputSource& input : edited.inputs) {
      if (is_given(input)) input.values = GeneratedTensor();
    }
  };
  return passes_screen(random, overrides_, text);
}

// `x / D` is right in place of `x / B` as long as the two are equal.
bool Prover::holds_for_other_params(const std::string& text) const {
  if (std::ranges::any_of(original_.program.outputs, depends_on_the_inputs)) return true;
  return std::ranges::all_of(original_.tree.params, [&](const syntax::Definition& param) {
    if (count_uses(text, param.name.text) <= count_uses(original_.text(), param.name.text)) return true;
    Overrides doubled = overrides_;
    doubled.params.emplace_back(param.name.text,
                                "2 * (" + std::string(text_of_param(param, overrides_, original_.sources)) + ")");
    return passes_screen(subject_, doubled, text);
  });
}

// It also holds if the change breaks the unedited program, as random values do where indices or a logarithm need
// others.
bool Prover::passes_screen(const Subject& subject, const Overrides& overrides, const std::string& text) const try {
  const Draft original(subject, original_.text(), overrides);
  if (const OneDevice result = evaluate_one_device(original.program, timer_); !are_same(result, result)) return true;
  const Candidate whole = {.edits = {{{0, 0, static_cast<uint32_t>(original.text().size())}, text}}};
  return Screen(subject, original, overrides, timer_).test(whole).outcome == Screened::kPassed;
} catch (const Refusal&) {
  return true;
}

// The search may have used smaller ones, at which a second fault or an overflow does not show.
bool Prover::suits_the_real_shapes(const std::string& text) {
  if (overrides_.params == subject_.overrides.params) return true;
  const std::unique_ptr<Draft> draft = try_draft(subject_, text, subject_.overrides);
  if (!draft || !keeps_outputs(subject_.program, draft->program)) return false;
  return can_run_real_shapes(subject_) ? verifies(text, subject_.overrides, /*must_meet_budget=*/true)
                                       : subject_.check(text, subject_.overrides).diagnostics.empty();
}

void Prover::try_uneven_blocks(const Trial& trial, const std::string& text, bool replaces_literal, Proof& proof) try {
  if (holds_on(trial, text, replaces_literal)) {
    proof.meshes.push_back(trial.mesh);
  } else {
    proof.fails_on = trial.mesh;
    proof.fails_for_uneven_blocks = true;
  }
} catch (const OutOfTime&) {
  // The fix is proven without it.
}

std::optional<Proof> Prover::prove(const std::string& text, bool replaces_literal) {
  if (!verifies(text, overrides_, /*must_meet_budget=*/true) || !suits_the_real_shapes(text)) return std::nullopt;
  if (!replaces_literal && !(holds_for_other_values(text) && holds_for_other_params(text))) return std::nullopt;
  if (!trials_) trials_ = choose_trials(subject_, original_, overrides_, timer_);
  Proof proof = {{trials_->own.seed}, {trials_->own.mesh}};
  for (const Trial& trial : trials_->other_meshes) {
    if (holds_on(trial, text, replaces_literal)) {
      proof.meshes.push_back(trial.mesh);
      if (trials_->needs_only_one_mesh) break;
    } else if (!trials_->needs_only_one_mesh || &trial == &trials_->other_meshes.back()) {
      // The mesh with uneven blocks may be the only one that leaves `//` no remainder.
      if (trials_->needs_only_one_mesh && trials_->uneven && holds_on(*trials_->uneven, text, replaces_literal)) break;
      if (!trials_->may_need_own_mesh) return std::nullopt;
      proof.fails_on = trial.mesh;
      break;
    }
  }
  if (const std::optional<Trial>& trial = trials_->other_seed) {
    if (!holds_on(*trial, text, replaces_literal)) return std::nullopt;
    proof.seeds.push_back(trial->seed);
  }
  if (trials_->uneven && !proof.fails_on) try_uneven_blocks(*trials_->uneven, text, replaces_literal, proof);
  return proof;
}

}  // namespace spmdrun::fix
