#include "interpreter/fix/proof.h"

#include <algorithm>
#include <memory>

#include "interpreter/fix/screen.h"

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

// The search may have used smaller ones.
bool Prover::suits_the_real_shapes(const std::string& text) const {
  if (overrides_.params == subject_.overrides.params) return true;
  const std::unique_ptr<Draft> draft = try_draft(subject_, text, subject_.overrides);
  return draft && keeps_outputs(subject_.program, draft->program) &&
         subject_.check(text, subject_.overrides).diagnostics.empty();
}

std::optional<Proof> Prover::prove(const std::string& text, bool replaces_literal) {
  if (!verifies(text, overrides_, /*must_meet_budget=*/true) || !suits_the_real_shapes(text)) return std::nullopt;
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
  if (const std::optional<Trial>& trial = trials_->uneven) {
    if (holds_on(*trial, text, replaces_literal)) {
      proof.meshes.push_back(trial->mesh);
    } else {
      proof.fails_when_uneven = trial->mesh;
    }
  }
  return proof;
}

}  // namespace spmdrun::fix
