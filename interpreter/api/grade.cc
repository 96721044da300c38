#include "interpreter/api/grade.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "interpreter/api/stages.h"
#include "interpreter/frontend/sema/check.h"
#include "interpreter/frontend/syntax/parse.h"
#include "interpreter/frontend/syntax/text.h"
#include "interpreter/report/text.h"

namespace spmdrun {
namespace {

BudgetUse budget_use(const Report& report) {
  return {.bytes = report.total_bytes(),
          .collectives = report.total_calls(),
          .memory = std::ranges::max(report.peak_bytes),
          .rank_bytes = std::ranges::max(report.loads, {}, &RankLoad::bytes).bytes,
          .rank_flops = std::ranges::max(report.loads, {}, &RankLoad::flops).flops};
}

// In a test of a program, an output of zeros is too little evidence. Here other trials give that output other values.
bool only_compares_zeros(const Report& report) {
  return report.verdict == Verdict::kInconclusive &&
         std::ranges::all_of(report.diagnostics, [](const Diagnostic& each) {
           return each.severity == Diagnostic::kWarning || each.code == ErrorCode::kEmptyComparison;
         });
}

Grade grade_trial(const ProgramFile& submission, Overrides overrides, const Trial& trial, const Options& options,
                  const TextStyle& style) {
  overrides.seed = trial.seed;
  overrides.redraw = trial.redraw;
  const Program program = Program::compile(submission, overrides);
  Report report = program.verify(options);
  if (only_compares_zeros(report)) report.verdict = Verdict::kVerified;
  Grade grade = grade_of(report, style);
  if (!grade.passed() && program.ok()) grade.seed = trial.seed;
  if (!grade.passed() && trial.redraw.kind != Redraw::kNone)
    grade.reason = "it is right for the values in the exercise, but not when they are changed: " + grade.reason;
  return grade;
}

}  // namespace

Grade grade_of(const Report& report, const TextStyle& style) {
  Grade grade = {.submission = report.program, .verdict = report.verdict};
  if (!report.loads.empty() && !report.peak_bytes.empty()) grade.use = budget_use(report);
  if (grade.passed()) return grade;
  const Cause cause = report.cause.value_or(Cause());
  const Diagnostic stand_in = {ErrorCode::kDiffersFromOneDevice, cause.message, cause.span};
  const Diagnostic& error = report.first_error() != nullptr ? *report.first_error() : stand_in;
  grade.code = name_of(error.code);
  grade.reason = error.message;
  if (error.span.source == 0) grade.line = report.sources.line_number(error.span);
  const ReportText text = report_text(report, style);
  grade.details = text.outputs + text.diagnostics + text.cause;
  return grade;
}

Exercise::Exercise(const std::string& path, Overrides overrides)
    : overrides_(with_folder(std::move(overrides), path)), report_{.verdict = Verdict::kChecked, .program = path} {
  Checkpoints checkpoints;
  Sources& sources = report_.sources;
  const std::optional<Error> error = attempt([&] {
    overrides_.exercise = {path, syntax::read_bytes(path)};
    const int source = sources.add(path, syntax::normalize_text(overrides_.exercise->text));
    const syntax::Program tree = syntax::load_exercise(sources, source, overrides_.folder);
    reference_key_ = tree.reference_key;
    check_exercise(tree, overrides_, sources, {.checkpoints = &checkpoints});
  });
  for (const FileUse& file : checkpoints.files()) report_.files_read.push_back(file.path);
  for (int source = 1; source <= sources.last_import(); ++source) report_.files_read.push_back(sources.name(source));
  if (error) report_.stop(error->verdict, error->diagnostics);
}

Trials Exercise::choose_trials(const std::vector<uint64_t>& seeds) const {
  Trials trials;
  const std::optional<Error> error = attempt([&] {
    if (report_.verdict != Verdict::kChecked) throw Refusal(report_.diagnostics);
    trials = trials_of_exercise(overrides_, seeds);
  });
  if (error) trials.diagnostics = error->diagnostics;
  return trials;
}

ProgramFile Exercise::reference_as_submission() const {
  return {report_.program, apply_edits(report_.sources.text(0), {{reference_key_, "\"steps\""}})};
}

Diagnostic Exercise::warning_that_reference_passes() const {
  return {.code = ErrorCode::kWeakExercise,
          .message = "the reference's own steps pass as a submission, so a student need only copy them",
          .span = reference_key_,
          .help =
              "require the distribution: give each output a `placement` under `expect`, or add a `budget` with "
              "`rank_flops` or `memory`",
          .severity = Diagnostic::kWarning};
}

Grade Exercise::grade(const ProgramFile& submission, const Trials& trials, const Options& options,
                      const TextStyle& style) const {
  ProgramFile file = submission;
  const std::optional<Error> error = attempt([&] {
    if (trials.given.empty()) refuse(ErrorCode::kBadOption, {}, "the exercise has no trials to grade with");
    if (!file.text) file.text = syntax::read_bytes(file.path);
  });
  if (error)
    return grade_of({.verdict = error->verdict, .program = file.path, .diagnostics = error->diagnostics}, style);

  // A right program is inconclusive on rare inputs, so most seeds must verify, and none may show a fault.
  Grade passed;
  std::vector<Grade> inconclusive;
  for (const Trial& trial : trials.given) {
    Grade grade = grade_trial(file, overrides_, trial, options, style);
    if (!grade.passed() && grade.verdict != Verdict::kInconclusive) return grade;
    (grade.passed() ? passed : inconclusive.emplace_back()) = std::move(grade);
  }
  if (2 * inconclusive.size() >= trials.given.size()) return inconclusive[0];
  for (const Trial& trial : trials.added) {
    if (Grade grade = grade_trial(file, overrides_, trial, options, style); !grade.passed()) return grade;
  }
  return passed;
}

}  // namespace spmdrun
